#include "capture/reader.h"

#include <errno.h>
#include <string.h>

#include "base/table.h"
#include "base/vector.h"
#include "capture/dictionary.h"

#define LIVE_PROCESSES_MAX 65536
#define LABEL_LENGTH_MAX 4096
#define PID_MAX (1 << 22)

struct capture_reader {
	struct chunk_file *chunks;
	struct dictionary *dictionary;
	struct capture_info info;
	uint64_t calls_read;
	struct table processes;
	struct table pid_holders;
	uint32_t pids_made_up;
	struct process *ended;
	uint32_t ending_at; /* past the last chunk: how far ending the processes has come */
	bool past_chunks;

	/* Of the segment. */
	VECTOR(struct call_kind *) kinds;
	VECTOR(struct kernel_name *) kernels;

	/* Of the chunk. Reading past its end, or a value out of range, sets @malformed. */
	const uint8_t *at;
	const uint8_t *end;
	bool malformed;
	int64_t last_call_ns;
	const struct process *process;
	uint32_t tid;
	char text[TEXT_SIZE_MAX + 1];
};

static uint64_t take_long(struct capture_reader *reader)
{
	uint64_t value = 0;

	for (unsigned int shift = 0; shift < 64 && reader->at < reader->end; shift += 7) {
		const uint8_t byte = *reader->at++;

		value |= (uint64_t)(byte & 0x7f) << shift;
		if (byte < 0x80)
			return value;
	}
	reader->malformed = true;
	return 0;
}

static inline uint64_t take(struct capture_reader *reader, uint64_t most)
{
	const uint64_t value =
		reader->at < reader->end && *reader->at < 0x80 ? *reader->at++ : take_long(reader);

	if (value <= most)
		return value;
	reader->malformed = true;
	return 0;
}

static int64_t take_time(struct capture_reader *reader, int64_t after_ns)
{
	return after_ns + (int64_t)take(reader, TIME_MAX - after_ns);
}

static int64_t take_time_near(struct capture_reader *reader, int64_t time_ns, uint64_t difference)
{
	time_ns += zigzag_decode(difference);
	if (time_ns >= 0 && time_ns <= TIME_MAX)
		return time_ns;
	reader->malformed = true;
	return 0;
}

/* Returns where the text's zero byte went. */
static char *take_text(struct capture_reader *reader, char *text, size_t size)
{
	size_t length = take(reader, size - 1);

	if (length > (size_t)(reader->end - reader->at)) {
		reader->malformed = true;
		length = 0;
	}
	memcpy(text, reader->at, length);
	reader->at += length;
	text[length] = 0;
	return text + length;
}

static void read_info(struct capture_reader *reader, struct capture_info *info)
{
	info->wall_offset_ns = zigzag_decode(take(reader, INT64_MAX));
	info->apis = take(reader, UINT8_MAX);
	info->groups = take(reader, UINT16_MAX);
	info->call_cost_ns = take(reader, UINT32_MAX);
	info->inner_cost_ns = take(reader, UINT32_MAX);
	info->step_cost_ns = take(reader, UINT32_MAX);
	take_text(reader, info->host, sizeof(info->host));
	take_text(reader, info->kernel, sizeof(info->kernel));
}

static int read_kind(struct capture_reader *reader)
{
	struct call_kind kind = {}, *known;

	kind.api = take(reader, API_DRIVER);
	kind.op = take(reader, OP_COUNT - 1);
	kind.takes_stream = take(reader, 1);
	take_text(reader, kind.name, sizeof(kind.name));
	if (reader->kinds.count >= KINDS_MAX)
		return -E2BIG;
	return dictionary_kind(reader->dictionary, &kind, &known) ?:
		       vector_push(&reader->kinds, known);
}

static int read_kernel(struct capture_reader *reader)
{
	struct kernel_name *known;

	take_text(reader, reader->text, sizeof(reader->text));
	return dictionary_kernel(reader->dictionary, reader->text, &known) ?:
		       vector_push(&reader->kernels, known);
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
	struct process head = {}, *process;
	const char **texts[] = { &head.name, &head.command, &head.cgroup, &head.container };
	size_t offsets[ARRAY_SIZE(texts)], size = 0;

	head.serial = take(reader, UINT32_MAX);
	head.lineage = take(reader, UINT32_MAX);
	head.pid = take(reader, PID_MAX);
	head.inner_pid = take(reader, PID_MAX);
	head.rank = (int32_t)zigzag_decode(take(reader, UINT32_MAX));
	head.attached_ns = take_time(reader, 0);
	for (size_t i = 0; i < ARRAY_SIZE(texts); i++) {
		offsets[i] = size;
		size = take_text(reader, reader->text + size, LABEL_LENGTH_MAX + 1) + 1 -
		       reader->text;
	}
	/* Each segment defines it again. */
	if (reader->malformed || table_get(&reader->processes, head.serial))
		return 0;
	if (reader->processes.count >= LIVE_PROCESSES_MAX)
		return -E2BIG;
	if (choose_shown_pid(reader, &head))
		return -ENOMEM;
	process = table_get_or_new(&reader->processes, head.serial, sizeof(head) + size);
	if (!process)
		return -ENOMEM;
	memcpy(process + 1, reader->text, size);
	for (size_t i = 0; i < ARRAY_SIZE(texts); i++)
		*texts[i] = (const char *)(process + 1) + offsets[i];
	*process = head;
	item->type = ITEM_PROCESS;
	item->process = process;
	return 1;
}

