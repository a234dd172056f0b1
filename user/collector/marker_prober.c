#include "collector/marker_prober.h"

#include <errno.h>
#include <string.h>
#include <unistd.h>

#include "base/log.h"
#include "discover/marker_sites.h"

/* The file is open only as long as there are probes to set on it. */
struct marker_probes {
	struct probe_set *set;
	int descriptor;
	int error;
	bool wants_agent;
};

struct marker_prober {
	struct marker_search search;
	struct links *links;
	struct recorder *recorder;
	struct table counted; /* the files that patterns have been tried on */
	bool has_advised_agent;
};

static void function_complain(const char *function, const char *cause, void *context)
{
	const struct marker_prober *prober = context;

	recorder_note(prober->recorder, "%.200s: %s.", function, cause);
}

struct marker_prober *marker_prober_new(marker_patterns *patterns, struct marker_actions *actions,
					bool wants_activity, struct links *links,
					struct recorder *recorder)
{
	struct marker_prober *prober = malloc(sizeof(*prober));

	if (!prober)
		return NULL;
	*prober = (struct marker_prober){ { patterns, actions, demangler_new(), wants_activity,
					    function_complain, prober },
					  links,
					  recorder,
					  {},
					  false };
	if (prober->search.demangler)
		return prober;
	free(prober);
	return NULL;
}

void marker_prober_free(struct marker_prober *prober)
{
	if (!prober)
		return;
	demangler_free(prober->search.demangler);
	table_clear(&prober->counted, NULL);
	free(prober);
}

bool marker_prober_holds(const struct binary *binary)
{
	const struct marker_probes *probes = binary->marker_probes;

	return probes && probes->set;
}

void marker_prober_release(struct binary *binary)
{
	struct marker_probes *probes = binary->marker_probes;

	if (!probes)
		return;
	probe_set_free(probes->set);
	if (probes->descriptor >= 0)
		close(probes->descriptor);
	free(probes);
	binary->marker_probes = NULL;
}

static int probes_prepare(struct marker_prober *prober, pid_t pid,
			  const struct mapped_binary *mapped)
{
	struct binary *binary = mapped->binary;
	struct marker_sites found = {};
	char link[MAPPING_LINK_SIZE];
	struct marker_probes *probes;
	int descriptor;

	mapping_link(pid, &mapped->mapping, link);
	descriptor = file_identity_open(link, &binary->identity);
	if (descriptor < 0)
		return descriptor == -ENOENT || descriptor == -ESTALE ? -ESRCH : descriptor;
	probes = calloc(1, sizeof(*probes));
	if (!probes) {
		close(descriptor);
		return -ENOMEM;
	}
	found.is_counted = table_get(&prober->counted, file_identity_hash(&binary->identity));
	if (prober->search.patterns->count)
		probes->error =
			table_put(&prober->counted, file_identity_hash(&binary->identity), prober);
	probes->error =
		probes->error ?:
			marker_sites_find(&prober->search, descriptor, pid, binary->path, &found);
	if (!probes->error && found.sites.count) {
		probes->error =
			probe_set_new(prober->links, descriptor, &found.sites, true, &probes->set);
		log_debug("%s: %zu sites for frames and phases", binary->path, found.sites.count);
	}
	probes->descriptor = probes->set ? descriptor : -1;
	probes->wants_agent = found.wants_agent;
	if (!probes->set)
		close(descriptor);
	vector_free(&found.sites);
	binary->marker_probes = probes;
	return 0;
}

/* The agent is loaded at the first NVTX call, which we must not count twice. */
static void agent_look_for(struct marker_prober *prober, struct target *target,
			   const struct binary *binary)
{
	struct labels labels;

	labels_read((pid_t)target->process.pid, &labels);
	target->has_agent |= labels.has_agent;
	if (target->has_agent || !labels.command[0] || prober->has_advised_agent)
		return;
	prober->has_advised_agent = true;
	recorder_note(
		prober->recorder,
		"%s has NVTX or ITT markers, as other libraries may, and most of those do nothing without the agent. "
		"To see them all, start the program with the settings that 'bpftrace-gpu env' prints, or with "
		"'bpftrace-gpu -- COMMAND'.",
		basename(binary->path));
}

int marker_prober_attach(struct marker_prober *prober, struct target *target,
			 const struct mapped_binary *mapped, struct link **link)
{
	const pid_t pid = (pid_t)target->process.pid;
	const int error = mapped->binary->marker_probes ? 0 : probes_prepare(prober, pid, mapped);
	const struct marker_probes *probes = mapped->binary->marker_probes;

	*link = NULL;
	if (error || probes->error)
		return error ?: probes->error;
	if (probes->wants_agent && !target->has_agent)
		agent_look_for(prober, target, mapped->binary);
	return probes->set ? link_new(probes->set, pid, link) : 0;
}
