/* Running totals of one process in a live trace, cheap enough to keep for every call. */
#pragma once

#include "timeline/allocations.h"

struct tally_counts {
	uint64_t launches;		  /* calls, of kernels and graphs */
	uint64_t copied[DIRECTION_COUNT]; /* bytes */
	uint64_t unsized_copies;
	uint64_t lost;
	int64_t unseen_ns; /* in gaps */
};

/* All zeroes is an empty one. */
struct tally {
	struct tally_counts counts;
	struct allocations allocations;
	int64_t unseen_until_ns;
	int64_t first_ns; /* the start of its first call; 0 until then */
	bool has_returns; /* else the probes are on entries alone */
};

static inline int tally_add_call(struct tally *tally, uint32_t tid, const struct call *call)
{
	const enum call_op op = call->kind->op;

	tally->first_ns = tally->first_ns ?: call->start_ns;
	tally->has_returns |= !(call->flags & CALL_UNFINISHED);
	tally->counts.launches += op == OP_LAUNCH || op == OP_GRAPH_LAUNCH;
	if (op == OP_COPY && !call->result) {
		tally->counts.copied[call_field(call, FIELD_DIRECTION)] +=
			call_field(call, FIELD_BYTES);
		tally->counts.unsized_copies += !call_has(call, FIELD_BYTES);
	}
	return allocations_heed(call) ? allocations_add_call(&tally->allocations, tid, call) : 0;
}

/* Takes any item of the process but a call, ITEM_PROCESS first. */
int tally_observe(struct tally *tally, const struct item *item);

/* Whether its levels are exactly what was allocated while we traced, and say more than "nothing".
 */
bool tally_knows_memory(const struct tally *tally, const struct capture_info *info);

/* Each per second, between two sets of counts that cover @seen_ns. NAN if that is not known. */
double tally_launch_rate(const struct tally_counts *from, const struct tally_counts *to,
			 int64_t seen_ns, const struct capture_info *info);
/* DIRECTION_COUNT stands for all together. */
double tally_copy_rate(const struct tally_counts *from, const struct tally_counts *to,
		       int64_t seen_ns, const struct capture_info *info,
		       enum copy_direction direction);
