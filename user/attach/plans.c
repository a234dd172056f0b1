#include "attach/plans.h"

#include "base/calls.h"
#include "base/vector.h"

static unsigned int flags_of_op(const struct call_row *row)
{
	switch (row->op) {
	case OP_LAUNCH:
		return PLAN_NAMES_BY_HANDLE | PLAN_TELLS_OUTER;
	case OP_CONTEXT_SET:
		return PLAN_TELLS_OUTER;
	case OP_MODULE_UNLOAD:
	case OP_CONTEXT_DESTROY:
	case OP_DEVICE_RESET:
		return PLAN_FORGETS_NAMES;
	default:
		return 0;
	}
}

static unsigned int flags_of_field(enum call_field field)
{
	switch (field) {
	case FIELD_KERNEL_NAME:
		return PLAN_NAMES_BY_STRING;
	case FIELD_SIZES:
		return PLAN_SUMS_SIZES;
	case FIELD_COPIES:
		return PLAN_SUMS_COPIES;
	default:
		return 0;
	}
}

static enum stack_class stack_class_of(const struct call_row *row)
{
	switch (row->op) {
	case OP_LAUNCH:
	case OP_GRAPH_LAUNCH:
	case OP_MEMSET:
	case OP_STREAM_WORK:
	case OP_UNPLACED_WORK:
		return STACK_CLASS_LAUNCH;
	case OP_COPY:
		return STACK_CLASS_COPY;
	case OP_FREE:
	case OP_DEVICE_SYNC:
	case OP_STREAM_SYNC:
	case OP_EVENT_SYNC:
		return STACK_CLASS_SYNC;
	case OP_ALLOCATE:
		return STACK_CLASS_ALLOCATE;
	default:
		return STACK_CLASS_NONE;
	}
}

void plan_from_row(const struct call_row *row, struct call_plan *plan)
{
	*plan = (struct call_plan){ .flags = flags_of_op(row),
				    .api = call_row_api(row),
				    .counting = call_row_counting(row),
				    .early_result =
					    row->op == OP_NCCL_CREATE ? NCCL_IN_PROGRESS : 0 };
	plan->stack_class = stack_class_of(row);
	if (row->group == GROUP_STATE)
		plan->changes |= CHANGES_STATE;
	if (row->group == GROUP_MEMORY || row->op == OP_DEVICE_RESET ||
	    row->op == OP_CONTEXT_RETAIN || row->op == OP_CONTEXT_DESTROY ||
	    row->op == OP_MODULE_UNLOAD)
		plan->changes |= CHANGES_MEMORY;
	for (size_t i = 0; i < CALL_ARGUMENTS_MAX && row->arguments[i].width; i++) {
		const struct call_argument *argument = &row->arguments[i];

		plan->count++;
		plan->flags |= flags_of_field(argument->field);
		plan->offsets[i] = argument->word * 8 + argument->offset;
		if (argument->word >= FRAME_REGISTERS)
			plan->stack_size =
				MAX(plan->stack_size, (argument->word + 1 - FRAME_REGISTERS) * 8);
		if (argument->place == PLACE_MEMBER) {
			plan->offsets[i] = FRAME_STRUCT_OFFSET + argument->offset;
			plan->struct_word = argument->word;
			plan->struct_size =
				MAX(plan->struct_size, argument->offset + argument->width);
		} else if (argument->place == PLACE_OUTPUT) {
			plan->flags |= PLAN_OUTPUT;
			plan->output = i;
			plan->output_size = argument->width;
		}
	}
}
