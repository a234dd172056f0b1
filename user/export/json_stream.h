/* Writes JSON text quickly. The first error sticks, and json_stream_close() returns it. */
#pragma once

#include <stdbool.h>
#include <stdint.h>
#include <string.h>

#define JSON_BUFFER_SIZE (256 << 10)
/* What may be written after json_reserve(), strings apart: those make room for themselves. */
#define JSON_RESERVE 4096

struct json_stream {
	char *at;
	int descriptor;
	int error;
	bool array_is_empty;
	struct gzFile_s *compressed;
	char buffer[JSON_BUFFER_SIZE + 2 * JSON_RESERVE];
};

/* Borrows @descriptor. */
struct json_stream *json_stream_new(int descriptor, bool gzip);
/* Writes what is left and frees the stream. */
int json_stream_close(struct json_stream *stream);

void json_flush(struct json_stream *stream);

static inline void json_reserve(struct json_stream *stream)
{
	if (stream->at > stream->buffer + JSON_BUFFER_SIZE)
		json_flush(stream);
}

/* Text that is JSON already. */
static inline void json_raw(struct json_stream *stream, const char *text)
{
	stream->at = mempcpy(stream->at, text, strlen(text));
}

static inline void json_array_begin(struct json_stream *stream)
{
	json_raw(stream, "[");
	stream->array_is_empty = true;
}

/* Goes before each element of the array last begun. */
static inline void json_separate(struct json_stream *stream)
{
	if (!stream->array_is_empty)
		json_raw(stream, ",");
	stream->array_is_empty = false;
}

void json_unsigned(struct json_stream *stream, uint64_t value);
void json_signed(struct json_stream *stream, int64_t value);
/* With three decimals. */
void json_microseconds(struct json_stream *stream, int64_t nanos);
/* As a string: JavaScript would round the number. */
void json_hex(struct json_stream *stream, uint64_t value);

/* Any bytes: those that are not UTF-8 become U+FFFD. The first adds no quotes. */
void json_escaped(struct json_stream *stream, const char *text);
void json_string(struct json_stream *stream, const char *text);
