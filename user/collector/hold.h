/*
 * A launched command is stopped while a library that it has loaded is probed. A guardian process
 * lets it go if we die or stall, so that a hold never depends on us.
 */
#pragma once

#include "attach/programs.h"

struct hold_guardian;

/* Starts the guardian and turns holding on. */
int hold_guardian_new(struct programs *programs, struct hold_guardian **guardian);
/* Turns holding off, and has the guardian let every process go. */
void hold_guardian_free(struct hold_guardian *guardian);

/* Lets the process in @slot run on, if it is held. */
void hold_release(struct process_slot *slot);
