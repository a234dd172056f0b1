#include <errno.h>
#include <stdio.h>
#include <string.h>
#include <sys/mman.h>
#include <unistd.h>

#include "base/output_file.h"
#include "base/vector.h"
#include "capture/reader.h"
#include "capture/writer.h"
#include "unit.h"

#define START_NS 5000000000LL

struct specimen {
	uint64_t seed;
	int64_t now_ns;
	struct call_kind kinds[2];
	struct kernel_name kernels[2];
	struct process processes[2];
	struct thread threads[2];
};

static const struct specimen blank = {
	.seed = 7,
	.now_ns = START_NS,
	.kinds = { { .name = "cudaLaunchKernel",
		     .api = API_RUNTIME,
		     .op = OP_LAUNCH,
		     .takes_stream = true },
		   { .name = "cuMemAlloc", .api = API_DRIVER, .op = OP_ALLOCATE } },
	.kernels = { { .text = "plain" }, { .text = "odd \"\xff\n" } },
	.processes = { { .serial = 1,
			 .pid = 10,
			 .rank = -1,
			 .name = "a",
			 .command = "a b",
			 .cgroup = "",
			 .container = "" },
		       { .serial = 2,
			 .pid = 10,
			 .rank = 3,
			 .name = "c",
			 .command = "",
			 .cgroup = "/d",
			 .container = "e" } },
	.threads = { { .tid = 10, .name = "main" }, { .tid = 11, .name = "worker" } },
};

/* Returns which process and thread it is of. */
static size_t specimen_call(struct specimen *specimen, struct call *call)
{
	uint64_t *seed = &specimen->seed;

	*call = (struct call){ .kind = &specimen->kinds[random_below(seed, 2)],
			       .flags = random_below(seed, 4),
			       .result = (int32_t)random_below(seed, 3) - 1,
			       .inner_calls = random_below(seed, 3) };
	if (call->kind->op == OP_LAUNCH)
		call->kernel = &specimen->kernels[random_below(seed, 2)];
	call->start_ns = specimen->now_ns - (int64_t)random_below(seed, 1000);
	call->end_ns = specimen->now_ns += (int64_t)random_below(seed, 100000);
	for (int field = 0; field < FIELD_COUNT; field++)
		if (field != FIELD_DIRECTION && !random_below(seed, 3))
			call_set(call, field,
				 random_below(seed, UINT64_MAX) >> random_below(seed, 64));
	return random_below(seed, 2);
}

static int chunk_append(const struct chunk_header *chunk, void *context)
{
	return descriptor_write(*(int *)context, chunk, sizeof(*chunk) + chunk->stored_size);
}

static int sample_write(int calls, int calls_per_chunk)
{
	int file = memfd_create("capture", 0);
	struct capture_writer *writer = capture_writer_new(
		&(struct capture_info){ .start_ns = START_NS }, chunk_append, &file);
	struct specimen specimen = blank;
	struct call call;

	assert_int_equal(capture_write_header(file), 0);
	for (int i = 1; i <= calls; i++) {
		const size_t who = specimen_call(&specimen, &call);

		assert_int_equal(capture_write_call(writer, &specimen.processes[who],
						    &specimen.threads[who], &call),
				 0);
		if (i % calls_per_chunk == 0)
			assert_int_equal(capture_writer_flush(writer, specimen.now_ns,
							      i / calls_per_chunk % 2 ?
								      CHUNK_STARTS_SEGMENT :
								      0),
					 0);
	}
	assert_int_equal(capture_writer_flush(writer, specimen.now_ns, CHUNK_IS_LAST), 0);
	capture_writer_free(writer);
	return file;
}

static void call_compare(const struct item *item, struct specimen *specimen)
{
	const struct call *call = &item->call;
	struct call written;
	const size_t who = specimen_call(specimen, &written);

	assert_int_equal(item->tid, specimen->threads[who].tid);
	assert_int_equal(item->process->rank, specimen->processes[who].rank);
	assert_string_equal(item->process->command, specimen->processes[who].command);
	assert_string_equal(call->kind->name, written.kind->name);
	assert_string_equal(call->kernel ? call->kernel->text : "",
			    written.kernel ? written.kernel->text : "");
	assert_memory_equal(&call->start_ns, &written.start_ns,
			    offsetof(struct call, fields) - offsetof(struct call, start_ns));
	for (int field = 0; field < FIELD_COUNT; field++)
		assert_int_equal(call_field(call, field), call_field(&written, field));
}

/* The number of calls, each the same as was written; or an error. */
static int sample_read(int file)
{
	struct capture_reader *reader = NULL;
	struct specimen specimen = blank;
	int calls = 0, result = capture_reader_new(file, "specimen", &reader);
	struct item item;

	while (result >= 0 && (result = capture_reader_next(reader, &item)) > 0) {
		if (item.type == ITEM_CALL) {
			call_compare(&item, &specimen);
			calls++;
		}
	}
	capture_reader_free(reader);
	return result ?: calls;
}

static void random_calls_come_back_as_they_were_written(void **state)
{
	const int file = sample_write(200000, 45000);

	assert_int_equal(sample_read(file), 200000);
	close(file);
}

static void a_file_cut_anywhere_gives_its_whole_chunks(void **state)
{
	const int file = sample_write(12, 4);
	int last = 12, calls;

	for (off_t size = lseek(file, 0, SEEK_END) - 1;
	     !ftruncate(file, size) && (calls = sample_read(file)) >= 0; size--) {
		assert_true(calls == last || calls == last - 4);
		last = calls;
	}
	assert_int_equal(last, 4);
	close(file);
}

static void any_changed_byte_of_a_chunk_is_noticed(void **state)
{
	const int file = sample_write(2, 1);
	const off_t size = lseek(file, 0, SEEK_END);
	uint8_t *bytes = mmap(NULL, size, PROT_READ | PROT_WRITE, MAP_SHARED, file, 0);
	FILE *const messages = stderr;

	stderr = fopen("/dev/null", "w");
	for (off_t at = sizeof(struct file_header); at < size; at++) {
		bytes[at] ^= 0x10;
		assert_int_equal(sample_read(file), -EBADMSG);
		bytes[at] ^= 0x10;
	}
	fclose(stderr);
	stderr = messages;
	munmap(bytes, size);
	close(file);
}

int main(void)
{
	const struct CMUnitTest tests[] = {
		cmocka_unit_test(random_calls_come_back_as_they_were_written),
		cmocka_unit_test(a_file_cut_anywhere_gives_its_whole_chunks),
		cmocka_unit_test(any_changed_byte_of_a_chunk_is_noticed),
	};

	return cmocka_run_group_tests(tests, NULL, NULL);
}
