#include "analysis/summary.h"

#include <errno.h>
#include <string.h>

#include "analysis/idle_findings.h"

#define NOTES_MAX 1000
#define NEAR_MAX 65536

enum place_kind {
	PLACE_OF_CALL = 1,
	PLACE_OF_KERNEL,
	PLACE_OF_FAILURE
};

/* The entry of @vector that @key stands for, added as @initial if new. NULL if out of memory. */
#define entry_for(process, vector, kind, key, ...)                                 \
	({                                                                         \
		const uint64_t key_ = (uint64_t)(kind) << 60 | (key);              \
		size_t place_ = (size_t)table_get(&(process)->places, key_);       \
		if (!place_ && !vector_push(vector, __VA_ARGS__) &&                \
		    !table_put(&(process)->places, key_, (void *)(vector)->count)) \
			place_ = (vector)->count;                                  \
		place_ ? &(vector)->items[place_ - 1] : NULL;                      \
	})

/* The same for the thing of this dense index, by a path that misses the cache less. */
#define entry_at(process, vector, kind, index, ...)                                                \
	({                                                                                         \
		const size_t at_ = 2 * (size_t)(index) + ((kind) == PLACE_OF_KERNEL);              \
		const uint32_t near_ =                                                             \
			at_ < (process)->near.count ? (process)->near.items[at_] : 0;              \
		__auto_type entry_ = near_ ? &(vector)->items[near_ - 1] :                         \
					     entry_for(process, vector, kind, index, __VA_ARGS__); \
		if (!near_ && entry_)                                                              \
			near_note(process, at_, entry_ - (vector)->items + 1);                     \
		entry_;                                                                            \
	})

/* Only as far as the process's own calls pay for the memory. */
static void near_note(struct process_summary *process, size_t at, uint32_t place)
{
	if (at > MIN(process->calls, NEAR_MAX) || vector_reserve(&process->near, at + 1))
		return;
	while (process->near.count <= at)
		process->near.items[process->near.count++] = 0;
	process->near.items[at] = place;
}

static void process_summary_free(struct process_summary *process)
{
	vector_for_each(total, &process->call_totals)
		durations_clear(&total->durations);
	vector_free(&process->call_totals);
	vector_free(&process->kernels);
	vector_free(&process->failures);
	vector_free(&process->windows.closed);
	phase_times_clear(&process->phases);
	frame_times_clear(&process->frames);
	gpu_times_clear(&process->gpu);
	counter_stats_clear(&process->counters);
	idle_times_clear(&process->idle);
	cpu_times_clear(&process->cpu);
	memory_use_clear(&process->memory);
	nccl_use_clear(&process->nccl);
	table_clear(&process->places, NULL);
	vector_free(&process->near);
	free(process);
}

void summary_free(struct summary *summary)
{
	if (!summary)
		return;
	vector_for_each(process, &summary->processes)
		process_summary_free(*process);
	vector_for_each(process, &summary->only_sampled)
		process_summary_free(*process);
	vector_for_each(note, &summary->notes)
		free(*note);
	vector_free(&summary->only_sampled);
	vector_free(&summary->processes);
	vector_free(&summary->notes);
	lateness_clear(&summary->lateness);
	vector_free(&summary->findings);
	cpu_times_clear(&summary->only_sampled_cpu);
	counter_stats_clear(&summary->device_counters);
	throttling_clear(&summary->throttling);
	frame_index_free(summary->frames);
	table_clear(&summary->live, NULL);
	free(summary);
}

static const char *text_append(char **at, const char *text)
{
	const char *copy = *at;

	*at = stpcpy(*at, text) + 1;
	return copy;
}

