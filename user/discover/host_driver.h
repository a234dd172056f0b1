/* The copies of libcuda.so.1 that a program started on this machine would load. */
#pragma once

/* Visits paths that may name one, some perhaps twice. Loads nothing. */
void host_driver_each(void (*visit)(const char *path, void *context), void *context);
