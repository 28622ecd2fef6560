// SPDX-License-Identifier: GPL-2.0 OR BSD-2-Clause
/* The limits that a device reports are the ones that it enforces. */
#include <sys/mman.h>

#include "../../harness/harness.h"

/* libfabric's rxm asks for this many by default. */
#define LARGE_CQ (256 * KIB)

static void enough_for_clients(void)
{
	const struct ibv_device_attr *limits = &near.limits;

	CHECK(limits->max_cqe >= LARGE_CQ);
	CHECK_EQUAL(limits->atomic_cap, IBV_ATOMIC_HCA);
	CHECK(limits->max_qp_rd_atom > 0 && limits->max_qp_rd_atom <= UINT8_MAX);
	CHECK(limits->max_qp_init_rd_atom > 0 && limits->max_qp_init_rd_atom <= UINT8_MAX);
	CHECK(limits->max_sge >= 6);
	CHECK(limits->max_sge_rd <= 16 && limits->max_sge_rd <= limits->max_sge);
	CHECK(limits->vendor_id);
	CHECK_EQUAL(near.port.state, IBV_PORT_ACTIVE);
	CHECK_EQUAL(near.port.link_layer, IBV_LINK_LAYER_ETHERNET);
	/* Each is one bit of a list, from which clients work out a bandwidth. */
	CHECK_EQUAL(__builtin_popcount(near.port.active_speed), 1);
	CHECK_EQUAL(__builtin_popcount(near.port.active_width), 1);
}

static void cq_size(void)
{
	int entries = near.limits.max_cqe < LARGE_CQ ? near.limits.max_cqe : LARGE_CQ;
	struct setup setup = defaults(IBV_QPT_RC);

	CHECK_REFUSED(try_create_cq(&near, near.limits.max_cqe + 1, NULL, 0), EINVAL);
	CHECK_REFUSED(try_create_cq(&near, 0, NULL, 0), EINVAL);
	CHECK_REFUSED(try_create_cq(&near, -1, NULL, 0), EINVAL);
	setup.send_cq = new_cq(&near, entries, NULL);
	exchange(join(new_end(&near, setup), new_end(&far, defaults(IBV_QPT_RC))), IBV_WR_SEND, 8);
}

static void completion_vectors(void)
{
	int count = near.context->num_comp_vectors;

	MUST(try_create_cq(&near, 1, NULL, count - 1));
	CHECK_REFUSED(try_create_cq(&near, 1, NULL, count), EINVAL);
}

/* @capacity points into @setup. */
static void check_capacity(struct setup *setup, uint32_t *capacity, uint32_t limit)
{
	struct end *end;

	setup->cap = (struct ibv_qp_cap){ 1, 1, 1, 1, 0 };
	*capacity = limit + 1;
	CHECK_REFUSED(try_create_qp(&near, setup), EINVAL);
	*capacity = UINT32_MAX;
	CHECK_REFUSED(try_create_qp(&near, setup), EINVAL);
	*capacity = limit;
	end = join(new_end(&near, *setup), new_end(&far, defaults(IBV_QPT_RC)));
	exchange(end, IBV_WR_SEND, 8);
	exchange(end->peer, IBV_WR_SEND, 8);
	step("asking again for what was granted");
	*setup = end->setup;
	MUST(try_create_qp(&near, setup));
}

static void send_depth(void)
{
	struct setup setup = defaults(IBV_QPT_RC);

	check_capacity(&setup, &setup.cap.max_send_wr, near.limits.max_qp_wr);
}

static void receive_depth(void)
{
	struct setup setup = defaults(IBV_QPT_RC);

	check_capacity(&setup, &setup.cap.max_recv_wr, near.limits.max_qp_wr);
}

static void send_sges(void)
{
	struct setup setup = defaults(IBV_QPT_RC);

	check_capacity(&setup, &setup.cap.max_send_sge, near.limits.max_sge);
}

static void receive_sges(void)
{
	struct setup setup = defaults(IBV_QPT_RC);

	check_capacity(&setup, &setup.cap.max_recv_sge, near.limits.max_sge);
}

/* No attribute reports this limit, so clients search for it. */
static void inline_size(void)
{
	struct setup setup = defaults(IBV_QPT_RC);
	uint32_t works = 256, fails = MIB;

	while (fails - works > 1) {
		uint32_t middle = (works + fails) / 2;

		setup.cap = (struct ibv_qp_cap){ 1, 1, 1, 1, middle };
		if (try_create_qp(&near, &setup))
			works = middle;
		else
			fails = middle;
	}
	check_capacity(&setup, &setup.cap.max_inline_data, works);
}

static void one_way_queue_pairs(void)
{
	struct setup sender = defaults(IBV_QPT_RC), receiver = sender;

	sender.cap = (struct ibv_qp_cap){ .max_send_wr = 1, .max_send_sge = 1 };
	receiver.cap = (struct ibv_qp_cap){ .max_recv_wr = 1, .max_recv_sge = 1 };
	exchange(join(new_end(&near, sender), new_end(&far, receiver)), IBV_WR_SEND, 8);
}

static void reads_in_flight(void)
{
	struct setup sender = defaults(IBV_QPT_RC), receiver = sender;
	int most = near.limits.max_qp_init_rd_atom;
	struct end *end;

	receiver.reads = far.limits.max_qp_rd_atom;
	sender.reads = most < receiver.reads ? most : receiver.reads;
	sender.cap.max_send_wr = sender.reads + 1;
	end = join(new_end(&near, sender), new_end(&far, receiver));
	run(end, many(end, IBV_WR_RDMA_READ, 8, sender.reads + 1), sender.reads + 1);
	run(end, many(end, IBV_WR_ATOMIC_FETCH_AND_ADD, 8, sender.reads + 1), sender.reads + 1);
}

