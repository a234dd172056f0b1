/* Reads the chosen counters, each source at its own pace, in a thread of its own. */
#pragma once

#include "capture/readings.h"
#include "counters/source.h"

typedef VECTOR(struct counted_process) counted_processes;

/* @process is NULL in a reading of a device. Its counter lives until counters_free(). */
typedef void reading_visitor(void *context, const struct counted_process *process,
			     const struct reading *reading);

/* Called in the counters' thread. */
struct counters_sink {
	/* Appends the live processes to count. */
	int (*processes)(void *context, counted_processes *processes);
	reading_visitor *reading;
	void (*note)(void *context, const char *text);
	void *context;
};

struct counter_selection;

struct counters_options {
	const struct counter_selection *selection; /* borrowed */
	struct counters_sink sink;
	void *context; /* for each source's open() */
};

struct counters;

/* Waits for no source. */
int counters_new(const struct counters_options *options, struct counters **counters);
/* Nothing goes to the sink after this. Waits for no source. Accepts NULL. */
void counters_stop(struct counters *counters);
void counters_free(struct counters *counters);

/*
 * Visits the latest reading of each counter that has a value now. From any thread that holds no
 * lock which the sink takes.
 */
void counters_each_latest(struct counters *counters, reading_visitor *visit, void *context);
