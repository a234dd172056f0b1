#pragma once

#include <stdint.h>

/* The writer's note of where it has defined a thing. Zero in a new one. */
struct definition {
	uint32_t segment;
	uint32_t id;
};
