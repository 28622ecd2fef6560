// SPDX-License-Identifier: GPL-2.0 OR BSD-2-Clause
/*
 * One thread changes random bytes of a context's shared memory while another posts. What becomes
 * of that context's QPs is undefined; all else must be as it was.
 */
#include "support.h"

#define ROUNDS 12
#define POSTS 48
#define DEPTH 4
#define MESSAGE_BYTES 2000

struct area {
	void *start;
	size_t size;
};

/* Fixed while the thread runs, but for the atomics. */
struct scribbler {
	struct area areas[5];
	unsigned int seed;
	atomic_uint strokes;
	atomic_bool stop;
};

/* Most bytes are put back at once, so that one may change between its check and its use. */
static void *scribble(void *argument)
{
	struct scribbler *scribbler = argument;
	unsigned int seed = scribbler->seed;

	for (; !scribbler->stop; scribbler->strokes++) {
		struct area *area = &scribbler->areas[rand_r(&seed) % COUNT_OF(scribbler->areas)];
		uint8_t *byte = (uint8_t *)area->start + rand_r(&seed) % area->size;
		uint8_t change = rand_r(&seed);

		__atomic_fetch_xor(byte, change, __ATOMIC_SEQ_CST);
		if (rand_r(&seed) % 1024)
			__atomic_fetch_xor(byte, change, __ATOMIC_SEQ_CST);
	}
	return NULL;
}

static struct area area_of(const struct skiff_ring *ring)
{
	return (struct area){ ring->header,
			      sizeof(*ring->header) + (ring->mask + 1) * ring->stride };
}

/* It is connected to itself. */
static struct end *new_victim(struct side *side)
{
	struct setup setup = defaults(IBV_QPT_RC);
	struct end *end;

	setup.cap = (struct ibv_qp_cap){ DEPTH, DEPTH, 2, 2, 32 };
	setup.send_cq = new_cq(side, 2 * POSTS, NULL);
	setup.recv_cq = setup.send_cq;
	end = new_end(side, setup);
	return join(end, end);
}

/* The provider would stop at the first bad word, so receives too are posted by hand. */
static void post_blindly(struct end *end, enum ibv_wr_opcode opcode, struct slice arena)
{
	struct request one = request(end, opcode, part(arena, 0, MESSAGE_BYTES),
				     part(arena, MESSAGE_BYTES, MESSAGE_BYTES));
	struct skiff_ring *ring = &to_qp(end->qp)->recv_queue.ring;
	struct forgery entry = entry_for(&one);

	if (opcode == IBV_WR_SEND) {
		struct skiff_recv_wqe *receive = skiff_ring_entry(ring, ring->index);

		*receive = (struct skiff_recv_wqe){ .count = 1 };
		receive->sge[0] = entry.sge;
		receive->sge[0].addr += MESSAGE_BYTES;
		skiff_ring_advance(ring, ring->index + 1);
	}
	post_entry(end, &entry);
}

static void play_round(struct side *side, struct slice arena, unsigned int seed)
{
	static const enum ibv_wr_opcode opcodes[] = { IBV_WR_SEND, IBV_WR_RDMA_WRITE,
						      IBV_WR_RDMA_READ };
	struct end *end = new_victim(side);
	struct skiff_qp *qp = to_qp(end->qp);
	struct scribbler scribbler = {
		.areas = { area_of(&qp->send_ring),
			   area_of(&qp->send_ring),
			   area_of(&qp->recv_queue.ring),
			   { to_cq(end->setup.send_cq)->ring.header, 256 },
			   { doorbell_page(side), 256 } },
		.seed = seed,
	};
	pthread_t thread;

	CHECK_OK(pthread_create(&thread, NULL, scribble, &scribbler));
	WAIT_UNTIL(scribbler.strokes);
	for (int i = 0; i < POSTS; i++) {
		post_blindly(end, opcodes[i % COUNT_OF(opcodes)], arena);
		CHECK_OK(try_kick(side, i % 2 ? SKIFF_KICK_HELP : SKIFF_KICK_BURST,
				  i % 2 ? 0 : qp->doorbell));
	}
	scribbler.stop = true;
	CHECK_OK(pthread_join(thread, NULL));
	release(end->qp);
	release(end->setup.send_cq);
	memset(doorbell_page(side), 0, offsetof(struct skiff_doorbell_page, bells));
}

static void while_posting(void)
{
	struct end *bystander = pair(IBV_QPT_RC);
	struct request errand = sized(bystander, IBV_WR_SEND, 24);
	struct side *side = new_side();
	struct slice arena = memory(side, 2 * MESSAGE_BYTES);

	/* These have the next keys, and the audit shows if either was written. */
	memory_in(side->pd, 2 * MESSAGE_BYTES, IBV_ACCESS_REMOTE_READ);
	memory_in(new_pd(side), 2 * MESSAGE_BYTES, FULL_ACCESS);
	for (int round = 0; round < ROUNDS; round++) {
		step("round %d", round);
		play_round(side, arena, round);
		repeat(bystander, &errand, 1);
	}
	CHECK(!matches_model(arena));
	model_accept(arena);
}

static const struct test_case cases[] = {
	CASE(while_posting, CLASSIC),
};

TOPIC(scribble, cases)
