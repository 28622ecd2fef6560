// SPDX-License-Identifier: GPL-2.0 OR BSD-2-Clause
/* Shared receive queues. */
#include "../../harness/harness.h"

static void destroy_srq(void *srq)
{
	CHECK_OK(ibv_destroy_srq(srq));
}

static struct ibv_srq *try_create_srq(struct ibv_pd *pd, uint32_t depth, uint32_t sges)
{
	struct ibv_srq_init_attr_ex attr = {
		.attr = { .max_wr = depth, .max_sge = sges },
		.comp_mask = IBV_SRQ_INIT_ATTR_PD | IBV_SRQ_INIT_ATTR_TYPE,
		.srq_type = IBV_SRQT_BASIC,
		.pd = pd,
	};
	struct ibv_srq *srq = ibv_create_srq_ex(pd->context, &attr);

	if (!srq)
		return NULL;
	CHECK(attr.attr.max_wr >= depth && attr.attr.max_sge >= sges);
	return own(srq, NULL, destroy_srq);
}

static struct ibv_srq *new_srq(uint32_t depth)
{
	return MUST(try_create_srq(far.pd, depth, 2));
}

static struct ibv_srq_attr query_srq(struct ibv_srq *srq)
{
	struct ibv_srq_attr attr;

	CHECK_OK(ibv_query_srq(srq, &attr));
	return attr;
}

static int try_modify(struct ibv_srq *srq, int mask, uint32_t value)
{
	struct ibv_srq_attr attr = { .max_wr = value, .srq_limit = value };

	return ibv_modify_srq(srq, &attr, mask);
}

static struct end *sender_to(struct ibv_srq *srq, enum ibv_qp_type type)
{
	struct setup receiver = defaults(type);

	receiver.srq = srq;
	return join(new_end(&near, defaults(type)), new_end(&far, receiver));
}

/* The receives go in the order of posting, each to whichever QP needs one next. */
static void check_sharing(enum ibv_qp_type type, enum ibv_wr_opcode opcode, size_t length)
{
	struct ibv_srq *srq = new_srq(8);
	struct end *ends[] = { sender_to(srq, type), sender_to(srq, type) };
	struct request requests[6];

	for (int i = 0; i < 6; i++) {
		requests[i] = sized(ends[i % 3 == 0], opcode, length);
		prepare(ends[0], &requests[i], 1);
	}
	for (int i = 0; i < 6; i++) {
		post(ends[i % 3 == 0], &requests[i], 1);
		finish(ends[i % 3 == 0], &requests[i], 1);
	}
}

static void shared_by_rc(enum ibv_wr_opcode opcode)
{
	check_sharing(IBV_QPT_RC, opcode, 9000);
}

static void shared_by_uc(void)
{
	check_sharing(IBV_QPT_UC, IBV_WR_SEND, 9000);
}

static void shared_by_ud(void)
{
	check_sharing(IBV_QPT_UD, IBV_WR_SEND, 100);
}

/* Messages that overlap in time must each keep to one receive. */
static void concurrent_messages(void)
{
	struct ibv_srq *srq = new_srq(2);
	struct end *ends[] = { sender_to(srq, IBV_QPT_RC), sender_to(srq, IBV_QPT_RC) };
	struct request sends[2];
	uint64_t ids[2];

	for (int i = 0; i < 2; i++) {
		sends[i] = sized(ends[i], IBV_WR_SEND, 300 * KIB);
		ids[i] = receive(ends[i]->peer, sends[i].remote);
	}
	for (int i = 0; i < 2; i++)
		post(ends[i], &sends[i], 1);
	for (int i = 0; i < 2; i++) {
		struct ibv_wc wc;

		expect_sent(ends[i], &sends[i]);
		WAIT_UNTIL(poll_cq(ends[i]->peer->setup.recv_cq, 1, &wc));
		CHECK_EQUAL(wc.status, IBV_WC_SUCCESS);
		CHECK(wc.wr_id == ids[0] || wc.wr_id == ids[1]);
		model_copy(sends[wc.wr_id == ids[1]].remote, sends[i].local);
	}
}

static void empty_means_rnr(void)
{
	struct end *end = sender_to(new_srq(4), IBV_QPT_RC);
	struct request send = sized(end, IBV_WR_SEND, 8);

	post(end, &send, 1);
	linger();
	expect_empty(end->setup.send_cq);
	prepare(end, &send, 1);
	finish(end, &send, 1);
}