static void read_call(struct capture_reader *reader, uint64_t kind, struct call *call)
{
	const uint64_t flags = take(reader, (uint64_t)UINT32_MAX << CALL_INNER_SHIFT);
	const uint64_t result = flags & CALL_HAS_RESULT ? take(reader, UINT32_MAX) : 0;
	const uint64_t kernel = flags & CALL_HAS_KERNEL ? take(reader, UINT32_MAX) + 1 : 0;

	if (kind >= reader->kinds.count || kernel > reader->kernels.count) {
		reader->malformed = true;
		return;
	}
	call->kind = reader->kinds.items[kind];
	call->kernel = kernel ? reader->kernels.items[kernel - 1] : NULL;
	call->correlation = ++reader->calls_read;
	call->result = (int32_t)result;
	call->flags = flags & CALL_FLAG_MASK;
	call->inner_calls = flags >> CALL_INNER_SHIFT;
	call->present = take(reader, (1U << FIELD_COUNT) - 1);
	for (uint32_t rest = call->present; rest; rest &= rest - 1)
		call->fields[__builtin_ctz(rest)] = take(reader, UINT64_MAX);
	call->start_ns = take_time_near(reader, reader->last_call_ns, take(reader, 2 * TIME_MAX));
	reader->malformed |= call_field(call, FIELD_DIRECTION) >= DIRECTION_COUNT;
	reader->last_call_ns = call->end_ns = take_time(reader, call->start_ns);
}

static void read_marker(struct capture_reader *reader, struct marker *marker)
{
	char *name;

	marker->op = take(reader, MARKER_OP_COUNT - 1);
	marker->source = take(reader, SOURCE_COUNT - 1);
	marker->flags = take(reader, MARKER_FLAGS);
	marker->domain = reader->text;
	marker->name = name = take_text(reader, reader->text, MARKER_TEXT_MAX + 1) + 1;
	take_text(reader, name, MARKER_TEXT_MAX + 1);
	marker->id = take(reader, UINT64_MAX);
	marker->value = take(reader, UINT64_MAX);
	marker->time_ns = take_time_near(reader, reader->last_call_ns, take(reader, 2 * TIME_MAX));
	reader->last_call_ns = marker->time_ns;
}

static void read_activity(struct capture_reader *reader, struct activity *activity)
{
	uint64_t kernel, submitted;

	activity->kind = take(reader, ACTIVITY_KIND_COUNT - 1);
	activity->direction = take(reader, DIRECTION_COUNT - 1);
	activity->in_graph = take(reader, 1);
	kernel = take(reader, reader->kernels.count);
	activity->kernel = kernel ? reader->kernels.items[kernel - 1] : NULL;
	activity->inner_tid = take(reader, UINT32_MAX);
	activity->device = take(reader, DEVICES_MAX - 1);
	activity->stream = take(reader, UINT32_MAX);
	activity->bytes = take(reader, UINT64_MAX);
	activity->start_ns =
		take_time_near(reader, reader->last_call_ns, take(reader, 2 * TIME_MAX));
	reader->last_call_ns = activity->end_ns = take_time(reader, activity->start_ns);
	submitted = take(reader, 2 * TIME_MAX);
	activity->submitted_ns =
		submitted ? take_time_near(reader, activity->start_ns, submitted - 1) : 0;
}

static void read_coverage(struct capture_reader *reader, struct coverage *coverage)
{
	coverage->from_ns = take_time(reader, 0);
	coverage->to_ns = take_time(reader, coverage->from_ns);
	coverage->is_whole = take(reader, 1);
	coverage->dropped = take(reader, 1ULL << 48);
	coverage->lost = take(reader, 1ULL << 48);
}

static void read_gap(struct capture_reader *reader, struct gap *gap)
{
	gap->from_ns = take_time(reader, 0);
	gap->to_ns = take_time(reader, gap->from_ns);
	gap->lost = take(reader, 1ULL << 48);
	gap->flags = take(reader, GAP_HIDES_WORK | GAP_HIDES_STATE);
	take_text(reader, reader->text, sizeof(reader->text));
	gap->file = reader->text;
}

