#include "collector/recorder.h"

#include <errno.h>
#include <pthread.h>
#include <stdarg.h>
#include <stdio.h>
#include <string.h>

#include "base/clock.h"
#include "base/log.h"
#include "collector/activities.h"
#include "collector/markers.h"

#define NOTES_MAX 100
/* How long a launch may hold up its ring, while the library with its name is being examined. */
#define NAME_PATIENCE_NS (100 * MILLISECOND)

struct traced_thread {
	struct thread thread;
	partial_name kernel_name;
	partial_name marker_text;
};

struct recorder {
	struct programs *programs;
	struct capture_writer *writer;
	struct trigger *trigger;
	struct marker_decoding decoding;
	struct call_kind *kinds;
	pthread_mutex_t lock;
	int error;
	int64_t patient_after_ns;
	struct recorder_totals totals;
	VECTOR(char *) notes;
	bool kernels;
	int64_t end_ns; /* of the trace, once that is known */
	pid_list callers;
	struct target *targets[PROCESSES_MAX];
};

struct recorder *recorder_new(const struct recorder_options *options)
{
	struct recorder *recorder = calloc(1, sizeof(*recorder));

	if (!recorder)
		return NULL;
	recorder->programs = options->programs;
	recorder->writer = options->writer;
	recorder->trigger = options->trigger;
	recorder->kernels = options->kernels;
	recorder->end_ns = INT64_MAX;
	recorder->decoding = (struct marker_decoding){ .actions = options->actions,
						       .patterns = options->patterns };
	recorder->kinds = call_kinds_new();
	pthread_mutex_init(&recorder->lock, NULL);
	if (recorder->kinds)
		return recorder;
	free(recorder);
	return NULL;
}

void recorder_free(struct recorder *recorder)
{
	if (!recorder)
		return;
	vector_for_each(note, &recorder->notes)
		free(*note);
	vector_free(&recorder->notes);
	vector_free(&recorder->callers);
	free(recorder->kinds);
	free(recorder);
}

static struct target *target_get(struct recorder *recorder, uint32_t index)
{
	struct process_slot *slot = &recorder->programs->slots[index];
	struct target *target = recorder->targets[index];

	if (target)
		return target;
	target = calloc(1, sizeof(*target));
	if (!target)
		return NULL;
	target->slot = slot;
	target->process = (struct process){
		.serial = slot->serial,
		.lineage = slot->lineage ?: slot->serial,
		.pid = slot->pid,
		.rank = -1,
		.attached_ns = slot->born_ns ? 0 : clock_now(),
		.name = slot->name,
		.command = "",
		.cgroup = "",
		.container = "",
	};
	return recorder->targets[index] = target;
}

/* NULL if the process is gone: its pid may be another's by now. */
static struct labels *labels_take(const struct target *target)
{
	struct labels *labels = malloc(sizeof(*labels));

	if (labels)
		labels_read((pid_t)target->process.pid, labels);
	if (labels && labels->command[0] && target_is_live(target))
		return labels;
	free(labels);
	return NULL;
}

static void target_label(struct target *target, struct labels *labels)
{
	if (!labels)
		return;
	free(target->labels);
	target->labels = labels;
	target->process.command = labels->command;
	target->process.cgroup = labels->cgroup;
	target->process.container = labels->container;
	target->process.inner_pid = labels->inner_pid;
	target->process.rank = labels->rank;
}

static bool target_is_written(const struct target *target)
{
	return target->process.definition.segment;
}

/* Shows the trigger an item of this type and content. */
#define trigger_show(recorder, target, ...)                                                      \
	((recorder)->trigger ?                                                                   \
		 trigger_observe((recorder)->trigger,                                            \
				 &(struct item){ .process = &(target)->process, __VA_ARGS__ }) : \
		 0)

/* Nothing is written about a process until it has made a CUDA call, or a marker. */
static int target_introduce(struct recorder *recorder, struct target *target)
{
	if (target_is_written(target))
		return 0;
	if (!target->labels)
		target_label(target, labels_take(target));
	recorder->totals.processes++;
	if (!target->early_gap.to_ns)
		return 0;
	return capture_write_gap(recorder->writer, &target->process, &target->early_gap);
}

