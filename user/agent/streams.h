/* The names that the program has given its CUDA streams, kept for a tracer that comes later. */
#pragma once

#include <stdint.h>

/* Keeps no pointer into @name. A null one is ignored. */
void streams_name(uint64_t stream, const char *name);

/* Sends every name again, at most once in each second of the clock. */
void streams_announce_if_due(void);
