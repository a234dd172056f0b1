/*
 * Makes whatever calls a test asks for. Standard input is a socket: lines of commands come in,
 * separated by semicolons, and each gets a line of numbers back. A first line may be given as
 * an argument, so that a call follows the program's start with no wait between.
 *
 *   who                            -> pid tid uid gid
 *   open PATH                      -> 0; later symbols come from that library
 *   data HEX                       -> the address of a copy of those bytes
 *   call COUNT SYMBOL WORD...      -> last result, start and end on CLOCK_MONOTONIC
 *   fork | spawn | thread          -> as `who`, from a new one that takes the commands over
 *   exec                           -> as `who`, after this program has replaced itself
 *   exit STATUS                    -> 0, from the one that takes them back, if any
 *
 * `call` adds one to the first word each time. A SYMBOL of +OFFSET lies in this program.
 */
#include <dlfcn.h>
#include <err.h>
#include <pthread.h>
#include <stdint.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/wait.h>
#include <time.h>
#include <unistd.h>

#define WORDS 14

typedef int (*any_call)(uint64_t, ...);

extern char __executable_start[];

static void *library = RTLD_DEFAULT;

#define reply(format, ...) dprintf(STDIN_FILENO, format "\n", ##__VA_ARGS__)

static int serve(char *line);

static uint64_t now_ns(void)
{
	struct timespec now;

	clock_gettime(CLOCK_MONOTONIC, &now);
	return now.tv_sec * 1000000000ULL + now.tv_nsec;
}

static void reply_who(void)
{
	reply("%d %d %d %d", getpid(), gettid(), geteuid(), getegid());
}

static void open_library(const char *path)
{
	library = dlopen(path, RTLD_NOW);
	if (!library)
		errx(EXIT_FAILURE, "%s", dlerror());
	reply("0");
}

static void keep_data(const char *hex)
{
	static _Alignas(16) unsigned char arena[1 << 20];
	static size_t used;
	size_t size = strlen(hex) / 2;

	if (used + size > sizeof(arena))
		errx(EXIT_FAILURE, "too much data");
	for (size_t i = 0; i < size; i++)
		arena[used + i] = strtoul((char[]){ hex[2 * i], hex[2 * i + 1], 0 }, NULL, 16);
	reply("%lu", (uintptr_t)&arena[used]);
	used += (size + 15) & ~15UL;
}

static void call(char *arguments)
{
	uint64_t count = strtoull(strsep(&arguments, " "), NULL, 0);
	const char *symbol = strsep(&arguments, " ");
	uint64_t w[WORDS] = { 0 }, start;
	any_call function;
	int result = 0;

	if (*symbol == '+')
		function = (any_call)(__executable_start + strtoull(symbol, NULL, 0));
	else
		function = dlsym(library, symbol);
	if (!function)
		errx(EXIT_FAILURE, "no %s", symbol);
	for (int i = 0; i < WORDS && arguments; i++)
		w[i] = strtoull(strsep(&arguments, " "), NULL, 0);

	start = now_ns();
	for (uint64_t i = 0; i < count; i++)
		result = function(w[0] + i, w[1], w[2], w[3], w[4], w[5], w[6], w[7], w[8], w[9],
				  w[10], w[11], w[12], w[13]);
	reply("%d %lu %lu", result, start, now_ns());
}

static void *take_over(void *line)
{
	reply_who();
	serve(line);
	return NULL;
}

static void replace_self(void *line)
{
	char *first;

	if (asprintf(&first, "who;%s", line ? (char *)line : "") >= 0)
		execl("/proc/self/exe", "puppet", first, NULL);
	err(EXIT_FAILURE, "exec");
}

/* Gives the rest of @line, and what follows, to a new process or thread until that exits. */
static void hand_over(const char *how, char *line)
{
	pthread_t thread;

	if (!strcmp(how, "thread")) {
		pthread_create(&thread, NULL, take_over, line);
		pthread_join(thread, NULL);
	} else if (fork() == 0) {
		if (!strcmp(how, "spawn"))
			replace_self(line);
		take_over(line);
		_exit(0);
	} else {
		wait(NULL);
	}
	reply("0");
}

/* The test sends a line only once the last is answered, so none is left in a buffer at a fork. */
static int serve(char *line)
{
	char buffer[1 << 16], *command, *verb;

	while (line || (line = fgets(buffer, sizeof(buffer), stdin))) {
		command = strsep(&line, ";\n");
		verb = strsep(&command, " ");
		if (!*verb)
			continue;
		if (!strcmp(verb, "who")) {
			reply_who();
		} else if (!strcmp(verb, "exec")) {
			replace_self(line);
		} else if (!command) {
			hand_over(verb, line);
			line = NULL;
		} else if (!strcmp(verb, "open")) {
			open_library(command);
		} else if (!strcmp(verb, "data")) {
			keep_data(command);
		} else if (!strcmp(verb, "call")) {
			call(command);
		} else {
			return (int)strtol(command, NULL, 0);
		}
	}
	return 0;
}

int main(int argc, char **argv)
{
	return serve(argc > 1 ? argv[1] : NULL);
}
