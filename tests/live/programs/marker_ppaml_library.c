/* Stands in for libppamltracer, and writes nothing. */
#include "marker_ppaml.h"

int ppaml_phase_init(struct ppaml_tracer *tracer, struct ppaml_phase *phase, const char *name)
{
	*phase = (struct ppaml_phase){ tracer, tracer->next_id++ };
	return !name;
}

int ppaml_phase_start(struct ppaml_phase *phase)
{
	return phase->tracer ? 0 : 1;
}

int ppaml_phase_stop(struct ppaml_phase *phase)
{
	return phase->tracer ? 0 : 2;
}

int ppaml_phase_done(struct ppaml_phase *phase)
{
	phase->tracer = 0;
	return 0;
}