static int process_begin(struct summary *summary, const struct process *from)
{
	const size_t size = strlen(from->name) + strlen(from->command) + strlen(from->cgroup) +
			    strlen(from->container) + strlen(from->host) + 5;
	struct process_summary *process = calloc(1, sizeof(*process) + size);
	const series_list *series = frame_index_series(summary->frames, from);
	char *texts;

	if (!process || vector_push(&summary->processes, process)) {
		free(process);
		return -ENOMEM;
	}
	texts = (char *)(process + 1);
	process->process = *from;
	process->process.name = text_append(&texts, from->name);
	process->process.command = text_append(&texts, from->command);
	process->process.cgroup = text_append(&texts, from->cgroup);
	process->process.container = text_append(&texts, from->container);
	process->process.host = text_append(&texts, from->host);
	process->from_ns = process->earliest_ns = INT64_MAX;
	nccl_use_begin(&process->nccl, &process->process, summary->live.count + 1);
	process->gpu.covered = frame_index_covered(summary->frames, from);
	process->gpu.frames = frame_index_main(summary->frames, from);
	idle_times_begin(&process->idle, from,
			 &(struct idle_options){ .info = &summary->info,
						 .covered = process->gpu.covered,
						 .from_ns = summary->from_ns,
						 .to_ns = summary->to_ns,
						 .processes = &summary->live.count });
	for (size_t i = 0; series && i < series->count; i++)
		process->earliest_ns =
			MIN(process->earliest_ns, series->items[i]->frames.items[0].from_ns);
	return frame_times_begin(&process->frames, series) ?:
		       table_put(&summary->live, from->serial, process);
}

static struct kernel_total *kernel_total_of(struct process_summary *process,
					    const struct kernel_name *kernel)
{
	return entry_at(process, &process->kernels, PLACE_OF_KERNEL, kernel->index,
			(struct kernel_total){ .kernel = kernel });
}

static int add_failure(struct process_summary *process, const struct call *call)
{
	struct failure_total *total;

	if (!call_failed(call))
		return 0;
	total = entry_for(process, &process->failures, PLACE_OF_FAILURE,
			  (uint64_t)call->kind->index << 32 | (uint32_t)call->result,
			  (struct failure_total){ .kind = call->kind, .result = call->result });
	if (!total)
		return -ENOMEM;
	total->count++;
	return 0;
}

static void add_by_op(struct process_summary *process, const struct call *call,
		      uint64_t duration_ns)
{
	const enum call_op op = call->kind->op;

	if (call_synchronises(call))
		process->blocked_ns += duration_ns;
	if (op == OP_COPY && !call->kind->takes_stream)
		process->blocking_copy_ns += duration_ns;
	if (op == OP_COPY && !call->result) {
		struct copy_total *total = &process->copies[call_field(call, FIELD_DIRECTION)];

		total->count++;
		total->bytes += call_field(call, FIELD_BYTES);
		total->unsized += !call_has(call, FIELD_BYTES);
	}
}

static void add_span(struct process_summary *process, int64_t from_ns, int64_t to_ns)
{
	process->from_ns = MIN(process->from_ns, from_ns);
	process->to_ns = MAX(process->to_ns, to_ns);
	process->earliest_ns = MIN(process->earliest_ns, from_ns);
}

static int add_call(const struct summary *summary, struct process_summary *process,
		    const struct call *call)
{
	const uint64_t duration_ns = call->end_ns - call->start_ns;
	struct call_total *total =
		entry_at(process, &process->call_totals, PLACE_OF_CALL, call->kind->index,
			 (struct call_total){ .kind = call->kind });
	struct kernel_total *kernel = call->kernel ? kernel_total_of(process, call->kernel) : NULL;

	if (!total || (call->kernel && !kernel))
		return -ENOMEM;
	if (kernel)
		kernel->launches++;
	total->count++;
	total->total_ns += duration_ns;
	add_span(process, call->start_ns, call->end_ns);
	process->calls++;
	process->inner_calls += call->inner_calls;
	process->overhead_ns += call_cost(&summary->info, call);
	add_by_op(process, call, duration_ns);
	if (call->flags & CALL_UNFINISHED) {
		process->unfinished++;
		return 0;
	}
	return durations_add(&total->durations, duration_ns) ?: add_failure(process, call);
}

static int add_nccl_call(const struct summary *summary, struct process_summary *process,
			 const struct call *call)
{
	add_span(process, call->start_ns, call->end_ns);
	process->overhead_ns += call_cost(&summary->info, call);
	return add_failure(process, call);
}

static void add_marker(const struct summary *summary, struct process_summary *process,
		       const struct marker *marker)
{
	if (marker->flags & MARKER_IS_REPEAT)
		return;
	add_span(process, marker->time_ns, marker->time_ns);
	process->markers++;
	process->overhead_ns += marker_cost(&summary->info, marker);
}

