/* What the children of a process, such as its data loaders, did while it slept and its GPU idled.
 */
#pragma once

#include "analysis/summary.h"

/* Splits the rows of each process's blame, once all have ended. The totals stay as they are. */
int idle_children_join(struct summary *summary);
