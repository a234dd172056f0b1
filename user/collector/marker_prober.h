/* Sets the probes for frames and phases, always for one process alone. For one thread at a time. */
#pragma once

#include "collector/recorder.h"

struct marker_prober;

/* Borrows all that it is given. */
struct marker_prober *marker_prober_new(marker_patterns *patterns, struct marker_actions *actions,
					bool wants_activity, struct links *links,
					struct recorder *recorder);
void marker_prober_free(struct marker_prober *prober);

/* Gives a link to the markers of a mapped file, or NULL in *@link if it has none. */
int marker_prober_attach(struct marker_prober *prober, struct target *target,
			 const struct mapped_binary *mapped, struct link **link);
/* Whether it keeps the binary's file open. */
bool marker_prober_holds(const struct binary *binary);
/* Goes before the binary is freed. */
void marker_prober_release(struct binary *binary);
