/* Names streams of the simulated GPU in each of NVTX's ways, and only later uses them. */
#include <err.h>
#include <stdint.h>

#include <cuda_runtime_api.h>
#include <nvtx3/nvToolsExtCuda.h>
#include <nvtx3/nvToolsExtCudaRt.h>

#include "gate.h"

#define STREAMS 5

int main(void)
{
	nvtxResourceAttributes_t resource = { .version = NVTX_VERSION,
					      .size = NVTX_RESOURCE_ATTRIB_STRUCT_SIZE,
					      .identifierType = NVTX_RESOURCE_TYPE_CUDART_STREAM,
					      .messageType = NVTX_MESSAGE_TYPE_ASCII,
					      .message.ascii = "stream of 5 bytes" };
	cudaStream_t streams[STREAMS];
	void *memory;

	for (int i = 0; i < STREAMS; i++) {
		if (cudaStreamCreateWithFlags(&streams[i], cudaStreamNonBlocking))
			errx(1, "cannot create a stream");
	}
	nvtxNameCudaStreamA(streams[0], "former name");
	nvtxNameCudaStreamA(streams[0], "stream of 1 bytes");
	nvtxNameCudaStreamA(streams[0], NULL);
	nvtxNameCudaStreamW(streams[1], L"stream of 2 bytes");
	nvtxNameCuStreamA(streams[2], "stream of 3 bytes");
	nvtxNameCuStreamW(streams[3], L"stream of 4 bytes");
	resource.identifier.pValue = streams[4];
	nvtxDomainResourceCreate(NULL, &resource);
	gate_wait();

	nvtxRangePushA("fill");
	if (cudaMalloc(&memory, STREAMS))
		errx(1, "cannot allocate");
	for (int i = 0; i < STREAMS; i++) {
		if (cudaMemsetAsync(memory, 0, i + 1, streams[i]) ||
		    cudaStreamSynchronize(streams[i]))
			errx(1, "cannot fill");
	}
	nvtxRangePop();
	return 0;
}
