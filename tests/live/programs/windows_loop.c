/* windows_loop SECONDS: timed steps of 4 ms on the simulated GPU. Prints how many calls it made. */
#include <err.h>
#include <stdint.h>
#include <stdio.h>
#include <stdlib.h>
#include <time.h>

#include "simgpu.h"

#define OK(call) (calls++, (call) ? errx(1, "line %d failed", __LINE__) : (void)0)

static CUfunction kernel;
static cudaEvent_t start, stop;
static unsigned long calls;

static double seconds_now(void)
{
	struct timespec now;

	clock_gettime(CLOCK_MONOTONIC, &now);
	return (double)now.tv_sec + (double)now.tv_nsec * 1e-9;
}

__attribute__((noinline)) void train_step(void)
{
	uint64_t kernel_ns = 1000000;
	float ms;

	OK(cudaEventRecord(start, NULL));
	for (int i = 0; i < 4; i++)
		OK(cuLaunchKernel(kernel, 1, 1, 1, 1, 1, 1, 0, NULL, (void *[]){ &kernel_ns },
				  NULL));
	OK(cudaEventRecord(stop, NULL));
	OK(cudaDeviceSynchronize());
	OK(cudaEventElapsedTime(&ms, start, stop));
}

int main(int argc, char **argv)
{
	const double end = seconds_now() + (argc > 1 ? strtod(argv[1], NULL) : 0);
	CUmodule module;

	OK(cudaEventCreate(&start));
	OK(cudaEventCreate(&stop));
	OK(cuModuleLoadData(&module, ""));
	OK(cuModuleGetFunction(&kernel, module, "_Z4gemm11nanoseconds"));
	while (seconds_now() < end)
		train_step();
	printf("made %lu calls\n", calls);
	return 0;
}
