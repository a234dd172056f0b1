/* Modules, libraries and launches. Images are never read: a module has every name asked of it. */
#include <stdlib.h>
#include <string.h>

#include "model.h"

#define TAG_FUNCTION 1
#define TAG_KERNEL 2
#define MAX_THREADS_IN_BLOCK 1024

/* Also a CUkernel. The first two members are where the real driver has them. */
struct CUfunc_st {
	uint32_t tag;
	char *name;
	CUmodule module;
	CUfunction next;
	bool states_its_time;
};

/* Also a CUlibrary, which has no context. */
struct CUmod_st {
	CUcontext context;
	CUfunction functions;
};

CUresult sim_cuModuleLoadData(CUmodule *module, const void *image)
{
	CUcontext context;

	TRY(context_current(&context));
	*module = handle_new(HANDLE_MODULE, sizeof(**module));
	(*module)->context = context;
	return CUDA_SUCCESS;
}

CUresult sim_cuLibraryLoadData(CUlibrary *library, const void *image, CUjit_option *jit,
			       void **jit_values, unsigned int jit_count, CUlibraryOption *options,
			       void **values, unsigned int count)
{
	int devices;

	TRY(sim_cuDeviceGetCount(&devices));
	*library = handle_new(HANDLE_MODULE, sizeof(struct CUmod_st));
	return CUDA_SUCCESS;
}

CUresult sim_cuModuleUnload(CUmodule module)
{
	TRY(handle_check(HANDLE_MODULE, module));
	for (CUfunction function = module->functions; function; function = function->next) {
		free(function->name);
		handle_free(HANDLE_FUNCTION, function);
	}
	handle_free(HANDLE_MODULE, module);
	return CUDA_SUCCESS;
}

CUresult sim_cuLibraryUnload(CUlibrary library)
{
	return sim_cuModuleUnload((CUmodule)library);
}

static CUfunction function_new(CUmodule module, const char *name)
{
	CUfunction function = handle_new(HANDLE_FUNCTION, sizeof(*function));
	size_t size = strlen(name) + 1;

	if (!settings.opaque_handles)
		function->tag = module->context ? TAG_FUNCTION : TAG_KERNEL;
	function->name = memcpy(must_resize(NULL, size, 1), name, size);
	function->states_its_time = strstr(name, "nanoseconds");
	function->module = module;
	function->next = module->functions;
	module->functions = function;
	return function;
}

CUresult sim_cuModuleGetFunction(CUfunction *function, CUmodule module, const char *name)
{
	CUfunction known;

	TRY(handle_check(HANDLE_MODULE, module));
	for (known = module->functions; known; known = known->next)
		if (strcmp(known->name, name) == 0)
			break;
	*function = known ? known : function_new(module, name);
	return CUDA_SUCCESS;
}

CUresult sim_cuLibraryGetKernel(CUkernel *kernel, CUlibrary library, const char *name)
{
	CUfunction function;

	TRY(sim_cuModuleGetFunction(&function, (CUmodule)library, name));
	*kernel = (CUkernel)function;
	return CUDA_SUCCESS;
}

CUresult sim_cuLaunchKernel(CUfunction function, unsigned int gx, unsigned int gy, unsigned int gz,
			    unsigned int bx, unsigned int by, unsigned int bz, unsigned int shared,
			    CUstream stream, void **arguments, void **extra)
{
	uint64_t threads = (uint64_t)bx * by * bz;
	int64_t duration = settings.kernel_ns;
	CUcontext context;

	TRY(context_current(&context));
	TRY(stream_resolve(&stream));
	TRY(handle_check(HANDLE_FUNCTION, function));
	if (stream->context != context ||
	    (function->module->context && function->module->context != context))
		return CUDA_ERROR_INVALID_HANDLE;
	if (!gx || !gy || !gz || !threads || threads > MAX_THREADS_IN_BLOCK)
		return CUDA_ERROR_INVALID_VALUE;
	if (function->states_its_time) {
		if (!arguments)
			return CUDA_ERROR_INVALID_VALUE;
		memcpy(&duration, arguments[0], sizeof(duration));
	}
	stream_submit(stream, "kernel", duration);
	return CUDA_SUCCESS;
}

CUresult sim_cuLaunchCooperativeKernel(CUfunction function, unsigned int gx, unsigned int gy,
				       unsigned int gz, unsigned int bx, unsigned int by,
				       unsigned int bz, unsigned int shared, CUstream stream,
				       void **arguments)
{
	return sim_cuLaunchKernel(function, gx, gy, gz, bx, by, bz, shared, stream, arguments,
				  NULL);
}

CUresult sim_cuLaunchKernelEx(const CUlaunchConfig *config, CUfunction function, void **arguments,
			      void **extra)
{
	if (!config)
		return CUDA_ERROR_INVALID_VALUE;
	return sim_cuLaunchKernel(function, config->gridDimX, config->gridDimY, config->gridDimZ,
				  config->blockDimX, config->blockDimY, config->blockDimZ,
				  config->sharedMemBytes, config->hStream, arguments, extra);
}
