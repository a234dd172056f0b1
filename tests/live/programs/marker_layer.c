/*
 * Stands in for a graphics library with the function PRESENT. With NEXT, it passes each call on to
 * that library, as Vulkan's loader does to its layers and driver.
 */
#include <dlfcn.h>
#include <stddef.h>

#ifndef PRESENT
#define PRESENT vkQueuePresentKHR
#endif

static volatile int presented;

int PRESENT(void *queue, void *info)
{
	int result = queue != info;

#ifdef NEXT
	int (*next)(void *, void *) = dlsym(dlopen(NEXT, RTLD_NOW), __func__);

	result = next(queue, info);
#endif
	presented++;
	return result;
}
