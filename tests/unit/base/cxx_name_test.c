#include <stdio.h>
#include <string.h>

#include "base/cxx_name.h"
#include "base/text.h"
#include "base/vector.h"
#include "unit.h"

#define NAME_SIZE 1024

#define COPY_LAMBDA \
	"at::native::bfloat16_copy_kernel_cuda(at::TensorIteratorBase&)::{lambda(float)#1}"
#define COPY_KERNEL                                                      \
	"void at::native::vectorized_elementwise_kernel<8, " COPY_LAMBDA \
	", std::array<char*, 2ul> >(int, " COPY_LAMBDA ", std::array<char*, 2ul>)"
#define ALLOC_BLOCK                                                                    \
	"c10::cuda::CUDACachingAllocator::Native::DeviceCachingAllocator::alloc_block" \
	"(c10::cuda::CUDACachingAllocator::Native::(anonymous namespace)::AllocParams&, bool)"

static void assert_shortened(const char *name, size_t room, const char *expected)
{
	char text[NAME_SIZE];

	cxx_name_shorten(name, room, text, room + 1);
	assert_string_equal(text, expected);
}

/* In just the room that it needs. */
static void assert_becomes(const char *name, const char *expected)
{
	assert_shortened(name, strlen(expected), expected);
}

static void a_name_loses_no_more_stages_than_it_must(void **state)
{
	assert_becomes(COPY_KERNEL, COPY_KERNEL);
	assert_becomes(COPY_KERNEL, "at::native::vectorized_elementwise_kernel<8, " COPY_LAMBDA
				    ", std::array<char*, 2ul> >");
	assert_becomes(COPY_KERNEL,
		       "at::native::vectorized_elementwise_kernel<8, "
		       "at::native::bfloat16_copy_kernel_cuda, std::array<char*, 2ul>>");
	assert_becomes(
		COPY_KERNEL,
		"vectorized_elementwise_kernel<8, bfloat16_copy_kernel_cuda, array<char*, 2ul>>");
	assert_becomes(COPY_KERNEL,
		       "vectorized_elementwise_kernel<8, bfloat16_copy_kernel_cuda, array>");
	assert_becomes(COPY_KERNEL, "vectorized_elementwise_kernel<8, bfloat16...");
	assert_shortened(ALLOC_BLOCK, 72, "DeviceCachingAllocator::alloc_block");
	assert_shortened(ALLOC_BLOCK, 20, "alloc_block");
}

static void what_tells_pytorchs_names_apart_stays(void **state)
{
	assert_becomes(
		"void at::native::elementwise_kernel<128, 2, at::native::gpu_kernel_impl_nocast<"
		"at::native::BUnaryFunctor<float, float, float, at::native::binary_internal::"
		"MulFunctor<float> > >(at::TensorIteratorBase&)::{lambda(int)#1}>(int)",
		"elementwise_kernel<128, 2, gpu_kernel_impl_nocast<BUnaryFunctor<MulFunctor>>>");
	assert_becomes("void at::native::reduce_kernel<128, 4, at::native::func_wrapper_t<float, "
		       "at::native::sum_functor<float>::operator()(at::TensorIterator&)::"
		       "{lambda(float, float)#1}> >(int)",
		       "reduce_kernel<128, 4, func_wrapper_t<float, sum_functor<float>>>");
	assert_becomes("at::_ops::addmm::call(at::Tensor const&)", "addmm::call");
	assert_becomes("at::_ops::addmm::call(at::Tensor const&)", "addmm...");
	assert_becomes("at::(anonymous namespace)::Manager::rebuild[abi:cxx11](at::Scope) const "
		       "[clone .constprop.0] [clone .cold]",
		       "at::Manager::rebuild");
	assert_becomes("pybind11::detail::list_caster<std::vector<at::Tensor> >::load(bool)",
		       "list_caster::load");
	assert_becomes("torch::Engine::run(int) const::{lambda()#1}::operator()() const",
		       "torch::Engine::run");
	assert_becomes("std::vector<int> const& at::pick<(at::Mode)2, void (*)(int)>(int)",
		       "at::pick<2, void>");
}

