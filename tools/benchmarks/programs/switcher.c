/*
 * switcher LIBCUDA: for each number on its input, makes a CUDA call and then prints the CPU time
 * of a context switch and of a thread's life, as the mean of about that many.
 */
#include <dlfcn.h>
#include <err.h>
#include <pthread.h>
#include <sched.h>
#include <stdint.h>
#include <stdio.h>
#include <stdlib.h>
#include <time.h>
#include <unistd.h>

#define SWITCHES_A_THREAD 20

static int there[2], back[2];

static double cpu_ns(void)
{
	struct timespec now;

	clock_gettime(CLOCK_PROCESS_CPUTIME_ID, &now);
	return (double)now.tv_sec * 1e9 + (double)now.tv_nsec;
}

static void *echo(void *unused)
{
	char byte;

	while (read(there[0], &byte, 1) == 1 && write(back[1], &byte, 1) == 1)
		;
	return unused;
}

static void *nothing(void *unused)
{
	return unused;
}

static double switch_ns(long count)
{
	const double began_ns = cpu_ns();
	char byte = 0;

	for (long i = 0; i < count; i++)
		if (write(there[1], &byte, 1) != 1 || read(back[0], &byte, 1) != 1)
			err(1, "pipe");
	return (cpu_ns() - began_ns) / 2 / (double)count;
}

static double thread_ns(long count)
{
	const double began_ns = cpu_ns();
	pthread_t thread;

	for (long i = 0; i < count; i++)
		if (pthread_create(&thread, NULL, nothing, NULL) || pthread_join(thread, NULL))
			errx(1, "no thread");
	return (cpu_ns() - began_ns) / (double)count;
}

int main(int argc, char **argv)
{
	void *library = argc == 2 ? dlopen(argv[1], RTLD_NOW) : NULL;
	int (*call)(uint64_t) = library ? dlsym(library, "cuMemFree_v2") : NULL;
	pthread_t partner;
	cpu_set_t one;
	char line[32];

	CPU_ZERO(&one);
	CPU_SET(sched_getcpu(), &one);
	if (!call || sched_setaffinity(0, sizeof(one), &one) || pipe(there) || pipe(back) ||
	    pthread_create(&partner, NULL, echo, NULL))
		errx(1, "usage: switcher LIBCUDA");
	while (fgets(line, sizeof(line), stdin)) {
		const long count = strtol(line, NULL, 10);

		call(0);
		printf("{\"switch\": %f, ", switch_ns(count));
		printf("\"thread\": %f}\n", thread_ns(count / SWITCHES_A_THREAD + 1));
		fflush(stdout);
	}
	return 0;
}
