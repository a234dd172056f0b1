#include "view/ink.h"

#include "capture/items.h"

const char *const layer_names[LAYER_COUNT] = { "frames",     "phases",	      "marks",
					       "calls",	     "GPU work",      "GPU timers",
					       "GPU bounds", "thread states", "gaps" };

/* Middle tones, which carry black text and show on both dark and light terminals. */
const struct ink inks[LAYER_COUNT][SHADES] = {
	[LAYER_FRAMES] = { [FRAME_USUAL] = { "frame", 'F', 110 },
			   [FRAME_SLOW] = { "slow frame", '!', 203, .is_urgent = true },
			   [FRAME_UNFINISHED] = { "unfinished frame", 'U', 246 } },
	[LAYER_PHASES] = { { "phase", 'P', 146 },
			   { "phase", 'P', 180 },
			   { "phase", 'P', 109 },
			   { "phase", 'P', 181 },
			   { "phase", 'P', 144 },
			   { "phase", 'P', 139 } },
	[LAYER_MARKS] = { { "mark", 'V', 220 } },
	[LAYER_CALLS] = { [CALLS_LAUNCH] = { "launch", 'L', 75 },
			  [CALLS_COPY] = { "copy", 'C', 44 },
			  [CALLS_SYNC] = { "sync", 'S', 215 },
			  [CALLS_MEMORY] = { "alloc", 'A', 185 },
			  [CALLS_NCCL] = { "NCCL", 'N', 177 },
			  [CALLS_OTHER] = { "other call", 'O', 248 } },
	[LAYER_GPU] = { { "kernel", 'K', 77 },
			{ "kernel", 'K', 114 },
			{ "kernel", 'K', 35 },
			[GPU_NCCL] = { "NCCL kernel", 'X', 170 },
			[GPU_COPY] = { "GPU copy", 'Y', 37 },
			[GPU_MEMSET] = { "GPU memset", 'M', 142 } },
	[LAYER_TIMERS] = { { "GPU timer", 'T', 149 },
			   { "GPU timer", 'T', 107 },
			   { "GPU timer", 'T', 113 } },
	[LAYER_PENDING] = { { "GPU bound", 'B', 65, .is_bound = true } },
	[LAYER_STATES] = { [STATE_RUNNING] = { "running", 'R', 72 },
			   [STATE_WAITING_FOR_CPU] = { "waiting for CPU", 'W', 209 },
			   [STATE_ASLEEP] = { "asleep", 'Z', 243 },
			   [STATE_IN_IO] = { "in I/O", 'I', 178 },
			   [STATE_STOPPED] = { "stopped", 'H', 168 } },
	[LAYER_GAPS] = { [GAP_LOST] = { "lost", '?', 196, .is_urgent = true, .is_bound = true },
			 [GAP_UNWATCHED] = { "not traced", '/', 244, .is_bound = true } },
};
_Static_assert(STATE_COUNT <= SHADES, "each state needs a shade");
