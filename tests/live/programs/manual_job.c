/* manual_job [--steps N]: has the functions that the manual's examples name. 0 steps never end. */
#include <stdint.h>
#include <stdlib.h>
#include <unistd.h>

#include "simgpu.h"

static CUfunction kernel;

__attribute__((noinline)) void load_batch(void)
{
	usleep(2000);
}

int trainer_step(void) __asm__("_ZN7Trainer4stepEv");

__attribute__((noinline)) int trainer_step(void)
{
	uint64_t kernel_ns = 3000000;

	load_batch();
	return cuLaunchKernel(kernel, 1, 1, 1, 1, 1, 1, 0, NULL, (void *[]){ &kernel_ns }, NULL) ||
	       cudaDeviceSynchronize();
}

int main(int argc, char **argv)
{
	const long steps = argc > 2 ? strtol(argv[2], NULL, 10) : 20;
	CUmodule module;

	if (cudaDeviceSynchronize() || cuModuleLoadData(&module, "") ||
	    cuModuleGetFunction(&kernel, module, "_Z4gemm11nanoseconds"))
		return 1;
	for (long i = 0; !steps || i < steps; i++)
		if (trainer_step())
			return 1;
	return 0;
}
