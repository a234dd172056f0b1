#include "capture/reader.h"

#include <errno.h>
#include <string.h>

#include "base/table.h"
#include "base/vector.h"
#include "capture/segment.h"

#define LIVE_PROCESSES_MAX 65536
#define LABEL_LENGTH_MAX 4096

struct capture_reader {
	struct chunk_file *chunks;
	struct capture_info info;
	uint32_t version;
	struct table processes;
	struct table pid_holders;
	uint32_t pids_made_up;
	struct process *ended;
	uint32_t ending_at; /* past the last chunk: how far ending the processes has come */
	bool past_chunks;

	/* Of the chunk. */
	struct cursor cursor;
	const struct process *process;
	uint32_t tid;

	struct segment segment;
};

static void read_info(struct cursor *cursor, struct capture_info *info)
{
	info->wall_offset_ns = zigzag_decode(take(cursor, INT64_MAX));
	info->apis = take(cursor, UINT8_MAX);
	info->groups = take(cursor, UINT16_MAX);
	info->call_cost_ns = take(cursor, UINT32_MAX);
	info->inner_cost_ns = take(cursor, UINT32_MAX);
	info->step_cost_ns = take(cursor, UINT32_MAX);
	take_text(cursor, info->host, sizeof(info->host));
	take_text(cursor, info->kernel, sizeof(info->kernel));
}

struct pid_holder {
	uint32_t lineage;
	uint32_t shown_pid;
};

/* Perfetto knows a process by its pid alone, and would run two together. */
static int choose_shown_pid(struct capture_reader *reader, struct process *process)
{
	const bool is_new = !table_get(&reader->pid_holders, process->pid);
	struct pid_holder *holder =
		table_get_or_new(&reader->pid_holders, process->pid, sizeof(*holder));

	if (!holder)
		return -ENOMEM;
	if (is_new)
		holder->shown_pid = process->pid;
	else if (holder->lineage != process->lineage)
		holder->shown_pid = PID_MAX + ++reader->pids_made_up;
	holder->lineage = process->lineage;
	process->shown_pid = holder->shown_pid;
	return 0;
}

static int read_process(struct capture_reader *reader, struct item *item)
{
	struct cursor *cursor = &reader->cursor;
	struct process head = { .host = "" }, *process;
	const char **const texts[] = { &head.name, &head.command, &head.cgroup, &head.container,
				       &head.host };
	const size_t count = ARRAY_SIZE(texts) - (reader->version == 1);
	char *space = reader->segment.text;
	size_t size;

	head.serial = take(cursor, UINT32_MAX);
	head.lineage = take(cursor, UINT32_MAX);
	head.pid = take(cursor, PID_MAX);
	head.inner_pid = take(cursor, PID_MAX);
	head.rank = (int32_t)zigzag_decode(take(cursor, UINT32_MAX));
	head.attached_ns = take_time(cursor, 0);
	size = take_texts(cursor, texts, count, LABEL_LENGTH_MAX, space);
	if (reader->version > 1) {
		head.parent = take(cursor, UINT32_MAX);
		head.clock_error_ns = take_time(cursor, 0);
	}
	/* Each segment defines it again. */
	if (cursor->malformed || table_get(&reader->processes, head.serial))
		return 0;
	if (reader->processes.count >= LIVE_PROCESSES_MAX)
		return -E2BIG;
	if (choose_shown_pid(reader, &head))
		return -ENOMEM;
	process = table_get_or_new(&reader->processes, head.serial, sizeof(head) + size);
	if (!process)
		return -ENOMEM;
	memcpy(process + 1, space, size);
	for (size_t i = 0; i < count; i++)
		*texts[i] = (const char *)(process + 1) + (*texts[i] - space);
	*process = head;
	item->type = ITEM_PROCESS;
	item->process = process;
	return 1;
}

static void process_end(struct capture_reader *reader, struct item *item, int64_t end_ns,
			bool runs_on)
{
	item->type = ITEM_PROCESS_END;
	item->end_ns = end_ns;
	item->outlived_capture = runs_on;
	reader->ended = table_remove(&reader->processes, item->process->serial);
	reader->process = NULL;
}