static int loss_write(struct recorder *recorder, struct target *target, const struct loss *loss)
{
	/* Two threads that lose calls at once can leave one of the two counts without its start. */
	const struct gap gap = {
		.from_ns = (int64_t)MIN(loss->from_ns ?: loss->to_ns, loss->to_ns),
		.to_ns = (int64_t)loss->to_ns,
		.lost = loss->calls,
		.flags = GAP_HIDES_WORK | (loss->changed_state ? GAP_HIDES_STATE : 0),
		.file = "",
	};

	/* The marker that these pieces were for may be among what was lost. */
	table_for_each(entry, &target->threads)
		((struct traced_thread *)entry->value)->marker_text.count = 0;
	recorder->totals.lost += loss->calls;
	return target_introduce(recorder, target)				   ?:
		       capture_write_gap(recorder->writer, &target->process, &gap) ?:
		       trigger_show(recorder, target, .type = ITEM_GAP, .gap = gap);
}

/* A loss is announced by the process's next call, which may never come. */
static int loss_collect(struct recorder *recorder, struct target *target)
{
	struct loss *pending = &target->slot->loss;
	struct loss loss = { .calls = __atomic_exchange_n(&pending->calls, 0, __ATOMIC_SEQ_CST) };

	if (!loss.calls)
		return 0;
	loss.from_ns = __atomic_exchange_n(&pending->from_ns, 0, __ATOMIC_SEQ_CST);
	loss.to_ns = pending->to_ns;
	loss.changed_state = __atomic_exchange_n(&pending->changed_state, 0, __ATOMIC_SEQ_CST);
	return loss_write(recorder, target, &loss);
}

static int call_take(struct recorder *recorder, struct target *target, struct traced_thread *thread,
		     const struct call_record *record, size_t size)
{
	struct kernel_handles handles;
	struct call call;
	int error = 0;

	if (!call_decode(record, size, recorder->kinds, &call, &handles))
		return log_error(
			-EPROTO,
			"the probes sent a record that makes no sense; please report this.");
	if (call.kind->op == OP_LAUNCH)
		error = kernel_names_find(target, &handles, record->name_generation,
					  call.end_ns > recorder->patient_after_ns, &call.kernel);
	else if (call.kind->op == OP_KERNEL_LOOKUP && handles.kernel && handles.same)
		error = kernel_names_alias(target, &handles, record->name_generation);
	error = error					   ?:
			target_introduce(recorder, target) ?:
			capture_write_call(recorder->writer, &target->process, &thread->thread, &call) ?:
			trigger_show(recorder, target, .type = ITEM_CALL, .tid = thread->thread.tid,
				     .call = call);
	recorder->totals.calls += !error;
	if (error || target->has_called)
		return error;
	target->has_called = true;
	return recorder->kernels ? vector_push(&recorder->callers, (pid_t)target->process.pid) : 0;
}

static void note_add(struct recorder *recorder, const char *text)
{
	char *copy;

	if (recorder->notes.count > NOTES_MAX)
		return;
	vector_for_each(note, &recorder->notes) {
		if (strcmp(*note, text) == 0)
			return;
	}
	if (recorder->notes.count == NOTES_MAX)
		text = "there were more problems of these kinds than are listed.";
	log_message("%s", text);
	copy = strdup(text);
	if (!copy || vector_push(&recorder->notes, copy)) {
		free(copy);
		recorder->error = -ENOMEM;
	}
	recorder->error = recorder->error ?: capture_write_note(recorder->writer, text);
}

struct owner {
	struct recorder *recorder;
	struct target *target;
	struct thread *thread;
};

static int marker_take(const struct marker *marker, void *context)
{
	const struct owner *owner = context;
	struct recorder *recorder = owner->recorder;

	recorder->totals.markers++;
	return target_introduce(recorder, owner->target) ?:
		       capture_write_marker(recorder->writer, &owner->target->process, owner->thread, marker) ?:
		       trigger_show(recorder, owner->target, .type = ITEM_MARKER,
				    .tid = owner->thread->tid, .marker = *marker);
}

static int activity_take(const struct activity *activity, void *context)
{
	const struct owner *owner = context;

	if ((activity->submitted_ns ?: activity->start_ns) > owner->recorder->end_ns)
		return 0;
	return target_introduce(owner->recorder, owner->target) ?:
		       capture_write_activity(owner->recorder->writer, &owner->target->process,
					      activity);
}

static int coverage_take(const struct coverage *whole, void *context)
{
	const struct owner *owner = context;
	int64_t *early_ns = &owner->target->early_coverage_ns;
	struct coverage coverage = *whole;

	coverage.to_ns = MAX(MIN(coverage.to_ns, owner->recorder->end_ns), coverage.from_ns);

	/* An agent in a process that has yet to use CUDA is no reason to write about it. */
	if (!target_is_written(owner->target) && coverage.is_whole) {
		*early_ns = *early_ns ?: coverage.from_ns;
		return 0;
	}
	if (*early_ns && coverage.is_whole)
		coverage.from_ns = *early_ns;
	*early_ns = 0;
	owner->recorder->totals.lost += coverage.lost;
	return target_introduce(owner->recorder, owner->target) ?:
		       capture_write_coverage(owner->recorder->writer, &owner->target->process,
					      &coverage);
}

