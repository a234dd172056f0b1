/* The part of ppamltracer's interface that marks phases. Each function gives 0 on success. */
#pragma once

#include <stdint.h>

struct ppaml_tracer {
	uint32_t next_id;
};

struct ppaml_phase {
	struct ppaml_tracer *tracer;
	uint32_t id;
};

int ppaml_phase_init(struct ppaml_tracer *tracer, struct ppaml_phase *phase, const char *name);
int ppaml_phase_start(struct ppaml_phase *phase);
int ppaml_phase_stop(struct ppaml_phase *phase);
int ppaml_phase_done(struct ppaml_phase *phase);
