/* Allocations, copies and memsets. They take time and move no data. */
#include <search.h>
#include <stdlib.h>
#include <sys/mman.h>

#include "model.h"

#define SETUP_NS 1500
#define BUS_BYTES_PER_NS 10
#define DEVICE_BYTES_PER_NS 200

enum place {
	PAGEABLE,
	PINNED,
	DEVICE,
};

struct allocation {
	uintptr_t start;
	size_t bytes;
	enum place place;
	int device;
};

static void *allocations;

/* Ranges that overlap are equal. */
static int compare(const void *left, const void *right)
{
	const struct allocation *a = left, *b = right;

	return (a->start >= b->start + b->bytes) - (b->start >= a->start + a->bytes);
}

static struct allocation *find(uintptr_t address)
{
	struct allocation key = { .start = address, .bytes = 1 };
	struct allocation **found = tfind(&key, &allocations, compare);

	return found ? *found : NULL;
}

static enum place place_of(uintptr_t address)
{
	const struct allocation *allocation = find(address);

	return allocation ? allocation->place : PAGEABLE;
}

static enum route route_of(uintptr_t to, uintptr_t from)
{
	if (place_of(from) != DEVICE)
		return place_of(to) == DEVICE ? HOST_TO_DEVICE : HOST_TO_HOST;
	if (place_of(to) != DEVICE)
		return DEVICE_TO_HOST;
	return find(to)->device == find(from)->device ? DEVICE_TO_DEVICE : PEER_TO_PEER;
}

static CUresult allocate(CUdeviceptr *pointer, size_t bytes, enum place place, int protection)
{
	struct allocation *allocation;
	CUcontext context;
	void *memory;

	TRY(context_current(&context));
	if (!pointer || !bytes)
		return CUDA_ERROR_INVALID_VALUE;
	memory = mmap(NULL, bytes, protection, MAP_PRIVATE | MAP_ANONYMOUS | MAP_NORESERVE, -1, 0);
	if (memory == MAP_FAILED)
		return CUDA_ERROR_OUT_OF_MEMORY;
	allocation = must_resize(NULL, 1, sizeof(*allocation));
	*allocation = (struct allocation){ (uintptr_t)memory, bytes, place, context->device };
	*pointer = allocation->start;
	return tsearch(allocation, &allocations, compare) ? CUDA_SUCCESS : CUDA_ERROR_OUT_OF_MEMORY;
}

static CUresult release(uintptr_t address, enum place place)
{
	struct allocation *allocation = find(address);

	if (!address)
		return CUDA_SUCCESS;
	if (!allocation || allocation->start != address || allocation->place != place)
		return CUDA_ERROR_INVALID_VALUE;
	tdelete(allocation, &allocations, compare);
	munmap((void *)address, allocation->bytes);
	free(allocation);
	return CUDA_SUCCESS;
}

CUresult sim_cuMemAlloc_v2(CUdeviceptr *pointer, size_t bytes)
{
	return allocate(pointer, bytes, DEVICE, PROT_NONE);
}

CUresult sim_cuMemAllocManaged(CUdeviceptr *pointer, size_t bytes, unsigned int flags)
{
	return allocate(pointer, bytes, DEVICE, PROT_READ | PROT_WRITE);
}

CUresult sim_cuMemAllocHost_v2(void **pointer, size_t bytes)
{
	CUdeviceptr address;

	TRY(allocate(&address, bytes, PINNED, PROT_READ | PROT_WRITE));
	*pointer = (void *)address;
	return CUDA_SUCCESS;
}

CUresult sim_cuMemHostAlloc(void **pointer, size_t bytes, unsigned int flags)
{
	return sim_cuMemAllocHost_v2(pointer, bytes);
}

CUresult sim_cuMemAllocAsync(CUdeviceptr *pointer, size_t bytes, CUstream stream)
{
	TRY(stream_resolve(&stream));
	return sim_cuMemAlloc_v2(pointer, bytes);
}

CUresult sim_cuMemFree_v2(CUdeviceptr pointer)
{
	TRY(release(pointer, DEVICE));
	return pointer ? sim_cuCtxSynchronize() : CUDA_SUCCESS;
}

