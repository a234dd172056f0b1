#include <string.h>

#include "analysis/own_frame.h"
#include "job.h"
#include "unit.h"

#define STEPS 32
#define CALL_NS (5 * MICROSECOND)
#define MAIN "main:train.py:30 "
#define QUEUE "get:/usr/lib/python3.12/queue.py:9 "

static void gpu_step(struct job *job, enum call_op sync, int64_t nanos)
{
	job_call(job, OP_LAUNCH, CALL_NS, 0);
	job_call(job, sync, nanos, 0);
}

/* Each step is 8 ms of host code, and then 2 ms on the GPU. */
static void starve(struct job *job, enum call_op sync)
{
	struct stack *augment =
		job_stack(job, MAIN "augment:train.py:7 resize:/x/site-packages/a.py:1");
	struct stack *spin = job_stack(job, MAIN "wait:train.py:9");

	for (int step = 0; step < STEPS; step++) {
		job_spend(job, STATE_RUNNING, 8 * MILLISECOND, augment);
		gpu_step(job, sync, 2 * MILLISECOND);
		job->now_ns -= 2 * MILLISECOND;
		job_spend(job, STATE_RUNNING, 2 * MILLISECOND, spin);
	}
}

static const struct finding *only_finding(struct job *job, enum finding_kind kind,
					  enum loss_basis basis, const char *function)
{
	const struct finding *finding;

	job_end(job);
	assert_int_equal(job->summary->findings.count, 1);
	finding = job->summary->findings.items;
	assert_int_equal(finding->kind, kind);
	assert_int_equal(finding->basis, basis);
	assert_string_equal(finding->place ? finding->place->function : "", function);
	return finding;
}

static void assert_no_finding(struct job *job)
{
	job_end(job);
	assert_int_equal(job->summary->findings.count, 0);
	job_clear(job);
}

static void only_the_samples_in_idle_time_share_the_blame(void **state)
{
	const struct finding *finding;
	const struct idle_times *idle;
	struct job job;

	job_begin(&job);
	starve(&job, OP_DEVICE_SYNC);
	finding = only_finding(&job, FINDING_STARVED, LOSS_AT_LEAST, "augment");
	idle = &job_summary_of(&job, 0)->idle;
	assert_int_equal(finding->place->line, 7);
	assert_int_equal(finding->lost_ns, 8 * MILLISECOND * (STEPS - STEPS / 8 - 1));
	assert_int_equal(idle->blame_spots.count, 1);
	assert_int_equal(idle->blame_spots.items[0].nanos, 8 * MILLISECOND * (STEPS - 1));
	job_clear(&job);
}

static void after_an_attach_only_a_device_wide_sync_proves_idle_time(void **state)
{
	for (int is_wide = 0; is_wide < 2; is_wide++) {
		const struct finding *finding;
		const struct idle_times *idle;
		struct job job;

		job_begin(&job);
		job.processes[0].attached_ns = job.now_ns;
		starve(&job, is_wide ? OP_DEVICE_SYNC : OP_STREAM_SYNC);
		finding = only_finding(&job, FINDING_STARVED,
				       is_wide ? LOSS_AT_LEAST : LOSS_ESTIMATED, "augment");
		idle = &job_summary_of(&job, 0)->idle;
		assert_int_equal(is_wide ? idle->presumed_ns : idle->proven_ns, 0);
		assert_int_equal(idle_times_total(idle), 8 * MILLISECOND * (STEPS - 1));
		assert_int_equal(!strstr(finding->evidence, "assumes"), is_wide);
		job_clear(&job);
	}
}

static void nothing_is_idle_between_windows_nor_until_the_next_sync(void **state)
{
	const uint32_t flags = GAP_BETWEEN_WINDOWS | GAP_HIDES_WORK | GAP_HIDES_STATE;
	const struct idle_times *idle;
	struct job job;

	job_begin(&job);
	for (int window = 0; window < 4; window++) {
		starve(&job, OP_DEVICE_SYNC);
		job_write(&job, (struct item){ ITEM_GAP, .gap = { job.now_ns, job.now_ns + SECOND,
								  0, flags, "" } });
		job.now_ns += SECOND;
	}
	job_end(&job);
	idle = &job_summary_of(&job, 0)->idle;
	assert_int_equal(idle_times_total(idle), 8 * MILLISECOND * 4 * (STEPS - 1));
	assert_int_equal(idle->quiet_ns, 0);
	assert_int_equal(idle->looked_ns,
			 (10 * MILLISECOND + CALL_NS) * 4 * STEPS - 8 * MILLISECOND);
	job_clear(&job);
}

