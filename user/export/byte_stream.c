#include "export/byte_stream.h"

#include <errno.h>
#include <fcntl.h>
#include <stdlib.h>
#include <string.h>
#include <sys/param.h>
#include <zlib.h>

#include "base/output_file.h"

struct byte_stream *byte_stream_new(int descriptor, bool gzip)
{
	struct byte_stream *stream = malloc(sizeof(*stream));

	if (!stream)
		return NULL;
	stream->at = stream->buffer;
	stream->descriptor = descriptor;
	stream->error = 0;
	stream->compressed = gzip ? gzdopen(fcntl(descriptor, F_DUPFD_CLOEXEC, 0), "wb1") : NULL;
	if (!gzip || stream->compressed)
		return stream;
	free(stream);
	return NULL;
}

void byte_stream_flush(struct byte_stream *stream)
{
	const size_t size = stream->at - stream->buffer;

	stream->at = stream->buffer;
	if (stream->error || !size)
		return;
	/* An export is a hundred times its capture; one that fits the buffer harms nobody. */
	if (size >= STREAM_BUFFER_SIZE && descriptor_room(stream->descriptor) < size)
		stream->error = -ENOSPC;
	else if (!stream->compressed)
		stream->error = descriptor_write(stream->descriptor, stream->buffer, size);
	else if (gzwrite(stream->compressed, stream->buffer, size) <= 0)
		stream->error = errno ? -errno : -EIO;
}

int byte_stream_close(struct byte_stream *stream)
{
	int error;

	byte_stream_flush(stream);
	error = stream->error;
	if (stream->compressed && gzclose(stream->compressed) != Z_OK && !error)
		error = errno ? -errno : -EIO;
	free(stream);
	return error;
}

void byte_stream_write(struct byte_stream *stream, const void *data, size_t size)
{
	for (size_t done = 0, piece; done < size; done += piece) {
		piece = MIN(size - done,
			    (size_t)(stream->buffer + sizeof(stream->buffer) - stream->at));
		stream->at = mempcpy(stream->at, (const char *)data + done, piece);
		byte_stream_reserve(stream);
	}
	byte_stream_reserve(stream);
}
