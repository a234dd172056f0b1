/* Lets a test attach to a program before its first call. */
#pragma once

#include <stdio.h>

/* Says that the program is loaded, and waits for the end of standard input. */
static inline void gate_wait(void)
{
	puts("ready");
	fflush(stdout);
	while (getchar() != EOF)
		continue;
}
