/*
 * marker_training [OPTION...]: forty steps of training on the simulated GPU. It then waits for the
 * end of standard input.
 *   slow-load, slow-sync  step 25 takes 0.6 s more, in load_batch or waiting for the GPU
 *   autograd              another thread launches the backward pass
 *   evaluate              three batches of evaluation follow every tenth step
 *   ahead                 no step waits for the GPU, and all timers are read at the end
 *   late                  it waits in the middle of step 3 instead
 *   random                it launches kernels at random instead
 */
#include <err.h>
#include <pthread.h>
#include <stdbool.h>
#include <stdint.h>
#include <string.h>
#include <unistd.h>

#include "gate.h"
#include "simgpu.h"

#define OK(call) ((call) ? errx(1, "line %d failed", __LINE__) : (void)0)
#define KEPT __attribute__((noinline))
#define STEPS 40
#define SLOW_STEP 25
#define SLOW_US 600000
#define LAYERS 4
#define KERNEL_NS 50000

enum kernel {
	EMBED,
	GEMM,
	SOFTMAX,
	NORM,
	LOSS,
	GRADIENT,
	ADAM,
	ACCURACY,
	KERNEL_COUNT
};

static CUfunction kernels[KERNEL_COUNT];
static cudaEvent_t starts[STEPS], stops[STEPS];
static pthread_barrier_t turn;
static char batch[256], **options;
static void *device;
static int step;

static bool has(const char *option)
{
	for (char **word = options; *word; word++)
		if (strcmp(*word, option) == 0)
			return true;
	return false;
}

static void launch_for(enum kernel kernel, uint64_t nanoseconds)
{
	const dim3 one = { 1, 1, 1 };

	OK(cudaLaunchKernel(kernels[kernel], one, one, (void *[]){ &nanoseconds }, 0, NULL));
}

static void launch(enum kernel kernel)
{
	launch_for(kernel, has("ahead") ? 10 * KERNEL_NS : KERNEL_NS);
}

KEPT void load_batch(void)
{
	usleep(step == SLOW_STEP && has("slow-load") ? SLOW_US : 1000);
	OK(cudaMemcpyAsync(device, batch, sizeof(batch), cudaMemcpyHostToDevice, NULL));
}

KEPT void attention(void)
{
	launch(GEMM);
	launch(SOFTMAX);
	launch(GEMM);
}

KEPT void forward(void)
{
	launch(EMBED);
	for (int i = 0; i < LAYERS; i++) {
		attention();
		launch(NORM);
	}
	launch(GEMM);
}

KEPT void backward(void)
{
	OK(cudaEventRecord(starts[step], NULL));
	for (int i = 0; i < LAYERS; i++) {
		launch(GRADIENT);
		launch(GEMM);
		launch(GEMM);
	}
	OK(cudaEventRecord(stops[step], NULL));
}

static void *autograd(void *unused)
{
	for (int i = 0; i < STEPS; i++) {
		pthread_barrier_wait(&turn);
		backward();
		pthread_barrier_wait(&turn);
	}
	return unused;
}

static void read_timer(int index)
{
	float ms;

	OK(cudaEventElapsedTime(&ms, starts[index], stops[index]));
}

KEPT void optimise(void)
{
	launch_for(ADAM, step == SLOW_STEP && has("slow-sync") ? SLOW_US * 1000ULL : KERNEL_NS);
	if (has("ahead"))
		return;
	OK(cudaDeviceSynchronize());
	read_timer(step);
}

KEPT void train_step(void)
{
	load_batch();
	forward();
	if (step == 3 && has("late"))
		gate_wait();
	launch(LOSS);
	if (has("autograd")) {
		pthread_barrier_wait(&turn);
		pthread_barrier_wait(&turn);
	} else {
		backward();
	}
	optimise();
}

static void evaluate(void)
{
	for (int i = 0; i < 3; i++) {
		OK(cudaMemcpyAsync(device, batch, 1, cudaMemcpyHostToDevice, NULL));
		forward();
		launch(ACCURACY);
		OK(cudaMemcpy(batch, device, 1, cudaMemcpyDeviceToHost));
	}
}

static void set_up(void)
{
	static const char *const names[KERNEL_COUNT] = {
		"_Z5embed11nanoseconds", "_Z4gemm11nanoseconds",     "_Z7softmax11nanoseconds",
		"_Z4norm11nanoseconds",	 "_Z4loss11nanoseconds",     "_Z8gradient11nanoseconds",
		"_Z4adam11nanoseconds",	 "_Z8accuracy11nanoseconds",
	};
	CUmodule module;

	OK(cudaMalloc(&device, sizeof(batch)));
	OK(cuModuleLoadData(&module, ""));
	for (int i = 0; i < KERNEL_COUNT; i++)
		OK(cuModuleGetFunction(&kernels[i], module, names[i]));
	for (int i = 0; i < STEPS; i++) {
		OK(cudaEventCreate(&starts[i]));
		OK(cudaEventCreate(&stops[i]));
	}
}

static void train(void)
{
	const bool has_helper = has("autograd");
	pthread_t helper;

	OK(pthread_barrier_init(&turn, NULL, 2));
	OK(has_helper && pthread_create(&helper, NULL, autograd, NULL));
	for (step = 0; step < STEPS; step++) {
		train_step();
		if (has("evaluate") && step % 10 == 9)
			evaluate();
	}
	OK(has_helper && pthread_join(helper, NULL));
	if (!has("ahead"))
		return;
	OK(cudaDeviceSynchronize());
	for (int i = 0; i < STEPS; i++)
		read_timer(i);
}

int main(int count, char **words)
{
	uint32_t random = count;

	options = words + 1;
	set_up();
	for (int i = 0; has("random") && i < 3000; i++) {
		random = random * 1664525 + 1013904223;
		launch((random >> 24) % KERNEL_COUNT);
	}
	if (!has("random"))
		train();
	gate_wait();
	return 0;
}
