// SPDX-License-Identifier: GPL-2.0 OR BSD-2-Clause
/* When a trigger fires, what it does then, and how it is cancelled. */
#include "fixture.h"

#define MAX_TRIGGERS 65536

/* Anything that had been posted would complete before this does. */
static void expect_nothing_fired(struct end *end)
{
	exchange(end, IBV_WR_RDMA_WRITE, 8);
}

static void fires(enum ibv_wr_opcode opcode)
{
	struct skiffdv_cntr *cntr = new_cntr(&near);
	struct end *end = pair(IBV_QPT_RC);
	struct request requests[] = { sized(end, opcode, 24), sized(end, opcode, 150 * KIB) };

	prepare(end, requests, 2);
	post_at(end, &requests[0], cntr, 2);
	post_at(end, &requests[1], cntr, 2);
	count_up(cntr, 1);
	expect_nothing_fired(end);
	scramble(requests[0].local);
	scramble(requests[1].local);
	count_up(cntr, 1);
	finish(end, requests, 2);
	count_up(cntr, 1);
	expect_nothing_fired(end);
}

static void unreliable(void)
{
	for (enum ibv_qp_type type = IBV_QPT_UC; type <= IBV_QPT_UD; type++) {
		struct skiffdv_cntr *cntr = new_cntr(&near);
		struct end *end = pair(type);
		struct request send = sized(end, IBV_WR_SEND, 200);

		prepare(end, &send, 1);
		post_at(end, &send, cntr, 1);
		count_up(cntr, 1);
		finish(end, &send, 1);
	}
}

static void inline_data_is_read_at_once(void)
{
	struct skiffdv_cntr *cntr = new_cntr(&near);
	struct end *end = pair(IBV_QPT_RC);
	struct request write = sized(end, IBV_WR_RDMA_WRITE, end->setup.cap.max_inline_data);

	write.wr.send_flags |= IBV_SEND_INLINE;
	post_at(end, &write, cntr, 1);
	model_effect(&write);
	scramble(write.local);
	count_up(cntr, 1);
	expect_sent(end, &write);
}

static void already_due(void)
{
	struct skiffdv_cntr *cntr = new_cntr(&near);
	struct end *end = pair(IBV_QPT_RC);
	struct request *writes = many(end, IBV_WR_RDMA_WRITE, 8, 2);

	post_at(end, &writes[0], cntr, 0);
	finish(end, &writes[0], 1);
	count_up(cntr, 9);
	post_at(end, &writes[1], cntr, 9);
	finish(end, &writes[1], 1);
}

/* More than the send queue holds, and more than are fired in one go. */
static void in_order(void)
{
	enum {
		THRESHOLDS = 13,
		TIES = 12,
		COUNT = THRESHOLDS * TIES
	};
	struct skiffdv_cntr *cntr = new_cntr(&near);
	struct setup setup = defaults(IBV_QPT_RC);
	struct request *writes;
	struct end *end;

	setup.send_cq = new_cq(&near, COUNT, NULL);
	end = new_end(&near, setup);
	join(end, new_end(&far, defaults(IBV_QPT_RC)));
	writes = many(end, IBV_WR_RDMA_WRITE, 8, COUNT);
	for (int i = 0; i < COUNT; i++) {
		uint64_t rank = 5 * i % THRESHOLDS;

		post_at(end, &writes[rank * TIES + i / THRESHOLDS], cntr, (rank + 1) << 60);
	}
	count_up(cntr, UINT64_MAX);
	finish(end, writes, COUNT);
}

static void updates(void)
{
	struct skiffdv_cntr *cntr = new_cntr(&near), *target = new_cntr(&near);

	update_at(target, SKIFFDV_CNTR_ADD, 5, cntr, 2);
	update_at(target, SKIFFDV_CNTR_SET, 1ULL << 40, cntr, 1);
	update_at(target, SKIFFDV_CNTR_SET_ERROR, 7, cntr, 3);
	update_at(target, SKIFFDV_CNTR_ADD_ERROR, 2, cntr, 3);
	expect_counts(target, 0, 0);
	count_up(cntr, 2);
	expect_counts(target, (1ULL << 40) + 5, 0);
	count_up(cntr, 1);
	expect_counts(target, (1ULL << 40) + 5, 9);
}

