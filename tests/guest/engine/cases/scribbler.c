// SPDX-License-Identifier: GPL-2.0 OR BSD-2-Clause
/*
 * One thread changes random bytes of a context's shared memory while another posts. What becomes
 * of that context's QPs is undefined; all else must be as it was.
 */
#include "support.h"

#define POSTS 48
#define DEPTH 4
#define MESSAGE_BYTES 2000
#define INLINE_BYTES 16
#define ARENA_BYTES (2 * MESSAGE_BYTES + GRH_BYTES)

struct area {
	void *start;
	size_t size;
};

/* Fixed while the thread runs, but for the atomics. */
struct scribbler {
	struct area areas[6];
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

static void destroy_srq(void *srq)
{
	CHECK_OK(ibv_destroy_srq(srq));
}

/* It is connected to itself. */
static struct end *new_victim(struct side *side, unsigned int *seed)
{
	static const enum ibv_qp_type types[] = { IBV_QPT_RC, IBV_QPT_RC, IBV_QPT_UC, IBV_QPT_UD };
	struct setup setup = defaults(types[rand_r(seed) % COUNT_OF(types)]);
	struct ibv_srq_init_attr shared = { .attr = { DEPTH, 2, 0 } };
	struct end *end;

	setup.cap = (struct ibv_qp_cap){ DEPTH, DEPTH, 2, 2, 32 };
	setup.send_cq = new_cq(side, 2 * POSTS, NULL);
	setup.recv_cq = setup.send_cq;
	if (rand_r(seed) % 4 == 0)
		setup.srq = own(MUST(ibv_create_srq(side->pd, &shared)), NULL, destroy_srq);
	end = new_end(side, setup);
	return join(end, end);
}

static struct skiff_ring *receive_ring(const struct end *end)
{
	return end->setup.srq ? &to_srq(end->setup.srq)->queue.ring : &to_qp(end->qp)->rq.ring;
}

/* The provider would stop at the first bad word, so receives too are posted by hand. */
static void receive_blindly(struct end *end, struct slice slice)
{
	struct skiff_ring *ring = receive_ring(end);
	struct skiff_recv_wqe *receive = skiff_ring_entry(ring, ring->index);
	struct ibv_sge sge = sge_of(slice);

	*receive = (struct skiff_recv_wqe){ .count = 1 };
	receive->sge[0] = (struct skiff_sge){ sge.addr, sge.length, sge.lkey };
	skiff_ring_advance(ring, ring->index + 1);
}

static enum ibv_wr_opcode any_opcode(const struct end *end, unsigned int *seed)
{
	unsigned int allowed = end->setup.type == IBV_QPT_RC ? COPIES | ATOMICS :
			       end->setup.type == IBV_QPT_UC ? SENDS | WRITES :
							       SENDS;
	enum ibv_wr_opcode opcode;

	do
		opcode = rand_r(seed) % 8;
	while (!(allowed & BIT(opcode)));
	return opcode;
}

static void post_blindly(struct end *end, struct slice arena, unsigned int *seed)
{
	enum ibv_wr_opcode opcode = any_opcode(end, seed);
	size_t most = end->setup.type == IBV_QPT_UD ? mtu_bytes(IBV_MTU_256) : MESSAGE_BYTES;
	size_t length = is_atomic(opcode) ? sizeof(uint64_t) : 1 + rand_r(seed) % most;
	struct request one = request(end, opcode, part(arena, 0, length),
				     part(arena, MESSAGE_BYTES, MESSAGE_BYTES + GRH_BYTES));
	struct forgery entry = entry_for(&one);

	if (is_atomic(opcode)) {
		entry.wqe.remote.rkey = arena.buffer->mr->rkey;
	} else if (opcode != IBV_WR_RDMA_READ && rand_r(seed) % 4 == 0) {
		entry.wqe.flags |= SKIFF_WR_INLINE;
		entry.wqe.count = INLINE_BYTES;
	}
	if (BIT(opcode) & TWO_SIDED)
		receive_blindly(end, one.remote);
	post_entry(end, &entry);
}

/* An engine thread finds its work by the bell. */
static void ring_and_kick(const struct end *end, unsigned int *seed)
{
	unsigned long request = SKIFF_KICK_QP + rand_r(seed) % 4;
	struct skiff_qp *qp = to_qp(end->qp);

	__atomic_fetch_or(qp->sq.bell_word, qp->sq.bell_bit, __ATOMIC_SEQ_CST);
	CHECK_OK(try_kick(end->side, request, request <= SKIFF_KICK_BURST ? qp->sq.doorbell : 0));
}

unsigned int scribble_while_posting(struct side *side, struct slice arena, unsigned int seed)
{
	void *mark = allocate(1);
	struct end *end = new_victim(side, &seed);
	struct skiff_qp *qp = to_qp(end->qp);
	struct scribbler scribbler = {
		.areas = { area_of(&qp->sq.ring),
			   area_of(&qp->sq.ring),
			   area_of(receive_ring(end)),
			   { to_cq(end->setup.send_cq)->queue.ring.header, 256 },
			   { doorbell_page(side), 256 },
			   { doorbell_page(side), sizeof(struct skiff_doorbell_page) } },
		.seed = rand_r(&seed),
	};
	pthread_t thread;

	/* However soon the scribbler breaks the QP, something has moved. */
	post_blindly(end, arena, &seed);
	CHECK_OK(pthread_create(&thread, NULL, scribble, &scribbler));
	WAIT_UNTIL(scribbler.strokes);
	for (int i = 1; i < POSTS; i++) {
		post_blindly(end, arena, &seed);
		ring_and_kick(end, &seed);
	}
	scribbler.stop = true;
	CHECK_OK(pthread_join(thread, NULL));
	release_down_to(mark);
	memset(doorbell_page(side), 0, sizeof(struct skiff_doorbell_page));
	return POSTS;
}

/* The harness keeps them until the case ends. */
static struct slice neighbours[2];

struct slice scribble_arena(struct side *side)
{
	struct slice arena = memory(side, ARENA_BYTES);

	/* These have the next keys. */
	neighbours[0] = memory_in(side->pd, ARENA_BYTES, IBV_ACCESS_REMOTE_READ);
	neighbours[1] = memory_in(new_pd(side), ARENA_BYTES, FULL_ACCESS);
	return arena;
}

void scribble_check_arena(struct slice arena)
{
	CHECK(!matches_model(arena));
	model_accept(arena);
	check_guarded(arena);
	check_guarded(neighbours[0]);
	check_guarded(neighbours[1]);
}
