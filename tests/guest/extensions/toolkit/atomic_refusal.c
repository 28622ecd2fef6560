// SPDX-License-Identifier: GPL-2.0 OR BSD-2-Clause
/* Typed atomics that must fail. The harness finds any byte that one of them changes. */
#include "atomic.h"

static struct typed sum_into(struct slice target)
{
	return typed_request(SKIFFDV_ATOMIC_SUM, SKIFFDV_DOUBLE, target,
			     memory(&near, target.length), memory(&near, target.length));
}

static struct typed small_sum(void)
{
	return sum_into(memory(&far, 2 * sizeof(double)));
}

#define CHECK_SPOILED(end, good, change, error)               \
	do {                                                  \
		struct typed bad = (good);                    \
		bad.change;                                   \
		CHECK_EQUAL(try_post_typed(end, bad), error); \
	} while (0)

static void bad_post_loses_nothing(void)
{
	struct end *end = typed_pair(defaults(IBV_QPT_RC), true);
	struct typed good = small_sum(), read = good;

	CHECK_SPOILED(end, good, wr.op = ATOMIC_OPS, EOPNOTSUPP);
	CHECK_SPOILED(end, good, wr.op = SKIFFDV_ATOMIC_BOR, EOPNOTSUPP);
	CHECK_SPOILED(end, good, wr.type = ATOMIC_TYPES, EOPNOTSUPP);
	CHECK_SPOILED(end, good, wr.flags = 2, EOPNOTSUPP);
	CHECK_SPOILED(end, good, wr.op = SKIFFDV_ATOMIC_CSWAP, EINVAL);
	CHECK_SPOILED(end, good, wr.count = 0, EINVAL);
	CHECK_SPOILED(end, good, wr.count += 1U << 29, EINVAL);
	CHECK_SPOILED(end, good, wr.num_sge = -1, EINVAL);
	CHECK_SPOILED(end, good, sge.length--, EINVAL);
	CHECK_SPOILED(end, good, wr.remote_addr += 4, EINVAL);
	read.wr.op = SKIFFDV_ATOMIC_READ;
	read.wr.num_sge = 0;
	CHECK_SPOILED(end, read, wr.flags = 0, EINVAL);
	CHECK_EQUAL(try_post_typed(end, sum_into(memory(&far, 512 + 8))), EINVAL);
	exchange(end, IBV_WR_RDMA_WRITE, 8);
}

static void opt_in_comes_first(void)
{
	struct end *end = pair(IBV_QPT_RC);

	CHECK_EQUAL(skiffdv_enable_atomics(end->qp), EINVAL);
	CHECK_EQUAL(try_post_typed(end, small_sum()), EINVAL);
	exchange(end, IBV_WR_RDMA_WRITE, 8);
	CHECK_EQUAL(skiffdv_enable_atomics(new_end(&near, defaults(IBV_QPT_UC))->qp), EINVAL);
	CHECK_EQUAL(skiffdv_enable_atomics(new_end(&near, defaults(IBV_QPT_UD))->qp), EINVAL);
}

static void opt_in_outlasts_reset(void)
{
	struct end *end = typed_pair(defaults(IBV_QPT_RC), true);
	struct slice target = memory(&far, 3), results = memory(&near, 3);

	reconnect(end);
	model_copy(results, target);
	run_typed(end, typed_request(SKIFFDV_ATOMIC_READ, SKIFFDV_INT8, target, results, results),
		  IBV_WC_SUCCESS);
}

static void too_long_for_the_path(void)
{
	struct setup setup = defaults(IBV_QPT_RC);

	setup.mtu = IBV_MTU_256;
	run_typed(typed_pair(setup, true), sum_into(memory(&far, 256 + 8)), IBV_WC_LOC_LEN_ERR);
}

