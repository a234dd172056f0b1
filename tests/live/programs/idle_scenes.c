/*
 * idle_scenes SCENE faulty|healthy: a loop with one fault planted, or its healthy twin. All
 * begin with the same slow start-up. A comment names the line at which each fault must be placed.
 */
#include <err.h>
#include <pthread.h>
#include <sched.h>
#include <stdbool.h>
#include <stdint.h>
#include <string.h>
#include <time.h>

#include "simgpu.h"

#define MICROSECOND 1000LL
#define MILLISECOND 1000000LL
#define BATCH_BYTES (20 << 20)
#define HOGS 5

#define OK(call) ((call) == 0 ? (void)0 : errx(1, "%s failed", #call))
#define LAUNCH(nanos)                                                     \
	OK(cudaLaunchKernel(kernel, (dim3){ 1, 1, 1 }, (dim3){ 1, 1, 1 }, \
			    (void *[]){ &(int64_t){ nanos } }, 0, stream))
/* Works, on the line where it stands, until the thread has had that much of a CPU. */
#define WORK(nanos)                                                             \
	for (const int64_t until_ = cpu_time() + (nanos); cpu_time() < until_;) \
		for (volatile int i_ = 0; i_ < 50000; i_++)                     \
	continue
#define FUNCTION static __attribute__((noinline))

static cudaKernel_t kernel;
static cudaStream_t stream, copy_stream;
static void *device, *pinned;

static int64_t cpu_time(void)
{
	struct timespec now;

	clock_gettime(CLOCK_THREAD_CPUTIME_ID, &now);
	return now.tv_sec * 1000 * MILLISECOND + now.tv_nsec;
}

FUNCTION void start_up(void)
{
	cudaLibrary_t library;

	OK(cudaLibraryLoadData(&library, "", NULL, NULL, 0, NULL, NULL, 0));
	OK(cudaLibraryGetKernel(&kernel, library, "_Z4step11nanoseconds"));
	OK(cudaStreamCreateWithFlags(&stream, 1));
	OK(cudaStreamCreateWithFlags(&copy_stream, 1));
	OK(cudaMalloc(&device, BATCH_BYTES));
	OK(cudaMallocHost(&pinned, BATCH_BYTES));
	LAUNCH(MICROSECOND);
	OK(cudaStreamSynchronize(stream));
	for (int i = 0; i < 200; i++) {
		void *weights;

		OK(cudaMalloc(&weights, 1 << 20));
		OK(cudaMemcpy(weights, pinned, i % 2 ? 1 << 20 : 64, cudaMemcpyHostToDevice));
		OK(cudaFree(weights));
	}
	OK(cudaStreamSynchronize(NULL));
	WORK(50 * MILLISECOND);
}

FUNCTION void prepare_batch(void)
{
	WORK(8 * MILLISECOND); /* at: starved, cpu */
}

/* The twins never wait until their loops are over, so a busy machine does not starve them. */
FUNCTION void starved(bool faulty)
{
	for (int step = 0; step < 24; step++) {
		prepare_batch();
		LAUNCH((faulty ? 4 : 14) * MILLISECOND);
		if (faulty)
			OK(cudaStreamSynchronize(stream));
	}
}

FUNCTION void read_loss(void)
{
	OK(cudaMemcpyAsync(pinned, device, 4, cudaMemcpyDeviceToHost, stream));
	OK(cudaStreamSynchronize(stream)); /* at: sync */
}

FUNCTION void hidden_sync(bool faulty)
{
	for (int step = 1; step <= 80; step++) {
		LAUNCH(3 * MILLISECOND);
		if (faulty || step % 40 == 0)
			read_loss();
		WORK(MILLISECOND);
	}
}

FUNCTION void upload_batch(void)
{
	OK(cudaMemcpy(device, pinned, BATCH_BYTES, cudaMemcpyHostToDevice)); /* at: blocking */
}

FUNCTION void blocking_copies(bool faulty)
{
	for (int step = 0; step < 40; step++) {
		if (faulty)
			upload_batch();
		else
			OK(cudaMemcpyAsync(device, pinned, BATCH_BYTES, cudaMemcpyHostToDevice,
					   copy_stream));
		LAUNCH(3 * MILLISECOND);
		if (faulty)
			OK(cudaStreamSynchronize(stream));
	}
}

FUNCTION void upload_rows(int rows, size_t size)
{
	const enum cudaMemcpyKind up = cudaMemcpyHostToDevice;

	for (int row = 0; row < rows; row++)
		OK(cudaMemcpyAsync(device, pinned, size, up, stream)); /* at: tiny */
}

FUNCTION void tiny_copies(bool faulty)
{
	for (int step = 0; step < 60; step++) {
		upload_rows(faulty ? 600 : 1, faulty ? 64 : 600 * 64);
		LAUNCH(2 * MILLISECOND);
		if (faulty)
			OK(cudaStreamSynchronize(stream));
	}
}

FUNCTION void use_scratch(void)
{
	void *scratch;

	OK(cudaMalloc(&scratch, 1 << 20));
	LAUNCH(3 * MILLISECOND);
	OK(cudaFree(scratch)); /* at: allocation */
}

FUNCTION void allocation(bool faulty)
{
	for (int step = 0; step < 50; step++) {
		if (faulty)
			use_scratch();
		else
			LAUNCH(3 * MILLISECOND);
		WORK(MILLISECOND);
	}
}

FUNCTION void run_layers(int layers, int64_t nanos)
{
	for (int layer = 0; layer < layers; layer++)
		LAUNCH(nanos); /* at: launches */
}

FUNCTION void launches(bool faulty)
{
	for (int step = 0; step < 50; step++) {
		run_layers(faulty ? 800 : 8, faulty ? 100 : 400 * MICROSECOND);
		if (faulty)
			OK(cudaStreamSynchronize(stream));
	}
}

static void *hog(void *unused)
{
	for (;;)
		WORK(MILLISECOND);
	return unused;
}

FUNCTION void crowded(bool faulty)
{
	pthread_t thread;
	cpu_set_t cpus;

	CPU_ZERO(&cpus);
	CPU_SET(sched_getcpu(), &cpus);
	if (faulty)
		OK(sched_setaffinity(0, sizeof(cpus), &cpus));
	for (int i = 0; faulty && i < HOGS; i++)
		OK(pthread_create(&thread, NULL, hog, NULL));
	for (int step = 0; step < 14; step++) {
		LAUNCH(14 * MILLISECOND);
		prepare_batch();
		if (faulty)
			OK(cudaStreamSynchronize(stream));
	}
}

int main(int argc, char **argv)
{
	static const struct {
		const char *name;
		void (*play)(bool faulty);
	} scenes[] = {
		{ "starved", starved },
		{ "sync", hidden_sync },
		{ "blocking", blocking_copies },
		{ "tiny", tiny_copies },
		{ "allocation", allocation },
		{ "launches", launches },
		{ "cpu", crowded },
	};

	for (size_t i = 0; argc == 3 && i < sizeof(scenes) / sizeof(scenes[0]); i++) {
		if (strcmp(argv[1], scenes[i].name) != 0)
			continue;
		start_up();
		scenes[i].play(strcmp(argv[2], "faulty") == 0);
		OK(cudaStreamSynchronize(stream));
		return 0;
	}
	errx(2, "usage: idle_scenes SCENE faulty|healthy");
}
