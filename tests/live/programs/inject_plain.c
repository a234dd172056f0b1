/* Waits for the end of its input, with whatever C library. */
#include <stdio.h>

int main(void)
{
	puts("ready");
	fflush(stdout);
	getchar();
	puts("done");
	return 0;
}
