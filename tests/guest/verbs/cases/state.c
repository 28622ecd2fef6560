// SPDX-License-Identifier: GPL-2.0 OR BSD-2-Clause
/* The QP state machine: transitions, attributes, flushing and reuse. */
#include "../../harness/harness.h"

static struct end *unraised_pair(enum ibv_qp_type type)
{
	struct end *end = new_end(&near, defaults(type));

	introduce(end, new_end(&far, defaults(type)));
	return end;
}

static void refuse_early_posts(enum ibv_qp_type type)
{
	struct end *end = unraised_pair(type);
	struct request send = sized(end, IBV_WR_SEND, 8);

	CHECK_EQUAL(try_receive(end, new_id(), &send.sge, 1), EINVAL);
	for (enum ibv_qp_state next = IBV_QPS_INIT; next <= IBV_QPS_RTS; next++) {
		step("before state %d", next);
		CHECK_EQUAL(try_post(end, &send, 1, NULL), EINVAL);
		move_to(end, next);
	}
	raise_to(end->peer, IBV_QPS_RTS);
	exchange(end, IBV_WR_SEND, 8);
	exchange(end->peer, IBV_WR_SEND, 8);
	step("back in RESET");
	move_to(end, IBV_QPS_RESET);
	CHECK_EQUAL(try_post(end, &send, 1, NULL), EINVAL);
	CHECK_EQUAL(try_receive(end, new_id(), &send.sge, 1), EINVAL);
}

static void early_posts_rc(void)
{
	refuse_early_posts(IBV_QPT_RC);
}

static void early_posts_ud(void)
{
	refuse_early_posts(IBV_QPT_UD);
}

static void established_in_rtr(void)
{
	struct end *end = unraised_pair(IBV_QPT_RC);

	raise_to(end, IBV_QPS_RTS);
	raise_to(end->peer, IBV_QPS_RTR);
	expect_no_event(&far);
	exchange(end, IBV_WR_SEND, 8);
	expect_event(&far, IBV_EVENT_COMM_EST, end->peer->qp);
	exchange(end, IBV_WR_RDMA_READ, 8);
	expect_state(end->peer, IBV_QPS_RTR);
}

static void check_creation_attributes(const struct end *end, struct ibv_qp_attr *attr)
{
	struct ibv_qp_init_attr init;

	CHECK_OK(ibv_query_qp(end->qp, attr, (IBV_QP_DEST_QPN << 1) - 1, &init));
	CHECK(!memcmp(&init.cap, &end->setup.cap, sizeof(init.cap)));
	CHECK(!memcmp(&attr->cap, &end->setup.cap, sizeof(attr->cap)));
	CHECK_EQUAL(init.sq_sig_all, end->setup.signal_all);
	CHECK_EQUAL(attr->qp_state, IBV_QPS_RTS);
	CHECK_EQUAL(attr->port_num, PORT);
	CHECK_EQUAL(attr->pkey_index, 0);
	CHECK_EQUAL(attr->sq_psn, end->setup.psn);
}

static void check_path(const struct ibv_ah_attr *got, const struct ibv_ah_attr *set)
{
	CHECK(got->is_global);
	CHECK(!memcmp(&got->grh.dgid, &set->grh.dgid, sizeof(set->grh.dgid)));
	CHECK_EQUAL(got->port_num, PORT);
	CHECK_EQUAL(got->grh.sgid_index, set->grh.sgid_index);
	CHECK_EQUAL(got->grh.traffic_class, set->grh.traffic_class);
	CHECK_EQUAL(got->grh.flow_label, set->grh.flow_label);
	/* The RDMA core replaces the hop limit with the route's. */
	CHECK(got->grh.hop_limit);
}

static void query_rc(void)
{
	struct setup setup = defaults(IBV_QPT_RC);
	struct ibv_qp_attr set, got;
	struct end *end;
	int mask;

	setup.signal_all = true;
	setup.access = IBV_ACCESS_REMOTE_READ;
	setup.mtu = IBV_MTU_512;
	setup.retry_count = 5;
	setup.rnr_retry = 3;
	end = new_end(&near, setup);
	setup.psn = 0xabcdef;
	introduce(end, new_end(&far, setup));
	move_to(end, IBV_QPS_INIT);
	mask = transition(end, IBV_QPS_RTR, &set);
	set.max_dest_rd_atomic = 8;
	set.ah_attr.grh.traffic_class = 0x68;
	set.ah_attr.grh.flow_label = 0x54321;
	CHECK_OK(ibv_modify_qp(end->qp, &set, mask));
	move_to(end, IBV_QPS_RTS);

	check_creation_attributes(end, &got);
	check_path(&got.ah_attr, &set.ah_attr);
	CHECK_EQUAL(got.qp_access_flags, setup.access);
	CHECK_EQUAL(got.path_mtu, setup.mtu);
	CHECK_EQUAL(got.dest_qp_num, end->peer->qp->qp_num);
	CHECK_EQUAL(got.rq_psn, setup.psn);
	CHECK_EQUAL(got.max_dest_rd_atomic, 8);
	CHECK_EQUAL(got.max_rd_atomic, setup.reads);
	CHECK_EQUAL(got.min_rnr_timer, setup.rnr_timer);
	CHECK_EQUAL(got.timeout, setup.timeout);
	CHECK_EQUAL(got.retry_cnt, setup.retry_count);
	CHECK_EQUAL(got.rnr_retry, setup.rnr_retry);
}

