// SPDX-License-Identifier: GPL-2.0 OR BSD-2-Clause
/* WRITEs a second, from pairs that share their devices but each have a thread and a CPU. */
#include <err.h>
#include <pthread.h>
#include <sched.h>

#include "probe.h"

#define DURATION 1e9

/* Belongs to its thread from creation until the join. */
struct lane {
	_Alignas(64) struct pair pair;
	pthread_t thread;
	pthread_barrier_t *start;
	size_t size;
	double rate;
	long writes;
};

static void *run_lane(void *argument)
{
	struct lane *lane = argument;
	double busy = 0, end;
	long writes = 0;

	stream_batch(&lane->pair, IBV_WR_RDMA_WRITE, lane->size);
	pthread_barrier_wait(lane->start);
	for (end = now() + DURATION; now() < end; writes += batch_size(lane->size))
		busy += stream_batch(&lane->pair, IBV_WR_RDMA_WRITE, lane->size);
	lane->rate = writes / busy * 1e9;
	lane->writes = writes + batch_size(lane->size);
	return NULL;
}

/* Starts the lane on the first CPU of the set, and takes that CPU out. */
static void start_lane(struct lane *lane, cpu_set_t *unused)
{
	pthread_attr_t attr;
	cpu_set_t one;
	int cpu = 0;

	while (!CPU_ISSET(cpu, unused))
		cpu++;
	CPU_CLR(cpu, unused);
	CPU_ZERO(&one);
	CPU_SET(cpu, &one);
	pthread_attr_init(&attr);
	must(pthread_attr_setaffinity_np(&attr, sizeof(one), &one), "choose a CPU");
	must(pthread_create(&lane->thread, &attr, run_lane, lane), "start a thread");
	pthread_attr_destroy(&attr);
}

void measure_parallel(const struct job *job)
{
	struct lane *lanes = allocate(job->threads * sizeof(*lanes));
	pthread_barrier_t start;
	cpu_set_t unused;
	double rate = 0;
	long writes = 0;

	must(sched_getaffinity(0, sizeof(unused), &unused), "list the CPUs");
	if (CPU_COUNT(&unused) < job->threads)
		errx(1, "%d CPUs are needed", job->threads);
	mark(MARK_FORGET);
	pthread_barrier_init(&start, NULL, job->threads);
	for (int i = 0; i < job->threads; i++) {
		lanes[i].start = &start;
		lanes[i].size = job->amount;
		pair_open(&lanes[i].pair, job, job->amount);
		start_lane(&lanes[i], &unused);
	}
	for (int i = 0; i < job->threads; i++) {
		pthread_join(lanes[i].thread, NULL);
		rate += lanes[i].rate;
		writes += lanes[i].writes;
	}
	profile_row(job->label, writes);
	report(job, NULL, rate);
}
