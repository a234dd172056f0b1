// marker_functions SCENE [wait]: calls functions for --frame and --phase to find. Uses no CUDA.
#include <csetjmp>
#include <cstdio>
#include <cstdlib>
#include <cstring>
#include <dlfcn.h>
#include <execinfo.h>
#include <pthread.h>
#include <ucontext.h>
#include <unistd.h>

#include "gate.h"

#define KEPT __attribute__((noipa))
#define ROUNDS 10

static volatile long total;
static bool waits;

extern "C" {
long plugin_work(long value);

KEPT void load_batch(void)
{
	total += 1;
}

KEPT void load_labels(void)
{
	total += 2;
}

KEPT void draw_begin(void)
{
	total += 3;
}

KEPT void draw_end(void)
{
	total += 4;
}

KEPT void afterwards(void)
{
	total += 5;
}
}

namespace physics
{
KEPT void solve(int steps)
{
	total += steps;
}

KEPT void solve(double time)
{
	total += (long)time;
}

template <typename Real> KEPT Real integrate(Real value)
{
	total += 6;
	return value * 2;
}

struct Mesh {
	KEPT void refine(unsigned int levels) const
	{
		total += levels;
	}
};
} // namespace physics

// Only the symbol table knows of this one.
KEPT static void train_step(void)
{
	load_batch();
	load_labels();
	draw_begin();
	physics::solve(1);
	physics::solve(2.0);
	physics::solve(3.0);
	draw_end();
	physics::integrate(1.0F);
	physics::integrate(1.0);
	physics::Mesh().refine(2);
	total++;
}

static void loop(void)
{
	for (int i = 0; i < ROUNDS; i++)
		train_step();
}

static void threads(void)
{
	pthread_t workers[4];

	for (pthread_t &worker : workers)
		pthread_create(
			&worker, nullptr, [](void *) { return loop(), (void *)nullptr; }, nullptr);
	for (pthread_t worker : workers)
		pthread_join(worker, nullptr);
	total = 0;
}

KEPT void waits_inside(void)
{
	gate_wait();
	load_batch();
	total++;
}

static void inside(void)
{
	waits_inside();
	loop();
}

struct Guard {
	~Guard()
	{
		puts("unwound");
	}
};

KEPT void thrower(int round)
{
	if (round % 2)
		throw round;
}

KEPT void guarded(int round)
{
	const Guard guard;

	thrower(round);
}

KEPT void catcher(int round)
{
	try {
		guarded(round);
	} catch (int thrown) {
		printf("caught %d\n", thrown);
	}
	afterwards();
	total++;
}

static void exceptions(void)
{
	for (int i = 0; i < ROUNDS; i++)
		catcher(i);
}

static jmp_buf landing;

KEPT void jumper(int round)
{
	if (round % 2)
		longjmp(landing, 1);
}

KEPT void jumped_over(int round)
{
	jumper(round);
	total++;
}

KEPT void lander(int round)
{
	if (setjmp(landing))
		puts("landed");
	else
		jumped_over(round);
	afterwards();
	total++;
}

static void jumps(void)
{
	for (int i = 0; i < ROUNDS; i++)
		lander(i);
}

KEPT long tail_target(long value)
{
	total += value;
	return value + 1;
}

KEPT long tail_near(long value)
{
	total++;
	return tail_target(value * 3);
}

KEPT long tail_far(const char *digits)
{
	total++;
	return strtol(digits, nullptr, 10);
}

static void tails(void)
{
	long (*volatile by_pointer)(const char *) = tail_far;

	for (int i = 0; i < ROUNDS; i++) {
		printf("%ld\n", tail_near(i));
		printf("%ld\n", tail_far("42"));
		printf("%ld\n", by_pointer("43"));
		afterwards();
	}
}

KEPT long descend(int depth)
{
	const long below = depth > 1 ? descend(depth - 1) : 0;

	total += below;
	return below + depth;
}

static void recursion(void)
{
	printf("%ld\n", descend(200));
	afterwards();
}

static void abyss(void)
{
	printf("%ld\n", descend(1000));
	afterwards();
}

static ucontext_t scheduler, fibers[2];

KEPT void yielder(int fiber)
{
	swapcontext(&fibers[fiber], &scheduler);
	total += fiber;
}

KEPT void resumer(int fiber)
{
	swapcontext(&scheduler, &fibers[fiber]);
	total++;
}

static void fiber_run(int fiber)
{
	for (int i = 0; i < ROUNDS; i++) {
		printf("fiber %d, round %d\n", fiber, i);
		yielder(fiber);
	}
}

static void switches(void)
{
	static char stacks[2][1 << 16];

	for (int i = 0; i < 2; i++) {
		getcontext(&fibers[i]);
		fibers[i].uc_stack = { stacks[i], 0, sizeof(stacks[i]) };
		fibers[i].uc_link = &scheduler;
		makecontext(&fibers[i], (void (*)())fiber_run, 1, i);
	}
	for (int i = 0; i < 2 * (ROUNDS + 1); i++)
		resumer(i % 2);
	afterwards();
}

// A return probe would show here as another address, or as a shorter stack.
KEPT void looks_back(void)
{
	void *callers[16];
	const int depth = backtrace(callers, 16);

	printf("%d deep, called from %td\n", depth,
	       (char *)__builtin_return_address(0) - (char *)looks_back);
}

KEPT void quitter(int depth)
{
	if (depth == 1)
		exit(0);
	if (depth > 1)
		quitter(depth - 1);
	total++;
}

static void exits(void)
{
	quitter(200);
}

static void plugin(void)
{
	void *library = dlopen("./libplugin.so.1", RTLD_NOW);
	auto work = (decltype(plugin_work) *)dlsym(library, "plugin_work");

	// A tracer that attached needs a moment for a new library. A probe changes the first byte.
	while (waits && *(volatile unsigned char *)work != 0xcc)
		usleep(1000);
	if (waits)
		usleep(200000);
	for (int i = 0; i < ROUNDS; i++)
		total += work(i);
}

int main(int count, char **words)
{
	static const struct {
		const char *name;
		void (*play)(void);
	} scenes[] = {
		{ "loop", loop },	    { "threads", threads },
		{ "inside", inside },	    { "exceptions", exceptions },
		{ "jumps", jumps },	    { "tails", tails },
		{ "recursion", recursion }, { "abyss", abyss },
		{ "switches", switches },   { "backtrace", looks_back },
		{ "exit", exits },	    { "plugin", plugin },
	};

	waits = count > 2;
	if (waits)
		gate_wait();
	for (const auto &scene : scenes)
		if (strcmp(scene.name, words[1]) == 0)
			scene.play();
	printf("total %ld\n", total);
	return 0;
}
