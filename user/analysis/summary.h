/* The totals of a capture, per process. */
#pragma once

#include "analysis/counter_stats.h"
#include "analysis/cpu_times.h"
#include "analysis/durations.h"
#include "analysis/findings.h"
#include "analysis/frame_times.h"
#include "analysis/gpu_times.h"
#include "analysis/idle_times.h"
#include "analysis/lateness.h"
#include "analysis/memory_use.h"
#include "analysis/phase_times.h"
#include "analysis/throttling.h"
#include "analysis/windows.h"
#include "base/table.h"
#include "capture/reader.h"
#include "timeline/timeline.h"

struct call_total {
	const struct call_kind *kind;
	uint64_t count;
	uint64_t total_ns;
	uint64_t p50_ns;
	uint64_t p99_ns;
	struct durations durations; /* its count leaves out the calls that did not return */
};

struct kernel_total {
	const struct kernel_name *kernel;
	uint64_t launches;
	uint64_t timed_launches;
	uint64_t timed_ns;
};

struct failure_total {
	const struct call_kind *kind;
	int32_t result;
	uint64_t count;
};

struct copy_total {
	uint64_t count;
	uint64_t bytes;
	uint64_t unsized; /* of @count, those whose size we could not see */
};

struct process_summary {
	struct process process;
	int64_t from_ns; /* the start of its first call or marker */
	int64_t to_ns;
	int64_t earliest_ns; /* of anything on its timeline */
	uint64_t calls;
	uint64_t inner_calls;
	uint64_t unfinished;
	uint64_t lost;
	uint64_t unprobed_ns;
	uint64_t overhead_ns; /* an estimate */
	uint64_t blocked_ns;  /* in synchronisation, over all threads */
	uint64_t blocking_copy_ns;
	uint64_t timers;
	uint64_t unplaced[UNPLACED_REASON_COUNT];
	struct copy_total copies[DIRECTION_COUNT];
	uint64_t markers;
	uint64_t anomalies[ANOMALY_COUNT];
	struct windows windows;
	struct phase_times phases;
	struct frame_times frames;
	struct gpu_times gpu;
	struct counter_stats counters;
	struct idle_times idle;
	struct cpu_times cpu;
	struct memory_use memory;
	struct nccl_use nccl;

	/* Each sorted, the largest first. */
	VECTOR(struct call_total) call_totals;
	VECTOR(struct kernel_total) kernels;
	VECTOR(struct failure_total) failures;

	struct table places; /* into those three, while they grow */
	VECTOR(uint32_t) near;
};

struct summary {
	struct capture_info info;
	struct chunk_survey survey;
	int64_t earliest_ns; /* of anything on the timeline */
	int64_t from_ns;     /* the reader's window, to which idle and CPU times keep exactly */
	int64_t to_ns;
	uint64_t calls;
	uint64_t markers;
	uint64_t lost;
	struct frame_index *frames;
	VECTOR(struct process_summary *) processes;    /* by calls, the most first */
	VECTOR(struct process_summary *) only_sampled; /* those with no call and no marker */
	struct cpu_times only_sampled_cpu;	       /* of them all */
	struct lateness lateness;
	struct counter_stats device_counters;
	struct throttling throttling;
	VECTOR(char *) notes;
	finding_list findings; /* ranked */
	struct table live;
};

/* Reads the whole capture. The summary points into @reader, so free it first. */
int summary_new(struct capture_reader *reader, struct summary **summary);
void summary_free(struct summary *summary);

/* Counts through @processes and then @only_sampled; NULL after the last. */
static inline struct process_summary *summary_process_at(const struct summary *summary, size_t at)
{
	if (at < summary->processes.count)
		return summary->processes.items[at];
	at -= summary->processes.count;
	return at < summary->only_sampled.count ? summary->only_sampled.items[at] : NULL;
}

/* It is not without the synchronising calls, or without their returns. */
static inline bool blocked_is_measured(const struct summary *summary,
				       const struct process_summary *process)
{
	return (summary->info.groups & GROUP_SYNC) &&
	       (!process->calls || process->unfinished < process->calls || process->blocked_ns);
}
