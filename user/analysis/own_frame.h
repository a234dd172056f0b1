/* Tells the user's own code from CUDA, the C library, the interpreter and installed packages. */
#pragma once

#include <stddef.h>
#include <stdint.h>

#include "capture/samples.h"

enum code_owner {
	OWNER_NOBODY,  /* no name, or a mark such as "[truncated]" */
	OWNER_SYSTEM,  /* CUDA, the C library, the interpreter and its standard library */
	OWNER_PACKAGE, /* a framework or another installed library */
	OWNER_USER,
};

enum code_owner place_owner(const struct place *place);

/*
 * The innermost frame of @stack that the user wrote; failing that, the innermost of a package,
 * Python first; else NULL. It compares names, so it is for results and not for each sample.
 */
const struct stack *stack_own_frame(const struct stack *stack);

static inline const struct place *stack_own_place(const struct stack *stack)
{
	const struct stack *frame = stack_own_frame(stack);

	return frame ? frame->place : NULL;
}
