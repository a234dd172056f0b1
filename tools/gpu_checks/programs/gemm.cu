/* The cuBLAS workload. Its launches come from a stripped, private copy of the runtime. */
#include <cublas_v2.h>

#include "timer.h"

#define ORDER 2048
#define MATRIX_BYTES (sizeof(float) * ORDER * ORDER)

#define CHECK_BLAS(call)                                                        \
	do {                                                                    \
		cublasStatus_t status_ = (call);                                \
		if (status_)                                                    \
			errx(1, "%s: %s", #call, cublasGetStatusName(status_)); \
	} while (0)

static cublasHandle_t blas;
static Timer *timer;
static float *a, *b, *c;

static void step(void)
{
	const float one = 1, zero = 0;
	float norm;

	timer->start();
	CHECK_BLAS(cublasSgemm(blas, CUBLAS_OP_N, CUBLAS_OP_N, ORDER, ORDER, ORDER, &one, a, ORDER,
			       b, ORDER, &zero, c, ORDER));
	/* Half precision takes the tensor-core kernels, which are launched in clusters. */
	CHECK_BLAS(cublasGemmEx(blas, CUBLAS_OP_T, CUBLAS_OP_N, ORDER, ORDER, ORDER, &one, a,
				CUDA_R_16F, ORDER, b, CUDA_R_16F, ORDER, &zero, c, CUDA_R_16F,
				ORDER, CUBLAS_COMPUTE_32F, CUBLAS_GEMM_DEFAULT));
	CHECK_BLAS(cublasSaxpy(blas, ORDER * ORDER, &one, a, 1, c, 1));
	timer->stop();
	timer->read();
	CHECK_BLAS(cublasSnrm2(blas, ORDER * ORDER, c, 1, &norm));
}

static float *new_matrix(void)
{
	float *matrix;

	CHECK(cudaMalloc(&matrix, MATRIX_BYTES));
	CHECK(cudaMemset(matrix, 0, MATRIX_BYTES));
	return matrix;
}

int main(void)
{
	cudaStream_t stream;

	CHECK(cudaStreamCreate(&stream));
	CHECK_BLAS(cublasCreate(&blas));
	CHECK_BLAS(cublasSetStream(blas, stream));
	a = new_matrix();
	b = new_matrix();
	c = new_matrix();
	timer = new Timer(stream);
	return serve(step);
}
