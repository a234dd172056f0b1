#include "analysis/idle_children.h"

#include <string.h>

#define GENERATIONS_MAX 8
#define SYSTEM_CALL_FRAMES 4

/* Such a sleep ends by the clock, whatever any child does. */
static bool is_timed_sleep(const struct stack *stack)
{
	for (int i = 0; stack && i < SYSTEM_CALL_FRAMES; i++, stack = stack->caller)
		if (strstr(stack->place->function, "nanosleep") ||
		    strcmp(stack->place->function, "time_sleep") == 0)
			return true;
	return false;
}

static int stint_compare(const void *left, const void *right)
{
	return COMPARE(((const struct stint *)left)->from_ns,
		       ((const struct stint *)right)->from_ns);
}

/*
 * A child's sleep counts if it ends while the parent waits. One that is still asleep when the
 * parent wakes was not what it waited for.
 */
static int samples_claim(struct idle_times *parent, const struct stint_sample *samples)
{
	const double stands_for =
		(double)(1ULL << parent->waits.halvings) * (double)(1ULL << samples->halvings);
	struct track waits = { .stints = { parent->waits.stints.items,
					   parent->waits.stints.count } };

	vector_for_each(sample, &samples->stints) {
		const bool sleeps = sample->value;
		int64_t until_ns = INT64_MAX, nanos, row;
		const struct stint *wait =
			track_at(&waits, sleeps ? sample->to_ns - 1 : sample->from_ns, &until_ns);
		struct blame_table *table;

		if (!wait)
			continue;
		table = wait->value % 2 ? &parent->quiet : &parent->blame;
		if (is_timed_sleep(table->rows.items[wait->value / 2].stack))
			continue;
		row = blame_row_with_child(table, wait->value / 2, sample->what, sleeps);
		if (row < 0)
			return (int)row;
		nanos = sample->to_ns - MAX(sample->from_ns, wait->from_ns);
		time_add(&table->rows.items[row].claim_ns,
			 (int64_t)MIN((double)nanos * stands_for, (double)TIME_MAX));
	}
	return 0;
}

/* The nearest ancestor that gave a GPU work, or NULL. */
static struct process_summary *parent_of(const struct table *lineages,
					 struct process_summary *process)
{
	for (int i = 0; process && i < GENERATIONS_MAX; i++) {
		process = process->process.parent ? table_get(lineages, process->process.parent) :
						    NULL;
		if (process && process->idle.first_ns)
			return process;
	}
	return NULL;
}

int idle_children_join(struct summary *summary)
{
	struct process_summary *process;
	struct table lineages = {};
	int error = 0;

	for (size_t i = 0; !error && (process = summary_process_at(summary, i)); i++) {
		const struct process_summary *other =
			table_get(&lineages, process->process.lineage);

		vector_sort(&process->idle.waits.stints, stint_compare);
		if (!other || other->calls < process->calls)
			error = table_put(&lineages, process->process.lineage, process);
	}
	for (size_t i = 0; !error && (process = summary_process_at(summary, i)); i++) {
		struct process_summary *parent = parent_of(&lineages, process);

		if (parent && !process->idle.first_ns)
			error = samples_claim(&parent->idle, &process->idle.samples);
	}
	for (size_t i = 0; (process = summary_process_at(summary, i)); i++) {
		struct idle_times *idle = &process->idle;

		error = error					 ?:
				blame_table_settle(&idle->blame) ?:
								   blame_table_settle(&idle->quiet);
		vector_free(&idle->waits.stints);
		vector_free(&idle->samples.stints);
	}
	table_clear(&lineages, NULL);
	return error;
}