static void excuse_take(const char *cause, void *context)
{
	const struct owner *owner = context;
	char text[1024];

	snprintf(text, sizeof(text), "--kernels, in process %u: %s", owner->target->process.pid,
		 cause);
	owner->target->excused = true;
	note_add(owner->recorder, text);
}

#define ACTIVITY_SINK(recorder, target)                                      \
	(&(struct activity_sink){ activity_take, coverage_take, excuse_take, \
				  &(struct owner){ recorder, target, NULL } })

static void thread_free(void *pointer)
{
	struct traced_thread *thread = pointer;

	if (!thread)
		return;
	vector_free(&thread->kernel_name);
	vector_free(&thread->marker_text);
	free(thread);
}

static int record_take(const void *data, size_t size, void *context)
{
	const struct thread_record *named = data;
	struct recorder *recorder = context;
	const struct record *record = data;
	struct traced_thread *thread;
	struct target *target;

	if (recorder->programs->slots[record->slot].state == SLOT_FREE)
		return 0;
	target = target_get(recorder, record->slot);
	if (!target)
		return -ENOMEM;
	if (record->type == RECORD_LOSS)
		return loss_write(recorder, target, &((const struct loss_record *)data)->loss);
	if (record->type == RECORD_ACTIVITY)
		return activities_decode(ACTIVITY_SINK(recorder, target), target, data, size);
	if (record->type == RECORD_THREAD_END) {
		thread_free(table_remove(&target->threads, record->tid));
		if (!target_is_written(target))
			return 0;
		return capture_write_thread_end(recorder->writer, &target->process, record->tid, (int64_t)named->time_ns) ?:
			trigger_show(recorder, target, .type = ITEM_THREAD_END, .tid = record->tid, .end_ns = (int64_t)named->time_ns);
	}
	thread = table_get(&target->threads, record->tid) ?:
			 table_get_or_new(&target->threads, record->tid, sizeof(*thread));
	if (!thread)
		return -ENOMEM;
	thread->thread.tid = record->tid;
	if (record->type == RECORD_CALL)
		return call_take(recorder, target, thread, data, size);
	if (record->type == RECORD_MARKER) {
		struct marker_decoding decoding = recorder->decoding;

		decoding.visit = marker_take;
		decoding.context = &(struct owner){ recorder, target, &thread->thread };
		return markers_decode(&decoding, target, &thread->marker_text, data);
	}
	if (record->type == RECORD_NAME)
		return kernel_names_take_piece(target, &thread->kernel_name, data);
	thread->thread = (struct thread){ .tid = record->tid,
					  .inner_tid = named->inner_tid,
					  .born_ns = (int64_t)named->time_ns };
	memcpy(thread->thread.name, named->name, sizeof(thread->thread.name) - 1);
	return 0;
}

static void rings_drain(struct recorder *recorder, bool patient)
{
	const struct programs *programs = recorder->programs;

	recorder->patient_after_ns = patient ? clock_now() - NAME_PATIENCE_NS : INT64_MAX;
	for (unsigned int i = 0; i < programs->options.ring_count; i++) {
		const int error = ring_drain(programs->rings[i],
					     recorder->error ? NULL : record_take, recorder);

		if (error && error != -EAGAIN)
			recorder->error = error;
	}
}

int recorder_drain(struct recorder *recorder)
{
	int error;

	pthread_mutex_lock(&recorder->lock);
	rings_drain(recorder, true);
	error = recorder->error;
	pthread_mutex_unlock(&recorder->lock);
	return error;
}

void recorder_drain_last(struct recorder *recorder, int64_t end_ns)
{
	pthread_mutex_lock(&recorder->lock);
	rings_drain(recorder, false);
	recorder->error =
		recorder->error ?:
			programs_open_calls(recorder->programs, end_ns, record_take, recorder);
	pthread_mutex_unlock(&recorder->lock);
}

