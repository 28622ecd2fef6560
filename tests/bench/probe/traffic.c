// SPDX-License-Identifier: GPL-2.0 OR BSD-2-Clause
/* The cost of an operation, with both ends and the kernel included. */
#include <err.h>
#include <limits.h>
#include <sched.h>
#include <stdio.h>
#include <string.h>

#include "probe.h"

#define SENDS 1000
#define WARM_SENDS 64

/* Returns -1 if the device has no such counter. */
static long read_kicks(const struct end *end)
{
	char path[PATH_MAX];
	long kicks;
	FILE *file;

	snprintf(path, sizeof(path), "%s/ports/1/hw_counters/kicks",
		 end->id->verbs->device->ibdev_path);
	file = fopen(path, "r");
	if (!file)
		return -1;
	if (fscanf(file, "%ld", &kicks) != 1)
		errx(1, "cannot read %s", path);
	fclose(file);
	return kicks;
}

static long pair_kicks(const struct pair *pair)
{
	bool one_device = pair->near.id->verbs == pair->far.id->verbs;

	return read_kicks(&pair->near) + (one_device ? 0 : read_kicks(&pair->far));
}

static void report_cost(const struct job *job, const struct pair *pair, double time,
			long kicks_before, unsigned int operations)
{
	long kicks = pair_kicks(pair);

	profile_row(job->label, operations);
	report(job, NULL, time / operations);
	if (kicks >= 0)
		report(job, "kicks", (double)(kicks - kicks_before) / operations);
}

static bool has_landed(const struct pair *pair, size_t size)
{
	return !memcmp(pair->near.mr->addr, pair->far.mr->addr, size);
}

static double send_singly(struct pair *pair, size_t size, int count)
{
	double start = window_open();

	while (count--) {
		scramble(pair->near.mr->addr, size);
		end_post_receive(&pair->far);
		pair_post(pair, IBV_WR_SEND, size, true);
		end_wait(&pair->far);
		end_wait(&pair->near);
		if (!has_landed(pair, size))
			errx(1, "a SEND's data is wrong");
	}
	return window_close(start);
}

/* One SEND at a time: post the receive, post the send, and take both completions. */
void measure_sends(const struct job *job)
{
	struct pair pair;
	long kicks;

	pair_open(&pair, job, job->amount);
	send_singly(&pair, job->amount, WARM_SENDS);
	mark(MARK_FORGET);
	kicks = pair_kicks(&pair);
	report_cost(job, &pair, send_singly(&pair, job->amount, SENDS), kicks, SENDS);
}

unsigned int batch_size(size_t size)
{
	return size <= 4096 ? 32 : 8;
}

unsigned int round_count(size_t size)
{
	if (size <= 4096)
		return 32;
	return size <= 65536 ? 16 : 3;
}

/* Posts a batch one by one, and signals the last. Making and checking the data is not timed. */
double stream_batch(struct pair *pair, enum ibv_wr_opcode opcode, size_t size)
{
	const struct end *source = opcode == IBV_WR_RDMA_READ ? &pair->far : &pair->near;
	double start, time;

	scramble(source->mr->addr, size);
	start = window_open();
	for (unsigned int left = batch_size(size); left--;)
		pair_post(pair, opcode, size, !left);
	end_wait(&pair->near);
	time = window_close(start);

	/* On iWARP a WRITE completes when TCP has taken it, which may be before it lands. */
	while (!has_landed(pair, size)) {
		if (source->id->verbs->device->transport_type != IBV_TRANSPORT_IWARP)
			errx(1, "the data is wrong after its completion");
		sched_yield();
	}
	return time;
}

static void check_counts(const struct pair *pair, uint64_t count)
{
	if (skiffdv_read_cntr(pair->near.cntr) != count ||
	    skiffdv_read_cntr(pair->far.cntr) != count)
		errx(1, "a count is wrong");
}

/* Batches of WRITEs or READs. */
void measure_stream(const struct job *job)
{
	unsigned int rounds = round_count(job->amount);
	struct pair pair;
	double time = 0;
	long kicks;

	pair_open(&pair, job, job->amount);
	stream_batch(&pair, job->opcode, job->amount);
	mark(MARK_FORGET);
	kicks = pair_kicks(&pair);
	for (unsigned int round = 0; round < rounds; round++)
		time += stream_batch(&pair, job->opcode, job->amount);
	report_cost(job, &pair, time, kicks, rounds * batch_size(job->amount));
	if (job->counted)
		check_counts(&pair, (rounds + 1) * batch_size(job->amount));
}
