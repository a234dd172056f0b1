/*
 * The demo's workload: the CUDA calls of a small training loop, with kernels that only spin.
 * It opens the driver with dlopen and carries its kernels as PTX, so it needs no toolkit.
 *
 *   training            runs the loop
 *   training --device   prints the GPU's name, or fails if there is none
 *   training --ptx      prints the kernels
 */
#include <dlfcn.h>
#include <err.h>
#include <stdint.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#include "simgpu.h"

#define STEPS 12
#define LAYERS 2
#define BATCH_BYTES (12 << 20)
#define GRADIENT_BYTES (64 << 20)

#define CUDA(name, ...) check(#name, ((__typeof__(name) *)symbol(#name))(__VA_ARGS__))

enum kernel {
	ATTENTION,
	GEMM,
	LAYER_NORM,
	ATTENTION_BACKWARD,
	GEMM_BACKWARD,
	ADAM,
	KERNELS,
};

static const struct {
	const char *name;
	unsigned int blocks, microseconds;
} kernels[KERNELS] = {
	[ATTENTION] = { "_Z9attentionILi64EEv11nanoseconds", 32, 600 },
	[GEMM] = { "_Z4gemmIfLi128EEv11nanoseconds", 64, 450 },
	[LAYER_NORM] = { "_Z10layer_normIfEv11nanoseconds", 16, 80 },
	[ATTENTION_BACKWARD] = { "_Z18attention_backwardILi64EEv11nanoseconds", 32, 1100 },
	[GEMM_BACKWARD] = { "_Z13gemm_backwardIfLi128EEv11nanoseconds", 64, 850 },
	[ADAM] = { "_Z9adam_stepIfEv11nanoseconds", 48, 1200 },
};

/* Each kernel spins for the nanoseconds in its argument. */
#define KERNEL_PTX                               \
	".visible .entry %s(.param .u64 time)\n" \
	"{\n"                                    \
	"	.reg .pred %%early;\n"                 \
	"	.reg .u64 %%now, %%end;\n"             \
	"	ld.param.u64 %%end, [time];\n"         \
	"	mov.u64 %%now, %%globaltimer;\n"       \
	"	add.u64 %%end, %%end, %%now;\n"        \
	"spin:\n"                                \
	"	mov.u64 %%now, %%globaltimer;\n"       \
	"	setp.lt.u64 %%early, %%now, %%end;\n"  \
	"	@%%early bra spin;\n"                  \
	"	ret;\n"                                \
	"}\n"

enum phase {
	UPLOAD,
	FORWARD,
	BACKWARD,
	OPTIMIZER,
	PHASES,
};

struct job {
	CUfunction functions[KERNELS];
	CUstream copy, compute;
	CUevent starts[PHASES], stops[PHASES];
	void *host_batch, *host_loss;
	CUdeviceptr batch, gradients;
};

static void *symbol(const char *name)
{
	static void *driver;
	void *address;

	if (!driver)
		driver = dlopen("libcuda.so.1", RTLD_NOW);
	address = driver ? dlsym(driver, name) : NULL;
	if (!address)
		errx(1, "%s", dlerror());
	return address;
}

static void check(const char *call, CUresult result)
{
	if (result)
		errx(1, "%s failed with error %d", call, result);
}

/* The caller frees it. */
static char *write_ptx(void)
{
	char *text;
	size_t size;
	FILE *file = open_memstream(&text, &size);

	if (!file)
		err(1, "open_memstream");
	fputs(".version 6.0\n.target sm_50\n.address_size 64\n", file);
	for (int i = 0; i < KERNELS; i++)
		fprintf(file, KERNEL_PTX, kernels[i].name);
	fclose(file);
	return text;
}

