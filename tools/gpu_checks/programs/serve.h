/*
 * What the checks' CUDA programs share. A workload prints its pid once it is warm, then answers
 * each line of standard input with a line of JSON, as train_step.py does:
 *
 *   steps COUNT         runs that many steps
 *   truth COUNT FILE    does the same under CUPTI, which writes what the GPU did to FILE
 *
 * The answer gives the times, on CLOCK_MONOTONIC, between which all of that work lies.
 */
#pragma once

#include <cuda_runtime.h>
#include <dlfcn.h>
#include <err.h>
#include <inttypes.h>
#include <stdio.h>
#include <time.h>
#include <unistd.h>

#define CHECK(call)                                                          \
	do {                                                                 \
		cudaError_t result_ = (call);                                \
		if (result_)                                                 \
			errx(1, "%s: %s", #call, cudaGetErrorName(result_)); \
	} while (0)

static inline uint64_t now_ns(void)
{
	struct timespec now;

	clock_gettime(CLOCK_MONOTONIC, &now);
	return now.tv_sec * UINT64_C(1000000000) + now.tv_nsec;
}

/* The simulated GPU takes a kernel's time from its first argument if its name has this word. */
struct nanoseconds {
	uint64_t count;
};

static inline __device__ void spin_for(nanoseconds duration)
{
	/* The clock is 1 to 2 GHz; the checks need only the order of magnitude. */
	long long end = clock64() + duration.count * 3 / 2;

	while (clock64() < end)
		;
}

/* Loaded on request, so that CUPTI is absent from a process whose speed is measured. */
static inline void *truth_function(const char *name)
{
	void *library = dlopen("libcupti-truth.so", RTLD_NOW);
	void *function = library ? dlsym(library, name) : NULL;

	if (!function)
		errx(1, "%s", dlerror());
	return function;
}

static inline void run_steps(void (*step)(void), int count, const char *truth_path)
{
	uint64_t begin_ns, end_ns;

	if (truth_path)
		((void (*)(const char *))truth_function("truth_start"))(truth_path);
	begin_ns = now_ns();
	for (int i = 0; i < count; i++)
		step();
	CHECK(cudaDeviceSynchronize());
	end_ns = now_ns();
	if (truth_path)
		((void (*)(void))truth_function("truth_stop"))();
	printf("{\"begin_ns\": %" PRIu64 ", \"end_ns\": %" PRIu64 "}\n", begin_ns, end_ns);
}

static inline int serve(void (*step)(void))
{
	char line[4096], path[4096];
	int count;

	step();
	CHECK(cudaDeviceSynchronize());
	setlinebuf(stdout);
	printf("{\"pid\": %d}\n", getpid());
	while (fgets(line, sizeof(line), stdin)) {
		if (sscanf(line, "steps %d", &count) == 1)
			run_steps(step, count, NULL);
		else if (sscanf(line, "truth %d %4095[^\n]", &count, path) == 2)
			run_steps(step, count, path);
		else
			errx(2, "unknown request");
	}
	return 0;
}
