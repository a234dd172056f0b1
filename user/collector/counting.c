#include "collector/counting.h"

#include <string.h>

#include "base/log.h"

static int processes_list(void *recorder, counted_processes *processes)
{
	return recorder_list_counted(recorder, processes);
}

static void reading_add(void *recorder, const struct counted_process *process,
			const struct reading *reading)
{
	recorder_add(recorder, process ? process->slot : 0, process ? process->serial : 0, NULL,
		     &(struct item){ .type = ITEM_READING, .reading = *reading });
}

static void note_add(void *recorder, const char *text)
{
	recorder_note(recorder, "%s", text);
}

int counting_start(const struct counter_selection *selection, struct recorder *recorder,
		   struct counters **counters)
{
	const struct counters_sink sink = { processes_list, reading_add, note_add, recorder };
	const int error = counters_new(selection, &sink, counters);

	return error ? log_error(error, "cannot start the counters: %s.", strerror(-error)) : 0;
}
