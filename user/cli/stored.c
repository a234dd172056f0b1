#include "cli/stored.h"

#include <errno.h>
#include <fcntl.h>
#include <stdio.h>
#include <string.h>
#include <unistd.h>

#include "base/log.h"
#include "base/text.h"
#include "export/perfetto_json.h"

static int stored_read(struct stored *stored, int descriptor, const char *path)
{
	*stored = (struct stored){ .descriptor = descriptor };
	if (descriptor < 0)
		return log_error(
			-EIO,
			"cannot open %s: %s.\nGive the .bgt file that was written beside the trace, "
			"as the user who recorded it.",
			path, strerror(errno));
	return capture_reader_new(descriptor, path, &stored->reader) ?:
		       summary_new(stored->reader, &stored->summary);
}

int stored_open(struct stored *stored, const char *path)
{
	return stored_read(stored, open(path, O_RDONLY | O_NONBLOCK | O_CLOEXEC), path);
}

int stored_adopt(struct stored *stored, int descriptor, const char *path)
{
	return stored_read(stored, fcntl(descriptor, F_DUPFD_CLOEXEC, 0), path);
}

void stored_close(struct stored *stored)
{
	summary_free(stored->summary);
	capture_reader_free(stored->reader);
	if (stored->descriptor >= 0)
		close(stored->descriptor);
}

int stored_export(const struct stored *stored, struct output_file *file, enum output_format format,
		  int64_t from_ns)
{
	const struct perfetto_json_options options = { format == FORMAT_JSON_GZIP, from_ns };
	const int error = perfetto_json_write(stored->reader, stored->summary,
					      output_file_descriptor(file), &options);

	if (error == -EINTR || error == -ENOMEM || error == -EBADMSG)
		return error;
	if (error)
		return log_error(
			error,
			"cannot write %s: %s.\nThe capture is kept: export it to a place with more room, or as .json.gz.",
			output_file_path(file), strerror(-error));
	return output_file_publish(file);
}

void stored_say_how_to_open(const struct stored *stored, const char *path)
{
	printf("Trace: %s (open it at https://ui.perfetto.dev)\n", path);
	if (stored->summary->survey.calls > 2ULL * BROWSER_CALLS_MAX)
		printf("With %s events it may be too large for a browser: load it with Perfetto's "
		       "trace_processor --httpd.\n",
		       text_count(stored->summary->survey.calls).text);
}
