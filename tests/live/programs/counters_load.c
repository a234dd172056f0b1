/*
 * After one CUDA call and a line of input, uses the CPU and touches pages: in threads that stay,
 * and in threads that come and go. Prints its own account, and waits for the end of its input.
 */
#include <err.h>
#include <pthread.h>
#include <stdint.h>
#include <stdio.h>
#include <sys/mman.h>
#include <sys/resource.h>
#include <time.h>
#include <unistd.h>

#define STAYING 8
#define PASSING 40
#define PAGES 100
#define SPIN_NS 2000000

int cuMemFree_v2(uint64_t pointer);

static pthread_barrier_t barrier;

static int64_t cpu_ns(clockid_t clock)
{
	struct timespec now;

	clock_gettime(clock, &now);
	return now.tv_sec * 1000000000LL + now.tv_nsec;
}

static void *work(void *unused)
{
	const size_t size = (size_t)PAGES * getpagesize();
	char *pages = mmap(NULL, size, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
	const int64_t end_ns = cpu_ns(CLOCK_THREAD_CPUTIME_ID) + SPIN_NS;

	for (size_t at = 0; at < size; at += getpagesize())
		pages[at] = 1;
	munmap(pages, size);
	while (cpu_ns(CLOCK_THREAD_CPUTIME_ID) < end_ns)
		;
	return unused;
}

static void *stay(void *unused)
{
	pthread_t child;

	pthread_barrier_wait(&barrier);
	work(NULL);
	for (int i = 0; i < PASSING / STAYING; i++)
		if (pthread_create(&child, NULL, work, NULL) || pthread_join(child, NULL))
			errx(1, "no thread");
	return unused;
}

int main(void)
{
	pthread_t threads[STAYING];
	struct rusage before, after;
	int64_t began_ns;

	pthread_barrier_init(&barrier, NULL, STAYING + 1);
	for (int i = 0; i < STAYING; i++)
		if (pthread_create(&threads[i], NULL, stay, NULL))
			errx(1, "no thread");
	puts("ready");
	fflush(stdout);
	getchar();
	cuMemFree_v2(0);
	puts("called");
	fflush(stdout);
	getchar();
	getrusage(RUSAGE_SELF, &before);
	began_ns = cpu_ns(CLOCK_PROCESS_CPUTIME_ID);
	pthread_barrier_wait(&barrier);
	for (int i = 0; i < STAYING; i++)
		pthread_join(threads[i], NULL);
	getrusage(RUSAGE_SELF, &after);
	printf("%lld %ld %ld\n", (long long)(cpu_ns(CLOCK_PROCESS_CPUTIME_ID) - began_ns),
	       after.ru_minflt - before.ru_minflt,
	       after.ru_nvcsw + after.ru_nivcsw - before.ru_nvcsw - before.ru_nivcsw);
	fflush(stdout);
	return getchar() != EOF;
}
