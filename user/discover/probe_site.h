/* Chooses the instruction of a function to put the probe on. One implementation per machine. */
#pragma once

#include <stddef.h>
#include <stdint.h>

/* As in an ELF header. */
extern const uint16_t probe_site_machine;

/* The longest function that is examined. */
#define PROBE_SITE_CODE_MAX 4096

/*
 * The kernel emulates a few instructions and single-steps the rest, at up to 16 times the cost.
 * Returns the offset of the first emulated one that every call of the function in @code reaches
 * exactly once, with its arguments and stack pointer unchanged; or 0.
 */
size_t probe_site_choose(const uint8_t *code, size_t size);
