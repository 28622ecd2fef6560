// SPDX-License-Identifier: GPL-2.0 OR BSD-2-Clause
/*
 * Whether the device has each extension that a program can ask for. The topic "with" is for the
 * default build, and "without" for the core alone. Both make the same calls, so a refusal that
 * comes from a mistake in a call fails the first.
 */
#include <fcntl.h>

#include "../toolkit/fixture.h"

/* The RDMA core has its own error for a method that no driver has declared. */
static void check_answer(const char *call, int error, bool present)
{
	step("calling %s", call);
	if (present)
		CHECK_EQUAL(error, 0);
	else if (error != EPROTONOSUPPORT)
		CHECK_EQUAL(error, EOPNOTSUPP);
}

static int error_of(const void *made)
{
	return made ? 0 : errno;
}

static struct ibv_device_attr_ex abilities(void)
{
	struct ibv_device_attr_ex attr;

	CHECK_OK(ibv_query_device_ex(near.context, NULL, &attr));
	return attr;
}

static void typed_atomics(bool present)
{
	struct end *end = new_end(&near, defaults(IBV_QPT_RC));
	struct skiffdv_atomic_attr attr;

	check_answer("skiffdv_query_atomic",
		     skiffdv_query_atomic(near.context, SKIFFDV_ATOMIC_SUM, SKIFFDV_INT32,
					  IBV_MTU_1024, &attr),
		     present);
	check_answer("skiffdv_enable_atomics", skiffdv_enable_atomics(end->qp), present);
	step("with a standard atomic");
	CHECK(near.limits.atomic_cap != IBV_ATOMIC_NONE);
	exchange(join(end, new_end(&far, defaults(IBV_QPT_RC))), IBV_WR_ATOMIC_FETCH_AND_ADD, 8);
}

/* A trigger needs a counter, so there is no other way to ask for one. */
static void counters(bool present)
{
	struct skiffdv_cntr *cntr = skiffdv_create_cntr(near.context, 0), *target;

	check_answer("skiffdv_create_cntr", error_of(cntr), present);
	if (!cntr)
		return;
	own_cntr(cntr);
	target = new_cntr(&near);
	update_at(target, SKIFFDV_CNTR_ADD, 5, cntr, 1);
	count_up(cntr, 1);
	expect_counts(target, 5, 0);
}

static void jobs(bool present)
{
	struct skiffdv_job job;
	int error = skiffdv_query_job(near.context, &job, sizeof(job));

	/* A device that knows jobs says that this process is in none. */
	check_answer("skiffdv_query_job", error == ENOENT ? 0 : error, present);
}

static void deregister(void *mr)
{
	CHECK_OK(ibv_dereg_mr(mr));
}

static struct ibv_mr *try_on_demand(void *start, size_t length)
{
	struct ibv_mr *mr =
		ibv_reg_mr(near.pd, start, length, IBV_ACCESS_LOCAL_WRITE | IBV_ACCESS_ON_DEMAND);

	return mr ? own(mr, NULL, deregister) : NULL;
}

static void paging(bool present)
{
	struct ibv_device_attr_ex attr = abilities();
	struct slice slice = memory(&near, 64);
	struct ibv_sge sge = sge_of(slice);
	struct ibv_mr *mr;

	CHECK_EQUAL(!!attr.odp_caps.general_caps, present);
	CHECK_EQUAL(!!attr.odp_caps.per_transport_caps.rc_odp_caps, present);
	CHECK_EQUAL(!!attr.odp_caps.per_transport_caps.uc_odp_caps, present);
	CHECK_EQUAL(!!attr.odp_caps.per_transport_caps.ud_odp_caps, present);
	CHECK_EQUAL(!!attr.xrc_odp_caps, present);
	check_answer("ibv_reg_mr for all memory", error_of(try_on_demand(NULL, SIZE_MAX)), present);
	mr = try_on_demand(bytes_of(slice), slice.length);
	check_answer("ibv_reg_mr", error_of(mr), present);
	if (mr)
		sge.lkey = mr->lkey;
	check_answer("ibv_advise_mr",
		     ibv_advise_mr(near.pd, IBV_ADVISE_MR_ADVICE_PREFETCH, IBV_ADVISE_MR_FLAG_FLUSH,
				   &sge, 1),
		     present);
}

