#include "export/json_tracks.h"

#include <stdio.h>

#include "base/text.h"
#include "export/names.h"

/* Tracks that are no thread need ids above those of all real threads. */
#define FIRST_MADE_UP_TID 5000000
#define BLOCK_SIZE (2 * LANES_MAX)
#define BLOCKS_MAX ((INT32_MAX - FIRST_MADE_UP_TID) / BLOCK_SIZE)

void process_tracks_free(void *pointer)
{
	struct process_tracks *tracks = pointer;

	table_clear(&tracks->named, NULL);
	vector_free(&tracks->first_tids);
	vector_free(&tracks->gap_lanes);
	vector_free(&tracks->range_lanes);
	free(tracks);
}

void thread_name_write(struct json_stream *json, const struct process *process, uint32_t tid,
		       const char *name)
{
	event_begin(json, "\n{\"ph\":\"M\",\"name\":\"thread_name\"", process, tid);
	json_raw(json, ",\"args\":{\"name\":");
	json_string(json, name);
	json_raw(json, "}}");
}

/* Sets *@is_new unless the thread has already been named from the same @version. */
static uint32_t tid_take(struct exporter *exporter, const struct process *process,
			 unsigned int block, uint32_t place, uintptr_t version, bool *is_new)
{
	struct process_tracks *tracks = table_get(&exporter->processes, process->serial);
	uint32_t tid;

	while (tracks->first_tids.count <= block)
		if (vector_push(&tracks->first_tids, FIRST_MADE_UP_TID + exporter->blocks_used++ %
										 BLOCKS_MAX *
										 BLOCK_SIZE))
			return 0;
	tid = tracks->first_tids.items[block] + place;
	*is_new = table_get(&tracks->named, tid) != (void *)(version | 1);
	return *is_new && table_put(&tracks->named, tid, (void *)(version | 1)) ? 0 : tid;
}

static void lane_name_write(const struct exporter *exporter, const struct process *process,
			    uint32_t tid, const char *name, const char *kind, uint32_t lane)
{
	char whole[TRACK_NAME_SIZE + 32];
	const int length = sprintf(whole, "%.*s%s", TRACK_NAME_SIZE, name, kind);

	if (lane)
		sprintf(whole + length, " (%u)", lane + 1);
	thread_name_write(exporter->json, process, tid, whole);
}

uint32_t lane_tid(struct exporter *exporter, const struct process *process, unsigned int block,
		  uint32_t place, const char *name, uint32_t lane)
{
	bool is_new = false;
	const uint32_t tid = tid_take(exporter, process, block, place, 0, &is_new);

	if (tid && is_new)
		lane_name_write(exporter, process, tid, name, "", lane);
	return tid;
}

uint32_t gpu_tid(struct exporter *exporter, const struct process *process,
		 const struct gpu_track *track, bool pending, uint32_t lane)
{
	/* A stream's device and name may be learnt after its first slice. */
	const uint64_t device = (uint64_t)track->device << 1;
	const uintptr_t version = track->name ? text_hash(track->name, device) : device;
	char name[TRACK_NAME_SIZE];
	bool is_new = false;
	const uint32_t tid = tid_take(exporter, process, BLOCK_GAPS + track->number,
				      pending * LANES_MAX + lane, version, &is_new);

	if (tid && is_new) {
		track_name(track, name);
		lane_name_write(exporter, process, tid, name,
				pending				  ? " pending" :
				track->kind == TRACK_CUPTI_STREAM ? "" :
								    " timers",
				lane);
	}
	return tid;
}
