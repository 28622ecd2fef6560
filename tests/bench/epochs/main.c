// SPDX-License-Identifier: GPL-2.0 OR BSD-2-Clause
/*
 * The cost of two one-sided idioms, by the same loops for libskiff-rma and for MPI. Rank 0 prints
 * lines of "LABEL[/idle] VALUE", in nanoseconds for one operation.
 */
#include <err.h>
#include <stdio.h>
#include <time.h>

#include "../profiler/marks.h"
#include "epochs.h"

#define WARM_ROUNDS 50
#define ROUNDS 500

static struct memory *memory;
static int rank;

double now(void)
{
	struct timespec time;

	clock_gettime(CLOCK_MONOTONIC, &time);
	return time.tv_sec * 1e9 + time.tv_nsec;
}

/* Meanwhile the target waits in a barrier, where MPI makes its progress. */
static void lock_cycles(int rounds)
{
	static uint32_t expected;

	while (!rank && rounds--)
		if (locked_fetch_add(1) != expected++)
			errx(1, "a fetched value is wrong");
}

/* The origin may be one put ahead by the time that the target looks. */
static void fenced_puts(int rounds)
{
	static uint64_t word;

	while (rounds--) {
		word++;
		if (!rank)
			put_word(&word);
		fence();
		if (rank && __atomic_load_n(&memory->word, __ATOMIC_RELAXED) - word > 1)
			errx(1, "a put's data is wrong");
	}
}

static void measure(const char *label, void (*run)(int rounds))
{
	double time, idle;

	run(WARM_ROUNDS);
	barrier();
	idle_time();
	if (!rank) {
		mark(MARK_FORGET);
		mark(MARK_OPEN);
	}
	time = now();
	run(ROUNDS);
	barrier();
	time = now() - time;
	idle = idle_time();
	if (rank)
		return;
	profile_row(label, ROUNDS);
	printf("%s %.4f\n%s/idle %.4f\n", label, time / ROUNDS, label, idle / ROUNDS);
}

int main(void)
{
	rank = start(&memory);
	measure("lock-cycle", lock_cycles);
	fence();
	measure("put-fence", fenced_puts);
	stop();
	return 0;
}