static void an_exit_after_the_trace_adds_no_time(void **state)
{
	struct job job;

	job_begin(&job);
	starve(&job, OP_DEVICE_SYNC);
	job_write(&job, (struct item){ ITEM_PROCESS_END, .end_ns = job.now_ns + SECOND });
	job_end(&job);
	assert_int_equal(job_summary_of(&job, 0)->idle.looked_ns,
			 (10 * MILLISECOND + CALL_NS) * STEPS - 8 * MILLISECOND);
	job_clear(&job);
}

static void the_same_fault_in_many_ranks_is_one_finding(void **state)
{
	struct job job;

	job_begin(&job);
	for (job.process = 0; job.process < JOB_PROCESSES; job.process++)
		starve(&job, OP_DEVICE_SYNC);
	assert_int_equal(only_finding(&job, FINDING_STARVED, LOSS_AT_LEAST, "augment")->alike,
			 JOB_PROCESSES - 1);
	job_clear(&job);
}

static void start_up_and_shutdown_are_no_faults(void **state)
{
	struct job job;

	job_begin(&job);
	for (int step = 0; step < STEPS; step++) {
		for (int i = 0; step < STEPS / 3 && i < 10; i++)
			job_call(&job, OP_ALLOCATE, MILLISECOND, 0);
		if (step == 0 || step == STEPS / 4)
			job_spend(&job, STATE_RUNNING, SECOND, job_stack(&job, "compile:a.py:1"));
		gpu_step(&job, OP_DEVICE_SYNC, 10 * MILLISECOND);
	}
	for (int i = 0; i < 100; i++)
		job_call(&job, OP_FREE, MILLISECOND, 0);
	job_spend(&job, STATE_RUNNING, SECOND, job_stack(&job, "save:a.py:1"));
	assert_no_finding(&job);
}

/* As in PyTorch, the optimiser's launch follows the last wait, so no idle time can be proven. */
static void pause_after_a_launch(struct job *job, const char *frames, int64_t wait_ns)
{
	struct stack *load;

	job_begin(job);
	load = job_stack(job, frames);
	job->processes[0].attached_ns = job->now_ns;
	for (int step = 0; step < STEPS; step++) {
		job_spend(job, STATE_RUNNING, 20 * MILLISECOND, load);
		gpu_step(job, OP_STREAM_SYNC, wait_ns);
		job_call(job, OP_LAUNCH, CALL_NS, 0);
	}
}

static void a_pause_is_a_fault_only_if_the_gpu_had_finished_after_it(void **state)
{
	struct job job;

	pause_after_a_launch(&job, MAIN "load:train.py:7", CALL_NS);
	only_finding(&job, FINDING_STARVED, LOSS_AT_MOST, "load");
	assert_int_equal(idle_times_total(&job_summary_of(&job, 0)->idle), 0);
	job_clear(&job);
	pause_after_a_launch(&job, MAIN "load:train.py:7", MILLISECOND);
	assert_no_finding(&job);
	pause_after_a_launch(&job, MAIN "cuEventQuery:/lib/libcuda.so.1", CALL_NS);
	assert_no_finding(&job);
}

static void launches_that_a_full_queue_slows_are_no_fault(void **state)
{
	struct job job;

	job_begin(&job);
	for (int step = 0; step < 2; step++) {
		for (int i = 0; i < 20000; i++)
			job_call(&job, OP_LAUNCH, 50 * MICROSECOND, 0);
		job_call(&job, OP_DEVICE_SYNC, 50 * MILLISECOND, 0);
	}
	assert_no_finding(&job);
}

