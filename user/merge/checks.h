/* Refuses captures that do not belong together, and logs why. */
#pragma once

#include "merge/input.h"
#include "merge/merge.h"

/* That none is given twice, and that none is @output. */
int inputs_check_files(const input_list *inputs, const char *output);
/* That no process is in two for the same time. Needs their surveys. */
int inputs_check_processes(const input_list *inputs);
/* That no time between the first start and the last end is in none. */
int inputs_check_overlap(const input_list *inputs, const clock_list *clocks);
