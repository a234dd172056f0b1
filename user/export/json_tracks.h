/* The tracks and the slice heads of a JSON trace, for the files that write its events. */
#pragma once

#include "export/json_stream.h"
#include "timeline/timeline.h"

struct process_tracks {
	/* Perfetto sorts by tid, so each track has a block of them, in the order of @first_tids. */
	VECTOR(uint32_t) first_tids;
	struct table named; /* by tid: what its name was made from */
	lanes gap_lanes;
	lanes range_lanes;
};

struct exporter {
	struct json_stream *json;
	const struct frame_index *frames;
	struct table summaries; /* by serial */
	int64_t base_ns;
	int64_t from_ns;
	uint32_t blocks_used;
	uint64_t flows_used;
	uint64_t crowded_out; /* ranges for which there was no lane */
	struct table processes;
};

/* The tracks that are not of the GPU. Those of streams and devices follow, by their numbers. */
enum {
	BLOCK_FRAMES,
	BLOCK_RANGES,
	BLOCK_GAPS
};

void process_tracks_free(void *tracks);

/* Leaves the event open. */
static inline void event_begin(struct json_stream *json, const char *head,
			       const struct process *process, uint32_t tid)
{
	json_reserve(json);
	json_separate(json);
	json_raw(json, head);
	json_raw(json, ",\"pid\":");
	json_unsigned(json, process->shown_pid);
	json_raw(json, ",\"tid\":");
	json_unsigned(json, tid);
}

/* Leaves off where the name goes. */
static inline void slice_begin(const struct exporter *exporter, const char *category,
			       const struct process *process, uint32_t tid, int64_t from_ns,
			       int64_t to_ns)
{
	struct json_stream *json = exporter->json;

	from_ns = MAX(from_ns, exporter->base_ns);
	event_begin(json, "\n{\"ph\":\"X\"", process, tid);
	json_raw(json, ",\"ts\":");
	json_microseconds(json, from_ns - exporter->base_ns);
	json_raw(json, ",\"dur\":");
	json_microseconds(json, MAX(to_ns - from_ns, 0));
	json_raw(json, ",\"cat\":\"");
	json_raw(json, category);
	json_raw(json, "\",\"name\":");
}

/* Adds to the open args. */
static inline void origin_write(struct json_stream *json, const struct origin *origin)
{
	if (origin->frame != NO_FRAME) {
		json_raw(json, ",\"frame\":");
		json_signed(json, origin->frame);
	}
	if (origin->phase) {
		json_raw(json, ",\"phase\":");
		json_string(json, origin->phase->path);
	}
}

void thread_name_write(struct json_stream *json, const struct process *process, uint32_t tid,
		       const char *name);

/* These give a made-up thread, and name it. @place is below 2 * LANES_MAX. 0 if out of memory. */
uint32_t lane_tid(struct exporter *exporter, const struct process *process, unsigned int block,
		  uint32_t place, const char *name, uint32_t lane);
uint32_t gpu_tid(struct exporter *exporter, const struct process *process,
		 const struct gpu_track *track, bool pending, uint32_t lane);
