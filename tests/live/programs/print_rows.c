/* Prints the table of traced calls as the compiler sees it, a row per line. */
#include <stdio.h>

#include "call_table.h"

static const struct call_row rows[] = {
#include "call_rows.h"
};

int main(void)
{
	for (size_t i = 0; i < sizeof(rows) / sizeof(*rows); i++) {
		const struct call_row *row = &rows[i];

		printf("%s %d %d %d %d %d", row->symbol, row->group, row->op, row->direction,
		       row->element, row->runtime);
		for (int j = 0; j < CALL_ARGUMENTS_MAX && row->arguments[j].width; j++) {
			const struct call_argument *argument = &row->arguments[j];

			printf(" %d,%d,%d,%d,%d", argument->field, argument->place, argument->word,
			       argument->offset, argument->width);
		}
		putchar('\n');
	}
	return 0;
}
