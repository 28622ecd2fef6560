// SPDX-License-Identifier: GPL-2.0 OR BSD-2-Clause
/* The completion counters of rdma-core 65, as its manual pages describe them. */
#include "harness/harness.h"

#define OP(name) IBV_QP_ATTACH_COMP_CNTR_OP_##name
#define OP_COUNT 6
#define ALL_OPS (BIT(OP_COUNT) - 1)
#define MESSAGE_BYTES 5000

static void destroy_counter(void *counter)
{
	CHECK_OK(ibv_destroy_comp_cntr(counter));
}

/* A counter must be older than its QPs, which the harness then destroys first. */
static struct ibv_comp_cntr *counter_of(struct side *side, enum ibv_comp_cntr_type type)
{
	struct ibv_comp_cntr_init_attr attr = { .type = type };

	return own(MUST(ibv_create_comp_cntr(side->context, &attr)), NULL, destroy_counter);
}

static struct ibv_comp_cntr *new_counter(struct side *side)
{
	return counter_of(side, IBV_COMP_CNTR_TYPE_WRS);
}

static int try_attach(struct end *end, struct ibv_comp_cntr *counter, uint32_t ops)
{
	struct ibv_qp_attach_comp_cntr_attr attr = { .op_mask = ops };

	return ibv_qp_attach_comp_cntr(end->qp, counter, &attr);
}

static struct end *counted_end(struct side *side, enum ibv_qp_type type,
			       struct ibv_comp_cntr *counter, uint32_t ops)
{
	struct end *end = new_end(side, defaults(type));

	CHECK_OK(try_attach(end, counter, ops));
	return end;
}

static struct end *counted_pair(struct ibv_comp_cntr *counter, uint32_t ops)
{
	return join(counted_end(&near, IBV_QPT_RC, counter, ops),
		    new_end(&far, defaults(IBV_QPT_RC)));
}

static uint64_t successes_of(struct ibv_comp_cntr *counter)
{
	uint64_t value = 0xbad;

	CHECK_OK(ibv_read_comp_cntr(counter, &value));
	return value;
}

static uint64_t errors_of(struct ibv_comp_cntr *counter)
{
	uint64_t value = 0xbad;

	CHECK_OK(ibv_read_err_comp_cntr(counter, &value));
	return value;
}

/* A count may be seen late. */
static void expect_counts(struct ibv_comp_cntr *counter, uint64_t successes, uint64_t errors)
{
	WAIT_UNTIL(successes_of(counter) == successes);
	WAIT_UNTIL(errors_of(counter) == errors);
}

static struct ibv_comp_cntr_caps capabilities(void)
{
	struct ibv_comp_cntr_caps caps = {};

	CHECK_OK(ibv_query_comp_cntr_caps(near.context, &caps));
	return caps;
}

static void advertised(void)
{
	struct ibv_comp_cntr_caps caps = capabilities();

	CHECK(caps.max_value == UINT64_MAX);
	CHECK(caps.max_counters > 0);
	CHECK_EQUAL(caps.supported_qp_attach_ops, ALL_OPS);
}

static void set_and_increment(void)
{
	struct ibv_comp_cntr *counter = new_counter(&near), *other = new_counter(&near);

	CHECK(counter->context == near.context);
	CHECK(counter->handle != other->handle);
	expect_counts(counter, 0, 0);
	CHECK_OK(ibv_set_comp_cntr(counter, 1ULL << 40));
	expect_counts(counter, 1ULL << 40, 0);
	CHECK_OK(ibv_set_err_comp_cntr(counter, 1ULL << 50));
	expect_counts(counter, 1ULL << 40, 1ULL << 50);
	CHECK_OK(ibv_inc_comp_cntr(counter, 1ULL << 33));
	CHECK_OK(ibv_inc_err_comp_cntr(counter, 1ULL << 34));
	expect_counts(counter, (1ULL << 40) + (1ULL << 33), (1ULL << 50) + (1ULL << 34));
	CHECK_OK(ibv_set_comp_cntr(counter, 3));
	CHECK_OK(ibv_set_err_comp_cntr(counter, 4));
	expect_counts(counter, 3, 4);
	expect_counts(other, 0, 0);

	release(counter);
	expect_counts(new_counter(&near), 0, 0);
}

static void wraps_to_zero(void)
{
	struct ibv_comp_cntr *counter = new_counter(&near);
	uint64_t most = capabilities().max_value;

	CHECK_OK(ibv_set_comp_cntr(counter, most));
	CHECK_OK(ibv_set_err_comp_cntr(counter, most));
	expect_counts(counter, most, most);
	CHECK_OK(ibv_inc_comp_cntr(counter, 1));
	CHECK_OK(ibv_inc_err_comp_cntr(counter, 1));
	expect_counts(counter, 0, 0);

	CHECK_OK(ibv_set_comp_cntr(counter, most));
	exchange(counted_pair(counter, OP(SEND)), IBV_WR_SEND, 8);
	expect_counts(counter, 0, 0);
}