/* The second thread of the process wakes, and is still running just after now. */
static void hand_over(struct job *job)
{
	const int64_t now_ns = job->now_ns;

	job->thread = 1;
	job->now_ns -= 10 * MILLISECOND;
	job_spend(job, STATE_ASLEEP, 10 * MILLISECOND - CALL_NS,
		  job_stack(job, "_feed:/usr/lib/python3.12/multiprocessing/queues.py:1"));
	job_spend(job, STATE_RUNNING, 2 * CALL_NS, NULL);
	job->now_ns = now_ns;
	job->thread = 0;
}

/*
 * The loader is a grandchild, as under a fork server, beside a helper that never wakes. The feeder
 * of its queue sleeps until each batch is ready.
 */
static void loader_wait(struct job *job, const char *wait, enum run_state state)
{
	struct stack *waiting, *decode;
	const int64_t began_ns = JOB_START_NS + MILLISECOND;

	job_begin(job);
	waiting = job_stack(job, wait);
	decode = job_stack(job, MAIN "decode:data.py:12");
	job->processes[1].parent = job->processes[0].lineage;
	job->processes[2].parent = job->processes[1].lineage;
	for (int step = 0; step < STEPS; step++) {
		job->process = 2;
		job_spend(job, state, 10 * MILLISECOND, decode);
		hand_over(job);
		job->now_ns -= 10 * MILLISECOND;
		job->process = job->thread = 0;
		job_spend(job, STATE_ASLEEP, 10 * MILLISECOND + 1, waiting);
		gpu_step(job, OP_DEVICE_SYNC, 2 * MILLISECOND);
	}
	job->process = 1;
	job->now_ns = began_ns;
	job_spend(job, STATE_ASLEEP, STEPS * 13 * MILLISECOND, job_stack(job, "serve:helper.py:1"));
}

static void a_wait_for_a_child_is_blamed_on_what_the_child_did(void **state)
{
	struct job job;

	for (int sleeps = 0; sleeps < 2; sleeps++) {
		const struct idle_times *idle;
		const struct finding *finding;

		loader_wait(&job, MAIN "fetch:train.py:5 " QUEUE "poll:/lib/libc.so.6",
			    sleeps ? STATE_ASLEEP : STATE_RUNNING);
		finding = only_finding(&job, FINDING_STARVED, LOSS_AT_LEAST, "decode");
		assert_non_null(strstr(finding->evidence, "in fetch (train.py:5),"));
		idle = &job_summary_of(&job, 0)->idle;
		assert_int_equal(idle->blame_spots.items[0].row->supplier.kind, SUPPLIER_CHILD);
		assert_int_equal(idle->blame_spots.items[0].row->supplier.state,
				 sleeps ? STATE_ASLEEP : STATE_RUNNING);
		assert_int_equal(idle->blame_spots.items[0].nanos,
				 (10 * MILLISECOND + 1) * (STEPS - 1));
		job_clear(&job);
	}
	loader_wait(&job, MAIN "throttle:train.py:5 clock_nanosleep:/lib/libc.so.6", STATE_RUNNING);
	only_finding(&job, FINDING_STARVED, LOSS_AT_LEAST, "throttle");
	job_clear(&job);
}

/* A child that works and sleeps by turns, to a clock of its own, through the whole job. */
static void bystander_add(struct job *job, const char *frames)
{
	const int64_t end_ns = JOB_START_NS + STEPS * 13 * MILLISECOND;
	struct stack *stack = job_stack(job, frames);

	job->process = 3;
	job->processes[3].parent = job->processes[0].lineage;
	for (job->now_ns = JOB_START_NS; job->now_ns < end_ns;) {
		job_spend(job, STATE_RUNNING, 7300 * MICROSECOND, stack);
		job_spend(job, STATE_ASLEEP, 3100 * MICROSECOND, stack);
	}
}

static void sleep_each_step(struct job *job, const char *frames)
{
	job_begin(job);
	for (int step = 0; step < STEPS; step++) {
		job_spend(job, STATE_ASLEEP, 10 * MILLISECOND, job_stack(job, frames));
		gpu_step(job, OP_DEVICE_SYNC, 2 * MILLISECOND);
	}
}

