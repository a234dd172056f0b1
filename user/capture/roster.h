/* The processes that a reader has announced and not yet ended. All zeroes is an empty one. */
#pragma once

#include "base/table.h"
#include "base/vector.h"
#include "capture/cursor.h"

struct roster {
	struct table processes; /* by serial */
	struct table pid_holders;
	VECTOR(uint32_t) survivors; /* their serials, the highest first */
	struct process *ended;
};

void roster_clear(struct roster *roster);

/* Reads the values of a process's record. Returns 1, and makes @item, if the process is new. */
int roster_read(struct roster *roster, struct cursor *cursor, uint32_t version, struct item *item);
/* @process lasts until the next one is ended. */
void roster_end(struct roster *roster, const struct process *process);
/* Once no more will come: the first of those left, so that exports repeat. 1 if there is one. */
int roster_first(struct roster *roster, const struct process **process);
