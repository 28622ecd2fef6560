// SPDX-License-Identifier: GPL-2.0 OR BSD-2-Clause
/* The cost of a tagged message, when so many exact tags are waiting. */
#include <endian.h>
#include <err.h>
#include <infiniband/tm_types.h>

#include "probe.h"

#define MESSAGES 2000
/* A prime, so that the messages reach old and new tags alike. */
#define STRIDE 7919

struct message {
	struct ibv_tmh header;
	uint64_t payload;
};

static uint64_t tag_of(size_t index)
{
	return 0x7a6ULL << 48 | index;
}

/* Each tag has a word of its own to receive into. */
static void add_tag(struct end *end, size_t index)
{
	struct ibv_sge sge = { (uintptr_t)((uint64_t *)end->mr->addr + index), 8, end->mr->lkey };
	struct ibv_ops_wr request = {
		.opcode = IBV_WR_TAG_ADD,
		.tm.add = { index, &sge, 1, tag_of(index), UINT64_MAX },
	};
	struct ibv_ops_wr *bad;

	must(ibv_post_srq_ops(end->srq, &request, &bad), "add a tag");
}

/* Putting the tag back is not timed, and neither is reading the clock. */
static double send_to_tag(struct pair *pair, size_t index)
{
	struct message *message = pair->near.mr->addr;
	double before, start, time;

	message->header =
		(struct ibv_tmh){ .opcode = IBV_TMH_EAGER, .tag = htobe64(tag_of(index)) };
	scramble(&message->payload, sizeof(message->payload));
	before = now();
	start = window_open();
	pair_post(pair, IBV_WR_SEND, sizeof(*message), true);
	end_wait(&pair->far);
	end_wait(&pair->near);
	time = window_close(start) - (start - before);
	if (((uint64_t *)pair->far.mr->addr)[index] != message->payload)
		errx(1, "a message missed its tag");
	add_tag(&pair->far, index);
	return time;
}

/* The amount counts tags. */
void measure_tags(const struct job *job)
{
	struct pair pair;
	double time = 0;

	pair_open(&pair, job, sizeof(struct message) + job->amount * sizeof(uint64_t));
	for (size_t index = 0; index < job->amount; index++)
		add_tag(&pair.far, index);
	send_to_tag(&pair, 0);
	mark(MARK_FORGET);
	for (size_t i = 0; i < MESSAGES; i++)
		time += send_to_tag(&pair, i * STRIDE % job->amount);
	profile_row(job->label, MESSAGES);
	report(job, NULL, time / MESSAGES);
}
