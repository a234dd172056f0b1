/*
 * sim_scenes SCENE [NAME...]: short programs for the simulated GPU. Each prints the handles that
 * its test needs, as "label value". One that pauses goes on when its standard input closes.
 */
#include <err.h>
#include <stdint.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "simgpu.h"

#define OK(call) ((call) ? errx(1, "line %d failed", __LINE__) : (void)0)
#define SHOW(handle) printf("%s %p\n", #handle, (void *)(handle))
#define MEBIBYTE (1 << 20)

static const dim3 grid = { 7, 5, 3 }, block = { 32, 4, 2 };
static char **names;

static void pause_for_the_test(void)
{
	puts("paused");
	fflush(stdout);
	while (getchar() != EOF)
		;
}

static CUfunction load(CUmodule *module, const char *name)
{
	CUfunction function;

	OK(cuModuleLoadData(module, ""));
	OK(cuModuleGetFunction(&function, *module, name));
	return function;
}

static void launch(CUfunction function, CUstream stream, uint64_t nanoseconds)
{
	OK(cudaLaunchKernel(function, grid, block, (void *[]){ &nanoseconds }, 48, stream));
}

/* The same work through each API. */
static void both_apis(void)
{
	char host[64];
	CUdeviceptr by_driver;
	CUfunction function;
	CUmodule module;
	CUstream stream;
	CUevent event;
	void *pointer;
	float ms;

	OK(cudaSetDevice(1));
	function = load(&module, "_Z5scaleIfEvPT_");
	OK(cudaStreamCreateWithFlags(&stream, cudaStreamNonBlocking));
	OK(cudaEventCreate(&event));
	OK(cudaMalloc(&pointer, 4096));
	OK(cudaMemcpyAsync(pointer, host, 24, cudaMemcpyHostToDevice, stream));
	OK(cudaLaunchKernel_ptsz(function, grid, block, NULL, 48, NULL));
	OK(cudaEventRecord(event, stream));
	OK(cudaStreamSynchronize(stream));
	OK(cudaEventElapsedTime(&ms, event, event));
	OK(!cudaSetDevice(9));

	OK(cuMemAlloc_v2(&by_driver, 8192));
	OK(cuMemcpyDtoH_v2_ptds(host, by_driver, 40));
	OK(cuLaunchKernel(function, 7, 5, 3, 32, 4, 2, 48, stream, NULL, NULL));
	OK(cuCtxSynchronize());
	OK(!cuMemFree_v2(by_driver + 1));
	SHOW(stream);
	SHOW(event);
	SHOW(pointer);
	SHOW(by_driver);
}

/* Loads every name before the pause, and launches each after it. */
static void load_then_launch(void)
{
	CUfunction functions[16];
	CUmodule module;
	int count = 0;

	OK(cudaSetDevice(0));
	for (; names[count] && count < 16; count++)
		functions[count] = load(&module, names[count]);
	pause_for_the_test();
	for (int i = 0; i < count; i++) {
		launch(functions[i], NULL, 1000);
		OK(cuLaunchKernel(functions[i], 1, 1, 1, 1, 1, 1, 0, NULL, NULL, NULL));
	}
}

/* Each name in turn gets the handle of the one before. */
static void reload(void)
{
	CUfunction first = NULL;
	CUmodule module;

	OK(cudaSetDevice(0));
	pause_for_the_test();
	for (char **name = names; *name; name++) {
		CUfunction function = load(&module, *name);

		first = first ? first : function;
		OK(function != first);
		launch(function, NULL, 1000);
		OK(cuModuleUnload(module));
	}
}

/* Five steps: an upload, then on another stream a timer round one kernel and one round two. */
static void pipeline(void)
{
	CUfunction solve, relax;
	CUstream copy, compute;
	CUevent uploaded, marks[4];
	void *host, *device;
	CUmodule module;
	float ms;

	OK(cudaMallocHost(&host, 3 * MEBIBYTE));
	OK(cudaMalloc(&device, 3 * MEBIBYTE));
	solve = load(&module, "_Z5solve11nanoseconds");
	relax = load(&module, "_Z5relax11nanoseconds");
	OK(cudaStreamCreate(&copy));
	OK(cudaStreamCreate(&compute));
	OK(cudaEventCreateWithFlags(&uploaded, cudaEventDisableTiming));
	for (int i = 0; i < 4; i++)
		OK(cudaEventCreate(&marks[i]));
	for (int step = 0; step < 5; step++) {
		OK(cudaMemcpyAsync(device, host, 3 * MEBIBYTE, cudaMemcpyHostToDevice, copy));
		OK(cudaEventRecord(uploaded, copy));
		OK(cudaStreamWaitEvent(compute, uploaded, 0));
		OK(cudaEventRecord(marks[0], compute));
		launch(solve, compute, 8000000);
		OK(cudaEventRecord(marks[1], compute));
		OK(cudaEventRecord(marks[2], compute));
		launch(relax, compute, 1000000);
		launch(relax, compute, 1000000);
		OK(cudaEventRecord(marks[3], compute));
		OK(cudaMemcpyAsync(host, device, MEBIBYTE, cudaMemcpyDeviceToHost, compute));
		OK(cudaStreamSynchronize(compute));
		OK(cudaEventElapsedTime(&ms, marks[0], marks[1]));
		OK(cudaEventElapsedTime(&ms, marks[2], marks[3]));
	}
	OK(!cudaSetDevice(9));
	SHOW(copy);
	SHOW(compute);
}

/* For each number on standard input: that many launches, a device synchronisation and a line. */
static void bursts(void)
{
	CUfunction function;
	CUmodule module;
	CUstream stream;
	char line[32];

	OK(cudaStreamCreate(&stream));
	function = load(&module, "burst");
	while (fgets(line, sizeof(line), stdin)) {
		for (long count = strtol(line, NULL, 10); count > 0; count--)
			launch(function, stream, 0);
		OK(cudaDeviceSynchronize());
		puts("done");
		fflush(stdout);
	}
}

int main(int argc, char **argv)
{
	static const struct {
		const char *name;
		void (*play)(void);
	} scenes[] = {
		{ "both_apis", both_apis }, { "load_then_launch", load_then_launch },
		{ "reload", reload },	    { "pipeline", pipeline },
		{ "bursts", bursts },
	};

	for (size_t i = 0; argc > 1 && i < sizeof(scenes) / sizeof(scenes[0]); i++) {
		if (strcmp(argv[1], scenes[i].name) == 0) {
			names = argv + 2;
			scenes[i].play();
			return 0;
		}
	}
	errx(2, "usage: sim_scenes SCENE [NAME...]");
}
