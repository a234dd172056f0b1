/* Runs a seccomp filter on a system call of which only some words are known. */
#pragma once

#include <linux/filter.h>
#include <linux/seccomp.h>
#include <stddef.h>
#include <stdint.h>

/* From best to worst. */
enum verdict {
	VERDICT_ALLOWED,
	VERDICT_UNIMPLEMENTED, /* fails with ENOSYS */
	VERDICT_FAILS,
	VERDICT_HARMFUL, /* kills or signals, or we cannot tell */
};

/* The worst that may happen. Bit N of @known says that the Nth 32 bits of @call are known. */
enum verdict filter_judge(const struct sock_filter *filter, size_t length,
			  const struct seccomp_data *call, uint32_t known);
