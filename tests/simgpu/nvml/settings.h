/*
 * What the stand-in NVML answers: lines of `KEY VALUE` in the file that SIMGPU_NVML names, which
 * may be replaced at any time. `2.power` is for GPU 2 alone, and wins over `power`.
 */
#pragma once

#define NO_GPU (-1)

/* Takes up a file that has been replaced. */
void settings_refresh(void);
/* Empty if it is not set. */
const char *setting_text(int gpu, const char *key);
long long setting(int gpu, const char *key, long long usual);
