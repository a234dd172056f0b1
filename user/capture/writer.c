#include "capture/writer.h"

#include <errno.h>
#include <math.h>
#include <string.h>
#include <zlib.h>
#include <zstd.h>

#include "base/clock.h"
#include "base/output_file.h"
#include "base/vector.h"

#define CHUNK_SIZE_USUAL (1 << 20)
/* An item with all that it can define, each text at its longest. */
#define ITEM_SIZE_MAX (6 * TEXT_SIZE_MAX)
#define CHUNK_BUFFER_SIZE (CHUNK_SIZE_USUAL + ITEM_SIZE_MAX)

struct capture_writer {
	struct capture_info info;
	chunk_sink *sink;
	void *context;
	ZSTD_CCtx *compressor;

	uint32_t segment;
	uint32_t kinds_defined;
	uint32_t kernels_defined;
	uint32_t places_defined;
	uint32_t stacks_defined;
	uint32_t counters_defined;

	/* Of the open chunk. */
	unsigned int flags;
	uint32_t calls;
	int64_t from_ns;
	int64_t earliest_ns;
	int64_t latest_ns;
	int64_t last_call_ns;
	uint32_t serial;
	uint32_t tid;
	bool switched;
	uint8_t *at;
	uint8_t raw[CHUNK_BUFFER_SIZE];

	struct chunk_header header;
	uint8_t stored[ZSTD_COMPRESSBOUND(CHUNK_BUFFER_SIZE)];
};

static inline void put(struct capture_writer *writer, uint64_t value)
{
	uint8_t *at = writer->at;

	for (; value >= 0x80; value >>= 7)
		*at++ = value | 0x80;
	*at++ = value;
	writer->at = at;
}

static void put_text_within(struct capture_writer *writer, const char *text, size_t most)
{
	const size_t length = strnlen(text, most);

	put(writer, length);
	writer->at = mempcpy(writer->at, text, length);
}

static void put_text(struct capture_writer *writer, const char *text)
{
	put_text_within(writer, text, TEXT_SIZE_MAX);
}

/* The time of an event. */
static inline void put_span(struct capture_writer *writer, int64_t from_ns, int64_t to_ns)
{
	put(writer, zigzag_encode(from_ns - writer->last_call_ns));
	put(writer, to_ns - from_ns);
	writer->last_call_ns = to_ns;
	writer->earliest_ns = MIN(writer->earliest_ns, from_ns);
}

static void chunk_begin(struct capture_writer *writer, int64_t now_ns, unsigned int flags)
{
	const struct capture_info *info = &writer->info;

	writer->flags = flags & CHUNK_STARTS_SEGMENT;
	writer->calls = 0;
	writer->from_ns = writer->earliest_ns = writer->latest_ns = writer->last_call_ns = now_ns;
	writer->switched = false;
	writer->at = writer->raw;
	if (!writer->flags)
		return;
	writer->segment++;
	writer->kinds_defined = writer->kernels_defined = writer->counters_defined = 0;
	writer->places_defined = writer->stacks_defined = 0;
	put(writer, TAG_INFO);
	put(writer, zigzag_encode(info->wall_offset_ns));
	put(writer, info->apis);
	put(writer, info->groups);
	put(writer, info->call_cost_ns);
	put(writer, info->inner_cost_ns);
	put(writer, info->step_cost_ns);
	put_text(writer, info->host);
	put_text(writer, info->kernel);
}

struct capture_writer *capture_writer_new(const struct capture_info *info, chunk_sink *sink,
					  void *context)
{
	struct capture_writer *writer = calloc(1, sizeof(*writer));

	if (!writer)
		return NULL;
	writer->info = *info;
	writer->sink = sink;
	writer->context = context;
	writer->compressor = ZSTD_createCCtx();
	chunk_begin(writer, info->start_ns, CHUNK_STARTS_SEGMENT);
	if (writer->compressor)
		return writer;
	free(writer);
	return NULL;
}

void capture_writer_free(struct capture_writer *writer)
{
	if (writer)
		ZSTD_freeCCtx(writer->compressor);
	free(writer);
}

int capture_write_header(int descriptor)
{
	struct file_header header = { .version = CAPTURE_VERSION };

	memcpy(header.magic, CAPTURE_MAGIC, sizeof(header.magic));
	return descriptor_write(descriptor, &header, sizeof(header));
}

