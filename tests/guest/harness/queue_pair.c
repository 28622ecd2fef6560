// SPDX-License-Identifier: GPL-2.0 OR BSD-2-Clause
/* Creates queue pairs and walks them through their states. */
#include "harness.h"

#define DEFAULT_DEPTH 16

struct setup defaults(enum ibv_qp_type type)
{
	return (struct setup){
		.type = type,
		.cap = { .max_send_wr = DEFAULT_DEPTH,
			 .max_recv_wr = DEFAULT_DEPTH,
			 .max_send_sge = 6,
			 .max_recv_sge = 6,
			 .max_inline_data = 256 },
		.access = REMOTE_ACCESS,
		.mtu = largest_mtu(),
		.psn = 0x3a5c71,
		/* Half a second, so that a starved guest does not run out of retries. */
		.timeout = 17,
		.retry_count = 7,
		.rnr_retry = RNR_RETRY_FOREVER,
		/* 1.28 ms */
		.rnr_timer = 14,
		.reads = 4,
	};
}

static bool is_reliable_sender(enum ibv_qp_type type)
{
	return type == IBV_QPT_RC || type == IBV_QPT_XRC_SEND;
}

static uint64_t basic_send_ops(enum ibv_qp_type type)
{
	uint64_t ops = IBV_QP_EX_WITH_SEND | IBV_QP_EX_WITH_SEND_WITH_IMM;

	if (is_reliable_sender(type) || type == IBV_QPT_UC)
		ops |= IBV_QP_EX_WITH_RDMA_WRITE | IBV_QP_EX_WITH_RDMA_WRITE_WITH_IMM;
	if (is_reliable_sender(type))
		ops |= IBV_QP_EX_WITH_RDMA_READ | IBV_QP_EX_WITH_ATOMIC_CMP_AND_SWP |
		       IBV_QP_EX_WITH_ATOMIC_FETCH_AND_ADD;
	return ops;
}

static void destroy_qp(void *qp)
{
	CHECK_OK(ibv_destroy_qp(qp));
}

static struct ibv_cq *roomy_cq(struct side *side, uint32_t depth)
{
	/* The granted depth may be larger than the one asked for. */
	return new_cq(side, depth > 1024 ? 4096 : 4 * depth + DEFAULT_DEPTH, NULL);
}

struct ibv_qp *try_create_qp(struct side *side, struct setup *setup)
{
	struct ibv_qp_init_attr_ex attr = {
		.qp_context = setup,
		.srq = setup->srq,
		.cap = setup->cap,
		.qp_type = setup->type,
		.sq_sig_all = setup->signal_all,
		.comp_mask = IBV_QP_INIT_ATTR_PD,
	};
	struct ibv_qp *qp;

	setup->pd = setup->pd ?: side->pd;
	setup->send_cq = setup->send_cq ?: roomy_cq(side, setup->cap.max_send_wr);
	setup->recv_cq = setup->recv_cq ?: roomy_cq(side, setup->cap.max_recv_wr);
	attr.pd = setup->pd;
	attr.send_cq = setup->send_cq;
	attr.recv_cq = setup->recv_cq;
	/* With only a PD in its mask, libibverbs turns this call into ibv_create_qp(). */
	if (setup->xrcd) {
		attr.comp_mask = IBV_QP_INIT_ATTR_XRCD;
		attr.xrcd = setup->xrcd;
	} else if (extended) {
		attr.comp_mask |= IBV_QP_INIT_ATTR_SEND_OPS_FLAGS;
		attr.send_ops_flags = basic_send_ops(setup->type) | setup->send_ops;
	}
	qp = ibv_create_qp_ex(side->context, &attr);
	if (!qp)
		return NULL;
	setup->cap = attr.cap;
	return own(qp, NULL, destroy_qp);
}

struct end *new_end(struct side *side, struct setup setup)
{
	struct end *end = allocate(sizeof(*end));
	const struct ibv_qp_cap *granted = &end->setup.cap;

	end->side = side;
	end->setup = setup;
	end->qp = MUST(try_create_qp(side, &end->setup));
	CHECK(granted->max_send_wr >= setup.cap.max_send_wr);
	CHECK(granted->max_send_sge >= setup.cap.max_send_sge);
	CHECK(granted->max_inline_data >= setup.cap.max_inline_data);
	if (setup.type == IBV_QPT_XRC_SEND)
		return end;
	CHECK(setup.srq || granted->max_recv_wr >= setup.cap.max_recv_wr);
	CHECK(setup.srq || granted->max_recv_sge >= setup.cap.max_recv_sge);
	return end;
}

static int to_init(const struct end *end, struct ibv_qp_attr *attr)
{
	attr->port_num = PORT;
	attr->qkey = QKEY;
	attr->qp_access_flags = end->setup.access;
	return IBV_QP_PKEY_INDEX | IBV_QP_PORT |
	       (end->setup.type == IBV_QPT_UD ? IBV_QP_QKEY : IBV_QP_ACCESS_FLAGS);
}

