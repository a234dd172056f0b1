#include "attach/python_source.h"

#include <string.h>

#include "scheduler.h"
#include "tracer.skel.h"

#define BUILD_OF_NO_VERSION 1 /* all zeroes, as an unused one is */

uint8_t python_source_add(const struct programs *programs, const struct python_build *build)
{
	struct python_build *builds = programs->skeleton->bss->python_builds;

	if (!build->major)
		return BUILD_OF_NO_VERSION;
	for (int number = BUILD_OF_NO_VERSION + 1; number < PYTHON_BUILDS_MAX; number++) {
		if (!builds[number].major)
			builds[number] = *build;
		if (memcmp(&builds[number], build, sizeof(*build)) == 0)
			return number;
	}
	return BUILD_OF_NO_VERSION;
}

const struct python_build *python_source_build(const struct programs *programs, uint8_t number)
{
	return &programs->skeleton->bss->python_builds[number];
}