static void expect_refusal(struct end *end, struct typed request, enum ibv_wc_status status)
{
	run_typed(end, request, status);
	expect_event(&far,
		     status == IBV_WC_REM_ACCESS_ERR ? IBV_EVENT_QP_ACCESS_ERR :
						       IBV_EVENT_QP_REQ_ERR,
		     end->peer->qp);
	expect_state(end->peer, IBV_QPS_ERR);
}

static void expect_refusal_at(struct slice target, enum ibv_wc_status status)
{
	expect_refusal(typed_pair(defaults(IBV_QPT_RC), true), sum_into(target), status);
}

static void region_without_atomic_access(void)
{
	expect_refusal_at(memory_in(far.pd, 16, FULL_ACCESS & ~IBV_ACCESS_REMOTE_ATOMIC),
			  IBV_WC_REM_ACCESS_ERR);
}

static void last_element_past_the_end(void)
{
	struct slice target = memory(&far, 16);

	target.offset += sizeof(double);
	expect_refusal_at(target, IBV_WC_REM_ACCESS_ERR);
}

/* The iova is aligned, and the memory behind it is not. */
static void misaligned_behind_a_window(void)
{
	struct end *end = typed_pair(defaults(IBV_QPT_RC), true);
	struct slice target = skewed_memory(&far, 16, 4);
	struct typed request = sum_into(target);
	struct ibv_mw *window = MUST(ibv_alloc_mw(far.pd, IBV_MW_TYPE_2));
	struct ibv_mr *mr =
		MUST(ibv_reg_mr(far.pd, bytes_of(target), 16, FULL_ACCESS | IBV_ACCESS_MW_BIND));
	struct ibv_send_wr *bad, bind = {
		.opcode = IBV_WR_BIND_MW,
		.send_flags = IBV_SEND_SIGNALED,
		.bind_mw = { window,
			     ibv_inc_rkey(window->rkey),
			     { mr, address_of(target), 16,
			       REMOTE_ACCESS | IBV_ACCESS_ZERO_BASED } },
	};

	CHECK_OK(ibv_post_send(end->peer->qp, &bind, &bad));
	expect_send(end->peer, 0, IBV_WC_SUCCESS);
	request.wr.rkey = bind.bind_mw.rkey;
	request.wr.remote_addr = 0;
	expect_refusal(end, request, IBV_WC_REM_INV_REQ_ERR);
	CHECK_OK(ibv_dealloc_mw(window));
	CHECK_OK(ibv_dereg_mr(mr));
}

/* skiff refuses it, and another make ignores it. The WRITE before it asks for no ACK. */
static void peer_without_atomics(void)
{
	struct setup setup = defaults(IBV_QPT_RC);
	struct typed request = small_sum();
	struct request write;
	struct end *end;

	setup.timeout = 0;
	setup.retry_count = 2;
	end = typed_pair(setup, false);
	write = sized(end, IBV_WR_RDMA_WRITE, 8);
	write.wr.send_flags = 0;
	model_effect(&write);
	post(end, &write, 1);
	if (skiffdv_is_supported(far.device)) {
		expect_refusal(end, request, IBV_WC_REM_INV_REQ_ERR);
		return;
	}
	CHECK_EQUAL(skiffdv_enable_atomics(end->peer->qp), EOPNOTSUPP);
	run_typed(end, request, IBV_WC_RETRY_EXC_ERR);
	exchange(pair(IBV_QPT_RC), IBV_WR_RDMA_READ, 8);
}

static const struct test_case cases[] = {
	CASE(bad_post_loses_nothing, CLASSIC),	     CASE(opt_in_comes_first, CLASSIC),
	CASE(opt_in_outlasts_reset, CLASSIC),	     CASE(too_long_for_the_path, CLASSIC),
	CASE(region_without_atomic_access, CLASSIC), CASE(last_element_past_the_end, CLASSIC),
	CASE(misaligned_behind_a_window, CLASSIC),   CASE(peer_without_atomics, CLASSIC),
};

TOPIC(atomic_refusal, cases)
