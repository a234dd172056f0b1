/*
 * memory_job leaks|balanced|keeps STEPS: a training loop for the simulated GPU. Each step uploads
 * a batch and launches four kernels. With 0 steps it runs until it is killed.
 */
#include <err.h>
#include <stdbool.h>
#include <stdint.h>
#include <stdlib.h>
#include <string.h>

#include "simgpu.h"

#define OK(call) ((call) ? errx(1, "line %d failed", __LINE__) : (void)0)
#define MIB ((size_t)1 << 20)
#define LAYERS 16

static void *layers[LAYERS], *batch;
static CUfunction gemm, softmax;

static __attribute__((noinline)) void load_model(void)
{
	CUmodule module;

	OK(cudaSetDevice(1));
	OK(cuModuleLoadData(&module, ""));
	OK(cuModuleGetFunction(&gemm, module, "_Z4gemmIfEvPT_"));
	OK(cuModuleGetFunction(&softmax, module, "softmax"));
	OK(cudaMallocHost(&batch, MIB));
	for (int i = 0; i < LAYERS; i++)
		OK(cudaMalloc(&layers[i], 4 * MIB));
}

static __attribute__((noinline)) void *keep_history(void)
{
	void *history;

	OK(cudaMalloc(&history, 3 * MIB)); /* the leak */
	return history;
}

static __attribute__((noinline)) void step(bool leaks)
{
	const dim3 one = { 1, 1, 1 };
	void *history = keep_history(), *scratch;

	OK(cudaMemcpyAsync(layers[0], batch, MIB, cudaMemcpyHostToDevice, NULL));
	for (int i = 0; i < 4; i++)
		OK(cudaLaunchKernel(i ? gemm : softmax, one, one, NULL, 0, NULL));
	OK(cudaDeviceSynchronize());
	OK(cudaMallocAsync(&scratch, 500 * MIB, NULL));
	OK(cudaFreeAsync(scratch, NULL));
	if (!leaks)
		OK(cudaFree(history));
}

int main(int argc, char **argv)
{
	const long steps = argc == 3 ? strtol(argv[2], NULL, 10) : -1;

	if (steps < 0)
		errx(2, "give a behaviour and a number of steps");
	load_model();
	for (long i = 0; i < steps || !steps; i++)
		step(strcmp(argv[1], "leaks") == 0);
	if (strcmp(argv[1], "balanced") != 0)
		return 0;
	for (int i = 0; i < LAYERS; i++)
		OK(cudaFree(layers[i]));
	OK(cudaFreeHost(batch));
	return 0;
}