/* Returns 1 if the record makes an item. */
static int read_record(struct capture_reader *reader, struct item *item)
{
	struct cursor *cursor = &reader->cursor;
	const uint64_t tag = take(cursor, UINT32_MAX);
	int64_t end_ns;
	int result;

	item->process = reader->process;
	item->tid = reader->tid;
	switch (tag) {
	case TAG_INFO:
		read_info(cursor, &(struct capture_info){});
		return 0;
	case TAG_PROCESS:
		return read_process(reader, item);
	case TAG_SWITCH:
		reader->process = table_get(&reader->processes, take(cursor, UINT32_MAX));
		reader->tid = take(cursor, PID_MAX);
		return 0;
	case TAG_PROCESS_END:
		end_ns = take_time(cursor, 0);
		cursor->malformed |= !item->process;
		if (item->process)
			process_end(reader, item, end_ns, reader->version > 1 && take(cursor, 1));
		return 1;
	case TAG_NOTE:
	case TAG_DEVICE_READING:
		item->process = NULL;
		return segment_read(&reader->segment, cursor, tag, item);
	default:
		result = segment_read(&reader->segment, cursor, tag, item);
		cursor->malformed |= result > 0 && !item->process;
		return result;
	}
}

static int read_chunk(struct capture_reader *reader)
{
	struct chunk chunk;
	const int more = chunk_file_next(reader->chunks, &chunk);

	if (more <= 0)
		return more;
	reader->cursor.at = chunk.data;
	reader->cursor.end = chunk.data + chunk.header.raw_size;
	reader->cursor.last_call_ns = chunk.header.from_ns;
	reader->process = NULL;
	if (chunk.header.flags & CHUNK_STARTS_SEGMENT)
		segment_begin(&reader->segment);
	return 1;
}

/* Ends the processes that outlived the capture. */
static int end_survivor(struct capture_reader *reader, struct item *item)
{
	const struct table *processes = &reader->processes;

	if (!processes->count)
		return 0;
	while (!processes->entries[reader->ending_at].value)
		reader->ending_at = (reader->ending_at + 1) % processes->capacity;
	item->process = processes->entries[reader->ending_at].value;
	process_end(reader, item, chunk_file_survey(reader->chunks)->to_ns, true);
	return 1;
}

int capture_reader_next(struct capture_reader *reader, struct item *item)
{
	int result = 0;

	if (reader->ended) {
		free(reader->ended);
		reader->ended = NULL;
	}
	while (!result && !reader->past_chunks) {
		if (reader->cursor.at < reader->cursor.end) {
			result = read_record(reader, item);
			if (reader->cursor.malformed)
				return chunk_file_refuse(reader->chunks, "a record is malformed");
			continue;
		}
		result = read_chunk(reader);
		reader->past_chunks = !result;
		result = MIN(result, 0);
	}
	if (result == -E2BIG)
		return chunk_file_refuse(reader->chunks,
					 "it has more names or processes than a tracer writes");
	return result ?: end_survivor(reader, item);
}

void capture_reader_rewind(struct capture_reader *reader)
{
	chunk_file_rewind(reader->chunks);
	table_clear(&reader->processes, free);
	table_clear(&reader->pid_holders, free);
	reader->cursor.at = reader->cursor.end = NULL;
	reader->pids_made_up = 0;
	reader->segment.calls_read = reader->ending_at = 0;
	reader->past_chunks = false;
}

static int capture_reader_begin(struct capture_reader *reader)
{
	const int more = read_chunk(reader);

	if (more < 0)
		return more;
	reader->info.start_ns = chunk_file_survey(reader->chunks)->from_ns;
	reader->version = chunk_file_survey(reader->chunks)->version;
	take(&reader->cursor, TAG_INFO);
	if (!reader->cursor.malformed)
		read_info(&reader->cursor, &reader->info);
	return reader->cursor.malformed ?
		       chunk_file_refuse(reader->chunks, "a record is malformed") :
		       0;
}

int capture_reader_new(int descriptor, const char *path, struct capture_reader **result)
{
	struct capture_reader *reader = calloc(1, sizeof(*reader));
	int error;

	if (!reader)
		return -ENOMEM;
	reader->segment.dictionary = dictionary_new();
	error = reader->segment.dictionary ? chunk_file_new(descriptor, path, &reader->chunks) :
					     -ENOMEM;
	error = error ?: capture_reader_begin(reader);
	if (error)
		capture_reader_free(reader);
	else
		*result = reader;
	return error;
}

void capture_reader_free(struct capture_reader *reader)
{
	if (!reader)
		return;
	chunk_file_free(reader->chunks);
	segment_clear(&reader->segment);
	table_clear(&reader->processes, free);
	table_clear(&reader->pid_holders, free);
	free(reader->ended);
	free(reader);
}

const struct capture_info *capture_reader_info(const struct capture_reader *reader)
{
	return &reader->info;
}

struct chunk_file *capture_reader_chunks(const struct capture_reader *reader)
{
	return reader->chunks;
}
