/* The trace as Perfetto reads it; docs/trace-format.md describes it. */
#pragma once

#include "analysis/summary.h"

struct perfetto_json_options {
	bool gzip;
	int64_t from_ns; /* what ended before this is left out; 0 for all */
};

/* @summary is that of @reader. An error in writing is returned, and not logged. */
int perfetto_json_write(struct capture_reader *reader, const struct summary *summary,
			int descriptor, const struct perfetto_json_options *options);
