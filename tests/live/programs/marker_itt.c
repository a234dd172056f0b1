/* marker_itt SCENE: ITT markers, through the real client library, in a program with no CUDA. */
#include <ittnotify.h>
#include <malloc.h>
#include <math.h>
#include <stdint.h>

#include "gate.h"
#include "scene.h"

#define NAME(text) (__itt_string_handle_create(text))
#define SET(counter, type, value) __itt_counter_set_value(counter, &(type){ value })

/* The client makes these by itself, before it has loaded the agent. */
static __itt_domain *game;
static __itt_string_handle *update;
static __itt_counter enemies;

static void begin(const __itt_domain *domain, __itt_string_handle *name)
{
	__itt_task_begin(domain, __itt_id_make(name, 1), __itt_null, name);
}

static void task(const __itt_domain *domain, __itt_string_handle *name)
{
	begin(domain, name);
	__itt_task_end(domain);
}

static void tasks(void)
{
	const __itt_id first = __itt_id_make(&game, 1), second = __itt_id_make(&game, 2);
	__itt_string_handle *solve;
	__itt_domain *physics;

	begin(game, NAME("early"));
	physics = __itt_domain_create("physics");
	solve = NAME("solve");
	gate_wait();
	__itt_task_end(game);
	for (int i = 0; i < 3; i++) {
		__itt_frame_begin_v3(game, NULL);
		begin(game, update);
		task(physics, solve);
		__itt_task_begin_fn(game, __itt_null, __itt_null, (void *)0x1234);
		__itt_task_end(game);
		__itt_marker(physics, __itt_null, NAME("hit"), __itt_scope_track);
		__itt_task_end(game);
		__itt_frame_end_v3(game, NULL);
	}
	__itt_task_begin_overlapped(game, first, __itt_null, NAME("first"));
	__itt_task_begin_overlapped(game, second, __itt_null, NAME("second"));
	__itt_region_begin(physics, first, __itt_null, NAME("region"));
	__itt_task_end_overlapped(game, first);
	__itt_region_end(physics, first);
	__itt_task_end_overlapped(game, second);
}

static void *end_frame(void *id)
{
	__itt_frame_end_v3(game, id);
	return NULL;
}

/* Each mark is named for the frames of "game" that are open at it. */
static void frames(void)
{
	__itt_id a = __itt_id_make(&game, 1), b = __itt_id_make(&game, 2);
	__itt_domain *submitted = __itt_domain_create("submitted");
	__itt_timestamp times[3];

#define MARK(text) __itt_marker(game, __itt_null, NAME(text), __itt_scope_track)
	__itt_frame_end_v3(game, NULL);
	__itt_frame_begin_v3(game, NULL);
	MARK("0");
	__itt_frame_begin_v3(game, NULL);
	MARK("1");
	__itt_frame_end_v3(game, NULL);
	MARK("");
	__itt_frame_begin_v3(game, &a);
	MARK("2");
	__itt_frame_begin_v3(game, &a);
	__itt_frame_begin_v3(game, &b);
	MARK("23");
	scene_on_threads(1, end_frame, &a);
	MARK("3");
	__itt_frame_end_v3(game, &b);
	MARK("");

	for (int i = 0; i < 3; i++) {
		times[i] = __itt_get_timestamp();
		printf("time %llu\n", times[i]);
	}
	__itt_frame_submit_v3(submitted, NULL, times[0], times[1]);
	__itt_frame_submit_v3(submitted, &a, times[2], __itt_timestamp_none);
	printf("time %llu\n", __itt_get_timestamp());
}

static void set_each_type(void)
{
#define TYPED(type) __itt_counter_create_typed(#type, "types", __itt_metadata_##type)
	SET(TYPED(u64), uint64_t, UINT64_C(1) << 40);
	SET(TYPED(s64), int64_t, -(INT64_C(1) << 40));
	SET(TYPED(u32), uint32_t, UINT32_MAX);
	SET(TYPED(s32), int32_t, -32);
	SET(TYPED(u16), uint16_t, UINT16_MAX);
	SET(TYPED(s16), int16_t, -16);
	SET(TYPED(float), float, 0.5F);
	__itt_counter_set_value_v3(__itt_counter_create_v3(game, "double", __itt_metadata_double),
				   &(double){ -0.25 });
}