static void the_signs_of_an_operator_are_no_brackets(void **state)
{
	static const char *const signs[] = { "<",  "<<", "<=", "<=>",	 ">",	  ">>",
					     "->", "()", "[]", " new[]", " bool", ">>=" };
	char name[NAME_SIZE], expected[NAME_SIZE];

	for (size_t i = 0; i < ARRAY_SIZE(signs); i++) {
		snprintf(name, sizeof(name), "ns::Key::operator%s(ns::Key const&) const", signs[i]);
		snprintf(expected, sizeof(expected), "Key::operator%s", signs[i]);
		assert_becomes(name, expected);
	}
	assert_becomes("bool ns::operator< <ns::Key>(ns::Key, ns::Key)", "ns::operator< <Key>");
	assert_becomes("void ns::sort<&ns::Key::operator> >(int)", "sort<&operator> >");
	assert_becomes("void ns::sort<((1)>(2)), ns::Key>(int)", "ns::sort<((1)>(2)), ns::Key>");
}

static void what_is_not_cxx_is_only_cut_and_between_characters(void **state)
{
	assert_becomes("Model.forward.<locals>.hook (model.py:12)", "Model.forward.<locals>...");
	assert_becomes("sm80_xmma_gemm_f32f32_f32f32", "sm80_xmma...");
	assert_shortened("größer als", 6, "gr...");
	assert_shortened("\xff\xfe\xfd\xfc\xfb\xfa", 5, "\xff\xfe...");
	assert_shortened("name", 2, "na");
	assert_shortened("name", 0, "");
}

static void a_caller_may_leave_more_space_than_it_aims_for(void **state)
{
	char text[NAME_SIZE];

	cxx_name_shorten(ALLOC_BLOCK, 4, text, sizeof(text));
	assert_string_equal(text, "alloc_block");
	cxx_name_shorten_bare("void ns::gemm<float>(int)", 100, text, sizeof(text));
	assert_string_equal(text, "ns::gemm<float>");
	cxx_name_shorten("ns::gemm<ns::Tile> and perhaps more", 30, text, sizeof(text));
	assert_string_equal(text, "gemm<Tile> and perhaps more");
}

static void any_text_fits_its_room_and_then_stays_as_it_is(void **state)
{
	static const char *const pieces[] = {
		"<",	 ">",	     "(",      ")",	  "[",
		"]",	 "{lambda",  "}",      "::",	  ", ",
		" ",	 "&",	     "a",      "Big",	  "7",
		"float", "operator", " const", " [clone", "(anonymous namespace)",
		"->",	 "\n",	     "é",      "\xc3",
	};
	char name[NAME_SIZE], text[NAME_SIZE], again[NAME_SIZE];
	uint64_t seed = 1;

	for (int round = 0; round < 100000; round++) {
		const size_t room = random_below(&seed, 80);
		char *end = stpcpy(name, "");

		for (size_t count = random_below(&seed, 40); count; count--)
			end = stpcpy(end, pieces[random_below(&seed, ARRAY_SIZE(pieces))]);
		cxx_name_shorten(name, room, text, room + 1);
		assert_true(strlen(text) <= room);
		assert_true(text[0] || !name[0] || room < 2);
		assert_true(text_is_printable(text) || !text_is_printable(name));
		if (strlen(name) <= room)
			assert_string_equal(text, name);
		cxx_name_shorten(text, room, again, room + 1);
		assert_string_equal(again, text);
	}
}

/* In quadratic time, each would take minutes. */
static void a_huge_name_takes_no_longer_than_reading_it(void **state)
{
	static const char *const pieces[] = { "a<",	   "a(",      "a::", ">",
					      "1, ",	   "1 ",      "<1>", "a",
					      "::{lambda", " [clone", "&(",  "operator<" };
	const size_t size = 1 << 19;
	char *name = malloc(size + 32), text[81];

	assert_non_null(name);
	for (size_t i = 0; i < ARRAY_SIZE(pieces); i++) {
		for (char *end = stpcpy(name, "a::b<c<"); end < name + size;)
			end = stpcpy(end, pieces[i]);
		cxx_name_shorten(name, sizeof(text) - 1, text, sizeof(text));
		assert_true(text[0]);
	}
	free(name);
}

int main(void)
{
	const struct CMUnitTest tests[] = {
		cmocka_unit_test(a_name_loses_no_more_stages_than_it_must),
		cmocka_unit_test(what_tells_pytorchs_names_apart_stays),
		cmocka_unit_test(the_signs_of_an_operator_are_no_brackets),
		cmocka_unit_test(what_is_not_cxx_is_only_cut_and_between_characters),
		cmocka_unit_test(a_caller_may_leave_more_space_than_it_aims_for),
		cmocka_unit_test(any_text_fits_its_room_and_then_stays_as_it_is),
		cmocka_unit_test(a_huge_name_takes_no_longer_than_reading_it),
	};

	return cmocka_run_group_tests(tests, NULL, NULL);
}
