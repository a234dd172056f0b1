#include "view/shelves.h"

#include <errno.h>

struct shelf {
	struct track_writer writer;
	struct shelf *next; /* of the same source */
	const struct trace_track *source;
	uint32_t place; /* among those */
};

void shelves_clear(struct shelves *shelves)
{
	vector_for_each(shelf, &shelves->all) {
		track_writer_clear(&(*shelf)->writer);
		free(*shelf);
	}
	vector_free(&shelves->all);
}

int shelves_add(struct shelves *shelves, struct index_writer *writer, struct trace_track *source,
		enum layer layer, unsigned int depth, const struct span *span)
{
	struct shelf *shelf, *last = NULL;

	for (shelf = source->user; shelf; last = shelf, shelf = shelf->next)
		if (shelf->writer.track.layer == layer && shelf->writer.track.depth == depth &&
		    shelf->writer.free_ns <= span->from_ns)
			return track_writer_add(writer, &shelf->writer, span);
	if (last && last->place == SHELVES_MAX - 1) {
		shelves->crowded++;
		return 0;
	}
	shelf = malloc(sizeof(*shelf));
	if (!shelf || vector_push(&shelves->all, shelf)) {
		free(shelf);
		return -ENOMEM;
	}
	*shelf = (struct shelf){ .writer.track = { .layer = layer, .depth = depth },
				 .source = source,
				 .place = last ? last->place + 1 : 0 };
	if (last)
		last->next = shelf;
	else
		source->user = shelf;
	return track_writer_add(writer, &shelf->writer, span);
}

/* A thread's states go with the thread. */
static const struct trace_track *shelf_owner(const struct shelf *shelf)
{
	return shelf->source->thread ?: shelf->source;
}

/* Those of a thread that did nothing that we trace. */
static bool shelf_is_quiet(const struct shelf *shelf)
{
	return !shelf_owner(shelf)->user;
}

/* The tracks of the GPU go by stream, which their made-up tids follow. */
static int shelf_section(const struct shelf *shelf)
{
	const enum trace_track_kind kind = shelf_owner(shelf)->kind;

	return shelf_is_quiet(shelf) ? TRACE_COUNTER : MIN(kind, TRACE_GPU_SLICES);
}

static int shelf_compare(const void *left, const void *right)
{
	const struct shelf *a = *(void *const *)left, *b = *(void *const *)right;

	/* Of spans that nest, the outer one ends later and so gets the later shelf. */
	return COMPARE(shelf_section(a), shelf_section(b))		     ?:
		       COMPARE(shelf_owner(a)->tid, shelf_owner(b)->tid)     ?:
		       COMPARE(a->writer.track.layer, b->writer.track.layer) ?:
		       COMPARE(a->writer.track.depth, b->writer.track.depth) ?:
		       COMPARE(b->place, a->place);
}

static int shelf_label(struct shelf *shelf, struct index_writer *writer, bool all_are_quiet)
{
	const struct trace_track *owner = shelf_owner(shelf);
	const int label = index_writer_name(writer, owner->name, "", NAMES_MAX);
	struct index_track *track = &shelf->writer.track;

	track->label = label;
	track->tid = owner->kind == TRACE_THREAD ? owner->tid : 0;
	track->is_aside = (shelf_is_quiet(shelf) && !all_are_quiet) ||
			  (track->layer == LAYER_FRAMES && track->depth);
	return MIN(label, 0);
}

int shelves_hand_in(struct shelves *shelves, struct index_writer *writer,
		    const struct trace_process *process)
{
	const int label = index_writer_name(writer, process->name, "", NAMES_MAX);
	const struct index_process entry = { .label = label,
					     .serial = process->process->serial,
					     .pid = process->process->pid,
					     .shown_pid = process->pid,
					     .rank = process->process->rank };
	VECTOR(struct track_writer *) tracks = {};
	int error = MIN(label, 0);

	vector_sort(&shelves->all, shelf_compare);
	vector_for_each(shelf, &shelves->all)
		error = error ?:
				shelf_label(*shelf, writer, shelf_is_quiet(shelves->all.items[0])) ?:
				vector_push(&tracks, &(*shelf)->writer);
	if (!error && tracks.count)
		error = index_writer_add_process(writer, &entry, tracks.items, tracks.count);
	vector_free(&tracks);
	return error;
}
