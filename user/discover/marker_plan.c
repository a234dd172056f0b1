#include "discover/marker_plan.h"

#include <errno.h>
#include <string.h>

#include "records.h"

#define FUNCTION_SIZE_MAX (16 << 20)
#define JUMPS_FOLLOWED_MAX 8

struct planned_site {
	struct site site;
	struct action_list list;
};

static void planned_site_free(void *pointer)
{
	struct planned_site *planned = pointer;

	for (size_t i = 0; i < planned->list.count; i++)
		free((char *)planned->list.actions[i].name);
	free(planned);
}

void marker_plan_clear(struct marker_plan *plan)
{
	table_clear(&plan->sites, planned_site_free);
	table_clear(&plan->followed, NULL);
}

static bool action_is_push(const struct marker_action *action)
{
	return action->op == MARKER_PUSH || action->op == MARKER_MARK;
}

int marker_plan_add(struct marker_plan *plan, uint64_t offset, uint64_t semaphore, uint32_t flags,
		    const struct marker_action *action)
{
	struct planned_site *planned = table_get_or_new(&plan->sites, offset, sizeof(*planned));
	struct marker_action *actions, copy;
	size_t at;

	if (!planned)
		return -ENOMEM;
	planned->site.offset = offset;
	planned->site.semaphore |= semaphore;
	planned->site.cookie |= flags | (action ? COOKIE_SENDS : 0);
	actions = planned->list.actions;
	/* Aliases of one function, and two patterns that match it, make one marker. */
	for (at = 0; action && at < planned->list.count; at++)
		if (actions[at].op == action->op && actions[at].source == action->source &&
		    actions[at].id == action->id)
			return 0;
	if (!action)
		return 0;
	if (at == ACTIONS_MAX)
		return -E2BIG;
	copy = *action;
	copy.name = action->name ? strdup(action->name) : NULL;
	if (action->name && !copy.name)
		return -ENOMEM;
	/* What ends or begins a frame goes first, so that a phase falls inside the new one. */
	for (; at && action_is_push(&actions[at - 1]) && !action_is_push(action); at--)
		actions[at] = actions[at - 1];
	actions[at] = copy;
	planned->list.count++;
	return 0;
}

/* Gives the offset of its probe site, or an error if that is sure to be wrong. */
static int function_examine(const struct marker_plan *plan, const struct elf_function *function,
			    exit_list *exits, int *doubt)
{
	const size_t size = MIN(function->size, FUNCTION_SIZE_MAX);
	uint8_t *code = malloc(size + 1);
	int result = code ? elf_file_read(plan->file, code, size ?: 1, function->offset) : -ENOMEM;

	if (!result) {
		*doubt = size && size == function->size ? probe_site_exits(code, size, exits) :
							  -EILSEQ;
		result = (int)probe_site_choose(code, size);
	}
	free(code);
	return result;
}

int marker_plan_add_entry(struct marker_plan *plan, const struct elf_function *function,
			  uint32_t flags, const struct marker_action *action)
{
	exit_list exits = {};
	int doubt = 0;
	const int site = function_examine(plan, function, &exits, &doubt);

	vector_free(&exits);
	if (site < 0 || doubt == -ELOOP)
		return site < 0 ? site : doubt;
	return marker_plan_add(plan, function->offset + site, 0, flags, action);
}

static int exits_add(struct marker_plan *plan, const struct elf_function *function, int depth)
{
	exit_list exits = {};
	int doubt = 0, error;

	if (table_get(&plan->followed, function->offset))
		return 0;
	error = function_examine(plan, function, &exits, &doubt);
	error = MIN(error, 0) ?: doubt == -ELOOP ? 0 : doubt;
	error = error ?: table_put(&plan->followed, function->offset, plan);
	vector_for_each(exit, &exits) {
		struct elf_function next = { function->offset + exit->target, 0 };
		int followed = 0;

		if (error)
			break;
		/* A jump to another file, or into the middle of something, leads where we cannot
		 * see. */
		if (exit->is_jump) {
			next.size = depth < JUMPS_FOLLOWED_MAX ?
					    elf_file_size_at(plan->file, next.offset) :
					    0;
			followed = next.size ? exits_add(plan, &next, depth + 1) : -EILSEQ;
		}
		if (followed != -EILSEQ)
			error = followed ?:
					   marker_plan_add(plan, function->offset + exit->offset, 0,
							   exit->is_jump ? COOKIE_JUMPS_ON :
									   COOKIE_LEAVES,
							   NULL);
	}
	vector_free(&exits);
	return error;
}

int marker_plan_add_exits(struct marker_plan *plan, const struct elf_function *function)
{
	return exits_add(plan, function, 0);
}

int marker_plan_finish(const struct marker_plan *plan, struct marker_actions *actions,
		       site_list *sites)
{
	table_for_each(entry, &plan->sites) {
		const struct planned_site *planned = entry->value;
		const int place =
			planned->list.count ? marker_actions_add(actions, &planned->list) : 0;
		struct site site = planned->site;

		if (place < 0)
			return place;
		site.cookie |= place;
		if (vector_push(sites, site))
			return -ENOMEM;
	}
	return 0;
}
