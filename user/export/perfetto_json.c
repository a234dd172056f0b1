#include "export/perfetto_json.h"

#include <errno.h>
#include <stdio.h>

#include "export/json_call.h"
#include "export/json_markers.h"
#include "export/names.h"

static void operations_write(struct json_stream *json, const struct gpu_track *track,
			     int64_t operations)
{
	json_raw(json, ",\"args\":{\"operations\":");
	if (operations == OPERATIONS_UNKNOWN)
		json_raw(json, "null");
	else
		json_signed(json, operations);
	if (track->device != DEVICE_UNKNOWN) {
		json_raw(json, ",\"device\":");
		json_signed(json, track->device);
	}
	if (track->kind == TRACK_DEVICE || track->kind == TRACK_PROCESS)
		return;
	json_raw(json, ",\"stream\":");
	json_unsigned(json, track->number);
	json_raw(json, ",\"cuda_stream\":");
	json_hex(json, track->handle);
}

/* The two ends bind to whichever slice holds their time, and an arrow cannot point back. */
static void arrow_write(struct exporter *exporter, const struct process *process,
			const struct submission *from, int64_t start_ns, int64_t end_ns,
			uint32_t tid)
{
	const int64_t times[] = { from->start_ns + 1, MAX(from->start_ns + 1, start_ns) + 1 };
	struct json_stream *json = exporter->json;

	if (from->start_ns < exporter->base_ns || times[1] >= end_ns)
		return;
	exporter->flows_used++;
	for (int end = 0; end < 2; end++) {
		event_begin(json, end ? "\n{\"ph\":\"f\",\"bp\":\"e\"" : "\n{\"ph\":\"s\"", process,
			    end ? tid : from->tid);
		json_raw(json, ",\"cat\":\"ac2g\",\"name\":\"ac2g\",\"id\":");
		json_unsigned(json, exporter->flows_used);
		json_raw(json, ",\"ts\":");
		json_microseconds(json, times[end] - exporter->base_ns);
		json_raw(json, "}");
	}
}

static int on_timer(void *context, const struct process *process, const struct gpu_timer *timer)
{
	struct exporter *exporter = context;
	struct json_stream *json = exporter->json;
	char name[TIMER_NAME_SIZE];
	uint32_t tid;

	/* A timer that is cut short would no longer have the duration that the program read. */
	if (timer->start_ns < exporter->base_ns)
		return 0;
	tid = gpu_tid(exporter, process, timer->track, false, timer->lane);
	if (!tid)
		return -ENOMEM;
	slice_begin(exporter, "gpu_event", process, tid, timer->start_ns,
		    timer->start_ns + timer->duration_ns);
	json_string(json, timer_name(timer, name));
	operations_write(json, timer->track, timer->operations);
	origin_write(json, &timer->origin);
	json_raw(json, ",\"earliest_us\":");
	json_microseconds(json, timer->earliest_ns - exporter->base_ns);
	json_raw(json, ",\"latest_us\":");
	json_microseconds(json, timer->latest_ns - exporter->base_ns);
	if (timer->start_correlation) {
		json_raw(json, ",\"start_correlation\":");
		json_unsigned(json, timer->start_correlation);
	}
	if (timer->stop_correlation) {
		json_raw(json, ",\"stop_correlation\":");
		json_unsigned(json, timer->stop_correlation);
	}
	json_raw(json, "}}");
	for (size_t i = timer->submission_count; i--;)
		arrow_write(exporter, process, &timer->submissions[i], timer->start_ns,
			    timer->start_ns + timer->duration_ns, tid);
	return json->error;
}

static int on_slice(void *context, const struct process *process, const struct gpu_slice *slice)
{
	static const char *const categories[ACTIVITY_KIND_COUNT] = { "kernel", "gpu_memcpy",
								     "gpu_memset" };
	const struct activity *activity = &slice->activity;
	struct exporter *exporter = context;
	struct json_stream *json = exporter->json;
	uint32_t tid;

	if (activity->start_ns < exporter->base_ns)
		return 0;
	tid = gpu_tid(exporter, process, slice->track, false, slice->lane);
	if (!tid)
		return -ENOMEM;
	slice_begin(exporter, categories[activity->kind], process, tid, activity->start_ns,
		    activity->end_ns);
	json_string(json, activity_name(activity));
	json_raw(json, ",\"args\":{\"device\":");
	json_unsigned(json, activity->device);
	json_raw(json, ",\"stream\":");
	json_unsigned(json, activity->stream);
	if (slice->call.correlation) {
		json_raw(json, ",\"correlation\":");
		json_unsigned(json, slice->call.correlation);
	}
	if (activity->kind != ACTIVITY_KERNEL) {
		json_raw(json, ",\"bytes\":");
		json_unsigned(json, activity->bytes);
	}
	origin_write(json, &slice->origin);
	json_raw(json, activity->in_graph ? ",\"graph\":true}}" : "}}");
	if (slice->call.correlation)
		arrow_write(exporter, process, &slice->call, activity->start_ns, activity->end_ns,
			    tid);
	return json->error;
}

