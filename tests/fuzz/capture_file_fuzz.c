/* Any bytes as a capture. */
#include <string.h>
#include <zlib.h>

#include "capture/writer.h"
#include "target.h"

size_t LLVMFuzzerMutate(uint8_t *data, size_t size, size_t size_max);
size_t LLVMFuzzerCustomMutator(uint8_t *data, size_t size, size_t size_max, unsigned int seed);

static void checksums_mend(uint8_t *data, size_t size)
{
	struct chunk_header header;

	for (size_t at = sizeof(struct file_header); at + sizeof(header) <= size;
	     at += sizeof(header) + header.stored_size) {
		memcpy(&header, data + at, sizeof(header));
		if (header.stored_size <= size - at - sizeof(header))
			header.data_crc = crc32(0, data + at + sizeof(header), header.stored_size);
		chunk_header_seal(&header);
		memcpy(data + at, &header, sizeof(header));
	}
}

/* Mostly with right checksums, so that changed sizes, times and compressed bytes are looked at. */
size_t LLVMFuzzerCustomMutator(uint8_t *data, size_t size, size_t size_max, unsigned int seed)
{
	size = LLVMFuzzerMutate(data, size, size_max);
	if (seed % 4)
		checksums_mend(data, size);
	return size;
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
	capture_consume(file_holding(data, size));
	return 0;
}
