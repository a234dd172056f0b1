#include "step_loops.h"

#include "unit.h"

enum {
	MAIN,
	AUTOGRAD,
	BYSTANDER
};

#define BLOCK_MAX 64
#define STAGES_MAX 4
#define CALLS_WANTED 60000
/* Kernels from here on are outside every model's own. */
#define RARE (KERNEL + 5000)
#define VARIANT 10000

struct block {
	uint32_t kernels[BLOCK_MAX];
	uint32_t count;
	uint32_t repeats;
};

struct network {
	struct block embedding, head, loss, head_backward, optimiser, metrics;
	struct block forward[STAGES_MAX], backward[STAGES_MAX];
	uint32_t stages;
	uint32_t length;
	uint32_t uploads;
	bool uploads_wait, reads_loss_early, reads_loss_late, is_graph;
	uint32_t backward_thread;
	uint32_t load_ns;
	uint32_t varying;  /* one kernel in so many has variants for other shapes; 0 for none */
	uint32_t shape;	   /* of this batch */
	double extra_rate; /* of a stray kernel after any other */
	double tuning_rate;
};

/* Half of the kernels are ones that every part of a network uses, like a matrix product. */
static uint32_t make_block(struct trial *trial, struct block *block, uint32_t low, uint32_t high,
			   uint32_t repeats)
{
	const uint32_t own = KERNEL + 20 + trial_pick(trial, 0, 4000);

	block->count = trial_pick_scale(trial, low, high);
	block->repeats = repeats;
	for (uint32_t i = 0; i < block->count; i++)
		block->kernels[i] = trial_chance(trial, 0.5) ? KERNEL + trial_pick(trial, 0, 11) :
							       own + trial_pick(trial, 0, 20);
	return block->count * repeats;
}

static void make_network(struct trial *trial, struct network *net)
{
	const uint32_t depth = trial_pick_scale(trial, 1, 96),
		       width = trial_pick_scale(trial, 3, 32);

	*net = (struct network){ .stages = trial_chance(trial, 0.7) ? 1 : trial_pick(trial, 2, 4) };
	for (uint32_t i = 0; i < net->stages; i++) {
		const uint32_t layers = net->stages > 1 ? trial_pick(trial, 1, depth) : depth;

		net->length += make_block(trial, &net->forward[i], width, width, layers);
		net->length += make_block(trial, &net->backward[i], width, 2 * width, layers);
	}
	net->length += make_block(trial, &net->embedding, 1, 6, 1);
	net->length += make_block(trial, &net->head, 1, 6, 1);
	net->length += make_block(trial, &net->loss, 1, 5, 1);
	net->length += make_block(trial, &net->head_backward, 2, 10, 1);
	net->length += make_block(trial, &net->optimiser, 1, 8,
				  trial_chance(trial, 0.5) ? 1 : depth * trial_pick(trial, 2, 8));
	make_block(trial, &net->metrics, 1, 5, 1);
	net->uploads = trial_chance(trial, 0.7) ? trial_pick(trial, 1, 3) : 0;
	net->uploads_wait = trial_chance(trial, 0.5);
	net->reads_loss_early = trial_chance(trial, 0.15);
	net->reads_loss_late = trial_chance(trial, 0.5);
	net->is_graph = trial_chance(trial, 0.05);
	net->backward_thread = trial_chance(trial, 0.5) ? AUTOGRAD : MAIN;
	net->load_ns = trial_chance(trial, 0.7) ? trial_pick_scale(trial, 50000, 20000000) : 0;
	net->varying = trial_chance(trial, 0.3) ? trial_pick(trial, 8, 30) : 0;
	net->extra_rate = trial_chance(trial, 0.4) ? trial_pick_scale(trial, 1, 20) / 1000.0 : 0;
}

