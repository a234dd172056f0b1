#include "attach/ring.h"

#include <linux/bpf.h>
#include <stdlib.h>
#include <sys/mman.h>
#include <sys/param.h>
#include <unistd.h>

/* Producers read our position for every record, so each store to it costs them a cache miss. */
#define PUBLISH_BYTES 65536

struct ring {
	int map;
	size_t size;
	size_t page;
	uint64_t *consumed;
	uint64_t *produced; /* the data follows, twice over, so that no record wraps */
};

struct ring *ring_new(int map, size_t size)
{
	struct ring *ring = malloc(sizeof(*ring));

	if (!ring)
		return NULL;
	*ring = (struct ring){ .map = map, .size = size, .page = getpagesize() };
	ring->consumed = mmap(NULL, ring->page, PROT_READ | PROT_WRITE, MAP_SHARED, map, 0);
	ring->produced =
		mmap(NULL, ring->page + 2 * size, PROT_READ, MAP_SHARED, map, (off_t)ring->page);
	if (ring->consumed != MAP_FAILED && ring->produced != MAP_FAILED)
		return ring;
	ring_free(ring);
	return NULL;
}

void ring_free(struct ring *ring)
{
	if (ring && ring->consumed != MAP_FAILED)
		munmap(ring->consumed, ring->page);
	if (ring && ring->produced != MAP_FAILED)
		munmap(ring->produced, ring->page + 2 * ring->size);
	free(ring);
}

int ring_descriptor(const struct ring *ring)
{
	return ring->map;
}

uint64_t ring_produced(const struct ring *ring)
{
	return __atomic_load_n(ring->produced, __ATOMIC_ACQUIRE);
}

uint64_t ring_consumed(const struct ring *ring)
{
	return __atomic_load_n(ring->consumed, __ATOMIC_RELAXED);
}

int ring_drain(struct ring *ring, ring_visitor *visit, void *context)
{
	const char *const data = (const char *)ring->produced + ring->page;
	const uint64_t end = ring_produced(ring);
	uint64_t at = ring_consumed(ring), published = at;
	int error = 0;

	while (at < end) {
		const char *record = data + (at & (ring->size - 1));
		const uint32_t header = __atomic_load_n((const uint32_t *)record, __ATOMIC_ACQUIRE);
		const uint32_t size = header & ~BPF_RINGBUF_DISCARD_BIT;

		if (header & BPF_RINGBUF_BUSY_BIT)
			break;
		if (visit && header == size)
			error = visit(record + BPF_RINGBUF_HDR_SZ, size, context);
		if (error)
			break;
		at += roundup(size + BPF_RINGBUF_HDR_SZ, 8);
		if (at - published >= PUBLISH_BYTES) {
			__atomic_store_n(ring->consumed, at, __ATOMIC_RELEASE);
			published = at;
		}
	}
	__atomic_store_n(ring->consumed, at, __ATOMIC_RELEASE);
	return error;
}
