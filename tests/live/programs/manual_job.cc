// manual_job [--steps N]: has the functions that the manual's examples name. 0 steps never end.
#include <cstdint>
#include <cstdlib>
#include <unistd.h>

extern "C" {
#include "simgpu.h"
}

extern "C" __attribute__((noinline)) void load_batch()
{
	usleep(2000);
}

struct Trainer {
	CUfunction kernel;

	__attribute__((noinline)) bool step() const
	{
		uint64_t kernel_ns = 3000000;
		void *arguments[] = { &kernel_ns };

		load_batch();
		return !cuLaunchKernel(kernel, 1, 1, 1, 1, 1, 1, 0, nullptr, arguments, nullptr) &&
		       !cudaDeviceSynchronize();
	}
};

int main(int argc, char **argv)
{
	const long steps = argc > 2 ? strtol(argv[2], nullptr, 10) : 20;
	Trainer trainer{};
	CUmodule module;

	if (cudaDeviceSynchronize() || cuModuleLoadData(&module, "") ||
	    cuModuleGetFunction(&trainer.kernel, module, "_Z4gemm11nanoseconds"))
		return 1;
	for (long i = 0; !steps || i < steps; i++)
		if (!trainer.step())
			return 1;
	return 0;
}