static int losses_collect(struct recorder *recorder)
{
	const struct programs *programs = recorder->programs;
	int error = 0;

	for (uint32_t i = 0; !error && i < programs_slots_used(programs); i++) {
		const struct ring *ring = programs_ring_of(programs, i);

		if (recorder->targets[i] && programs->slots[i].loss.calls &&
		    ring_consumed(ring) == ring_produced(ring))
			error = loss_collect(recorder, recorder->targets[i]);
	}
	return error;
}

static int repeat_write(uint32_t tid, const struct marker *marker, void *context)
{
	const struct owner *owner = context;
	struct traced_thread *thread = table_get(&owner->target->threads, tid);

	return capture_write_marker(owner->recorder->writer, &owner->target->process,
				    thread ? &thread->thread : &(struct thread){ .tid = tid },
				    marker);
}

/* What whoever starts reading here has to know. */
static int segment_begin(struct recorder *recorder)
{
	int error = 0;

	vector_for_each(note, &recorder->notes)
		error = error ?: capture_write_note(recorder->writer, *note);
	for (uint32_t i = 0;
	     !error && recorder->trigger && i < programs_slots_used(recorder->programs); i++) {
		struct target *target = recorder->targets[i];
		const struct ranges *ranges =
			target ? trigger_ranges(recorder->trigger, &target->process) : NULL;

		if (ranges)
			error = ranges_each_open(ranges, repeat_write,
						 &(struct owner){ recorder, target, NULL });
	}
	return error;
}

int recorder_snapshot(struct recorder *recorder, int (*save)(void *context), void *context)
{
	struct recorder_totals totals;
	struct trigger *trigger;
	int64_t now_ns;
	int error;

	pthread_mutex_lock(&recorder->lock);
	rings_drain(recorder, false);
	now_ns = clock_now();
	/* The open calls will be recorded when they return, so here they must leave no mark. */
	totals = recorder->totals;
	trigger = recorder->trigger;
	recorder->trigger = NULL;
	recorder->error =
		recorder->error								       ?:
			capture_writer_flush(recorder->writer, now_ns, 0)		       ?:
			programs_open_calls(recorder->programs, now_ns, record_take, recorder) ?:
			capture_writer_flush(recorder->writer, now_ns, CHUNK_STARTS_SEGMENT);
	recorder->trigger = trigger;
	recorder->totals.calls = totals.calls;
	error = recorder->error ?: save(context);
	recorder->error = recorder->error ?: segment_begin(recorder);
	pthread_mutex_unlock(&recorder->lock);
	return error;
}

int recorder_flush(struct recorder *recorder, int64_t now_ns, unsigned int flags)
{
	int error;

	pthread_mutex_lock(&recorder->lock);
	error = recorder->error			 ?:
			losses_collect(recorder) ?:
			capture_writer_flush(recorder->writer, now_ns, flags);
	if (!error && (flags & CHUNK_STARTS_SEGMENT))
		error = segment_begin(recorder);
	if (!error && recorder->trigger)
		error = trigger_settle(recorder->trigger);
	recorder->error = error;
	pthread_mutex_unlock(&recorder->lock);
	return error;
}

struct recorder_totals recorder_totals(struct recorder *recorder)
{
	struct recorder_totals totals;

	pthread_mutex_lock(&recorder->lock);
	totals = recorder->totals;
	pthread_mutex_unlock(&recorder->lock);
	return totals;
}

bool recorder_triggered(struct recorder *recorder, char cause[TRIGGER_CAUSE_SIZE])
{
	bool fired;

	pthread_mutex_lock(&recorder->lock);
	fired = recorder->trigger && trigger_take(recorder->trigger, cause);
	pthread_mutex_unlock(&recorder->lock);
	return fired;
}

void recorder_note(struct recorder *recorder, const char *format, ...)
{
	va_list arguments;
	char text[8192];

	va_start(arguments, format);
	vsnprintf(text, sizeof(text), format, arguments);
	va_end(arguments);
	pthread_mutex_lock(&recorder->lock);
	note_add(recorder, text);
	pthread_mutex_unlock(&recorder->lock);
}

static struct target *target_of_pid(const struct recorder *recorder, pid_t pid)
{
	for (uint32_t i = 0; i < programs_slots_used(recorder->programs); i++) {
		struct target *target = recorder->targets[i];

		if (target && target->process.pid == (uint32_t)pid && target->has_called &&
		    target_is_live(target))
			return target;
	}
	return NULL;
}

void recorder_note_of(struct recorder *recorder, pid_t pid, const char *cause)
{
	struct target *target;

	pthread_mutex_lock(&recorder->lock);
	target = target_of_pid(recorder, pid);
	if (target)
		excuse_take(cause, &(struct owner){ recorder, target, NULL });
	pthread_mutex_unlock(&recorder->lock);
}

