/* Adds up the bytes of a batched copy, whose sizes lie in the program's memory. */
#pragma once

#include "shared.bpf.h"

#define SIZES_AT_ONCE 32
#define COPIES_MAX (BATCH_MAX / SIZES_AT_ONCE)
#define STEPS_PER_ROUND 32
#define OPERAND_POINTER 1

/* cudaMemcpy3DBatchOp */
struct copy_3d {
	struct {
		__u32 type;
		__u32 rest[9];
	} source, target;
	__u64 width, height, depth;
	__u64 order_and_flags;
};

/* Each adds one step to *@sum and returns 0. Global, so that the verifier walks them once. */
__noinline int batch_add_sizes(__u64 *sum, __u64 address, __u64 count)
{
	__u64 sizes[SIZES_AT_ONCE] = {};

	if (count > SIZES_AT_ONCE)
		count = SIZES_AT_ONCE;
	if (!sum || bpf_probe_read_user(sizes, count * sizeof(sizes[0]), (const void *)address))
		return -1;
	for (int i = 0; i < SIZES_AT_ONCE; i++)
		*sum += sizes[i];
	return 0;
}

__noinline int batch_add_copy(__u64 *sum, __u64 address)
{
	struct copy_3d copy;

	/* With an array on either side, the extent counts elements of a size that we cannot see. */
	if (!sum || bpf_probe_read_user(&copy, sizeof(copy), (const void *)address) ||
	    copy.source.type != OPERAND_POINTER || copy.target.type != OPERAND_POINTER)
		return -1;
	*sum += copy.width * copy.height * copy.depth;
	return 0;
}

/* Two short loops, in two functions, take the verifier far less time than one long one. */
__noinline int batch_add_round(__u64 *sum, __u64 address, __u64 count, int copies)
{
	for (__u64 step = 0; step < STEPS_PER_ROUND; step++) {
		const __u64 done = copies ? step : step * SIZES_AT_ONCE;

		if (done >= count)
			break;
		if (copies ? batch_add_copy(sum, address + done * sizeof(struct copy_3d)) :
			     batch_add_sizes(sum, address + done * 8, count - done))
			return -1;
	}
	return 0;
}

/* Replaces the address in *@argument with the sum, and returns 0 if that is complete. */
__noinline int batch_sum(__u64 *argument, __u64 count, int copies)
{
	const __u64 per_round = copies ? STEPS_PER_ROUND : STEPS_PER_ROUND * SIZES_AT_ONCE;
	const __u64 size = copies ? sizeof(struct copy_3d) : 8;
	__u64 address;

	if (!argument || count > (copies ? COPIES_MAX : BATCH_MAX))
		return -1;
	address = *argument;
	*argument = 0;
	for (__u64 round = 0; round < COPIES_MAX / STEPS_PER_ROUND && round * per_round < count;
	     round++)
		if (batch_add_round(argument, address + round * per_round * size,
				    count - round * per_round, copies))
			return -1;
	return 0;
}
