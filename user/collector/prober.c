#include "collector/prober.h"

#include <errno.h>
#include <fcntl.h>
#include <signal.h>
#include <string.h>
#include <sys/signalfd.h>
#include <unistd.h>

#include "base/clock.h"
#include "base/log.h"
#include "collector/marker_prober.h"
#include "discover/host_driver.h"

/* So that the next process of a job finds its libraries probed. */
#define GRACE_NS (60 * SECOND)
#define PRUNE_EVERY_NS SECOND
#define REMIND_AFTER_NS (5 * SECOND)
/*
 * Each link to one process makes every hit, attach and detach on the file dearer. Past this many
 * processes, one link serves them all, and others who use the file pay for a trap.
 */
#define OWN_LINKS_MAX 8

struct binary_probes {
	struct probe_set *set;
	struct link *shared; /* system-wide */
	int64_t shared_ns;
	bool tried_to_share;
	int error;
};

struct prober {
	struct prober_options options;
	struct programs *programs;
	struct links *links;
	struct recorder *recorder;
	struct marker_prober *markers;
	struct binaries binaries;
	unsigned int apis_found;
	int watcher;
	bool yielded;
	bool ending; /* the probes all come off at once, and the leases later */
	int64_t pruned_ns;
	int64_t remind_ns; /* 0 once done */
};

static void probes_free(struct prober *prober, struct binary *binary)
{
	struct binary_probes *probes = binary->probes;

	marker_prober_release(binary);
	if (!probes)
		return;
	link_free(probes->shared);
	probe_set_free(probes->set);
	if (probes->shared && !prober->ending) {
		links_wait(prober->links);
		fcntl(binary->descriptor, F_SETLEASE, F_UNLCK);
	}
	free(probes);
	binary->probes = NULL;
}

/*
 * Probes stay at their offsets when a file is overwritten, and would wreck its next user. A lease
 * makes a writer wait for us, and its signal wakes even a stopped tracer. A file that cannot be
 * leased (it is open for writing, or on NFS) is probed process by process instead.
 */
static int probes_share(const struct binary *binary, struct binary_probes *probes)
{
	int error;

	if (fcntl(binary->descriptor, F_SETSIG, LEASE_SIGNAL) ||
	    fcntl(binary->descriptor, F_SETLEASE, F_RDLCK))
		return 0;
	error = link_new(probes->set, 0, &probes->shared);
	probes->shared_ns = clock_now();
	if (error)
		fcntl(binary->descriptor, F_SETLEASE, F_UNLCK);
	return error;
}

static int probes_prepare(struct prober *prober, struct binary *binary)
{
	struct binary_probes *probes = binary->probes;

	if (!probes) {
		binary->probes = probes = calloc(1, sizeof(*probes));
		if (!probes)
			return -ENOMEM;
		probes->error = probe_set_new(prober->links, binary->descriptor,
					      &binary->cuda.sites, false, &probes->set);
		log_debug("%s: %zu probe sites", binary->path, binary->cuda.sites.count);
	}
	if (!probes->error && !probes->tried_to_share &&
	    (prober->programs->options.system_wide ||
	     (binary->mappers > OWN_LINKS_MAX && prober->options.may_share))) {
		probes->tried_to_share = true;
		probes->error = probes_share(binary, probes);
	}
	return probes->error;
}

static void prober_complain(struct prober *prober, const char *path, int error)
{
	recorder_note(prober->recorder,
		      "could not probe %s: %s. Any CUDA calls in it are missing; "
		      "'sudo bpftrace-gpu doctor' may say why.",
		      path, strerror(-error));
}

static void host_driver_probe(const char *path, void *context)
{
	struct prober *prober = context;
	struct binary *binary;
	int error;

	if (binaries_get(&prober->binaries, path, path, &binary) || !binary->cuda.sites.count)
		return;
	binary->users++;
	error = probes_prepare(prober, binary);
	if (error)
		prober_complain(prober, path, error);
}

struct prober *prober_new(const struct prober_options *options, struct programs *programs,
			  struct links *links, struct recorder *recorder)
{
	struct prober *prober = malloc(sizeof(*prober));
	sigset_t signals;

	if (!prober)
		return NULL;
	*prober = (struct prober){ .options = *options,
				   .programs = programs,
				   .links = links,
				   .recorder = recorder,
				   .remind_ns = clock_now() + REMIND_AFTER_NS,
				   .binaries.selection = options->selection };
	sigemptyset(&signals);
	sigaddset(&signals, LEASE_SIGNAL);
	prober->watcher = signalfd(-1, &signals, SFD_NONBLOCK | SFD_CLOEXEC);
	prober->markers = marker_prober_new(options->patterns, options->actions, options->kernels,
					    links, recorder);
	if (prober->watcher < 0 || !prober->markers) {
		prober_free(prober);
		return NULL;
	}
	if (programs->options.system_wide)
		host_driver_each(host_driver_probe, prober);
	return prober;
}

