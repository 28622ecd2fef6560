// SPDX-License-Identifier: GPL-2.0 OR BSD-2-Clause
/* XRC: one connection reaches any SRQ of a domain, whichever process has it. */

#include <stdio.h>
#include <sys/mman.h>
#include <unistd.h>

#include "../../harness/harness.h"

static struct end *xrc_pair(void)
{
	return xrc_pair_in(new_xrcd(&far, -1));
}

/* The same connection, aimed at a new SRQ. */
static struct end *aimed_at(const struct end *end, struct side *side, struct ibv_pd *pd,
			    struct ibv_xrcd *xrcd)
{
	struct end *ends = allocate(2 * sizeof(*ends));

	ends[0] = *end;
	ends[0].peer = &ends[1];
	ends[1] = *end->peer;
	ends[1].side = side;
	ends[1].setup.pd = pd;
	ends[1].setup.xrcd = xrcd;
	give_xrc_srq(side, &ends[1].setup);
	return ends;
}

static void carries(enum ibv_wr_opcode opcode)
{
	size_t mtu = mtu_bytes(largest_mtu());
	size_t lengths[] = { 0, 1, mtu, mtu + 1, 5 * mtu - 3, 70 * KIB };
	struct end *end = xrc_pair();

	CHECK(near.limits.device_cap_flags & IBV_DEVICE_XRC);
	for (int i = 0; i < COUNT_OF(lengths); i++) {
		step("%zu bytes", lengths[i]);
		run(end, many(end, opcode, lengths[i], 2), 2);
	}
}

static void reaches_each_srq(void)
{
	struct end *first = xrc_pair();
	struct ibv_pd *pd = new_pd(&far);
	struct end *second = aimed_at(first, &far, pd, first->peer->setup.xrcd);
	struct request chain[] = {
		sized(first, IBV_WR_SEND, 3000),
		request(second, IBV_WR_SEND, memory(&near, 3000), memory_in(pd, 3000, FULL_ACCESS)),
		request(second, IBV_WR_RDMA_READ, memory(&near, 9000),
			memory_in(pd, 9000, FULL_ACCESS)),
		sized(first, IBV_WR_RDMA_READ, 9000),
	};

	prepare(first, &chain[0], 1);
	prepare(second, &chain[1], 1);
	post(first, chain, COUNT_OF(chain));
	finish(first, &chain[0], 1);
	finish(second, &chain[1], 2);
	finish(first, &chain[3], 1);
}

static void expect_refusal(struct end *end, struct request bad, enum ibv_wc_status status,
			   enum ibv_event_type event)
{
	post(end, &bad, 1);
	expect_send(end, bad.wr.wr_id, status);
	expect_event(&far, event, end->peer->qp);
	expect_state(end->peer, IBV_QPS_ERR);
}

static void has_the_rights_of_its_srq(enum ibv_wr_opcode opcode)
{
	struct end *end = xrc_pair();

	end = aimed_at(end, &far, new_pd(&far), end->peer->setup.xrcd);
	expect_refusal(end, sized(end, opcode, 8), IBV_WC_REM_ACCESS_ERR, IBV_EVENT_QP_ACCESS_ERR);
}

static void stays_in_its_domain(enum ibv_wr_opcode opcode)
{
	struct end *end = aimed_at(xrc_pair(), &far, far.pd, new_xrcd(&far, -1));
	struct request bad = sized(end, opcode, 8);

	prepare(end, &bad, 1);
	expect_refusal(end, bad, IBV_WC_REM_INV_REQ_ERR, IBV_EVENT_QP_REQ_ERR);
}

static void srq_is_gone(void)
{
	struct end *end = xrc_pair();
	struct request bad = sized(end, IBV_WR_SEND, 8);

	release(end->peer->setup.srq);
	expect_refusal(end, bad, IBV_WC_REM_INV_REQ_ERR, IBV_EVENT_QP_REQ_ERR);
}

static void waits_for_a_receive(void)
{
	struct end *end = xrc_pair();
	struct request send = sized(end, IBV_WR_SEND, 5000);

	post(end, &send, 1);
	linger();
	expect_empty(end->setup.send_cq);
	prepare(end, &send, 1);
	finish(end, &send, 1);
}

static void reports_the_limit(void)
{
	struct end *end = xrc_pair();
	struct request *sends = many(end, IBV_WR_SEND, 8, 2);

	prepare(end, sends, 2);
	CHECK_OK(ibv_modify_srq(end->peer->setup.srq, &(struct ibv_srq_attr){ .srq_limit = 1 },
				IBV_SRQ_LIMIT));
	post(end, sends, 2);
	finish(end, sends, 2);
	expect_event(&far, IBV_EVENT_SRQ_LIMIT_REACHED, end->peer->setup.srq);
}

static void ends_have_one_queue(void)
{
	struct end *end = xrc_pair();
	struct ibv_send_wr send = { .opcode = IBV_WR_SEND }, *bad_send;
	struct ibv_recv_wr recv = {}, *bad_recv;

	CHECK_EQUAL(ibv_post_send(end->peer->qp, &send, &bad_send), EINVAL);
	CHECK_EQUAL(ibv_post_recv(end->peer->qp, &recv, &bad_recv), EINVAL);
	CHECK_EQUAL(ibv_post_recv(end->qp, &recv, &bad_recv), EINVAL);
	CHECK_EQUAL(ibv_close_xrcd(end->peer->setup.xrcd), EBUSY);
}