void chunk_header_seal(struct chunk_header *header)
{
	memcpy(header->magic, CHUNK_MAGIC, sizeof(header->magic));
	header->header_crc =
		crc32(0, (const Bytef *)header, offsetof(struct chunk_header, header_crc));
}

int capture_writer_flush(struct capture_writer *writer, int64_t now_ns, unsigned int flags)
{
	const size_t raw_size = writer->at - writer->raw;
	const size_t least = howmany(raw_size, CHUNK_EXPANSION_MAX);
	size_t size = ZSTD_compressCCtx(writer->compressor, writer->stored, sizeof(writer->stored),
					writer->raw, raw_size, 1);

	if (ZSTD_isError(size))
		return -ENOMEM;
	if (size < least) {
		memset(writer->stored + size, 0, least - size);
		size = least;
	}
	now_ns = MAX(now_ns, writer->from_ns);
	writer->header = (struct chunk_header){
		.flags = writer->flags | (flags & CHUNK_IS_LAST),
		.stored_size = size,
		.raw_size = raw_size,
		.calls = writer->calls,
		.reach_ms = MIN(howmany(writer->from_ns - writer->earliest_ns, MILLISECOND),
				UINT32_MAX),
		.from_ns = writer->from_ns,
		.to_ns = now_ns,
		.data_crc = crc32(0, writer->stored, size),
	};
	chunk_header_seal(&writer->header);
	chunk_begin(writer, now_ns, flags);
	return writer->sink(&writer->header, writer->context);
}

static int chunk_make_room(struct capture_writer *writer)
{
	if (writer->at - writer->raw < CHUNK_SIZE_USUAL)
		return 0;
	return capture_writer_flush(writer, writer->latest_ns, 0);
}

/* True, once per segment, if the caller has to define the thing now. */
static bool needs_defining(const struct capture_writer *writer, struct definition *definition)
{
	if (definition->segment == writer->segment)
		return false;
	definition->segment = writer->segment;
	return true;
}

static void define_process(struct capture_writer *writer, struct process *process)
{
	/* Whoever starts reading here has missed what was written about it before. */
	const int64_t attached_ns =
		process->definition.segment ? writer->from_ns : process->attached_ns;

	if (!needs_defining(writer, &process->definition))
		return;
	put(writer, TAG_PROCESS);
	put(writer, process->serial);
	put(writer, process->lineage);
	put(writer, process->pid);
	put(writer, process->inner_pid);
	put(writer, zigzag_encode(process->rank));
	put(writer, attached_ns);
	put_text(writer, process->name);
	put_text(writer, process->command);
	put_text(writer, process->cgroup);
	put_text(writer, process->container);
	put_text(writer, process->host ?: "");
	put(writer, process->parent);
	put(writer, process->clock_error_ns);
}

/* Every item but a note belongs to the process and thread last switched to. */
static int item_begin(struct capture_writer *writer, struct process *process, uint32_t tid)
{
	const int error = chunk_make_room(writer);

	if (error)
		return error;
	define_process(writer, process);
	if (!writer->switched || writer->serial != process->serial || writer->tid != tid) {
		put(writer, TAG_SWITCH);
		put(writer, writer->serial = process->serial);
		put(writer, writer->tid = tid);
		writer->switched = true;
	}
	return 0;
}

static void define_thread(struct capture_writer *writer, struct thread *thread)
{
	if (thread->name[0] && needs_defining(writer, &thread->definition)) {
		put(writer, TAG_THREAD);
		put(writer, thread->inner_tid);
		put(writer, thread->born_ns);
		put_text(writer, thread->name);
	}
}

static void define_kernel(struct capture_writer *writer, struct kernel_name *kernel)
{
	if (!kernel || !needs_defining(writer, &kernel->definition))
		return;
	kernel->definition.id = writer->kernels_defined++;
	put(writer, TAG_KERNEL);
	put_text(writer, kernel->text);
}

static void define_for_call(struct capture_writer *writer, const struct call *call)
{
	if (needs_defining(writer, &call->kind->definition)) {
		call->kind->definition.id = writer->kinds_defined++;
		put(writer, TAG_KIND);
		put(writer, call->kind->api);
		put(writer, call->kind->op);
		put(writer, call->kind->takes_stream);
		put_text(writer, call->kind->name);
	}
	define_kernel(writer, call->kernel);
}

int capture_write_call(struct capture_writer *writer, struct process *process,
		       struct thread *thread, const struct call *call)
{
	const int error = item_begin(writer, process, thread->tid);