static void run_block(struct trial *trial, const struct network *net, const struct block *block,
		      uint32_t thread)
{
	for (uint32_t i = 0; i < block->repeats * block->count; i++) {
		const uint32_t kernel = block->kernels[i % block->count];
		const bool varies = net->varying && kernel % net->varying == 0;

		trial_act(trial, thread, kernel + (varies ? net->shape * VARIANT : 0));
		if (trial_chance(trial, net->extra_rate))
			trial_act(trial, thread, RARE + trial_pick(trial, 0, 5));
		if (i >= block->count || !trial_chance(trial, net->tuning_rate))
			continue;
		trial_act(trial, thread, ALLOCATE);
		for (uint32_t tries = trial_pick(trial, 2, 8); tries; tries--) {
			trial_act(trial, thread, RARE + trial_pick(trial, 10, 60));
			trial_act(trial, thread, SYNC);
		}
	}
}

static void read_back(struct trial *trial)
{
	trial_act(trial, MAIN, DOWNLOAD);
	trial_act(trial, MAIN, SYNC);
}

static void load_batch(struct trial *trial, struct network *net)
{
	trial->now_ns[MAIN] += trial_pick(trial, net->load_ns / 2, net->load_ns * 2);
	net->shape = trial_pick(trial, 0, 2);
	for (uint32_t i = 0; i < net->uploads; i++) {
		trial_act(trial, MAIN, UPLOAD);
		if (net->uploads_wait)
			trial_act(trial, MAIN, SYNC);
	}
}

static void run_forward(struct trial *trial, const struct network *net)
{
	run_block(trial, net, &net->embedding, MAIN);
	for (uint32_t i = 0; i < net->stages; i++)
		run_block(trial, net, &net->forward[i], MAIN);
	run_block(trial, net, &net->head, MAIN);
}

static void run_step(struct trial *trial, struct network *net)
{
	const uint32_t thread = net->backward_thread;

	load_batch(trial, net);
	if (net->is_graph) {
		trial_act(trial, MAIN, GRAPH);
		trial_act(trial, MAIN, SYNC);
		return;
	}
	run_forward(trial, net);
	run_block(trial, net, &net->loss, MAIN);
	if (net->reads_loss_early)
		read_back(trial);
	trial->now_ns[thread] = trial->now_ns[MAIN];
	run_block(trial, net, &net->head_backward, thread);
	for (uint32_t i = net->stages; i--;)
		run_block(trial, net, &net->backward[i], thread);
	trial->now_ns[MAIN] = trial->now_ns[thread];
	run_block(trial, net, &net->optimiser, MAIN);
	if (net->reads_loss_late)
		read_back(trial);
}

static void evaluate(struct trial *trial, struct network *net, const struct block *own,
		     uint32_t batches)
{
	trial_leave_steps(trial);
	for (uint32_t i = 0; i < batches; i++) {
		load_batch(trial, net);
		if (own)
			run_block(trial, net, own, MAIN);
		else
			run_forward(trial, net);
		run_block(trial, net, &net->metrics, MAIN);
		read_back(trial);
	}
}

static void initialise(struct trial *trial)
{
	for (uint32_t weights = trial_pick_scale(trial, 1, 100); weights; weights--) {
		trial_act(trial, MAIN, ALLOCATE);
		trial_act(trial, MAIN, trial_chance(trial, 0.7) ? UPLOAD : RARE + 70);
		trial_act(trial, MAIN, SYNC);
	}
}

/* A thread that prepares data or watches the run, to a clock of its own. */
static void add_bystander(struct trial *trial)
{
	const uint32_t rounds = trial_pick_scale(trial, 3, MAX(trial->calls.count / 20, 4));
	const int64_t period_ns = (trial->now_ns[MAIN] - trial->now_ns[BYSTANDER]) / rounds;
	const bool is_random = trial_chance(trial, 0.3);

	while (trial->now_ns[BYSTANDER] < trial->now_ns[MAIN]) {
		trial->now_ns[BYSTANDER] += period_ns * trial_pick(trial, 80, 120) / 100;
		trial_act(trial, BYSTANDER, UPLOAD);
		trial_act(trial, BYSTANDER, RARE + 80 + (is_random ? trial_pick(trial, 0, 9) : 0));
		trial_act(trial, BYSTANDER, SYNC);
	}
}

