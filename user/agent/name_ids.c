#include "agent/name_ids.h"

#include <string.h>

#include "agent/batches.h"
#include "agent/region.h"

#define SLOT_BITS 15
#define SLOTS (1 << SLOT_BITS)
#define TEXT_SIZE (16 << 20)
#define NAME_LENGTH_MAX 65536

/* CUPTI gives all records of a kernel one pointer, but may use it again for another kernel. */
struct known_name {
	const char *address;
	uint32_t id, second;
	uint32_t offset, length;
};

struct name_table {
	uint32_t count, text_used;
	struct known_name slots[SLOTS];
	char text[TEXT_SIZE];
};

static void *region;
static uint32_t last_id;

bool name_ids_reserve(void)
{
	return region_reserve(&region, sizeof(struct name_table));
}

void name_ids_give_back(void)
{
	if (!region_give_back(region, sizeof(struct name_table)))
		memset(region, 0, offsetof(struct name_table, text));
}

/* The slot of @name, or the empty one where it belongs. */
static struct known_name *find(struct name_table *table, const char *name, size_t length)
{
	for (size_t i = (uintptr_t)name * 0x9e3779b97f4a7c15 >> (64 - SLOT_BITS);; i++) {
		struct known_name *slot = &table->slots[i % SLOTS];

		if (!slot->id || (slot->address == name && slot->length == length &&
				  !memcmp(table->text + slot->offset, name, length)))
			return slot;
	}
}

uint32_t name_ids_announce(const char *name, uint32_t second)
{
	const size_t length = name ? strnlen(name, NAME_LENGTH_MAX) : 0;
	struct name_table *table = region;
	struct known_name *slot;

	if (!length)
		return 0;
	if (table->count == SLOTS / 2 || table->text_used + length > TEXT_SIZE)
		name_ids_give_back();
	slot = find(table, name, length);
	if (!slot->id) {
		*slot = (struct known_name){ name, ++last_id, second - 1, table->text_used,
					     length };
		memcpy(table->text + slot->offset, name, length);
		table->text_used += length;
		table->count++;
	}
	if (slot->second != second)
		batches_send_name(slot->id, name, length);
	slot->second = second;
	return slot->id;
}
