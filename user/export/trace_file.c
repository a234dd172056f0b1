#include "export/trace_file.h"

#include <errno.h>
#include <string.h>
#include <unistd.h>

#include "base/log.h"
#include "export/trace_writers.h"

static const struct {
	const char *ending;
	int (*write)(struct trace_job *job);
} formats[FORMAT_COUNT] = {
	[FORMAT_CAPTURE] = { ".bgt", NULL },
	[FORMAT_JSON] = { ".json", perfetto_json_write },
	[FORMAT_JSON_GZIP] = { ".json.gz", perfetto_json_gzip_write },
};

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
				 .descriptor = output_file_descriptor(file) };
	struct frame_index *frames = NULL;
	int error = 0;

	if (!job.frames) {
		error = frame_index_new(reader, &frames);
		job.frames = frames;
	}
	error = error ?: job_write(&job, request->format);
	frame_index_free(frames);
	*totals = job.totals;
	if (error == -EINTR || error == -ENOMEM || error == -EBADMSG)
		return error;
	if (error)
		return log_error(
			error,
			"cannot write %s: %s.\nThe capture is kept: export it to a place with more room, or as .json.gz.",
			output_file_path(file), strerror(-error));
	return output_file_publish(file);
}
