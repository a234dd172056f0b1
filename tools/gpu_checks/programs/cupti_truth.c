/*
 * Records what the GPU really did, through CUPTI, in the shape of torch.profiler's JSON so that
 * one reader serves both. Times are on CLOCK_MONOTONIC and kernel names are left mangled.
 */
#include <cupti.h>
#include <err.h>
#include <inttypes.h>
#include <stdio.h>
#include <stdlib.h>
#include <time.h>

#define BUFFER_BYTES (4 << 20)

static const CUpti_ActivityKind kinds[] = {
	CUPTI_ACTIVITY_KIND_CONCURRENT_KERNEL,
	CUPTI_ACTIVITY_KIND_MEMCPY,
	CUPTI_ACTIVITY_KIND_RUNTIME,
	CUPTI_ACTIVITY_KIND_DRIVER,
};

/* CUPTI's callbacks take no context. */
static FILE *output;
static size_t dropped_records;

static void check(CUptiResult result, const char *what)
{
	const char *name = "unknown error";

	if (result == CUPTI_SUCCESS)
		return;
	cuptiGetResultString(result, &name);
	errx(1, "CUPTI cannot %s: %s", what, name);
}

static uint64_t monotonic_ns(void)
{
	struct timespec now;

	clock_gettime(CLOCK_MONOTONIC, &now);
	return now.tv_sec * UINT64_C(1000000000) + now.tv_nsec;
}

static void write_event(const char *category, const char *name, uint64_t start_ns, uint64_t end_ns,
			uint32_t correlation, uint64_t bytes)
{
	if (fprintf(output,
		    "{\"ph\": \"X\", \"cat\": \"%s\", \"name\": \"%s\", \"ts\": %.3f, \"dur\": %.3f, "
		    "\"args\": {\"correlation\": %" PRIu32 ", \"bytes\": %" PRIu64 "}},\n",
		    category, name, (double)start_ns / 1e3, (double)(end_ns - start_ns) / 1e3,
		    correlation, bytes) < 0)
		err(1, "cannot write CUPTI's records");
}

static void write_record(const CUpti_Activity *record)
{
	const CUpti_ActivityKernel10 *kernel = (const void *)record;
	const CUpti_ActivityMemcpy6 *copy = (const void *)record;
	const CUpti_ActivityAPI *call = (const void *)record;

	switch (record->kind) {
	case CUPTI_ACTIVITY_KIND_CONCURRENT_KERNEL:
		write_event("kernel", kernel->name, kernel->start, kernel->end,
			    kernel->correlationId, 0);
		break;
	case CUPTI_ACTIVITY_KIND_MEMCPY:
		write_event("gpu_memcpy", "", copy->start, copy->end, copy->correlationId,
			    copy->bytes);
		break;
	case CUPTI_ACTIVITY_KIND_RUNTIME:
		write_event("cuda_runtime", "", call->start, call->end, call->correlationId, 0);
		break;
	case CUPTI_ACTIVITY_KIND_DRIVER:
		write_event("cuda_driver", "", call->start, call->end, call->correlationId, 0);
		break;
	default:
		break;
	}
}

static void give_buffer(uint8_t **buffer, size_t *size, size_t *most_records)
{
	*buffer = calloc(1, BUFFER_BYTES);
	if (!*buffer)
		err(1, "no buffer for CUPTI");
	*size = BUFFER_BYTES;
	*most_records = 0;
}

static void take_buffer(CUcontext context, uint32_t stream, uint8_t *buffer, size_t size,
			size_t filled)
{
	CUpti_Activity *record = NULL;
	size_t dropped = 0;

	(void)size;
	while (cuptiActivityGetNextRecord(buffer, filled, &record) == CUPTI_SUCCESS)
		write_record(record);
	check(cuptiActivityGetNumDroppedRecords(context, stream, &dropped), "count its losses");
	dropped_records += dropped;
	free(buffer);
}

/* Once in a process. Both functions exit on failure. */
void truth_start(const char *path)
{
	output = fopen(path, "w");
	if (!output || fputs("{\"traceEvents\": [\n", output) == EOF)
		err(1, "%s", path);
	check(cuptiActivityRegisterTimestampCallback(monotonic_ns), "take our clock");
	check(cuptiActivityRegisterCallbacks(give_buffer, take_buffer), "take buffers");
	for (size_t i = 0; i < sizeof(kinds) / sizeof(*kinds); i++)
		check(cuptiActivityEnable(kinds[i]), "start");
}

/* The device must be idle. */
void truth_stop(void)
{
	for (size_t i = 0; i < sizeof(kinds) / sizeof(*kinds); i++)
		check(cuptiActivityDisable(kinds[i]), "stop");
	check(cuptiActivityFlushAll(CUPTI_ACTIVITY_FLAG_FLUSH_FORCED), "flush");
	if (dropped_records)
		errx(1, "CUPTI dropped %zu records", dropped_records);
	/* The last element stands after the last comma. */
	if (fputs("{\"ph\": \"M\"}], \"baseTimeNanoseconds\": 0}\n", output) == EOF ||
	    fclose(output))
		err(1, "cannot write CUPTI's records");
}