static void a_child_that_does_not_end_the_waits_gets_no_blame(void **state)
{
	struct job job;

	for (int has_loader = 0; has_loader < 2; has_loader++) {
		if (has_loader)
			loader_wait(&job, MAIN "fetch:train.py:5 poll:/lib/libc.so.6",
				    STATE_ASLEEP);
		else
			sleep_each_step(&job, MAIN "fetch:train.py:5 select:/lib/libc.so.6");
		bystander_add(&job, "innocent:other.py:4");
		only_finding(&job, FINDING_STARVED, LOSS_AT_LEAST, has_loader ? "decode" : "fetch");
		vector_for_each(spot, &job_summary_of(&job, 0)->idle.blame_spots)
			assert_true(!spot->place || strcmp(spot->place->function, "innocent") != 0);
		job_clear(&job);
	}
}

static void pytorchs_workers_are_known_by_their_stacks(void **state)
{
	struct job job;

	for (int is_worker = 0; is_worker < 2; is_worker++) {
		sleep_each_step(&job,
				MAIN "_get_data:/v/site-packages/torch/utils/data/dataloader.py:9");
		bystander_add(
			&job,
			is_worker ?
				"_worker_loop:/v/site-packages/torch/utils/data/_utils/worker.py:9 decode:data.py:12" :
				"innocent:other.py:4");
		only_finding(&job, FINDING_STARVED, LOSS_AT_LEAST, is_worker ? "decode" : "main");
		job_clear(&job);
	}
}

static void kernel_run(struct job *job, int64_t nanos)
{
	const struct activity activity = { .kind = ACTIVITY_KERNEL,
					   .inner_tid = job->threads[0][job->thread].tid,
					   .submitted_ns = job->now_ns,
					   .start_ns = job->now_ns + CALL_NS,
					   .end_ns = job->now_ns + CALL_NS + nanos };

	job_call(job, OP_LAUNCH, CALL_NS, 0);
	job_write(job, (struct item){ ITEM_ACTIVITY, .activity = activity });
}

static void a_helpers_small_kernels_do_not_draw_the_blame(void **state)
{
	struct stack *prepare, *side;
	struct job job;

	job_begin(&job);
	prepare = job_stack(&job, MAIN "prepare:train.py:7");
	side = job_stack(&job, "side:train.py:9");
	for (int step = 0; step < STEPS; step++) {
		const int64_t from_ns = job.now_ns;

		job.thread = 1;
		for (int i = 0; i < 3; i++) {
			job_spend(&job, STATE_ASLEEP, 3 * MILLISECOND, side);
			kernel_run(&job, CALL_NS);
		}
		job.thread = 0;
		job.now_ns = from_ns;
		job_spend(&job, STATE_RUNNING, 10 * MILLISECOND, prepare);
		kernel_run(&job, 10 * MILLISECOND);
		job_call(&job, OP_STREAM_SYNC, 10 * MILLISECOND, 0);
	}
	job_write(&job,
		  (struct item){ ITEM_COVERAGE, .coverage = { JOB_START_NS, job.now_ns, true } });
	only_finding(&job, FINDING_STARVED, LOSS_MEASURED, "prepare");
	assert_int_equal(job_summary_of(&job, 0)->idle.blame_spots.items[0].nanos / MILLISECOND /
				 (STEPS - 1),
			 10);
	job_clear(&job);
}

static void free_each_step(struct job *job, int64_t host_ns)
{
	job_begin(job);
	for (int step = 0; step < STEPS; step++) {
		job_call(job, OP_ALLOCATE, CALL_NS, 0);
		job_call(job, OP_LAUNCH, CALL_NS, 0);
		job_call(job, OP_FREE, 20 * MILLISECOND, 0);
		job->now_ns += host_ns;
	}
}

static void what_follows_a_free_is_lost_but_its_wait_for_kernels_is_not(void **state)
{
	struct job job;

	free_each_step(&job, 0);
	assert_no_finding(&job);
	free_each_step(&job, 4 * MILLISECOND);
	assert_int_equal(only_finding(&job, FINDING_ALLOCATION, LOSS_ESTIMATED, "")->lost_ns,
			 (4 * MILLISECOND + CALL_NS) * (STEPS - STEPS / 8 - 1));
	job_clear(&job);
}

