/*
 * A joint kernel's end is not known at its launch, and all later times depend on it. So the launch
 * returns, as a real one does, and the next call waits until the end is known.
 */
#include "joint.h"

#include "model.h"

static struct {
	struct joint *joint;
	CUstream stream;
	struct work work;
	int64_t start;
	int64_t submitted;
} launched;

void joint_submit(CUstream stream, struct work work, struct joint *joint)
{
	launched = (typeof(launched)){ joint, stream, work, stream_next_start(stream), caller.now };
	joint->announce(joint, launched.start);
	/* CUPTI has to hear of work from inside the call that submits it. */
	if (caller.tool)
		joint_settle();
}

void joint_settle(void)
{
	if (!launched.joint)
		return;
	launched.work.duration = launched.joint->await(launched.joint) - launched.start;
	launched.joint = NULL;
	caller.now = launched.submitted;
	stream_log_work(launched.stream, &launched.work, launched.start, false);
	stream_busy_until(launched.stream, launched.start + launched.work.duration);
}
