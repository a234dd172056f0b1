#include "base/table.h"
#include "unit.h"

#define KEYS 500

static void a_table_agrees_with_an_array_through_random_changes(void **state)
{
	struct table table = {};
	void *expected[KEYS] = {};
	uint64_t seed = 1;
	uint32_t count = 0;

	for (int step = 0; step < 200000; step++) {
		const uint64_t key = random_below(&seed, KEYS), other = random_below(&seed, KEYS);

		count -= !!expected[key];
		if (random_below(&seed, 2)) {
			assert_ptr_equal(table_remove(&table, key << 12), expected[key]);
			expected[key] = NULL;
		} else {
			expected[key] = &expected[other];
			assert_int_equal(table_put(&table, key << 12, expected[key]), 0);
			count++;
		}
		assert_ptr_equal(table_get(&table, other << 12), expected[other]);
		assert_int_equal(table.count, count);
	}
	table_clear(&table, NULL);
}

int main(void)
{
	const struct CMUnitTest tests[] = { cmocka_unit_test(
		a_table_agrees_with_an_array_through_random_changes) };

	return cmocka_run_group_tests(tests, NULL, NULL);
}
