#include "export/json_document.h"

#include <errno.h>
#include <math.h>
#include <stdio.h>

#include "base/log.h"
#include "export/json_text.h"

static char *line_begin(const struct json_document *json, char *at)
{
	if (json->row_depth)
		return at;
	*at++ = '\n';
	return (char *)memset(at, ' ', 2UL * json->depth) + 2UL * json->depth;
}

/* Returns where the value goes. */
static char *value_begin(struct json_document *json, const char *key)
{
	char *at;

	byte_stream_reserve(json->stream);
	at = json->stream->at;
	if (json->needs_comma)
		*at++ = ',';
	if (json->depth)
		at = line_begin(json, at);
	json->needs_comma = true;
	return key ? at + sprintf(at, json->row_depth ? "\"%s\":" : "\"%s\": ", key) : at;
}

static void nest(struct json_document *json, const char *key, const char *opener, char closer)
{
	json->stream->at = json_raw(value_begin(json, key), opener);
	json->closers[json->depth++] = closer;
	json->needs_comma = false;
}

void json_begin_object(struct json_document *json, const char *key)
{
	nest(json, key, "{", '}');
}

void json_begin_array(struct json_document *json, const char *key)
{
	nest(json, key, "[", ']');
}

void json_begin_row(struct json_document *json, const char *key)
{
	json_begin_object(json, key);
	json->row_depth = json->row_depth ?: json->depth;
}

void json_end(struct json_document *json)
{
	char *at = json->stream->at;

	json->depth--;
	if (json->needs_comma)
		at = line_begin(json, at);
	*at++ = json->closers[json->depth];
	json->stream->at = at;
	if (json->row_depth > json->depth)
		json->row_depth = 0;
	json->needs_comma = true;
}

int json_document_begin(struct json_document *json, int descriptor)
{
	*json = (struct json_document){ .stream = byte_stream_new(descriptor, false) };
	if (!json->stream)
		return -ENOMEM;
	json_begin_object(json, NULL);
	return 0;
}

int json_document_end(struct json_document *json)
{
	int error;

	json_end(json);
	json->stream->at = json_raw(json->stream->at, "\n");
	error = byte_stream_close(json->stream);
	return error ? log_error(error, "cannot write the JSON: %s", strerror(-error)) : 0;
}

void json_put_text(struct json_document *json, const char *key, const char *text)
{
	json->stream->at = json_raw(value_begin(json, key), text ? "" : "null");
	if (text)
		json_string(json->stream, text);
}

void json_put_label(struct json_document *json, const char *key, const char *text)
{
	if (text && text[0])
		json_put_text(json, key, text);
}

void json_put_path(struct json_document *json, const char *key, const char *const *texts,
		   size_t count)
{
	json->stream->at = json_raw(value_begin(json, key), "\"");
	for (size_t i = 0; i < count; i++) {
		json_escaped(json->stream, i ? "/" : "");
		json_escaped(json->stream, texts[i]);
	}
	json->stream->at = json_raw(json->stream->at, "\"");
}

void json_put_count(struct json_document *json, const char *key, uint64_t count)
{
	json->stream->at = json_unsigned(value_begin(json, key), count);
}

void json_put_signed(struct json_document *json, const char *key, int64_t value)
{
	json->stream->at = json_signed(value_begin(json, key), value);
}

void json_put_known(struct json_document *json, const char *key, bool is_known, int64_t value)
{
	if (is_known)
		json_put_signed(json, key, value);
	else
		json_put_null(json, key);
}

void json_put_real(struct json_document *json, const char *key, double value)
{
	char *at = value_begin(json, key);

	json->stream->at =
		isfinite(value) ? at + sprintf(at, "%.15g", value) : json_raw(at, "null");
}

void json_put_flag(struct json_document *json, const char *key, bool value)
{
	json->stream->at = json_raw(value_begin(json, key), value ? "true" : "false");
}

void json_put_null(struct json_document *json, const char *key)
{
	json_put_text(json, key, NULL);
}

void json_put_large(struct json_document *json, const char *key, int64_t value)
{
	char text[JSON_VALUE_MAX];

	*json_signed(text, value) = '\0';
	json_put_text(json, key, text);
}
