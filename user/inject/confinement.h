/* What a thread has been forbidden, and a thread that it starts would be. */
#pragma once

#include <sys/types.h>

/* Refuses if seccomp or a shadow stack is in the way of loading. We must have stopped @tid. */
int confinement_check(pid_t tid, char *cause);
