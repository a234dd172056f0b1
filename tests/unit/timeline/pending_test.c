#include "base/clock.h"
#include "script.h"
#include "unit.h"

enum {
	A = 0x100,
	B = 0x200,
	EVENT = 0x300,
	NON_BLOCKING = 1
};

static struct script script, *const s = &script;

/* Lets a millisecond pass, and returns its middle. */
static int64_t pause_here(void)
{
	s->now_ns += MILLISECOND;
	return s->now_ns - MILLISECOND / 2;
}

static int clear(void **state)
{
	script_clear(s);
	return 0;
}

/* Whether the GPU is called idle at the end of what has been played. */
static bool ends_idle(void)
{
	const int64_t time_ns = pause_here();

	script_end(s);
	return script_is_idle(s, time_ns);
}

static void a_span_runs_from_a_submission_to_its_proof(void **state)
{
	script_begin(s, false);
	play(s, LAUNCH);
	play(s, LAUNCH);
	play(s, STREAM_SYNC, .lasts_ns = 50000);
	assert_true(ends_idle());
	assert_int_equal(s->spans.count, 1);
	assert_int_equal(s->spans.items[0].span.from_ns, SCRIPT_START_NS);
	assert_int_equal(s->spans.items[0].span.to_ns, SCRIPT_START_NS + 52000);
	assert_int_equal(s->spans.items[0].span.operations, 2);
}

static void after_a_late_attach_only_a_device_synchronisation_shows_idleness(void **state)
{
	int64_t early_ns;

	script_begin(s, true);
	play(s, LAUNCH, .stream = A);
	play(s, STREAM_SYNC, .stream = A);
	early_ns = pause_here();
	play(s, DEVICE_SYNC);
	assert_true(ends_idle());
	assert_false(script_is_idle(s, early_ns));
}

static void one_device_does_not_vouch_for_another(void **state)
{
	script_begin(s, false);
	play(s, LAUNCH);
	play(s, DEVICE_SET, .device = 1);
	play(s, DEVICE_SYNC);
	assert_false(ends_idle());
}

static void threads_whose_devices_we_missed_do_not_vouch_for_each_other(void **state)
{
	script_begin(s, true);
	play(s, LAUNCH);
	s->tid = 2;
	play(s, DEVICE_SYNC);
	assert_false(ends_idle());
}

static void launches_on_one_stream_show_that_two_threads_share_a_device(void **state)
{
	script_begin(s, true);
	play(s, LAUNCH);
	play(s, LAUNCH, .stream = A);
	s->tid = 2;
	play(s, LAUNCH, .stream = A);
	play(s, DEVICE_SYNC);
	assert_true(ends_idle());
}

static void a_proof_reaches_through_a_wait(void **state)
{
	script_begin(s, false);
	play(s, LAUNCH, .stream = A);
	play(s, EVENT_RECORD, .stream = A, .event = EVENT);
	play(s, STREAM_WAIT, .stream = B, .event = EVENT);
	play(s, STREAM_SYNC, .stream = B);
	assert_true(ends_idle());
}

static bool legacy_copy_proves(bool created, uint64_t flags, enum copy_direction direction)
{
	bool idle;

	script_begin(s, false);
	if (created)
		play(s, STREAM_CREATE, .stream = A, .flags = flags);
	play(s, LAUNCH, .stream = A);
	play(s, COPY, .synchronous = true, .direction = direction);
	idle = ends_idle();
	script_clear(s);
	return idle;
}

static void only_a_copy_to_the_host_waits_and_only_for_streams_known_to_block(void **state)
{
	assert_true(legacy_copy_proves(true, 0, DIRECTION_DTOH));
	assert_false(legacy_copy_proves(true, 0, DIRECTION_HTOD));
	assert_false(legacy_copy_proves(true, 0, DIRECTION_DTOD));
	assert_false(legacy_copy_proves(true, NON_BLOCKING, DIRECTION_DTOH));
	assert_false(legacy_copy_proves(false, 0, DIRECTION_DTOH));
}

static void stream_zero_of_a_per_thread_call_is_the_threads_own(void **state)
{
	script_begin(s, false);
	play(s, LAUNCH, .per_thread = true);
	s->tid = 2;
	play(s, STREAM_SYNC, .per_thread = true);
	assert_false(ends_idle());
}