static void drain(struct end *end, struct request *sends, int count)
{
	for (int i = 0; i < count; i++) {
		post(end, &sends[i], 1);
		finish(end, &sends[i], 1);
	}
}

static void full_and_wrapping(void)
{
	struct ibv_srq *srq = new_srq(5);
	struct end *end = sender_to(srq, IBV_QPT_RC);
	int depth = query_srq(srq).max_wr;

	for (int round = 0; round < 3; round++) {
		struct request *sends = many(end, IBV_WR_SEND, 8, depth);

		prepare(end, sends, depth);
		CHECK_EQUAL(try_receive(end->peer, new_id(), NULL, 0), ENOMEM);
		drain(end, sends, depth);
	}
}

static void limit_event(void)
{
	struct ibv_srq *srq = new_srq(8);
	struct end *end = sender_to(srq, IBV_QPT_RC);
	struct request *sends = many(end, IBV_WR_SEND, 8, 6);

	prepare(end, sends, 6);
	CHECK_OK(try_modify(srq, IBV_SRQ_LIMIT, 4));
	drain(end, sends, 2);
	linger();
	expect_no_event(&far);
	CHECK_EQUAL(query_srq(srq).srq_limit, 4);
	step("below the limit");
	drain(end, sends + 2, 1);
	expect_event(&far, IBV_EVENT_SRQ_LIMIT_REACHED, srq);
	CHECK_EQUAL(query_srq(srq).srq_limit, 0);
	drain(end, sends + 3, 3);
	linger();
}

static void resize(void)
{
	struct ibv_srq *srq = new_srq(4);
	struct end *end = sender_to(srq, IBV_QPT_RC);
	struct request *sends = many(end, IBV_WR_SEND, 8, 46);

	CHECK(far.limits.device_cap_flags & IBV_DEVICE_SRQ_RESIZE);
	/* The receives that are waiting then lie across the end of the ring. */
	prepare(end, sends, 3);
	drain(end, sends, 3);
	prepare(end, sends + 3, 4);
	CHECK_OK(try_modify(srq, IBV_SRQ_MAX_WR, 43));
	CHECK(query_srq(srq).max_wr >= 43);
	prepare(end, sends + 7, 39);
	CHECK_EQUAL(try_modify(srq, IBV_SRQ_MAX_WR, 2), EINVAL);
	drain(end, sends + 3, 40);
	step("shrinking");
	CHECK_OK(try_modify(srq, IBV_SRQ_MAX_WR, 3));
	drain(end, sends + 43, 3);
}

static void last_wqe_event(void)
{
	struct ibv_srq *srq = new_srq(4);
	struct end *stopped = sender_to(srq, IBV_QPT_RC), *other = sender_to(srq, IBV_QPT_RC);
	struct request send = sized(other, IBV_WR_SEND, 8);

	/* The receive belongs to the SRQ, so it is not flushed with the QP. */
	prepare(other, &send, 1);
	move_to(stopped->peer, IBV_QPS_ERR);
	expect_event(&far, IBV_EVENT_QP_LAST_WQE_REACHED, stopped->peer->qp);
	drain(other, &send, 1);
}

static void last_wqe_event_after_fault(void)
{
	struct ibv_srq *srq = new_srq(4);
	struct end *end = sender_to(srq, IBV_QPT_RC), *other = sender_to(srq, IBV_QPT_RC);
	struct request bad = sized(end, IBV_WR_SEND, 8), send = sized(other, IBV_WR_SEND, 8);

	bad.receive_id = receive(end->peer, part(bad.remote, 0, 0));
	prepare(other, &send, 1);
	post(end, &bad, 1);
	expect_send(end, bad.wr.wr_id, IBV_WC_REM_INV_REQ_ERR);
	expect_event(&far, IBV_EVENT_QP_LAST_WQE_REACHED, end->peer->qp);
	expect_receive(end->peer, bad.receive_id, IBV_WC_LOC_LEN_ERR);
	drain(other, &send, 1);
}

static void keys_are_in_its_own_pd(void)
{
	struct ibv_pd *pd = new_pd(&far);
	struct end *end = sender_to(MUST(try_create_srq(pd, 4, 1)), IBV_QPT_RC);

	exchange_between(end, IBV_WR_SEND, memory(&near, 8), memory_in(pd, 8, FULL_ACCESS));
}

