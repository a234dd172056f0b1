/* A call of each family, as a C compiler passes it. driver_calls.py makes the same calls. */
#include <cuda.h>

#include "gate.h"

#define KERNEL ((CUfunction)0xf000)
#define EVENT ((CUevent)0xe100)
#define DEVICE_MEMORY 0x7f0000001000

static char host[16];

int main(void)
{
	const CUlaunchConfig config = { 7, 8, 9, 10, 11, 12, 2048, CU_STREAM_PER_THREAD, NULL, 0 };
	const CUDA_MEMCPY2D plane = {
		.srcMemoryType = CU_MEMORYTYPE_DEVICE,
		.dstMemoryType = CU_MEMORYTYPE_HOST,
		.WidthInBytes = 100,
		.Height = 3,
	};
	CUdeviceptr pointer;
	CUstream stream;
	CUevent event;

	gate_wait();
	cuCtxSetCurrent((CUcontext)0xc000);
	cuLaunchKernel(KERNEL, 1, 2, 3, 4, 5, 6, 1024, CU_STREAM_LEGACY, NULL, NULL);
	cuLaunchKernelEx(&config, KERNEL, NULL, NULL);
	cuGraphLaunch((CUgraphExec)0x6000, CU_STREAM_LEGACY);
	cuMemcpyHtoDAsync(DEVICE_MEMORY, host, 5UL << 30, CU_STREAM_LEGACY);
	cuMemcpy2DAsync(&plane, CU_STREAM_LEGACY);
	cuMemsetD32Async(DEVICE_MEMORY, 1, 25, CU_STREAM_LEGACY);
	cuMemAlloc(&pointer, 1 << 20);
	cuMemAddressReserve(&pointer, 1 << 21, 0, 0, 0);
	cuMemFree(DEVICE_MEMORY);
	cuStreamCreate(&stream, CU_STREAM_NON_BLOCKING);
	cuEventCreate(&event, CU_EVENT_DISABLE_TIMING);
	cuEventRecord(EVENT, CU_STREAM_LEGACY);
	cuStreamWaitEvent(CU_STREAM_PER_THREAD, EVENT, 0);
	cuStreamSynchronize(CU_STREAM_LEGACY);
	cuCtxSynchronize();
	return 0;
}
