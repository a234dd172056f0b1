/* A pair of events round a stretch of work, as applications time themselves. */
#pragma once

#include "serve.h"

class Timer
{
      public:
	explicit Timer(cudaStream_t timed) : stream(timed)
	{
		CHECK(cudaEventCreate(&started));
		CHECK(cudaEventCreate(&stopped));
	}

	/*
	 * Until stop(), give work to no other stream: the checks tell its kernels by launch time.
	 */
	void start()
	{
		CHECK(cudaEventRecord(started, stream));
	}

	void stop()
	{
		CHECK(cudaEventRecord(stopped, stream));
	}

	void read()
	{
		float milliseconds;

		CHECK(cudaEventSynchronize(stopped));
		CHECK(cudaEventElapsedTime(&milliseconds, started, stopped));
	}

	cudaStream_t stream;
	cudaEvent_t started, stopped;
};
