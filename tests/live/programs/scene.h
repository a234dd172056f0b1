/* For a program that does one of several things, named by its argument. */
#pragma once

#include <err.h>
#include <pthread.h>
#include <string.h>

struct scene {
	const char *name; /* null ends a list */
	void (*play)(void);
};

static inline const struct scene *scene_find(const struct scene *scene, const char *name)
{
	for (; name && scene->name; scene++) {
		if (!strcmp(scene->name, name))
			return scene;
	}
	errx(2, "name a scene");
}

/* Runs @body on @count new threads at once, at most 8, and waits for them. */
static inline void scene_on_threads(int count, void *(*body)(void *), void *argument)
{
	pthread_t threads[8];

	for (int i = 0; i < count; i++) {
		if (pthread_create(&threads[i], NULL, body, argument))
			errx(1, "cannot start a thread");
	}
	for (int i = 0; i < count; i++)
		pthread_join(threads[i], NULL);
}
