/* Modules, libraries and launches. Images are never read: a module has every name asked of it. */
#include <stdlib.h>
#include <string.h>

#include "joint.h"
#include "model.h"
#include "truth.h"

#define TAG_FUNCTION 1
#define TAG_KERNEL 2
#define MAX_THREADS_IN_BLOCK 1024

/* Also a CUkernel. The first two members are where the real driver has them. */
struct CUfunc_st {
	uint32_t tag;
	char *name;
	char *logged_name;
	/* NULL for a CUkernel, which any context can launch. */
	CUcontext context;
	CUmodule module;
	CUfunction next;
	bool states_its_time;
	bool is_joint;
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
		free(function->logged_name);
		handle_free(HANDLE_FUNCTION, function);
	}
	handle_free(HANDLE_MODULE, module);
	return CUDA_SUCCESS;
}

CUresult sim_cuLibraryUnload(CUlibrary library)
{
	return sim_cuModuleUnload((CUmodule)library);
}

static char *fit_for_log(const char *name)
{
	size_t length = strnlen(name, TRUTH_LONGEST_NAME);
	char *text = must_resize(NULL, length + 1, 1);

	for (size_t i = 0; i < length; i++)
		text[i] = name[i] < ' ' || name[i] > '~' || strchr("\"\\", name[i]) ? '?' : name[i];
	text[length] = '\0';
	return text;
}

static CUfunction function_in(CUmodule module, CUcontext context, const char *name)
{
	size_t size = strlen(name) + 1;
	CUfunction function;

	for (function = module->functions; function; function = function->next)
		if (function->context == context && strcmp(function->name, name) == 0)
			return function;
	function = handle_new(HANDLE_FUNCTION, sizeof(*function));
	if (!settings.opaque_handles)
		function->tag = context ? TAG_FUNCTION : TAG_KERNEL;
	function->name = memcpy(must_resize(NULL, size, 1), name, size);
	function->states_its_time = strstr(name, "nanoseconds");
	function->is_joint = strstr(name, JOINT_WORD);
	function->logged_name = fit_for_log(name);
	function->context = context;
	function->module = module;
	function->next = module->functions;
	module->functions = function;
	return function;
}

CUresult sim_cuModuleGetFunction(CUfunction *function, CUmodule module, const char *name)
{
	TRY(handle_check(HANDLE_MODULE, module));
	*function = function_in(module, module->context, name);
	return CUDA_SUCCESS;
}

CUresult sim_cuLibraryGetKernel(CUkernel *kernel, CUlibrary library, const char *name)
{
	CUfunction function;

	TRY(sim_cuModuleGetFunction(&function, (CUmodule)library, name));
	*kernel = (CUkernel)function;
	return CUDA_SUCCESS;
}

CUresult sim_cuKernelGetFunction(CUfunction *function, CUkernel kernel)
{
	CUfunction original = (CUfunction)kernel;
	CUcontext context;

	TRY(context_current(&context));
	TRY(handle_check(HANDLE_FUNCTION, original));
	*function = function_in(original->module, context, original->name);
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
	if (stream->context != context || (function->context && function->context != context))
		return CUDA_ERROR_INVALID_HANDLE;
	if (!gx || !gy || !gz || !threads || threads > MAX_THREADS_IN_BLOCK)
		return CUDA_ERROR_INVALID_VALUE;
	if (function->is_joint) {
		if (!arguments || stream->capture)
			return CUDA_ERROR_INVALID_VALUE;
		joint_submit(stream,
			     (struct work){ .kind = "kernel", .name = function->logged_name },
			     *(struct joint **)arguments[0]);
		return CUDA_SUCCESS;
	}
	if (function->states_its_time) {
		if (!arguments)
			return CUDA_ERROR_INVALID_VALUE;
		memcpy(&duration, arguments[0], sizeof(duration));
	}
	stream_submit(stream,
		      (struct work){ "kernel", function->logged_name, .duration = duration });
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
