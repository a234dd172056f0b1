/* Four parallel regions in one ITT frame of the program's own. Prints a sum. */
#include <ittnotify.h>
#include <stdio.h>

int main(void)
{
	__itt_domain *solver = __itt_domain_create("solver");
	long sum = 0;

	__itt_frame_begin_v3(solver, NULL);
	for (int round = 0; round < 4; round++) {
#pragma omp parallel for reduction(+ : sum) num_threads(2)
		for (int i = 0; i < 100; i++)
			sum += i;
	}
	__itt_frame_end_v3(solver, NULL);
	printf("sum %ld\n", sum);
	return 0;
}