static void query_ud(void)
{
	struct ibv_qp_attr got;

	check_creation_attributes(pair(IBV_QPT_UD), &got);
	CHECK_EQUAL(got.qkey, QKEY);
}

static void refuse_move(struct end *end, enum ibv_qp_state state, int drop, int add)
{
	enum ibv_qp_state before = query(end).qp_state;
	struct ibv_qp_attr attr;
	int mask = transition(end, state, &attr);

	step("from state %d to %d, without %#x, with %#x", before, state, drop, add);
	CHECK_EQUAL(ibv_modify_qp(end->qp, &attr, (mask & ~drop) | add), EINVAL);
	expect_state(end, before);
}

static void illegal_transitions(void)
{
	static const struct {
		enum ibv_qp_state from;
		unsigned int legal;
	} rows[] = {
		{ IBV_QPS_RESET, BIT(IBV_QPS_INIT) },
		{ IBV_QPS_INIT, BIT(IBV_QPS_INIT) | BIT(IBV_QPS_RTR) },
		{ IBV_QPS_RTR, BIT(IBV_QPS_RTS) },
		{ IBV_QPS_RTS, BIT(IBV_QPS_RTS) | BIT(IBV_QPS_SQD) },
		{ IBV_QPS_ERR, 0 },
	};
	struct end *end = unraised_pair(IBV_QPT_RC);

	for (int i = 0; i < COUNT_OF(rows); i++) {
		move_to(end, rows[i].from);
		for (enum ibv_qp_state to = IBV_QPS_INIT; to <= IBV_QPS_SQE; to++)
			if (!(rows[i].legal & BIT(to)))
				refuse_move(end, to, 0, 0);
	}
}

static void wrong_attribute_masks(void)
{
	struct end *end = unraised_pair(IBV_QPT_RC);

	for (enum ibv_qp_state next = IBV_QPS_INIT; next <= IBV_QPS_RTS; next++) {
		struct ibv_qp_attr attr;
		int required = transition(end, next, &attr) & ~IBV_QP_STATE;

		for (int bit = 1; bit <= required; bit <<= 1)
			if (required & bit)
				refuse_move(end, next, bit, 0);
		refuse_move(end, next, 0, IBV_QP_QKEY);
		move_to(end, next);
	}
	raise_to(end->peer, IBV_QPS_RTS);
	exchange(end, IBV_WR_SEND, 8);
}

static void refused_modify_changes_nothing(void)
{
	struct end *end = pair(IBV_QPT_RC);
	struct ibv_qp_attr attr = { .qp_access_flags = 0, .min_rnr_timer = 32 };

	CHECK_EQUAL(ibv_modify_qp(end->peer->qp, &attr, IBV_QP_ACCESS_FLAGS | IBV_QP_MIN_RNR_TIMER),
		    EINVAL);
	CHECK_EQUAL(query(end->peer).qp_access_flags, REMOTE_ACCESS);
	exchange(end, IBV_WR_RDMA_WRITE, 8);
}

static void rights_granted_in_rts(void)
{
	struct ibv_qp_attr attr = { .qp_access_flags = IBV_ACCESS_REMOTE_WRITE };
	struct setup setup = defaults(IBV_QPT_RC);
	struct end *end;

	setup.access = 0;
	end = pair_with(setup);
	exchange(end, IBV_WR_SEND, 8);
	CHECK_OK(ibv_modify_qp(end->peer->qp, &attr, IBV_QP_ACCESS_FLAGS));
	exchange(end, IBV_WR_RDMA_WRITE, 8);
}

static void flush(void)
{
	struct end *end = pair(IBV_QPT_RC);
	struct request *sends = many(end, IBV_WR_SEND, 8, 5);
	struct request *answers = many(end->peer, IBV_WR_SEND, 8, 5);

	sends[1].wr.send_flags = 0;
	sends[4].wr.send_flags = 0;
	prepare(end->peer, answers, 5);
	post(end, sends, 5);
	move_to(end, IBV_QPS_ERR);
	for (int i = 0; i < 5; i++) {
		expect_send(end, sends[i].wr.wr_id, IBV_WC_WR_FLUSH_ERR);
		expect_receive(end, answers[i].receive_id, IBV_WC_WR_FLUSH_ERR);
	}
	expect_state(end->peer, IBV_QPS_RTS);
}

