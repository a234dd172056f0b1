/* A kernel that ends together with those of other processes, for the stand-in NCCL. */
#ifndef SIMGPU_JOINT_H
#define SIMGPU_JOINT_H

#include <stdint.h>

/* The name of such a kernel contains this, and its first argument points to a struct joint. */
#define JOINT_WORD "joint"

struct joint {
	/* Called at the launch. */
	void (*announce)(struct joint *joint, int64_t start);
	/* Called in the process's next driver call. Waits for the others, and gives the end. */
	int64_t (*await)(struct joint *joint);
};

#endif
