/* A user's function of the usual shape: it saves a register, calls others, and returns. */
static volatile long total;

static __attribute__((noinline)) long layer(long input)
{
	return total += input;
}

static long (*volatile forward)(long) = layer;

void train_step(void)
{
	const long first = forward(1);

	total = first ^ forward(2);
}