static void bad_attributes(void)
{
	struct ibv_comp_cntr_init_attr mask = { .comp_mask = BIT(31) }, flags = { .flags = 1 };
	struct ibv_comp_cntr_init_attr type = { .type = IBV_COMP_CNTR_TYPE_BYTES + 1 };

	CHECK_REFUSED(ibv_create_comp_cntr(near.context, &mask), EINVAL);
	CHECK_REFUSED(ibv_create_comp_cntr(near.context, &flags), EINVAL);
	CHECK_REFUSED(ibv_create_comp_cntr(near.context, &type), EINVAL);
}

static void as_many_as_advertised(void)
{
	struct ibv_comp_cntr_init_attr attr = {};
	struct ibv_comp_cntr *last = NULL;

	for (uint32_t left = capabilities().max_counters; left; left--)
		last = new_counter(&near);
	CHECK_REFUSED(ibv_create_comp_cntr(near.context, &attr), ENOMEM);
	release(last);
	new_counter(&near);
}

static void bad_attachments(void)
{
	struct ibv_qp_attach_comp_cntr_attr mask = { .comp_mask = BIT(31), .op_mask = OP(SEND) };
	struct ibv_comp_cntr *counter = new_counter(&near), *foreign = new_counter(&far);
	struct end *end = new_end(&near, defaults(IBV_QPT_RC));

	CHECK_EQUAL(ibv_qp_attach_comp_cntr(end->qp, counter, &mask), EINVAL);
	CHECK_EQUAL(try_attach(end, counter, 0), EINVAL);
	CHECK_EQUAL(try_attach(end, foreign, OP(SEND)), EINVAL);
	for (int bit = OP_COUNT; bit < 32; bit++) {
		step("bit %d", bit);
		CHECK_EQUAL(try_attach(end, counter, OP(SEND) | BIT(bit)), ENOTSUP);
	}
	/* None of them took hold of the counter or of the operation. */
	release(counter);
	CHECK_OK(try_attach(end, counter = new_counter(&near), ALL_OPS));
	release(end->qp);
}

static void only_in_reset_or_init(void)
{
	struct ibv_comp_cntr *counter = new_counter(&near);
	struct end *end = counted_end(&near, IBV_QPT_RC, counter, OP(SEND));
	const enum ibv_qp_state later[] = { IBV_QPS_RTR, IBV_QPS_RTS, IBV_QPS_SQD, IBV_QPS_ERR };

	introduce(end, new_end(&far, defaults(IBV_QPT_RC)));
	move_to(end, IBV_QPS_INIT);
	CHECK_OK(try_attach(end, counter, OP(RECV)));
	for (int i = 0; i < COUNT_OF(later); i++) {
		step("state %d", later[i]);
		move_to(end, later[i]);
		CHECK_EQUAL(try_attach(end, counter, OP(RDMA_READ)), EINVAL);
	}
	move_to(end, IBV_QPS_RESET);
	CHECK_OK(try_attach(end, counter, OP(RDMA_READ)));
	CHECK_EQUAL(try_attach(end, counter, OP(SEND)), EBUSY);
}

static void masks_must_not_overlap(void)
{
	struct ibv_comp_cntr *first = new_counter(&near), *second = new_counter(&near);
	struct end *end = counted_end(&near, IBV_QPT_RC, first, OP(RECV) | OP(RDMA_WRITE));

	CHECK_EQUAL(try_attach(end, first, OP(RECV)), EBUSY);
	CHECK_EQUAL(try_attach(end, second, OP(SEND) | OP(RDMA_WRITE)), EBUSY);
	CHECK_OK(try_attach(end, second, OP(SEND)));
	join(end, new_end(&far, defaults(IBV_QPT_RC)));
	exchange(end, IBV_WR_RDMA_WRITE, 8);
	exchange(end, IBV_WR_RDMA_WRITE, 8);
	exchange(end, IBV_WR_SEND, 8);
	expect_counts(first, 2, 0);
	expect_counts(second, 1, 0);
}

static void sums_qps_and_outlives_them(void)
{
	struct ibv_comp_cntr *counter = new_counter(&near);
	struct end *one = counted_pair(counter, OP(SEND)), *other = counted_pair(counter, ALL_OPS);

	exchange(one, IBV_WR_SEND, 8);
	exchange(other, IBV_WR_RDMA_READ, 8);
	expect_counts(counter, 2, 0);
	CHECK_EQUAL(ibv_destroy_comp_cntr(counter), EBUSY);
	release(one->qp);
	CHECK_EQUAL(ibv_destroy_comp_cntr(counter), EBUSY);
	exchange(other, IBV_WR_SEND, 8);
	release(other->qp);
	expect_counts(counter, 3, 0);
	release(counter);
}