static int to_rtr(const struct end *end, struct ibv_qp_attr *attr)
{
	int mask = IBV_QP_AV | IBV_QP_PATH_MTU | IBV_QP_DEST_QPN | IBV_QP_RQ_PSN;

	if (end->setup.type == IBV_QPT_UD)
		return 0;
	attr->ah_attr = path_to(end->side, &end->peer->side->gid);
	attr->path_mtu = end->setup.mtu;
	attr->dest_qp_num = end->peer->qp->qp_num;
	attr->rq_psn = end->peer->setup.psn;
	attr->max_dest_rd_atomic = end->setup.reads;
	attr->min_rnr_timer = end->setup.rnr_timer;
	if (end->setup.type == IBV_QPT_RC || end->setup.type == IBV_QPT_XRC_RECV)
		mask |= IBV_QP_MAX_DEST_RD_ATOMIC | IBV_QP_MIN_RNR_TIMER;
	return mask;
}

static int to_rts(const struct end *end, struct ibv_qp_attr *attr)
{
	attr->sq_psn = end->setup.psn;
	if (!is_reliable_sender(end->setup.type))
		return IBV_QP_SQ_PSN | (end->setup.xrcd ? IBV_QP_TIMEOUT : 0);
	attr->timeout = end->setup.timeout;
	attr->retry_cnt = end->setup.retry_count;
	attr->rnr_retry = end->setup.rnr_retry;
	attr->max_rd_atomic = end->setup.reads;
	return IBV_QP_SQ_PSN | IBV_QP_TIMEOUT | IBV_QP_RETRY_CNT | IBV_QP_RNR_RETRY |
	       IBV_QP_MAX_QP_RD_ATOMIC;
}

int transition(const struct end *end, enum ibv_qp_state state, struct ibv_qp_attr *attr)
{
	*attr = (struct ibv_qp_attr){ .qp_state = state };
	switch (state) {
	case IBV_QPS_INIT:
		return IBV_QP_STATE | to_init(end, attr);
	case IBV_QPS_RTR:
		return IBV_QP_STATE | to_rtr(end, attr);
	case IBV_QPS_RTS:
		return IBV_QP_STATE | to_rts(end, attr);
	default:
		return IBV_QP_STATE;
	}
}

void move_to(struct end *end, enum ibv_qp_state state)
{
	struct ibv_qp_attr attr;
	int mask = transition(end, state, &attr);

	/* Coming back from SQD or SQE takes no attributes. */
	if (state == IBV_QPS_RTS && end->qp->state != IBV_QPS_RTR)
		mask = IBV_QP_STATE;
	if (state == IBV_QPS_RESET)
		end->greeted = false;
	if (state == IBV_QPS_RTR)
		modify_to_rtr(end, &attr, mask);
	else
		CHECK_OK(ibv_modify_qp(end->qp, &attr, mask));
}

void raise_to(struct end *end, enum ibv_qp_state state)
{
	for (enum ibv_qp_state next = IBV_QPS_INIT; next <= state; next++)
		move_to(end, next);
}

static void aim(struct end *end, struct end *peer)
{
	struct ibv_ah_attr path = path_to(end->side, &peer->side->gid);

	end->peer = peer;
	if (end->setup.type == IBV_QPT_UD)
		end->ah = own_ah(ibv_create_ah(end->setup.pd, &path));
}

void introduce(struct end *one, struct end *other)
{
	aim(one, other);
	aim(other, one);
}

struct end *join(struct end *one, struct end *other)
{
	introduce(one, other);
	raise_to(one, IBV_QPS_RTS);
	if (other != one)
		raise_to(other, IBV_QPS_RTS);
	return one;
}

struct end *pair_with(struct setup setup)
{
	struct end *one = new_end(&near, setup);

	/* The two directions must not get by on each other's sequence numbers. */
	setup.psn ^= 0x400000;
	return join(one, new_end(&far, setup));
}

struct end *pair(enum ibv_qp_type type)
{
	return pair_with(defaults(type));
}

struct ibv_qp_attr query(const struct end *end)
{
	struct ibv_qp_init_attr init;
	struct ibv_qp_attr attr;

	CHECK_OK(ibv_query_qp(end->qp, &attr, IBV_QP_STATE, &init));
	return attr;
}

void expect_state(const struct end *end, enum ibv_qp_state state)
{
	/* An error completion or event may be seen just before the state that goes with it. */
	if (state == IBV_QPS_ERR || state == IBV_QPS_SQE)
		WAIT_UNTIL(query(end).qp_state == state);
	CHECK_EQUAL(query(end).qp_state, state);
}
