/*
 * Makes a capture into one from another machine, whose wall clock is ahead by so many milliseconds.
 * The times in it stay, so a merge that is right moves them by nothing.
 *
 *   other_host MILLISECONDS <FROM >TO
 */
#include <err.h>
#include <stdio.h>
#include <stdlib.h>
#include <unistd.h>

#include "base/clock.h"
#include "base/output_file.h"
#include "base/table.h"
#include "capture/reader.h"
#include "capture/writer.h"

static int chunk_take(const struct chunk_header *chunk, void *context)
{
	(void)context;
	return descriptor_write(STDOUT_FILENO, chunk, sizeof(*chunk) + chunk->stored_size);
}

int main(int argc, char **argv)
{
	struct capture_reader *reader;
	struct capture_writer *writer;
	struct capture_info info;
	struct table threads = {};
	struct item item;

	if (argc != 2 || capture_reader_new(STDIN_FILENO, "the input", &reader))
		return EXIT_FAILURE;
	info = *capture_reader_info(reader);
	info.wall_offset_ns += strtol(argv[1], NULL, 10) * MILLISECOND;
	snprintf(info.host, sizeof(info.host), "elsewhere");
	snprintf(info.boot, sizeof(info.boot), "another");
	writer = capture_writer_new(&info, chunk_take, NULL);
	if (!writer || capture_write_header(STDOUT_FILENO))
		return EXIT_FAILURE;
	while (capture_reader_next(reader, &item) > 0) {
		struct thread *thread = table_get_or_new(&threads, item.tid, sizeof(*thread));

		thread->tid = item.tid;
		if (item.type == ITEM_THREAD)
			*thread = item.thread;
		if (capture_write(writer, (struct process *)item.process, thread, &item))
			errx(EXIT_FAILURE, "cannot write");
	}
	if (capture_writer_flush(writer, capture_reader_time(reader), CHUNK_IS_LAST))
		errx(EXIT_FAILURE, "cannot write");
	capture_writer_free(writer);
	capture_reader_free(reader);
	table_clear(&threads, free);
	return EXIT_SUCCESS;
}
