#include <math.h>
#include <string.h>

#include "base/clock.h"
#include "script.h"
#include "unit.h"

enum {
	A = 0x100,
	START = 0x300,
	STOP = 0x400,
	EXTERNAL = 1
};

static struct script script, *const s = &script;

static int clear(void **state)
{
	script_clear(s);
	return 0;
}

static void time_a_launch(void)
{
	play(s, EVENT_RECORD, .event = START);
	play(s, LAUNCH);
	play(s, EVENT_RECORD, .event = STOP);
}

static void read_timer(float elapsed_ms)
{
	play(s, EVENT_ELAPSED, .start_event = START, .event = STOP, .elapsed_ms = elapsed_ms);
}

static void an_awaited_timer_ends_with_the_wait(void **state)
{
	const struct gpu_timer *timer;

	script_begin(s, false);
	time_a_launch();
	play(s, EVENT_SYNC, .event = STOP, .lasts_ns = 997000);
	read_timer(0.25F);
	script_end(s);
	assert_int_equal(s->timers.count, 1);
	timer = &s->timers.items[0].timer;
	assert_int_equal(timer->duration_ns, 250000);
	assert_int_equal(timer->start_ns, SCRIPT_START_NS + 750000);
	assert_int_equal(timer->earliest_ns, SCRIPT_START_NS);
	assert_in_range(timer->latest_ns - timer->start_ns, 1000, 1100);
	assert_int_equal(timer->operations, 1);
	assert_non_null(timer->sole_kernel);
}

static void a_pair_of_records_counts_once_however_often_and_whichever_way_it_is_read(void **state)
{
	script_begin(s, false);
	time_a_launch();
	s->now_ns += MILLISECOND;
	read_timer(0.5F);
	read_timer(0.5F);
	for (int i = 0; i < 200000; i++)
		play(s, LAUNCH);
	play(s, EVENT_ELAPSED, .start_event = STOP, .event = START, .elapsed_ms = -0.5F);
	time_a_launch();
	script_end(s);
	assert_int_equal(s->timers.count, 1);
}

static void a_timer_that_is_read_very_late_keeps_its_kernel(void **state)
{
	script_begin(s, false);
	time_a_launch();
	for (int i = 0; i < 200000; i++)
		play(s, LAUNCH);
	read_timer(0.5F);
	script_end(s);
	assert_int_equal(s->timers.count, 1);
	assert_non_null(s->timers.items[0].timer.sole_kernel);
}

static void a_timer_already_running_at_attach_is_placed_by_its_stop(void **state)
{
	script_begin(s, true);
	play(s, EVENT_RECORD, .event = STOP);
	play(s, EVENT_SYNC, .event = STOP, .lasts_ns = 99000);
	read_timer(5);
	script_end(s);
	assert_int_equal(s->timers.count, 1);
	assert_int_equal(s->timers.items[0].timer.start_ns,
			 SCRIPT_START_NS + 100000 - 5 * MILLISECOND);
	assert_int_equal(s->timers.items[0].timer.operations, OPERATIONS_UNKNOWN);
}

static void records_from_before_a_loss_are_not_relied_on(void **state)
{
	script_begin(s, false);
	time_a_launch();
	script_lose(s, MILLISECOND, GAP_HIDES_WORK);
	read_timer(0.1F);
	script_end(s);
	assert_int_equal(s->timers.count, 0);
	assert_int_equal(s->unplaced[UNPLACED_UNSEEN], 1);
}

static void a_graph_that_records_an_event_hides_its_earlier_record(void **state)
{
	script_begin(s, false);
	play(s, CAPTURE_BEGIN, .stream = A);
	play(s, EVENT_RECORD, .stream = A, .event = START, .flags = EXTERNAL);
	play(s, EVENT_RECORD, .stream = A, .event = STOP, .flags = EXTERNAL);
	play(s, CAPTURE_END, .stream = A);
	time_a_launch();
	play(s, GRAPH_LAUNCH, .stream = A);
	play(s, DEVICE_SYNC, .lasts_ns = MILLISECOND);
	read_timer(0.1F);
	script_end(s);
	assert_int_equal(s->timers.count, 0);
}

static void an_impossible_elapsed_time_is_left_out_and_spoils_no_other(void **state)
{
	script_begin(s, false);
	time_a_launch();
	read_timer(100);
	time_a_launch();
	read_timer(NAN);
	time_a_launch();
	play(s, EVENT_SYNC, .event = STOP, .lasts_ns = 97000);
	read_timer(0.095F);
	script_end(s);
	assert_int_equal(s->unplaced[UNPLACED_CONTRADICTED], 2);
	assert_int_equal(s->timers.count, 1);
	assert_in_range(s->timers.items[0].timer.latest_ns - s->timers.items[0].timer.earliest_ns,
			5000, 6100);
}

/* A GPU with a drifting clock, that keeps the truth about an hour of a random program. */
enum {
	STREAMS = 3,
	PAIRS = 8
};

struct gpu {
	uint64_t seed;
	double rate;
	int64_t free_ns[STREAMS];
	struct {
		int64_t time_ns;
		uint64_t call;
		bool read;
	} events[2 * PAIRS];
	VECTOR(int64_t) true_ns; /* by correlation number */
	VECTOR(int64_t) busy_ns;
	size_t pairs_read;
};

static int64_t gpu_enqueue(struct gpu *gpu, size_t stream, int64_t lasts_ns)
{
	const int64_t ready_ns = s->now_ns + (int64_t)random_below(&gpu->seed, 1000);

	return gpu->free_ns[stream] = MAX(gpu->free_ns[stream], ready_ns) + lasts_ns;
}

