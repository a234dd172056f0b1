#include "export/report_page.h"

#include <errno.h>
#include <string.h>

#include "base/cxx_name.h"
#include "base/text.h"

void report_text(struct report *report, const char *text, size_t most)
{
	const bool cut = report->options->brief && strlen(text) > most;
	char *copy = strndup(text, cut ? most : strlen(text));

	if (!copy) {
		report->error = -ENOMEM;
		return;
	}
	text_make_printable(copy);
	report->shortened |= cut;
	fprintf(report->out, "%s%s", copy, cut ? "..." : "");
	free(copy);
}

void report_line(struct report *report, const char *text, size_t most)
{
	report_text(report, text, most);
	fputc('\n', report->out);
}

void report_kernel_line(struct report *report, const char *name)
{
	char text[BRIEF_NAME_LENGTH + sizeof("...")];

	if (report->options->brief) {
		cxx_name_shorten(name, KERNEL_ROOM, text, sizeof(text));
		report->shortened |= strcmp(text, name) != 0;
		name = text;
	}
	report_line(report, name, SIZE_MAX);
}

size_t report_rows(struct report *report, size_t count, size_t most)
{
	if (!report->options->brief || count <= most)
		return count;
	report->shortened = true;
	return most;
}

void report_rest(const struct report *report, size_t count, size_t shown)
{
	if (shown < count)
		fprintf(report->out, "  ... and %s more\n", text_count(count - shown).text);
}