static struct window_totals window_totals_of(const struct process_summary *process)
{
	return (struct window_totals){ process->calls, process->inner_calls, process->overhead_ns,
				       process->from_ns };
}

static int add_gap(const struct summary *summary, struct process_summary *process,
		   const struct gap *gap)
{
	const struct window_totals totals = window_totals_of(process);

	process->earliest_ns = MIN(process->earliest_ns, gap->from_ns);
	if (gap->flags & GAP_BETWEEN_WINDOWS)
		return windows_add_gap(&process->windows, gap, &totals);
	process->lost += gap->lost;
	process->overhead_ns += gap->lost * summary->info.call_cost_ns;
	if (!gap->lost)
		process->unprobed_ns += gap->to_ns - gap->from_ns;
	return 0;
}

static void add_coverage(struct process_summary *process, const struct coverage *coverage)
{
	process->gpu.dropped += coverage->dropped;
	process->lost += coverage->lost;
}

static int add_note(struct summary *summary, const char *text)
{
	char *copy;

	if (summary->notes.count >= NOTES_MAX)
		return 0;
	/* Each segment repeats them. */
	vector_for_each(note, &summary->notes) {
		if (strcmp(*note, text) == 0)
			return 0;
	}
	copy = strdup(text);
	if (copy && !vector_push(&summary->notes, copy))
		return 0;
	free(copy);
	return -ENOMEM;
}

static int call_total_compare(const void *left, const void *right)
{
	const struct call_total *a = left, *b = right;

	return COMPARE(b->total_ns, a->total_ns) ?: COMPARE(a->kind->index, b->kind->index);
}

static int kernel_total_compare(const void *left, const void *right)
{
	const struct kernel_total *a = left, *b = right;

	return COMPARE(b->launches, a->launches)	 ?:
		       COMPARE(b->timed_ns, a->timed_ns) ?:
		       COMPARE(a->kernel->index, b->kernel->index);
}

static int failure_total_compare(const void *left, const void *right)
{
	const struct failure_total *a = left, *b = right;

	return COMPARE(b->count, a->count)		       ?:
		       COMPARE(a->kind->index, b->kind->index) ?:
								 COMPARE(a->result, b->result);
}

static int process_compare(const void *left, const void *right)
{
	const struct process_summary *a = *(void *const *)left, *b = *(void *const *)right;

	return COMPARE(b->calls, a->calls) ?: COMPARE(a->process.serial, b->process.serial);
}

static int process_end(const struct summary *summary, struct process_summary *process,
		       int64_t end_ns)
{
	const struct window_totals totals = window_totals_of(process);

	if (windows_finish(&process->windows, &summary->info, end_ns, &totals))
		return -ENOMEM;
	vector_for_each(times, &process->frames.series) {
		if (process->windows.off_ns)
			times->per_second = 0;
	}
	gpu_times_finish(&process->gpu, end_ns);
	process->from_ns = MIN(process->from_ns, process->to_ns);
	counter_stats_finish(&process->counters, MAX(process->from_ns, summary->from_ns),
			     MIN(end_ns, summary->to_ns));
	vector_for_each(total, &process->call_totals) {
		if (total->durations.count) {
			total->p50_ns = durations_percentile(&total->durations, 50);
			total->p99_ns = durations_percentile(&total->durations, 99);
		}
		durations_clear(&total->durations);
	}
	table_clear(&process->places, NULL);
	vector_free(&process->near);
	vector_sort(&process->call_totals, call_total_compare);
	vector_sort(&process->kernels, kernel_total_compare);
	vector_sort(&process->failures, failure_total_compare);
	return phase_times_finish(&process->phases) ?: frame_times_finish(&process->frames);
}

static struct process_summary *process_of(void *summary, const struct process *process)
{
	return table_get(&((struct summary *)summary)->live, process->serial);
}

static int add_reading(struct summary *summary, const struct item *item)
{
	const int64_t from_ns = summary->from_ns, to_ns = summary->to_ns;

	if (item->process)
		return counter_stats_add(&process_of(summary, item->process)->counters,
					 &item->reading, from_ns, to_ns);
	return counter_stats_add(&summary->device_counters, &item->reading, from_ns, to_ns) ?:
		       throttling_add(&summary->throttling, &item->reading, from_ns, to_ns);
}

