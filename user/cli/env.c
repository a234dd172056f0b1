#include <stdio.h>
#include <stdlib.h>

#include "activity.h"
#include "cli/agent_path.h"
#include "cli/commands.h"
#include "markers.h"

int command_env(int argc, char **argv)
{
	static const struct option options[] = { { "help", no_argument, NULL, 'h' }, {} };
	const int found = getopt_long(argc, argv, ":h", options, NULL);
	char path[PATH_MAX];
	int error;

	if (found != -1)
		return usage_other_option(found, argv);
	if (optind < argc)
		return usage_error(
			"env takes no arguments.\nUse it as: env $(bpftrace-gpu env) COMMAND");
	error = agent_path_find(path);
	if (!error)
		printf(NVTX_VARIABLE "=%s\n" ITT_VARIABLE "=%s\n" CUDA_INJECTION_VARIABLE "=%s\n",
		       path, path, path);
	return exit_status(error);
}
