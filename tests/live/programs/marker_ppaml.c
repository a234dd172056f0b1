/* marker_ppaml N: computes the Nth Fibonacci number in phases, as ppamltracer's users would. */
#include <stdlib.h>

#include "gate.h"
#include "marker_ppaml.h"

static struct ppaml_phase recursive;

static long fibonacci(long n)
{
	long value;

	ppaml_phase_start(&recursive);
	value = n < 2 ? n : fibonacci(n - 1) + fibonacci(n - 2);
	ppaml_phase_stop(&recursive);
	return value;
}

int main(int count, char **words)
{
	struct ppaml_tracer tracer = { .next_id = 7 };
	struct ppaml_phase outer;

	if (count != 2)
		return 2;
	ppaml_phase_init(&tracer, &outer, "compute");
	ppaml_phase_init(&tracer, &recursive, "fibonacci");
	gate_wait();
	ppaml_phase_start(&outer);
	printf("%ld\n", fibonacci(strtol(words[1], NULL, 10)));
	ppaml_phase_stop(&outer);
	ppaml_phase_done(&outer);

	/* The same memory, as another phase. */
	ppaml_phase_init(&tracer, &outer, "tidy up");
	ppaml_phase_start(&outer);
	ppaml_phase_stop(&outer);
	ppaml_phase_done(&outer);
	return ppaml_phase_done(&recursive);
}