	if (error)
		return error;
	define_thread(writer, thread);
	define_for_call(writer, call);
	put(writer, TAG_CALL + call->kind->definition.id);
	put(writer, call->flags | (call->result ? CALL_HAS_RESULT : 0) |
			    (call->kernel ? CALL_HAS_KERNEL : 0) |
			    (uint64_t)call->inner_calls << CALL_INNER_SHIFT);
	if (call->result)
		put(writer, (uint32_t)call->result);
	if (call->kernel)
		put(writer, call->kernel->definition.id);
	put(writer, call->present);
	for (uint32_t rest = call->present; rest; rest &= rest - 1)
		put(writer, call->fields[__builtin_ctz(rest)]);
	put_span(writer, call->start_ns, call->end_ns);
	writer->latest_ns = MAX(writer->latest_ns, call->end_ns);
	writer->calls++;
	return 0;
}

int capture_write_marker(struct capture_writer *writer, struct process *process,
			 struct thread *thread, const struct marker *marker)
{
	const int error = item_begin(writer, process, thread->tid);

	if (error)
		return error;
	define_thread(writer, thread);
	put(writer, TAG_MARKER);
	put(writer, marker->op);
	put(writer, marker->source);
	put(writer, marker->flags);
	put_text(writer, marker->domain);
	put_text(writer, marker->name);
	put(writer, marker->id);
	put(writer, marker->value);
	put(writer, zigzag_encode(marker->time_ns - writer->last_call_ns));
	writer->last_call_ns = marker->time_ns;
	writer->earliest_ns = MIN(writer->earliest_ns, marker->time_ns);
	writer->latest_ns = MAX(writer->latest_ns, marker->time_ns);
	writer->calls++;
	return 0;
}

int capture_write_activity(struct capture_writer *writer, struct process *process,
			   const struct activity *activity)
{
	const int error = item_begin(writer, process, 0);

	if (error)
		return error;
	define_kernel(writer, activity->kernel);
	put(writer, TAG_ACTIVITY);
	put(writer, activity->kind);
	put(writer, activity->direction);
	put(writer, activity->in_graph);
	put(writer, activity->kernel ? activity->kernel->definition.id + 1 : 0);
	put(writer, activity->inner_tid);
	put(writer, activity->device);
	put(writer, activity->stream);
	put(writer, activity->bytes);
	put_span(writer, activity->start_ns, activity->end_ns);
	put(writer, activity->submitted_ns ?
			    zigzag_encode(activity->submitted_ns - activity->start_ns) + 1 :
			    0);
	writer->calls++;
	return 0;
}

static int define_stack(struct capture_writer *writer, struct stack *stack)
{
	struct stack *missing[STACK_DEPTH_MAX];
	size_t count = 0;

	for (; stack && stack->definition.segment != writer->segment; stack = stack->caller) {
		if (count == STACK_DEPTH_MAX)
			return -E2BIG;
		missing[count++] = stack;
	}
	while (count--) {
		struct place *place = missing[count]->place;
		const int error = chunk_make_room(writer);

		if (error)
			return error;
		if (needs_defining(writer, &place->definition)) {
			place->definition.id = writer->places_defined++;
			put(writer, TAG_PLACE);
			put(writer, place->language);
			put(writer, place->line);
			put_text_within(writer, place->function, PLACE_TEXT_MAX);
			put_text_within(writer, place->file, PLACE_TEXT_MAX);
			put_text_within(writer, place->module, PLACE_TEXT_MAX);
		}
		put(writer, TAG_STACK);
		put(writer, stack ? writer->stacks_defined - stack->definition.id : 0);
		put(writer, place->definition.id);
		stack = missing[count];
		stack->definition =
			(struct definition){ writer->segment, writer->stacks_defined++ };
	}
	return 0;
}

int capture_write_sample(struct capture_writer *writer, struct process *process,
			 struct thread *thread, const struct sample *sample)
{
	const int error =
		define_stack(writer, sample->stack) ?: item_begin(writer, process, thread->tid);

	if (error)
		return error;
	define_thread(writer, thread);
	put(writer, TAG_SAMPLE);
	put(writer, sample->cause);
	put(writer, sample->stack ? sample->stack->definition.id + 1 : 0);
	put_span(writer, sample->time_ns, sample->time_ns + sample->length_ns);
	return 0;
}

int capture_write_state(struct capture_writer *writer, struct process *process,
			struct thread *thread, const struct state_span *span)
{
	const int error = item_begin(writer, process, thread->tid);

