#include "settings.h"

#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/stat.h>

#define SETTINGS_MAX 128

static struct {
	int gpu;
	char *key;
	char *value;
} settings[SETTINGS_MAX];
static int setting_count;

static void settings_load(FILE *file)
{
	for (; setting_count; setting_count--) {
		free(settings[setting_count - 1].key);
		free(settings[setting_count - 1].value);
	}
	for (; setting_count < SETTINGS_MAX; setting_count++) {
		typeof(*settings) *next = &settings[setting_count];
		char *end;
		long gpu;

		if (fscanf(file, " %ms %m[^\n]", &next->key, &next->value) != 2)
			return;
		gpu = strtol(next->key, &end, 10);
		next->gpu = end == next->key ? NO_GPU : (int)gpu;
		if (next->gpu != NO_GPU)
			memmove(next->key, end + 1, strlen(end));
	}
}

void settings_refresh(void)
{
	static struct stat loaded;
	const char *path = getenv("SIMGPU_NVML");
	struct stat now;
	FILE *file;

	if (!path || stat(path, &now) ||
	    (now.st_ino == loaded.st_ino && now.st_ctim.tv_nsec == loaded.st_ctim.tv_nsec))
		return;
	loaded = now;
	file = fopen(path, "re");
	if (!file)
		return;
	settings_load(file);
	fclose(file);
}

const char *setting_text(int gpu, const char *key)
{
	const char *found = "";

	for (int i = 0; i < setting_count; i++) {
		if (strcmp(settings[i].key, key) != 0)
			continue;
		if (settings[i].gpu == gpu)
			return settings[i].value;
		if (settings[i].gpu == NO_GPU)
			found = settings[i].value;
	}
	return found;
}

long long setting(int gpu, const char *key, long long usual)
{
	const char *text = setting_text(gpu, key);

	return *text ? strtoll(text, NULL, 0) : usual;
}
