/* A call's name and arguments in the JSON trace. */
#pragma once

#include "capture/items.h"
#include "export/json_stream.h"

/* Finishes a slice that has been written up to where its name goes. */
void json_call_write(struct json_stream *json, const struct call *call);