static void misuse(void)
{
	struct ibv_srq *srq = new_srq(4);
	struct end *end = sender_to(srq, IBV_QPT_RC);
	int too_many = query_srq(srq).max_sge + 1;
	struct ibv_recv_wr wr = {}, *bad;

	CHECK_EQUAL(ibv_post_recv(end->peer->qp, &wr, &bad), EINVAL);
	CHECK_EQUAL(try_receive(end->peer, 0, allocate(too_many * sizeof(struct ibv_sge)),
				too_many),
		    EINVAL);
	CHECK_EQUAL(ibv_destroy_srq(srq), EBUSY);
	CHECK_EQUAL(try_modify(srq, IBV_SRQ_LIMIT, query_srq(srq).max_wr + 1), EINVAL);
	CHECK_EQUAL(try_modify(srq, IBV_SRQ_MAX_WR, far.limits.max_srq_wr + 1), EINVAL);
	exchange(end, IBV_WR_SEND, 8);
}

static void limits(void)
{
	uint32_t depth = far.limits.max_srq_wr, sges = far.limits.max_srq_sge;

	CHECK_REFUSED(try_create_srq(far.pd, depth + 1, 1), EINVAL);
	CHECK_REFUSED(try_create_srq(far.pd, 1, sges + 1), EINVAL);
	exchange(sender_to(MUST(try_create_srq(far.pd, depth, 1)), IBV_QPT_RC), IBV_WR_SEND, 8);
	exchange(sender_to(MUST(try_create_srq(far.pd, 1, sges)), IBV_QPT_RC), IBV_WR_SEND, 8);
}

static void check_last_wqe_once(enum ibv_qp_type type)
{
	struct end *end = sender_to(new_srq(4), type)->peer;

	for (int life = 0; life < 2; life++) {
		struct request send = sized(end, IBV_WR_SEND, 8);

		step("QP type %d, life %d", type, life);
		move_to(end, IBV_QPS_ERR);
		expect_event(&far, IBV_EVENT_QP_LAST_WQE_REACHED, end->qp);
		move_to(end, IBV_QPS_ERR);
		post(end, &send, 1);
		expect_send(end, send.wr.wr_id, IBV_WC_WR_FLUSH_ERR);
		move_to(end, IBV_QPS_RESET);
		expect_no_event(&far);
		raise_to(end, IBV_QPS_RTS);
	}
}

static void last_wqe_event_once_per_failure(void)
{
	check_last_wqe_once(IBV_QPT_RC);
	check_last_wqe_once(IBV_QPT_UC);
	check_last_wqe_once(IBV_QPT_UD);
}

static void last_wqe_event_after_access_fault(void)
{
	struct end *end = sender_to(new_srq(4), IBV_QPT_RC);
	struct request bad = sized(end, IBV_WR_RDMA_WRITE, 8);

	set_remote_address(&bad, address_of(bad.remote) + 1);
	post(end, &bad, 1);
	expect_send(end, bad.wr.wr_id, IBV_WC_REM_ACCESS_ERR);
	expect_event(&far, IBV_EVENT_QP_ACCESS_ERR, end->peer->qp);
	expect_event(&far, IBV_EVENT_QP_LAST_WQE_REACHED, end->peer->qp);
}

static const struct test_case cases[] = {
	EACH(shared_by_rc, TWO_SIDED, DATA),
	CASE(shared_by_uc, DATA | CLASSIC),
	CASE(shared_by_ud, DATA),
	CASE(concurrent_messages, DATA | CLASSIC),
	CASE(empty_means_rnr, DATA | CLASSIC),
	CASE(full_and_wrapping, CLASSIC),
	CASE(limit_event, CLASSIC),
	CASE(resize, CLASSIC),
	CASE(last_wqe_event, CLASSIC),
	CASE(last_wqe_event_after_fault, CLASSIC),
	CASE(keys_are_in_its_own_pd, CLASSIC),
	CASE(misuse, CLASSIC),
	CASE(limits, CLASSIC),
	CASE(last_wqe_event_once_per_failure, CLASSIC),
	CASE(last_wqe_event_after_access_fault, CLASSIC),
};

TOPIC(shared_receive, cases)