static void errors_count_too(void)
{
	struct skiffdv_cntr *cntr = new_cntr(&near), *target = new_cntr(&near);
	struct end *end = idle_pair(defaults(IBV_QPT_RC));
	uint64_t id;

	CHECK_OK(skiffdv_attach_cntr(end->qp, cntr, ALL_OPS));
	update_at(target, SKIFFDV_CNTR_ADD, 1, cntr, 2);
	update_at(target, SKIFFDV_CNTR_ADD, 1, cntr, 3);
	update_at(target, SKIFFDV_CNTR_ADD, 1, cntr, UINT64_MAX);
	CHECK_OK(skiffdv_update_cntr(cntr, SKIFFDV_CNTR_ADD_ERROR, 1));
	exchange(start_pair(end), IBV_WR_RDMA_WRITE, 8);
	expect_counts(target, 1, 0);
	id = receive(end, memory(&near, 8));
	move_to(end, IBV_QPS_ERR);
	expect_counts(target, 2, 0);
	expect_receive(end, id, IBV_WC_WR_FLUSH_ERR);
	step("with a sum that does not fit in 64 bits");
	CHECK_OK(skiffdv_update_cntr(cntr, SKIFFDV_CNTR_SET, UINT64_MAX));
	expect_counts(target, 3, 0);
}

static void reached_and_undone(void)
{
	struct skiffdv_cntr *cntr = new_cntr(&near), *target = new_cntr(&near);

	update_at(cntr, SKIFFDV_CNTR_SET, 0, cntr, 1);
	for (int i = 0; i < 200; i++)
		update_at(target, SKIFFDV_CNTR_ADD, 1, cntr, 5);
	update_at(target, SKIFFDV_CNTR_ADD, 1000, cntr, 6);
	count_up(cntr, 5);
	expect_counts(target, 200, 0);
	expect_counts(cntr, 0, 0);
	step("a later trigger goes by the new value");
	update_at(target, SKIFFDV_CNTR_ADD, 1, cntr, 1);
	expect_counts(target, 200, 0);
	count_up(cntr, 1);
	expect_counts(target, 201, 0);
}

/* The SEND waits for a receive, and holds up all that follows it. */
static void behind_earlier_posts(void)
{
	struct skiffdv_cntr *cntr = new_cntr(&near);
	struct end *end = pair(IBV_QPT_RC);
	struct request *sends = many(end, IBV_WR_SEND, 8, 12);

	post_at(end, &sends[9], cntr, 1);
	post(end, sends, 9);
	count_up(cntr, 1);
	post(end, sends + 10, 2);
	prepare(end, sends, 12);
	finish(end, sends, 12);
}

/* The queue's depth must still hold once the device posts to it too. */
static void leaves_the_ring_its_room(void)
{
	struct skiffdv_cntr *cntr = new_cntr(&near);
	struct end *end = pair(IBV_QPT_RC);
	int depth = end->setup.cap.max_send_wr;
	struct request *sends = many(end, IBV_WR_SEND, 8, depth + 4);

	for (int round = 0; round < 3; round++) {
		for (int i = 0; i < 4; i++)
			post_at(end, &sends[i], cntr, 0);
		post(end, sends + 4, depth);
		run(end->peer, many(end->peer, IBV_WR_RDMA_WRITE, 8, 1), 1);
		for (int i = 0; i < depth + 4; i += 4) {
			prepare(end, sends + i, 4);
			finish(end, sends + i, 4);
		}
	}
}

/* A full queue is resent and completed in one turn, with nothing later to bring on the rest. */
static void more_than_the_queue_after_a_timeout(void)
{
	struct skiffdv_cntr *cntr = new_cntr(&near);
	struct end *end = idle_pair(defaults(IBV_QPT_RC));
	int count = 2 * end->setup.cap.max_send_wr;
	struct request *writes = many(end, IBV_WR_RDMA_WRITE, 8, count);

	raise_to(end, IBV_QPS_RTS);
	for (int i = 0; i < count; i++) {
		writes[i].wr.send_flags = 0;
		post_at(end, &writes[i], cntr, 0);
		model_effect(&writes[i]);
	}
	raise_to(end->peer, IBV_QPS_RTR);
	WAIT_UNTIL(matches_model(writes[count - 1].remote));
	expect_event(&far, IBV_EVENT_COMM_EST, end->peer->qp);
}

static void waits_for_rts(void)
{
	struct skiffdv_cntr *cntr = new_cntr(&near);
	struct end *end = idle_pair(defaults(IBV_QPT_RC));
	struct request *writes = many(end, IBV_WR_RDMA_WRITE, 8, 3);

	raise_to(end->peer, IBV_QPS_RTS);
	move_to(end, IBV_QPS_INIT);
	post_at(end, &writes[0], cntr, 0);
	move_to(end, IBV_QPS_RTR);
	post_at(end, &writes[1], cntr, 0);
	linger();
	check_memory(writes[0].remote);
	expect_empty(end->setup.send_cq);
	move_to(end, IBV_QPS_RTS);
	finish(end, writes, 2);

	step("in SQD");
	move_to(end, IBV_QPS_SQD);
	post_at(end, &writes[2], cntr, 0);
	linger();
	check_memory(writes[2].remote);
	move_to(end, IBV_QPS_RTS);
	finish(end, &writes[2], 1);
}

