#include "stacks/python_lines.h"

#define PAIR_HAS_NO_LINE (-128)

/* An entry's first byte, the only one with its high bit set, holds one of these and a length. */
enum entry_kind {
	KIND_SAME_LINE = 10, /* those below are on the same line too; the next two step 1 and 2 */
	KIND_NO_COLUMNS = 13,
	KIND_LONG = 14,
	KIND_NO_LINE = 15,
};

/* Each pair is a length in bytes, and a signed step of the line. */
static int64_t pairs_find(const struct python_lines *lines, int64_t instruction)
{
	int64_t line = lines->first_line;

	for (size_t at = 0; at + 2 <= lines->size; at += 2) {
		const int step = lines->table[at + 1] - (lines->table[at + 1] & 0x80 ? 256 : 0);

		line += step == PAIR_HAS_NO_LINE ? 0 : step;
		instruction -= lines->table[at];
		if (instruction < 0)
			return step == PAIR_HAS_NO_LINE ? 0 : line;
	}
	return 0;
}

/* Six bits a byte, lowest first, and the lowest bit of all is the sign. */
static int64_t step_read(const struct python_lines *lines, size_t at)
{
	int64_t value = 0;

	for (int shift = 0; at < lines->size && shift < 32; shift += 6, at++) {
		value |= (int64_t)(lines->table[at] & 0x3f) << shift;
		if (!(lines->table[at] & 0x40))
			break;
	}
	return value & 1 ? -(value >> 1) : value >> 1;
}

static int64_t entries_find(const struct python_lines *lines, int64_t instruction)
{
	int64_t line = lines->first_line;

	for (size_t at = 0; at < lines->size; at++) {
		const uint8_t first = lines->table[at];
		const int kind = first >> 3 & 0xf;

		if (!(first & 0x80))
			continue;
		if (kind == KIND_NO_COLUMNS || kind == KIND_LONG)
			line += step_read(lines, at + 1);
		else if (kind > KIND_SAME_LINE && kind < KIND_NO_COLUMNS)
			line += kind - KIND_SAME_LINE;
		instruction -= 2L * ((first & 7) + 1);
		if (instruction < 0)
			return kind == KIND_NO_LINE ? 0 : line;
	}
	return 0;
}

uint32_t python_line_at(const struct python_lines *lines, int32_t instruction)
{
	const int64_t line = instruction < 0 ? lines->first_line :
			     lines->is_pairs ? pairs_find(lines, instruction) :
					       entries_find(lines, instruction);

	return line > 0 && line <= INT32_MAX ? line : 0;
}
