#include "discover/host_driver.h"

#include <dlfcn.h>
#include <limits.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#define DRIVER_NAME "/libcuda.so.1"

/* The loader's cache holds each library's path as a plain string. */
static void each_cached(const char *root, void (*visit)(const char *, void *), void *context)
{
	char path[PATH_MAX], *text = NULL;
	size_t capacity = 0;
	FILE *cache;

	snprintf(path, sizeof(path), "%s/etc/ld.so.cache", root);
	cache = fopen(path, "re");
	if (!cache)
		return;
	while (getdelim(&text, &capacity, 0, cache) > 0) {
		const char *name = strrchr(text, '/');

		if (text[0] != '/' || strcmp(name, DRIVER_NAME) != 0)
			continue;
		snprintf(path, sizeof(path), "%s%s", root, text);
		visit(path, context);
	}
	free(text);
	fclose(cache);
}

/* LD_LIBRARY_PATH and the standard folders. */
static void each_searched(void (*visit)(const char *, void *), void *context)
{
	void *self = dlopen(NULL, RTLD_LAZY);
	Dl_serinfo size, *folders = NULL;
	char path[PATH_MAX];

	if (self && !dlinfo(self, RTLD_DI_SERINFOSIZE, &size))
		folders = malloc(size.dls_size);
	if (folders) {
		*folders = size;
		if (dlinfo(self, RTLD_DI_SERINFO, folders))
			folders->dls_cnt = 0;
		for (const Dl_serpath *folder = folders->dls_serpath;
		     folder < folders->dls_serpath + folders->dls_cnt; folder++) {
			snprintf(path, sizeof(path), "%s" DRIVER_NAME, folder->dls_name);
			visit(path, context);
		}
	}
	free(folders);
	if (self)
		dlclose(self);
}

void host_driver_each(void (*visit)(const char *path, void *context), void *context)
{
	each_searched(visit, context);
	each_cached("", visit, context);
	/* The host's, when we are in a container that shares its processes. */
	each_cached("/proc/1/root", visit, context);
}
