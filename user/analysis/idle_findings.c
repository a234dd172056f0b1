#include "analysis/idle_findings.h"

#include <string.h>

#include "analysis/idle_children.h"
#include "analysis/own_frame.h"
#include "base/text.h"

/* Shares of the steady state that a fault must lose. */
#define ALLOCATION_PERCENT 1
#define CALLS_PERCENT 5
#define HOST_PERCENT 10
#define BOUND_PERCENT 30 /* where only an upper bound is known */

#define LOST_NS_MIN (10 * MILLISECOND)
#define POLL_FRAMES 16
#define TINY_COPIES_MIN 64
#define BUS_BYTES_PER_NS 25.0
#define NAME "%.120s"

struct inquiry {
	const struct summary *summary;
	const struct process_summary *process;
	const struct idle_times *idle;
	struct table *owners;
	int64_t idle_ns[CAUSE_COUNT];
	int64_t quiet_ns[CAUSE_COUNT];
	enum loss_basis basis; /* of @idle_ns */
	bool host_sets_pace;   /* without CUPTI: the GPU had mostly finished when asked */
	int error;
};

static struct short_text duration(int64_t nanos)
{
	return text_duration((double)nanos);
}

static bool reaches(const struct inquiry *inquiry, int64_t nanos, int percent)
{
	return nanos >= MAX(inquiry->idle->steady_ns / 100 * percent, LOST_NS_MIN);
}

/* The function with the most of @cause; all zeroes if no stack shows one. */
static struct hot_spot hottest(struct inquiry *inquiry, const struct blame_table *table,
			       enum cause cause)
{
	const struct hot_spot_query query = { .cause = cause, .owners = inquiry->owners };
	hot_spot_list spots = {};
	struct hot_spot found = {};

	inquiry->error = inquiry->error ?: hot_spots_find(table, &query, &spots);
	vector_for_each(spot, &spots) {
		if (spot->is_own && !found.row)
			found = *spot;
	}
	vector_free(&spots);
	return found;
}

/* Places the finding at the calls of that kind, and begins its evidence with their number. */
static struct call_cost calls_cite(struct inquiry *inquiry, struct finding *finding,
				   enum cause kind, const char *what)
{
	const struct call_cost cost = call_pace_steady_cost(&inquiry->idle->pace, kind);
	const struct hot_spot spot = hottest(inquiry, &inquiry->idle->sites, kind);

	finding->place = spot.place;
	finding_explain(finding, "%s %s", text_count(cost.count).text, what);
	if (spot.row && spot.row->situation.call)
		finding_explain(finding, ", such as " NAME ",", spot.row->situation.call->name);
	return cost;
}

static void probes_cite(const struct inquiry *inquiry, struct finding *finding, int64_t calls)
{
	if (inquiry->summary->info.call_cost_ns)
		finding_explain(
			finding, " Tracing them cost about %s.",
			text_duration((double)calls * inquiry->summary->info.call_cost_ns).text);
}

static void loss_set(struct finding *finding, enum loss_basis basis, int64_t lost_ns)
{
	finding->basis = basis;
	finding->lost_ns = lost_ns;
}

static void pace_cite(const struct inquiry *inquiry, struct finding *finding)
{
	const struct call_pace *pace = &inquiry->idle->pace;

	finding_explain(
		finding,
		" The GPU had finished already at %s of %s synchronisations, so, unless it is "
		"polled, the host sets the pace; --kernels measures the loss.",
		text_count(pace->now.quick_drains - pace->first.quick_drains).text,
		text_count(pace->now.drains - pace->first.drains).text);
}

static void host_code_cite(struct inquiry *inquiry, struct finding *finding,
			   const struct blame_table *table)
{
	const struct hot_spot spot = hottest(inquiry, table, CAUSE_HOST);
	const struct stack *waiter;

	finding->remedy = "Make this code faster, or let it run while the GPU works: prepare the "
			  "next step before waiting for this one, or in another thread or process.";
	if (!spot.row)
		return;
	finding->place = spot.place;
	if (!spot.is_in_child) {
		finding_explain(finding, " For %s it was in " NAME ".", duration(spot.nanos).text,
				spot.place->function);
		return;
	}
	waiter = stack_own_frame_cached(spot.row->stack, inquiry->owners);
	finding_explain(finding, " For %s it waited", duration(spot.nanos).text);
	if (waiter)
		finding_explain(finding, ", in " NAME ",", waiter->place->function);
	finding_explain(finding, " for child processes that were in " NAME ".",
			spot.place->function);
	finding->remedy = "The data loader cannot keep up. Make this code faster, do it ahead of "
			  "time, or give the loader more workers (num_workers) and CPUs.";
}

