// SPDX-License-Identifier: GPL-2.0 OR BSD-2-Clause
/* Memory windows of both types, and invalidation. The far side owns the windows. */
#include "../../harness/harness.h"

#define WINDOW_OFFSET 1000
#define WINDOW_BYTES 9000

struct window {
	struct scene scene;
	struct end *owner;
	struct ibv_mw *mw;
	/* The MR has no remote rights of its own. */
	struct slice region, range;
	uint32_t rkey;
};

static void destroy_mw(void *mw)
{
	CHECK_OK(ibv_dealloc_mw(mw));
}

static struct window *window_over(enum ibv_mw_type type, struct slice region)
{
	struct window *window = allocate(sizeof(*window));
	struct setup setup = defaults(IBV_QPT_RC);

	setup.send_ops = IBV_QP_EX_WITH_BIND_MW | IBV_QP_EX_WITH_LOCAL_INV |
			 IBV_QP_EX_WITH_SEND_WITH_INV;
	window->scene = scene_with(setup);
	window->owner = window->scene.end->peer;
	window->region = region;
	window->range = part(region, WINDOW_OFFSET, WINDOW_BYTES);
	window->mw = own(MUST(ibv_alloc_mw(far.pd, type)), NULL, destroy_mw);
	window->rkey = window->mw->rkey;
	return window;
}

static struct slice region_with(int access)
{
	return memory_in(far.pd, 2 * WINDOW_OFFSET + WINDOW_BYTES, access);
}

static struct window *new_window(enum ibv_mw_type type)
{
	return window_over(type, region_with(IBV_ACCESS_LOCAL_WRITE | IBV_ACCESS_MW_BIND));
}

static struct request local_request(enum ibv_wr_opcode opcode)
{
	return (struct request){
		.wr = { .wr_id = new_id(), .opcode = opcode, .send_flags = IBV_SEND_SIGNALED },
	};
}

static struct request post_bind(struct window *window, int access)
{
	struct request bind = local_request(IBV_WR_BIND_MW);
	struct ibv_mw_bind first = {
		.wr_id = bind.wr.wr_id,
		.send_flags = IBV_SEND_SIGNALED,
		.bind_info = { window->region.buffer->mr, address_of(window->range),
			       window->range.length, access },
	};

	if (window->mw->type == IBV_MW_TYPE_1) {
		CHECK_OK(ibv_bind_mw(window->owner->qp, window->mw, &first));
		CHECK(window->mw->rkey != window->rkey);
		window->rkey = window->mw->rkey;
		return bind;
	}
	window->rkey = ibv_inc_rkey(window->rkey);
	bind.wr.bind_mw.mw = window->mw;
	bind.wr.bind_mw.rkey = window->rkey;
	bind.wr.bind_mw.bind_info = first.bind_info;
	post(window->owner, &bind, 1);
	return bind;
}

static struct window *bind_window(struct window *window, int access)
{
	struct request bind = post_bind(window, access);

	expect_sent(window->owner, &bind);
	/* rxe leaves it to the user to follow the key of a type 2 window. */
	window->mw->rkey = window->rkey;
	return window;
}

static struct window *bound(enum ibv_mw_type type)
{
	return bind_window(new_window(type), REMOTE_ACCESS);
}

static struct request through(struct window *window, enum ibv_wr_opcode opcode)
{
	size_t length = is_atomic(opcode) ? 8 : window->range.length;
	struct request made = request(window->scene.end, opcode, memory(&near, length),
				      part(window->range, window->range.length - length, length));

	set_rkey(&made, window->rkey);
	return made;
}

static void use(struct window *window, enum ibv_wr_opcode opcode)
{
	struct request one = through(window, opcode);

	run(window->scene.end, &one, 1);
}

static void expect_closed(struct window *window)
{
	expect_access_fault(&window->scene, through(window, IBV_WR_RDMA_WRITE));
}

static struct request post_invalidation(struct end *end, uint32_t rkey)
{
	struct request one = local_request(IBV_WR_LOCAL_INV);

	one.wr.invalidate_rkey = rkey;
	post(end, &one, 1);
	return one;
}

static void invalidate(struct window *window)
{
	struct request one = post_invalidation(window->owner, window->rkey);

	expect_sent(window->owner, &one);
}

static void advertised(void)
{
	CHECK(far.limits.max_mw > 0);
	CHECK(far.limits.device_cap_flags & IBV_DEVICE_MEM_WINDOW);
	CHECK(far.limits.device_cap_flags & IBV_DEVICE_MEM_WINDOW_TYPE_2B);
}

static void type_1(enum ibv_wr_opcode opcode)
{
	use(bound(IBV_MW_TYPE_1), opcode);
}

static void type_2(enum ibv_wr_opcode opcode)
{
	use(bound(IBV_MW_TYPE_2), opcode);
}

static void zero_based(enum ibv_wr_opcode opcode)
{
	struct window *window = new_window(IBV_MW_TYPE_2);
	struct request one;

	bind_window(window, REMOTE_ACCESS | IBV_ACCESS_ZERO_BASED);
	one = through(window, opcode);
	set_remote_address(&one, one.remote.offset - WINDOW_OFFSET);
	run(window->scene.end, &one, 1);
}

