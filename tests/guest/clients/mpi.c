// SPDX-License-Identifier: GPL-2.0 OR BSD-2-Clause
/*
 * Checks two-sided MPI, and one-sided MPI under each kind of synchronisation. The ranks form a
 * ring. MPI's default handler ends the job on any error, so no call's result is looked at.
 */
#include <mpi.h>
#include <stdio.h>

#define ARRAY_SIZE(array) (sizeof(array) / sizeof((array)[0]))

#define MESSAGE_WORDS (1024 * 1024 / 8)
#define WINDOW_WORDS (64 * 1024 / 8)
#define ROUNDS 8

/* The window holds WINDOW_WORDS of data, and then this counter. */
#define COUNTER WINDOW_WORDS

static int rank, ranks, left, right;
static long outgoing[MESSAGE_WORDS], incoming[MESSAGE_WORDS];
static long *exposed;
static MPI_Win window;

/* Changes with every transfer, so that stale data cannot pass. */
static long generation;

static void expect(const char *what, long got, long wanted)
{
	if (got == wanted)
		return;
	fprintf(stderr, "rank %d: %s is %#lx, not %#lx\n", rank, what, got, wanted);
	MPI_Abort(MPI_COMM_WORLD, 1);
}

static long pattern(int author, int index)
{
	return generation << 48 | (long)author << 32 | index;
}

static void write_pattern(int count)
{
	generation++;
	for (int index = 0; index < count; index++)
		outgoing[index] = pattern(rank, index);
}

static void expect_pattern(const char *what, const long *words, int count, int author)
{
	for (int index = 0; index < count; index++)
		expect(what, words[index], pattern(author, index));
}

/* The sizes cross the limits of inline, eager and rendezvous messages. */
static void exchange_messages(void)
{
	static const int counts[] = { 0, 1, 16, 129, 2048, 8193, MESSAGE_WORDS };

	for (size_t step = 0; step < ARRAY_SIZE(counts); step++) {
		MPI_Status status;
		int count;

		write_pattern(counts[step]);
		MPI_Sendrecv(outgoing, counts[step], MPI_LONG, right, 0, incoming, MESSAGE_WORDS,
			     MPI_LONG, left, 0, MPI_COMM_WORLD, &status);
		MPI_Get_count(&status, MPI_LONG, &count);
		expect("a message's length", count, counts[step]);
		expect_pattern("a received word", incoming, count, left);
	}
}

static void reduce(void)
{
	write_pattern(WINDOW_WORDS);
	MPI_Allreduce(outgoing, incoming, WINDOW_WORDS, MPI_LONG, MPI_MAX, MPI_COMM_WORLD);
	expect_pattern("a reduced word", incoming, WINDOW_WORDS, ranks - 1);
}

/* Puts new data into the right neighbour's window, and adds one to its counter. */
static void update_right(void)
{
	static const long one = 1;

	write_pattern(WINDOW_WORDS);
	MPI_Put(outgoing, WINDOW_WORDS, MPI_LONG, right, 0, WINDOW_WORDS, MPI_LONG, window);
	MPI_Accumulate(&one, 1, MPI_LONG, right, COUNTER, 1, MPI_LONG, MPI_SUM, window);
}

static void get_from_right(void)
{
	MPI_Get(incoming, WINDOW_WORDS, MPI_LONG, right, 0, WINDOW_WORDS, MPI_LONG, window);
}

static void expect_update_from_left(void)
{
	expect_pattern("a word that was put", exposed, WINDOW_WORDS, left);
	expect("the accumulated counter", exposed[COUNTER], 1);
}

static void synchronise_by_fence(void)
{
	MPI_Win_fence(MPI_MODE_NOPRECEDE, window);
	update_right();
	MPI_Win_fence(0, window);
	expect_update_from_left();
	get_from_right();
	MPI_Win_fence(MPI_MODE_NOSUCCEED, window);
	expect_pattern("a word that was got", incoming, WINDOW_WORDS, rank);
}

static MPI_Group group_of(int member)
{
	MPI_Group world, group;

	MPI_Comm_group(MPI_COMM_WORLD, &world);
	MPI_Group_incl(world, 1, &member, &group);
	MPI_Group_free(&world);
	return group;
}

static void synchronise_by_post_and_start(void)
{
	MPI_Group origin = group_of(left), target = group_of(right);

	MPI_Win_post(origin, 0, window);
	MPI_Win_start(target, 0, window);
	update_right();
	MPI_Win_complete(window);
	MPI_Win_wait(window);
	expect_update_from_left();
	MPI_Group_free(&origin);
	MPI_Group_free(&target);
}

/* Reads and writes back, so a lock that does not exclude would lose counts. */
static void count_under_lock(void)
{
	long value;

	MPI_Win_lock(MPI_LOCK_EXCLUSIVE, 0, 0, window);
	MPI_Get(&value, 1, MPI_LONG, 0, COUNTER, 1, MPI_LONG, window);
	MPI_Win_flush(0, window);
	value++;
	MPI_Put(&value, 1, MPI_LONG, 0, COUNTER, 1, MPI_LONG, window);
	MPI_Win_unlock(0, window);
}

static long fetch_and_add(long amount)
{
	long old;

	MPI_Win_lock(MPI_LOCK_SHARED, 0, 0, window);
	MPI_Fetch_and_op(&amount, &old, MPI_LONG, 0, COUNTER, MPI_SUM, window);
	MPI_Win_unlock(0, window);
	return old;
}

static void synchronise_by_lock(void)
{
	MPI_Win_lock(MPI_LOCK_EXCLUSIVE, right, 0, window);
	update_right();
	MPI_Win_unlock(right, window);
	MPI_Barrier(MPI_COMM_WORLD);
	MPI_Win_lock(MPI_LOCK_SHARED, rank, 0, window);
	expect_update_from_left();
	MPI_Win_unlock(rank, window);
	MPI_Barrier(MPI_COMM_WORLD);

	for (int round = 0; round < ROUNDS; round++)
		count_under_lock();
	MPI_Barrier(MPI_COMM_WORLD);
	for (int round = 0; round < ROUNDS; round++)
		fetch_and_add(1);
	MPI_Barrier(MPI_COMM_WORLD);
	expect("the shared counter", fetch_and_add(0), 1 + 2 * ROUNDS * ranks);
}

static void run(const char *name, void (*part)(void))
{
	MPI_Win_lock(MPI_LOCK_EXCLUSIVE, rank, 0, window);
	exposed[COUNTER] = 0;
	MPI_Win_unlock(rank, window);
	MPI_Barrier(MPI_COMM_WORLD);
	part();
	MPI_Barrier(MPI_COMM_WORLD);
	if (!rank)
		printf("passed: %s\n", name);
}

int main(int argc, char **argv)
{
	MPI_Init(&argc, &argv);
	MPI_Comm_rank(MPI_COMM_WORLD, &rank);
	MPI_Comm_size(MPI_COMM_WORLD, &ranks);
	left = (rank + ranks - 1) % ranks;
	right = (rank + 1) % ranks;
	MPI_Win_allocate((COUNTER + 1) * sizeof(long), sizeof(long), MPI_INFO_NULL, MPI_COMM_WORLD,
			 &exposed, &window);

	run("messages", exchange_messages);
	run("reduction", reduce);
	run("fence", synchronise_by_fence);
	run("post, start, complete and wait", synchronise_by_post_and_start);
	run("lock", synchronise_by_lock);

	MPI_Win_free(&window);
	MPI_Finalize();
	return 0;
}