static void *count_up(void *unused)
{
	for (int i = 0; i < 250; i++)
		__itt_counter_inc(enemies);
	return unused;
}

static void counters(void)
{
	__itt_string_handle *shots = NAME("shots");

	SET(enemies, uint64_t, 5);
	scene_on_threads(4, count_up, NULL);
	__itt_counter_inc_delta_v3(game, shots, 20);
	__itt_counter_inc_delta_v3(__itt_domain_create("other"), shots, 700);
	gate_wait();
	__itt_counter_dec(enemies);
	__itt_counter_inc_delta(__itt_counter_create("enemies", "game"), 6);
	__itt_counter_dec_delta(enemies, 10);
	__itt_counter_destroy(enemies);
	__itt_counter_inc(__itt_counter_create("enemies", "game"));
	__itt_counter_inc_v3(game, shots);
	__itt_counter_dec_delta_v3(game, shots, 10);
	__itt_counter_dec_v3(game, shots);
	set_each_type();
	task(game, NAME("done"));
}

static void paused(void)
{
	__itt_pause();
	gate_wait();
	task(game, NAME("paused before the tracer came"));
	__itt_resume();
	begin(game, NAME("cut by the pause"));
	__itt_pause_scoped(__itt_collection_scope_host);
	__itt_task_end(game);
	__itt_counter_inc(enemies);
	__itt_resume_scoped(__itt_collection_scope_offload);
	task(game, NAME("still paused"));
	__itt_resume_scoped(__itt_collection_scope_all);
	__itt_pause_scoped(__itt_collection_scope_offload);
	task(game, NAME("resumed"));
	__itt_counter_inc(enemies);
	__itt_detach();
	__itt_resume();
	task(game, NAME("detached"));
}

static void odd_arguments(void)
{
	__itt_counter real;

	task(game, NULL);
	task(__itt_domain_create(NULL), NAME(NULL));
	__itt_task_end_ptr(NULL);
	__itt_counter_inc(__itt_counter_create(NULL, NULL));
	__itt_counter_inc(__itt_counter_create_typed("no type", NULL, (__itt_metadata_type)-1));
	__itt_counter_inc(__itt_counter_create_v3(NULL, "no domain", __itt_metadata_u64));
	__itt_counter_inc_v3(game, NULL);
	__itt_counter_set_value(enemies, NULL);
	__itt_counter_destroy(NULL);
	real = __itt_counter_create_typed("real", NULL, __itt_metadata_double);
	SET(real, double, NAN);
	SET(real, double, INFINITY);
	SET(real, double, 2);
	__itt_frame_submit_v3(game, NULL, __itt_timestamp_none, 0);
	__itt_frame_submit_v3(game, NULL, 0, UINT64_MAX - 1);
	__itt_task_end_overlapped(game, __itt_null);
	__itt_thread_set_name("not ours");
	__itt_metadata_str_add(game, __itt_null, update, "not ours", 8);
	task(game, NAME("survived"));
}

/* As PyTorch does, which asks for a handle at every push. */
static void handles(void)
{
	size_t used[3];

	task(game, update); /* loads the agent */
	for (int round = 0; round < 3; round++) {
		for (int i = 0; i < 5000; i++) {
			__itt_string_handle *name;
			char text[16];

			snprintf(text, sizeof(text), "name %d", i);
			name = NAME(text);
			task(game, name);
			if (!name || strcmp(name->strA, text) || name != NAME(text))
				errx(1, "wrong handle for %s", text);
			__itt_counter_inc(__itt_counter_create(text, "game"));
			__itt_domain_create(text);
		}
		used[round] = mallinfo2().uordblks;
	}
	printf("%zu %zu\n", used[1], used[2]);
}

int main(int argc, char **argv)
{
	static const struct scene scenes[] = {
		{ "tasks", tasks },
		{ "frames", frames },
		{ "counters", counters },
		{ "paused", paused },
		{ "odd-arguments", odd_arguments },
		{ "handles", handles },
		{},
	};

	game = __itt_domain_create("game");
	update = NAME("update");
	enemies = __itt_counter_create("enemies", "game");
	scene_find(scenes, argv[argc - 1])->play();
	return 0;
}