bool recorder_is_tracing(struct recorder *recorder, pid_t pid)
{
	bool is_tracing;

	pthread_mutex_lock(&recorder->lock);
	is_tracing = target_of_pid(recorder, pid);
	pthread_mutex_unlock(&recorder->lock);
	return is_tracing;
}

void recorder_take_callers(struct recorder *recorder, pid_list *pids)
{
	pthread_mutex_lock(&recorder->lock);
	*pids = recorder->callers;
	recorder->callers = (pid_list){};
	pthread_mutex_unlock(&recorder->lock);
}

bool recorder_awaits_agents(struct recorder *recorder, int64_t time_ns)
{
	bool awaits = false;

	pthread_mutex_lock(&recorder->lock);
	recorder->end_ns = time_ns;
	rings_drain(recorder, true);
	for (uint32_t i = 0; !awaits && i < programs_slots_used(recorder->programs); i++) {
		const struct target *target = recorder->targets[i];

		awaits = target && target_is_live(target) && activities_are_due(target, time_ns);
	}
	awaits &= !recorder->error;
	pthread_mutex_unlock(&recorder->lock);
	return awaits;
}

struct target *recorder_target(struct recorder *recorder, uint32_t slot)
{
	struct target *target = __atomic_load_n(&recorder->targets[slot], __ATOMIC_ACQUIRE);

	if (target)
		return target;
	pthread_mutex_lock(&recorder->lock);
	target = target_get(recorder, slot);
	if (!target)
		recorder->error = -ENOMEM;
	pthread_mutex_unlock(&recorder->lock);
	return target;
}

void recorder_swap_mappings(struct recorder *recorder, struct target *target,
			    mapped_binaries *mappings, bool any_removed)
{
	const mapped_binaries old = target->mappings;

	pthread_mutex_lock(&recorder->lock);
	if (any_removed)
		rings_drain(recorder, true);
	target->mappings = *mappings;
	target->mappings_version++;
	pthread_mutex_unlock(&recorder->lock);
	*mappings = old;
}

void recorder_admit(struct recorder *recorder, struct target *target)
{
	struct labels *labels = labels_take(target);

	pthread_mutex_lock(&recorder->lock);
	target_label(target, labels);
	target->slot->is_probed = target->slot->recorded = 1;
	if (target->process.attached_ns && !target_is_written(target))
		target->process.attached_ns = clock_now();
	pthread_mutex_unlock(&recorder->lock);
}

void recorder_add_gap(struct recorder *recorder, struct target *target, const struct gap *gap)
{
	struct gap *early = &target->early_gap;

	pthread_mutex_lock(&recorder->lock);
	if (target_is_written(target)) {
		recorder->error =
			recorder->error ?:
					  capture_write_gap(recorder->writer, &target->process, gap);
	} else {
		free(target->early_gap_file);
		target->early_gap_file = strdup(gap->file);
		*early = (struct gap){ .from_ns = early->from_ns ?: gap->from_ns,
				       .to_ns = gap->to_ns,
				       .flags = early->flags | gap->flags,
				       .file = target->early_gap_file ?: "" };
	}
	pthread_mutex_unlock(&recorder->lock);
}

void recorder_end_target(struct recorder *recorder, struct target *target)
{
	const int64_t end_ns = (int64_t)target->slot->ended_ns;

	pthread_mutex_lock(&recorder->lock);
	recorder->error = recorder->error			 ?:
				  loss_collect(recorder, target) ?:
				  activities_finish(ACTIVITY_SINK(recorder, target), target);
	recorder->totals.agentless += recorder->kernels && target->has_called && !target->excused &&
				      !activities_were_heard(target);
	if (target_is_written(target) && end_ns && !recorder->error)
		recorder->error =
			capture_write_process_end(recorder->writer, &target->process, end_ns);
	if (target_is_written(target) &&
	    trigger_show(recorder, target, .type = ITEM_PROCESS_END, .end_ns = end_ns))
		recorder->error = -ENOMEM;
	recorder->totals.silent += !target_is_written(target) && target->early_gap.flags;
	recorder->targets[target->slot - recorder->programs->slots] = NULL;
	programs_release(recorder->programs, target->slot - recorder->programs->slots);
	pthread_mutex_unlock(&recorder->lock);
	table_clear(&target->threads, thread_free);
	kernel_names_clear(target);
	markers_clear(target);
	activities_clear(target);
	free(target->early_gap_file);
	free(target->labels);
	free(target);
}
