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

#define DEMANGLED_MAX (1 << 20)
#define FAILURES_MAX 8
#define NAME_MICROSECONDS_MAX 250000
#define NOBODY 65534

struct demangler {
	pid_t child;
	FILE *channel;
	int failures;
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
	while ((name = channel_receive(channel))) {
		char *plain;

		setitimer(ITIMER_VIRTUAL, &limit, NULL);
		plain = cplus_demangle_v3(name, DMGL_PARAMS | DMGL_ANSI | DMGL_NO_RECURSE_LIMIT);
		if (channel_send(channel, plain && strlen(plain) <= DEMANGLED_MAX ? plain : name))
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
		close(ends[0]);
		child_serve(ends[1]);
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

	if (strncmp(name, "_Z", 2) != 0 || demangler->failures >= FAILURES_MAX)
		return strdup(name);
	if (!demangler->channel)
		demangler_start(demangler);
	if (demangler->channel && !channel_send(demangler->channel, name))
		plain = channel_receive(demangler->channel);
	if (plain)
		return plain;
	demangler->failures++;
	demangler_stop(demangler);
	return strdup(name);
}
