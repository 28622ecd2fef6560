// SPDX-License-Identifier: GPL-2.0 OR BSD-2-Clause
/* Indices that no ring can have. */
#include "support.h"

#define SMALL_DEPTH 4

/* Tries one entry too many, one too few, and the farthest distance that there is. */
static void with_wild_distances(void (*check)(uint32_t distance), uint32_t depth)
{
	const uint32_t distances[] = { depth + 1, -1U, BIT(31) };
	struct end *bystander = pair(IBV_QPT_RC);
	struct request errand = sized(bystander, IBV_WR_SEND, 24);

	for (int i = 0; i < COUNT_OF(distances); i++) {
		step("%#x from the device's index", distances[i]);
		check(distances[i]);
		repeat(bystander, &errand, 1);
	}
}

static void move_index(struct skiff_ring *ring, uint32_t distance)
{
	store_release(&ring->header->client_index, ring->index + distance);
}

static void check_send_ring(uint32_t distance)
{
	struct end *end = deep_pair(SMALL_DEPTH);
	struct request *writes = many(end, IBV_WR_RDMA_WRITE, 8, SMALL_DEPTH);

	/* The ring is left full of good entries, and the audit shows if one is sent again. */
	CHECK_EQUAL(end->setup.cap.max_send_wr, SMALL_DEPTH);
	run(end, writes, SMALL_DEPTH);
	for (int i = 0; i < SMALL_DEPTH; i++)
		scramble(writes[i].local);
	move_index(&to_qp(end->qp)->sq.ring, distance);
	kick(end);
	expect_event(&near, IBV_EVENT_QP_FATAL, end->qp);
	expect_state(end, IBV_QPS_ERR);
}

static void send_ring(void)
{
	with_wild_distances(check_send_ring, SMALL_DEPTH);
}

static void fail_receiver(struct end *end, struct skiff_ring *ring, uint32_t distance)
{
	struct request *sends = many(end, IBV_WR_SEND, 8, SMALL_DEPTH);

	CHECK_EQUAL(ring->mask + 1, SMALL_DEPTH);
	run(end, sends, SMALL_DEPTH);
	scramble(sends->local);
	move_index(ring, distance);
	post(end, sends, 1);
	expect_send(end, sends->wr.wr_id, IBV_WC_REM_OP_ERR);
	expect_event(&far, IBV_EVENT_QP_FATAL, end->peer->qp);
	expect_state(end->peer, IBV_QPS_ERR);
}

static void check_receive_ring(uint32_t distance)
{
	struct end *end = deep_pair(SMALL_DEPTH);

	fail_receiver(end, &to_qp(end->peer->qp)->rq.ring, distance);
}

static void receive_ring(void)
{
	with_wild_distances(check_receive_ring, SMALL_DEPTH);
}

static void destroy_srq(void *srq)
{
	CHECK_OK(ibv_destroy_srq(srq));
}

static void check_shared_ring(uint32_t distance)
{
	struct ibv_srq_init_attr init = { .attr = { .max_wr = SMALL_DEPTH, .max_sge = 1 } };
	struct ibv_srq *srq = own(MUST(ibv_create_srq(far.pd, &init)), NULL, destroy_srq);
	struct setup receiver = defaults(IBV_QPT_RC);
	struct ibv_srq_attr larger = { .max_wr = 64 };
	struct end *end;

	receiver.srq = srq;
	end = join(new_end(&near, defaults(IBV_QPT_RC)), new_end(&far, receiver));
	fail_receiver(end, &to_srq(srq)->queue.ring, distance);
	expect_event(&far, IBV_EVENT_SRQ_ERR, srq);
	expect_event(&far, IBV_EVENT_QP_LAST_WQE_REACHED, end->peer->qp);
	CHECK_EQUAL(ibv_modify_srq(srq, &larger, IBV_SRQ_MAX_WR), EINVAL);
}

static void shared_ring(void)
{
	with_wild_distances(check_shared_ring, SMALL_DEPTH);
}

/* The device reads a consumer's index only once it has filled the ring. */
static void check_completion_ring(uint32_t distance)
{
	struct ibv_cq *cq = new_cq(&near, SMALL_DEPTH, NULL);
	struct setup sender = defaults(IBV_QPT_RC);
	struct request *writes;
	struct end *end;

	sender.send_cq = cq;
	end = join(new_end(&near, sender), new_end(&far, defaults(IBV_QPT_RC)));
	writes = many(end, IBV_WR_RDMA_WRITE, 8, SMALL_DEPTH);
	CHECK_EQUAL(cq->cqe, SMALL_DEPTH);
	run(end, writes, SMALL_DEPTH);
	move_index(&to_cq(cq)->queue.ring, -distance);
	CHECK_EQUAL(ibv_resize_cq(cq, SMALL_DEPTH), EINVAL);
	post(end, writes, 1);
	expect_event(&near, IBV_EVENT_CQ_ERR, cq);
	expect_event(&near, IBV_EVENT_QP_FATAL, end->qp);
	expect_state(end, IBV_QPS_ERR);
}

static void completion_ring(void)
{
	with_wild_distances(check_completion_ring, SMALL_DEPTH);
}

static void spoil_header(struct skiff_ring *ring)
{
	memset(&ring->header->arm, 0xa7,
	       sizeof(*ring->header) - offsetof(struct skiff_ring_header, arm));
}

static void device_words_are_not_trusted(void)
{
	struct end *end = pair(IBV_QPT_RC);
	struct request send = sized(end, IBV_WR_SEND, 64);
	struct forgery entry = entry_for(&send);

	prepare(end, &send, 1);
	spoil_header(&to_qp(end->qp)->sq.ring);
	spoil_header(&to_cq(end->setup.send_cq)->queue.ring);
	spoil_header(&to_qp(end->peer->qp)->rq.ring);
	spoil_header(&to_cq(end->peer->setup.recv_cq)->queue.ring);
	post_entry(end, &entry);
	finish(end, &send, 1);
}

static const struct test_case cases[] = {
	CASE(send_ring, CLASSIC),
	CASE(receive_ring, CLASSIC),
	CASE(shared_ring, CLASSIC),
	CASE(completion_ring, CLASSIC),
	CASE(device_words_are_not_trusted, CLASSIC),
};

TOPIC(bad_index, cases)