static int64_t time_within_step(struct trial *trial, size_t index)
{
	const struct true_step *step = &trial->truth.items[index];

	return step->from_ns + (step->core_end_ns - step->from_ns) * trial_pick(trial, 1, 99) / 100;
}

static void add_surroundings(struct trial *trial)
{
	if (trial_chance(trial, 0.25))
		add_bystander(trial);
	if (trial_chance(trial, 0.3))
		trial->attach_ns = time_within_step(trial, trial_pick(trial, 0, 3));
	if (trial_chance(trial, 0.3))
		trial->detach_ns = time_within_step(trial, trial->truth.count - 1);
}

void make_framework_loop(struct trial *trial)
{
	const uint32_t evaluation = trial_pick(trial, 0, 2); /* never, regularly or at random */
	const uint32_t every = trial_pick_scale(trial, 5, 100);
	const uint32_t batches = trial_pick(trial, 1, every / 3);
	const uint32_t log_every = trial_chance(trial, 0.4) ? trial_pick_scale(trial, 2, 50) : 0;
	const uint32_t warm_up = trial_pick(trial, 0, 2);
	const bool has_own_kernels = trial_chance(trial, 0.3);
	struct network net;
	struct block own;
	uint32_t steps;

	make_network(trial, &net);
	make_block(trial, &own, 8, 30, net.length / 100 + 1);
	net.is_graph &= !evaluation;
	steps = trial_pick_scale(trial, 12, MAX(12, MIN(400, CALLS_WANTED / MAX(net.length, 1))));
	initialise(trial);
	for (uint32_t i = 1; i <= steps; i++) {
		net.tuning_rate = i <= warm_up ? 0.3 / i : 0;
		trial_open_step(trial, i <= warm_up);
		run_step(trial, &net);
		trial_close_core(trial);
		net.tuning_rate = 0;
		if (log_every && i % log_every == 0)
			read_back(trial);
		if (evaluation == 1 ? i % every == 0 :
				      evaluation && trial_chance(trial, 1.0 / every))
			evaluate(trial, &net, has_own_kernels ? &own : NULL, batches);
	}
	add_surroundings(trial);
}

#define BODY_MAX 20000

struct body {
	VECTOR(uint32_t) actions;
};

static void append(struct body *body, uint32_t action)
{
	assert_int_equal(vector_push(&body->actions, action), 0);
}

/* Appends a few statements, each a launch or a counted loop of further statements. */
static void write_statements(struct trial *trial, struct body *body, uint32_t kernels, int depth)
{
	for (uint32_t statements = trial_pick(trial, 2, 7); statements; statements--) {
		const size_t from = body->actions.count;
		size_t length;

		if (!depth || trial_chance(trial, 0.7)) {
			append(body, trial_chance(trial, 0.05) ?
					     MEMSET :
					     KERNEL + trial_pick(trial, 0, kernels - 1));
			continue;
		}
		write_statements(trial, body, kernels, depth - 1);
		length = body->actions.count - from;
		for (uint32_t rounds = trial_pick_scale(trial, 1, 40);
		     rounds && body->actions.count + length < BODY_MAX; rounds--)
			for (size_t i = 0; i < length; i++)
				append(body, body->actions.items[from + i]);
	}
}

/* Runs the body with a few of its calls dropped, doubled or swapped for others. */
static void run_mutated(struct trial *trial, const struct body *body, size_t count, double rate)
{
	for (size_t i = 0; i < count; i++) {
		const uint32_t action = body->actions.items[i];

		if (action < KERNEL || !trial_chance(trial, rate)) {
			trial_act(trial, MAIN, action);
		} else if (trial_chance(trial, 0.5)) {
			trial_act(trial, MAIN, RARE + trial_pick(trial, 0, 30));
		} else if (trial_chance(trial, 0.5)) {
			trial_act(trial, MAIN, action);
			trial_act(trial, MAIN, action);
		}
	}
}

