/* sim_rules RULE: checks that the simulated GPU keeps one of CUDA's awkward rules. */
#include <err.h>
#include <stdint.h>
#include <string.h>

#include "simgpu.h"

#define EXPECT(condition) ((condition) ? (void)0 : errx(1, "line %d: %s", __LINE__, #condition))
#define OK(call) EXPECT((call) == 0)
#define BUSY(stream) EXPECT(cudaStreamQuery(stream) == cudaErrorNotReady)
#define HOUR 3600000000000ULL
#define MILLISECOND 1000000ULL

static const dim3 one = { 1, 1, 1 };
static cudaStream_t blocking, non_blocking;
static cudaEvent_t start, stop;
static cudaLibrary_t library;
static cudaKernel_t kernel;

static int launch(cudaStream_t stream, uint64_t nanoseconds)
{
	return cudaLaunchKernel(kernel, one, one, (void *[]){ &nanoseconds }, 0, stream);
}

/* Whether a new event on the stream happens within a millisecond. */
static int runs_soon(cudaStream_t stream)
{
	cudaEvent_t clock;
	cudaStream_t spare;

	OK(cudaEventRecord(stop, stream));
	OK(cudaStreamCreateWithFlags(&spare, cudaStreamNonBlocking));
	OK(cudaEventCreate(&clock));
	OK(launch(spare, MILLISECOND));
	OK(cudaEventRecord(clock, spare));
	OK(cudaEventSynchronize(clock));
	return cudaEventQuery(stop) == cudaSuccess;
}

static void legacy_holds_up_blocking_streams(void)
{
	OK(launch(NULL, HOUR));
	EXPECT(runs_soon(non_blocking));
	EXPECT(!runs_soon(blocking));
	EXPECT(!runs_soon(CU_STREAM_PER_THREAD));
}

static void legacy_waits_for_blocking_streams(void)
{
	OK(launch(non_blocking, HOUR));
	EXPECT(runs_soon(NULL));
	OK(launch(blocking, HOUR));
	OK(cudaStreamQuery_ptsz(NULL));
	EXPECT(!runs_soon(CU_STREAM_LEGACY));
}

static void waits_cross_devices_and_launches_do_not(void)
{
	OK(launch(non_blocking, HOUR));
	OK(cudaEventRecord(start, non_blocking));
	OK(cudaSetDevice(1));
	OK(cudaDeviceSynchronize());
	EXPECT(launch(blocking, 1) == cudaErrorInvalidResourceHandle);
	OK(cudaStreamWaitEvent(NULL, start, 0));
	OK(launch(NULL, 1));
	BUSY(NULL);
}

static void elapsed_time_needs_two_finished_records(void)
{
	float ms;

	OK(cudaEventRecord(start, NULL));
	EXPECT(cudaEventElapsedTime(&ms, start, stop) == cudaErrorInvalidResourceHandle);
	OK(launch(NULL, HOUR));
	OK(cudaEventRecord(stop, NULL));
	EXPECT(cudaEventElapsedTime(&ms, start, stop) == cudaErrorNotReady);
}

static void some_synchronous_copies_do_not_wait(void)
{
	char pageable[8], *device;

	OK(cudaMalloc((void **)&device, 16));
	OK(launch(NULL, 20 * MILLISECOND));
	OK(cudaMemcpy(pageable, device, 8, cudaMemcpyDeviceToHost));
	OK(cudaStreamQuery(NULL));
	OK(launch(NULL, HOUR));
	OK(cudaMemcpy(device, device + 8, 8, cudaMemcpyDeviceToDevice));
	OK(cudaMemcpy(device, pageable, 8, cudaMemcpyHostToDevice));
	OK(cudaMemset(device, 0, 8));
	BUSY(NULL);
}

static void handles_are_reused(void)
{
	cudaStream_t stream;
	cudaKernel_t other;

	OK(launch(non_blocking, HOUR));
	OK(cudaStreamDestroy(non_blocking));
	OK(cudaStreamCreate(&stream));
	EXPECT(stream == non_blocking && runs_soon(stream));
	OK(cudaLibraryUnload(library));
	OK(cudaLibraryLoadData(&library, "", NULL, NULL, 0, NULL, NULL, 0));
	OK(cudaLibraryGetKernel(&other, library, "other"));
	EXPECT(other == kernel && strcmp(((char **)other)[1], "other") == 0);
}

static void captured_work_runs_only_in_a_replay(void)
{
	cudaGraphExec_t executable;
	cudaGraph_t graph;

	OK(cudaStreamBeginCapture(non_blocking, cudaStreamCaptureModeGlobal));
	OK(cudaEventRecord(stop, non_blocking));
	OK(cudaStreamWaitEvent(blocking, stop, 0));
	OK(launch(blocking, HOUR));
	OK(cudaEventRecord(stop, blocking));
	OK(cudaStreamWaitEvent(non_blocking, stop, 0));
	OK(cudaEventRecordWithFlags(start, non_blocking, cudaEventRecordExternal));
	OK(cudaStreamEndCapture(non_blocking, &graph));
	OK(cudaGraphInstantiate(&executable, graph, 0));
	EXPECT(runs_soon(blocking) && runs_soon(non_blocking));
	OK(cudaEventQuery(start));
	OK(cudaGraphLaunch(executable, NULL));
	EXPECT(!runs_soon(NULL) && cudaEventQuery(start) == cudaErrorNotReady);
}

static void a_launch_waits_while_the_queue_is_full(void)
{
	OK(launch(blocking, HOUR));
	for (int i = 0; i < 1000; i++)
		OK(launch(blocking, 1));
	OK(launch(non_blocking, 100 * MILLISECOND));
	OK(cudaEventRecord(start, non_blocking));
	for (int i = 0; i < 1100; i++)
		OK(launch(non_blocking, 1));
	OK(cudaEventQuery(start));
}

#define RULE(name)                       \
	if (strcmp(argv[1], #name) == 0) \
	return name(), 0

int main(int argc, char **argv)
{
	EXPECT(argc == 2);
	OK(cudaLibraryLoadData(&library, "", NULL, NULL, 0, NULL, NULL, 0));
	OK(cudaLibraryGetKernel(&kernel, library, "_Z4spin11nanoseconds"));
	OK(cudaStreamCreate(&blocking));
	OK(cudaStreamCreateWithFlags(&non_blocking, cudaStreamNonBlocking));
	OK(cudaEventCreate(&start));
	OK(cudaEventCreate(&stop));
	RULE(legacy_holds_up_blocking_streams);
	RULE(legacy_waits_for_blocking_streams);
	RULE(waits_cross_devices_and_launches_do_not);
	RULE(elapsed_time_needs_two_finished_records);
	RULE(some_synchronous_copies_do_not_wait);
	RULE(handles_are_reused);
	RULE(captured_work_runs_only_in_a_replay);
	RULE(a_launch_waits_while_the_queue_is_full);
	errx(2, "no such rule");
}
