#include "inject/borrow.h"

#include <errno.h>
#include <pthread.h>
#include <signal.h>
#include <sys/ptrace.h>
#include <sys/wait.h>

#include "base/clock.h"
#include "inject/safe_point.h"

#define PATIENCE SECOND
#define POLL_INTERVAL (20 * MICROSECOND)

#define STOP_SYSTEM_CALL (SIGTRAP | 0x80)
#define STOP_INTERRUPT (SIGTRAP | PTRACE_EVENT_STOP << 8)

#define SIGNAL_BIT(number) (1ULL << ((number)-1))
/* setuid() waits for every thread to handle this, and holds a lock of pthread_create(). */
#define SIGSETXID 33
#define SIGNALS_LEFT_ALONE                                                                       \
	(SIGNAL_BIT(SIGSETXID) | SIGNAL_BIT(SIGSEGV) | SIGNAL_BIT(SIGBUS) | SIGNAL_BIT(SIGILL) | \
	 SIGNAL_BIT(SIGFPE) | SIGNAL_BIT(SIGTRAP) | SIGNAL_BIT(SIGSYS))

struct borrowed {
	pid_t tid;
	const struct libraries *libraries;
	borrow_job *job;
	void *argument;
	int result;
	int64_t deadline;
	int stop;
	bool diverted;
	bool adrift; /* it runs our code, and we have stopped following */
	struct context context;
};

/* WNOWAIT leaves a signal with the thread: once collected, our death would lose it. */
static int wait_for_stop(struct borrowed *thread)
{
	const int flags = WSTOPPED | WEXITED | WNOHANG | WNOWAIT | __WALL | __WNOTHREAD;

	for (;;) {
		siginfo_t event = {};

		if (waitid(P_PID, thread->tid, &event, flags))
			return -ESRCH;
		if (event.si_pid) {
			thread->stop = event.si_status;
			return event.si_code == CLD_TRAPPED ? 0 : -ESRCH;
		}
		if (clock_now() > thread->deadline)
			return -ETIMEDOUT;
		clock_sleep(POLL_INTERVAL);
	}
}

/* Passes on the signal, if the thread has stopped for one. */
static int resume(const struct borrowed *thread, enum __ptrace_request request)
{
	const long signal = thread->stop < NSIG ? thread->stop : 0;

	return ptrace(request, thread->tid, 0, signal) ? -errno : 0;
}

static int follow(struct borrowed *thread, long *result)
{
	const uint64_t gadget = thread->libraries->gadgets[GADGET_SYSTEM_CALL];

	for (;;) {
		struct __ptrace_syscall_info call = {};
		const int error = resume(thread, PTRACE_SYSCALL) ?: wait_for_stop(thread);

		if (error)
			return error;
		if (thread->stop != STOP_SYSTEM_CALL)
			continue;
		if (ptrace(PTRACE_GET_SYSCALL_INFO, thread->tid, sizeof(call), &call) < 0)
			return -errno;
		if (call.op == PTRACE_SYSCALL_INFO_EXIT &&
		    context_is_back(&thread->context, gadget, call.instruction_pointer,
				    call.stack_pointer)) {
			*result = call.exit.rval;
			return 0;
		}
	}
}

/* The frame, then the registers that lead to it, then the mask that only it would undo. */
static int run(struct borrowed *thread, uint64_t code, const struct system_call *call, long *result)
{
	const uint64_t mask = thread->context.signal_mask | ~SIGNALS_LEFT_ALONE;
	int error = thread->diverted ? 0 : context_write_frame(&thread->context, thread->libraries);

	error = error ?: context_divert(&thread->context, code, call);
	if (error)
		return error;
	thread->diverted = true;
	error = ptrace(PTRACE_SETSIGMASK, thread->tid, sizeof(mask), &mask) ? -errno : 0;
	error = error ?: follow(thread, result);
	thread->adrift = error;
	return error;
}

int borrowed_system_call(struct borrowed *thread, const struct system_call *call, long *result)
{
	return run(thread, thread->libraries->gadgets[GADGET_SYSTEM_CALL], call, result);
}

int borrowed_run(struct borrowed *thread, uint64_t code, uint64_t argument)
{
	long unused;

	return run(thread, code, &(struct system_call){ .arguments = { argument } }, &unused);
}

/*
 * Better than the frame: a timeout keeps its deadline, and a signal that came meanwhile
 * interrupts the call as it would have.
 */
static void give_back(struct borrowed *thread)
{
	if (!ptrace(PTRACE_INTERRUPT, thread->tid, 0, 0) && !resume(thread, PTRACE_CONT) &&
	    !wait_for_stop(thread) && thread->stop >> 8 == PTRACE_EVENT_STOP)
		context_restore(&thread->context);
}

static int stop_at_safe_point(struct borrowed *thread)
{
	const pid_t tid = thread->tid;

	/* Look at the last moment: not every call hides a stop from the program. */
	if (libraries_are_changing(thread->libraries, tid) || !safe_point_is_likely(tid) ||
	    ptrace(PTRACE_INTERRUPT, tid, 0, 0) || wait_for_stop(thread) ||
	    thread->stop != STOP_INTERRUPT || context_save(&thread->context, tid))
		return -EAGAIN;
	context_hide_interruption(&thread->context);
	if (!safe_point_is_reached(&thread->context) ||
	    !libraries_are_current(thread->libraries, tid) ||
	    libraries_are_changing(thread->libraries, tid))
		return -EAGAIN;
	return 0;
}

/* Only a stopped thread can be detached, but the end of this thread releases any. */
static void *borrow_main(void *argument)
{
	struct borrowed *thread = argument;

	/* The program's thread waits whenever we do. Without the privilege it only waits longer. */
	pthread_setschedparam(pthread_self(), SCHED_FIFO, &(struct sched_param){ 1 });
	thread->deadline = clock_now() + PATIENCE;
	if (ptrace(PTRACE_SEIZE, thread->tid, 0, PTRACE_O_TRACESYSGOOD)) {
		thread->result = errno == ESRCH ? -EAGAIN : -EPERM;
		return NULL;
	}
	thread->result = stop_at_safe_point(thread) ?: thread->job(thread, thread->argument);
	if (thread->diverted && !thread->adrift)
		give_back(thread);
	thread->deadline = 0;
	if (!wait_for_stop(thread))
		resume(thread, PTRACE_DETACH);
	return NULL;
}

int borrow_thread(pid_t tid, const struct libraries *libraries, borrow_job *job, void *argument)
{
	struct borrowed thread = {
		.tid = tid, .libraries = libraries, .job = job, .argument = argument
	};
	pthread_t tracer;
	const int error = pthread_create(&tracer, NULL, borrow_main, &thread);

	if (error)
		return -ENOMEM;
	pthread_join(tracer, NULL);
	return thread.result;
}
