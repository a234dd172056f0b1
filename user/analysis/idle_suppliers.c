#include "analysis/idle_suppliers.h"

#include <string.h>

#include "analysis/own_frame.h"

#define GENERATIONS_MAX 8
#define SYSTEM_CALL_FRAMES 6

/* Parts of the names of functions. Such a sleep ends by the clock, whatever anyone does. */
static const char *const timed_sleeps[] = { "nanosleep", "time_sleep", NULL };
/* A lock, a queue or Python's GIL, which only a thread of the same process is likely to end. */
static const char *const lock_waits[] = {
	"futex",    "pthread_cond_",	     "pthread_mutex_", "pthread_join",	"sem_wait",
	"take_gil", "PyThread_acquire_lock", "_PyParkingLot_", "_PySemaphore_", NULL
};

static bool sleeps_in(const struct stack *stack, const char *const *functions)
{
	for (int i = 0; stack && i < SYSTEM_CALL_FRAMES; i++, stack = stack->caller)
		for (const char *const *name = functions; *name; name++)
			if (strstr(stack->place->function, *name))
				return true;
	return false;
}

/*
 * Libraries keep threads that spin, or that sleep until another has done the work, as the feeder of
 * a multiprocessing queue does. They are always there, and would take a share of every wait.
 */
static bool is_plausible(const struct stack *sleeper, const struct supplier *supplier,
			 struct table *owners)
{
	const struct stack *own;

	if (sleeps_in(sleeper, timed_sleeps))
		return false;
	if (supplier->kind == SUPPLIER_CHILD)
		return supplier->state != STATE_ASLEEP ||
		       stack_own_frame_cached(supplier->stack, owners);
	own = sleeps_in(sleeper, lock_waits) ? stack_own_frame_cached(supplier->stack, owners) :
					       NULL;
	return own && place_owner_cached(own->place, owners) == OWNER_USER;
}

/* NULL when out of memory. */
static struct blame *row_of(struct blame_table *table, uint32_t whole, struct supplier supplier,
			    struct table *owners)
{
	const size_t known = table->rows.count;
	const int64_t number = blame_row_with_supplier(table, whole, supplier);
	struct blame *row = number < 0 ? NULL : &table->rows.items[number];

	if (!row || (size_t)number < known)
		return row;
	row->supplier.is_plausible = is_plausible(row->stack, &supplier, owners);
	/* It ran beside the GPU anyway, so leaving out a synchronisation would gain nothing. */
	if (row->situation.cause != CAUSE_NONE)
		row->situation.cause = CAUSE_HOST;
	return row;
}

static int stint_compare(const void *left, const void *right)
{
	return COMPARE(((const struct stint *)left)->from_ns,
		       ((const struct stint *)right)->from_ns);
}

/*
 * A child's wait counts if it ends during the parent's. One that is still asleep when the parent
 * wakes was not what it waited for.
 */
static int samples_claim(struct idle_times *parent, const struct stint_sample *samples,
			 enum supplier_kind kind, struct table *owners)
{
	const double stands_for =
		(double)(1ULL << parent->waits.halvings) * (double)(1ULL << samples->halvings);
	struct track waits = { .stints.items = parent->waits.stints.items,
			       .stints.count = parent->waits.stints.count };

	vector_for_each(sample, &samples->stints) {
		const struct supplier supplier = { .stack = sample->what,
						   .kind = kind,
						   .state = sample->value };
		const bool runs = supplier.state == STATE_RUNNING;
		int64_t until_ns = INT64_MAX, nanos;
		const struct stint *wait =
			track_at(&waits, runs ? sample->from_ns : sample->to_ns - 1, &until_ns);
		struct blame *row;

		if (!wait)
			continue;
		row = row_of(wait->value % 2 ? &parent->quiet : &parent->blame, wait->value / 2,
			     supplier, owners);
		if (!row)
			return -ENOMEM;
		nanos = sample->to_ns - MAX(sample->from_ns, wait->from_ns);
		if (row->supplier.is_plausible)
			time_add(&row->claim_ns,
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

int idle_suppliers_join(struct summary *summary, struct table *owners)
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
		struct idle_times *idle = &process->idle;

		if (idle->first_ns)
			error = samples_claim(idle, &idle->samples, SUPPLIER_THREAD, owners);
		else if (parent)
			error = samples_claim(&parent->idle, &idle->samples, SUPPLIER_CHILD,
					      owners);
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
