/*
 * --sudo. This process stays the user's and starts the command, which so keeps its environment and
 * its descriptors. Only the tracer goes through sudo, as `bpftrace-gpu confined PID OPTION...`. On
 * its standard output come a line with its pid, a zero byte when the command may start, and then
 * the summary. docs/clusters.md says why a rule for that command is safe.
 */
#pragma once

#include "cli/record_options.h"

/*
 * Runs the tracer for the options in @argv, and starts options->collector.launch, if any. Returns
 * the tracer's exit status, and in *@end an enum collector_end. Logs what goes wrong.
 */
int delegate_run(int argc, char **argv, const struct record_options *options, int *end);

/* The tracer's side: gives up root, and gives the pid of the command that waits, or 0. */
int confined_begin(int argc, char **argv, pid_t *command);
/* Refuses what is not for such a user to ask, and sets @options up. Both return exit statuses. */
int confined_restrict(struct record_options *options, pid_t command);
