#include "cli/window_options.h"

#include <ctype.h>
#include <errno.h>
#include <string.h>

#include "base/log.h"
#include "base/text.h"
#include "cli/commands.h"

#define SEPARATORS ", \t\r\n"

/* A duration, or a zero with any of its units. */
static int time_parse(const char *text, int64_t *nanos)
{
	const char *digits = text + strspn(text, " \t");
	const size_t length = strspn(digits, "0.");
	char one[32] = "1";
	uint64_t value = 0;
	int error = text_parse_duration(text, &value);

	if (error && memchr(digits, '0', length) && strlen(digits) < sizeof(one) &&
	    !isdigit((unsigned char)digits[length])) {
		stpcpy(one + 1, digits + length);
		error = text_parse_duration(one, &(uint64_t){ 0 });
	}
	*nanos = (int64_t)MIN(value, (uint64_t)TIME_MAX);
	return error;
}

static int pids_parse(struct window_options *window, const char *list)
{
	const char *at = list + strspn(list, SEPARATORS);

	do {
		char *end;
		const unsigned long pid = strtoul(at, &end, 10);

		if (!isdigit((unsigned char)*at) || !pid || pid > INT32_MAX ||
		    (*end && !strchr(SEPARATORS, *end)))
			return usage_error(
				"--pid: '%s' is not a pid or a list of them, such as 4242,4243.",
				list);
		if (vector_push(&window->pids, pid))
			return exit_status(-ENOMEM);
		at = end + strspn(end, SEPARATORS);
	} while (*at);
	return 0;
}

int window_options_take(struct window_options *window, int found, const char *value)
{
	if (found == OPTION_PID)
		return pids_parse(window, value);
	if (time_parse(value, found == OPTION_FROM ? &window->from_ns : &window->to_ns))
		return usage_error(
			"--%s: '%s' is not a time from the capture's start, such as 2s, 1.5m or 300ms.",
			found == OPTION_FROM ? "from" : "to", value);
	if ((found == OPTION_TO || window->to_ns) && window->to_ns <= window->from_ns)
		return usage_error("the window is empty: --to must be later than --from.\n"
				   "Both count from the capture's start.");
	return 0;
}

void window_options_clear(struct window_options *window)
{
	vector_free(&window->pids);
}

int window_options_resolve(const struct window_options *window, const struct chunk_survey *survey,
			   const char *path, struct trace_options *choice)
{
	const int64_t length_ns = survey->to_ns - survey->from_ns;

	if (window->from_ns && window->from_ns >= length_ns)
		return log_error(
			-ERANGE,
			"the window is outside the capture: it begins at %s, and %s is %s long.\n"
			"--from and --to count from the capture's start.",
			text_duration((double)window->from_ns).text, path,
			text_duration((double)length_ns).text);
	*choice = (struct trace_options){
		.from_ns = window->from_ns ? survey->from_ns + window->from_ns : 0,
		.to_ns = window->to_ns && window->to_ns < length_ns ?
				 survey->from_ns + window->to_ns :
				 0,
		.pids = window->pids.items,
		.pid_count = window->pids.count,
	};
	return 0;
}
