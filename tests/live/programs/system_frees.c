/*
 * system_frees THREADS CALLS: prints its pid, and at the end of standard input each thread frees
 * THREAD << 32 | 1, 2, ... CALLS. Every call goes through the runtime into the driver.
 */
#include <pthread.h>
#include <stdint.h>
#include <stdio.h>
#include <stdlib.h>
#include <unistd.h>

#include "simgpu.h"

#define THREADS_MAX 16

static uint64_t calls;

static void *free_all(void *thread)
{
	for (uint64_t i = 1; i <= calls; i++)
		cudaFree((void *)((uintptr_t)thread << 32 | i));
	return NULL;
}

int main(int argc, char **argv)
{
	const uintptr_t count = argc == 3 ? strtoul(argv[1], NULL, 10) : 0;
	pthread_t threads[THREADS_MAX];

	if (!count || count > THREADS_MAX)
		return EXIT_FAILURE;
	calls = strtoull(argv[2], NULL, 10);
	dprintf(STDOUT_FILENO, "%d\n", getpid());
	while (getchar() != EOF)
		continue;
	for (uintptr_t i = 0; i < count; i++)
		if (pthread_create(&threads[i], NULL, free_all, (void *)i))
			return EXIT_FAILURE;
	for (uintptr_t i = 0; i < count; i++)
		pthread_join(threads[i], NULL);
	return EXIT_SUCCESS;
}