static bool binary_unprobe(struct binary *binary, void *context)
{
	probes_free(context, binary);
	return false;
}

void prober_detach_shared(struct prober *prober)
{
	prober->ending = true;
	binaries_prune(&prober->binaries, binary_unprobe, prober);
}

void prober_free(struct prober *prober)
{
	if (!prober)
		return;
	prober_detach_shared(prober);
	links_wait(prober->links);
	binaries_clear(&prober->binaries);
	marker_prober_free(prober->markers);
	close(prober->watcher);
	free(prober);
}

int prober_descriptor(const struct prober *prober)
{
	return prober->watcher;
}

unsigned int prober_apis_found(const struct prober *prober)
{
	return prober->apis_found;
}

static bool binary_yield_to_writer(struct binary *binary, void *context)
{
	struct prober *prober = context;
	const struct binary_probes *probes = binary->probes;

	if (!probes || !probes->shared || fcntl(binary->descriptor, F_GETLEASE) == F_RDLCK)
		return false;
	probes_free(prober, binary);
	/* Whatever the file holds next is another binary. */
	binary->identity.size = -1;
	binary->cuda.sites.count = 0;
	prober->yielded = true;
	return false;
}

static bool binary_expire(struct binary *binary, void *context)
{
	struct prober *prober = context;
	/* Only system-wide is an open file worth keeping its file system busy for. */
	const bool in_the_way =
		(binary->descriptor >= 0 || marker_prober_holds(binary)) &&
		(!binary->cuda.sites.count || !prober->programs->options.system_wide);

	if (binary->users) {
		binary->unused_since_ns = 0;
		return false;
	}
	binary->unused_since_ns = binary->unused_since_ns ?: prober->pruned_ns;
	if (!in_the_way && prober->pruned_ns - binary->unused_since_ns < GRACE_NS)
		return false;
	probes_free(prober, binary);
	return true;
}

/* A long job's owner should not have to wait for its end to learn of a slip. */
static void patterns_remind(struct prober *prober)
{
	char refusal[REFUSAL_SIZE];

	vector_for_each(pattern, prober->options.patterns) {
		if (marker_pattern_refusal(pattern, refusal))
			log_message("so far, %s", refusal);
	}
	prober->remind_ns = 0;
}

bool prober_tidy(struct prober *prober, int64_t now_ns)
{
	struct signalfd_siginfo signal;

	if (prober->remind_ns && now_ns > prober->remind_ns)
		patterns_remind(prober);
	prober->yielded = false;
	while (read(prober->watcher, &signal, sizeof(signal)) > 0)
		binaries_prune(&prober->binaries, binary_yield_to_writer, prober);
	if (now_ns - prober->pruned_ns >= PRUNE_EVERY_NS) {
		prober->pruned_ns = now_ns;
		binaries_prune(&prober->binaries, binary_expire, prober);
	}
	return prober->yielded;
}

bool prober_has_lapsed(const struct target *target)
{
	vector_for_each(attachment, &target->attachments) {
		if (!attachment->is_markers && !attachment->binary->probes)
			return true;
	}
	return false;
}

struct examination {
	struct prober *prober;
	const struct target *target;
	mapped_binaries found;
	size_t old_at;
	size_t unchanged;
	unsigned int apis;
};

static struct binary *binary_as_before(struct examination *examination, const struct mapping *now)
{
	const mapped_binaries *old = &examination->target->mappings;
	const struct mapping *before;

	while (examination->old_at < old->count &&
	       old->items[examination->old_at].mapping.start < now->start)
		examination->old_at++;
	if (examination->old_at == old->count)
		return NULL;
	before = &old->items[examination->old_at].mapping;
	if (before->start != now->start || before->offset != now->offset ||
	    before->device != now->device || before->inode != now->inode)
		return NULL;
	return old->items[examination->old_at].binary;
}

static int mapping_examine(const struct mapping *mapping, void *context)
{
	struct examination *examination = context;
	struct prober *prober = examination->prober;
	struct mapped_binary mapped = { *mapping, binary_as_before(examination, mapping) };
	char link[MAPPING_LINK_SIZE];
	int error = 0;

	examination->unchanged += !!mapped.binary;
	/* A file with CUDA in it is looked at again, in case it has been written to. */
	if (!mapped.binary || mapped.binary->cuda.apis) {
		mapping_link((pid_t)examination->target->process.pid, mapping, link);
		error = binaries_get(&prober->binaries, link, mapping->path, &mapped.binary);
	}
	/* A device, or a mapping that has just gone. */
	if (error == -ENOEXEC || error == -ENOENT || error == -ESRCH || error == -ESTALE)
		return 0;
	if (error || mapped.binary->error) {
		if (target_is_live(examination->target))
			prober_complain(prober, mapping->path, error ?: mapped.binary->error);
		return 0;
	}
	mapped.mapping.path = NULL;
	examination->apis |= mapped.binary->cuda.apis;
	error = vector_push(&examination->found, mapped);
	mapped.binary->users += !error;
	mapped.binary->mappers += !error;
	return error;
}

