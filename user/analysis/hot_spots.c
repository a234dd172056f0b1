#include "analysis/hot_spots.h"

#include <errno.h>
#include <string.h>

#include "analysis/own_frame.h"

/* The innermost frame with a name, Python's before the interpreter's own. */
static const struct place *named_place(const struct stack *stack)
{
	const struct place *native = NULL;

	for (const struct stack *frame = stack; frame; frame = frame->caller) {
		if (frame->place->language == LANGUAGE_PYTHON)
			return frame->place;
		if (!native && frame->place->function[0] && frame->place->language != LANGUAGE_NONE)
			native = frame->place;
	}
	return native || !stack ? native : stack->place;
}

static struct hot_spot spot_of(const struct blame *row, const struct hot_spot_query *query)
{
	const struct situation *situation = &row->situation;
	const struct stack *stack = row->supplier.kind ? row->supplier.stack : row->stack;
	const struct stack *own = stack_own_frame_cached(stack, query->owners);
	struct hot_spot spot = { .row = row,
				 .place = own ? own->place : named_place(stack),
				 .is_own = own,
				 .nanos = row->nanos,
				 .group = row->supplier.kind };

	if (query->by_situation)
		spot.group |= (uint64_t)situation->phase << 32 |
			      (situation->call ? situation->call->index + 1 : 0) << 9 |
			      situation->state << 6 | situation->is_queued << 5 |
			      row->supplier.state << 2;
	return spot;
}

static int function_compare(const struct hot_spot *a, const struct hot_spot *b)
{
	if (a->group != b->group || a->place == b->place)
		return COMPARE(a->group, b->group);
	if (!a->place || !b->place)
		return a->place ? 1 : -1;
	return strcmp(a->place->function, b->place->function) ?:
		       strcmp(a->place->file, b->place->file) ?:
		       strcmp(a->place->module, b->place->module);
}

static int line_compare(const struct hot_spot *a, const struct hot_spot *b)
{
	return function_compare(a, b) ?: a->place ? COMPARE(a->place->line, b->place->line) : 0;
}

static int line_then_time_compare(const void *left, const void *right)
{
	const struct hot_spot *a = left, *b = right;

	return line_compare(a, b) ?: COMPARE(b->nanos, a->nanos) ?: COMPARE(a->row, b->row);
}

static int time_compare(const void *left, const void *right)
{
	const struct hot_spot *a = left, *b = right;

	return COMPARE(b->nanos, a->nanos) ?: line_compare(a, b);
}

/* Makes one of each run of equal spots, which looks like the largest of them. */
static void spots_fold(hot_spot_list *spots,
		       int (*compare)(const struct hot_spot *, const struct hot_spot *))
{
	size_t kept = 0;

	for (size_t first = 0, at; first < spots->count; first = at) {
		struct hot_spot largest = spots->items[first];
		int64_t total_ns = 0;

		for (at = first; at < spots->count && !compare(&largest, &spots->items[at]); at++) {
			time_add(&total_ns, spots->items[at].nanos);
			if (spots->items[at].nanos > largest.nanos)
				largest = spots->items[at];
		}
		largest.nanos = total_ns;
		spots->items[kept++] = largest;
	}
	spots->count = kept;
}

int hot_spots_find(const struct blame_table *table, const struct hot_spot_query *query,
		   hot_spot_list *spots)
{
	vector_for_each(row, &table->rows) {
		if (row->nanos &&
		    (query->cause == ANY_CAUSE || query->cause == row->situation.cause) &&
		    vector_push(spots, spot_of(row, query)))
			return -ENOMEM;
	}
	vector_sort(spots, line_then_time_compare);
	spots_fold(spots, line_compare);
	spots_fold(spots, function_compare);
	vector_sort(spots, time_compare);
	return 0;
}