/* One long pause in the first part of a run is more start-up, such as an import or a compile. */
static int64_t without_late_start(const struct inquiry *inquiry, int64_t nanos)
{
	const struct covered_span *longest = &inquiry->idle->longest_starved;
	const struct call_pace *pace = &inquiry->idle->pace;

	return longest->from_ns < pace->late.time_ns ? nanos - (longest->to_ns - longest->from_ns) :
						       nanos;
}

static bool find_starved(struct inquiry *inquiry, struct finding *finding)
{
	const int64_t idle_ns = inquiry->idle_ns[CAUSE_HOST];
	const int64_t quiet_ns = inquiry->quiet_ns[CAUSE_HOST];

	if (inquiry->host_sets_pace && quiet_ns > idle_ns &&
	    reaches(inquiry, without_late_start(inquiry, quiet_ns), BOUND_PERCENT)) {
		loss_set(finding, LOSS_AT_MOST, quiet_ns + idle_ns);
		finding_explain(finding,
				"The thread that feeds the GPU paused for 1 ms or more at a time.");
		host_code_cite(inquiry, finding, &inquiry->idle->quiet);
		pace_cite(inquiry, finding);
		return true;
	}
	if (!reaches(inquiry, without_late_start(inquiry, idle_ns), HOST_PERCENT))
		return false;
	loss_set(finding, inquiry->basis, idle_ns);
	finding_explain(
		finding,
		"The GPU had nothing to do while the thread that feeds it was in host code.");
	host_code_cite(inquiry, finding, &inquiry->idle->blame);
	return true;
}

static bool find_hidden_sync(struct inquiry *inquiry, struct finding *finding)
{
	const int64_t *idle_ns = inquiry->idle_ns;
	const bool is_copy = idle_ns[CAUSE_READBACK] >= idle_ns[CAUSE_SYNC];
	const enum cause kind = is_copy ? CAUSE_READBACK : CAUSE_SYNC;
	struct call_cost cost;
	struct hot_spot after;

	if (!reaches(inquiry, idle_ns[kind], CALLS_PERCENT) ||
	    !call_pace_recurs(&inquiry->idle->pace, kind))
		return false;
	loss_set(finding, inquiry->basis, idle_ns[kind]);
	cost = calls_cite(inquiry, finding, kind,
			  is_copy ? "copies of a few bytes" : "synchronisations");
	finding_explain(finding,
			" held the thread for %s, until the GPU had run dry. The GPU then waited "
			"for the host to catch up",
			duration(cost.nanos).text);
	after = hottest(inquiry, &inquiry->idle->blame, kind);
	if (after.row)
		finding_explain(finding, ", in " NAME, after.place->function);
	finding_explain(finding, ".");
	finding->remedy =
		is_copy ?
			"Keep the value on the GPU, and read it once in many steps. In PyTorch, look "
			"for .item(), .cpu(), .tolist(), or a tensor in a print or an if." :
			"Synchronise once a step at most, and order streams with events.";
	return true;
}

static double bus_bytes_per_ns(const struct gpu_times *gpu)
{
	const struct copy_times *up = &gpu->copies[DIRECTION_HTOD];
	const struct copy_times *down = &gpu->copies[DIRECTION_DTOH];
	const double nanos = (double)up->nanos + (double)down->nanos;
	const double bytes = (double)up->bytes + (double)down->bytes;

	return nanos > 0 && bytes > 0 ? bytes / nanos : BUS_BYTES_PER_NS;
}

static bool find_blocking_copies(struct inquiry *inquiry, struct finding *finding)
{
	const struct call_pace *pace = &inquiry->idle->pace;
	const struct call_cost cost = call_pace_steady_cost(pace, CAUSE_BLOCKING_COPY);
	const double speed = bus_bytes_per_ns(&inquiry->process->gpu);
	/* Such a call waits for the kernels before it too, which is no loss. */
	const int64_t behind_ns = (int64_t)MIN((double)(cost.nanos - cost.exposed_ns),
					       (double)cost.unexposed_bytes / speed);

	loss_set(finding, behind_ns > 0 ? LOSS_ESTIMATED : inquiry->basis,
		 cost.exposed_ns + behind_ns + inquiry->idle_ns[CAUSE_BLOCKING_COPY]);
	if (!reaches(inquiry, finding->lost_ns, CALLS_PERCENT) ||
	    !call_pace_recurs(pace, CAUSE_BLOCKING_COPY))
		return false;
	calls_cite(inquiry, finding, CAUSE_BLOCKING_COPY, "copies");
	finding_explain(finding,
			" held the thread that launches kernels for %s, so copying and computing "
			"took turns.",
			duration(cost.nanos).text);
	if (behind_ns > 0)
		finding_explain(finding, " Those that waited for kernels are counted at %.0f GB/s.",
				speed);
	finding->remedy = "Copy from pinned memory, asynchronously, on a stream of its own. In "
			  "PyTorch: pin_memory=True and non_blocking=True.";
	return true;
}

