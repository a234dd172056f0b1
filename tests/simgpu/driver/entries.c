/* The exported functions: each takes the lock, runs its body, then waits if the body said so. */
#include <errno.h>
#include <pthread.h>
#include <time.h>

#include "model.h"
#include "truth.h"

#define SECOND 1000000000LL

__thread struct caller caller;
static pthread_mutex_t lock = PTHREAD_MUTEX_INITIALIZER;
__attribute__((used)) static volatile int unloaded;

__attribute__((destructor)) static void unload(void)
{
	unloaded = 0x5151;
}

static int64_t now(void)
{
	struct timespec time;

	clock_gettime(CLOCK_MONOTONIC, &time);
	return time.tv_sec * SECOND + time.tv_nsec;
}

static void enter(struct truth_counter *counter, bool per_thread)
{
	truth_count(counter);
	pthread_mutex_lock(&lock);
	caller = (struct caller){ .per_thread = per_thread, .now = now() };
}

static CUresult leave(CUresult result)
{
	struct timespec until = { caller.wait_until / SECOND, caller.wait_until % SECOND };

	pthread_mutex_unlock(&lock);
	if (caller.wait_until <= caller.now)
		return result;
	if (caller.sleeps)
		while (clock_nanosleep(CLOCK_MONOTONIC, TIMER_ABSTIME, &until, NULL) == EINTR)
			;
	while (now() < caller.wait_until)
		;
	return result;
}

/*
 * Begins as driver 595's functions do, with a ten-byte compare and a conditional jump: a tracer
 * that probes the first instruction pays for a single step here, as it would there.
 */
/* clang-format off */
#define ENTRY(symbol, body, per_thread, parameters, arguments)                  \
	__asm__(".pushsection .text\n"                                          \
		".p2align 4\n"                                                  \
		".globl " #symbol "\n"                                          \
		".type " #symbol ", @function\n"                                \
		#symbol ":\n"                                                   \
		"	cmpl $0x5151, unloaded(%rip)\n"                         \
		"	je 1f\n"                                                \
		"	jmp enter_" #symbol "\n"                                \
		"1:	movl $4, %eax\n"                                        \
		"	ret\n"                                                  \
		".size " #symbol ", . - " #symbol "\n"                          \
		".popsection");                                                 \
	__attribute__((used)) static CUresult enter_##symbol parameters         \
	{                                                                       \
		static struct truth_counter counter = { .name = #symbol };      \
									        \
		enter(&counter, per_thread);                                    \
		return leave(body arguments);                                   \
	}
/* clang-format on */

#define CALL(name, parameters, arguments) ENTRY(name, sim_##name, false, parameters, arguments)
#define PAIR(name, suffix, parameters, arguments) \
	CALL(name, parameters, arguments)         \
	ENTRY(name##suffix, sim_##name, true, parameters, arguments)
#include "driver_calls.h"
