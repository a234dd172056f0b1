#include "analysis/own_frame.h"

#include <fnmatch.h>
#include <stdbool.h>
#include <string.h>

#include "base/vector.h"

#define matches(text, patterns) matches_any(text, patterns, ARRAY_SIZE(patterns))

static const char *const system_binaries[] = {
	"libcuda.*",	  "libcudart*", "libcupti*",	 "libnvidia-*",
	"libnvToolsExt*", "libnvtx*",	"libc.so*",	 "libc-*",
	"ld-*",		  "libm.so*",	"libm-*",	 "libmvec*",
	"libpthread*",	  "libdl[.-]*", "librt[.-]*",	 "libgcc_s*",
	"libstdc++*",	  "libc++*",	"lib[gi]omp*",	 "libomp*",
	"libffi*",	  "libpython*", "python",	 "python[0-9]*",
	"\\[*",		  "*vdso*",	"libittnotify*", "*bpftrace-gpu-agent*",
};

/* The runtime is often linked into the program, and a header's code always is. */
static const char *const system_functions[] = {
	"cuda[A-Z]*",
	"cu[A-Z]*",
	"cudart::*",
	"__cuda*",
	"libcudart_static_*",
	"_start",
	"__libc_*",
	"*__device_stub_*",
	"__wrapper__device_stub_*",
	"nvtx[A-Z]*",
	"std::*",
	"__gnu_cxx::*",
	"cudaError cuda[A-Z]*",
};

static const char *const package_binaries[] = {
	"libcu[a-z]*", "libnccl*", "libnv*", "libtorch*", "libc10*", "libmkl*", "libopenblas*",
};

static const char *const package_folders[] = {
	"*/site-packages/*",
	"*/dist-packages/*",
	"/usr/lib/*",
	"/usr/lib64/*",
	"/lib/*",
	"/lib64/*",
	"/usr/include/*",
	"/usr/local/cuda*",
	"*/torchinductor_*",
	"<eval_with_key>*",
};

static const char *const standard_library[] = { "*/lib/python3*/*", "*/lib64/python3*/*",
						"<frozen *", "<shim>" };

static bool matches_any(const char *text, const char *const *patterns, size_t count)
{
	for (size_t i = 0; i < count; i++)
		if (fnmatch(patterns[i], text, 0) == 0)
			return true;
	return false;
}

static enum code_owner path_owner(const char *path)
{
	if (matches(path, standard_library) && !strstr(path, "-packages/"))
		return OWNER_SYSTEM;
	return matches(path, package_folders) ? OWNER_PACKAGE : OWNER_USER;
}

enum code_owner place_owner(const struct place *place)
{
	const char *slash = strrchr(place->module, '/');
	const char *binary = slash ? slash + 1 : place->module;

	if (place->language == LANGUAGE_PYTHON)
		return path_owner(place->file);
	if (place->language == LANGUAGE_NONE)
		return OWNER_NOBODY;
	if (matches(binary, system_binaries) || matches(place->function, system_functions))
		return OWNER_SYSTEM;
	if (!place->function[0])
		return OWNER_NOBODY;
	if (matches(binary, package_binaries))
		return OWNER_PACKAGE;
	return MIN(path_owner(place->module), path_owner(place->file));
}

const struct stack *stack_own_frame(const struct stack *stack)
{
	const struct stack *fallback = NULL;

	for (; stack; stack = stack->caller) {
		const enum code_owner owner = place_owner(stack->place);

		if (owner == OWNER_USER)
			return stack;
		if (owner == OWNER_PACKAGE &&
		    (!fallback || (fallback->place->language != LANGUAGE_PYTHON &&
				   stack->place->language == LANGUAGE_PYTHON)))
			fallback = stack;
	}
	return fallback;
}
