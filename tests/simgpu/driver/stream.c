/* Streams, and the order between the legacy stream and the blocking streams of its context. */
#include <inttypes.h>

#include "model.h"
#include "truth.h"

/* From a submission to the earliest moment that the GPU acts on it. */
#define LATENCY_NS 2000

struct own_stream {
	unsigned int context_id;
	CUstream stream;
	struct own_stream *next;
};

static __thread struct own_stream *own_streams;

CUstream stream_new(CUcontext context, unsigned int flags)
{
	static unsigned int count;
	CUstream stream = handle_new(HANDLE_STREAM, sizeof(*stream));

	stream->id = ++count;
	stream->context = context;
	stream->blocking = !(flags & CU_STREAM_NON_BLOCKING);
	return stream;
}

static CUstream own_stream(CUcontext context)
{
	struct own_stream *own;

	for (own = own_streams; own; own = own->next)
		if (own->context_id == context->id)
			return own->stream;
	own = must_resize(NULL, 1, sizeof(*own));
	*own = (struct own_stream){ context->id, stream_new(context, 0), own_streams };
	own_streams = own;
	return own->stream;
}

CUresult stream_resolve(CUstream *stream)
{
	CUcontext context;

	if (*stream && *stream != CU_STREAM_LEGACY && *stream != CU_STREAM_PER_THREAD)
		return handle_check(HANDLE_STREAM, *stream);
	TRY(context_current(&context));
	if (*stream == CU_STREAM_PER_THREAD || (!*stream && caller.per_thread)) {
		*stream = own_stream(context);
		return CUDA_SUCCESS;
	}
	*stream = context->legacy;
	return context->blocking_captures ? CUDA_ERROR_STREAM_CAPTURE_IMPLICIT : CUDA_SUCCESS;
}

static int64_t empty_at(CUstream stream)
{
	return stream == stream->context->legacy ? stream->context->blocking_tail : stream->tail;
}

int64_t stream_next_start(CUstream stream)
{
	int64_t start = later(caller.now + LATENCY_NS, empty_at(stream));

	return stream->blocking ? later(start, stream->context->legacy->tail) : start;
}

void stream_busy_until(CUstream stream, int64_t end)
{
	CUcontext context = stream->context;

	stream->tail = end;
	context->tail = later(context->tail, end);
	if (stream->blocking)
		context->blocking_tail = later(context->blocking_tail, end);
}

void stream_log_work(CUstream stream, const struct work *work, int64_t start, bool in_graph)
{
	const struct placement placement = { start, stream->context->device, stream->context->id,
					     stream->id, in_graph };

	if (caller.tool)
		caller.tool->work(work, &placement);
	truth_log(
		"work",
		"\"kind\":\"%s\",\"name\":\"%s\",\"bytes\":%zu,\"device\":%d,\"stream\":%u,\"submit\":%" PRId64
		",\"start\":%" PRId64 ",\"end\":%" PRId64,
		work->kind, work->name ? work->name : "", work->bytes, stream->context->device,
		stream->id, caller.now, start, start + work->duration);
}

static void queue_make_room(CUstream stream, int64_t start)
{
	int64_t *oldest = &stream->lot_starts[stream->submitted / QUEUE_LOT_SIZE % QUEUE_LOTS];

	if (stream->submitted++ % QUEUE_LOT_SIZE)
		return;
	context_wait(stream->context, *oldest);
	*oldest = start;
}

void stream_submit(CUstream stream, struct work work)
{
	int64_t start = stream_next_start(stream);

	if (stream->capture) {
		capture_work(stream, work);
		return;
	}
	queue_make_room(stream, start);
	stream_log_work(stream, &work, start, false);
	stream_busy_until(stream, start + work.duration);
}

CUresult sim_cuStreamCreate(CUstream *stream, unsigned int flags)
{
	CUcontext context;

	TRY(context_current(&context));
	*stream = stream_new(context, flags);
	return CUDA_SUCCESS;
}

CUresult sim_cuStreamCreateWithPriority(CUstream *stream, unsigned int flags, int priority)
{
	return sim_cuStreamCreate(stream, flags);
}

/* Returns at once: the stream's work goes on, and its handle may already name another. */
CUresult sim_cuStreamDestroy_v2(CUstream stream)
{
	TRY(handle_check(HANDLE_STREAM, stream));
	TRY(capture_forbid(stream));
	handle_free(HANDLE_STREAM, stream);
	return CUDA_SUCCESS;
}

CUresult sim_cuStreamSynchronize(CUstream stream)
{
	TRY(stream_resolve(&stream));
	TRY(capture_forbid(stream));
	context_wait(stream->context, empty_at(stream));
	return CUDA_SUCCESS;
}

CUresult sim_cuStreamQuery(CUstream stream)
{
	TRY(stream_resolve(&stream));
	TRY(capture_forbid(stream));
	return empty_at(stream) <= caller.now ? CUDA_SUCCESS : CUDA_ERROR_NOT_READY;
}

CUresult sim_cuStreamWaitEvent(CUstream stream, CUevent event, unsigned int flags)
{
	TRY(stream_resolve(&stream));
	TRY(handle_check(HANDLE_EVENT, event));
	if (stream->capture || event->capture)
		return capture_wait(stream, event, flags & CU_EVENT_WAIT_EXTERNAL);
	stream_busy_until(stream, later(stream_next_start(stream), event->time));
	return CUDA_SUCCESS;
}
