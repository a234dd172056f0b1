#include "base/demangle.h"

#include <libiberty/demangle.h>
#include <signal.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/resource.h>
#include <sys/socket.h>
#include <sys/time.h>
#include <sys/wait.h>
#include <unistd.h>

#include "base/privileges.h"

#define DEMANGLED_MAX (1 << 20)
#define FAILURES_MAX 8
#define NAME_MICROSECONDS_MAX 250000
/* All names together may cost this much, and more in step with their length. Later ones stay. */
#define GROWTH_AT_FIRST (128 << 20)
#define GROWTH_PER_BYTE 12
#define NAME_COST 1024 /* asking the child at all, in bytes of growth */
#define NOBODY 65534

struct demangler {
	pid_t child;
	FILE *channel;
	int failures;
	int64_t spent;
};

/* Names travel both ways as zero-terminated strings. */
static int channel_send(FILE *channel, const char *text)
{
	const ssize_t size = (ssize_t)strlen(text) + 1;

	return send(fileno(channel), text, size, MSG_NOSIGNAL) == size ? 0 : -1;
}

static char *channel_receive(FILE *channel)
{
	char *text = NULL;
	size_t capacity = 0;
	const ssize_t size = getdelim(&text, &capacity, 0, channel);

	if (size > 0 && !text[size - 1])
		return text;
	free(text);
	return NULL;
}

static void __attribute__((noreturn)) child_serve(int descriptor)
{
	const struct itimerval limit = { .it_value.tv_usec = NAME_MICROSECONDS_MAX };
	FILE *channel = fdopen(descriptor, "r");
	char *name;

	if (!channel || setrlimit(RLIMIT_CORE, &(struct rlimit){}))
		_exit(1);
	/* Root in a user namespace may have no other id to take. */
	if (!geteuid() && !setgid(NOBODY) && setuid(NOBODY))
		_exit(1);
	privileges_drop();
	while ((name = channel_receive(channel))) {
		char *plain;

		setitimer(ITIMER_VIRTUAL, &limit, NULL);
		plain = cplus_demangle_v3(name, DMGL_PARAMS | DMGL_ANSI | DMGL_NO_RECURSE_LIMIT);
		if ((plain && strlen(plain) > DEMANGLED_MAX) ||
		    channel_send(channel, plain ?: name))
			break;
		free(plain);
		free(name);
	}
	_exit(0);
}

static void demangler_stop(struct demangler *demangler)
{
	if (demangler->channel)
		fclose(demangler->channel);
	if (demangler->child > 0) {
		kill(demangler->child, SIGKILL);
		waitpid(demangler->child, NULL, 0);
	}
	demangler->channel = NULL;
	demangler->child = 0;
}

static void demangler_start(struct demangler *demangler)
{
	int ends[2];

	if (socketpair(AF_UNIX, SOCK_STREAM | SOCK_CLOEXEC, 0, ends))
		return;
	demangler->child = fork();
	if (!demangler->child) {
		/* A copy of a link's descriptor would keep its probes on. */
		dup2(ends[1], STDIN_FILENO);
		closefrom(STDOUT_FILENO);
		child_serve(STDIN_FILENO);
	}
	close(ends[1]);
	demangler->channel = fdopen(ends[0], "r");
	if (!demangler->channel)
		close(ends[0]);
}

struct demangler *demangler_new(void)
{
	return calloc(1, sizeof(struct demangler));
}

void demangler_free(struct demangler *demangler)
{
	if (demangler)
		demangler_stop(demangler);
	free(demangler);
}

char *demangler_run(struct demangler *demangler, const char *name)
{
	char *plain = NULL;

	demangler->spent -= GROWTH_PER_BYTE * (int64_t)strlen(name);
	if (strncmp(name, "_Z", 2) != 0 || demangler->failures >= FAILURES_MAX ||
	    demangler->spent > GROWTH_AT_FIRST)
		return strdup(name);
	if (!demangler->channel)
		demangler_start(demangler);
	if (demangler->channel && !channel_send(demangler->channel, name))
		plain = channel_receive(demangler->channel);
	if (plain) {
		demangler->spent += NAME_COST + (int64_t)strlen(plain);
		return plain;
	}
	demangler->failures++;
	demangler_stop(demangler);
	return strdup(name);
}