static void refuse_modify(struct end *end, struct ibv_qp_attr *attr, int mask, const char *what)
{
	step("%s", what);
	CHECK_EQUAL(ibv_modify_qp(end->qp, attr, mask), EINVAL);
}

#define REFUSE_ATTRIBUTE(end, state, field, value)                    \
	do {                                                          \
		struct ibv_qp_attr attr;                              \
		int mask = transition(end, state, &attr);             \
		attr.field = (value);                                 \
		refuse_modify(end, &attr, mask, #field " = " #value); \
	} while (0)

static void qp_attributes(void)
{
	struct end *end = new_end(&near, defaults(IBV_QPT_RC));

	introduce(end, new_end(&far, defaults(IBV_QPT_RC)));
	REFUSE_ATTRIBUTE(end, IBV_QPS_INIT, port_num, 0);
	REFUSE_ATTRIBUTE(end, IBV_QPS_INIT, port_num, near.limits.phys_port_cnt + 1);
	REFUSE_ATTRIBUTE(end, IBV_QPS_INIT, pkey_index, near.port.pkey_tbl_len);
	move_to(end, IBV_QPS_INIT);
	REFUSE_ATTRIBUTE(end, IBV_QPS_RTR, path_mtu, 0);
	REFUSE_ATTRIBUTE(end, IBV_QPS_RTR, path_mtu, IBV_MTU_4096 + 1);
	REFUSE_ATTRIBUTE(end, IBV_QPS_RTR, ah_attr.is_global, 0);
	REFUSE_ATTRIBUTE(end, IBV_QPS_RTR, min_rnr_timer, 32);
	if (near.limits.max_qp_rd_atom < UINT8_MAX)
		REFUSE_ATTRIBUTE(end, IBV_QPS_RTR, max_dest_rd_atomic,
				 near.limits.max_qp_rd_atom + 1);
	move_to(end, IBV_QPS_RTR);
	REFUSE_ATTRIBUTE(end, IBV_QPS_RTS, timeout, 32);
	REFUSE_ATTRIBUTE(end, IBV_QPS_RTS, retry_cnt, 8);
	REFUSE_ATTRIBUTE(end, IBV_QPS_RTS, rnr_retry, 8);
	if (near.limits.max_qp_init_rd_atom < UINT8_MAX)
		REFUSE_ATTRIBUTE(end, IBV_QPS_RTS, max_rd_atomic,
				 near.limits.max_qp_init_rd_atom + 1);
	move_to(end, IBV_QPS_RTS);
	raise_to(end->peer, IBV_QPS_RTS);
	exchange(end, IBV_WR_SEND, 8);
}

static void port_tables(void)
{
	struct ibv_ah_attr path = path_to(&near, &far.gid);
	struct ibv_port_attr port;
	union ibv_gid gid;
	uint16_t pkey;

	CHECK_OK(ibv_query_pkey(near.context, PORT, 0, &pkey));
	CHECK_EQUAL(pkey, 0xffff);
	CHECK(ibv_query_pkey(near.context, PORT, near.port.pkey_tbl_len, &pkey));
	CHECK(ibv_query_gid(near.context, PORT, near.port.gid_tbl_len, &gid));
	CHECK_EQUAL(ibv_query_port(near.context, near.limits.phys_port_cnt + 1, &port), EINVAL);
	path.is_global = 0;
	CHECK_REFUSED(ibv_create_ah(near.pd, &path), EINVAL);
}

static void registration(void)
{
	uint8_t *page = mmap(NULL, 4 * KIB, PROT_READ, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
	uint8_t *bytes = bytes_of(unregistered(8, 0));

	CHECK(page != MAP_FAILED);
	CHECK_REFUSED(ibv_reg_mr(near.pd, bytes, 8, IBV_ACCESS_REMOTE_WRITE), EINVAL);
	CHECK_REFUSED(ibv_reg_mr(near.pd, bytes, 8, IBV_ACCESS_REMOTE_ATOMIC), EINVAL);
	CHECK_REFUSED(ibv_reg_mr(near.pd, bytes, SIZE_MAX, 0), EINVAL);
	if (near.limits.max_mr_size < SIZE_MAX)
		CHECK_REFUSED(ibv_reg_mr(near.pd, bytes, near.limits.max_mr_size + 1, 0), EINVAL);
	CHECK_REFUSED(ibv_reg_mr(near.pd, page, 8, IBV_ACCESS_LOCAL_WRITE), EFAULT);
	CHECK_OK(munmap(page, 4 * KIB));
	CHECK_REFUSED(ibv_reg_mr(near.pd, page, 8, 0), EFAULT);
}

static const struct test_case cases[] = {
	CASE(enough_for_clients, CLASSIC),
	CASE(cq_size, 0),
	CASE(completion_vectors, 0),
	CASE(send_depth, CLASSIC),
	CASE(receive_depth, CLASSIC),
	CASE(send_sges, 0),
	CASE(receive_sges, 0),
	CASE(inline_size, 0),
	CASE(one_way_queue_pairs, 0),
	CASE(reads_in_flight, DATA | CLASSIC),
	CASE(qp_attributes, CLASSIC),
	CASE(port_tables, CLASSIC),
	CASE(registration, CLASSIC),
};

TOPIC(limits, cases)
