// SPDX-License-Identifier: GPL-2.0 OR BSD-2-Clause
/*
 * One-sided MPI on integers of each size, in windows of each flavour. With the argument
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
static MPI_Comm host;
/* Only the low bytes of the first are ever the target, and the rest must stay as they are. */
static uint64_t own_cells[2], *cells = own_cells;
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

/* Before 4.1.5, Open MPI follows a NULL pointer when such a window's target swaps 8 bytes. */
static int target_may_swap(int size)
{
#ifdef OPEN_MPI
	int ranks_here;

	MPI_Comm_size(host, &ranks_here);
	if (OMPI_MAJOR_VERSION * 10000 + OMPI_MINOR_VERSION * 100 + OMPI_RELEASE_VERSION < 40105)
		return size < 8 || cells != own_cells || ranks_here < ranks;
#endif
	return size;
}

/* The ranks race, so a swap that is not atomic loses counts. */
static void count_by_swapping(MPI_Datatype type, int size)
{
	int first = !target_may_swap(size);
	uint64_t seen = 0;

	reset(size);
	MPI_Win_lock_all(0, window);
	for (int won = 0; rank >= first && won < ROUNDS;) {
		uint64_t next = seen + 1, old = 0;

		MPI_Compare_and_swap(&next, &seen, &old, type, 0, 0, window);
		MPI_Win_flush(0, window);
		won += old == seen;
		seen = old == seen ? next : old;
	}
	MPI_Win_unlock_all(window);
	expect_at_rank_0("the count", filled_above(size) | ROUNDS * (ranks - first));
}

static void check_each_size(const char *flavour)
{
	const MPI_Datatype types[] = { MPI_UINT8_T, MPI_UINT16_T, MPI_UINT32_T, MPI_UINT64_T };

	for (size_t i = 0; i < ARRAY_SIZE(types); i++) {
		accumulate(types[i], 1 << i);
		count_by_swapping(types[i], 1 << i);
		if (!rank)
			printf("passed: %d bytes, %s\n", 1 << i, flavour);
	}
}

static void share_within_a_host(void)
{
	int here, count, unit;
	uint64_t *mine, *next;
	MPI_Aint size;
	MPI_Win shared;

	MPI_Comm_rank(host, &here);
	MPI_Comm_size(host, &count);
	MPI_Win_allocate_shared(sizeof(*mine), 1, MPI_INFO_NULL, host, &mine, &shared);
	MPI_Win_shared_query(shared, (here + 1) % count, &size, &unit, &next);
	MPI_Win_fence(0, shared);
	*mine = 100 + here;
	MPI_Win_fence(0, shared);
	expect("the next rank's word", *next, 100 + (here + 1) % count);
	MPI_Win_free(&shared);
	if (!rank)
		puts("passed: a shared window");
}

static void check_each_flavour(void)
{
	check_each_size("created");
	MPI_Win_free(&window);
	MPI_Win_allocate(sizeof(own_cells), 1, MPI_INFO_NULL, MPI_COMM_WORLD, &cells, &window);
	check_each_size("allocated");
	share_within_a_host();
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
	MPI_Comm_split_type(MPI_COMM_WORLD, MPI_COMM_TYPE_SHARED, 0, MPI_INFO_NULL, &host);
	MPI_Win_create(cells, sizeof(own_cells), 1, MPI_INFO_NULL, MPI_COMM_WORLD, &window);
	if (argc > 1 && !strcmp(argv[1], "stopped"))
		update_a_stopped_rank();
	else
		check_each_flavour();
	MPI_Barrier(MPI_COMM_WORLD);
	MPI_Win_free(&window);
	MPI_Finalize();
	return 0;
}