static void a_synchronisation_does_not_cover_what_was_submitted_meanwhile(void **state)
{
	int64_t began_ns;

	script_begin(s, false);
	play(s, LAUNCH);
	began_ns = s->now_ns;
	play(s, LAUNCH);
	s->tid = 2;
	play(s, DEVICE_SYNC, .began_ns = began_ns);
	assert_false(ends_idle());
}

static void captured_launches_are_not_work(void **state)
{
	script_begin(s, false);
	play(s, CAPTURE_BEGIN, .stream = A);
	play(s, EVENT_RECORD, .stream = A, .event = EVENT);
	play(s, STREAM_WAIT, .stream = B, .event = EVENT);
	play(s, LAUNCH, .stream = B);
	play(s, CAPTURE_END, .stream = A);
	play(s, LAUNCH, .stream = B);
	script_end(s);
	assert_int_equal(s->spans.count, 1);
	assert_int_equal(s->spans.items[0].span.operations, 1);
}

static void after_a_loss_a_stream_synchronisation_is_not_enough(void **state)
{
	int64_t early_ns;

	script_begin(s, false);
	play(s, LAUNCH);
	script_lose(s, 5000, GAP_HIDES_WORK);
	play(s, STREAM_SYNC);
	early_ns = pause_here();
	play(s, DEVICE_SYNC);
	assert_true(ends_idle());
	assert_false(script_is_idle(s, early_ns));
}

static void a_lost_choice_of_device_must_be_seen_again(void **state)
{
	int64_t early_ns;

	script_begin(s, false);
	play(s, LAUNCH);
	script_lose(s, 5000, GAP_HIDES_WORK | GAP_HIDES_STATE);
	play(s, DEVICE_SYNC);
	early_ns = pause_here();
	play(s, DEVICE_SET);
	play(s, DEVICE_SYNC);
	assert_true(ends_idle());
	assert_false(script_is_idle(s, early_ns));
}

static void a_new_stream_under_an_old_handle_does_not_vouch_for_the_old(void **state)
{
	script_begin(s, false);
	play(s, STREAM_CREATE, .stream = A, .flags = NON_BLOCKING);
	play(s, LAUNCH, .stream = A);
	play(s, STREAM_DESTROY, .stream = A);
	play(s, STREAM_CREATE, .stream = A, .flags = NON_BLOCKING);
	play(s, LAUNCH, .stream = A);
	play(s, STREAM_SYNC, .stream = A);
	assert_false(ends_idle());
}

static void streams_may_come_and_go_without_limit(void **state)
{
	script_begin(s, false);
	for (uint64_t handle = A; handle < A + 100000; handle++) {
		play(s, STREAM_CREATE, .stream = handle, .flags = NON_BLOCKING);
		play(s, LAUNCH, .stream = handle);
		play(s, STREAM_SYNC, .stream = handle);
		play(s, STREAM_DESTROY, .stream = handle);
	}
	assert_true(ends_idle());
	assert_int_equal(s->spans.count, 100000);
}

int main(void)
{
	const struct CMUnitTest tests[] = {
		cmocka_unit_test_teardown(a_span_runs_from_a_submission_to_its_proof, clear),
		cmocka_unit_test_teardown(
			after_a_late_attach_only_a_device_synchronisation_shows_idleness, clear),
		cmocka_unit_test_teardown(one_device_does_not_vouch_for_another, clear),
		cmocka_unit_test_teardown(
			threads_whose_devices_we_missed_do_not_vouch_for_each_other, clear),
		cmocka_unit_test_teardown(
			launches_on_one_stream_show_that_two_threads_share_a_device, clear),
		cmocka_unit_test_teardown(a_proof_reaches_through_a_wait, clear),
		cmocka_unit_test(only_a_copy_to_the_host_waits_and_only_for_streams_known_to_block),
		cmocka_unit_test_teardown(stream_zero_of_a_per_thread_call_is_the_threads_own,
					  clear),
		cmocka_unit_test_teardown(
			a_synchronisation_does_not_cover_what_was_submitted_meanwhile, clear),
		cmocka_unit_test_teardown(captured_launches_are_not_work, clear),
		cmocka_unit_test_teardown(after_a_loss_a_stream_synchronisation_is_not_enough,
					  clear),
		cmocka_unit_test_teardown(a_lost_choice_of_device_must_be_seen_again, clear),
		cmocka_unit_test_teardown(
			a_new_stream_under_an_old_handle_does_not_vouch_for_the_old, clear),
		cmocka_unit_test_teardown(streams_may_come_and_go_without_limit, clear),
	};

	return cmocka_run_group_tests(tests, NULL, NULL);
}