static void gpu_record(struct gpu *gpu, size_t event, size_t stream)
{
	gpu->events[event].time_ns = gpu_enqueue(gpu, stream, 0);
	gpu->events[event].call =
		play(s, EVENT_RECORD, .stream = A + stream, .event = START + event);
	gpu->events[event].read = false;
	assert_int_equal(vector_reserve(&gpu->true_ns, s->calls + 1), 0);
	gpu->true_ns.items[s->calls] = gpu->events[event].time_ns;
}

static void gpu_read(struct gpu *gpu, size_t start, size_t stop)
{
	const double ticks = floor((double)gpu->events[stop].time_ns * gpu->rate / 500) -
			     floor((double)gpu->events[start].time_ns * gpu->rate / 500);

	play(s, EVENT_SYNC, .event = START + stop,
	     .lasts_ns = MAX(gpu->events[stop].time_ns - s->now_ns, 0) + 1500);
	play(s, EVENT_ELAPSED, .start_event = START + start, .event = START + stop,
	     .elapsed_ms = (float)(ticks / 2000));
}

static void gpu_step(struct gpu *gpu)
{
	const size_t stream = random_below(&gpu->seed, STREAMS),
		     start = 2 * (1 + random_below(&gpu->seed, PAIRS - 1));

	switch (random_below(&gpu->seed, 5)) {
	case 0:
	case 1:
		gpu_record(gpu, start, stream);
		for (uint64_t i = random_below(&gpu->seed, 4); i; i--) {
			assert_int_equal(
				vector_push(&gpu->busy_ns,
					    gpu_enqueue(gpu, stream,
							10 + (int64_t)random_below(
								     &gpu->seed, 5 * MILLISECOND)) -
						    5),
				0);
			play(s, LAUNCH, .stream = A + stream);
		}
		gpu_record(gpu, start + 1, stream);
		break;
	case 2:
		if (!gpu->events[start].call)
			break;
		gpu_read(gpu, start, start + 1);
		gpu->pairs_read += !gpu->events[start].read;
		gpu->events[start].read = true;
		break;
	case 3:
		gpu->free_ns[stream] = MAX(gpu->free_ns[stream], gpu->events[start + 1].time_ns);
		play(s, STREAM_WAIT, .stream = A + stream, .event = START + start + 1);
		break;
	default:
		s->now_ns += (int64_t)random_below(&gpu->seed, 30 * MILLISECOND) *
			     (random_below(&gpu->seed, 8) ? 0 : 16);
	}
}

static int span_compare(const void *left, const void *right)
{
	return COMPARE(((const struct kept_span *)left)->span.from_ns,
		       ((const struct kept_span *)right)->span.from_ns);
}

static int time_compare(const void *left, const void *right)
{
	return COMPARE(*(const int64_t *)left, *(const int64_t *)right);
}

static void gpu_check_spans(struct gpu *gpu)
{
	int64_t covered_ns = 0;
	size_t next = 0;

	vector_sort(&s->spans, span_compare);
	vector_sort(&gpu->busy_ns, time_compare);
	vector_for_each(busy_ns, &gpu->busy_ns) {
		for (; next < s->spans.count && s->spans.items[next].span.from_ns <= *busy_ns;
		     next++)
			covered_ns = MAX(covered_ns, s->spans.items[next].span.to_ns);
		assert_true(*busy_ns <= covered_ns);
	}
	assert_true(s->spans.count > 1000);
}

static void over_an_hour_of_drift_every_true_time_stays_inside_its_bounds(void **state)
{
	for (uint64_t seed = 1; seed <= 3; seed++) {
		struct gpu gpu = { .seed = seed, .rate = 1 + ((double)seed - 2) * 150e-6 };

		script_begin(s, false);
		for (size_t i = 0; i < STREAMS; i++)
			play(s, STREAM_CREATE, .stream = A + i, .flags = 1);
		gpu_record(&gpu, 0, 0);
		while (s->now_ns < SCRIPT_START_NS + 3600 * SECOND)
			gpu_step(&gpu);
		gpu_record(&gpu, 1, 0);
		gpu_read(&gpu, 0, 1);
		s->now_ns += SECOND;
		script_end(s);

		assert_int_equal(s->timers.count, gpu.pairs_read + 1);
		vector_for_each(kept, &s->timers) {
			const struct gpu_timer *timer = &kept->timer;

			assert_in_range(
				gpu.true_ns.items ? gpu.true_ns.items[timer->start_correlation] : 0,
				timer->earliest_ns, timer->latest_ns);
			assert_in_range(timer->start_ns, timer->earliest_ns, timer->latest_ns);
		}
		gpu_check_spans(&gpu);
		vector_free(&gpu.true_ns);
		vector_free(&gpu.busy_ns);
		script_clear(s);
	}
}

int main(void)
{
	const struct CMUnitTest tests[] = {
		cmocka_unit_test_teardown(an_awaited_timer_ends_with_the_wait, clear),
		cmocka_unit_test_teardown(
			a_pair_of_records_counts_once_however_often_and_whichever_way_it_is_read,
			clear),
		cmocka_unit_test_teardown(a_timer_that_is_read_very_late_keeps_its_kernel, clear),
		cmocka_unit_test_teardown(a_timer_already_running_at_attach_is_placed_by_its_stop,
					  clear),
		cmocka_unit_test_teardown(records_from_before_a_loss_are_not_relied_on, clear),
		cmocka_unit_test_teardown(a_graph_that_records_an_event_hides_its_earlier_record,
					  clear),
		cmocka_unit_test_teardown(
			an_impossible_elapsed_time_is_left_out_and_spoils_no_other, clear),
		cmocka_unit_test(over_an_hour_of_drift_every_true_time_stays_inside_its_bounds),
	};

	return cmocka_run_group_tests(tests, NULL, NULL);
}
