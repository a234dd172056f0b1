/* Marks its loop with USDT probes. With -DSEMAPHORES it skips those that nobody listens to. */
#ifdef SEMAPHORES
#define _SDT_HAS_SEMAPHORES 1
#define SEMAPHORE(name) \
	volatile unsigned short game_##name##_semaphore __attribute__((section(".probes")))
#define IS_WANTED(name) game_##name##_semaphore
SEMAPHORE(tick);
SEMAPHORE(draw_begin);
SEMAPHORE(draw_end);
#else
#define IS_WANTED(name) 1
#endif

#include <sys/sdt.h>

#include "gate.h"

int main(void)
{
	gate_wait();
	for (int i = 0; i < 10; i++) {
		if (IS_WANTED(tick))
			DTRACE_PROBE(game, tick);
		if (IS_WANTED(draw_begin))
			DTRACE_PROBE(game, draw_begin);
		if (IS_WANTED(draw_end))
			DTRACE_PROBE(game, draw_end);
	}
	return 0;
}
