#include "capture/chunks.h"

#include <errno.h>
#include <inttypes.h>
#include <string.h>
#include <sys/stat.h>
#include <unistd.h>
#include <zlib.h>
#include <zstd.h>

#include "base/interrupt.h"
#include "base/log.h"
#include "base/vector.h"
#include "capture/items.h"

#define FIRST_CHUNK ((off_t)sizeof(struct file_header))

struct chunk_file {
	int descriptor;
	const char *path;
	struct chunk_survey survey;
	off_t size;
	off_t current;
	off_t next;
	ZSTD_DCtx *decompressor;
	VECTOR(uint8_t) stored;
	VECTOR(uint8_t) raw;
};

int chunk_file_refuse(const struct chunk_file *file, const char *cause)
{
	if (file->current == FIRST_CHUNK)
		return log_error(-EBADMSG,
				 "%s is damaged from its start: %s.\n"
				 "Copy it again from where it was recorded, or record a new one.",
				 file->path, cause);
	return log_error(-EBADMSG,
			 "%s is damaged after byte %jd: %s.\n"
			 "Copy it again from where it was recorded, or keep the sound part with: "
			 "head -c %jd %s > part.bgt",
			 file->path, (intmax_t)file->current, cause, (intmax_t)file->current,
			 file->path);
}

static int chunk_file_read(const struct chunk_file *file, void *data, size_t size, off_t offset)
{
	const ssize_t got = pread(file->descriptor, data, size, offset);

	if (got < 0)
		return log_errno("cannot read %s", file->path);
	return (size_t)got == size ? 0 : chunk_file_refuse(file, "it shrank while it was read");
}

/* Steps to the next chunk. One that the file ends inside was being written, and is no fault. */
static int chunk_file_step(struct chunk_file *file, struct chunk_header *header)
{
	int error;

	file->current = file->next;
	if (file->size - file->current < (off_t)sizeof(*header))
		return 0;
	error = chunk_file_read(file, header, sizeof(*header), file->current);
	if (error)
		return error;
	if (memcmp(header->magic, CHUNK_MAGIC, sizeof(header->magic)) != 0 ||
	    header->header_crc !=
		    crc32(0, (const Bytef *)header, offsetof(struct chunk_header, header_crc)))
		return chunk_file_refuse(file, "a chunk's header does not match its checksum");
	if (header->stored_size > CHUNK_SIZE_MAX || header->raw_size > CHUNK_SIZE_MAX ||
	    header->raw_size > header->stored_size * CHUNK_EXPANSION_MAX || header->from_ns < 0 ||
	    header->to_ns < header->from_ns || header->to_ns > TIME_MAX ||
	    (file->current == FIRST_CHUNK && !(header->flags & CHUNK_STARTS_SEGMENT)))
		return chunk_file_refuse(file, "a chunk's header is out of range");
	if (file->size - file->current < (off_t)(sizeof(*header) + header->stored_size))
		return 0;
	file->next += (off_t)(sizeof(*header) + header->stored_size);
	return 1;
}

static int chunk_file_check(struct chunk_file *file)
{
	struct file_header header = {};
	struct stat status;

	if (fstat(file->descriptor, &status) ||
	    (S_ISREG(status.st_mode) && pread(file->descriptor, &header, sizeof(header), 0) < 0))
		return log_errno("cannot read %s", file->path);
	file->size = status.st_size;
	if (file->size < FIRST_CHUNK || header.reserved ||
	    memcmp(header.magic, CAPTURE_MAGIC, sizeof(header.magic)) != 0)
		return log_error(-EBADMSG,
				 "%s is not a capture.\n"
				 "Give the .bgt file that was written beside the trace.",
				 file->path);
	if (!header.version || header.version > CAPTURE_VERSION)
		return log_error(-EBADMSG,
				 "%s has format version %" PRIu32
				 ", and this release reads up to %d.\n"
				 "It is damaged, or needs a newer bpftrace-gpu.",
				 file->path, header.version, CAPTURE_VERSION);
	file->survey.version = header.version;
	return 0;
}

static int chunk_file_walk(struct chunk_file *file)
{
	struct chunk_survey *survey = &file->survey;
	struct chunk_header header;
	int more;

	while ((more = chunk_file_step(file, &header)) > 0) {
		if (file->current == FIRST_CHUNK)
			survey->from_ns = header.from_ns;
		else if (survey->finished || header.from_ns != survey->to_ns)
			return chunk_file_refuse(file,
						 "a chunk does not follow from the one before");
		survey->to_ns = header.to_ns;
		survey->calls += header.calls;
		survey->finished = header.flags & CHUNK_IS_LAST;
	}
	if (!more && file->current == FIRST_CHUNK)
		return chunk_file_refuse(file, "it is truncated before the end of its first chunk");
	file->size = file->current;
	chunk_file_rewind(file);
	return more;
}

int chunk_file_new(int descriptor, const char *path, struct chunk_file **result)
{
	struct chunk_file *file = malloc(sizeof(*file));
	int error;

	if (!file)
		return -ENOMEM;
	*file = (struct chunk_file){ .descriptor = descriptor,
				     .path = path,
				     .next = FIRST_CHUNK,
				     .decompressor = ZSTD_createDCtx() };
	error = file->decompressor ? chunk_file_check(file) ?: chunk_file_walk(file) : -ENOMEM;
	if (error)
		chunk_file_free(file);
	else
		*result = file;
	return error;
}

void chunk_file_free(struct chunk_file *file)
{
	if (!file)
		return;
	ZSTD_freeDCtx(file->decompressor);
	vector_free(&file->stored);
	vector_free(&file->raw);
	free(file);
}

const struct chunk_survey *chunk_file_survey(const struct chunk_file *file)
{
	return &file->survey;
}

void chunk_file_rewind(struct chunk_file *file)
{
	file->next = FIRST_CHUNK;
}

int64_t chunk_file_tail_start(struct chunk_file *file, uint64_t calls)
{
	uint64_t left = file->survey.calls;
	int64_t start_ns = file->survey.from_ns;
	struct chunk_header header;

	chunk_file_rewind(file);
	while (left > calls && chunk_file_step(file, &header) > 0) {
		left -= header.calls;
		start_ns = left ? header.to_ns : header.from_ns;
	}
	chunk_file_rewind(file);
	return start_ns;
}

int chunk_file_next(struct chunk_file *file, struct chunk *chunk)
{
	const struct chunk_header *header = &chunk->header;
	int error = interrupt_came() ? -EINTR : chunk_file_step(file, &chunk->header);
	size_t size;

	if (error <= 0)
		return error;
	error = vector_reserve(&file->stored, header->stored_size + 1)	 ?:
			vector_reserve(&file->raw, header->raw_size + 1) ?:
			chunk_file_read(file, file->stored.items, header->stored_size,
					file->current + (off_t)sizeof(*header));
	if (error)
		return error;
	if (header->data_crc != crc32(0, file->stored.items, header->stored_size))
		return chunk_file_refuse(file, "a chunk does not match its checksum");
	size = ZSTD_findFrameCompressedSize(file->stored.items, header->stored_size);
	if (!ZSTD_isError(size))
		size = ZSTD_decompressDCtx(file->decompressor, file->raw.items, header->raw_size,
					   file->stored.items, size);
	if (size != header->raw_size)
		return chunk_file_refuse(file, "a chunk cannot be decompressed");
	chunk->data = file->raw.items;
	return 1;
}