static void set_up(struct job *job, CUdevice device)
{
	char *ptx = write_ptx();
	CUcontext context;
	CUmodule module;

	CUDA(cuDevicePrimaryCtxRetain, &context, device);
	CUDA(cuCtxSetCurrent, context);
	CUDA(cuModuleLoadData, &module, ptx);
	free(ptx);
	for (int i = 0; i < KERNELS; i++)
		CUDA(cuModuleGetFunction, &job->functions[i], module, kernels[i].name);
	CUDA(cuStreamCreate, &job->copy, CU_STREAM_NON_BLOCKING);
	CUDA(cuStreamCreate, &job->compute, CU_STREAM_NON_BLOCKING);
	for (int i = 0; i < PHASES; i++) {
		CUDA(cuEventCreate, &job->starts[i], 0);
		CUDA(cuEventCreate, &job->stops[i], 0);
	}
	CUDA(cuMemAllocHost_v2, &job->host_batch, BATCH_BYTES);
	CUDA(cuMemAllocHost_v2, &job->host_loss, sizeof(float));
	CUDA(cuMemAlloc_v2, &job->batch, BATCH_BYTES);
	CUDA(cuMemAlloc_v2, &job->gradients, GRADIENT_BYTES);
}

static void launch(const struct job *job, enum kernel kernel)
{
	uint64_t nanoseconds = kernels[kernel].microseconds * 1000ULL;
	void *arguments[] = { &nanoseconds };

	CUDA(cuLaunchKernel, job->functions[kernel], kernels[kernel].blocks, 1, 1, 128, 1, 1, 0,
	     job->compute, arguments, NULL);
}

static void submit_step(const struct job *job)
{
	CUDA(cuEventRecord, job->starts[UPLOAD], job->copy);
	CUDA(cuMemcpyHtoDAsync_v2, job->batch, job->host_batch, BATCH_BYTES, job->copy);
	CUDA(cuEventRecord, job->stops[UPLOAD], job->copy);

	CUDA(cuMemsetD8Async, job->gradients, 0, GRADIENT_BYTES, job->compute);
	CUDA(cuStreamWaitEvent, job->compute, job->stops[UPLOAD], 0);

	CUDA(cuEventRecord, job->starts[FORWARD], job->compute);
	for (int layer = 0; layer < LAYERS; layer++) {
		launch(job, ATTENTION);
		launch(job, GEMM);
		launch(job, LAYER_NORM);
	}
	CUDA(cuEventRecord, job->stops[FORWARD], job->compute);

	CUDA(cuEventRecord, job->starts[BACKWARD], job->compute);
	for (int layer = 0; layer < LAYERS; layer++) {
		launch(job, GEMM_BACKWARD);
		launch(job, ATTENTION_BACKWARD);
	}
	CUDA(cuEventRecord, job->stops[BACKWARD], job->compute);
	CUDA(cuMemcpyDtoHAsync_v2, job->host_loss, job->batch, sizeof(float), job->compute);

	CUDA(cuEventRecord, job->starts[OPTIMIZER], job->compute);
	launch(job, ADAM);
	CUDA(cuEventRecord, job->stops[OPTIMIZER], job->compute);
}

/* The data loader, for which the GPU waits. Every fourth batch is slow. */
static void load_batch(int step)
{
	usleep(step % 4 ? 2000 : 9000);
}

static void train(const struct job *job)
{
	float ms;

	for (int step = 1; step <= STEPS; step++) {
		load_batch(step);
		submit_step(job);
		CUDA(cuStreamSynchronize, job->compute);
		for (int i = 0; i < PHASES; i++)
			CUDA(cuEventElapsedTime, &ms, job->starts[i], job->stops[i]);
	}
}

int main(int argc, char **argv)
{
	const char *option = argc > 1 ? argv[1] : "";
	struct job job;
	CUdevice device;
	char name[256];

	if (strcmp(option, "--ptx") == 0) {
		char *ptx = write_ptx();

		fputs(ptx, stdout);
		free(ptx);
		return 0;
	}
	CUDA(cuInit, 0);
	CUDA(cuDeviceGet, &device, 0);
	if (strcmp(option, "--device") == 0) {
		CUDA(cuDeviceGetName, name, sizeof(name), device);
		puts(name);
		return 0;
	}
	set_up(&job, device);
	train(&job);
	return 0;
}
