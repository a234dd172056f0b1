/* Frames, phases, marks and counters in the JSON trace. */
#pragma once

#include "export/json_tracks.h"

/* All the frames of the process. */
int json_frames_write(struct exporter *exporter, const struct process *process);
/* For a range_sink; @exporter is one. */
int json_phase_write(void *exporter, const struct process *process, const struct range *range);
/* Marks and counters; other markers have become ranges. */
void json_marker_write(const struct exporter *exporter, const struct item *item);
