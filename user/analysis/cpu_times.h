/* Where the timer's samples found the threads of one process. */
#pragma once

#include "analysis/hot_spots.h"

/* All zeroes is an empty one. */
struct cpu_times {
	uint64_t samples;
	int64_t total_ns;
	struct blame_table stacks;
	hot_spot_list spots; /* once the summary is whole */
};

static inline void cpu_times_clear(struct cpu_times *times)
{
	blame_table_clear(&times->stacks);
	vector_free(&times->spots);
}

/* Takes a sample of any cause, and counts it if it is the timer's and between those times. */
static inline int cpu_times_add(struct cpu_times *times, const struct sample *sample,
				int64_t from_ns, int64_t to_ns)
{
	const struct situation running = { .phase = NO_PHASE, .state = STATE_RUNNING };

	if (sample->cause != SAMPLE_TIMER || sample->time_ns < from_ns || sample->time_ns >= to_ns)
		return 0;
	times->samples++;
	time_add(&times->total_ns, sample->length_ns);
	return blame_add(&times->stacks, &running, sample->stack, sample->length_ns);
}

static inline int cpu_times_merge(struct cpu_times *times, const struct cpu_times *other)
{
	int error = 0;

	times->samples += other->samples;
	time_add(&times->total_ns, other->total_ns);
	vector_for_each(row, &other->stacks.rows)
		error = error ?: blame_add(&times->stacks, &row->situation, row->stack, row->nanos);
	return error;
}
