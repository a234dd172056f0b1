/* How the stand-in CUPTI watches the stand-in driver. NVIDIA's use a private table for this. */
#ifndef SIMGPU_TOOL_H
#define SIMGPU_TOOL_H

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

enum route {
	HOST_TO_HOST,
	HOST_TO_DEVICE,
	DEVICE_TO_HOST,
	DEVICE_TO_DEVICE,
	PEER_TO_PEER,
};

struct work {
	/* "kernel", "copy" or "memset". */
	const char *kind;
	/* A kernel's, fit for the log. */
	const char *name;
	size_t bytes;
	int64_t duration;
	enum route route;
};

struct placement {
	int64_t start;
	unsigned int device, context, stream;
	bool in_graph;
};

/* One for each exported function. */
struct tool_call {
	const char *name;
	/* The tool's to use; 0 at first. */
	_Atomic unsigned int id;
};

/* All are called on the calling thread, and only @work under the driver's lock. */
struct tool {
	void (*enter)(struct tool_call *call);
	void (*work)(const struct work *work, const struct placement *placement);
	void (*leave)(struct tool_call *call, int result);
};

/* NULL detaches. A call in progress keeps the tool that it began with. */
__attribute__((visibility("default"))) void simgpu_attach_tool(const struct tool *tool);

#endif
