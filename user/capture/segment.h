/* Reads what a segment defines, and the events that refer to it. */
#pragma once

#include "base/vector.h"
#include "capture/cursor.h"
#include "capture/dictionary.h"

struct segment {
	struct dictionary *dictionary;
	uint64_t calls_read;
	VECTOR(struct call_kind *) kinds;
	VECTOR(struct kernel_name *) kernels;
	VECTOR(struct place *) places;
	VECTOR(struct stack *) stacks;
	VECTOR(struct counter *) counters;
	char text[TEXT_SIZE_MAX + 1];
};

/* Forgets the definitions. */
void segment_begin(struct segment *segment);
void segment_clear(struct segment *segment);

/* Reads the values of a record with this tag. Returns 1 if they make an item's type and content. */
int segment_read(struct segment *segment, struct cursor *cursor, uint64_t tag, struct item *item);