static int on_pending(void *context, const struct process *process, const struct gpu_pending *span)
{
	struct exporter *exporter = context;
	struct json_stream *json = exporter->json;
	uint32_t tid;

	if (span->to_ns < exporter->from_ns)
		return 0;
	tid = gpu_tid(exporter, process, span->track, true, span->lane);
	if (!tid)
		return -ENOMEM;
	slice_begin(exporter, "gpu_pending", process, tid, span->from_ns, span->to_ns);
	json_string(json, pending_name(span));
	operations_write(json, span->track, span->operations);
	origin_write(json, &span->origin);
	json_raw(json, span->unfinished ? ",\"unfinished\":true}}" : "}}");
	return json->error;
}

static int gap_write(struct exporter *exporter, const struct process *process,
		     const struct gap *gap, uint64_t dropped)
{
	struct process_tracks *tracks = table_get(&exporter->processes, process->serial);
	struct json_stream *json = exporter->json;
	const int lane = lanes_take(&tracks->gap_lanes, gap->from_ns, gap->to_ns);
	const uint32_t tid = lane < 0 ? 0 :
					lane_tid(exporter, process, BLOCK_GAPS, lane,
						 "Gaps in the record", lane);

	if (!tid)
		return lane == -E2BIG ? 0 : -ENOMEM;
	slice_begin(exporter, "gap", process, tid, gap->from_ns, gap->to_ns);
	if (gap->lost) {
		json_raw(json, "\"lost events\",\"args\":{\"lost\":");
		json_unsigned(json, gap->lost);
	} else if (!gap->file) {
		json_raw(json, "\"dropped GPU records\",\"args\":{\"dropped\":");
		json_unsigned(json, dropped);
	} else {
		json_raw(json, "\"not yet probed\",\"args\":{\"file\":");
		json_string(json, gap->file);
	}
	json_raw(json, "}}");
	return 0;
}

static void label_write(struct json_stream *json, const char *key, const char *value)
{
	if (!value[0])
		return;
	json_raw(json, key);
	json_string(json, value);
}

static int process_write(struct exporter *exporter, const struct process *process)
{
	struct json_stream *json = exporter->json;
	char name[PROCESS_NAME_SIZE];

	process_name(process, name);
	event_begin(json, "\n{\"ph\":\"M\",\"name\":\"process_name\"", process, process->shown_pid);
	json_raw(json, ",\"args\":{\"name\":");
	json_string(json, name);
	label_write(json, ",\"command\":", process->command);
	label_write(json, ",\"cgroup\":", process->cgroup);
	label_write(json, ",\"container\":", process->container);
	if (process->shown_pid != process->pid) {
		json_raw(json, ",\"reused_pid\":");
		json_unsigned(json, process->pid);
	}
	if (process->inner_pid) {
		json_raw(json, ",\"inner_pid\":");
		json_unsigned(json, process->inner_pid);
	}
	if (process->rank >= 0) {
		json_raw(json, ",\"rank\":");
		json_signed(json, process->rank);
	}
	json_raw(json, "}}");
	return table_get_or_new(&exporter->processes, process->serial,
				sizeof(struct process_tracks)) ?
		       json_frames_write(exporter, process) :
		       -ENOMEM;
}

static int on_call(void *context, const struct item *item, const struct origin *origin)
{
	struct exporter *exporter = context;
	const struct call *call = &item->call;

	if (call->end_ns < exporter->from_ns)
		return 0;
	slice_begin(exporter, call->kind->api == API_RUNTIME ? "cuda_runtime" : "cuda_driver",
		    item->process, item->tid, call->start_ns, call->end_ns);
	json_call_write(exporter->json, call);
	origin_write(exporter->json, origin);
	json_raw(exporter->json, "}}");
	return exporter->json->error;
}