	if (error)
		return error;
	define_thread(writer, thread);
	put(writer, TAG_STATE);
	put(writer, span->state);
	put_span(writer, span->from_ns, span->to_ns);
	writer->calls++;
	return 0;
}

int capture_write_reading(struct capture_writer *writer, struct process *process,
			  const struct reading *reading)
{
	struct counter *counter = reading->counter;
	const char *texts[] = { counter->name,	      counter->unit,   counter->source,
				counter->description, counter->device, counter->host };
	const int error = process ? item_begin(writer, process, 0) : chunk_make_room(writer);
	const bool is_missing = reading->is_missing || !isfinite(reading->value);

	if (error)
		return error;
	if (needs_defining(writer, &counter->definition)) {
		counter->definition.id = writer->counters_defined++;
		put(writer, TAG_COUNTER);
		for (size_t i = 0; i < ARRAY_SIZE(texts); i++)
			put_text_within(writer, texts[i], COUNTER_TEXT_MAX);
	}
	put(writer, process ? TAG_READING : TAG_DEVICE_READING);
	put(writer, counter->definition.id);
	put(writer, is_missing);
	if (!is_missing)
		put(writer, real_encode(reading->value));
	put_span(writer, reading->time_ns - reading->span_ns, reading->time_ns);
	writer->calls++;
	return 0;
}

int capture_write_coverage(struct capture_writer *writer, struct process *process,
			   const struct coverage *coverage)
{
	const int error = item_begin(writer, process, 0);

	if (error)
		return error;
	put(writer, TAG_COVERAGE);
	put(writer, coverage->from_ns);
	put(writer, coverage->to_ns - coverage->from_ns);
	put(writer, coverage->is_whole);
	put(writer, coverage->dropped);
	put(writer, coverage->lost);
	return 0;
}

int capture_write_gap(struct capture_writer *writer, struct process *process, const struct gap *gap)
{
	const int error = item_begin(writer, process, 0);

	if (error)
		return error;
	put(writer, TAG_GAP);
	put(writer, gap->from_ns);
	put(writer, gap->to_ns - gap->from_ns);
	put(writer, gap->lost);
	put(writer, gap->flags);
	put_text(writer, gap->file);
	writer->earliest_ns = MIN(writer->earliest_ns, gap->from_ns);
	return 0;
}

int capture_write_note(struct capture_writer *writer, const char *text)
{
	const int error = chunk_make_room(writer);

	if (error)
		return error;
	put(writer, TAG_NOTE);
	put_text(writer, text);
	return 0;
}

int capture_write_thread_end(struct capture_writer *writer, struct process *process, uint32_t tid,
			     int64_t end_ns)
{
	const int error = item_begin(writer, process, tid);

	if (error)
		return error;
	put(writer, TAG_THREAD_END);
	put(writer, end_ns);
	return 0;
}

int capture_write_process_end(struct capture_writer *writer, struct process *process,
			      int64_t end_ns, bool runs_on)
{
	const int error = item_begin(writer, process, 0);

	if (error)
		return error;
	put(writer, TAG_PROCESS_END);
	put(writer, end_ns);
	put(writer, runs_on);
	return 0;
}

int capture_write(struct capture_writer *writer, struct process *process, struct thread *thread,
		  const struct item *item)
{
	switch (item->type) {
	case ITEM_CALL:
		return capture_write_call(writer, process, thread, &item->call);
	case ITEM_MARKER:
		return capture_write_marker(writer, process, thread, &item->marker);
	case ITEM_SAMPLE:
		return capture_write_sample(writer, process, thread, &item->sample);
	case ITEM_STATE:
		return capture_write_state(writer, process, thread, &item->state);
	case ITEM_READING:
		return capture_write_reading(writer, process, &item->reading);
	case ITEM_ACTIVITY:
		return capture_write_activity(writer, process, &item->activity);
	case ITEM_COVERAGE:
		return capture_write_coverage(writer, process, &item->coverage);
	case ITEM_GAP:
		return capture_write_gap(writer, process, &item->gap);
	case ITEM_NOTE:
		return capture_write_note(writer, item->note);
	case ITEM_THREAD_END:
		return capture_write_thread_end(writer, process, item->tid, item->end_ns);
	case ITEM_PROCESS_END:
		return capture_write_process_end(writer, process, item->end_ns,
						 item->outlived_capture);
	default:
		return 0;
	}
}
