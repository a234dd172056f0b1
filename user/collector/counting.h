/* Puts the readings of counters into the capture. */
#pragma once

#include "collector/recorder.h"
#include "counters/counters.h"

/* Borrows both. Stop @counters before the last flush. Logs what goes wrong. */
int counting_start(const struct counter_selection *selection, struct recorder *recorder,
		   struct counters **counters);