static void tags(bool present)
{
	struct ibv_tm_caps caps = abilities().tm_caps;
	struct ibv_cq *cq = new_cq(&near, 8, NULL);

	CHECK_EQUAL(!!caps.max_num_tags, present);
	CHECK_EQUAL(!!caps.max_ops, present);
	CHECK_EQUAL(!!caps.max_sge, present);
	CHECK_EQUAL(!!caps.max_rndv_hdr_size, present);
	CHECK_EQUAL(!!caps.flags, present);
	check_answer("ibv_create_srq_ex", error_of(try_create_tag_srq(&near, cq, 4)), present);
}

static void xrc(bool present)
{
	struct ibv_xrcd_init_attr domain = {
		.comp_mask = IBV_XRCD_INIT_ATTR_FD | IBV_XRCD_INIT_ATTR_OFLAGS,
		.fd = -1,
		.oflags = O_CREAT,
	};
	struct setup setup = defaults(IBV_QPT_XRC_SEND);
	struct ibv_xrcd *xrcd;

	CHECK_EQUAL(!!(near.limits.device_cap_flags & IBV_DEVICE_XRC), present);
	xrcd = ibv_open_xrcd(near.context, &domain);
	check_answer("ibv_open_xrcd", error_of(xrcd), present);
	if (xrcd)
		CHECK_OK(ibv_close_xrcd(xrcd));
	check_answer("ibv_create_qp_ex", error_of(try_create_qp(&near, &setup)), present);
}

/* The provider would not write this entry, but the ring is the program's own. */
static void forged_typed_atomic(void)
{
	struct end *end = pair(IBV_QPT_RC);
	struct request add = sized(end, IBV_WR_ATOMIC_FETCH_AND_ADD, 8);
	struct forgery bad = entry_for(&add);

	bad.wqe.opcode = SKIFF_WR_TYPED_ATOMIC;
	post_entry(end, &bad);
	expect_send(end, bad.wqe.wr_id, IBV_WC_LOC_QP_OP_ERR);
	expect_state(end, IBV_QPS_ERR);
}

#define BOTH_WAYS(probe)                  \
	static void with_##probe(void)    \
	{                                 \
		probe(true);              \
	}                                 \
	static void without_##probe(void) \
	{                                 \
		probe(false);             \
	}

BOTH_WAYS(typed_atomics)
BOTH_WAYS(counters)
BOTH_WAYS(jobs)
BOTH_WAYS(paging)
BOTH_WAYS(tags)
BOTH_WAYS(xrc)

static const struct test_case default_cases[] = {
	{ .name = "typed_atomics", .traits = CLASSIC, .run = with_typed_atomics },
	{ .name = "counters", .traits = CLASSIC, .run = with_counters },
	{ .name = "jobs", .traits = CLASSIC, .run = with_jobs },
	{ .name = "paging", .traits = CLASSIC, .run = with_paging },
	{ .name = "tags", .traits = CLASSIC, .run = with_tags },
	{ .name = "xrc", .traits = CLASSIC, .run = with_xrc },
};

static const struct test_case core_cases[] = {
	{ .name = "typed_atomics", .traits = CLASSIC, .run = without_typed_atomics },
	{ .name = "counters", .traits = CLASSIC, .run = without_counters },
	{ .name = "jobs", .traits = CLASSIC, .run = without_jobs },
	{ .name = "paging", .traits = CLASSIC, .run = without_paging },
	{ .name = "tags", .traits = CLASSIC, .run = without_tags },
	{ .name = "xrc", .traits = CLASSIC, .run = without_xrc },
	CASE(forged_typed_atomic, CLASSIC),
};

TOPIC(with, default_cases)
TOPIC(without, core_cases)
