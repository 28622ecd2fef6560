// SPDX-License-Identifier: GPL-2.0 OR BSD-2-Clause
/* FLUSH, through the ring, as libibverbs before 45 cannot post it. */
#include <sys/utsname.h>

#include "support.h"

#define ACCESS_FLUSH_GLOBAL BIT(8)
#define ACCESS_FLUSH_PERSISTENT BIT(9)
#define DEVICE_FLUSH_GLOBAL (1ULL << 38)
#define DEVICE_FLUSH_PERSISTENT (1ULL << 39)
#define WC_FLUSH 8
#define REGION_BYTES 5000

enum placement {
	GLOBAL = 1,
	PERSISTENT = 2,
};

enum selectivity {
	RANGE,
	WHOLE_REGION,
};

static bool kernel_has_flush(void)
{
	struct utsname system;

	CHECK_OK(uname(&system));
	return strverscmp(system.release, "6.2") >= 0;
}

static struct forgery flush_of(struct slice range, int placement, enum selectivity selectivity)
{
	struct forgery entry = { .wqe = { .wr_id = new_id(), .opcode = SKIFF_WR_FLUSH } };

	entry.wqe.flags = SKIFF_WR_SIGNALED;
	entry.wqe.remote.addr = address_of(range);
	entry.wqe.remote.rkey = range.buffer->mr->rkey;
	entry.wqe.remote.flush.length = range.length;
	entry.wqe.remote.flush.placement = placement;
	entry.wqe.remote.flush.selectivity = selectivity;
	return entry;
}

static void expect_flushed(struct end *end, struct forgery entry)
{
	post_entry(end, &entry);
	CHECK_EQUAL(expect_send(end, entry.wqe.wr_id, IBV_WC_SUCCESS).opcode, WC_FLUSH);
}

static void expect_refusal(struct end *end, struct forgery entry, enum ibv_wc_status status)
{
	post_entry(end, &entry);
	expect_send(end, entry.wqe.wr_id, status);
	if (status == IBV_WC_REM_ACCESS_ERR)
		expect_event(&far, IBV_EVENT_QP_ACCESS_ERR, end->peer->qp);
	if (status == IBV_WC_REM_INV_REQ_ERR)
		expect_event(&far, IBV_EVENT_QP_REQ_ERR, end->peer->qp);
	expect_state(end, IBV_QPS_ERR);
	reconnect(end);
}

static void expect_access_refused(int access)
{
	uint8_t *bytes = bytes_of(unregistered(8, 0));

	CHECK(!ibv_reg_mr_iova2(far.pd, bytes, 8, (uintptr_t)bytes, FULL_ACCESS | access));
	CHECK(errno == EINVAL || errno == EOPNOTSUPP);
}

static void check_allowed_region(struct end *end)
{
	struct slice region = memory_in(far.pd, REGION_BYTES, FULL_ACCESS | ACCESS_FLUSH_GLOBAL);
	struct request write = request(end, IBV_WR_RDMA_WRITE, memory(&near, REGION_BYTES), region);
	struct forgery past_end = flush_of(region, GLOBAL, RANGE);

	write.wr.send_flags = 0;
	post(end, &write, 1);
	expect_flushed(end, flush_of(region, GLOBAL, RANGE));
	model_effect(&write);
	check_memory(region);
	expect_flushed(end, flush_of(part(region, 100, 1), GLOBAL, RANGE));

	past_end.wqe.remote.addr++;
	expect_refusal(end, past_end, IBV_WC_REM_ACCESS_ERR);
	past_end.wqe.remote.flush.selectivity = WHOLE_REGION;
	expect_flushed(end, past_end);
	expect_refusal(end, flush_of(region, PERSISTENT, RANGE), IBV_WC_REM_ACCESS_ERR);
}

static void works_where_the_kernel_has_it(void)
{
	struct ibv_device_attr_ex attr;

	CHECK_OK(ibv_query_device_ex(far.context, NULL, &attr));
	CHECK_EQUAL(!!(attr.device_cap_flags_ex & DEVICE_FLUSH_GLOBAL), kernel_has_flush());
	CHECK(!(attr.device_cap_flags_ex & DEVICE_FLUSH_PERSISTENT));
	expect_access_refused(ACCESS_FLUSH_PERSISTENT);
	if (kernel_has_flush())
		check_allowed_region(pair(IBV_QPT_RC));
	else
		expect_access_refused(ACCESS_FLUSH_GLOBAL);
}

static void refused(void)
{
	struct end *end = pair(IBV_QPT_RC);
	struct slice plain = memory(&far, REGION_BYTES);

	expect_refusal(end, flush_of(plain, GLOBAL, RANGE), IBV_WC_REM_ACCESS_ERR);
	expect_refusal(end, flush_of(plain, GLOBAL, WHOLE_REGION), IBV_WC_REM_ACCESS_ERR);
	expect_refusal(end, flush_of(plain, 0, RANGE), IBV_WC_REM_INV_REQ_ERR);
	expect_refusal(end, flush_of(plain, 0x11, RANGE), IBV_WC_LOC_QP_OP_ERR);
	expect_refusal(end, flush_of(plain, GLOBAL, 4), IBV_WC_LOC_QP_OP_ERR);
	exchange(end, IBV_WR_SEND, 8);
}

static const struct test_case cases[] = {
	CASE(works_where_the_kernel_has_it, CLASSIC),
	CASE(refused, CLASSIC),
};

TOPIC(flush, cases)
