/* What the files of the stand-in CUPTI ask of each other. */
#ifndef SIMGPU_CUPTI_PARTS_H
#define SIMGPU_CUPTI_PARTS_H

#include <cupti.h>

#include "tool.h"

/* The correlation id of this thread's call in progress. */
extern __thread uint32_t correlation;

/* CUPTI starts lazily, at any call, and again after cuptiFinalize(). */
void attach_to_driver(void);
long setting(const char *name, long otherwise);

void activity_record(const struct work *work, const struct placement *placement);
/* Forgets everything. Buffers that were not flushed never come back. */
void activity_finalize(void);

union record {
	CUpti_Activity any;
	CUpti_ActivityKernel10 kernel;
	CUpti_ActivityMemcpy6 copy;
	CUpti_ActivityMemcpyPtoP4 peer_copy;
	CUpti_ActivityMemset4 memset;
};

/* Its times are on CLOCK_MONOTONIC. Called under the driver's lock. */
union record record_of(const struct work *work, const struct placement *placement);
/* 0 for a kind that the stand-in does not write. */
size_t record_size(CUpti_ActivityKind kind);
/* Moves its times by @offset if it has ended by @now; otherwise they become unknown. */
void record_finish(union record *record, int64_t now, int64_t offset);

#endif