/* Each of both ends' operations has its own counter, and only the two that are named may move. */
static void check_counted(enum ibv_wr_opcode opcode, enum ibv_comp_cntr_type type, uint64_t amount)
{
	static const uint32_t moves[][2] = {
		[IBV_WR_SEND] = { OP(SEND), OP(RECV) },
		[IBV_WR_SEND_WITH_IMM] = { OP(SEND), OP(RECV) },
		[IBV_WR_RDMA_WRITE] = { OP(RDMA_WRITE), OP(REMOTE_RDMA_WRITE) },
		[IBV_WR_RDMA_READ] = { OP(RDMA_READ), OP(REMOTE_RDMA_READ) },
	};
	struct side *sides[] = { &near, &far };
	struct ibv_comp_cntr *counters[2][OP_COUNT];
	struct end *ends[2];

	for (int i = 0; i < 2; i++) {
		for (int op = 0; op < OP_COUNT; op++)
			counters[i][op] = counter_of(sides[i], type);
		ends[i] = new_end(sides[i], defaults(IBV_QPT_RC));
		for (int op = 0; op < OP_COUNT; op++)
			CHECK_OK(try_attach(ends[i], counters[i][op], BIT(op)));
	}
	join(ends[0], ends[1]);
	run(ends[0], many(ends[0], opcode, MESSAGE_BYTES, 3), 3);
	linger();
	for (int i = 0; i < 2; i++) {
		for (int op = 0; op < OP_COUNT; op++) {
			step("end %d, operation %#x", i, BIT(op));
			expect_counts(counters[i][op], moves[opcode][i] == BIT(op) ? 3 * amount : 0,
				      0);
		}
	}
}

static void counts_requests(enum ibv_wr_opcode opcode)
{
	check_counted(opcode, IBV_COMP_CNTR_TYPE_WRS, 1);
}

static void counts_bytes(enum ibv_wr_opcode opcode)
{
	check_counted(opcode, IBV_COMP_CNTR_TYPE_BYTES, MESSAGE_BYTES);
}

static void unreliable_qps(void)
{
	struct ibv_comp_cntr *sent = new_counter(&near), *received = new_counter(&far);
	const enum ibv_qp_type types[] = { IBV_QPT_UC, IBV_QPT_UD };

	for (int i = 0; i < COUNT_OF(types); i++) {
		exchange(join(counted_end(&near, types[i], sent, OP(SEND)),
			      counted_end(&far, types[i], received, OP(RECV))),
			 IBV_WR_SEND, 100);
		expect_counts(sent, i + 1, 0);
		expect_counts(received, i + 1, 0);
	}
}

static void without_completions(void)
{
	struct ibv_comp_cntr *counter = new_counter(&near);
	struct end *end = counted_pair(counter, OP(RDMA_WRITE));
	struct request write = sized(end, IBV_WR_RDMA_WRITE, MESSAGE_BYTES);

	write.wr.send_flags = 0;
	post(end, &write, 1);
	expect_counts(counter, 1, 0);
	model_effect(&write);
	check_memory(write.remote);
}

static void counts_errors(void)
{
	struct ibv_comp_cntr *writes = new_counter(&near), *receives = new_counter(&near);
	struct end *end = counted_end(&near, IBV_QPT_RC, writes, OP(RDMA_WRITE));
	struct request bad;
	uint64_t id;

	CHECK_OK(try_attach(end, receives, OP(RECV)));
	join(end, new_end(&far, defaults(IBV_QPT_RC)));
	id = receive(end, memory(&near, 8));
	exchange(end, IBV_WR_RDMA_WRITE, 8);
	bad = request(end, IBV_WR_RDMA_WRITE, memory(&near, 8),
		      memory_in(far.pd, 8, IBV_ACCESS_LOCAL_WRITE));
	post(end, &bad, 1);
	expect_send(end, bad.wr.wr_id, IBV_WC_REM_ACCESS_ERR);
	expect_receive(end, id, IBV_WC_WR_FLUSH_ERR);
	expect_event(&far, IBV_EVENT_QP_ACCESS_ERR, end->peer->qp);
	expect_counts(writes, 1, 1);
	expect_counts(receives, 0, 1);
}

static const struct test_case cases[] = {
	CASE(advertised, CLASSIC),
	CASE(set_and_increment, CLASSIC),
	CASE(wraps_to_zero, CLASSIC),
	CASE(bad_attributes, CLASSIC),
	CASE(as_many_as_advertised, CLASSIC),
	CASE(bad_attachments, CLASSIC),
	CASE(only_in_reset_or_init, CLASSIC),
	CASE(masks_must_not_overlap, CLASSIC),
	CASE(sums_qps_and_outlives_them, 0),
	EACH(counts_requests, PLAIN_COPIES | SENDS, 0),
	EACH(counts_bytes, PLAIN_COPIES, CLASSIC),
	CASE(unreliable_qps, CLASSIC),
	CASE(without_completions, 0),
	CASE(counts_errors, CLASSIC),
};

TOPIC(comp_cntr, cases)
