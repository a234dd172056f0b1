#include "export/json_call.h"

#include <math.h>
#include <stdio.h>

#include "base/result_names.h"
#include "export/names.h"

enum style {
	STYLE_PART,
	STYLE_HEX,
	STYLE_UNSIGNED,
	STYLE_INT,
	STYLE_TRIPLE,
	STYLE_DIRECTION,
	STYLE_ELAPSED
};

static const struct {
	const char *key;
	enum style style;
} fields[FIELD_COUNT] = {
	[FIELD_STREAM] = { ",\"cuda_stream\":", STYLE_HEX },
	[FIELD_EVENT] = { ",\"event\":", STYLE_HEX },
	[FIELD_BYTES] = { ",\"bytes\":", STYLE_UNSIGNED },
	[FIELD_DIRECTION] = { ",\"direction\":", STYLE_DIRECTION },
	[FIELD_POINTER] = { ",\"pointer\":", STYLE_HEX },
	[FIELD_FLAGS] = { ",\"flags\":", STYLE_UNSIGNED },
	[FIELD_GRID_X] = { ",\"grid\":", STYLE_TRIPLE },
	[FIELD_BLOCK_X] = { ",\"block\":", STYLE_TRIPLE },
	[FIELD_SHARED] = { ",\"shared_mem\":", STYLE_UNSIGNED },
	[FIELD_START_EVENT] = { ",\"start_event\":", STYLE_HEX },
	[FIELD_ELAPSED] = { ",\"elapsed_ms\":", STYLE_ELAPSED },
	[FIELD_GRAPH] = { ",\"graph\":", STYLE_HEX },
	[FIELD_CONTEXT] = { ",\"context\":", STYLE_HEX },
	[FIELD_DEVICE] = { ",\"device\":", STYLE_INT },
	[FIELD_BATCH] = { ",\"count\":", STYLE_UNSIGNED },
};

static void field_write(struct json_stream *json, const struct call *call, enum call_field field)
{
	const uint64_t value = call->fields[field];

	if (fields[field].style == STYLE_PART ||
	    (fields[field].style == STYLE_ELAPSED && !isfinite(call_elapsed_ms(call))))
		return;
	json_raw(json, fields[field].key);
	switch (fields[field].style) {
	case STYLE_HEX:
		json_hex(json, value);
		break;
	case STYLE_INT:
		json_signed(json, (int32_t)value);
		break;
	case STYLE_TRIPLE:
		for (int i = 0; i < 3; i++) {
			*json->at++ = i ? ',' : '[';
			json_unsigned(json,
				      call_has(call, field + i) ? call->fields[field + i] : 1);
		}
		json_raw(json, "]");
		break;
	case STYLE_DIRECTION:
		json_string(json, direction_names[value]);
		break;
	case STYLE_ELAPSED:
		json->at += sprintf(json->at, "%.9g", call_elapsed_ms(call));
		break;
	default:
		json_unsigned(json, value);
	}
}

void json_call_write(struct json_stream *json, const struct call *call)
{
	char spare[RESULT_NAME_SIZE];

	json_string(json, call->kind->name);
	if (call->flags & CALL_UNFINISHED) {
		json_raw(json, ",\"args\":{\"unfinished\":true");
	} else {
		json_raw(json, ",\"args\":{\"result\":\"");
		json_raw(json, result_name(call->kind->api, call->result, spare));
		json_raw(json, "\"");
	}
	json_raw(json, ",\"correlation\":");
	json_unsigned(json, call->correlation);
	if (call->kernel) {
		json_raw(json, ",\"kernel\":");
		json_string(json, call->kernel->text);
	}
	for (uint32_t rest = call->present; rest; rest &= rest - 1)
		field_write(json, call, __builtin_ctz(rest));
	if (call->flags & CALL_PER_THREAD)
		json_raw(json, ",\"per_thread\":true");
}
