#include "export/trace_file.h"

#include <errno.h>
#include <string.h>
#include <unistd.h>

#include "base/log.h"
#include "export/trace_writers.h"

#define IN_PERFETTO "open it at https://ui.perfetto.dev"

static const struct {
	const char *ending;
	const char *advice;
	int (*write)(struct trace_job *job);
	/* Only for a format of several files, whose writer publishes them. */
	int (*check)(const char *path, bool replace);
} formats[FORMAT_COUNT] = {
	[FORMAT_CAPTURE] = { ".bgt", NULL, NULL, NULL },
	[FORMAT_JSON] = { ".json", IN_PERFETTO, perfetto_json_write, NULL },
	[FORMAT_JSON_GZIP] = { ".json.gz", IN_PERFETTO, perfetto_json_gzip_write, NULL },
	[FORMAT_PROTOBUF] = { ".pftrace", IN_PERFETTO, perfetto_proto_write, NULL },
	[FORMAT_OTF2] = { ".otf2", "open it with Vampir or ViTE", otf2_write, otf2_check },
};

const char *format_advice(enum output_format format)
{
	return formats[format].advice;
}

int export_file_new(const char *path, enum output_format format, bool replace,
		    struct output_file **file)
{
	int error = output_file_new(path, replace, file);

	if (error || !formats[format].check)
		return error;
	error = formats[format].check(path, replace);
	if (error) {
		output_file_free(*file);
		*file = NULL;
	}
	return error;
}

const char *format_ending(enum output_format format)
{
	return formats[format].ending;
}

/* Time 0 is the earliest thing in the trace, which is nearly always the capture's start. */
static int job_write(struct trace_job *job, enum output_format format)
{
	struct trace_options *options = &job->options;
	int error;

	options->base_ns = options->from_ns	    ?:
				   options->base_ns ?:
						      capture_reader_info(job->reader)->start_ns;
	error = formats[format].write(job);
	if (error != -ERANGE)
		return error;
	options->base_ns = job->totals.earliest_ns;
	trace_totals_clear(&job->totals);
	if (ftruncate(job->descriptor, 0) || lseek(job->descriptor, 0, SEEK_SET))
		return -errno;
	return formats[format].write(job);
}

int export_write(struct capture_reader *reader, const struct export_request *request,
		 struct output_file *file, struct trace_totals *totals)
{
	struct trace_job job = { .reader = reader,
				 .frames = request->frames,
				 .options = request->choice,
				 .descriptor = output_file_descriptor(file),
				 .path = output_file_path(file),
				 .replace = output_file_replaces(file) };
	struct frame_index *frames = NULL;
	int error = 0;

	if (!job.frames && (job.options.from_ns || job.options.to_ns))
		capture_reader_narrow(reader, job.options.from_ns, job.options.to_ns ?: TIME_MAX);
	if (!job.frames) {
		error = frame_index_new(reader, &frames);
		job.frames = frames;
	}
	error = error ?: job_write(&job, request->format);
	frame_index_free(frames);
	*totals = job.totals;
	if (error == -ESRCH)
		return log_error(
			error,
			"the capture has no process %u%s.\nbpftrace-gpu report lists those that it has.",
			totals->absent_pid,
			job.options.from_ns || job.options.to_ns ? " in that window" : "");
	if (error == -EINTR || error == -ENOMEM || error == -EBADMSG || error == -EEXIST)
		return error;
	if (error)
		return log_error(
			error,
			"cannot write %s: %s.\nThe capture is kept: export it to a place with more room, or a part of it with --from and --to.",
			output_file_path(file), strerror(-error));
	return formats[request->format].check ? 0 : output_file_publish(file);
}
