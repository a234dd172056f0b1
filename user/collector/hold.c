#include "collector/hold.h"

#include <errno.h>
#include <fcntl.h>
#include <poll.h>
#include <signal.h>
#include <sys/prctl.h>
#include <sys/wait.h>
#include <unistd.h>

#include "base/clock.h"
#include "discover/process.h"

#define HOLD_MAX_NS SECOND
#define CHECK_EVERY_MS 100
#define SIGNAL_DELAY_MAX_NS (20 * MILLISECOND)

struct hold_guardian {
	struct programs *programs;
	pid_t pid;
	int lifeline;
};

/* The kernel sends the stop from an interrupt, and a continue that overtook it would be lost. */
static void stop_await(pid_t pid, int64_t held_ns)
{
	struct process_status status;

	while (clock_now() < held_ns + SIGNAL_DELAY_MAX_NS && !process_status_read(pid, &status) &&
	       status.state != 'T' && !status.stop_pending)
		clock_sleep(50 * MICROSECOND);
}

void hold_release(struct process_slot *slot)
{
	uint64_t held_ns = __atomic_load_n(&slot->held_ns, __ATOMIC_SEQ_CST);
	uint64_t released_ns;

	if (!held_ns)
		return;
	stop_await((pid_t)slot->pid, (int64_t)held_ns);
	released_ns = clock_now();
	if (slot->state == SLOT_LIVE)
		kill((pid_t)slot->pid, SIGCONT);
	/* It is cleared last, for the guardian. A later hold stands, but may have been undone. */
	if (!__atomic_compare_exchange_n(&slot->held_ns, &(__u64){ held_ns }, 0, false,
					 __ATOMIC_SEQ_CST, __ATOMIC_SEQ_CST))
		held_ns = slot->held_ns;
	if (slot->changes != slot->changes_handled && held_ns && held_ns < released_ns)
		__atomic_compare_exchange_n(&slot->unheld_ns, &(__u64){ 0 }, held_ns, false,
					    __ATOMIC_SEQ_CST, __ATOMIC_SEQ_CST);
}

static void release_older(struct programs *programs, int64_t time_ns)
{
	for (uint32_t i = 0; i < programs_slots_used(programs); i++) {
		struct process_slot *slot = &programs->slots[i];
		const int64_t held_ns = (int64_t)slot->held_ns;

		if (held_ns && held_ns < time_ns) {
			programs->switches->holding = 0;
			hold_release(slot);
		}
	}
}

static void __attribute__((noreturn)) guardian_run(struct programs *programs, int lifeline)
{
	struct pollfd tracer = { .fd = STDIN_FILENO, .events = POLLIN };

	/* Out of reach of what is aimed at the tracer, by its group or its name. */
	setsid();
	prctl(PR_SET_NAME, "hold-guardian");
	dup2(lifeline, STDIN_FILENO);
	closefrom(STDOUT_FILENO);
	while (poll(&tracer, 1, CHECK_EVERY_MS) <= 0)
		release_older(programs, clock_now() - HOLD_MAX_NS);
	__atomic_store_n(&programs->switches->holding, 0, __ATOMIC_SEQ_CST);
	release_older(programs, INT64_MAX);
	/* A program that had just read the switch may still be about to stop someone. */
	clock_sleep(SIGNAL_DELAY_MAX_NS);
	release_older(programs, INT64_MAX);
	_exit(0);
}

int hold_guardian_new(struct programs *programs, struct hold_guardian **result)
{
	struct hold_guardian *guardian = malloc(sizeof(*guardian));
	int ends[2], error;

	if (!guardian || pipe2(ends, O_CLOEXEC)) {
		free(guardian);
		return -errno;
	}
	*guardian = (struct hold_guardian){ programs, fork(), ends[1] };
	if (!guardian->pid)
		guardian_run(programs, ends[0]);
	error = guardian->pid < 0 ? -errno : 0;
	close(ends[0]);
	if (error) {
		hold_guardian_free(guardian);
		return error;
	}
	programs->switches->holding = 1;
	*result = guardian;
	return 0;
}

void hold_guardian_free(struct hold_guardian *guardian)
{
	if (!guardian)
		return;
	guardian->programs->switches->holding = 0;
	release_older(guardian->programs, INT64_MAX);
	close(guardian->lifeline);
	if (guardian->pid > 0)
		waitpid(guardian->pid, NULL, 0);
	free(guardian);
}
