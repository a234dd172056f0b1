/*
 * Writes nested JSON, with its commas and indentation, where speed matters less. @key is plain
 * text, and NULL at the top and for an element of an array.
 */
#pragma once

#include <stdint.h>

#include "export/byte_stream.h"

/* All zeroes, but for @stream, is a new one. */
struct json_document {
	struct byte_stream *stream;
	unsigned int depth;
	unsigned int row_depth; /* what is this deep or deeper stays on one line; 0 if nothing */
	bool needs_comma;
	char closers[32];
};

/* For a whole document: opens its object. The second closes it, and logs an error in writing. */
int json_document_begin(struct json_document *json, int descriptor);
int json_document_end(struct json_document *json);

void json_begin_object(struct json_document *json, const char *key);
void json_begin_array(struct json_document *json, const char *key);
/* An object on one line. */
void json_begin_row(struct json_document *json, const char *key);
void json_end(struct json_document *json);

/* Any bytes; NULL is null. */
void json_put_text(struct json_document *json, const char *key, const char *text);
/* The same, but nothing at all for a text that is NULL or empty. */
void json_put_label(struct json_document *json, const char *key, const char *text);
/* The texts with slashes between them. */
void json_put_path(struct json_document *json, const char *key, const char *const *texts,
		   size_t count);
void json_put_count(struct json_document *json, const char *key, uint64_t count);
void json_put_signed(struct json_document *json, const char *key, int64_t value);
/* Null unless @is_known. */
void json_put_known(struct json_document *json, const char *key, bool is_known, int64_t value);
/* What is not finite is null. */
void json_put_real(struct json_document *json, const char *key, double value);
void json_put_flag(struct json_document *json, const char *key, bool value);
void json_put_null(struct json_document *json, const char *key);
/* As a string, for a number that JavaScript would round. */
void json_put_large(struct json_document *json, const char *key, int64_t value);
