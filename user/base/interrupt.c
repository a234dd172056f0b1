#include "base/interrupt.h"

#include <signal.h>

#include "base/vector.h"

static volatile sig_atomic_t interrupted;

static void interrupt_note(int number)
{
	interrupted = number;
}

void interrupt_catch(void)
{
	static const int numbers[] = { SIGINT, SIGTERM, SIGHUP };
	const struct sigaction action = { .sa_handler = interrupt_note };
	sigset_t set;

	sigemptyset(&set);
	for (size_t i = 0; i < ARRAY_SIZE(numbers); i++) {
		sigaction(numbers[i], &action, NULL);
		sigaddset(&set, numbers[i]);
	}
	sigprocmask(SIG_UNBLOCK, &set, NULL);
	interrupted = 0;
}

bool interrupt_came(void)
{
	return interrupted;
}
