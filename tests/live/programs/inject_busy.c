/*
 * Allocates, loads libraries, forks, takes signals, sleeps and calls CUDA in a thread each, until
 * its input ends. It checks every result, and prints the same whatever the timing.
 */
#include <dlfcn.h>
#include <errno.h>
#include <poll.h>
#include <pthread.h>
#include <semaphore.h>
#include <signal.h>
#include <stdatomic.h>
#include <stdbool.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/epoll.h>
#include <sys/wait.h>
#include <unistd.h>

#include "../../../user/base/clock.h"
#include "simgpu.h"

#define CHECK(condition)                                                \
	do {                                                            \
		if (!(condition)) {                                     \
			printf("line %d: errno %d\n", __LINE__, errno); \
			exit(1);                                        \
		}                                                       \
	} while (0)

static atomic_bool ending, allocating;
static sem_t handled;
static __thread bool takes_signals;
static pthread_t allocator;

static void allocate(void)
{
	static unsigned char *blocks[64];
	static unsigned int seed;

	allocating = takes_signals = true;
	for (int i = 0; i < 64; i++) {
		const size_t size = 1 + rand_r(&seed) % (i ? 3000 : 300000);

		CHECK(!blocks[i] || blocks[i][0] == i);
		free(blocks[i]);
		blocks[i] = memset(malloc(size), i, size);
	}
	free(malloc(1 << 20));
}

/* It sleeps, often on top of malloc: a thread borrowed here would deadlock. */
static void on_signal(int number)
{
	const int saved = errno;

	(void)number;
	if (!takes_signals)
		_exit(3);
	poll(NULL, 0, 1);
	sem_post(&handled);
	errno = saved;
}

static void send_signal(void)
{
	CHECK(!pthread_kill(allocator, SIGUSR1));
	CHECK(!sem_wait(&handled));
	CHECK(!usleep(100));
}

static void load(void)
{
	void *library = dlopen("libm.so.6", RTLD_NOW);
	double (*root)(double) = library ? dlsym(library, "sqrt") : NULL;

	CHECK(root && root(49) == 7);
	dlclose(library);
}

/* The program keeps its own loading and forking apart, as it must; ours it cannot know of. */
static void load_and_fork(void)
{
	pid_t child;
	int status;

	load();
	child = fork();
	if (!child) {
		load();
		_exit(7);
	}
	CHECK(waitpid(child, &status, 0) == child && status == 7 << 8);
	CHECK(!usleep(300));
}

static void sleep_in_turns(void)
{
	const int64_t start = clock_now();
	const int events = epoll_create1(EPOLL_CLOEXEC);
	struct epoll_event event;

	errno = EDOM;
	CHECK(!usleep(1000) && !poll(NULL, 0, 1) && !epoll_wait(events, &event, 1, 1));
	CHECK(!select(0, NULL, NULL, NULL, &(struct timeval){ 0, 1000 }));
	CHECK(errno == EDOM && clock_now() - start >= 4 * MILLISECOND);
	close(events);
}

static void use_cuda(void)
{
	void *memory;

	CHECK(!cudaMalloc(&memory, 64) && !cudaMemset(memory, 0, 64) && !cudaFree(memory));
	CHECK(!usleep(2000));
}

static void *repeat(void *job)
{
	while (!ending || job == allocate)
		((void (*)(void))job)();
	return NULL;
}

int main(void)
{
	void *jobs[] = { send_signal, load_and_fork, sleep_in_turns, use_cuda };
	const size_t count = sizeof(jobs) / sizeof(*jobs), shift = getpid();
	pthread_t threads[sizeof(jobs) / sizeof(*jobs)];
	char byte;

	use_cuda();
	sem_init(&handled, 0, 0);
	sigaction(SIGUSR1, &(struct sigaction){ .sa_handler = on_signal }, NULL);
	pthread_create(&allocator, NULL, repeat, allocate);
	while (!allocating)
		usleep(100);
	/* The newest thread is tried first. */
	for (size_t i = 0; i < count; i++)
		pthread_create(&threads[i], NULL, repeat, jobs[(i + shift) % count]);
	puts("ready");
	fflush(stdout);
	CHECK(read(STDIN_FILENO, &byte, 1) == 0);
	ending = true;
	for (size_t i = 0; i < count; i++)
		pthread_join(threads[i], NULL);
	CHECK(sem_trywait(&handled));
	puts("done");
	return 0;
}
