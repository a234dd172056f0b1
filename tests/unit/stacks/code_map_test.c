#include "stacks/code_map.h"

#include "unit.h"

static void module_count(struct module *module, void *count)
{
	*(size_t *)count += module->users != 0;
}

/* Those that are in use; the others are freed. */
static size_t modules_count(struct modules *modules)
{
	size_t count = 0;

	modules_prune(modules, module_count, &count);
	return count;
}

/* Says that a new module was seen at 0x1000 at @time_ns. */
static struct module *map_anew(struct code_map *map, struct modules *modules, int64_t time_ns)
{
	struct code_map fresh = { .read_ns = time_ns };
	uint64_t size;
	struct module *module = modules_get_vdso(modules, &size);

	assert_non_null(module);
	assert_int_equal(
		vector_push(&fresh.regions, (struct code_region){ 0x1000, 0x2000, 0, module, 0 }),
		0);
	code_map_update(map, modules, &fresh);
	return module;
}

static void an_address_that_was_reused_is_looked_up_as_of_the_sample(void **state)
{
	struct modules *modules = modules_new();
	struct code_map map = {};
	const struct module *first = map_anew(&map, modules, 100);
	const struct module *second = map_anew(&map, modules, 200);
	const struct module *third = map_anew(&map, modules, 300);

	map_anew(&map, modules, 250);
	assert_ptr_equal(code_map_find(&map, 0x1000, 199)->module, first);
	assert_ptr_equal(code_map_find(&map, 0x1fff, 200)->module, second);
	assert_ptr_equal(code_map_find(&map, 0x1000, 300)->module, third);
	assert_null(code_map_find(&map, 0x2000, 199));
	assert_int_equal(modules_count(modules), 3);

	code_map_expire(&map, modules, 201);
	assert_int_equal(modules_count(modules), 2);
	code_map_clear(&map, modules);
	assert_int_equal(modules_count(modules), 0);
	modules_free(modules);
}

static void a_copy_keeps_the_modules_of_a_map_that_has_gone(void **state)
{
	struct modules *modules = modules_new();
	struct code_map parent = {}, child = {};
	const struct module *module = map_anew(&parent, modules, 100);

	assert_int_equal(code_map_copy(&child, modules, &parent), 0);
	code_map_clear(&parent, modules);
	assert_int_equal(modules_count(modules), 1);
	assert_ptr_equal(code_map_find(&child, 0x1000, 0)->module, module);
	code_map_clear(&child, modules);
	assert_int_equal(modules_count(modules), 0);
	modules_free(modules);
}

int main(void)
{
	const struct CMUnitTest tests[] = {
		cmocka_unit_test(an_address_that_was_reused_is_looked_up_as_of_the_sample),
		cmocka_unit_test(a_copy_keeps_the_modules_of_a_map_that_has_gone),
	};

	return cmocka_run_group_tests(tests, NULL, NULL);
}
