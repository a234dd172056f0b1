#include "counters/source_trace.h"

const struct public_counter trace_counters[TRACE_COUNTER_COUNT] = {
	{ "cuda.launch_rate", "/s", NULL, "Calls that launched a kernel or a graph", true },
	{ "cuda.copy_bandwidth", "B/s", NULL, "Bytes that copies were asked to move", true },
	{ "cuda.copy_bandwidth.htod", "B/s", NULL, "Those from the host to a device", false },
	{ "cuda.copy_bandwidth.dtoh", "B/s", NULL, "Those from a device to the host", false },
	{ "cuda.copy_bandwidth.dtod", "B/s", NULL, "Those within a device", false },
	{ "cuda.copy_bandwidth.ptop", "B/s", NULL, "Those between devices", false },
	{ "cuda.memory", "B", NULL, "Live GPU memory: allocated while traced, and not freed",
	  true },
	{ "cuda.memory.device", "B", NULL, "Live memory from cudaMalloc and its kin", true },
	{ "cuda.memory.managed", "B", NULL, "Live managed memory", true },
	{ "cuda.memory.pool", "B", NULL, "Live memory from stream-ordered pools", true },
	{ "cuda.memory.virtual", "B", NULL, "Live memory from cuMemCreate", true },
	{ "cuda.memory.pinned", "B", NULL, "Live page-locked host memory", true },
};

COUNTER_SOURCE(.name = TRACE_SOURCE);
COUNTER_LISTING(TRACE_SOURCE, trace_counters);
