#include <signal.h>
#include <stdio.h>
#include <unistd.h>

#include "base/interrupt.h"
#include "base/log.h"
#include "base/text.h"
#include "cli/commands.h"
#include "cli/stored.h"

static int export_run(const char *capture, const struct output_name *name, bool replace)
{
	struct stored stored = { .descriptor = -1 };
	struct output_file *file = NULL;
	int error;

	interrupt_catch();
	signal(SIGXFSZ, SIG_IGN);
	error = output_file_new(name->path, replace, &file) ?:
			stored_open(&stored, capture)	    ?:
			stored_export(&stored, file, name->format, 0);
	if (!error && !stored.summary->survey.finished)
		log_message(
			"%s is unfinished: the tracer was killed or is still running, or the file was "
			"truncated.\nIt is exported as far as it goes.",
			capture);
	if (!error && stored.summary->lost)
		log_message("%s events were lost in recording; the trace shows where.",
			    text_count(stored.summary->lost).text);
	if (!error)
		stored_say_how_to_open(&stored, name->path);
	stored_close(&stored);
	output_file_free(file);
	return error;
}

int command_export(int argc, char **argv)
{
	static const struct option options[] = {
		{ "output", required_argument, NULL, 'o' },
		{ "force", no_argument, NULL, 'f' },
		{ "help", no_argument, NULL, 'h' },
		{},
	};
	const char *pattern = NULL;
	struct output_name name;
	bool replace = false;
	int found;

	while ((found = getopt_long(argc, argv, ":o:fh", options, NULL)) != -1) {
		if (found == 'o') {
			pattern = optarg;
		} else if (found == 'f') {
			replace = true;
		} else {
			return usage_other_option(found, argv);
		}
	}
	if (optind != argc - 1 || !pattern)
		return usage_error(
			"export takes one capture and an output: bpftrace-gpu export NAME.bgt -o NAME.json");
	if (output_name_parse(pattern, getpid(), &name))
		return EXIT_USAGE;
	if (name.format == FORMAT_CAPTURE)
		return usage_error("export writes .json or .json.gz; to copy a capture, use cp.");
	return exit_status(export_run(argv[optind], &name, replace));
}
