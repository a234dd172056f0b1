/* The table of traced calls. */
#pragma once

#include <stdbool.h>
#include <stddef.h>

#include "call_table.h"

#define CALL_SYMBOL_MAX 64

extern const struct call_row call_rows[];
extern const size_t call_row_count;

enum call_api call_row_api(const struct call_row *row);
enum call_counting call_row_counting(const struct call_row *row);

/* The name that people know: the symbol without its _v2 or the like. */
void call_row_name(const struct call_row *row, char name[CALL_SYMBOL_MAX]);

/* Applies "+query,-copy" to *@groups, or replaces them with "launch, sync". Logs what is wrong. */
int call_groups_parse(const char *list, unsigned int *groups);
