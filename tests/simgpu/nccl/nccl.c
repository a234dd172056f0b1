/*
 * NCCL on the simulated GPU, for the processes of one machine. A collective is a kernel that ends,
 * on every rank, one transfer time after it has started on the last. No data moves.
 */
#include "nccl.h"

#include <fcntl.h>
#include <limits.h>
#include <linux/futex.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/mman.h>
#include <sys/param.h>
#include <sys/random.h>
#include <sys/syscall.h>
#include <unistd.h>

#include "joint.h"
#include "simgpu.h"

#define RANKS_MAX 64
#define ROUNDS 4 /* a rank announces at most two more than another has read */
#define LATENCY_NS 20000
#define BYTES_PER_NS 10

/* In shared memory. In each round, every rank gives a value. */
struct board {
	_Atomic uint32_t rounds[RANKS_MAX];
	int64_t values[ROUNDS][RANKS_MAX];
};

struct ncclComm {
	struct joint joint;
	struct board *board;
	ncclUniqueId id;
	int rank, ranks;
	CUfunction kernel;
	size_t bytes; /* of the kernel that was launched last */
};

static __thread struct {
	int depth;
	ncclComm_t comm;
	cudaStream_t stream;
	size_t bytes;
} group;

static void round_give(ncclComm_t comm, int64_t value)
{
	_Atomic uint32_t *own = &comm->board->rounds[comm->rank];

	comm->board->values[(*own + 1) % ROUNDS][comm->rank] = value;
	++*own;
	syscall(SYS_futex, own, FUTEX_WAKE, INT_MAX);
}

/* Everyone's value in the round that this rank gave to last. */
static const int64_t *round_take(ncclComm_t comm)
{
	struct board *board = comm->board;
	const uint32_t round = board->rounds[comm->rank];

	for (int rank = 0; rank < comm->ranks; rank++)
		for (uint32_t seen; (seen = board->rounds[rank]) < round;)
			syscall(SYS_futex, &board->rounds[rank], FUTEX_WAIT, seen, NULL);
	return board->values[round % ROUNDS];
}

static void kernel_announce(struct joint *joint, int64_t start)
{
	round_give((ncclComm_t)joint, start);
}

static int64_t kernel_await(struct joint *joint)
{
	ncclComm_t comm = (ncclComm_t)joint;
	const int64_t *starts = round_take(comm);
	int64_t last = 0;

	for (int rank = 0; rank < comm->ranks; rank++)
		last = MAX(last, starts[rank]);
	return last + LATENCY_NS + (int64_t)comm->bytes / BYTES_PER_NS;
}

/* Any driver call settles the kernel that was launched last. */
static void kernel_settle(void)
{
	cuCtxGetCurrent(&(CUcontext){ NULL });
}

ncclResult_t ncclGetUniqueId(ncclUniqueId *id)
{
	unsigned long long salt;

	if (getrandom(&salt, sizeof(salt), 0) < 0)
		return ncclSystemError;
	*id = (ncclUniqueId){};
	snprintf(id->internal, sizeof(id->internal), "/simgpu-nccl-%llx", salt);
	return ncclSuccess;
}

static struct board *board_open(const char *name)
{
	const int file = shm_open(name, O_RDWR | O_CREAT, 0600);
	void *board = MAP_FAILED;

	if (file < 0)
		return NULL;
	if (!ftruncate(file, sizeof(struct board)))
		board = mmap(NULL, sizeof(struct board), PROT_READ | PROT_WRITE, MAP_SHARED, file,
			     0);
	close(file);
	return board == MAP_FAILED ? NULL : board;
}

ncclResult_t ncclCommInitRank(ncclComm_t *comm, int ranks, ncclUniqueId id, int rank)
{
	struct ncclComm made = {
		.joint = { kernel_announce, kernel_await }, .id = id, .rank = rank, .ranks = ranks
	};
	CUmodule module;

	if (rank < 0 || rank >= ranks || ranks > RANKS_MAX)
		return ncclInvalidArgument;
	if (cuModuleLoadData(&module, "") ||
	    cuModuleGetFunction(&made.kernel, module, "_Z21ncclDevKernel_Generic5" JOINT_WORD))
		return ncclUnhandledCudaError;
	made.board = board_open(id.internal);
	*comm = made.board ? malloc(sizeof(made)) : NULL;
	if (!*comm)
		return ncclSystemError;
	**comm = made;
	round_give(*comm, 0);
	round_take(*comm);
	shm_unlink(id.internal);
	return ncclSuccess;
}

/* Ranks keep their order, whatever @key says. */
ncclResult_t ncclCommSplit(ncclComm_t comm, int color, int key, ncclComm_t *part, void *config)
{
	const int64_t *colors;
	ncclUniqueId id = {};
	int rank = 0, ranks = 0;

	kernel_settle();
	round_give(comm, color);
	colors = round_take(comm);
	for (int other = 0; other < comm->ranks; other++) {
		ranks += colors[other] == color;
		rank += colors[other] == color && other < comm->rank;
	}
	snprintf(id.internal, sizeof(id.internal), "%.100s-%u-%d", comm->id.internal,
		 comm->board->rounds[comm->rank], color);
	return ncclCommInitRank(part, ranks, id, rank);
}

ncclResult_t ncclCommDestroy(ncclComm_t comm)
{
	kernel_settle();
	munmap(comm->board, sizeof(*comm->board));
	free(comm);
	return ncclSuccess;
}

ncclResult_t ncclCommCount(ncclComm_t comm, int *ranks)
{
	*ranks = comm->ranks;
	return ncclSuccess;
}

ncclResult_t ncclCommUserRank(ncclComm_t comm, int *rank)
{
	*rank = comm->rank;
	return ncclSuccess;
}

/* A group is one kernel, so it may hold the collectives of only one communicator and stream. */
static ncclResult_t group_launch(void)
{
	const CUlaunchConfig config = { 2, 1, 1, 640, 1, 1, .hStream = group.stream };
	ncclComm_t comm = group.comm;
	CUresult result;

	if (group.depth || !comm)
		return ncclSuccess;
	kernel_settle();
	comm->bytes = group.bytes;
	result = cuLaunchKernelEx(&config, comm->kernel, (void *[]){ &comm }, NULL);
	group.comm = NULL;
	group.bytes = 0;
	return result ? ncclUnhandledCudaError : ncclSuccess;
}

static ncclResult_t group_add(size_t count, ncclComm_t comm, cudaStream_t stream)
{
	if (group.comm && (group.comm != comm || group.stream != stream))
		return ncclInvalidUsage;
	group.comm = comm;
	group.stream = stream;
	group.bytes += count * sizeof(float);
	return group_launch();
}

ncclResult_t ncclAllReduce(const void *from, void *to, size_t count, ncclDataType_t type,
			   ncclRedOp_t reduction, ncclComm_t comm, cudaStream_t stream)
{
	return group_add(count, comm, stream);
}

ncclResult_t ncclAllGather(const void *from, void *to, size_t count, ncclDataType_t type,
			   ncclComm_t comm, cudaStream_t stream)
{
	return group_add(count, comm, stream);
}

ncclResult_t ncclGroupStart(void)
{
	group.depth++;
	return ncclSuccess;
}

ncclResult_t ncclGroupEnd(void)
{
	if (!group.depth)
		return ncclInvalidUsage;
	group.depth--;
	return group_launch();
}
