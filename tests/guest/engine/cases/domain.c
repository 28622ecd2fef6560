// SPDX-License-Identifier: GPL-2.0 OR BSD-2-Clause
/* Thread domains, parent domains and single-threaded CQs, which drop the provider's locks. */
#include "support.h"

static void destroy_td(void *td)
{
	CHECK_OK(ibv_dealloc_td(td));
}

static void destroy_pd(void *pd)
{
	CHECK_OK(ibv_dealloc_pd(pd));
}

static void destroy_cq(void *cq)
{
	CHECK_OK(ibv_destroy_cq(cq));
}

static void destroy_srq(void *srq)
{
	CHECK_OK(ibv_destroy_srq(srq));
}

static struct ibv_td *new_td(struct side *side)
{
	struct ibv_td_init_attr attr = {};

	return own(MUST(ibv_alloc_td(side->context, &attr)), NULL, destroy_td);
}

static struct ibv_pd *try_parent(struct side *side, struct ibv_pd *pd, struct ibv_td *td,
				 uint32_t mask)
{
	struct ibv_parent_domain_init_attr attr = { .pd = pd, .td = td, .comp_mask = mask };
	struct ibv_pd *parent = ibv_alloc_parent_domain(side->context, &attr);

	return parent ? own(parent, NULL, destroy_pd) : NULL;
}

static struct ibv_cq *try_cq(struct side *side, uint32_t mask, struct ibv_pd *pd, uint32_t flags)
{
	struct ibv_cq_init_attr_ex attr = {
		.cqe = 64,
		.wc_flags = IBV_WC_STANDARD_FLAGS,
		.comp_mask = mask,
		.flags = flags,
		.parent_domain = pd,
	};
	struct ibv_cq *cq = ibv_cq_ex_to_cq(ibv_create_cq_ex(side->context, &attr));

	return cq ? own(cq, NULL, destroy_cq) : NULL;
}

static struct end *end_in_parent(struct side *side, enum ibv_qp_type type, bool threaded)
{
	struct setup setup = defaults(type);
	struct end *end;

	setup.pd = MUST(try_parent(side, side->pd, threaded ? new_td(side) : NULL, 0));
	setup.send_cq = MUST(try_cq(side, IBV_CQ_INIT_ATTR_MASK_PD, setup.pd, 0));
	setup.recv_cq = MUST(try_cq(side, IBV_CQ_INIT_ATTR_MASK_FLAGS, NULL,
				    IBV_CREATE_CQ_ATTR_SINGLE_THREADED));
	end = new_end(side, setup);
	CHECK_EQUAL(to_qp(end->qp)->sq.lock.needed, !threaded);
	CHECK_EQUAL(to_qp(end->qp)->rq.lock.needed, !threaded);
	CHECK_EQUAL(to_cq(setup.send_cq)->queue.lock.needed, !threaded);
	CHECK(!to_cq(setup.recv_cq)->queue.lock.needed);
	return end;
}

static struct end *pair_in_parents(enum ibv_qp_type type, bool threaded)
{
	return join(end_in_parent(&near, type, threaded), end_in_parent(&far, type, threaded));
}

/* Keys of the parent domain and of the PD that it wraps are as good as each other. */
static void check_traffic(struct end *end)
{
	repeat(end, many(end, IBV_WR_SEND, 100, 16), 16);
	exchange_between(end, IBV_WR_RDMA_READ, memory_in(end->setup.pd, 5000, FULL_ACCESS),
			 memory_in(end->peer->setup.pd, 5000, FULL_ACCESS));
	CHECK_OK(ibv_resize_cq(end->setup.send_cq, 256));
	exchange(end, IBV_WR_ATOMIC_FETCH_AND_ADD, 8);
}

static void traffic_in_a_thread_domain(void)
{
	check_traffic(pair_in_parents(IBV_QPT_RC, true));
	exchange(pair_in_parents(IBV_QPT_UD, true), IBV_WR_SEND, 100);
}

