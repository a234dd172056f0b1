#include "analysis/tally.h"

#include <math.h>

#include "base/clock.h"

int tally_observe(struct tally *tally, const struct item *item)
{
	const struct gap *gap = &item->gap;

	if (item->type == ITEM_GAP && gap->flags) {
		tally->counts.lost += gap->lost;
		tally->counts.unseen_ns +=
			MAX(gap->to_ns - MAX(gap->from_ns, tally->unseen_until_ns), 0);
		tally->unseen_until_ns = MAX(tally->unseen_until_ns, gap->to_ns);
	}
	return allocations_observe(&tally->allocations, item);
}

bool tally_knows_memory(const struct tally *tally, const struct capture_info *info)
{
	const struct allocations *allocations = &tally->allocations;

	if (!(info->groups & GROUP_MEMORY) || !tally->has_returns || allocations->unfollowed)
		return false;
	return allocations->record == MEMORY_WHOLE ||
	       (allocations->record == MEMORY_LATE && allocations->accounts.count);
}

double tally_launch_rate(const struct tally_counts *from, const struct tally_counts *to,
			 int64_t seen_ns, const struct capture_info *info)
{
	if (seen_ns <= 0 || !(info->groups & GROUP_LAUNCH))
		return NAN;
	return (double)(to->launches - from->launches) * SECOND / (double)seen_ns;
}

double tally_copy_rate(const struct tally_counts *from, const struct tally_counts *to,
		       int64_t seen_ns, const struct capture_info *info,
		       enum copy_direction direction)
{
	double bytes = 0;

	if (seen_ns <= 0 || !(info->groups & GROUP_COPY) ||
	    to->unsized_copies != from->unsized_copies)
		return NAN;
	for (unsigned int i = 0; i < DIRECTION_COUNT; i++)
		if (direction == i || direction == DIRECTION_COUNT)
			bytes += (double)(to->copied[i] - from->copied[i]);
	return bytes * SECOND / (double)seen_ns;
}