static void never_bound(void)
{
	expect_closed(new_window(IBV_MW_TYPE_1));
	expect_closed(new_window(IBV_MW_TYPE_2));
}

/* The bytes next to the window are in the MR, and still out of reach. */
static void outside_range(void)
{
	for (int shift = -1; shift <= 1; shift += 2) {
		struct window *window = bound(shift < 0 ? IBV_MW_TYPE_1 : IBV_MW_TYPE_2);
		struct request bad = through(window, IBV_WR_RDMA_WRITE);

		set_remote_address(&bad, address_of(window->range) + shift);
		expect_access_fault(&window->scene, bad);
	}
}

static void own_rights(void)
{
	struct slice region = region_with(FULL_ACCESS | IBV_ACCESS_MW_BIND);
	struct window *window = window_over(IBV_MW_TYPE_1, region);

	use(bind_window(window, IBV_ACCESS_REMOTE_READ), IBV_WR_RDMA_READ);
	expect_closed(window);
}

static void rebind_ends_old_key(void)
{
	struct window *window = bound(IBV_MW_TYPE_1);
	struct request stale = through(window, IBV_WR_RDMA_WRITE);

	window->range = window->region;
	use(bind_window(window, REMOTE_ACCESS), IBV_WR_RDMA_WRITE);
	expect_access_fault(&window->scene, stale);
}

static void empty_bind_unbinds(void)
{
	struct window *window = bound(IBV_MW_TYPE_1);

	window->range.length = 0;
	bind_window(window, REMOTE_ACCESS);
	window->range.length = WINDOW_BYTES;
	expect_closed(window);
	release(window->region.buffer->mr);
}

static void holds_its_region(void)
{
	struct window *window = bound(IBV_MW_TYPE_1);

	CHECK(ibv_dereg_mr(window->region.buffer->mr));
	use(window, IBV_WR_RDMA_WRITE);
	release(window->mw);
	expect_closed(window);
	release(window->region.buffer->mr);
}

static void type_1_serves_any_qp(void)
{
	struct window *window = bound(IBV_MW_TYPE_1);
	struct request write = through(window, IBV_WR_RDMA_WRITE);

	run(window->scene.bystander, &write, 1);
}

static void type_2_serves_one_qp(void)
{
	struct window *window = bound(IBV_MW_TYPE_2);
	struct scene other = scene_with(defaults(IBV_QPT_RC));

	expect_access_fault(&other, through(window, IBV_WR_RDMA_WRITE));
	use(window, IBV_WR_RDMA_WRITE);
}

static void not_an_lkey(void)
{
	struct window *window = bound(IBV_MW_TYPE_1);
	struct request bad = sized(window->owner, IBV_WR_RDMA_WRITE, 8);

	bad.sge = (struct ibv_sge){ address_of(window->range), 8, window->rkey };
	post(window->owner, &bad, 1);
	expect_send(window->owner, bad.wr.wr_id, IBV_WC_LOC_PROT_ERR);
}

static void local_invalidate(void)
{
	struct window *window = bound(IBV_MW_TYPE_2);

	use(window, IBV_WR_RDMA_WRITE);
	invalidate(window);
	use(bind_window(window, REMOTE_ACCESS), IBV_WR_RDMA_WRITE);
	invalidate(window);
	expect_closed(window);
}

static void send_invalidation(struct window *window, size_t length)
{
	struct request chain[] = { through(window, IBV_WR_RDMA_WRITE),
				   sized(window->scene.end, IBV_WR_SEND_WITH_INV, length) };

	chain[1].wr.invalidate_rkey = window->rkey;
	run(window->scene.end, chain, 2);
}

/* Only a window that was invalidated can be bound again. */
static void send_with_invalidate(void)
{
	static const size_t lengths[] = { 0, 8, 9000 };
	struct window *window = new_window(IBV_MW_TYPE_2);

	for (int i = 0; i < COUNT_OF(lengths); i++)
		send_invalidation(bind_window(window, REMOTE_ACCESS), lengths[i]);
}

static void closed_by_send(void)
{
	struct window *window = bound(IBV_MW_TYPE_2);

	send_invalidation(window, 8);
	expect_closed(window);
}

/* The specification lets this be any of several remote errors. */
static void send_cannot_invalidate_type_1(void)
{
	struct window *window = bound(IBV_MW_TYPE_1);
	struct request bad = sized(window->scene.end, IBV_WR_SEND_WITH_INV, 0);
	struct request write = through(window, IBV_WR_RDMA_WRITE);
	struct end *end = pair(IBV_QPT_RC);
	struct ibv_wc wc;

	bad.wr.invalidate_rkey = window->rkey;
	prepare(end, &bad, 1);
	post(end, &bad, 1);
	WAIT_UNTIL(poll_cq(end->peer->setup.recv_cq, 1, &wc));
	CHECK(wc.status != IBV_WC_SUCCESS);
	release(end->peer->qp);
	release(end->qp);
	release(end->setup.send_cq);
	run(window->scene.end, &write, 1);
}

