#include "stacks/frames.h"

struct stack *frames_keep(const struct frames *frames, struct stack_table *table)
{
	static const struct place truncated = { .language = LANGUAGE_NONE,
						.function = "[truncated]" };
	size_t count = MIN(frames->list.count, STACK_DEPTH_MAX - 1);
	struct stack *stack = NULL;

	if (!frames->is_whole || !count || count < frames->list.count) {
		struct place *place = stack_table_place(table, &truncated);

		stack = place ? stack_table_push(table, NULL, place) : NULL;
		if (!stack)
			return NULL;
	}
	while (count--) {
		stack = stack_table_push(table, stack, frames->list.items[count].place);
		if (!stack)
			break;
	}
	return stack;
}
