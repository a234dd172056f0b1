#include "collector/follower.h"

#include <errno.h>
#include <poll.h>
#include <pthread.h>
#include <string.h>
#include <sys/eventfd.h>
#include <unistd.h>

#include "base/clock.h"
#include "collector/hold.h"
#include "collector/python_intake.h"

/* The last threads of a process may still be reporting their calls when it is marked as ended. */
#define LAST_WORDS_MS 10
#define IDLE_MS 1000
#define LATE_NS (100 * MILLISECOND)

struct follower {
	struct follower_options options;
	struct programs *programs;
	struct links *links;
	struct prober *prober;
	struct recorder *recorder;
	pthread_t thread;
	bool running;
	int stop;
	int done;
	uint64_t missed;

	/* Of the last pass. */
	size_t live;
	size_t ending;
	size_t with_cuda;
};

struct follower *follower_new(const struct follower_options *options, struct programs *programs,
			      struct links *links, struct prober *prober, struct recorder *recorder)
{
	struct follower *follower = malloc(sizeof(*follower));

	if (!follower)
		return NULL;
	*follower = (struct follower){ .options = *options,
				       .programs = programs,
				       .links = links,
				       .prober = prober,
				       .recorder = recorder,
				       .stop = eventfd(0, EFD_CLOEXEC),
				       .done = eventfd(0, EFD_CLOEXEC) };
	if (follower->stop >= 0 && follower->done >= 0)
		return follower;
	follower_free(follower);
	return NULL;
}

static struct target *target_at(const struct follower *follower, uint32_t index)
{
	if (__atomic_load_n(&follower->programs->slots[index].state, __ATOMIC_ACQUIRE) == SLOT_FREE)
		return NULL;
	return recorder_target(follower->recorder, index);
}

/* Has the targets whose probes have lapsed, or @all, probed afresh. */
static void follower_start_over(struct follower *follower, bool all, int64_t since_ns)
{
	for (uint32_t i = 0; i < programs_slots_used(follower->programs); i++) {
		struct target *target = target_at(follower, i);

		if (!target || !target->attachments.count || !(all || prober_has_lapsed(target)))
			continue;
		prober_detach(target);
		target->slot->unheld_ns = since_ns;
		__atomic_add_fetch(&target->slot->changes, 1, __ATOMIC_SEQ_CST);
	}
}

/* The kernel sets a return probe for all who hit the entry, so none may be left anywhere. */
static void follower_drop_returns(struct follower *follower, const struct target *cause)
{
	recorder_note(
		follower->recorder,
		"process %u has a seccomp filter, and on this kernel a return probe would kill "
		"it. Using entry probes alone: calls have no duration or result, and there are "
		"no GPU timers. Linux 6.12.14 and 6.13.3 have the fix.",
		cause->process.pid);
	follower->programs->switches->entry_only = follower->options.entry_only_api;
	follower_start_over(follower, true, clock_now());
	links_wait(follower->links);
}

static bool target_fears_returns(const struct follower *follower, const struct target *target)
{
	struct process_status status;

	return follower->options.returns_kill_filtered &&
	       !follower->programs->switches->entry_only &&
	       !process_status_read((pid_t)target->process.pid, &status) && status.seccomp_filter;
}

/* It is gone, and ran on from @unheld_ns with a library that we never saw. */
static void target_miss(struct follower *follower, const struct target *target, int64_t unheld_ns)
{
	/* On a whole node, programs that live for a millisecond come and go all the time. */
	const bool matters =
		!follower->programs->options.system_wide || clock_now() - unheld_ns > LATE_NS;

	follower->missed += unheld_ns && !target->apis_probed && matters;
}

static void target_update(struct follower *follower, struct target *target)
{
	struct process_slot *slot = target->slot;
	const uint32_t changes = __atomic_load_n(&slot->changes, __ATOMIC_SEQ_CST);
	const int64_t unheld_ns =
		(int64_t)__atomic_exchange_n(&slot->unheld_ns, 0, __ATOMIC_SEQ_CST);
	const int found = prober_examine(follower->prober, target);

	if (found >= 0)
		python_note_mappings(follower->programs, target);
	if (found > 0 && target_fears_returns(follower, target))
		follower_drop_returns(follower, target);
	if (found >= 0)
		prober_attach(follower->prober, target, unheld_ns);
	if (found >= 0)
		sampler_note_mappings(follower->options.sampler, target);
	if (found < 0 && found != -ESRCH)
		recorder_note(
			follower->recorder,
			"could not read what process %u has loaded: %s. Its calls may be missing.",
			target->process.pid, strerror(-found));
	if (found == -ESRCH)
		target_miss(follower, target, unheld_ns);
	target->examined = true;
	__atomic_store_n(&slot->changes_handled, changes, __ATOMIC_SEQ_CST);
	if (slot->changes == changes)
		hold_release(slot);
}

