/*
 * empty-probes [--entry-only] PID FILE OFFSET [FILE OFFSET]...
 *
 * Holds an entry and a return probe that do nothing on each site until standard input ends:
 * the least that any tracer which sees a call's result can cost.
 */
#include <bpf/bpf.h>
#include <err.h>
#include <stdbool.h>
#include <stdint.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/syscall.h>
#include <unistd.h>

/* uprobe_multi (Linux 6.6) is newer than the headers of the distributions that we build on. */
#define ATTACH_UPROBE_MULTI 48
#define UPROBE_MULTI_RETURN 1

struct link_request {
	uint32_t program, target, attach_type, link_flags;
	uint64_t path, offsets, reference_counters, cookies;
	uint32_t count, flags, pid, padding;
};

static int load_empty_program(void)
{
	static const struct bpf_insn return_zero[] = {
		{ .code = BPF_ALU64 | BPF_MOV | BPF_K, .dst_reg = BPF_REG_0 },
		{ .code = BPF_JMP | BPF_EXIT },
	};
	const struct bpf_prog_load_opts options = {
		.sz = sizeof(options),
		.expected_attach_type = (enum bpf_attach_type)ATTACH_UPROBE_MULTI,
	};
	int program = bpf_prog_load(BPF_PROG_TYPE_KPROBE, "empty", "Dual MIT/GPL", return_zero,
				    sizeof(return_zero) / sizeof(*return_zero), &options);

	if (program < 0)
		err(1, "cannot load a BPF program");
	return program;
}

static void attach(int program, uint32_t pid, const char *path, uint64_t offset, uint32_t flags)
{
	struct link_request request = {
		.program = program,
		.attach_type = ATTACH_UPROBE_MULTI,
		.path = (uintptr_t)path,
		.offsets = (uintptr_t)&offset,
		.count = 1,
		.flags = flags,
		.pid = pid,
	};

	if (syscall(SYS_bpf, BPF_LINK_CREATE, &request, sizeof(request)) < 0)
		err(1, "cannot probe %s (uprobe_multi needs Linux 6.6)", path);
}

int main(int argc, char **argv)
{
	const bool entry_only = argc > 1 && !strcmp(argv[1], "--entry-only");
	uint32_t pid;
	int program;

	argc -= entry_only;
	argv += entry_only;
	pid = argc > 1 ? strtoul(argv[1], NULL, 10) : 0;
	/* To the kernel, pid 0 means every process. */
	if (!pid || argc < 4 || argc % 2)
		errx(2, "usage: empty-probes [--entry-only] PID FILE OFFSET [FILE OFFSET]...");

	program = load_empty_program();
	for (int i = 2; i < argc; i += 2) {
		uint64_t offset = strtoull(argv[i + 1], NULL, 0);

		attach(program, pid, argv[i], offset, 0);
		if (!entry_only)
			attach(program, pid, argv[i], offset, UPROBE_MULTI_RETURN);
	}
	if (puts("attached") == EOF || fflush(stdout))
		err(1, "standard output");
	while (getchar() != EOF)
		;
	return 0;
}
