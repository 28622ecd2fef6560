// SPDX-License-Identifier: GPL-2.0 OR BSD-2-Clause
/* What skiffctl failures says of a refused ibv_modify_qp() or ibv_create_ah(). */
#include <arpa/inet.h>

#include "support.h"

#define STANDARD_BITS 21

static const char *reasons(int count)
{
	return output_of("skiffctl failures -j | jq -r '.[-%d:][].failure.reason'", count);
}

static const char *refused(struct end *end, struct ibv_qp_attr attr, int mask)
{
	CHECK(ibv_modify_qp(end->qp, &attr, mask));
	return reasons(1);
}

/* Returns an end that is one step short of @state, with the attributes for that step. */
static struct end *short_of(struct end *end, enum ibv_qp_state state, struct ibv_qp_attr *attr,
			    int *mask)
{
	move_to(end, IBV_QPS_RESET);
	if (state > IBV_QPS_INIT)
		raise_to(end, state - 1);
	*mask = transition(end, state, attr);
	return end;
}

static void direct_names(void)
{
	struct end *end = pair(IBV_QPT_RC);
	struct ibv_qp_attr attr;
	int mask;

	short_of(end, IBV_QPS_RTR, &attr, &mask);
	expect_words(refused(end, attr, mask & ~(IBV_QP_MIN_RNR_TIMER | IBV_QP_RQ_PSN)),
		     "; the mask lacks IBV_QP_RQ_PSN, IBV_QP_MIN_RNR_TIMER: Invalid argument\n");
	expect_words(refused(end, attr, mask | IBV_QP_SQ_PSN),
		     "(QP %u, INIT to RTR, mask %#x); this change does not allow IBV_QP_SQ_PSN:",
		     end->qp->qp_num, mask | IBV_QP_SQ_PSN);
	expect_words(output_of("skiffctl failures | tail -3"), " QP %u\n  owner    user 0, process",
		     end->qp->qp_num);
	attr.max_dest_rd_atomic = 255;
	expect_words(refused(end, attr, mask),
		     "max_dest_rd_atomic is 255, and must be from 0 to %d:",
		     near.limits.max_qp_rd_atom);
	attr.qp_state = IBV_QPS_RTS;
	expect_words(refused(end, attr, mask), "a QP cannot go from INIT to RTS");
	short_of(end, IBV_QPS_INIT, &attr, &mask);
	attr.port_num = 0;
	expect_words(refused(end, attr, mask), "port_num is 0, and must be 1:");
}

/* libibverbs still takes the QP to be in RTS. */
static void direct_failed_meanwhile(void)
{
	struct end *end = pair(IBV_QPT_RC);
	struct request bad = sized(end, IBV_WR_SEND, 8);

	bad.sge.lkey++;
	post(end, &bad, 1);
	expect_send(end, bad.wr.wr_id, IBV_WC_LOC_PROT_ERR);
	expect_words(refused(end, (struct ibv_qp_attr){ .qp_state = IBV_QPS_SQD }, IBV_QP_STATE),
		     "a QP cannot go from ERR to SQD");
}

static void paths(void)
{
	struct end *end = pair(IBV_QPT_RC);
	struct ibv_qp_attr good, attr;
	int mask;

	short_of(end, IBV_QPS_RTR, &good, &mask);
	attr = good;
	attr.ah_attr.is_global = 0;
	expect_words(refused(end, attr, mask), "; RoCE needs a GID index");
	CHECK_REFUSED(ibv_create_ah(near.pd, &attr.ah_attr), EINVAL);
	expect_words(reasons(1), "); RoCE needs a GID index");
	expect_words(reasons(1), "create_ah(");
	attr = good;
	attr.ah_attr.grh.sgid_index = 99;
	expect_words(refused(end, attr, mask), "the port has no GID 99");
	attr = good;
	attr.ah_attr.grh.dgid = (union ibv_gid){};
	expect_words(refused(end, attr, mask), "grh.dgid, the peer's GID, is not set");
	inet_pton(AF_INET6, "2001:db8::2", &attr.ah_attr.grh.dgid);
	expect_words(refused(end, attr, mask), "2001:db8::2 must be unicast addresses of one IP");
}

static void wire_absent_peer(void)
{
	struct end *end = pair(IBV_QPT_RC);
	struct ibv_qp_attr attr;
	int mask;

	short_of(end, IBV_QPS_RTR, &attr, &mask);
	attr.ah_attr.grh.dgid.raw[15] = 99;
	expect_words(refused(end, attr, mask), "192.0.2.99 has no route from GID");
}

/*
 * The provider's table must agree with the kernel's. Each bit is flipped in a legal mask, alone and
 * then beside one that is never allowed, which shows what is said of a bit that the kernel takes.
 */
static void flip_each_bit(struct end *end, enum ibv_qp_state state)
{
	bool taken[STANDARD_BITS];
	int count = 0, mask;
	const char *line;

	for (int bit = 1; bit < STANDARD_BITS; bit++) {
		struct ibv_qp_attr attr;

		short_of(end, state, &attr, &mask);
		attr.cur_qp_state = state - 1;
		attr.port_num = PORT;
		CHECK(ibv_modify_qp(end->qp, &attr, (mask ^ BIT(bit)) | IBV_QP_CAP));
		taken[bit] = !ibv_modify_qp(end->qp, &attr, mask ^ BIT(bit));
		count += 1 + !taken[bit];
	}
	line = reasons(count);
	for (int bit = 1; bit < STANDARD_BITS; bit++) {
		step("type %d to state %d, bit %d", end->qp->qp_type, state, bit);
		if (taken[bit])
			expect_words(text_of("%.*s", (int)strcspn(line, "\n"), line),
				     "); this change does not allow IBV_QP_CAP:");
		line = strchr(line, '\n') + 1;
		if (taken[bit])
			continue;
		expect_words(text_of("%.*s", (int)strcspn(line, "\n"), line), "%s IBV_QP_",
			     mask & BIT(bit) ? "the mask lacks" : "");
		line = strchr(line, '\n') + 1;
	}
}

static void direct_every_attribute(void)
{
	struct end *xrc = xrc_pair_in(new_xrcd(&far, -1));
	struct end *ends[] = { pair(IBV_QPT_RC), pair(IBV_QPT_UC), pair(IBV_QPT_UD), xrc,
			       xrc->peer };

	for (int i = 0; i < COUNT_OF(ends); i++)
		for (int state = IBV_QPS_INIT; state <= IBV_QPS_RTS; state++)
			flip_each_bit(ends[i], state);
}

static const struct test_case cases[] = {
	CASE(direct_names, CLASSIC),
	CASE(direct_failed_meanwhile, CLASSIC),
	CASE(paths, CLASSIC),
	CASE(wire_absent_peer, CLASSIC),
	CASE(direct_every_attribute, CLASSIC),
};

TOPIC(refusals, cases)
