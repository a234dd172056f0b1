#include <stdio.h>

#include "cli/commands.h"
#include "cli/stored.h"
#include "export/report.h"

int command_report(int argc, char **argv)
{
	static const struct option options[] = { { "help", no_argument, NULL, 'h' }, {} };
	const int found = getopt_long(argc, argv, ":h", options, NULL);
	struct stored stored;
	int error;

	if (found != -1)
		return usage_other_option(found, argv);
	if (optind != argc - 1)
		return usage_error("report takes one capture: bpftrace-gpu report NAME.bgt");
	error = stored_open(&stored, argv[optind]);
	if (!error)
		error = report_write(stdout, stored.summary,
				     &(struct report_options){ argv[optind], false });
	stored_close(&stored);
	return exit_status(error);
}