static void traffic_in_a_plain_parent(void)
{
	check_traffic(pair_in_parents(IBV_QPT_RC, false));
}

static void expect_busy_until_released(struct ibv_pd *parent, void *user)
{
	CHECK_EQUAL(ibv_dealloc_pd(parent), EBUSY);
	release(user);
}

static void busy_while_in_use(void)
{
	struct ibv_srq_init_attr srq = { .attr = { .max_wr = 4, .max_sge = 1 } };
	struct setup setup = defaults(IBV_QPT_RC);
	struct ibv_pd *pd = new_pd(&near), *parent;
	struct ibv_td *td = new_td(&near);

	parent = MUST(try_parent(&near, pd, td, 0));
	CHECK_EQUAL(ibv_dealloc_td(td), EBUSY);
	CHECK_EQUAL(ibv_dealloc_pd(pd), EBUSY);
	setup.pd = parent;
	expect_busy_until_released(parent, new_end(&near, setup)->qp);
	expect_busy_until_released(parent,
				   MUST(try_cq(&near, IBV_CQ_INIT_ATTR_MASK_PD, parent, 0)));
	expect_busy_until_released(parent,
				   own(MUST(ibv_create_srq(parent, &srq)), NULL, destroy_srq));
	release(parent);
	release(td);
	release(pd);
}

/* Each of these has a pointer to the domain, which a program may follow. */
static void busy_with_a_region_or_address(void)
{
	struct ibv_pd *parent = MUST(try_parent(&near, near.pd, NULL, 0));
	struct ibv_ah_attr path = path_to(&near, &far.gid);

	step("with an MR");
	expect_busy_until_released(parent, memory_in(parent, 8, FULL_ACCESS).buffer->mr);
	step("with an AH");
	expect_busy_until_released(parent, own_ah(ibv_create_ah(parent, &path)));
}

static void bad_arguments(void)
{
	struct ibv_pd *parent = MUST(try_parent(&near, near.pd, NULL, 0));
	struct ibv_pd *foreign = MUST(try_parent(&far, far.pd, NULL, 0));
	struct ibv_td_init_attr unknown = { .comp_mask = 1 };
	struct ibv_td *foreign_td = new_td(&far);

	CHECK_REFUSED(ibv_alloc_td(near.context, &unknown), EOPNOTSUPP);
	CHECK_REFUSED(try_parent(&near, NULL, NULL, 0), EINVAL);
	CHECK_REFUSED(try_parent(&near, parent, NULL, 0), EINVAL);
	CHECK_REFUSED(try_parent(&near, far.pd, NULL, 0), EINVAL);
	CHECK_REFUSED(try_parent(&near, near.pd, foreign_td, 0), EINVAL);
	CHECK_REFUSED(try_parent(&near, near.pd, NULL, BIT(31)), EOPNOTSUPP);
	CHECK_REFUSED(try_cq(&near, IBV_CQ_INIT_ATTR_MASK_PD, NULL, 0), EINVAL);
	CHECK_REFUSED(try_cq(&near, IBV_CQ_INIT_ATTR_MASK_PD, near.pd, 0), EINVAL);
	CHECK_REFUSED(try_cq(&near, IBV_CQ_INIT_ATTR_MASK_FLAGS, NULL, BIT(31)), EOPNOTSUPP);
	CHECK_REFUSED(try_cq(&near, IBV_CQ_INIT_ATTR_MASK_PD, foreign, 0), EINVAL);
}

static const struct test_case cases[] = {
	CASE(traffic_in_a_thread_domain, 0), CASE(traffic_in_a_plain_parent, 0),
	CASE(busy_while_in_use, CLASSIC),    CASE(busy_with_a_region_or_address, CLASSIC),
	CASE(bad_arguments, CLASSIC),
};

TOPIC(domain, cases)