static void flush_from_init(void)
{
	struct end *end = unraised_pair(IBV_QPT_RC);
	uint64_t id;

	move_to(end, IBV_QPS_INIT);
	id = receive(end, memory(&near, 8));
	move_to(end, IBV_QPS_ERR);
	expect_receive(end, id, IBV_WC_WR_FLUSH_ERR);
}

static void flush_posts_in_error(enum ibv_qp_type type)
{
	struct end *end = pair(type);
	struct request send = sized(end, IBV_WR_SEND, 8);

	prepare(end, &send, 1);
	move_to(end, IBV_QPS_ERR);
	send.wr.send_flags = 0;
	for (uint32_t i = 0; i <= end->setup.cap.max_send_wr; i++) {
		send.wr.wr_id = new_id();
		post(end, &send, 1);
		expect_send(end, send.wr.wr_id, IBV_WC_WR_FLUSH_ERR);
		expect_receive(end, receive(end, send.local), IBV_WC_WR_FLUSH_ERR);
	}
}

static void posts_in_error_rc(void)
{
	flush_posts_in_error(IBV_QPT_RC);
}

static void posts_in_error_ud(void)
{
	flush_posts_in_error(IBV_QPT_UD);
}

static void reconnect(struct end *end)
{
	move_to(end, IBV_QPS_RESET);
	move_to(end->peer, IBV_QPS_RESET);
	end->setup.psn += 0x1000;
	end->peer->setup.psn += 0x2000;
	join(end, end->peer);
}

static void reset_discards_requests(void)
{
	struct end *end = pair(IBV_QPT_RC);
	struct slice unused = memory(&near, 8);

	for (int round = 0; round < 3; round++) {
		step("round %d", round);
		receive(end, unused);
		receive(end, unused);
		/* The peer is deaf, so these are still outstanding at the reset. */
		move_to(end->peer, IBV_QPS_RESET);
		post(end, many(end, IBV_WR_SEND, 8, 3), 3);
		reconnect(end);
		run(end, many(end, IBV_WR_SEND, 8, 16), 16);
		exchange(end->peer, IBV_WR_SEND, 8);
	}
}

static void reuse_after_fault(void)
{
	struct scene scene = scene_with(defaults(IBV_QPT_RC));
	struct request bad = sized(scene.end, IBV_WR_RDMA_READ, 8);

	set_remote_address(&bad, 0);
	expect_access_fault(&scene, bad);
	reconnect(scene.end);
	exchange(scene.end, IBV_WR_RDMA_READ, 9000);
	exchange(scene.end, IBV_WR_ATOMIC_FETCH_AND_ADD, 8);
	exchange(scene.end->peer, IBV_WR_SEND, 9000);
}

/* The second connection must not inherit the first one's record of READs. */
static void reads_after_reset(void)
{
	struct end *end = pair(IBV_QPT_RC);

	reconnect(end);
	for (int round = 0; round < 20; round++)
		run(end, many(end, IBV_WR_RDMA_READ, 8, 16), 16);
}

static void restart_at(struct end *end, uint32_t psn)
{
	move_to(end, IBV_QPS_RESET);
	end->setup.psn = psn;
	raise_to(end, IBV_QPS_RTS);
}

/* Starting one PSN too late makes the peer see what it would if the first packet were lost. */
static void nothing_lands_after_a_reset(void)
{
	struct end *end = pair(IBV_QPT_RC);
	struct request *old = many(end, IBV_WR_RDMA_WRITE, 8, 3);
	uint32_t next = end->setup.psn + 1;

	exchange(end, IBV_WR_RDMA_WRITE, 8);
	restart_at(end, next + 1);
	post(end, old, 3);
	restart_at(end, next);
	exchange(end, IBV_WR_RDMA_WRITE, 8);
	check_guarded(old->remote);
	exchange(end, IBV_WR_SEND, 5000);
}

static const struct test_case cases[] = {
	CASE(nothing_lands_after_a_reset, CLASSIC),
	CASE(early_posts_rc, 0),
	CASE(early_posts_ud, 0),
	CASE(established_in_rtr, CLASSIC),
	CASE(query_rc, 0),
	CASE(query_ud, 0),
	CASE(illegal_transitions, CLASSIC),
	CASE(wrong_attribute_masks, CLASSIC),
	CASE(refused_modify_changes_nothing, CLASSIC),
	CASE(rights_granted_in_rts, CLASSIC),
	CASE(flush, 0),
	CASE(flush_from_init, 0),
	CASE(posts_in_error_rc, 0),
	CASE(posts_in_error_ud, 0),
	CASE(reset_discards_requests, 0),
	CASE(reuse_after_fault, 0),
	CASE(reads_after_reset, CLASSIC),
};

TOPIC(state, cases)
