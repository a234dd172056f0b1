#include "capture/packer.h"

#include <errno.h>
#include <zlib.h>
#include <zstd.h>

#include "base/clock.h"

/* Against level 1, it is 5% larger and up to 40% quicker to unpack. */
#define COMPRESSION_LEVEL (-1)

int packer_init(struct packer *packer)
{
	packer->compressor = ZSTD_createCCtx();
	return packer->compressor ? vector_reserve(&packer->runs, 1) : -ENOMEM;
}

void packer_clear(struct packer *packer)
{
	ZSTD_freeCCtx(packer->compressor);
	vector_free(&packer->runs);
	vector_free(&packer->pieces);
	table_clear(&packer->run_of_serial, NULL);
}

static struct run run_new(const struct packer *packer, uint32_t serial)
{
	return (struct run){ .serial = serial,
			     .earliest_ns = TIME_MAX,
			     .last_ns = packer->from_ns };
}

void packer_open(struct packer *packer, int64_t from_ns)
{
	packer->at = packer->piece_start = packer->loose;
	packer->from_ns = from_ns;
	packer->events = 0;
	packer->pieces.count = 0;
	packer->runs.count = 1;
	packer->run = packer->runs.items;
	*packer->run = run_new(packer, 0);
	table_clear(&packer->run_of_serial, NULL);
}

void packer_leave(struct packer *packer)
{
	const struct run_piece piece = { packer->run - packer->runs.items,
					 packer->at - packer->piece_start };

	if (piece.size && vector_push(&packer->pieces, piece))
		packer->error = -ENOMEM;
	packer->run->size += piece.size;
	packer->piece_start = packer->at;
	packer->run = packer->runs.items;
}

void packer_enter(struct packer *packer, uint32_t serial)
{
	size_t index = (size_t)table_get(&packer->run_of_serial, serial);

	packer_leave(packer);
	if (!index && !vector_push(&packer->runs, run_new(packer, serial)) &&
	    !table_put(&packer->run_of_serial, serial, (void *)(packer->runs.count - 1)))
		index = packer->runs.count - 1;
	if (!index)
		packer->error = -ENOMEM;
	packer->run = packer->runs.items + index;
}

/* Returns the size. */
static size_t runs_gather(struct packer *packer, int64_t *earliest_ns)
{
	const uint8_t *from = packer->loose;
	uint8_t *at = packer->raw;

	vector_for_each(run, &packer->runs) {
		if (run != packer->runs.items) {
			at = number_put(number_put(at, TAG_RUN), run->serial);
			at = number_put(number_put(at, run->calls), run->earliest_ns);
			at = number_put(at, run->size);
		}
		*earliest_ns = MIN(*earliest_ns, run->earliest_ns);
		run->target = at;
		at += run->size;
	}
	vector_for_each(piece, &packer->pieces) {
		struct run *run = &packer->runs.items[piece->run];

		run->target = mempcpy(run->target, from, piece->size);
		from += piece->size;
	}
	return at - packer->raw;
}

int packer_close(struct packer *packer, int64_t to_ns, unsigned int flags)
{
	int64_t earliest_ns = packer->from_ns;
	size_t raw_size, size, least;

	packer_leave(packer);
	if (packer->error)
		return packer->error;
	raw_size = runs_gather(packer, &earliest_ns);
	least = howmany(raw_size, CHUNK_EXPANSION_MAX);
	size = ZSTD_compressCCtx(packer->compressor, packer->stored, sizeof(packer->stored),
				 packer->raw, raw_size, COMPRESSION_LEVEL);
	if (ZSTD_isError(size))
		return -ENOMEM;
	if (size < least) {
		memset(packer->stored + size, 0, least - size);
		size = least;
	}
	packer->header = (struct chunk_header){
		.flags = flags,
		.stored_size = size,
		.raw_size = raw_size,
		.calls = packer->events,
		.reach_ms = MIN(howmany(packer->from_ns - earliest_ns, MILLISECOND), UINT32_MAX),
		.from_ns = packer->from_ns,
		.to_ns = to_ns,
		.data_crc = crc32(0, packer->stored, size),
	};
	return 0;
}
