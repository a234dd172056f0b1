// Launches the same kernels twice: before a pause, and after its standard input has closed.
#include <cstdio>

template <typename Left, typename Right> struct expression_node {
};

template <int depth> struct tree {
	using below = typename tree<depth - 1>::type;
	using type = expression_node<below, below>;
};

template <> struct tree<0> {
	using type = float;
};

namespace physics
{
template <typename Real> __global__ void integrate(Real *, int)
{
}
} // namespace physics

template <typename Expression> __global__ void evaluate()
{
}

extern "C" __global__ void plain()
{
}

static void launch_all()
{
	physics::integrate<double><<<dim3(7, 5, 3), dim3(32, 4, 2), 48>>>(nullptr, 0);
	evaluate<tree<8>::type><<<1, 1>>>();
	cudaLaunchKernel((void *)plain, 1, 1, nullptr, 0, nullptr);
}

int main()
{
	launch_all();
	puts("paused");
	fflush(stdout);
	while (getchar() != EOF)
		;
	launch_all();
	return cudaGetLastError();
}
