// SPDX-License-Identifier: GPL-2.0 OR BSD-2-Clause
/* Checks OpenSHMEM's atomics, locks and ordering. The ranks form a ring. */
#include <shmem.h>
#include <stdio.h>

#define DATA_WORDS (64 * 1024 / 8)
#define ROUNDS 8

/* Every rank has one, at the same place in the symmetric heap. */
struct symmetric {
	long data[DATA_WORDS];
	long flag;
	long tickets;
	long ticket_sum;
	long word;
	unsigned long bits;
	long lock;
	long guarded;
	int narrow;
};

static struct symmetric *heap;
static int rank, ranks, left, right;

static void expect(const char *what, long got, long wanted)
{
	if (got == wanted)
		return;
	fprintf(stderr, "rank %d: %s is %#lx, not %#lx\n", rank, what, got, wanted);
	shmem_global_exit(1);
}

/* A ticket that was handed out twice would spoil the sum. */
static void draw_tickets(void)
{
	long count = ROUNDS * ranks, sum = 0;

	for (int round = 0; round < ROUNDS; round++) {
		sum += shmem_long_atomic_fetch_add(&heap->tickets, 1, 0);
		shmem_int_atomic_fetch_add(&heap->narrow, 1, 0);
	}
	shmem_long_atomic_add(&heap->ticket_sum, sum, 0);
	shmem_barrier_all();
	expect("the 64-bit counter", shmem_long_g(&heap->tickets, 0), count);
	expect("the 32-bit counter", shmem_int_g(&heap->narrow, 0), count);
	expect("the tickets' sum", shmem_long_g(&heap->ticket_sum, 0), count * (count - 1) / 2);
}

static void swap_words(void)
{
	long *word = &heap->word;

	expect("a first swap", shmem_long_atomic_compare_swap(word, 0, 5, right), 0);
	expect("a refused swap", shmem_long_atomic_compare_swap(word, 0, 6, right), 5);
	expect("a plain swap", shmem_long_atomic_swap(word, 7, right), 5);
	shmem_ulong_atomic_fetch_or(&heap->bits, 1UL << rank, 0);
	shmem_barrier_all();
	expect("the swapped word", *word, 7);
	expect("the ranks' bits", shmem_ulong_g(&heap->bits, 0), (1L << ranks) - 1);
}

/* Reads and writes back, so a lock that does not exclude would lose counts. */
static void count_under_lock(void)
{
	for (int round = 0; round < ROUNDS; round++) {
		shmem_set_lock(&heap->lock);
		shmem_long_p(&heap->guarded, shmem_long_g(&heap->guarded, 0) + 1, 0);
		shmem_quiet();
		shmem_clear_lock(&heap->lock);
	}
	shmem_barrier_all();
	expect("the guarded counter", shmem_long_g(&heap->guarded, 0), ROUNDS * ranks);
}

static long pattern(long round, long author, int index)
{
	return round << 48 | author << 32 | index;
}

/* The receiver spins on the flag, and then checks first what was written last. */
static void put_then_flag(void)
{
	static long outgoing[DATA_WORDS];

	for (int round = 1; round <= ROUNDS; round++) {
		for (int index = 0; index < DATA_WORDS; index++)
			outgoing[index] = pattern(round, rank, index);
		shmem_long_put_nbi(heap->data, outgoing, DATA_WORDS, right);
		shmem_fence();
		shmem_long_p(&heap->flag, round, right);
		shmem_long_wait_until(&heap->flag, SHMEM_CMP_EQ, round);
		for (int index = DATA_WORDS - 1; index >= 0; index--)
			expect("a word of data", heap->data[index], pattern(round, left, index));
		shmem_barrier_all();
	}
}

static void run(const char *name, void (*part)(void))
{
	part();
	shmem_barrier_all();
	if (!rank)
		printf("passed: %s\n", name);
}

int main(void)
{
	shmem_init();
	rank = shmem_my_pe();
	ranks = shmem_n_pes();
	left = (rank + ranks - 1) % ranks;
	right = (rank + 1) % ranks;
	heap = shmem_calloc(1, sizeof(*heap));
	expect("the allocation's success", !!heap, 1);
	shmem_barrier_all();

	run("fetch and add", draw_tickets);
	run("swaps and bits", swap_words);
	run("lock", count_under_lock);
	run("put, fence and flag", put_then_flag);

	shmem_free(heap);
	shmem_finalize();
	return 0;
}
