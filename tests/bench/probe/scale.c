// SPDX-License-Identifier: GPL-2.0 OR BSD-2-Clause
/* The cost of an operation when there are many objects, and each is used in turn. */
#include <err.h>

#include "probe.h"

#define OPERATIONS 10000
#define SLOT_SIZE 64
#define MESSAGE_SIZE 8

static double write_in_turn(struct pair *pairs, size_t count, size_t operations)
{
	double start = window_open();

	for (size_t i = 0; i < operations; i++) {
		struct pair *pair = &pairs[i % count];
		uint64_t *source = pair->near.mr->addr, *sink = pair->far.mr->addr;

		scramble(source, MESSAGE_SIZE);
		pair_post(pair, IBV_WR_RDMA_WRITE, MESSAGE_SIZE, true);
		end_wait(&pair->near);
		if (*sink != *source)
			errx(1, "a WRITE's data is wrong");
	}
	return window_close(start) / operations;
}

/* Signalled 8-byte WRITEs, one at a time. The amount counts pairs; each QP has its own MR. */
void measure_scale(const struct job *job)
{
	size_t count = job->amount;
	struct pair model, *pairs = allocate(count * sizeof(*pairs));
	char *sources = allocate(count * SLOT_SIZE), *sinks = allocate(count * SLOT_SIZE);

	pair_connect(&model, job);
	for (size_t i = 0; i < count; i++) {
		pair_clone(&pairs[i], &model, READ_DEPTH);
		pair_register(&pairs[i], sources + i * SLOT_SIZE, sinks + i * SLOT_SIZE, SLOT_SIZE);
	}
	write_in_turn(pairs, count, count);
	mark(MARK_FORGET);
	report(job, NULL, write_in_turn(pairs, count, OPERATIONS));
	profile_row(job->label, OPERATIONS);
}
