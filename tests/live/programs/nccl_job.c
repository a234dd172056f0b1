/*
 * Data-parallel steps on the simulated GPU, with one slow rank.
 *
 *   nccl_job RANKS SLOW_RANK host|gpu STEPS
 *
 * With 0 steps it goes on until it is killed. It forks its ranks, unless it is built WITH_MPI.
 * Each step has an all-reduce, a group of two collectives, and one among the even or odd ranks.
 */
#include <err.h>
#include <stdint.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/wait.h>
#include <unistd.h>
#ifdef WITH_MPI
#include <mpi.h>
#endif

#include "nccl/nccl.h"
#include "simgpu.h"

#define DELAY_US 20000

#define CHECK(call)                                      \
	do {                                             \
		if (call)                                \
			errx(EXIT_FAILURE, "%s", #call); \
	} while (0)

__attribute__((noinline)) void load_batch(useconds_t micros)
{
	CHECK(usleep(micros));
}

static void train(ncclComm_t world, ncclComm_t half, long steps, int host_delay_us,
		  int gpu_delay_us)
{
	int64_t nanos = (200 + gpu_delay_us) * 1000LL;
	CUfunction forward;
	CUmodule module;
	CUstream stream;

	CHECK(cuModuleLoadData(&module, ""));
	CHECK(cuModuleGetFunction(&forward, module, "_Z7forward11nanoseconds"));
	CHECK(cuStreamCreate(&stream, CU_STREAM_NON_BLOCKING));
	for (long step = 0; !steps || step < steps; step++) {
		load_batch(1000 + host_delay_us);
		CHECK(cuLaunchKernel(forward, 1, 1, 1, 32, 1, 1, 0, stream, (void *[]){ &nanos },
				     NULL));
		CHECK(ncclAllReduce(NULL, NULL, 1 << 18, ncclFloat32, ncclSum, world, stream));
		CHECK(cuStreamSynchronize(stream));

		CHECK(ncclGroupStart());
		CHECK(ncclAllGather(NULL, NULL, 100, ncclFloat32, world, stream));
		CHECK(ncclAllReduce(NULL, NULL, 1, ncclFloat32, ncclSum, world, stream));
		CHECK(ncclGroupEnd());
		CHECK(ncclAllGather(NULL, NULL, 7, ncclFloat32, half, stream));
		CHECK(cuStreamSynchronize(stream));
	}
}

/* Returns this process's rank. */
static int ranks_start(int ranks, ncclUniqueId *id, char **argv)
{
	int rank = 0;
#ifdef WITH_MPI
	int size;

	(void)argv;
	CHECK(MPI_Init(NULL, NULL) || MPI_Comm_rank(MPI_COMM_WORLD, &rank));
	CHECK(MPI_Comm_size(MPI_COMM_WORLD, &size) || size != ranks);
	CHECK(ncclGetUniqueId(id));
	CHECK(MPI_Bcast(id, sizeof(*id), MPI_BYTE, 0, MPI_COMM_WORLD));
	CHECK(MPI_Finalize());
#else
	char text[16];
	int status;

	if (getenv("JOB_ID")) {
		snprintf(id->internal, sizeof(id->internal), "%s", getenv("JOB_ID"));
		return (int)strtol(getenv("RANK") ?: "", NULL, 10);
	}
	CHECK(ncclGetUniqueId(id) || setenv("JOB_ID", id->internal, 1));
	for (; rank < ranks; rank++) {
		snprintf(text, sizeof(text), "%d", rank);
		CHECK(setenv("RANK", text, 1));
		if (!fork())
			CHECK(execv("/proc/self/exe", argv));
	}
	while (wait(&status) > 0)
		CHECK(status);
	exit(EXIT_SUCCESS);
#endif
	return rank;
}

int main(int argc, char **argv)
{
	int ranks, rank, delay_us, told;
	ncclUniqueId id = {};
	ncclComm_t world, half;
	CUcontext context;

	CHECK(argc != 5);
	ranks = (int)strtol(argv[1], NULL, 10);
	rank = ranks_start(ranks, &id, argv);
	delay_us = rank == strtol(argv[2], NULL, 10) ? DELAY_US : 0;
	CHECK(cuInit(0) || cuCtxCreate_v2(&context, CU_CTX_SCHED_BLOCKING_SYNC, 0));
	CHECK(ncclCommInitRank(&world, ranks, id, rank));
	CHECK(ncclCommSplit(world, rank % 2, rank, &half, NULL));
	CHECK(ncclCommCount(half, &told) || ncclCommUserRank(half, &told));
	dprintf(STDOUT_FILENO, "rank %d is uid %d\n", rank, getuid());
	train(world, half, strtol(argv[4], NULL, 10), strcmp(argv[3], "host") ? 0 : delay_us,
	      strcmp(argv[3], "gpu") ? 0 : delay_us);
	CHECK(ncclCommDestroy(half) || ncclCommDestroy(world));
	return EXIT_SUCCESS;
}
