#include "export/json_markers.h"

#include <errno.h>
#include <math.h>
#include <stdio.h>

#include "analysis/summary.h"
#include "export/names.h"

static void source_write(struct json_stream *json, enum marker_source source, const char *domain)
{
	json_raw(json, ",\"args\":{\"source\":");
	json_string(json, source_names[source]);
	json_raw(json, ",\"domain\":");
	json_string(json, domain);
}

/* Its lanes take the places from @first on. */
static int series_write(struct exporter *exporter, const struct process *process,
			const struct frame_series *series, size_t first, lanes *used)
{
	static const char *const bounds[] = { "", ",\"bound\":\"gpu\"", ",\"bound\":\"host\"" };
	const struct process_summary *summary = table_get(&exporter->summaries, process->serial);
	char title[TRACK_NAME_SIZE + 16] = "Frames of ";
	struct json_stream *json = exporter->json;

	series_name(series, title + strlen(title));
	vector_for_each(frame, &series->frames) {
		const int lane = frame->to_ns < exporter->from_ns ?
					 -E2BIG :
					 lanes_take(used, frame->from_ns, frame->to_ns);
		uint32_t tid;

		if (lane == -E2BIG || first + lane >= 2UL * LANES_MAX)
			continue;
		tid = lane < 0 ?
			      0 :
			      lane_tid(exporter, process, BLOCK_FRAMES, first + lane, title, lane);
		if (!tid)
			return -ENOMEM;
		slice_begin(exporter, "frame", process, tid, frame->from_ns, frame->to_ns);
		json_string(json, frame_name(series));
		source_write(json, series->source, series->domain);
		json_raw(json, ",\"index\":");
		json_unsigned(json, frame - series->frames.items);
		if (summary && series == summary->gpu.frames)
			json_raw(json, bounds[gpu_times_bound(&summary->gpu,
							      frame - series->frames.items)]);
		json_raw(json, frame->unfinished ? ",\"unfinished\":true}}" : "}}");
	}
	return json->error;
}

int json_frames_write(struct exporter *exporter, const struct process *process)
{
	const series_list *list = frame_index_series(exporter->frames, process);
	size_t first = 0;
	int error = 0;

	for (size_t i = 0; !error && list && i < list->count; i++) {
		lanes used = {};

		error = series_write(exporter, process, list->items[i], first, &used);
		first += used.count;
		vector_free(&used);
	}
	return error;
}

int json_phase_write(void *context, const struct process *process, const struct range *range)
{
	struct exporter *exporter = context;
	struct process_tracks *tracks = table_get(&exporter->processes, process->serial);
	struct json_stream *json = exporter->json;
	uint32_t tid = range->tid;

	if (range->to_ns < exporter->from_ns)
		return 0;
	/* Phases that a window cuts begin together, and Perfetto could not tell how they nest. */
	if (!range->nests || range->from_ns < exporter->base_ns) {
		const int lane = lanes_take(&tracks->range_lanes, range->from_ns, range->to_ns);

		if (lane == -E2BIG) {
			exporter->crowded_out++;
			return 0;
		}
		tid = lane < 0 ? 0 :
				 lane_tid(exporter, process, BLOCK_RANGES, lane, "Ranges", lane);
		if (!tid)
			return -ENOMEM;
	}
	slice_begin(exporter, "phase", process, tid, range->from_ns, range->to_ns);
	json_string(json, range->name);
	source_write(json, range->source, range->domain);
	origin_write(json, &(struct origin){
				   frame_series_find(frame_index_main(exporter->frames, process),
						     range->from_ns),
				   NULL });
	if (tid != range->tid) {
		json_raw(json, ",\"thread\":");
		json_unsigned(json, range->tid);
	}
	json_raw(json, range->unfinished ? ",\"unfinished\":true}}" : "}}");
	return json->error;
}

void json_marker_write(const struct exporter *exporter, const struct item *item)
{
	const struct marker *marker = &item->marker;
	const bool is_mark = marker->op == MARKER_MARK;
	struct json_stream *json = exporter->json;
	double value;

	memcpy(&value, &marker->value, sizeof(value));
	if (marker->time_ns < exporter->base_ns ||
	    !(is_mark || (marker->op == MARKER_COUNTER && isfinite(value))))
		return;
	event_begin(json,
		    is_mark ? "\n{\"ph\":\"i\",\"s\":\"t\",\"cat\":\"mark\"" :
			      "\n{\"ph\":\"C\",\"cat\":\"counter\"",
		    item->process, item->tid);
	json_raw(json, ",\"ts\":");
	json_microseconds(json, marker->time_ns - exporter->base_ns);
	json_raw(json, ",\"name\":\"");
	if (!is_mark && marker->domain[0]) {
		json_escaped(json, marker->domain);
		json_raw(json, "/");
	}
	json_escaped(json, marker->name);
	json_raw(json, "\"");
	if (is_mark)
		source_write(json, marker->source, marker->domain);
	else
		json->at += sprintf(json->at, ",\"args\":{\"value\":%.17g", value);
	json_raw(json, "}}");
}
