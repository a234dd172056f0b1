/* A call's name and arguments in the JSON trace. */
#pragma once

#include "capture/items.h"
#include "export/json_stream.h"

/* Goes on from where a slice's name goes, and leaves its args open. */
void json_call_write(struct json_stream *json, const struct call *call);
