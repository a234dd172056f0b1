/* Keeps probes on the CUDA libraries that targets have mapped. For one thread at a time. */
#pragma once

#include "collector/recorder.h"
#include "discover/cgroup.h"

/* Every thread must block it. */
#define LEASE_SIGNAL SIGCONT

struct prober_options {
	struct call_selection selection;
	bool may_share; /* probes that others hit too would not kill them */
	bool kernels;
	marker_patterns *patterns;
	struct marker_actions *actions;
	const struct cgroup *cgroup; /* processes outside it are left alone; may be NULL */
};

struct prober;

/* Borrows all that it is given. System-wide, it probes the host's own driver at once. */
struct prober *prober_new(const struct prober_options *options, struct programs *programs,
			  struct links *links, struct recorder *recorder);
/* Every target must have been forgotten. */
void prober_free(struct prober *prober);

/* Readable when someone waits to write to a file that is probed system-wide. */
int prober_descriptor(const struct prober *prober);
/*
 * Takes the probes off such files, and off those that nobody has used for a while. True if that
 * may leave targets whose probes have lapsed.
 */
bool prober_tidy(struct prober *prober, int64_t now_ns);
bool prober_has_lapsed(const struct target *target);

/*
 * Reads what the target has mapped now. Gives 1 if that holds CUDA, 0 if not, and -ESRCH if it is
 * gone.
 */
int prober_examine(struct prober *prober, struct target *target);
/*
 * Probes what it lacks. Where it has run since @unheld_ns, unless 0, without them, notes the gap.
 */
void prober_attach(struct prober *prober, struct target *target, int64_t unheld_ns);
void prober_detach(struct target *target);
/* Takes off the probes that serve every process. */
void prober_detach_shared(struct prober *prober);
void prober_forget(struct prober *prober, struct target *target);

/* The enum call_api that any examined file has held. */
unsigned int prober_apis_found(const struct prober *prober);
