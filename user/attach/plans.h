/* Works a row of the call table out into what the probe has to copy. */
#pragma once

#include "records.h"

void plan_from_row(const struct call_row *row, struct call_plan *plan);
