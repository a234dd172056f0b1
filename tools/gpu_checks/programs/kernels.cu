/* The nvcc workload: two streams with a wait between them, copies, and a timer on each. */
#include "timer.h"

#define BUFFER_BYTES (1 << 20)

namespace physics
{
template <typename Real, int Neighbours> __global__ void pair_forces(nanoseconds duration)
{
	spin_for(duration);
}
} // namespace physics

extern "C" __global__ void integrate(nanoseconds duration)
{
	spin_for(duration);
}

static __global__ void reduce_energy(nanoseconds duration)
{
	spin_for(duration);
}

static Timer *forces, *update;
static void *host, *device;

static void step(void)
{
	nanoseconds duration = { 30000 };
	void *arguments[] = { &duration };

	CHECK(cudaMemcpyAsync(device, host, BUFFER_BYTES, cudaMemcpyHostToDevice, forces->stream));
	forces->start();
	physics::pair_forces<float, 16><<<8, 128, 0, forces->stream>>>({ 200000 });
	physics::pair_forces<double, 64><<<8, 128, 0, forces->stream>>>({ 100000 });
	forces->stop();

	CHECK(cudaStreamWaitEvent(update->stream, forces->stopped));
	update->start();
	integrate<<<4, 64, 0, update->stream>>>({ 150000 });
	/* This form hands the runtime the host stub, where <<<>>> hands it a handle. */
	CHECK(cudaLaunchKernel((void *)reduce_energy, 1, 32, arguments, 0, update->stream));
	update->stop();
	CHECK(cudaGetLastError());

	/* The program waits on one timer, and reads the other late. */
	update->read();
	forces->read();
	CHECK(cudaMemcpy(host, device, sizeof(double), cudaMemcpyDeviceToHost));
}

int main(void)
{
	cudaStream_t first, second;

	CHECK(cudaStreamCreate(&first));
	CHECK(cudaStreamCreateWithFlags(&second, cudaStreamNonBlocking));
	CHECK(cudaMallocHost(&host, BUFFER_BYTES));
	CHECK(cudaMalloc(&device, BUFFER_BYTES));
	forces = new Timer(first);
	update = new Timer(second);
	return serve(step);
}
