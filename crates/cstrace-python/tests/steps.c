/* Counts the Collatz steps of each number below its argument. */
#include <stdlib.h>

volatile long total;

static inline __attribute__((always_inline)) long triple(long value)
{
	return 3 * value + 1; /* in triple */
}

__attribute__((noinline)) void collatz(long value)
{
	while (value != 1) {
		value = value & 1 ? triple(value) : value / 2; /* calls triple */
		total += STEP;
	}
}

int main(int argc, char **argv)
{
	for (long value = 1; value < atol(argv[argc - 1]); value++)
		collatz(value);
	return 0;
}
