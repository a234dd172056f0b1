/* Makes one capture of several; docs/clusters.md says how. Logs what goes wrong. */
#pragma once

#include <stddef.h>

#include "base/output_file.h"
#include "base/vector.h"
#include "capture/items.h"

#define MERGE_INPUTS_MAX 4096

/* How a clock was set against the first. */
enum alignment {
	ALIGNED_FIRST,
	ALIGNED_BY_WALL,     /* and nothing checks that */
	ALIGNED_AND_CHECKED, /* by the wall clock, which its collectives agree with */
	ALIGNED_BY_COLLECTIVES,
};

/* The time of one boot of one machine. */
struct merged_clock {
	const struct capture_info *info; /* of its first capture */
	size_t captures;
	enum alignment alignment;
	bool is_inferred;      /* from communicators that were made unseen */
	int64_t shift_ns;      /* added to its times */
	int64_t correction_ns; /* the part of that which the wall clocks do not account for */
	int64_t error_ns;      /* may be CLOCK_ERROR_UNKNOWN */
};

typedef VECTOR(struct merged_clock) clock_list;

struct merge;

/*
 * Reads the captures through, aligns them, and refuses those that do not belong together. Borrows
 * @paths, and keeps a descriptor for each. @output is refused if it is one of them.
 */
int merge_new(char *const *paths, size_t count, const char *output, struct merge **merge);
void merge_free(struct merge *merge);

const clock_list *merge_clocks(const struct merge *merge);

/* Only once. Does not publish @file. */
int merge_write(struct merge *merge, struct output_file *file);