static void senders_ignore_each_other(void)
{
	struct setup setup = defaults(IBV_QPT_XRC_SEND);
	struct end *named = xrc_pair()->peer, *end;
	struct request send;

	setup.timeout = 8;
	end = join(new_end(&near, setup), new_end(&far, setup));
	end->peer->setup.srq = named->setup.srq;
	send = sized(end, IBV_WR_SEND, 8);
	post(end, &send, 1);
	expect_send(end, send.wr.wr_id, IBV_WC_RETRY_EXC_ERR);
	expect_state(end->peer, IBV_QPS_RTS);
}

static void destroy_qp(void *qp)
{
	CHECK_OK(ibv_destroy_qp(qp));
}

static void close_device(void *context)
{
	CHECK_OK(ibv_close_device(context));
}

static struct ibv_qp *try_open_qp(struct side *side, struct ibv_xrcd *xrcd, uint32_t number)
{
	struct ibv_qp_open_attr attr = {
		.comp_mask = IBV_QP_OPEN_ATTR_NUM | IBV_QP_OPEN_ATTR_XRCD | IBV_QP_OPEN_ATTR_TYPE,
		.qp_num = number,
		.xrcd = xrcd,
		.qp_type = IBV_QPT_XRC_RECV,
	};
	struct ibv_qp *qp = ibv_open_qp(side->context, &attr);

	return qp ? own(qp, NULL, destroy_qp) : NULL;
}

/* To the device, a second context is a second process. */
static void outlives_its_maker(void)
{
	struct side *other = allocate(sizeof(*other));
	int file = memfd_create("domain", 0);
	struct end *end = xrc_pair_in(new_xrcd(&far, file));
	struct ibv_qp *made = end->peer->qp;
	struct ibv_xrcd *xrcd;

	*other = far;
	other->context = own(MUST(ibv_open_device(far.device)), NULL, close_device);
	other->pd = new_pd(other);
	CHECK_REFUSED(try_open_qp(other, new_xrcd(other, -1), made->qp_num), EINVAL);
	xrcd = new_xrcd(other, file);
	close(file);
	end = aimed_at(end, other, other->pd, xrcd);
	end->peer->qp = MUST(try_open_qp(other, xrcd, made->qp_num));
	release(made);
	expect_state(end->peer, IBV_QPS_RTS);
	exchange(end, IBV_WR_SEND, 5000);
}

/* The core's multicast commands would take a lock that it does not set up for such a handle. */
static void opened_qp_joins_no_group(void)
{
	const union ibv_gid group = { .raw = { 0xff, 0x0e, [15] = 1 } };
	struct end *end = xrc_pair();
	struct ibv_qp *qp = MUST(try_open_qp(&far, end->peer->setup.xrcd, end->peer->qp->qp_num));
	struct {
		struct ib_uverbs_cmd_hdr header;
		struct ib_uverbs_attach_mcast request;
	} command = { .header.in_words = sizeof(command) / 4, .request.qp_handle = qp->handle };

	CHECK_EQUAL(ibv_attach_mcast(qp, &group, 0), EINVAL);
	CHECK_EQUAL(ibv_detach_mcast(qp, &group, 0), EINVAL);
	for (int detach = 0; detach < 2; detach++) {
		command.header.command = detach ? IB_USER_VERBS_CMD_DETACH_MCAST :
						  IB_USER_VERBS_CMD_ATTACH_MCAST;
		CHECK_EQUAL(write(far.context->cmd_fd, &command, sizeof(command)), -1);
		CHECK_EQUAL(errno, EOPNOTSUPP);
	}
	exchange(end, IBV_WR_SEND, 5000);
}

/* As in unpolled.c. The completions stay in the CQ when their SRQ goes. */
static void receives_count_until_polled(void)
{
	struct end *end = xrc_pair();
	struct request *sends = many(end, IBV_WR_SEND, 8, 2);
	struct ibv_srq_attr attr;

	CHECK_OK(ibv_query_srq(end->peer->setup.srq, &attr));
	prepare(end, sends, 2);
	for (uint32_t i = 2; i < attr.max_wr; i++)
		CHECK_OK(try_receive(end->peer, new_id(), NULL, 0));
	post(end, sends, 2);
	for (int i = 0; i < 2; i++) {
		expect_sent(end, &sends[i]);
		model_effect(&sends[i]);
	}
	CHECK_EQUAL(try_receive(end->peer, new_id(), NULL, 0), ENOMEM);
	expect_arrived(end->peer, &sends[0]);
	CHECK_OK(try_receive(end->peer, new_id(), NULL, 0));
	release(end->peer->setup.srq);
	expect_arrived(end->peer, &sends[1]);
}

static const struct test_case cases[] = {
	EACH(carries, COPIES | ATOMICS, 0),
	CASE(reaches_each_srq, 0),
	EACH(has_the_rights_of_its_srq, ONE_SIDED, CLASSIC),
	EACH(stays_in_its_domain, PLAIN_COPIES, CLASSIC),
	CASE(srq_is_gone, CLASSIC),
	CASE(waits_for_a_receive, CLASSIC),
	CASE(reports_the_limit, CLASSIC),
	CASE(ends_have_one_queue, CLASSIC),
	CASE(senders_ignore_each_other, CLASSIC),
	CASE(outlives_its_maker, CLASSIC),
	CASE(opened_qp_joins_no_group, CLASSIC),
	CASE(receives_count_until_polled, CLASSIC),
};

TOPIC(xrc, cases)
