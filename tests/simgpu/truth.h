/* The log of what really happened, named by SIMGPU_LOG. Each library has its own copy of this. */
#ifndef SIMGPU_TRUTH_H
#define SIMGPU_TRUTH_H

#include <stdbool.h>

#define TRUTH_LONGEST_NAME 16384

struct truth_counter {
	const char *name;
	unsigned long count;
	struct truth_counter *next;
};

/* Appends one JSON object: @type, the pid and the tid, then the members in @format. */
void truth_log(const char *type, const char *format, ...) __attribute__((format(printf, 2, 3)));

/* Counts a call. @counter must be static: the totals are logged at exit. */
void truth_count(struct truth_counter *counter);

#endif