static void expect_bind_fault(struct window *window)
{
	expect_send(window->owner, post_bind(window, REMOTE_ACCESS).wr.wr_id, IBV_WC_MW_BIND_ERR);
	expect_state(window->owner, IBV_QPS_ERR);
}

static void bind_needs_rights(void)
{
	expect_bind_fault(window_over(IBV_MW_TYPE_2, region_with(FULL_ACCESS)));
	step("remote write on a region without local write");
	expect_bind_fault(window_over(IBV_MW_TYPE_2, region_with(IBV_ACCESS_MW_BIND)));
}

static void bind_past_region(void)
{
	struct window *window = new_window(IBV_MW_TYPE_2);

	window->range.length += WINDOW_OFFSET + 1;
	expect_bind_fault(window);
}

static void bind_while_bound(void)
{
	expect_bind_fault(bound(IBV_MW_TYPE_2));
}

/* As send_with_invalidate(), without a look at the completion's flags, which rxe gets wrong. */
static void rebound_after_send(void)
{
	struct window *window = bound(IBV_MW_TYPE_2);
	struct end *end = window->scene.end;
	struct request send = sized(end, IBV_WR_SEND_WITH_INV, 9000);

	send.wr.invalidate_rkey = window->rkey;
	prepare(end, &send, 1);
	post(end, &send, 1);
	expect_sent(end, &send);
	CHECK_EQUAL(expect_receive(end->peer, send.receive_id, IBV_WC_SUCCESS).invalidated_rkey,
		    window->rkey);
	model_effect(&send);
	use(bind_window(window, REMOTE_ACCESS), IBV_WR_RDMA_WRITE);
}

static void over_uc(void)
{
	struct window *window = new_window(IBV_MW_TYPE_2);

	window->scene.end = pair(IBV_QPT_UC);
	window->owner = window->scene.end->peer;
	use(bind_window(window, IBV_ACCESS_REMOTE_WRITE), IBV_WR_RDMA_WRITE_WITH_IMM);
	invalidate(window);
}

static void expect_invalidation_fault(uint32_t rkey)
{
	struct end *end = pair(IBV_QPT_RC)->peer;

	expect_send(end, post_invalidation(end, rkey).wr.wr_id, IBV_WC_MW_BIND_ERR);
	expect_state(end, IBV_QPS_ERR);
}

static void local_invalidate_refused(void)
{
	struct window *first = bound(IBV_MW_TYPE_1), *second = bound(IBV_MW_TYPE_2);

	step("a type 1 window");
	expect_invalidation_fault(first->rkey);
	step("another QP's window");
	expect_invalidation_fault(second->rkey);
	step("an ordinary MR");
	expect_invalidation_fault(first->region.buffer->mr->rkey);
	use(first, IBV_WR_RDMA_WRITE);
	use(second, IBV_WR_RDMA_WRITE);
}

static void posting_a_bind_sets_the_rkey(void)
{
	struct window *window = new_window(IBV_MW_TYPE_2);
	struct request bind = post_bind(window, REMOTE_ACCESS);

	CHECK_EQUAL(window->mw->rkey, window->rkey);
	expect_sent(window->owner, &bind);
	if (!extended)
		return;
	step("but not one that is aborted");
	bind.wr.bind_mw.rkey = ibv_inc_rkey(window->rkey);
	ibv_wr_start(ibv_qp_to_qp_ex(window->owner->qp));
	build(window->owner, &bind);
	build(window->owner, &bind);
	ibv_wr_abort(ibv_qp_to_qp_ex(window->owner->qp));
	CHECK_EQUAL(window->mw->rkey, window->rkey);
}

static const struct test_case cases[] = {
	CASE(posting_a_bind_sets_the_rkey, 0),
	CASE(advertised, CLASSIC),
	EACH(type_1, ONE_SIDED, DATA | CLASSIC),
	EACH(type_2, ONE_SIDED, DATA),
	EACH(zero_based, ONE_SIDED, CLASSIC),
	CASE(never_bound, CLASSIC),
	CASE(outside_range, CLASSIC),
	CASE(own_rights, CLASSIC),
	CASE(rebind_ends_old_key, CLASSIC),
	CASE(empty_bind_unbinds, CLASSIC),
	CASE(holds_its_region, CLASSIC),
	CASE(type_1_serves_any_qp, CLASSIC),
	CASE(type_2_serves_one_qp, CLASSIC),
	CASE(not_an_lkey, CLASSIC),
	CASE(local_invalidate, 0),
	CASE(send_with_invalidate, DATA),
	CASE(closed_by_send, CLASSIC),
	CASE(send_cannot_invalidate_type_1, CLASSIC),
	CASE(bind_needs_rights, 0),
	CASE(bind_past_region, 0),
	CASE(bind_while_bound, 0),
	CASE(rebound_after_send, DATA | CLASSIC),
	CASE(over_uc, CLASSIC),
	CASE(local_invalidate_refused, CLASSIC),
};

TOPIC(window, cases)