static void tiny_copies_on_a_stream_that_nothing_waits_for_are_found(void **state)
{
	struct job job;

	for (int is_busy = 0; is_busy < 2; is_busy++) {
		job_begin(&job);
		for (int step = 0; step < STEPS; step++) {
			job.stream = JOB_STREAM + 1;
			for (int i = 0; i < 200; i++)
				job_call(&job, OP_COPY, CALL_NS, 64);
			job.stream = JOB_STREAM + 2;
			if (is_busy)
				job_call(&job, OP_LAUNCH, CALL_NS, 0);
			job.stream = JOB_STREAM;
			gpu_step(&job, OP_STREAM_SYNC, MILLISECOND);
		}
		if (is_busy) {
			assert_no_finding(&job);
			continue;
		}
		only_finding(&job, FINDING_TINY_COPIES, LOSS_AT_LEAST, "");
		job_clear(&job);
	}
}

static void a_place_from_few_samples_says_so(void **state)
{
	struct job job;

	job_begin(&job);
	for (int step = 0; step < 8; step++) {
		job_spend(&job, STATE_RUNNING, 2 * MILLISECOND, job_stack(&job, "prepare:a.py:1"));
		gpu_step(&job, OP_DEVICE_SYNC, MILLISECOND);
	}
	assert_non_null(
		strstr(only_finding(&job, FINDING_STARVED, LOSS_AT_LEAST, "prepare")->evidence,
		       "only 12 samples"));
	job_clear(&job);
	job_begin(&job);
	starve(&job, OP_DEVICE_SYNC);
	assert_null(strstr(only_finding(&job, FINDING_STARVED, LOSS_AT_LEAST, "augment")->evidence,
			   "samples"));
	job_clear(&job);
}

static void a_wait_for_a_cpu_is_placed_in_the_threads_own_code(void **state)
{
	struct job job;

	job_begin(&job);
	for (int step = 0; step < STEPS; step++) {
		job.thread = 1;
		job_spend(&job, STATE_RUNNING, MILLISECOND, job_stack(&job, "decode:data.py:12"));
		job.now_ns -= MILLISECOND;
		job.thread = 0;
		job_spend(&job, STATE_ASLEEP, MILLISECOND,
			  job_stack(&job, MAIN "sem_wait:/lib/libc.so.6"));
		job_spend(&job, STATE_WAITING_FOR_CPU, 20 * MILLISECOND, NULL);
		job_write(&job,
			  (struct item){ ITEM_SAMPLE,
					 .sample = { SAMPLE_TIMER, job.now_ns, MILLISECOND,
						     job_stack(&job, "prepare:train.py:7") } });
		job_spend(&job, STATE_RUNNING, CALL_NS, NULL);
		gpu_step(&job, OP_DEVICE_SYNC, 2 * MILLISECOND);
	}
	only_finding(&job, FINDING_NO_CPU, LOSS_AT_LEAST, "prepare");
	job_clear(&job);
}

static void an_upper_bound_comes_after_a_known_loss(void **state)
{
	const struct finding bound = { .kind = FINDING_NO_CPU,
				       .basis = LOSS_AT_MOST,
				       .lost_ns = 9 };
	const struct finding known = { .kind = FINDING_STARVED,
				       .basis = LOSS_AT_LEAST,
				       .lost_ns = 1 };
	finding_list findings = {};

	assert_int_equal(findings_offer(&findings, &bound) ?: findings_offer(&findings, &known), 0);
	findings_rank(&findings);
	assert_int_equal(findings.items[0].kind, FINDING_STARVED);
	vector_free(&findings);
}

static void a_loader_with_no_cpu_is_not_told_to_add_workers(void **state)
{
	const struct finding *finding;
	struct job job;

	loader_wait(&job, MAIN "fetch:train.py:5 poll:/lib/libc.so.6", STATE_WAITING_FOR_CPU);
	finding = only_finding(&job, FINDING_STARVED, LOSS_AT_LEAST, "fetch");
	assert_non_null(strstr(finding->evidence, "had no CPU"));
	assert_non_null(strstr(finding->remedy, "short of CPUs"));
	job_clear(&job);
}