static void process_end(struct capture_reader *reader, struct item *item, int64_t end_ns)
{
	item->type = ITEM_PROCESS_END;
	item->end_ns = end_ns;
	item->outlived_capture = reader->past_chunks;
	reader->ended = table_remove(&reader->processes, item->process->serial);
	reader->process = NULL;
}

/* The records that belong to the process and thread last switched to. */
static int read_owned(struct capture_reader *reader, uint64_t tag, struct item *item)
{
	item->process = reader->process;
	item->tid = reader->tid;
	if (!item->process)
		tag = TAG_INFO;
	if (tag >= TAG_CALL) {
		item->type = ITEM_CALL;
		read_call(reader, tag - TAG_CALL, &item->call);
	} else if (tag == TAG_MARKER) {
		item->type = ITEM_MARKER;
		read_marker(reader, &item->marker);
	} else if (tag == TAG_ACTIVITY) {
		item->type = ITEM_ACTIVITY;
		read_activity(reader, &item->activity);
	} else if (tag == TAG_COVERAGE) {
		item->type = ITEM_COVERAGE;
		read_coverage(reader, &item->coverage);
	} else if (tag == TAG_GAP) {
		item->type = ITEM_GAP;
		read_gap(reader, &item->gap);
	} else if (tag == TAG_THREAD) {
		item->type = ITEM_THREAD;
		item->thread =
			(struct thread){ .tid = item->tid, .inner_tid = take(reader, PID_MAX) };
		item->thread.born_ns = take_time(reader, 0);
		take_text(reader, item->thread.name, sizeof(item->thread.name));
	} else if (tag == TAG_THREAD_END) {
		item->type = ITEM_THREAD_END;
		item->end_ns = take_time(reader, 0);
	} else if (tag == TAG_PROCESS_END) {
		process_end(reader, item, take_time(reader, 0));
	} else {
		reader->malformed = true;
	}
	return 1;
}

/* Returns 1 if the record makes an item. */
static int read_record(struct capture_reader *reader, struct item *item)
{
	const uint64_t tag = take(reader, UINT32_MAX);

	switch (tag) {
	case TAG_INFO:
		read_info(reader, &(struct capture_info){});
		return 0;
	case TAG_KIND:
		return read_kind(reader);
	case TAG_KERNEL:
		return read_kernel(reader);
	case TAG_PROCESS:
		return read_process(reader, item);
	case TAG_SWITCH:
		reader->process = table_get(&reader->processes, take(reader, UINT32_MAX));
		reader->tid = take(reader, PID_MAX);
		return 0;
	case TAG_NOTE:
		take_text(reader, reader->text, sizeof(reader->text));
		*item = (struct item){ .type = ITEM_NOTE, .note = reader->text };
		return 1;
	default:
		return read_owned(reader, tag, item);
	}
}

static int read_chunk(struct capture_reader *reader)
{
	struct chunk chunk;
	const int more = chunk_file_next(reader->chunks, &chunk);

	if (more <= 0)
		return more;
	reader->at = chunk.data;
	reader->end = chunk.data + chunk.header.raw_size;
	reader->last_call_ns = chunk.header.from_ns;
	reader->process = NULL;
	if (chunk.header.flags & CHUNK_STARTS_SEGMENT)
		reader->kinds.count = reader->kernels.count = 0;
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
	process_end(reader, item, chunk_file_survey(reader->chunks)->to_ns);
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
		if (reader->at < reader->end) {
			result = read_record(reader, item);
			if (reader->malformed)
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
	reader->at = reader->end = NULL;
	reader->pids_made_up = 0;
	reader->calls_read = reader->ending_at = 0;
	reader->past_chunks = false;
}

static int capture_reader_begin(struct capture_reader *reader)
{
	const int more = read_chunk(reader);

	if (more < 0)
		return more;
	reader->info.start_ns = chunk_file_survey(reader->chunks)->from_ns;
	take(reader, TAG_INFO);
	if (!reader->malformed)
		read_info(reader, &reader->info);
	return reader->malformed ? chunk_file_refuse(reader->chunks, "a record is malformed") : 0;
}

int capture_reader_new(int descriptor, const char *path, struct capture_reader **result)
{
	struct capture_reader *reader = calloc(1, sizeof(*reader));
	int error;

	if (!reader)
		return -ENOMEM;
	reader->dictionary = dictionary_new();
	error = reader->dictionary ? chunk_file_new(descriptor, path, &reader->chunks) : -ENOMEM;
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
	dictionary_free(reader->dictionary);
	table_clear(&reader->processes, free);
	table_clear(&reader->pid_holders, free);
	vector_free(&reader->kinds);
	vector_free(&reader->kernels);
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