/* The error of one is what fires the next. */
static void fails_like_any_request(void)
{
	struct skiffdv_cntr *cntr = new_cntr(&near);
	struct end *end = idle_pair(defaults(IBV_QPT_RC));
	struct request *writes = many(end, IBV_WR_RDMA_WRITE, 8, 3);

	CHECK_OK(skiffdv_attach_cntr(end->qp, cntr, SKIFFDV_COUNT_WRITE));
	start_pair(end);
	for (int i = 0; i < 3; i++) {
		writes[i].wr.send_flags = 0;
		post_at(end, &writes[i], cntr, i + 1);
	}
	release(writes->local.buffer->mr);
	count_up(cntr, 1);
	expect_counts(cntr, 1, 3);
	for (int i = 0; i < 3; i++)
		expect_send(end, writes[i].wr.wr_id, i ? IBV_WC_WR_FLUSH_ERR : IBV_WC_LOC_PROT_ERR);
}

static void cancel(void)
{
	struct skiffdv_cntr *cntr = new_cntr(&near), *other = new_cntr(&near);
	struct end *end = pair(IBV_QPT_RC);
	struct request *writes = many(end, IBV_WR_RDMA_WRITE, 8, 6);
	struct skiffdv_trigger fired = post_at(end, &writes[0], cntr, 1);
	struct skiffdv_trigger unwanted = post_at(end, &writes[3], cntr, 1);

	post_at(end, &writes[1], cntr, 1);
	post_at(end, &writes[2], other, 1);
	post_at(end, &writes[4], cntr, 2);
	update_at(other, SKIFFDV_CNTR_ADD, 1, cntr, 3);
	CHECK_OK(skiffdv_cancel_trigger(&unwanted));
	CHECK_EQUAL(skiffdv_cancel_trigger(&unwanted), ENOENT);
	count_up(cntr, 1);
	finish(end, writes, 2);
	CHECK_EQUAL(skiffdv_cancel_trigger(&fired), ENOENT);

	step("all on one counter");
	CHECK_OK(skiffdv_cancel_triggers(cntr));
	expect_counts(cntr, 1, 0);
	count_up(cntr, 9);
	expect_nothing_fired(end);
	count_up(other, 1);
	finish(end, &writes[2], 1);
}

static void cancelled_by_destruction(void)
{
	struct skiffdv_cntr *cntr = new_cntr(&near), *doomed = new_cntr(&near);
	struct end *end = pair(IBV_QPT_RC), *gone = pair(IBV_QPT_RC);
	struct request write = sized(end, IBV_WR_RDMA_WRITE, 8);
	struct skiffdv_trigger triggers[] = {
		update_at(doomed, SKIFFDV_CNTR_ADD, 1, cntr, 1),
		post_at(gone, &write, cntr, 1),
		post_at(end, &write, cntr, 1),
	};

	post_at(end, &write, doomed, 1);
	update_at(doomed, SKIFFDV_CNTR_ADD, 1, doomed, 1);
	release(doomed);
	release(gone->qp);
	reconnect(end);
	for (int i = 0; i < COUNT_OF(triggers); i++)
		CHECK_EQUAL(skiffdv_cancel_trigger(&triggers[i]), ENOENT);
	count_up(cntr, 1);
	expect_nothing_fired(end);

	step("a reset drops one that has fired and waits for RTS");
	move_to(end, IBV_QPS_RESET);
	move_to(end, IBV_QPS_INIT);
	post_at(end, &write, cntr, 0);
	reconnect(end);
	expect_nothing_fired(end);
	post_at(end, &write, cntr, 0);
	finish(end, &write, 1);
}

static void refusals(void)
{
	struct skiffdv_cntr *cntr = new_cntr(&near), *foreign = new_cntr(&far);
	struct end *end = pair(IBV_QPT_RC), *datagram = pair(IBV_QPT_UD);
	struct request good = sized(end, IBV_WR_RDMA_WRITE, 4000), bad = good;
	struct skiffdv_trigger trigger = { .cntr = cntr, .flags = 1 };

	CHECK_EQUAL(try_post_at(end, &good, &trigger), EOPNOTSUPP);
	CHECK_EQUAL(skiffdv_post_triggered_update(cntr, SKIFFDV_CNTR_ADD, 1, &trigger), EOPNOTSUPP);
	trigger.flags = 0;
	CHECK_EQUAL(skiffdv_post_triggered_update(cntr, SKIFFDV_CNTR_SET_ERROR + 1, 1, &trigger),
		    EOPNOTSUPP);
	CHECK_EQUAL(skiffdv_post_triggered_update(foreign, SKIFFDV_CNTR_ADD, 1, &trigger), EINVAL);
	CHECK_EQUAL(try_post_at(end->peer, &good, &trigger), EINVAL);
	CHECK_EQUAL(try_post_at(datagram, &good, &trigger), try_post(datagram, &good, 1, NULL));
	bad.wr.next = &good.wr;
	CHECK_EQUAL(try_post_at(end, &bad, &trigger), EINVAL);
	bad = good;
	bad.wr.send_flags |= IBV_SEND_INLINE;
	CHECK(try_post_at(end, &bad, &trigger));
	bad = good;
	bad.wr.num_sge = 1000;
	CHECK(try_post_at(end, &bad, &trigger));
	expect_nothing_fired(end);
	expect_counts(cntr, 0, 0);
}

