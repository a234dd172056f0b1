#include "base/interrupt.h"

#include <signal.h>
#include <sys/signalfd.h>

#include "base/log.h"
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

int interrupt_descriptor(int also)
{
	struct sigaction hang_up;
	sigset_t set;
	int descriptor;

	sigemptyset(&set);
	sigaddset(&set, SIGINT);
	sigaddset(&set, SIGTERM);
	sigaddset(&set, SIGUSR1);
	if (sigaction(SIGHUP, NULL, &hang_up) || hang_up.sa_handler != SIG_IGN)
		sigaddset(&set, SIGHUP);
	descriptor = signalfd(-1, &set, SFD_NONBLOCK | SFD_CLOEXEC);
	if (descriptor < 0)
		return log_errno("cannot wait for signals");
	sigaddset(&set, also);
	sigprocmask(SIG_BLOCK, &set, NULL);
	return descriptor;
}
