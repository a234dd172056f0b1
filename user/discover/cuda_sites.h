/* Where in a file the traced calls are. */
#pragma once

#include "discover/elf_file.h"
#include "discover/probe_site.h"

struct call_selection {
	unsigned int apis;   /* enum call_api */
	unsigned int groups; /* enum call_group */
};

struct cuda_sites {
	site_list sites;   /* ascending */
	unsigned int apis; /* that the file holds, selected or not */
};

/* Appends to @found. @descriptor is that of @file. */
int cuda_sites_find(struct elf_file *file, int descriptor, const struct call_selection *selection,
		    struct cuda_sites *found);
