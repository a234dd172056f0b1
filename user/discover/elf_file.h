/*
 * The functions of an ELF file. Symbol tables reach hundreds of megabytes and the file may be
 * cut short under us, so they are read piece by piece and never mapped or held whole.
 */
#pragma once

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

struct elf_function {
	uint64_t offset; /* in the file */
	uint64_t size;
};

struct elf_search {
	const char *prefix; /* that every wanted name has */
	/* What to pass to @found for this name, or 0 if it is not wanted. */
	uint32_t (*match)(const char *name, void *context);
	int (*found)(uint32_t match, const struct elf_function *function, void *context);
	void *context;
};

struct elf_file;

/* Borrows @descriptor. -ENOEXEC unless it is a program or library for this machine. */
int elf_file_new(int descriptor, struct elf_file **file);
void elf_file_free(struct elf_file *file);

/* Finds defined functions with names under 128 bytes, in both tables: one may be found twice. */
int elf_file_search(struct elf_file *file, const struct elf_search *search);

/* A new string with the name of the function that begins at @offset in the file, or NULL. */
char *elf_file_name_at(struct elf_file *file, uint64_t offset);