static bool find_tiny_copies(struct inquiry *inquiry, struct finding *finding)
{
	const struct call_pace *pace = &inquiry->idle->pace;
	const struct call_cost cost = call_pace_steady_cost(pace, CAUSE_TINY_COPY);
	const int64_t known_ns = MAX(cost.exposed_ns, inquiry->idle_ns[CAUSE_TINY_COPY]);

	if (cost.count < TINY_COPIES_MIN || !call_pace_recurs(pace, CAUSE_TINY_COPY))
		return false;
	if (reaches(inquiry, known_ns, CALLS_PERCENT))
		loss_set(finding, inquiry->basis, known_ns);
	else if (inquiry->host_sets_pace && reaches(inquiry, cost.nanos, BOUND_PERCENT))
		loss_set(finding, LOSS_AT_MOST, cost.nanos);
	else
		return false;
	calls_cite(inquiry, finding, CAUSE_TINY_COPY, "copies of at most 4 KiB");
	finding_explain(finding, " took the host %s.", duration(cost.nanos).text);
	probes_cite(inquiry, finding, cost.count);
	if (finding->basis == LOSS_AT_MOST)
		pace_cite(inquiry, finding);
	finding->remedy = "Gather the pieces in one pinned buffer and copy that once, or keep them "
			  "on the GPU.";
	return true;
}

static bool find_allocation(struct inquiry *inquiry, struct finding *finding)
{
	const struct call_pace *pace = &inquiry->idle->pace;
	const struct call_cost cost = call_pace_steady_cost(pace, CAUSE_ALLOCATION);
	const int64_t idle_ns = inquiry->idle_ns[CAUSE_ALLOCATION];

	if (inquiry->basis == LOSS_MEASURED || idle_ns >= cost.nanos / 2)
		loss_set(finding, inquiry->basis, idle_ns);
	else
		loss_set(finding, LOSS_AT_MOST, cost.nanos);
	if (!reaches(inquiry, finding->lost_ns, ALLOCATION_PERCENT) ||
	    !call_pace_recurs(pace, CAUSE_ALLOCATION))
		return false;
	calls_cite(inquiry, finding, CAUSE_ALLOCATION, "allocations and frees after start-up");
	finding_explain(finding, " held the thread for %s. A free waits for all work on the GPU.",
			duration(cost.nanos).text);
	finding->remedy = "Allocate once and reuse, or use a pool (cudaMallocAsync). In PyTorch, "
			  "look for empty_cache() or for shapes that keep changing.";
	return true;
}

static bool find_launch_bound(struct inquiry *inquiry, struct finding *finding)
{
	const struct call_cost cost = call_pace_steady_cost(&inquiry->idle->pace, CAUSE_LAUNCH);

	if (reaches(inquiry, inquiry->idle_ns[CAUSE_LAUNCH], HOST_PERCENT))
		loss_set(finding, inquiry->basis, inquiry->idle_ns[CAUSE_LAUNCH]);
	else if (inquiry->host_sets_pace && reaches(inquiry, cost.nanos, BOUND_PERCENT))
		loss_set(finding, LOSS_AT_MOST, cost.nanos);
	else
		return false;
	calls_cite(inquiry, finding, CAUSE_LAUNCH, "launches");
	finding_explain(finding, " took the host %s each, and the kernels ended sooner than that.",
			duration(cost.nanos / MAX(cost.count, 1)).text);
	probes_cite(inquiry, finding, cost.count);
	if (finding->basis == LOSS_AT_MOST)
		pace_cite(inquiry, finding);
	finding->remedy = "Launch fewer, larger kernels: fuse them (torch.compile), use a larger "
			  "batch, or capture the step in a CUDA graph.";
	return true;
}

static bool find_no_cpu(struct inquiry *inquiry, struct finding *finding)
{
	const struct idle_times *idle = inquiry->idle;
	const int64_t idle_ns = inquiry->idle_ns[CAUSE_NO_CPU];

	if (inquiry->host_sets_pace && idle->no_cpu_ns / 2 > idle_ns &&
	    reaches(inquiry, idle->no_cpu_ns, BOUND_PERCENT))
		loss_set(finding, LOSS_AT_MOST, idle->no_cpu_ns);
	else if (reaches(inquiry, idle_ns, HOST_PERCENT))
		loss_set(finding, inquiry->basis, idle_ns);
	else
		return false;
	finding->place = hottest(inquiry, &idle->blame, CAUSE_HOST).place	  ?:
				 hottest(inquiry, &idle->quiet, CAUSE_HOST).place ?:
				 hottest(inquiry, &inquiry->process->cpu.stacks, ANY_CAUSE).place;
	finding_explain(finding,
			"The thread that feeds the GPU was ready to run, but had no CPU, for %s.",
			duration(MAX(idle->no_cpu_ns, idle_ns)).text);
	if (finding->basis == LOSS_AT_MOST)
		pace_cite(inquiry, finding);
	finding->remedy = "Give the job more CPUs (its affinity, its cgroup's quota), or run fewer "
			  "threads beside it (num_workers, OMP_NUM_THREADS).";
	return true;
}

