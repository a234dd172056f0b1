#include "discover/cuda_sites.h"

#include <ctype.h>
#include <errno.h>
#include <string.h>
#include <unistd.h>

#include "base/calls.h"
#include "discover/probe_site.h"
#include "records.h"

#define MATCHED 0x10000
#define SUFFIX_LENGTH 5
#define FUNCTIONS_MAX 16384

struct function {
	struct elf_function place;
	uint32_t cookie;
};

struct finder {
	uint16_t by_name[PLANS_MAX];
	VECTOR(struct function) functions;
};

static int row_compare(const void *left, const void *right)
{
	return strcmp(call_rows[*(const uint16_t *)left].symbol,
		      call_rows[*(const uint16_t *)right].symbol);
}

static int row_compare_name(const void *name, const void *row)
{
	return strcmp(name, call_rows[*(const uint16_t *)row].symbol);
}

static uint32_t finder_match(const char *name, void *context)
{
	const struct finder *finder = context;
	char symbol[CALL_SYMBOL_MAX];
	uint32_t match = MATCHED;
	const uint16_t *row;
	size_t length;

	if (!isupper((unsigned char)name[*name == 'n' || strncmp(name, "cuda", 4) == 0 ? 4 : 2]))
		return 0;
	length = strlen(name);
	if (length > SUFFIX_LENGTH && (strcmp(name + length - SUFFIX_LENGTH, "_ptsz") == 0 ||
				       strcmp(name + length - SUFFIX_LENGTH, "_ptds") == 0)) {
		length -= SUFFIX_LENGTH;
		match |= COOKIE_PER_THREAD;
	}
	if (length >= sizeof(symbol))
		return 0;
	memcpy(symbol, name, length);
	symbol[length] = 0;
	row = bsearch(symbol, finder->by_name, call_row_count, sizeof(*row), row_compare_name);
	return row ? match | *row : 0;
}

static int finder_found(uint32_t match, const struct elf_function *place, void *context)
{
	struct finder *finder = context;

	if (finder->functions.count >= FUNCTIONS_MAX)
		return -EFBIG;
	return vector_push(&finder->functions, (struct function){ *place, match & ~MATCHED });
}

static int function_compare(const void *left, const void *right)
{
	const struct function *a = left, *b = right;

	return COMPARE(a->place.offset, b->place.offset) ?: COMPARE(a->cookie, b->cookie);
}

/* A static runtime has no soname to tell its version. CUDA 13 dropped this call. */
static int runtime_version(const struct finder *finder)
{
	vector_for_each(function, &finder->functions) {
		if (strcmp(call_rows[function->cookie & COOKIE_ROW_MASK].symbol,
			   "cudaThreadSynchronize") == 0)
			return 12;
	}
	return 13;
}

/* Rows for the same symbol in different runtimes are neighbours. */
static uint32_t cookie_for_version(uint32_t cookie, int version)
{
	const size_t row = cookie & COOKIE_ROW_MASK;

	if (!call_rows[row].runtime || call_rows[row].runtime == version)
		return cookie;
	if (row && strcmp(call_rows[row - 1].symbol, call_rows[row].symbol) == 0)
		return cookie - 1;
	if (row + 1 < call_row_count &&
	    strcmp(call_rows[row + 1].symbol, call_rows[row].symbol) == 0)
		return cookie + 1;
	return cookie;
}

static int sites_add(struct cuda_sites *found, int descriptor, const struct elf_function *place,
		     uint32_t cookie)
{
	uint8_t code[PROBE_SITE_CODE_MAX];
	const ssize_t size =
		pread(descriptor, code, MIN(place->size, sizeof(code)), (off_t)place->offset);
	size_t skipped;

	if (size < 0)
		return -errno;
	skipped = probe_site_choose(code, size);
	return vector_push(&found->sites,
			   (struct site){ place->offset + skipped, cookie, skipped, 0 });
}

int cuda_sites_find(struct elf_file *file, int descriptor, const struct call_selection *selection,
		    struct cuda_sites *found)
{
	struct finder finder = {};
	const struct elf_search search = { (const char *const[]){ "cu", "nccl", NULL },
					   finder_match, finder_found, &finder };
	uint64_t next = 0;
	int error, version;

	for (size_t i = 0; i < call_row_count; i++)
		finder.by_name[i] = i;
	qsort(finder.by_name, call_row_count, sizeof(finder.by_name[0]), row_compare);
	error = elf_file_search(file, &search);
	vector_sort(&finder.functions, function_compare);
	version = runtime_version(&finder);

	vector_for_each(function, &finder.functions) {
		const uint32_t cookie = cookie_for_version(function->cookie, version);
		const struct call_row *row = &call_rows[cookie & COOKIE_ROW_MASK];

		found->apis |= call_row_api(row);
		/* Aliases, and what both symbol tables hold, get one probe. */
		if (error || function->place.offset < next || !(selection->groups & row->group) ||
		    !((selection->apis | API_NCCL) & call_row_api(row)))
			continue;
		error = sites_add(found, descriptor, &function->place, cookie);
		if (!error)
			next = found->sites.items[found->sites.count - 1].offset + 1;
	}
	vector_free(&finder.functions);
	return error;
}
