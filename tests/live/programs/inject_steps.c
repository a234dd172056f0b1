/*
 * Preloaded into a tracer. INJECT_STEP="STEP SIGNAL PID DELAY_US" sends a signal before that
 * ptrace request; pid 0 is the tracer, which gets it after the delay. At its exit, prints the
 * number of requests and the longest time that a thread was held.
 */
#include <signal.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/param.h>
#include <sys/syscall.h>
#include <unistd.h>

#include <linux/ptrace.h>

#include "../../../user/base/clock.h"

static long steps;
static int64_t interrupted_at, longest;

static void interfere(void)
{
	char *at = getenv("INJECT_STEP");
	struct sigevent event = { .sigev_notify = SIGEV_SIGNAL };
	struct itimerspec delay = {};
	timer_t timer;
	pid_t pid;

	if (!at || strtol(at, &at, 10) != steps)
		return;
	event.sigev_signo = strtol(at, &at, 10);
	pid = strtol(at, &at, 10);
	delay.it_value.tv_nsec = strtol(at, &at, 10) * MICROSECOND;
	if (!delay.it_value.tv_nsec)
		kill(pid ?: getpid(), event.sigev_signo);
	else if (timer_create(CLOCK_MONOTONIC, &event, &timer) ||
		 timer_settime(timer, 0, &delay, NULL))
		abort();
}

long ptrace(int request, pid_t tid, void *address, void *data)
{
	steps++;
	interfere();
	if (request == PTRACE_SEIZE)
		interrupted_at = 0;
	if (request == PTRACE_INTERRUPT && !interrupted_at)
		interrupted_at = clock_now();
	if (request == PTRACE_DETACH && interrupted_at)
		longest = MAX(longest, clock_now() - interrupted_at);
	return syscall(SYS_ptrace, request, tid, address, data);
}

__attribute__((destructor)) static void report(void)
{
	printf("steps %ld borrowed_us %lld\n", steps, longest / MICROSECOND);
}
