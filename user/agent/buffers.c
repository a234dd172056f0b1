#include "agent/buffers.h"

#include <stdatomic.h>

#include "agent/region.h"

#define BUFFER_COUNT 256
#define BUFFER_SIZE ((size_t)256 << 10)
#define FEWEST_RECORDS 8
#define DOUBLINGS 8

static void *pool;
/* 0 for a free buffer; otherwise a time before the end of any work in it. */
static _Atomic uint64_t held_since[BUFFER_COUNT];
static _Atomic uint64_t last_flush_ns = 1;
static _Atomic unsigned int lent_since_flush;

bool buffers_reserve(void)
{
	return region_reserve(&pool, BUFFER_COUNT * BUFFER_SIZE);
}

static uint8_t *buffer_at(size_t index)
{
	return (uint8_t *)pool + index * BUFFER_SIZE;
}

/* A record begins with its kind, which is not 0. */
static volatile uint32_t *first_kind(size_t index)
{
	return (uint32_t *)buffer_at(index);
}

static bool claim(size_t index)
{
	uint64_t free = 0;

	return !held_since[index] &&
	       atomic_compare_exchange_strong(&held_since[index], &free, last_flush_ns);
}

void buffers_give_back(void)
{
	for (size_t i = 0; i < BUFFER_COUNT; i++) {
		if (claim(i)) {
			region_give_back(buffer_at(i), BUFFER_SIZE);
			held_since[i] = 0;
		}
	}
}

void buffers_write_off(void)
{
	for (size_t i = 0; i < BUFFER_COUNT; i++)
		held_since[i] = 0;
}

/*
 * On a GPU that is never idle the open buffer always has unfinished work in it, and comes back
 * only after it is full. So buffers start short after each flush, and grow with the demand.
 */
static size_t record_limit(size_t index)
{
	const size_t demand = lent_since_flush++ + index / DOUBLINGS;

	return demand < DOUBLINGS ? (size_t)FEWEST_RECORDS << demand : 0;
}

void buffers_lend(uint8_t **buffer, size_t *size, size_t *most_records)
{
	*buffer = NULL;
	*size = *most_records = 0;
	for (size_t i = 0; i < BUFFER_COUNT; i++) {
		if (claim(i)) {
			*first_kind(i) = 0;
			*buffer = buffer_at(i);
			*size = BUFFER_SIZE;
			*most_records = record_limit(i);
			return;
		}
	}
}

void buffers_take_back(const uint8_t *buffer)
{
	const size_t index = ((uintptr_t)buffer - (uintptr_t)pool) / BUFFER_SIZE;

	if (index < BUFFER_COUNT)
		held_since[index] = 0;
}

uint64_t buffers_flushed(uint64_t began_ns)
{
	uint64_t complete_ns = began_ns;

	for (size_t i = 0; i < BUFFER_COUNT; i++) {
		uint64_t since = held_since[i];

		if (!since)
			continue;
		if (!*first_kind(i))
			atomic_compare_exchange_strong(&held_since[i], &since, began_ns);
		else if (since < complete_ns)
			complete_ns = since;
	}
	last_flush_ns = began_ns;
	lent_since_flush = 0;
	return complete_ns;
}
