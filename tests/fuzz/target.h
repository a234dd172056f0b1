/* What the fuzz targets share. */
#pragma once

#include <stddef.h>
#include <stdint.h>
#include <stdlib.h>

/* Unlike assert(), this does not depend on the flags. libFuzzer keeps the input. */
#define ensure(condition) ((condition) ? (void)0 : abort())

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size);

/* The descriptor of a file that holds just @data. Every call gives the same one: never close it. */
int file_holding(const void *data, size_t size);

/* Does all that `report` and `export` do. What the first accepts, the second must. */
void capture_consume(int descriptor);
