#include <string.h>

#include "base/calls.h"
#include "base/clock.h"
#include "base/demangle.h"
#include "base/text.h"
#include "base/vector.h"
#include "unit.h"

static void durations_are_read_as_people_type_them(void **state)
{
	static const struct {
		const char *text;
		uint64_t nanos;
	} good[] = { { "10s", 10 * SECOND },
		     { "300ms", 300 * MILLISECOND },
		     { "5m", 300 * SECOND },
		     { "2", 2 * SECOND },
		     { " 1.5 s\r\n", 1500 * MILLISECOND },
		     { "1h30m", 5400 * SECOND },
		     { "10S", 10 * SECOND } };
	static const char *const bad[] = { "",	   "0",	   "-1s", "s",	  "1x",
					   "1m30", "1,5s", "nan", "1e99", "5 5" };
	uint64_t nanos;

	for (size_t i = 0; i < ARRAY_SIZE(good); i++) {
		assert_int_equal(text_parse_duration(good[i].text, &nanos), 0);
		assert_int_equal(nanos, good[i].nanos);
	}
	for (size_t i = 0; i < ARRAY_SIZE(bad); i++)
		assert_int_not_equal(text_parse_duration(bad[i], &nanos), 0);
}

static void numbers_are_written_for_people(void **state)
{
	assert_string_equal(text_count(1234567).text, "1,234,567");
	assert_string_equal(text_count(UINT64_MAX).text, "18,446,744,073,709,551,615");
	assert_string_equal(text_bytes(1536).text, "1.50 KiB");
	assert_string_equal(text_bytes(1023).text, "1023 B");
	assert_string_equal(text_bytes((1 << 20) - 1).text, "1.00 MiB");
	assert_string_equal(text_duration(999999).text, "1.00 ms");
	assert_string_equal(text_duration(9999).text, "10.0 us");
	assert_string_equal(text_duration(99999).text, "100 us");
	assert_string_equal(text_duration(999).text, "999 ns");
	assert_string_equal(text_duration(12345678).text, "12.3 ms");
}

static void nothing_that_a_terminal_obeys_stays_in_a_name(void **state)
{
	char name[] = "a\033[2J\n\xc2\x9b\xff\xed\xa0\x80 é€";

	text_make_printable(name);
	assert_string_equal(name, "a?[2J??????? é€");
}

static void groups_are_added_removed_or_listed(void **state)
{
	unsigned int groups = GROUPS_DEFAULT;

	assert_int_equal(call_groups_parse("+query, -copy", &groups), 0);
	assert_int_equal(groups, (GROUPS_DEFAULT | GROUP_QUERY) & ~GROUP_COPY);
	assert_int_equal(call_groups_parse("launch,sync", &groups), 0);
	assert_int_equal(groups, GROUP_STATE | GROUP_LAUNCH | GROUP_SYNC);
	assert_int_not_equal(call_groups_parse("+lunch", &groups), 0);
}

static void a_name_too_deep_to_demangle_stays_as_it_is_and_spoils_no_other(void **state)
{
	struct demangler *demangler = demangler_new();
	static char deep[60000] = "_Z1f";
	char *plain, *batch[2 * DEMANGLE_BATCH_MAX];

	memset(deep + 4, 'P', sizeof(deep) - 6);
	deep[sizeof(deep) - 2] = 'i';
	plain = demangler_run(demangler, deep);
	assert_string_equal(plain, deep);
	free(plain);
	plain = demangler_run(demangler, "_Z4axpyIfEvPT_i");
	assert_string_equal(plain, "void axpy<float>(float*, int)");
	free(plain);

	demangler_run_batch(demangler, (const char *[]){ "_Z1av", deep, "_Z1bv" }, 3, batch);
	demangler_run_batch(demangler, (const char *[]){ "_Z1cv", "_Z" }, 2, batch + 3);
	for (int i = 0; i < 5; i++) {
		assert_string_equal(batch[i],
				    ((const char *[]){ "a()", deep, "b()", "c()", "_Z" })[i]);
		free(batch[i]);
	}
	demangler_free(demangler);
}

int main(void)
{
	const struct CMUnitTest tests[] = {
		cmocka_unit_test(durations_are_read_as_people_type_them),
		cmocka_unit_test(numbers_are_written_for_people),
		cmocka_unit_test(nothing_that_a_terminal_obeys_stays_in_a_name),
		cmocka_unit_test(groups_are_added_removed_or_listed),
		cmocka_unit_test(a_name_too_deep_to_demangle_stays_as_it_is_and_spoils_no_other),
	};

	return cmocka_run_group_tests(tests, NULL, NULL);
}