static void mappings_free(mapped_binaries *mappings)
{
	vector_for_each(mapped, mappings) {
		mapped->binary->users--;
		mapped->binary->mappers--;
	}
	vector_free(mappings);
}

int prober_examine(struct prober *prober, struct target *target)
{
	struct examination examination = { .prober = prober, .target = target };
	const struct cgroup *cgroup = prober->options.cgroup;
	const pid_t pid = (pid_t)target->process.pid;
	int error;

	if (cgroup && !cgroup_may_hold(cgroup, pid))
		return 0;
	error = process_mappings(pid, mapping_examine, &examination);
	/* After an exec or an exit, what we read may be another program's. */
	if (!error && !target_is_live(target))
		error = -ESRCH;
	if (!error) {
		recorder_swap_mappings(prober->recorder, target, &examination.found,
				       examination.unchanged < target->mappings.count);
		prober->apis_found |= examination.apis;
	}
	mappings_free(&examination.found);
	return error ?: examination.apis != 0;
}

static int calls_attach(struct prober *prober, struct target *target, struct binary *binary,
			struct link **link)
{
	const int error = probes_prepare(prober, binary);
	const struct binary_probes *probes = binary->probes;

	return error || probes->shared ? error :
					 link_new(probes->set, (pid_t)target->process.pid, link);
}

/* Gives the time from which on new probes have been there, or 0 if there are none. */
static int64_t binary_attach(struct prober *prober, struct target *target,
			     const struct mapped_binary *mapped, bool is_markers)
{
	struct binary *binary = mapped->binary;
	struct attachment attachment = { .binary = binary, .is_markers = is_markers };
	const uint64_t key = (uintptr_t)binary | is_markers;
	int error;

	if (table_get(&target->attached, key))
		return 0;
	error = is_markers ?
			marker_prober_attach(prober->markers, target, mapped, &attachment.link) :
			calls_attach(prober, target, binary, &attachment.link);
	if (table_put(&target->attached, key, binary) ||
	    vector_push(&target->attachments, attachment)) {
		link_free(attachment.link);
		error = -ENOMEM;
	} else {
		binary->users++;
	}
	if (error && error != -ESRCH)
		prober_complain(prober, binary->path, error);
	if (error || (is_markers && !attachment.link))
		return 0;
	return attachment.link ? clock_now() :
				 ((const struct binary_probes *)binary->probes)->shared_ns;
}

static void gap_extend(struct gap *gap, int64_t probed_ns, const struct binary *binary)
{
	if (probed_ns > gap->to_ns) {
		gap->to_ns = probed_ns;
		gap->file = binary->path;
	}
}

void prober_attach(struct prober *prober, struct target *target, int64_t unheld_ns)
{
	const unsigned int apis_before = target->apis_probed;
	const bool was_recorded = target->slot->recorded, was_probed = target->slot->is_probed;
	struct gap gap = {};
	int64_t calls_probed_ns;

	vector_for_each(mapped, &target->mappings) {
		const int64_t probed_ns = mapped->binary->cuda.sites.count ?
						  binary_attach(prober, target, mapped, false) :
						  0;

		if (probed_ns)
			target->apis_probed |=
				mapped->binary->cuda.apis & prober->options.selection.apis;
		gap_extend(&gap, probed_ns, mapped->binary);
	}
	calls_probed_ns = gap.to_ns;
	/* System-wide, a process without CUDA is none of our business. */
	vector_for_each(mapped, &target->mappings) {
		if (target->apis_probed || !prober->programs->options.system_wide)
			gap_extend(&gap, binary_attach(prober, target, mapped, true),
				   mapped->binary);
	}
	if (!gap.to_ns)
		return;
	/* It may have loaded one of these only after the caller looked. */
	gap.from_ns = unheld_ns ?: (int64_t)target->slot->unheld_ns;
	/* Behind a probed driver, a new runtime can hide nothing but its own names. */
	if (calls_probed_ns && (!was_recorded || calls_probed_ns > gap.from_ns) &&
	    !(apis_before & API_DRIVER))
		gap.flags = GAP_HIDES_WORK | (apis_before ? 0 : GAP_HIDES_STATE);
	if (!target->examined && !target->slot->born_ns)
		gap.from_ns = 0;
	if (!was_probed || (!apis_before && target->apis_probed))
		recorder_admit_and_label(prober->recorder, target, gap);
	else
		recorder_admit(prober->recorder, target, gap);
}

void prober_detach(struct target *target)
{
	vector_for_each(attachment, &target->attachments) {
		link_free(attachment->link);
		attachment->binary->users--;
	}
	vector_free(&target->attachments);
	table_clear(&target->attached, NULL);
	target->apis_probed = 0;
}

void prober_forget(struct prober *prober, struct target *target)
{
	mapped_binaries mappings = {};

	prober_detach(target);
	recorder_swap_mappings(prober->recorder, target, &mappings, false);
	mappings_free(&mappings);
}
