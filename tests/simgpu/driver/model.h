/*
 * The simulated GPU. Nothing runs: when work is submitted its start and end are computed, as
 * CLOCK_MONOTONIC nanoseconds, and a call that waits lets the clock reach them. Everything here
 * is called under the one lock that entries.c takes.
 */
#ifndef SIMGPU_MODEL_H
#define SIMGPU_MODEL_H

#include <stdbool.h>
#include <stdint.h>

#include "cuda_types.h"
#include "tool.h"

/* The body of each exported call. A per-thread twin shares it, and sets caller.per_thread. */
#define CALL(name, parameters, arguments) CUresult sim_##name parameters;
#define PAIR(name, suffix, parameters, arguments) CALL(name, parameters, arguments)
#include "driver_calls.h"

#define TRY(call)                          \
	do {                               \
		CUresult failure = (call); \
		if (failure)               \
			return failure;    \
	} while (0)

static inline int64_t later(int64_t a, int64_t b)
{
	return a > b ? a : b;
}

/* The call in progress on this thread. */
struct caller {
	bool per_thread;
	int64_t now;
	/* The call returns no earlier than this, and waits with the lock released. */
	int64_t wait_until;
	bool sleeps;
	const struct tool *tool;
};
extern __thread struct caller caller;

struct settings {
	int devices;
	double drift_ppm;
	int64_t kernel_ns;
	bool opaque_handles;
};
extern struct settings settings;

enum handle_kind {
	HANDLE_CONTEXT,
	HANDLE_STREAM,
	HANDLE_EVENT,
	HANDLE_MODULE,
	HANDLE_FUNCTION,
	HANDLE_GRAPH,
	HANDLE_KINDS,
};

/* Zeroed memory. The handle of its kind that was freed last comes back first. */
void *handle_new(enum handle_kind kind, size_t size);
void handle_free(enum handle_kind kind, void *handle);
CUresult handle_check(enum handle_kind kind, const void *handle);
/* Like reallocarray(), but ends the program when memory runs out. */
void *must_resize(void *memory, size_t count, size_t size);

struct CUctx_st {
	unsigned int id, flags;
	int device;
	CUstream legacy;
	/* When all its streams, and all its blocking streams, will be empty. */
	int64_t tail, blocking_tail;
	int captures, blocking_captures;
};

CUresult context_current(CUcontext *context);
void context_wait(CUcontext context, int64_t until);

/* A stream holds 1,024 operations, as an H100's does, and makes room for them in lots. */
#define QUEUE_LOTS 16
#define QUEUE_LOT_SIZE 64

struct CUstream_st {
	unsigned int id;
	CUcontext context;
	bool blocking;
	int64_t tail;
	uint64_t submitted;
	int64_t lot_starts[QUEUE_LOTS];
	CUgraph capture;
	int lane;
};

CUstream stream_new(CUcontext context, unsigned int flags);
/* Turns the handle that a program passed, perhaps 0, 1 or 2, into the stream that it means. */
CUresult stream_resolve(CUstream *stream);
/* When an operation submitted now would start. */
int64_t stream_next_start(CUstream stream);
void stream_busy_until(CUstream stream, int64_t end);
/* Queues, or captures, work on a resolved stream. */
void stream_submit(CUstream stream, struct work work);
void stream_log_work(CUstream stream, const struct work *work, int64_t start, bool in_graph);

struct joint;
/* See joint.h. Settling may wait for other processes, and leaves caller.now in the past. */
void joint_submit(CUstream stream, struct work work, struct joint *joint);
void joint_settle(void);

struct CUevent_st {
	CUcontext context;
	unsigned int flags;
	/* The number of its last record, 0 for none, and when that happens. */
	uint64_t record;
	int64_t time;
	/* If it was last recorded inside a capture: which, and after what node. */
	unsigned int capture_id;
	CUgraph capture;
	int node;
};

void event_happens(CUevent event, CUstream stream, int64_t time, bool replayed);

void capture_work(CUstream stream, struct work work);
void capture_record(CUstream stream, CUevent event, bool external);
CUresult capture_wait(CUstream stream, CUevent event, bool external);
/* Spoils the stream's capture, if it has one, as any attempt to wait for it does. */
CUresult capture_forbid(CUstream stream);

#endif
