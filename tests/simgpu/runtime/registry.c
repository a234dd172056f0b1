/* What nvcc's generated code calls: host stubs and their kernels, and the <<<>>> configuration. */
#include <err.h>
#include <pthread.h>
#include <search.h>
#include <stdint.h>
#include <stdlib.h>

#include "runtime.h"

#define MAX_NESTED_LAUNCHES 8

struct registration {
	const void *stub;
	const char *name;
	struct binary *binary;
	struct registration *next;
	/* Loaded at its first use. */
	CUkernel kernel;
};

struct binary {
	void *image;
	CUlibrary library;
	struct registration *registrations;
};

static pthread_mutex_t lock = PTHREAD_MUTEX_INITIALIZER;
static void *by_stub;
static __thread cudaLaunchConfig_t configurations[MAX_NESTED_LAUNCHES];
static __thread int depth;

static int compare(const void *left, const void *right)
{
	uintptr_t a = (uintptr_t)((const struct registration *)left)->stub;
	uintptr_t b = (uintptr_t)((const struct registration *)right)->stub;

	return (a > b) - (a < b);
}

static void *need(void *memory)
{
	if (!memory)
		err(1, "simgpu");
	return memory;
}

static CUkernel load(struct registration *registration)
{
	struct binary *binary = registration->binary;

	if (!binary->library)
		sim_cudaLibraryLoadData(&binary->library, binary->image, NULL, NULL, 0, NULL, NULL,
					0);
	if (!registration->kernel)
		sim_cudaLibraryGetKernel(&registration->kernel, binary->library,
					 registration->name);
	return registration->kernel;
}

CUfunction sim_function_of(const void *stub)
{
	struct registration key = { .stub = stub }, **found;
	CUfunction function;

	pthread_mutex_lock(&lock);
	found = tfind(&key, &by_stub, compare);
	function = found ? (CUfunction)load(*found) : (CUfunction)stub;
	pthread_mutex_unlock(&lock);
	return function;
}

void **__cudaRegisterFatBinary(void *image)
{
	struct binary *binary = need(calloc(1, sizeof(*binary)));

	binary->image = image;
	return (void **)binary;
}

void __cudaRegisterFunction(void **binary, const char *stub, char *device_function,
			    const char *name, int thread_limit, void *thread, void *block,
			    dim3 *block_size, dim3 *grid_size, int *warp_size)
{
	struct registration *registration = need(malloc(sizeof(*registration)));
	struct binary *owner = (struct binary *)binary;

	*registration = (struct registration){ stub, name, owner, owner->registrations, NULL };
	owner->registrations = registration;
	pthread_mutex_lock(&lock);
	need(tsearch(registration, &by_stub, compare));
	pthread_mutex_unlock(&lock);
}

void __cudaUnregisterFatBinary(void **binary)
{
	struct binary *owner = (struct binary *)binary;

	pthread_mutex_lock(&lock);
	while (owner->registrations) {
		struct registration *registration = owner->registrations;

		owner->registrations = registration->next;
		tdelete(registration, &by_stub, compare);
		free(registration);
	}
	pthread_mutex_unlock(&lock);
	free(owner);
}

/* These three concern device code and data, of which the simulator has none. */
void __cudaRegisterFatBinaryEnd(void **binary)
{
}

void __cudaRegisterVar(void **binary, char *variable, char *address, const char *name, int external,
		       size_t size, int constant, int global)
{
}

char __cudaInitModule(void **binary)
{
	return 1;
}

/* With no GPU the launch passes the stub's address, as with the real runtime. */
cudaError_t __cudaGetKernel(cudaKernel_t *kernel, const void *stub)
{
	cudaError_t result = sim_driver_enter(false);

	*kernel = result ? (cudaKernel_t)stub : (cudaKernel_t)sim_function_of(stub);
	return result;
}

unsigned int __cudaPushCallConfiguration(dim3 grid, dim3 block, size_t shared, cudaStream_t stream)
{
	if (depth == MAX_NESTED_LAUNCHES)
		return cudaErrorMemoryAllocation;
	configurations[depth++] = (cudaLaunchConfig_t){ grid, block, shared, stream, NULL, 0 };
	return cudaSuccess;
}

cudaError_t __cudaPopCallConfiguration(dim3 *grid, dim3 *block, size_t *shared, void *stream)
{
	if (!depth)
		return cudaErrorMissingConfiguration;
	depth--;
	*grid = configurations[depth].gridDim;
	*block = configurations[depth].blockDim;
	*shared = configurations[depth].dynamicSmemBytes;
	*(cudaStream_t *)stream = configurations[depth].stream;
	return cudaSuccess;
}
