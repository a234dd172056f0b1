/* Any first line as what a user gives to --phase, and the rest as a function's name. */
#include <string.h>

#include "base/cxx_name.h"
#include "discover/marker_specs.h"
#include "target.h"

static void ensure_inside(const char *part, size_t length, const char *whole)
{
	ensure(!length || (part >= whole && part + length <= whole + strlen(whole)));
}

static void pattern_check(struct marker_pattern *pattern, const char *name)
{
	char refusal[REFUSAL_SIZE];
	size_t length;
	const char *word = cxx_pattern_word(pattern->symbol, &length);

	ensure_inside(word, length, pattern->symbol);
	cxx_name_matches(name, pattern->symbol);
	cxx_name_distance(name, word, length);
	marker_pattern_wants_file(pattern, name);
	marker_pattern_consider(pattern, name);
	/* It starts a process, to demangle what it suggests. */
	if (strlen(name) % 32 == 0)
		ensure(!marker_pattern_refusal(pattern, refusal) || strlen(refusal));
}

static void shortening_check(const char *name, size_t room)
{
	char *text = malloc(room + 1), *again = malloc(room + 1);

	cxx_name_shorten(name, room, text, room + 1);
	ensure(strlen(text) <= room);
	ensure(strlen(name) > room || strcmp(text, name) == 0);
	cxx_name_shorten(text, room, again, room + 1);
	ensure(strcmp(again, text) == 0);
	cxx_name_shorten_bare(name, room, text, room + 1);
	ensure(strlen(text) <= room);
	free(text);
	free(again);
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
	const char *text = (const char *)data, *newline = memchr(text, '\n', size);
	marker_patterns patterns = {};
	const char *bare;
	char *spec, *name;
	size_t length;

	if (!newline)
		return 0;
	spec = strndup(text, newline - text);
	name = strndup(newline + 1, text + size - newline - 1);
	bare = cxx_name_bare(name, &length);
	ensure_inside(bare, length, name);
	shortening_check(name, strlen(spec));
	shortening_check(name, strlen(name) / 2);
	if (!marker_patterns_parse(&patterns, spec, size % 2))
		vector_for_each(pattern, &patterns)
			pattern_check(pattern, name);
	marker_patterns_clear(&patterns);
	free(spec);
	free(name);
	return 0;
}
