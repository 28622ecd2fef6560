// SPDX-License-Identifier: GPL-2.0 OR BSD-2-Clause
/*
 * Kernel memory per connected RC QP. It is taken from the whole machine's free memory, so that no
 * allocator is overlooked, and so it includes the RDMA core's share and needs an idle machine.
 */
#include <stdio.h>
#include <string.h>
#include <unistd.h>

#include "../../guest/harness/proc.h"
#include "probe.h"

#define PAIRS 1000
#define SETTLE_SECONDS 2

struct usage {
	long kernel; /* from an arbitrary zero */
	long slab;
	long mapped; /* the part of kernel that this process has mapped: the rings */
};

static long bytes_of(const char *key)
{
	return sum_of("/proc/meminfo", key) * 1024;
}

static long shared_mappings(void)
{
	FILE *file = need(fopen("/proc/self/maps", "r"), "the list of mappings");
	unsigned long start, end;
	long sum = 0;
	char mode[5];

	while (fscanf(file, "%lx-%lx %4s%*[^\n]", &start, &end, mode) == 3)
		if (mode[3] == 's')
			sum += end - start;
	fclose(file);
	return sum;
}

static struct usage read_usage(void)
{
	long spare;

	/* Let deferred frees happen, and fold the CPUs' counts into the totals. */
	sleep(SETTLE_SECONDS);
	sum_of("/proc/sys/vm/stat_refresh", "");

	/* MemFree leaves out the pages on the CPUs' free lists. */
	spare = bytes_of("MemFree:") + sum_of("/proc/zoneinfo", "count:") * getpagesize();
	return (struct usage){
		.kernel = -spare - bytes_of("AnonPages:") - bytes_of("Cached:"),
		.slab = bytes_of("Slab:"),
		.mapped = shared_mappings(),
	};
}

static void report_per_qp(const struct job *job, const char *batch, const char *kind, long bytes)
{
	char detail[32];

	snprintf(detail, sizeof(detail), "%s-%s", batch, kind);
	report(job, detail, bytes / (2.0 * PAIRS));
}

static void add_batch(const struct job *job, const struct pair *model, const char *name,
		      unsigned int depth)
{
	struct usage after, before = read_usage();
	struct pair pair;

	/* Each QP is used, in case a driver allocates late. */
	for (int i = 0; i < PAIRS; i++) {
		pair_clone(&pair, model, depth);
		end_post_receive(&pair.far);
		pair_post(&pair, IBV_WR_SEND, 8, true);
		end_wait(&pair.far);
		end_wait(&pair.near);
	}
	after = read_usage();
	report_per_qp(job, name, "kernel", after.kernel - before.kernel);
	report_per_qp(job, name, "slab", after.slab - before.slab);
	report_per_qp(job, name, "mapped", after.mapped - before.mapped);
}

/* QPs whose queues hold one request, then QPs whose queues hold the job's amount. */
void measure_memory(const struct job *job)
{
	struct pair model;

	pair_open(&model, job, 8);
	add_batch(job, &model, "shallow", 1);
	add_batch(job, &model, "deep", job->amount);
}