void make_handwritten_loop(struct trial *trial)
{
	const uint32_t kernels = trial_pick_scale(trial, 6, 300);
	const uint32_t pause_ns = trial_chance(trial, 0.5) ? trial_pick_scale(trial, 1e5, 1e7) : 0;
	const uint32_t check_every = trial_chance(trial, 0.5) ? trial_pick(trial, 8, 60) : 0;
	const uint32_t jitter = trial_pick(trial, 0, 1) * check_every / 2;
	const bool checks_with_body = trial_chance(trial, 0.5);
	uint32_t steps, next_check = check_every;
	struct body body = {};
	double rate;

	if (trial_chance(trial, 0.5))
		append(&body, UPLOAD);
	append(&body, KERNEL + kernels);
	write_statements(trial, &body, kernels, trial_pick(trial, 0, 3));
	if (trial_chance(trial, 0.6))
		append(&body, trial_chance(trial, 0.5) ? SYNC : DOWNLOAD);
	rate = body.actions.count > 20 && trial_chance(trial, 0.5) ?
		       trial_pick(trial, 1, 20) / 1000.0 :
		       0;
	steps = trial_pick_scale(trial, 12, MAX(12, MIN(2000, CALLS_WANTED / body.actions.count)));
	for (uint32_t i = trial_pick(trial, 0, 30); i; i--)
		trial_act(trial, MAIN, trial_chance(trial, 0.5) ? UPLOAD : RARE + 40 + i % 7);
	for (uint32_t i = 1; i <= steps; i++) {
		trial->now_ns[MAIN] += trial_pick(trial, pause_ns / 2, pause_ns);
		trial_open_step(trial, i == 1);
		run_mutated(trial, &body, body.actions.count, i == 1 ? 0.1 : rate);
		trial_close_core(trial);
		if (i != next_check)
			continue;
		next_check += check_every - jitter + trial_pick(trial, 0, 2 * jitter);
		trial_leave_steps(trial);
		trial->now_ns[MAIN] += pause_ns;
		if (checks_with_body)
			run_mutated(trial, &body, body.actions.count / 3, rate);
		for (uint32_t more = MAX(6, body.actions.count / 2); more; more--)
			trial_act(trial, MAIN, RARE + 50 + more % 5);
		read_back(trial);
	}
	vector_free(&body.actions);
	add_surroundings(trial);
}

static void make_markov_calls(struct trial *trial, uint32_t alphabet, uint32_t count)
{
	const uint32_t branches = trial_pick(trial, 2, 5), salt = trial_pick(trial, 0, 1 << 20);
	const double stickiness = trial_chance(trial, 0.3) ? trial_pick(trial, 30, 90) / 100.0 : 0;
	uint32_t state = 0;

	while (count--) {
		/* Each state has its own few successors, which all differ. */
		if (!trial_chance(trial, stickiness))
			state = (((state + salt) * 0x9e3779b1 >> 12) +
				 trial_pick(trial, 0, MIN(branches, alphabet) - 1)) %
				alphabet;
		trial_act(trial, MAIN, KERNEL + state);
	}
}

void make_random_calls(struct trial *trial)
{
	const uint32_t alphabet = trial_pick_scale(trial, 2, 2000);
	const uint32_t count = trial_pick_scale(trial, 20, 20000);
	const uint32_t threads = trial_pick(trial, 1, 2);
	const uint32_t first = trial_chance(trial, 0.5) ? KERNEL : UPLOAD;

	if (trial_chance(trial, 0.5)) {
		make_markov_calls(trial, alphabet, count);
		return;
	}
	for (uint32_t i = 0; i < count; i++) {
		const uint32_t action = trial_pick(trial, first, KERNEL + alphabet - 1);

		if (action != LOSS)
			trial_act(trial, trial_pick(trial, 0, threads - 1), action);
	}
}