/* Polls are not traced by default, and a wait that follows them finds the GPU finished. */
static bool is_poll(const struct stack *stack)
{
	for (int i = 0; stack && i < POLL_FRAMES; i++, stack = stack->caller)
		if (strstr(stack->place->function, "EventQuery") ||
		    strstr(stack->place->function, "StreamQuery"))
			return true;
	return false;
}

static void inquiry_begin(struct inquiry *inquiry)
{
	const struct idle_times *idle = inquiry->idle;
	const struct milestone *first = &idle->pace.first, *now = &idle->pace.now;
	const int64_t from_ns = first->time_ns, to_ns = idle->pace.last.time_ns;
	const int64_t covered_ns = covered_length(idle->options.covered, from_ns, to_ns);
	const int64_t drains = now->drains - first->drains;
	int64_t waited_ns = now->waited_ns - first->waited_ns;

	vector_for_each(row, &idle->blame.rows)
		inquiry->idle_ns[row->situation.cause] += row->nanos;
	vector_for_each(row, &idle->quiet.rows) {
		inquiry->quiet_ns[row->situation.cause] += row->nanos;
		waited_ns += row->situation.cause && is_poll(row->stack) ? row->nanos : 0;
	}
	if (covered_ns == to_ns - from_ns)
		inquiry->basis = LOSS_MEASURED;
	else
		inquiry->basis = idle->presumed_ns ? LOSS_ESTIMATED : LOSS_AT_LEAST;
	inquiry->host_sets_pace = covered_ns < (to_ns - from_ns) / 2 && idle->sees_all_work &&
				  drains &&
				  2 * (now->quick_drains - first->quick_drains) >= drains &&
				  waited_ns <= inquiry->idle->steady_ns / 100 * HOST_PERCENT;
}

static int process_inquire(struct inquiry *inquiry, finding_list *findings)
{
	static bool (*const rules[])(struct inquiry *, struct finding *) = {
		[FINDING_STARVED] = find_starved,
		[FINDING_HIDDEN_SYNC] = find_hidden_sync,
		[FINDING_BLOCKING_COPIES] = find_blocking_copies,
		[FINDING_TINY_COPIES] = find_tiny_copies,
		[FINDING_ALLOCATION] = find_allocation,
		[FINDING_LAUNCH_BOUND] = find_launch_bound,
		[FINDING_NO_CPU] = find_no_cpu,
	};

	inquiry_begin(inquiry);
	for (size_t kind = 0;
	     !inquiry->error && inquiry->idle->steady_ns > 0 && kind < ARRAY_SIZE(rules); kind++) {
		struct finding finding = { .kind = kind,
					   .process = &inquiry->process->process,
					   .of_ns = inquiry->idle->steady_ns };

		if (!rules[kind](inquiry, &finding))
			continue;
		finding.lost_ns = MIN(finding.lost_ns, finding.of_ns);
		if (finding.basis == LOSS_ESTIMATED && inquiry->idle->presumed_ns)
			finding_explain(&finding,
					" This assumes that no work from before the trace, "
					"or from a gap in it, was still running.");
		inquiry->error = inquiry->error ?: findings_offer(findings, &finding);
	}
	return inquiry->error;
}

int idle_findings_offer(struct summary *summary)
{
	struct table owners = {};
	const struct hot_spot_query query = { ANY_CAUSE, true, &owners };
	struct cpu_times *others = &summary->only_sampled_cpu;
	int error = idle_children_join(summary);

	vector_for_each(entry, &summary->processes) {
		struct process_summary *process = *entry;
		struct idle_times *idle = &process->idle;
		struct inquiry inquiry = { summary, process, idle, .owners = &owners };

		error = error ?: cpu_times_finish(&process->cpu, &owners);
		error = error ?: hot_spots_find(&idle->blame, &query, &idle->blame_spots);
		error = error ?: hot_spots_find(&idle->quiet, &query, &idle->quiet_spots);
		error = error ?: process_inquire(&inquiry, &summary->findings);
	}
	vector_for_each(process, &summary->only_sampled)
		error = error						    ?:
				cpu_times_finish(&(*process)->cpu, &owners) ?:
				cpu_times_merge(others, &(*process)->cpu);
	error = error ?: cpu_times_finish(others, &owners);
	table_clear(&owners, NULL);
	return error;
}
