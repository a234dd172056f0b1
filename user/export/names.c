#include "export/names.h"

#include <stdio.h>
#include <string.h>

#define COMMAND_SHOWN 100

const char *const direction_names[DIRECTION_COUNT] = { "unknown", "HtoH", "HtoD",
						       "DtoH",	  "DtoD", "PtoP" };

void track_name(const struct gpu_track *track, char name[TRACK_NAME_SIZE])
{
	const bool known = track->device != DEVICE_UNKNOWN;
	int length = known ? sprintf(name, "GPU %d", track->device) : sprintf(name, "GPU");

	if (track->kind == TRACK_STREAM)
		length += sprintf(name + length, " stream %u", track->number);
	else if (track->kind == TRACK_LEGACY_STREAM || track->kind == TRACK_THREAD_STREAM)
		length += sprintf(name + length, " default stream");
	if (track->tid && (!known || track->kind == TRACK_THREAD_STREAM))
		sprintf(name + length, " of thread %u", track->tid);
}

void process_name(const struct process *process, char name[PROCESS_NAME_SIZE])
{
	const char *command = process->command[0] ? process->command : process->name;
	const char *folder_end = memrchr(command, '/', strcspn(command, " "));
	int length;

	command = folder_end ? folder_end + 1 : command;
	length = sprintf(name, "%.*s%s", COMMAND_SHOWN, command,
			 strlen(command) > COMMAND_SHOWN ? "..." : "");
	if (process->rank >= 0)
		sprintf(name + length, " (rank %d)", process->rank);
}

const char *submission_name(const struct submission *submission)
{
	if (submission->kernel)
		return submission->kernel->text;
	switch (submission->op) {
	case OP_GRAPH_LAUNCH:
		return "graph";
	case OP_COPY:
		return "copy";
	case OP_MEMSET:
		return "memset";
	default:
		return "operation";
	}
}

const char *pending_name(const struct gpu_pending *span)
{
	if (span->track->kind == TRACK_DEVICE || span->track->kind == TRACK_PROCESS)
		return "unknown: unseen work may be pending (upper bound)";
	return "work pending (upper bound)";
}
