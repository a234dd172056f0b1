#include "capture/dictionary.h"

#include <errno.h>
#include <stdio.h>
#include <string.h>
#include <sys/random.h>

#include "base/demangle.h"
#include "base/table.h"
#include "base/text.h"
#include "base/vector.h"

struct entry {
	struct entry *next; /* with the same hash */
	union {
		struct call_kind kind;
		struct kernel_name kernel;
	};
	char *plain;
	char key[];
};

struct dictionary {
	struct table kinds;
	struct table kernels;
	uint32_t kind_count;
	uint32_t kernel_count;
	uint64_t kernel_bytes;
	uint64_t seed;
	struct demangler *demangler;
};

static void entries_free(void *first)
{
	for (struct entry *entry = first, *next; entry; entry = next) {
		next = entry->next;
		free(entry->plain);
		free(entry);
	}
}

struct dictionary *dictionary_new(void)
{
	struct dictionary *dictionary = calloc(1, sizeof(*dictionary));

	if (!dictionary)
		return NULL;
	dictionary->demangler = demangler_new();
	if (dictionary->demangler && getrandom(&dictionary->seed, sizeof(dictionary->seed), 0) > 0)
		return dictionary;
	dictionary_free(dictionary);
	return NULL;
}

void dictionary_free(struct dictionary *dictionary)
{
	if (!dictionary)
		return;
	table_clear(&dictionary->kinds, entries_free);
	table_clear(&dictionary->kernels, entries_free);
	demangler_free(dictionary->demangler);
	free(dictionary);
}

/* Returns 1 if the entry is new. */
static int entry_get(struct table *table, uint64_t seed, const char *key, struct entry **result)
{
	const size_t size = strlen(key) + 1;
	struct entry *first, *entry;
	const uint64_t hash = text_hash(key, seed);

	first = table_get(table, hash);
	for (entry = first; entry; entry = entry->next) {
		*result = entry;
		if (strcmp(entry->key, key) == 0)
			return 0;
	}
	entry = calloc(1, sizeof(*entry) + size);
	if (!entry || table_put(table, hash, entry)) {
		free(entry);
		return -ENOMEM;
	}
	entry->next = first;
	memcpy(entry->key, key, size);
	*result = entry;
	return 1;
}

int dictionary_kind(struct dictionary *dictionary, const struct call_kind *kind,
		    struct call_kind **result)
{
	char key[sizeof(kind->name) + 16];
	struct entry *entry;
	int added;

	snprintf(key, sizeof(key), "%u %u %d %s", kind->api, kind->op, kind->takes_stream,
		 kind->name);
	added = entry_get(&dictionary->kinds, dictionary->seed, key, &entry);
	if (added < 0)
		return added;
	if (added) {
		entry->kind = *kind;
		entry->kind.index = dictionary->kind_count++;
	}
	*result = &entry->kind;
	return dictionary->kind_count > KINDS_MAX ? -E2BIG : 0;
}

int dictionary_kernel(struct dictionary *dictionary, const char *mangled,
		      struct kernel_name **result)
{
	struct entry *entry;
	const int added = entry_get(&dictionary->kernels, dictionary->seed, mangled, &entry);

	if (added < 0)
		return added;
	if (added) {
		entry->kernel.text = entry->plain = demangler_run(dictionary->demangler, mangled);
		entry->kernel.index = dictionary->kernel_count++;
		if (entry->plain)
			dictionary->kernel_bytes +=
				sizeof(*entry) + strlen(mangled) + strlen(entry->plain);
	}
	if (!entry->plain)
		return -ENOMEM;
	*result = &entry->kernel;
	return dictionary->kernel_bytes > KERNEL_NAME_BYTES_MAX ? -E2BIG : 0;
}