static int leaks_offer(struct summary *summary)
{
	int error = 0;

	for (size_t i = 0; !error && i < summary->processes.count; i++) {
		const struct process_summary *process = summary->processes.items[i];

		error = memory_use_offer_findings(&process->memory, &process->process,
						  &summary->findings);
	}
	return error;
}

static int devices_finish(struct summary *summary)
{
	const int64_t from_ns = MAX(summary->from_ns, summary->survey.from_ns);
	const int64_t to_ns = MIN(summary->to_ns, summary->survey.to_ns);

	counter_stats_finish(&summary->device_counters, from_ns, to_ns);
	return throttling_findings_offer(summary, from_ns, to_ns);
}

static int add_item(struct summary *summary, const struct item *item)
{
	switch (item->type) {
	case ITEM_MARKER:
		add_marker(summary, table_get(&summary->live, item->process->serial),
			   &item->marker);
		return 0;
	case ITEM_GAP:
		return add_gap(summary, table_get(&summary->live, item->process->serial),
			       &item->gap);
	case ITEM_COVERAGE:
		add_coverage(table_get(&summary->live, item->process->serial), &item->coverage);
		return 0;
	case ITEM_NCCL:
		return add_nccl_call(summary, table_get(&summary->live, item->process->serial),
				     &item->call);
	case ITEM_SAMPLE:
		return cpu_times_add(&process_of(summary, item->process)->cpu, &item->sample,
				     summary->from_ns, summary->to_ns);
	case ITEM_READING:
		return add_reading(summary, item);
	case ITEM_NOTE:
		return add_note(summary, item->note);
	case ITEM_PROCESS_END:
		return process_end(summary, table_remove(&summary->live, item->process->serial),
				   item->end_ns);
	default:
		return 0;
	}
}

static int on_item(void *context, const struct item *item)
{
	int error = item->type == ITEM_PROCESS ? process_begin(context, item->process) : 0;

	if (!error && item->process)
		error = memory_use_observe(&process_of(context, item->process)->memory, item);
	if (!error && item->process)
		error = nccl_use_observe(&process_of(context, item->process)->nccl, item);
	if (!error && item->process)
		error = idle_times_add_item(&process_of(context, item->process)->idle, item);
	return error ?: add_item(context, item);
}

static int on_call(void *context, const struct item *item, const struct origin *origin)
{
	struct process_summary *process = process_of(context, item->process);

	return add_call(context, process, &item->call)				     ?:
		       phase_times_add_call(&process->phases, &item->call, origin)   ?:
		       memory_use_add_call(&process->memory, item->tid, &item->call) ?:
		       nccl_use_add_call(&process->nccl, item)			     ?:
		       idle_times_add_call(&process->idle, item, origin)	     ?:
		       frame_times_add_call(&process->frames, &item->call, origin);
}

static int on_phase(void *context, const struct process *process, const struct range *range)
{
	add_span(process_of(context, process), range->from_ns, range->to_ns);
	return phase_times_add_range(&process_of(context, process)->phases, range);
}

static int on_self_time(void *context, const struct process *owner, uint32_t tid,
			const struct phase *phase, int64_t from_ns, int64_t to_ns)
{
	struct process_summary *process = process_of(context, owner);

	return phase_times_add_self(&process->phases, phase, to_ns - from_ns)			?:
		       occupations_add_phase(&process->nccl.occupations, phase, from_ns, to_ns) ?:
		       idle_times_add_phase(&process->idle, tid, phase, from_ns, to_ns)		?:
		       frame_times_add_self(&process->frames, phase, from_ns, to_ns);
}

static void on_anomaly(void *context, const struct process *process, enum anomaly anomaly)
{
	process_of(context, process)->anomalies[anomaly]++;
}

static int add_gpu_time(struct process_summary *process, const struct gpu_time *time)
{
	return phase_times_add_gpu(&process->phases, time) ?:
		       frame_times_add_gpu(&process->frames, time);
}

