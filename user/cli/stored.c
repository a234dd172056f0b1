#include "cli/stored.h"

#include <errno.h>
#include <fcntl.h>
#include <stdio.h>
#include <string.h>
#include <unistd.h>

#include "base/log.h"
#include "base/text.h"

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
	const struct export_request request = {
		.format = format,
		.choice = { .from_ns = from_ns, .base_ns = stored->summary->earliest_ns },
		.frames = stored->summary->frames,
	};
	struct trace_totals totals;
	const int error = export_write(stored->reader, &request, file, &totals);

	trace_totals_clear(&totals);
	return error;
}

void stored_say_how_to_open(const struct stored *stored, const char *path)
{
	printf("Trace: %s (open it at https://ui.perfetto.dev)\n", path);
	if (stored->summary->survey.calls > 2ULL * BROWSER_CALLS_MAX)
		printf("With %s events it may be too large for a browser: load it with Perfetto's "
		       "trace_processor --httpd.\n",
		       text_count(stored->summary->survey.calls).text);
}
