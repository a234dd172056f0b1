/* Puts the captures on one clock. */
#pragma once

#include "merge/input.h"
#include "merge/merge.h"

/* Gives each input its clock, and sets the clocks by the wall. */
int clocks_gather(input_list *inputs, clock_list *clocks);
/* Sets them by the collectives that the surveys of the inputs found, as far as those go. */
int clocks_refine(const input_list *inputs, clock_list *clocks);

static inline int64_t errors_add(int64_t first_ns, int64_t second_ns)
{
	return MIN(first_ns + second_ns, CLOCK_ERROR_UNKNOWN);
}
