#include "base/vector.h"

#include <errno.h>
#include <string.h>

int vector_grow(void *items, size_t *capacity, size_t wanted, size_t item_size)
{
	const size_t larger = MAX(wanted, MAX(*capacity * 2, 4));
	void *array;

	memcpy(&array, items, sizeof(array));
	array = reallocarray(array, larger, item_size);
	if (!array)
		return -ENOMEM;
	memcpy(items, &array, sizeof(array));
	*capacity = larger;
	return 0;
}