CUresult sim_cuMemFreeHost(void *pointer)
{
	return release((uintptr_t)pointer, PINNED);
}

CUresult sim_cuMemFreeAsync(CUdeviceptr pointer, CUstream stream)
{
	TRY(stream_resolve(&stream));
	return release(pointer, DEVICE);
}

static int64_t time_to_move(size_t bytes, bool on_device)
{
	return SETUP_NS + (int64_t)(bytes / (on_device ? DEVICE_BYTES_PER_NS : BUS_BYTES_PER_NS));
}

/*
 * Whether the call waits depends less on its name than on the memory. A copy into pageable
 * memory always does; one within the device, or from pageable memory, never does.
 */
static CUresult copy(CUdeviceptr to, CUdeviceptr from, size_t bytes, CUstream stream, bool async)
{
	enum place target = place_of(to), source = place_of(from);
	int64_t duration = time_to_move(bytes, target == DEVICE && source == DEVICE);
	bool waits = target == PAGEABLE || (!async && (target == PINNED || source == PINNED));

	TRY(stream_resolve(&stream));
	if (!bytes)
		return CUDA_SUCCESS;
	if (!to || !from)
		return CUDA_ERROR_INVALID_VALUE;
	if (waits)
		TRY(capture_forbid(stream));
	stream_submit(stream, (struct work){ "copy", NULL, bytes, duration, route_of(to, from) });
	if (waits)
		context_wait(stream->context, stream->tail);
	else if (source == PAGEABLE)
		caller.wait_until = caller.now + duration / 2;
	return CUDA_SUCCESS;
}

CUresult sim_cuMemcpy(CUdeviceptr to, CUdeviceptr from, size_t bytes)
{
	return copy(to, from, bytes, NULL, false);
}

CUresult sim_cuMemcpyHtoD_v2(CUdeviceptr to, const void *from, size_t bytes)
{
	return copy(to, (uintptr_t)from, bytes, NULL, false);
}

CUresult sim_cuMemcpyDtoH_v2(void *to, CUdeviceptr from, size_t bytes)
{
	return copy((uintptr_t)to, from, bytes, NULL, false);
}

CUresult sim_cuMemcpyDtoD_v2(CUdeviceptr to, CUdeviceptr from, size_t bytes)
{
	return copy(to, from, bytes, NULL, false);
}

CUresult sim_cuMemcpyAsync(CUdeviceptr to, CUdeviceptr from, size_t bytes, CUstream stream)
{
	return copy(to, from, bytes, stream, true);
}

CUresult sim_cuMemcpyHtoDAsync_v2(CUdeviceptr to, const void *from, size_t bytes, CUstream stream)
{
	return copy(to, (uintptr_t)from, bytes, stream, true);
}

CUresult sim_cuMemcpyDtoHAsync_v2(void *to, CUdeviceptr from, size_t bytes, CUstream stream)
{
	return copy((uintptr_t)to, from, bytes, stream, true);
}

CUresult sim_cuMemcpyDtoDAsync_v2(CUdeviceptr to, CUdeviceptr from, size_t bytes, CUstream stream)
{
	return copy(to, from, bytes, stream, true);
}

CUresult sim_cuMemcpyPeerAsync(CUdeviceptr to, CUcontext to_context, CUdeviceptr from,
			       CUcontext from_context, size_t bytes, CUstream stream)
{
	return copy(to, from, bytes, stream, true);
}

CUresult sim_cuMemsetD8Async(CUdeviceptr to, unsigned char value, size_t count, CUstream stream)
{
	TRY(stream_resolve(&stream));
	if (place_of(to) == PAGEABLE)
		return CUDA_ERROR_INVALID_VALUE;
	stream_submit(stream, (struct work){ "memset", .bytes = count,
					     .duration = time_to_move(count, true) });
	return CUDA_SUCCESS;
}

/* Does not wait, whatever its name suggests. */
CUresult sim_cuMemsetD8_v2(CUdeviceptr to, unsigned char value, size_t count)
{
	return sim_cuMemsetD8Async(to, value, count, NULL);
}

CUresult sim_cuMemsetD32Async(CUdeviceptr to, unsigned int value, size_t count, CUstream stream)
{
	return sim_cuMemsetD8Async(to, 0, count * sizeof(value), stream);
}
