/* Handles are addresses, and are reused at once. Their memory is never unmapped. */
#include <err.h>
#include <stdlib.h>
#include <string.h>

#include "model.h"

struct header {
	struct header *next_free;
	enum handle_kind kind;
	bool live;
};

static struct header *free_lists[HANDLE_KINDS];

void *must_resize(void *memory, size_t count, size_t size)
{
	memory = reallocarray(memory, count, size);
	if (!memory)
		err(1, "simgpu");
	return memory;
}

void *handle_new(enum handle_kind kind, size_t size)
{
	struct header *header = free_lists[kind];

	if (header)
		free_lists[kind] = header->next_free;
	else
		header = must_resize(NULL, 1, sizeof(*header) + size);
	*header = (struct header){ .kind = kind, .live = true };
	return memset(header + 1, 0, size);
}

void handle_free(enum handle_kind kind, void *handle)
{
	struct header *header = (struct header *)handle - 1;

	header->live = false;
	header->next_free = free_lists[kind];
	free_lists[kind] = header;
}

CUresult handle_check(enum handle_kind kind, const void *handle)
{
	const struct header *header;

	if ((uintptr_t)handle < 4096)
		return CUDA_ERROR_INVALID_HANDLE;
	header = (const struct header *)handle - 1;
	return header->live && header->kind == kind ? CUDA_SUCCESS : CUDA_ERROR_INVALID_HANDLE;
}
