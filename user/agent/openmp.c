#include "agent/openmp.h"

#include <dlfcn.h>
#include <link.h>
#include <stdlib.h>
#include <string.h>

bool openmp_is_wanted(void)
{
	const char *setting = getenv("BPFTRACE_GPU_OPENMP");

	return setting && !strcmp(setting, "1");
}

static const struct link_map *file_at(const void *address)
{
	void *file;
	Dl_info info;

	return dladdr1(address, &info, &file, RTLD_DL_LINKMAP) ? file : NULL;
}

bool openmp_holds(const void *address)
{
	const struct link_map *file = file_at(address);
	void *handle = file ? dlopen(file->l_name, RTLD_LAZY | RTLD_NOLOAD) : NULL;
	bool holds = false;

	if (handle) {
		/* dlsym() also searches the libraries that the file needs. */
		holds = file_at(dlsym(handle, "__kmpc_fork_call")) == file;
		dlclose(handle);
	}
	/* The program must not find an error of ours. */
	dlerror();
	return holds;
}