static int on_slice(void *context, const struct process *owner, const struct gpu_slice *slice)
{
	struct process_summary *process = process_of(context, owner);
	const struct activity *activity = &slice->activity;
	const struct gpu_time time = { slice->track, slice->lane, activity->start_ns,
				       activity->end_ns - activity->start_ns, slice->origin };

	add_span(process, activity->start_ns, activity->end_ns);
	return gpu_times_add(&process->gpu, slice)		   ?:
		       nccl_use_add_slice(&process->nccl, slice)   ?:
		       idle_times_add_slice(&process->idle, slice) ?:
								     add_gpu_time(process, &time);
}

static int on_timer(void *context, const struct process *owner, const struct gpu_timer *timer)
{
	struct summary *summary = context;
	struct process_summary *process = process_of(summary, owner);
	const int error = add_gpu_time(
		process, &(struct gpu_time){ timer->track, timer->lane, timer->start_ns,
					     timer->duration_ns, timer->origin });
	struct kernel_total *total;

	process->timers++;
	process->earliest_ns = MIN(process->earliest_ns, timer->start_ns);
	if (error || !timer->sole_kernel)
		return error;
	total = kernel_total_of(process, timer->sole_kernel);
	if (!total)
		return -ENOMEM;
	total->timed_launches++;
	total->timed_ns += timer->duration_ns;
	return 0;
}

static int on_pending(void *context, const struct process *owner, const struct gpu_pending *span)
{
	arrivals_add_pending(&process_of(context, owner)->nccl.arrivals, span);
	return idle_times_add_pending(&process_of(context, owner)->idle, span);
}

static void on_drained(void *context, const struct process *owner, int64_t time_ns)
{
	idle_times_add_drain(&process_of(context, owner)->idle, time_ns);
}

static int on_unplaced(void *context, const struct process *owner, enum unplaced_reason reason)
{
	process_of(context, owner)->unplaced[reason]++;
	return 0;
}

/* Such as a data loader, or the shell that started the job. */
static bool was_only_sampled(const struct process_summary *process)
{
	return !process->calls && !process->markers && !process->to_ns && !process->lost &&
	       !process->unprobed_ns;
}

static int only_sampled_set_apart(struct summary *summary)
{
	size_t kept = 0;

	if (vector_reserve(&summary->only_sampled, summary->processes.count))
		return -ENOMEM;
	vector_for_each(process, &summary->processes) {
		if (was_only_sampled(*process))
			summary->only_sampled.items[summary->only_sampled.count++] = *process;
		else
			summary->processes.items[kept++] = *process;
	}
	summary->processes.count = kept;
	return 0;
}

int summary_new(struct capture_reader *reader, struct summary **result)
{
	struct summary *summary = calloc(1, sizeof(*summary));
	const struct timeline_sink sink = {
		.item = on_item,
		.call = on_call,
		.timer = on_timer,
		.pending = on_pending,
		.slice = on_slice,
		.drained = on_drained,
		.unplaced = on_unplaced,
		.context = summary,
		.ranges = { .phase = on_phase,
			    .self_time = on_self_time,
			    .anomaly = on_anomaly,
			    .context = summary },
		.shared = true,
	};
	int error;

	if (!summary)
		return -ENOMEM;
	summary->info = *capture_reader_info(reader);
	summary->survey = *chunk_file_survey(capture_reader_chunks(reader));
	summary->earliest_ns = summary->info.start_ns;
	capture_reader_window(reader, &summary->from_ns, &summary->to_ns);
	error = frame_index_new(reader, &summary->frames) ?:
			timeline_replay(reader, summary->frames, &sink);
	vector_for_each(process, &summary->processes) {
		summary->earliest_ns = MIN(summary->earliest_ns, (*process)->earliest_ns);
		summary->calls += (*process)->calls;
		summary->markers += (*process)->markers;
		summary->lost += (*process)->lost;
	}
	vector_sort(&summary->processes, process_compare);
	error = error ?: only_sampled_set_apart(summary);
	error = error ?: lateness_find(summary, &summary->lateness);
	error = error ?: idle_findings_offer(summary);
	error = error ?: lateness_offer_finding(&summary->lateness, &summary->findings);
	error = error ?: leaks_offer(summary);
	error = error ?: devices_finish(summary);
	findings_rank(&summary->findings);
	if (error)
		summary_free(summary);
	else
		*result = summary;
	return error;
}