static void a_slow_loader_is_not_taken_for_the_readback_before_the_wait(void **state)
{
	struct stack *waiting, *decode;
	struct job job;

	job_begin(&job);
	waiting = job_stack(&job, MAIN "fetch:train.py:5 poll:/lib/libc.so.6");
	decode = job_stack(&job, MAIN "decode:data.py:12");
	job.processes[1].parent = job.processes[0].lineage;
	for (int step = 0; step < STEPS; step++) {
		job.process = 1;
		job_spend(&job, STATE_RUNNING, 30 * MILLISECOND, decode);
		job.now_ns -= 20 * MILLISECOND;
		hand_over(&job);
		job.now_ns -= 10 * MILLISECOND;
		job.process = 0;
		job_spend(&job, STATE_ASLEEP, 10 * MILLISECOND, waiting);
		job_call(&job, OP_LAUNCH, CALL_NS, 0);
		job_call(&job, OP_COPY, CALL_NS, 4);
		job_call(&job, OP_STREAM_SYNC, 20 * MILLISECOND, 0);
	}
	only_finding(&job, FINDING_STARVED, LOSS_AT_LEAST, "decode");
	job_clear(&job);
}

static void only_a_wait_for_a_lock_is_blamed_on_another_thread_of_the_users(void **state)
{
	static const char *const cases[][3] = {
		{ MAIN "fetch:train.py:5 sem_wait:/lib/libc.so.6", "decode:data.py:12", "decode" },
		{ MAIN "fetch:train.py:5 recv:/lib/libc.so.6", "decode:data.py:12", "fetch" },
		{ MAIN "fetch:train.py:5 sem_wait:/lib/libc.so.6", "proxy:/v/libnccl.so", "fetch" },
	};

	for (size_t i = 0; i < ARRAY_SIZE(cases); i++) {
		struct stack *waiting, *other;
		struct job job;

		job_begin(&job);
		waiting = job_stack(&job, cases[i][0]);
		other = job_stack(&job, cases[i][1]);
		for (int step = 0; step < STEPS; step++) {
			job.thread = 1;
			job_spend(&job, STATE_RUNNING, 10 * MILLISECOND, other);
			job.now_ns -= 10 * MILLISECOND;
			job.thread = 0;
			job_spend(&job, STATE_ASLEEP, 10 * MILLISECOND, waiting);
			gpu_step(&job, OP_DEVICE_SYNC, 2 * MILLISECOND);
		}
		only_finding(&job, FINDING_STARVED, LOSS_AT_LEAST, cases[i][2]);
		job_clear(&job);
	}
}

static void the_users_frame_is_the_innermost_that_they_wrote(void **state)
{
	static const char *const cases[][2] = {
		{ MAIN "step:train.py:3 item:/v/site-packages/torch/x.py:1 f:/v/libtorch.so",
		  "step" },
		{ "main:/app cudaMalloc:/app pool_grow:/app :/lib/libcuda.so.1", "main" },
		{ "main:/app gemm:/app __device_stub__Z4gemm:/app cudaLaunchKernel:/app", "main" },
		{ "_start:/bin/python3.12 run:/v/site-packages/a.py:1 f:/v/site-packages/a.so",
		  "run" },
		{ "main:/app solve:/home/me/libsolver.so memcpy:/opt/libc.so.6", "solve" },
		{ "Py_RunMain:/opt/bin/python3 run:/opt/lib/python3.12/threading.py:1", "" },
		{ "start_thread:/lib/libc.so.6 :/app", "" },
		{ MAIN "inflate:/opt/conda/lib/libz.so.1", "main" },
		{ MAIN "solve:/home/me/extension.so:40", "solve" },
		{ MAIN "__init__:<string>:2", "main" },
		{ "<module>:<string>:9 step:<string>:2", "step" },
		{ MAIN "_bootstrap:/lib/python3.12/multiprocessing/process.py:1 "
		       "open:/v/site-packages/PIL/Image.py:1",
		  "open" },
	};
	struct job job;

	job_begin(&job);
	for (size_t i = 0; i < ARRAY_SIZE(cases); i++) {
		const struct place *place = stack_own_place(job_stack(&job, cases[i][0]));

		assert_string_equal(place ? place->function : "", cases[i][1]);
	}
	job_clear(&job);
}

