// SPDX-License-Identifier: GPL-2.0 OR BSD-2-Clause
/*
 * Open MPI's side of the comparison; an MPI call that fails ends the job.
 *
 * Open MPI waits by spinning on UCX. On one CPU it would spin out whole time slices while the other
 * rank or rxe's worker had the work. So a poll that finds nothing yields here, and is counted, so
 * that its cost can be taken off.
 */
#include <dlfcn.h>
#include <err.h>
#include <mpi.h>
#include <sched.h>
#include <stddef.h>

#include "epochs.h"

#define CALIBRATION_POLLS 2000

static MPI_Win window;
static void *last_worker;
static long idle_polls;
static double idle_poll_time;

/* The program exports it, in place of UCX's. */
unsigned int ucp_worker_progress(void *worker)
{
	static unsigned int (*progress)(void *worker);
	unsigned int events;

	if (!progress)
		progress = dlsym(dlopen("libucp.so.0", RTLD_NOW), __func__);
	last_worker = worker;
	events = progress(worker);
	if (!events) {
		idle_polls++;
		sched_yield();
	}
	return events;
}

static long take_idle_polls(void)
{
	long mine = idle_polls, all;

	MPI_Allreduce(&mine, &all, 1, MPI_LONG, MPI_SUM, MPI_COMM_WORLD);
	idle_polls = 0;
	return all;
}

/* Both ranks poll, so that the price of a poll includes the switch between them. */
static void calibrate(void)
{
	double time;

	take_idle_polls();
	if (!last_worker)
		errx(1, "MPI does not use UCX");
	time = now();
	for (int i = 0; i < CALIBRATION_POLLS; i++)
		ucp_worker_progress(last_worker);
	barrier();
	time = now() - time;
	idle_poll_time = time / take_idle_polls();
}

double idle_time(void)
{
	return take_idle_polls() * idle_poll_time;
}

int start(struct memory **memory)
{
	int rank;

	MPI_Init(NULL, NULL);
	MPI_Comm_rank(MPI_COMM_WORLD, &rank);
	MPI_Win_allocate(sizeof(**memory), 1, MPI_INFO_NULL, MPI_COMM_WORLD, memory, &window);
	**memory = (struct memory){};
	barrier();
	calibrate();
	return rank;
}

void stop(void)
{
	MPI_Win_fence(MPI_MODE_NOSUCCEED, window);
	MPI_Win_free(&window);
	MPI_Finalize();
}

void barrier(void)
{
	MPI_Barrier(MPI_COMM_WORLD);
}

uint32_t locked_fetch_add(uint32_t amount)
{
	uint32_t old;

	MPI_Win_lock(MPI_LOCK_EXCLUSIVE, 1, 0, window);
	MPI_Fetch_and_op(&amount, &old, MPI_UINT32_T, 1, offsetof(struct memory, count), MPI_SUM,
			 window);
	MPI_Win_unlock(1, window);
	return old;
}

void put_word(const uint64_t *word)
{
	MPI_Put(word, 1, MPI_UINT64_T, 1, offsetof(struct memory, word), 1, MPI_UINT64_T, window);
}

void fence(void)
{
	MPI_Win_fence(0, window);
}