static int on_item(void *context, const struct item *item)
{
	struct exporter *exporter = context;

	switch (item->type) {
	case ITEM_MARKER:
		json_marker_write(exporter, item);
		return 0;
	case ITEM_GAP:
		return item->gap.to_ns < exporter->from_ns ?
			       0 :
			       gap_write(exporter, item->process, &item->gap, 0);
	case ITEM_COVERAGE:
		if (item->coverage.is_whole || item->coverage.to_ns < exporter->from_ns)
			return 0;
		return gap_write(exporter, item->process,
				 &(struct gap){ .from_ns = item->coverage.from_ns,
						.to_ns = item->coverage.to_ns,
						.lost = item->coverage.lost },
				 item->coverage.dropped);
	case ITEM_PROCESS:
		return process_write(exporter, item->process);
	case ITEM_PROCESS_END:
		process_tracks_free(table_remove(&exporter->processes, item->process->serial));
		return 0;
	case ITEM_THREAD:
		thread_name_write(exporter->json, item->process, item->tid, item->thread.name);
		return 0;
	default:
		return 0;
	}
}

static void anomalies_write(const struct exporter *exporter, const struct summary *summary)
{
	static const char *const keys[ANOMALY_COUNT] = {
		",\"marker_anomalies\":{\"unmatched_ends\":", ",\"open_at_end\":",
		",\"left_early\":", ",\"too_deep\":", ",\"bad_names\":"
	};

	for (int i = 0; i < ANOMALY_COUNT; i++) {
		uint64_t count = i == ANOMALY_TOO_DEEP ? exporter->crowded_out : 0;

		vector_for_each(process, &summary->processes)
			count += (*process)->anomalies[i];
		json_raw(exporter->json, keys[i]);
		json_unsigned(exporter->json, count);
	}
	json_raw(exporter->json, "}");
}

static void other_data_write(const struct exporter *exporter, const struct summary *summary)
{
	struct json_stream *json = exporter->json;
	uint64_t dropped = 0;

	json_reserve(json);
	json_raw(json,
		 "\n],\n\"displayTimeUnit\":\"ns\",\n\"otherData\":{\"monotonic_base_ns\":\"");
	json_signed(json, exporter->base_ns);
	json_raw(json, "\",\"realtime_base_ns\":\"");
	json_signed(json, exporter->base_ns + summary->info.wall_offset_ns);
	json_raw(json, "\",\"lost_events\":");
	json_unsigned(json, summary->lost);
	json_raw(json, summary->survey.finished ? ",\"finished\":true" : ",\"finished\":false");
	vector_for_each(process, &summary->processes)
		dropped += (*process)->gpu.dropped;
	json_raw(json, ",\"dropped_gpu_records\":");
	json_unsigned(json, dropped);
	anomalies_write(exporter, summary);
	label_write(json, ",\"host\":", summary->info.host);
	label_write(json, ",\"kernel\":", summary->info.kernel);
	json_raw(json, ",\"notes\":");
	json_array_begin(json);
	vector_for_each(note, &summary->notes) {
		json_separate(json);
		json_string(json, *note);
	}
	json_raw(json, "]}}\n");
}

int perfetto_json_write(struct capture_reader *reader, const struct summary *summary,
			int descriptor, const struct perfetto_json_options *options)
{
	struct exporter exporter = {
		.json = json_stream_new(descriptor, options->gzip),
		.frames = summary->frames,
		.base_ns = options->from_ns ?: summary->earliest_ns,
		.from_ns = options->from_ns,
	};
	const struct timeline_sink sink = {
		.item = on_item,
		.call = on_call,
		.timer = on_timer,
		.slice = on_slice,
		.pending = on_pending,
		.context = &exporter,
		.ranges = { .phase = json_phase_write, .context = &exporter },
	};
	int error = 0, closing;

	if (!exporter.json)
		return -ENOMEM;
	json_raw(exporter.json, "{\"traceEvents\":");
	json_array_begin(exporter.json);
	vector_for_each(process, &summary->processes)
		error = error ?:
				table_put(&exporter.summaries, (*process)->process.serial,
					  *process);
	error = error ?: timeline_replay(reader, summary->frames, &sink);
	other_data_write(&exporter, summary);
	table_clear(&exporter.processes, process_tracks_free);
	table_clear(&exporter.summaries, NULL);
	closing = json_stream_close(exporter.json);
	return error ?: closing;
}
