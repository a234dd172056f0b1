/*
 * caller ACTION [LIBRARY]...
 *
 * Loads the libraries, does the action once and prints its pid. Then it answers each line of
 * standard input with a line of JSON:
 *
 *   run MILLISECONDS RATE    repeats the action RATE times a second, or flat out for 0
 *   locate LIBRARY SYMBOL    gives a function's offset in its file, and its code as it is now
 */
#include <dlfcn.h>
#include <err.h>
#include <inttypes.h>
#include <link.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <time.h>
#include <unistd.h>

#include "actions.h"

#define NS_PER_MS UINT64_C(1000000)
#define NS_PER_S UINT64_C(1000000000)
#define CODE_BYTES 32

struct location {
	uintptr_t address;
	uint64_t file_offset;
};

static uint64_t now_ns(void)
{
	struct timespec now;

	clock_gettime(CLOCK_MONOTONIC, &now);
	return now.tv_sec * NS_PER_S + now.tv_nsec;
}

/* The wait for the next turn spins, as a training loop would be computing, and is not timed. */
static void run(const struct action *action, uint64_t length_ns, uint64_t rate)
{
	uint64_t period_ns = rate ? NS_PER_S / rate : 0;
	uint64_t begin = now_ns(), end, busy_ns = 0, count = 0;

	do {
		uint64_t start;

		while ((start = now_ns()) < begin + count * period_ns)
			;
		action->perform();
		end = now_ns();
		busy_ns += end - start;
		count++;
	} while (end - begin < length_ns);
	printf("{\"actions\": %" PRIu64 ", \"mean_ns\": %.1f}\n", count,
	       (double)busy_ns / (double)count);
}

static int find_file_offset(struct dl_phdr_info *object, size_t size, void *context)
{
	struct location *location = context;

	(void)size;
	for (int i = 0; i < object->dlpi_phnum; i++) {
		const Elf64_Phdr *segment = &object->dlpi_phdr[i];
		uint64_t into_segment = location->address - object->dlpi_addr - segment->p_vaddr;

		if (segment->p_type == PT_LOAD && into_segment < segment->p_filesz) {
			location->file_offset = segment->p_offset + into_segment;
			return 1;
		}
	}
	return 0;
}

static void *load(const char *path)
{
	void *library = dlopen(path, RTLD_NOW | RTLD_GLOBAL);

	if (!library)
		errx(1, "%s", dlerror());
	return library;
}

static void locate(const char *path, const char *symbol)
{
	const unsigned char *code = dlsym(load(path), symbol);
	struct location location = { .address = (uintptr_t)code };

	if (!code || !dl_iterate_phdr(find_file_offset, &location))
		errx(1, "no %s in %s", symbol, path);
	printf("{\"offset\": %" PRIu64 ", \"code\": \"", location.file_offset);
	for (int i = 0; i < CODE_BYTES; i++)
		printf("%02x", code[i]);
	printf("\"}\n");
}

static void answer(const struct action *action, char *line)
{
	const char *verb = strsep(&line, " "), *first = strsep(&line, " ");
	const char *second = strsep(&line, "\n");

	if (second && !strcmp(verb, "run"))
		run(action, strtoull(first, NULL, 10) * NS_PER_MS, strtoull(second, NULL, 10));
	else if (second && !strcmp(verb, "locate"))
		locate(first, second);
	else
		errx(2, "unknown request");
}

int main(int argc, char **argv)
{
	const struct action *action = argc > 1 ? action_find(argv[1]) : NULL;
	char line[4096];

	if (!action)
		errx(2, "usage: caller ACTION [LIBRARY]...");
	for (int i = 2; i < argc; i++)
		load(argv[i]);
	if (action->prepare)
		action->prepare();
	action->perform();

	setlinebuf(stdout);
	printf("{\"pid\": %d}\n", getpid());
	while (fgets(line, sizeof(line), stdin))
		answer(action, line);
	return 0;
}
