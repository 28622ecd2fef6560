// SPDX-License-Identifier: GPL-2.0 OR BSD-2-Clause
/* ibv_wr_flush(), which came with rdma-core 45. */
#include <sys/utsname.h>

#include "harness/harness.h"

#define REGION_BYTES 5000

static bool kernel_has_flush(void)
{
	struct utsname system;

	CHECK_OK(uname(&system));
	return strverscmp(system.release, "6.2") >= 0;
}

static struct end *flushing_end(void)
{
	struct setup setup = defaults(IBV_QPT_RC);

	setup.send_ops = IBV_QP_EX_WITH_FLUSH;
	return pair_with(setup);
}

static struct slice flushable_memory(void)
{
	if (!kernel_has_flush())
		skip("an MR can allow FLUSH from Linux 6.2");
	return memory_in(far.pd, REGION_BYTES, FULL_ACCESS | IBV_ACCESS_FLUSH_GLOBAL);
}

static int try_flush(struct end *end, uint64_t id, struct slice range, int placement, int level)
{
	struct ibv_qp_ex *qp = MUST(ibv_qp_to_qp_ex(end->qp));

	ibv_wr_start(qp);
	qp->wr_id = id;
	qp->wr_flags = IBV_SEND_SIGNALED;
	ibv_wr_flush(qp, range.buffer->mr->rkey, address_of(range), range.length, placement, level);
	return ibv_wr_complete(qp);
}

static void expect_flushed(struct end *end, struct slice range, int level)
{
	uint64_t id = new_id();

	CHECK_OK(try_flush(end, id, range, IBV_FLUSH_GLOBAL, level));
	CHECK_EQUAL(expect_send(end, id, IBV_WC_SUCCESS).opcode, IBV_WC_FLUSH);
}

static void expect_forbidden(struct slice range, int placement)
{
	struct end *end = flushing_end();
	uint64_t id = new_id();

	CHECK_OK(try_flush(end, id, range, placement, IBV_FLUSH_RANGE));
	expect_send(end, id, IBV_WC_REM_ACCESS_ERR);
	expect_event(&far, IBV_EVENT_QP_ACCESS_ERR, end->peer->qp);
	expect_state(end, IBV_QPS_ERR);
}

static void follows_a_write(void)
{
	struct slice region = flushable_memory();
	struct end *end = flushing_end();
	struct request write = request(end, IBV_WR_RDMA_WRITE, memory(&near, REGION_BYTES), region);

	write.wr.send_flags = 0;
	post(end, &write, 1);
	expect_flushed(end, region, IBV_FLUSH_RANGE);
	model_effect(&write);
	check_memory(region);
}

/* Only the whole-region level ignores the range, so each argument must arrive in its place. */
static void range_and_level(void)
{
	struct slice region = flushable_memory(), longer = region, later = region;
	struct end *end = flushing_end();

	longer.length++;
	later.offset++;
	expect_flushed(end, part(region, REGION_BYTES - 1, 1), IBV_FLUSH_RANGE);
	expect_flushed(end, longer, IBV_FLUSH_MR);
	expect_forbidden(longer, IBV_FLUSH_GLOBAL);
	expect_forbidden(later, IBV_FLUSH_GLOBAL);
}

static void placement(void)
{
	expect_forbidden(flushable_memory(), IBV_FLUSH_PERSISTENT);
}

static void missing_right(void)
{
	expect_forbidden(memory(&far, REGION_BYTES), IBV_FLUSH_GLOBAL);
}

static void length_over_32_bits(void)
{
	struct slice range = memory(&far, REGION_BYTES);
	struct end *end = flushing_end();

	range.length = 1ULL << 32;
	CHECK_EQUAL(try_flush(end, new_id(), range, IBV_FLUSH_GLOBAL, IBV_FLUSH_RANGE), EINVAL);
	exchange(end, IBV_WR_SEND, 8);
}

static void only_on_rc(void)
{
	struct setup connected = defaults(IBV_QPT_UC), datagram = defaults(IBV_QPT_UD);

	connected.send_ops = datagram.send_ops = IBV_QP_EX_WITH_FLUSH;
	CHECK_REFUSED(try_create_qp(&near, &connected), EOPNOTSUPP);
	CHECK_REFUSED(try_create_qp(&near, &datagram), EOPNOTSUPP);
}

static const struct test_case cases[] = {
	CASE(follows_a_write, EXTENDED),     CASE(range_and_level, EXTENDED),
	CASE(placement, EXTENDED),	     CASE(missing_right, EXTENDED),
	CASE(length_over_32_bits, EXTENDED), CASE(only_on_rc, EXTENDED),
};

TOPIC(wr_flush, cases)
