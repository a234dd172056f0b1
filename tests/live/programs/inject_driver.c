/* inject_driver PID AGENT: prints what inject_agent() gives. */
#include <stdio.h>
#include <stdlib.h>

#include "inject/inject.h"

int main(int count, char **words)
{
	char cause[INJECT_CAUSE_SIZE];
	const bool cancelled = false;
	int error;

	if (count != 3)
		return 2;
	error = inject_agent(strtol(words[1], NULL, 10), words[2], &cancelled, cause);
	printf("%d %s\n", error, cause);
	return 0;
}
