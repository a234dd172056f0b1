#include "agent/wide.h"

#include <stdint.h>

#define REPLACEMENT 0xfffd

const char *wide_to_utf8(const wchar_t *wide, struct utf8_text *buffer)
{
	static const uint8_t lead_bits[] = { 0x00, 0xc0, 0xe0, 0xf0 };
	size_t length = 0;

	if (!wide)
		return NULL;
	for (; *wide; wide++) {
		uint32_t code = *wide;
		int following;

		if (code > 0x10ffff || (code >= 0xd800 && code <= 0xdfff))
			code = REPLACEMENT;
		following = (code >= 0x80) + (code >= 0x800) + (code >= 0x10000);
		if (length + 1 + following >= sizeof(buffer->text))
			break;
		buffer->text[length++] = lead_bits[following] | code >> (6 * following);
		while (following--)
			buffer->text[length++] = 0x80 | (code >> (6 * following) & 0x3f);
	}
	buffer->text[length] = 0;
	return buffer->text;
}