static void target_retire(struct follower *follower, struct target *target)
{
	sampler_forget(follower->options.sampler, target);
	prober_forget(follower->prober, target);
	recorder_end_target(follower->recorder, target);
}

/* Returns true once all that it left in its ring has been read. */
static bool target_wind_down(struct follower *follower, struct target *target,
			     const struct ring *ring)
{
	struct process_slot *slot = target->slot;

	if (!target->end_seen_ns) {
		target_miss(follower, target, (int64_t)slot->unheld_ns);
		target->end_seen_ns = clock_now();
		slot->changes_handled = slot->changes;
		prober_detach(target);
	}
	if (clock_now() - target->end_seen_ns < LAST_WORDS_MS * MILLISECOND)
		return false;
	target->end_position = target->end_position ?: ring_produced(ring);
	if (ring_consumed(ring) < target->end_position)
		recorder_drain(follower->recorder);
	return sampler_has_read(follower->options.sampler, &target->end_of_samples) &&
	       ring_consumed(ring) >= target->end_position;
}

/* Returns true if it found a change, and so another pass may find more. */
static bool follower_pass(struct follower *follower)
{
	struct programs *programs = follower->programs;
	bool changed = false;

	ring_drain(programs->bell, NULL, NULL);
	follower->live = follower->ending = follower->with_cuda = 0;
	for (uint32_t i = 0; i < programs_slots_used(programs); i++) {
		struct target *target = target_at(follower, i);

		if (!target)
			continue;
		if (!target_is_live(target)) {
			follower->ending++;
			if (target_wind_down(follower, target, programs_ring_of(programs, i)))
				target_retire(follower, target);
			continue;
		}
		if (target->slot->changes != target->slot->changes_handled) {
			target_update(follower, target);
			changed = true;
		}
		follower->live++;
		follower->with_cuda += target->slot->is_probed;
	}
	return changed;
}

size_t follower_catch_up(struct follower *follower)
{
	/* How a file is probed depends on how many have it. */
	for (uint32_t i = 0; !follower->programs->options.system_wide &&
			     i < programs_slots_used(follower->programs);
	     i++) {
		struct target *target = target_at(follower, i);

		if (target)
			prober_examine(follower->prober, target);
	}
	follower_pass(follower);
	return follower->with_cuda;
}

static void *follower_run(void *context)
{
	struct follower *follower = context;
	struct switches *switches = follower->programs->switches;
	struct pollfd sources[] = { { follower->stop, POLLIN, 0 },
				    { ring_descriptor(follower->programs->bell), POLLIN, 0 },
				    { prober_descriptor(follower->prober), POLLIN, 0 } };
	bool was_empty = false;

	while (!sources[0].revents) {
		const int64_t now_ns = clock_now();
		bool changed, empty;
		int timeout_ms;

		/* The guardian turns it off when we stall. */
		switches->holding = follower->options.holds;
		if (prober_tidy(follower->prober, now_ns))
			follower_start_over(follower, false, now_ns);
		changed = follower_pass(follower);
		empty = !follower->live && !follower->ending &&
			!follower->programs->options.system_wide;
		if (empty && !was_empty)
			eventfd_write(follower->done, 1);
		was_empty = empty;
		timeout_ms = follower->ending ? LAST_WORDS_MS : IDLE_MS;
		poll(sources, ARRAY_SIZE(sources), changed ? 0 : timeout_ms);
	}
	return NULL;
}

int follower_start(struct follower *follower)
{
	const int error = pthread_create(&follower->thread, NULL, follower_run, follower);

	follower->running = !error;
	return -error;
}

int follower_descriptor(const struct follower *follower)
{
	return follower->done;
}

uint64_t follower_missed(const struct follower *follower)
{
	return follower->missed;
}

void follower_stop(struct follower *follower)
{
	if (follower->running) {
		eventfd_write(follower->stop, 1);
		pthread_join(follower->thread, NULL);
		follower->running = false;
	}
	follower->programs->switches->holding = 0;
	for (uint32_t i = 0; i < programs_slots_used(follower->programs); i++) {
		struct target *target = target_at(follower, i);

		if (target) {
			if (!target->end_seen_ns && !target_is_live(target))
				target_miss(follower, target, (int64_t)target->slot->unheld_ns);
			target->slot->unheld_ns = 0;
			hold_release(target->slot);
			prober_detach(target);
		}
	}
	prober_detach_shared(follower->prober);
}

void follower_free(struct follower *follower)
{
	if (!follower)
		return;
	follower_stop(follower);
	for (uint32_t i = 0; i < programs_slots_used(follower->programs); i++) {
		struct target *target = target_at(follower, i);

		if (target)
			target_retire(follower, target);
	}
	close(follower->stop);
	close(follower->done);
	free(follower);
}
