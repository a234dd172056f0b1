#include "export/json_stream.h"

#include <errno.h>
#include <fcntl.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/param.h>
#include <zlib.h>

#include "base/output_file.h"
#include "base/text.h"

struct json_stream *json_stream_new(int descriptor, bool gzip)
{
	struct json_stream *stream = malloc(sizeof(*stream));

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

void json_flush(struct json_stream *stream)
{
	const size_t size = stream->at - stream->buffer;

	stream->at = stream->buffer;
	if (stream->error || !size)
		return;
	/* An export is a hundred times its capture; one that fits the buffer harms nobody. */
	if (size > JSON_BUFFER_SIZE && descriptor_room(stream->descriptor) < size)
		stream->error = -ENOSPC;
	else if (!stream->compressed)
		stream->error = descriptor_write(stream->descriptor, stream->buffer, size);
	else if (gzwrite(stream->compressed, stream->buffer, size) <= 0)
		stream->error = errno ? -errno : -EIO;
}

int json_stream_close(struct json_stream *stream)
{
	int error;

	json_flush(stream);
	error = stream->error;
	if (stream->compressed && gzclose(stream->compressed) != Z_OK && !error)
		error = errno ? -errno : -EIO;
	free(stream);
	return error;
}

void json_unsigned(struct json_stream *stream, uint64_t value)
{
	char digits[40], *first = digits + 20;

	do
		*--first = (char)('0' + value % 10);
	while (value /= 10);
	/* A copy of fixed length is a few instructions. */
	memcpy(stream->at, first, 20);
	stream->at += digits + 20 - first;
}

void json_signed(struct json_stream *stream, int64_t value)
{
	if (value < 0)
		*stream->at++ = '-';
	json_unsigned(stream, value < 0 ? -(uint64_t)value : (uint64_t)value);
}

void json_microseconds(struct json_stream *stream, int64_t nanos)
{
	const uint64_t size = nanos < 0 ? -(uint64_t)nanos : (uint64_t)nanos;
	const unsigned int rest = size % 1000;

	if (nanos < 0)
		*stream->at++ = '-';
	json_unsigned(stream, size / 1000);
	stream->at[0] = '.';
	stream->at[1] = (char)('0' + rest / 100);
	stream->at[2] = (char)('0' + rest / 10 % 10);
	stream->at[3] = (char)('0' + rest % 10);
	stream->at += 4;
}

void json_hex(struct json_stream *stream, uint64_t value)
{
	char *at = mempcpy(stream->at, "\"0x", 3);

	for (int shift = (63 - __builtin_clzll(value | 1)) & ~3; shift >= 0; shift -= 4)
		*at++ = "0123456789abcdef"[value >> shift & 15];
	*at++ = '"';
	stream->at = at;
}

/* JSON allows a bare DEL, but Perfetto refuses the whole file for one in otherData. */
static size_t plain_length(const char *text)
{
	size_t length = 0;

	while (length < JSON_RESERVE && (signed char)text[length] >= ' ' && text[length] != '"' &&
	       text[length] != '\\' && text[length] != 0x7f)
		length++;
	return length;
}

void json_escaped(struct json_stream *stream, const char *text)
{
	while (*text) {
		size_t length = plain_length(text);

		json_reserve(stream);
		if (!length && (signed char)*text < 0)
			length = text_character_length(text);
		if (length)
			stream->at = mempcpy(stream->at, text, length);
		else
			stream->at += sprintf(stream->at, "\\u%04x",
					      (signed char)*text < 0 ? 0xfffd : *text);
		text += length ?: 1;
	}
	json_reserve(stream);
}

void json_string(struct json_stream *stream, const char *text)
{
	*stream->at++ = '"';
	json_escaped(stream, text);
	*stream->at++ = '"';
}
