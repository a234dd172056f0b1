/* Where in a file the traced calls are. */
#pragma once

#include "base/vector.h"
#include "discover/elf_file.h"

struct call_selection {
	unsigned int apis;   /* enum call_api */
	unsigned int groups; /* enum call_group */
};

struct site {
	uint64_t offset;  /* in the file, of the instruction to probe */
	uint32_t cookie;  /* the row, and COOKIE_PER_THREAD */
	uint32_t skipped; /* bytes between the function's entry and the probe */
};

struct cuda_sites {
	VECTOR(struct site) sites; /* ascending */
	unsigned int apis;	   /* that the file holds, selected or not */
};

/* Appends to @found. @descriptor is that of @file. */
int cuda_sites_find(struct elf_file *file, int descriptor, const struct call_selection *selection,
		    struct cuda_sites *found);
