// SPDX-License-Identifier: GPL-2.0 OR BSD-2-Clause
/*
 * One-sided MPI on integers of each size, in windows of the program's own memory. With the argument
 * "stopped", rank 0 instead updates rank 1, which is on the same host, while that is stopped.
 */
#include <mpi.h>
#include <signal.h>
#include <stdint.h>
#include <stdio.h>
#include <string.h>
#include <unistd.h>

#define ARRAY_SIZE(array) (sizeof(array) / sizeof((array)[0]))
#define ROUNDS 5

static int rank, ranks;
/* Only the low bytes of the first are ever the target, and the rest must stay as they are. */
static uint64_t cells[2];
static MPI_Win window;

static void expect(const char *what, uint64_t got, uint64_t wanted)
{
	if (got == wanted)
		return;
	fprintf(stderr, "rank %d: %s is %#llx, not %#llx\n", rank, what, (unsigned long long)got,
		(unsigned long long)wanted);
	MPI_Abort(MPI_COMM_WORLD, 1);
}

static uint64_t filled_above(int size)
{
	return size < 8 ? UINT64_MAX << 8 * size : 0;
}

static void reset(int size)
{
	MPI_Barrier(MPI_COMM_WORLD);
	MPI_Win_lock(MPI_LOCK_EXCLUSIVE, rank, 0, window);
	cells[0] = filled_above(size);
	MPI_Win_unlock(rank, window);
	MPI_Barrier(MPI_COMM_WORLD);
}

static void expect_at_rank_0(const char *what, uint64_t wanted)
{
	MPI_Barrier(MPI_COMM_WORLD);
	MPI_Win_lock(MPI_LOCK_EXCLUSIVE, rank, 0, window);
	if (!rank)
		expect(what, cells[0], wanted);
	MPI_Win_unlock(rank, window);
}

static void accumulate(MPI_Datatype type, int size)
{
	const uint64_t one = 1;

	reset(size);
	MPI_Win_lock_all(0, window);
	for (int round = 0; round < ROUNDS; round++)
		MPI_Accumulate(&one, 1, type, 0, 0, 1, type, MPI_SUM, window);
	MPI_Win_unlock_all(window);
	expect_at_rank_0("the sum", filled_above(size) | ROUNDS * ranks);
}

/*
 * The other ranks race, so a swap that is not atomic loses counts. The target takes no part,
 * because Open MPI 4.1's osc/rdma follows a NULL pointer when a rank swaps 8 bytes in its own
 * window.
 */
static void count_by_swapping(MPI_Datatype type, int size)
{
	uint64_t seen = 0;

	reset(size);
	MPI_Win_lock_all(0, window);
	for (int won = 0; rank && won < ROUNDS;) {
		uint64_t next = seen + 1, old = 0;

		MPI_Compare_and_swap(&next, &seen, &old, type, 0, 0, window);
		MPI_Win_flush(0, window);
		won += old == seen;
		seen = old == seen ? next : old;
	}
	MPI_Win_unlock_all(window);
	expect_at_rank_0("the count", filled_above(size) | ROUNDS * (ranks - 1));
}

static void check_each_size(void)
{
	const MPI_Datatype types[] = { MPI_UINT8_T, MPI_UINT16_T, MPI_UINT32_T, MPI_UINT64_T };

	for (size_t i = 0; i < ARRAY_SIZE(types); i++) {
		accumulate(types[i], 1 << i);
		count_by_swapping(types[i], 1 << i);
		if (!rank)
			printf("passed: %d bytes\n", 1 << i);
	}
}

static int is_stopped(int pid)
{
	char path[32], state = 0;
	FILE *file;

	snprintf(path, sizeof(path), "/proc/%d/stat", pid);
	file = fopen(path, "r");
	expect("the target's state is known", file && fscanf(file, "%*d (%*[^)]) %c", &state) == 1,
	       1);
	fclose(file);
	return state == 'T';
}

static uint64_t add_to_rank_1(void)
{
	uint64_t one = 1, old;

	MPI_Win_lock(MPI_LOCK_EXCLUSIVE, 1, 0, window);
	MPI_Fetch_and_op(&one, &old, MPI_UINT64_T, 1, 0, MPI_SUM, window);
	MPI_Win_unlock(1, window);
	return old;
}

/* The first access makes the connection, which needs the target's thread. */
static void update_a_stopped_rank(void)
{
	int pid = getpid();

	reset(8);
	if (!rank)
		add_to_rank_1();
	MPI_Barrier(MPI_COMM_WORLD);
	MPI_Bcast(&pid, 1, MPI_INT, 1, MPI_COMM_WORLD);
	MPI_Barrier(MPI_COMM_WORLD);
	if (rank)
		return;
	kill(pid, SIGSTOP);
	while (!is_stopped(pid))
		usleep(1000);
	for (int round = 1; round <= 100; round++)
		expect("the old value", add_to_rank_1(), round);
	expect("the target is still stopped", is_stopped(pid), 1);
	kill(pid, SIGCONT);
	puts("passed: a stopped target");
}

int main(int argc, char **argv)
{
	MPI_Init(&argc, &argv);
	MPI_Comm_rank(MPI_COMM_WORLD, &rank);
	MPI_Comm_size(MPI_COMM_WORLD, &ranks);
	MPI_Win_create(cells, sizeof(cells), 1, MPI_INFO_NULL, MPI_COMM_WORLD, &window);
	if (argc > 1 && !strcmp(argv[1], "stopped"))
		update_a_stopped_rank();
	else
		check_each_size();
	MPI_Barrier(MPI_COMM_WORLD);
	MPI_Win_free(&window);
	MPI_Finalize();
	return 0;
}
