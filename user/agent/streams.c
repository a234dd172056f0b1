#include "agent/streams.h"

#include <stdatomic.h>
#include <time.h>

#include "agent/names.h"
#include "agent/probe.h"

/* Nothing says when a stream is destroyed, so beyond this the oldest are forgotten. */
#define STREAMS_MAX 1024

/* Empty, or being rewritten, while @name is null. */
static struct named_stream {
	_Atomic uint64_t stream;
	const char *_Atomic name;
} slots[STREAMS_MAX];

static _Atomic uint64_t slots_taken;
static _Atomic time_t announced_second;

static struct named_stream *slots_end(void)
{
	const uint64_t taken = slots_taken;

	return slots + (taken < STREAMS_MAX ? taken : STREAMS_MAX);
}

static void announce(uint64_t stream, const char *name)
{
	probe_send(SOURCE_NVTX, MARKER_STREAM_NAME, NULL, name, stream, 0);
}

static void remember(uint64_t stream, const char *name)
{
	struct named_stream *slot, *const end = slots_end();
	bool known = false;

	/* Threads that name a new stream at the same moment take a slot each. */
	for (slot = slots; slot < end; slot++) {
		if (slot->stream == stream && slot->name) {
			slot->name = name;
			known = true;
		}
	}
	if (known)
		return;
	slot = &slots[slots_taken++ % STREAMS_MAX];
	slot->name = NULL;
	slot->stream = stream;
	slot->name = name;
}

void streams_name(uint64_t stream, const char *name)
{
	name = names_intern(name);
	if (!name)
		return;
	remember(stream, name);
	if (probe_is_attached())
		announce(stream, name);
}

void streams_announce_if_due(void)
{
	const struct named_stream *const end = slots_end();
	struct timespec now;

	if (end == slots)
		return;
	clock_gettime(CLOCK_MONOTONIC_COARSE, &now);
	if (announced_second == now.tv_sec ||
	    atomic_exchange(&announced_second, now.tv_sec) == now.tv_sec)
		return;
	for (const struct named_stream *slot = slots; slot < end; slot++) {
		const char *name = slot->name;
		const uint64_t stream = slot->stream;

		if (name && name == slot->name)
			announce(stream, name);
	}
}