static void expect_room_for_one(struct skiffdv_cntr *cntr)
{
	struct skiffdv_trigger trigger = update_at(cntr, SKIFFDV_CNTR_ADD, 0, cntr, 1);

	CHECK_EQUAL(skiffdv_post_triggered_update(cntr, SKIFFDV_CNTR_ADD, 0, &trigger), ENOSPC);
	CHECK_OK(skiffdv_cancel_trigger(&trigger));
}

/* It also shows that the cases before it have left no place taken. */
static void direct_full_table(void)
{
	struct skiffdv_cntr *cntr = new_cntr(&near), *other = new_cntr(&far);
	struct end *end = idle_pair(defaults(IBV_QPT_RC));
	struct request write = sized(end, IBV_WR_RDMA_WRITE, 8);
	struct skiffdv_trigger trigger = { .cntr = cntr };

	/* One chain, in which each fires the next. */
	for (int i = 1; i < MAX_TRIGGERS; i++)
		update_at(cntr, SKIFFDV_CNTR_ADD, 1, cntr, i);
	expect_room_for_one(cntr);
	step("one that has fired keeps its place until the QP takes it");
	move_to(end, IBV_QPS_INIT);
	post_at(end, &write, cntr, 0);
	CHECK_EQUAL(try_post_at(end, &write, &trigger), ENOSPC);
	update_at(other, SKIFFDV_CNTR_ADD, 1, other, 1);
	move_to(end, IBV_QPS_RESET);
	expect_room_for_one(cntr);
	post_at(start_pair(end), &write, cntr, 0);
	finish(end, &write, 1);
	expect_room_for_one(cntr);

	count_up(cntr, 1);
	expect_counts(cntr, MAX_TRIGGERS, 0);
	update_at(cntr, SKIFFDV_CNTR_ADD, 1, cntr, UINT64_MAX);
	update_at(cntr, SKIFFDV_CNTR_ADD, 1, cntr, UINT64_MAX);
}

/* Signalled or not, they neither take a place in the send queue nor free one. */
static void leaves_the_depth_alone(void)
{
	struct skiffdv_cntr *cntr = new_cntr(&near);
	struct end *end = pair(IBV_QPT_RC);
	int depth = end->setup.cap.max_send_wr;
	struct request *fired = many(end, IBV_WR_RDMA_WRITE, 8, 4);
	struct request *posted = many(end, IBV_WR_RDMA_WRITE, 8, depth + 1);

	for (int i = 0; i < 4; i++) {
		fired[i].wr.send_flags = i % 2 ? IBV_SEND_SIGNALED : 0;
		post_at(end, &fired[i], cntr, 0);
	}
	finish(end, fired, 4);
	post(end, posted, depth);
	model_effect(&posted[depth - 1]);
	WAIT_UNTIL(matches_model(posted[depth - 1].remote));
	CHECK_EQUAL(try_post(end, &posted[depth], 1, NULL), ENOMEM);
	finish(end, posted, depth);
}

static const struct test_case cases[] = {
	CASE(leaves_the_depth_alone, CLASSIC),
	EACH(fires, COPIES | ATOMICS, CLASSIC),
	CASE(unreliable, CLASSIC),
	CASE(inline_data_is_read_at_once, CLASSIC),
	CASE(already_due, CLASSIC),
	CASE(in_order, CLASSIC),
	CASE(updates, CLASSIC),
	CASE(errors_count_too, CLASSIC),
	CASE(reached_and_undone, CLASSIC),
	CASE(behind_earlier_posts, 0),
	CASE(leaves_the_ring_its_room, 0),
	CASE(more_than_the_queue_after_a_timeout, CLASSIC),
	CASE(waits_for_rts, CLASSIC),
	CASE(fails_like_any_request, CLASSIC),
	CASE(cancel, CLASSIC),
	CASE(cancelled_by_destruction, CLASSIC),
	CASE(refusals, CLASSIC),
	CASE(direct_full_table, CLASSIC),
};

TOPIC(trigger, cases)