static void a_stripped_program_is_named_by_its_binary(void **state)
{
	struct job job;

	job_begin(&job);
	job_spend(
		&job, STATE_RUNNING, 4 * MILLISECOND,
		job_stack(&job, "__libc_start_main:/lib/libc.so.6 :/bin/gzip read:/lib/libc.so.6"));
	job_end(&job);
	assert_string_equal(job_summary_of(&job, 0)->cpu.spots.items[0].place->module, "/bin/gzip");
	job_clear(&job);
}

static void five_findings_are_kept_by_time_lost_and_a_leak_is_among_them(void **state)
{
	finding_list findings = {};

	for (int kind = 0; kind < FINDING_KIND_COUNT; kind++) {
		const struct finding finding = { .kind = kind,
						 .basis = kind == FINDING_LEAK ? LOSS_NONE :
										 LOSS_MEASURED,
						 .lost_ns = kind };

		assert_int_equal(findings_offer(&findings, &finding), 0);
	}
	findings_rank(&findings);
	assert_int_equal(findings.count, FINDINGS_MAX);
	for (size_t i = 0; i + 2 < findings.count; i++)
		assert_true(findings.items[i].lost_ns > findings.items[i + 1].lost_ns);
	assert_int_equal(findings.items[0].kind, FINDING_KIND_COUNT - 1);
	assert_int_equal(findings.items[FINDINGS_MAX - 1].kind, FINDING_LEAK);
	vector_free(&findings);
}

int main(void)
{
	const struct CMUnitTest tests[] = {
		cmocka_unit_test(only_the_samples_in_idle_time_share_the_blame),
		cmocka_unit_test(after_an_attach_only_a_device_wide_sync_proves_idle_time),
		cmocka_unit_test(nothing_is_idle_between_windows_nor_until_the_next_sync),
		cmocka_unit_test(an_exit_after_the_trace_adds_no_time),
		cmocka_unit_test(the_same_fault_in_many_ranks_is_one_finding),
		cmocka_unit_test(start_up_and_shutdown_are_no_faults),
		cmocka_unit_test(a_pause_is_a_fault_only_if_the_gpu_had_finished_after_it),
		cmocka_unit_test(launches_that_a_full_queue_slows_are_no_fault),
		cmocka_unit_test(a_wait_for_a_child_is_blamed_on_what_the_child_did),
		cmocka_unit_test(a_child_that_does_not_end_the_waits_gets_no_blame),
		cmocka_unit_test(pytorchs_workers_are_known_by_their_stacks),
		cmocka_unit_test(a_helpers_small_kernels_do_not_draw_the_blame),
		cmocka_unit_test(what_follows_a_free_is_lost_but_its_wait_for_kernels_is_not),
		cmocka_unit_test(tiny_copies_on_a_stream_that_nothing_waits_for_are_found),
		cmocka_unit_test(a_place_from_few_samples_says_so),
		cmocka_unit_test(a_wait_for_a_cpu_is_placed_in_the_threads_own_code),
		cmocka_unit_test(an_upper_bound_comes_after_a_known_loss),
		cmocka_unit_test(a_loader_with_no_cpu_is_not_told_to_add_workers),
		cmocka_unit_test(a_slow_loader_is_not_taken_for_the_readback_before_the_wait),
		cmocka_unit_test(only_a_wait_for_a_lock_is_blamed_on_another_thread_of_the_users),
		cmocka_unit_test(the_users_frame_is_the_innermost_that_they_wrote),
		cmocka_unit_test(a_stripped_program_is_named_by_its_binary),
		cmocka_unit_test(five_findings_are_kept_by_time_lost_and_a_leak_is_among_them),
	};

	return cmocka_run_group_tests(tests, NULL, NULL);
}
