// SPDX-License-Identifier: GPL-2.0 OR BSD-2-Clause
/* Completion events, and their moderation. */
#include <fcntl.h>
#include <poll.h>
#include <time.h>
#include <unistd.h>

#include "../../harness/harness.h"

#define PERIOD_MICROSECONDS 65000

static void destroy_channel(void *channel)
{
	CHECK_OK(ibv_destroy_comp_channel(channel));
}

static struct ibv_comp_channel *new_channel(struct side *side)
{
	struct ibv_comp_channel *channel = MUST(ibv_create_comp_channel(side->context));

	CHECK_OK(fcntl(channel->fd, F_SETFL, O_NONBLOCK));
	return own(channel, NULL, destroy_channel);
}

/* Both CQs of an end share one channel. */
static struct end *notified_end(struct side *side, enum ibv_qp_type type)
{
	struct ibv_comp_channel *channel = new_channel(side);
	struct setup setup = defaults(type);

	setup.send_cq = new_cq(side, 64, channel);
	setup.recv_cq = new_cq(side, 64, channel);
	return new_end(side, setup);
}

static struct end *notified_pair(enum ibv_qp_type type)
{
	return join(notified_end(&near, type), notified_end(&far, type));
}

static void arm(struct ibv_cq *cq, bool solicited_only)
{
	CHECK_OK(ibv_req_notify_cq(cq, solicited_only));
}

/* Sleeps in the kernel, with no poll of the CQ that could move things along. */
static void expect_notice(struct ibv_cq *cq)
{
	struct pollfd channel = { .fd = cq->channel->fd, .events = POLLIN };
	struct ibv_cq *notified;
	void *context;

	if (poll(&channel, 1, patience_seconds * 1000) != 1)
		fail("waited %u s for a completion event", patience_seconds);
	CHECK_OK(ibv_get_cq_event(cq->channel, &notified, &context));
	ibv_ack_cq_events(notified, 1);
	CHECK(notified == cq);
	CHECK(context == cq->cq_context);
}

static void expect_silence(struct ibv_cq *cq)
{
	struct pollfd channel = { .fd = cq->channel->fd, .events = POLLIN };

	linger();
	CHECK_EQUAL(poll(&channel, 1, 0), 0);
}

/* A completion must be there by the time that its event is. */
static void expect_ready(struct ibv_cq *cq, uint64_t id, enum ibv_wc_status status)
{
	struct ibv_wc wc;

	expect_notice(cq);
	CHECK_EQUAL(poll_cq(cq, 1, &wc), 1);
	CHECK_EQUAL(wc.wr_id, id);
	CHECK_EQUAL(wc.status, status);
}

static void next_completion(void)
{
	struct end *end = notified_pair(IBV_QPT_RC);
	struct request *sends = many(end, IBV_WR_SEND, 8, 20);

	for (struct request *send = sends; send < sends + 20; send++) {
		arm(end->setup.send_cq, false);
		arm(end->peer->setup.recv_cq, false);
		prepare(end, send, 1);
		post(end, send, 1);
		expect_ready(end->peer->setup.recv_cq, send->receive_id, IBV_WC_SUCCESS);
		expect_ready(end->setup.send_cq, send->wr.wr_id, IBV_WC_SUCCESS);
		model_effect(send);
	}
}

static void one_event_per_arming(void)
{
	struct end *end = notified_pair(IBV_QPT_RC);
	struct ibv_cq *cq = end->setup.send_cq;

	exchange(end, IBV_WR_RDMA_WRITE, 8);
	expect_silence(cq);
	arm(cq, false);
	arm(cq, false);
	expect_silence(cq);
	run(end, many(end, IBV_WR_RDMA_WRITE, 8, 4), 4);
	expect_notice(cq);
	exchange(end, IBV_WR_RDMA_WRITE, 8);
	expect_silence(cq);
}

static void check_solicited(enum ibv_qp_type type, enum ibv_wr_opcode opcode, size_t length)
{
	struct end *end = notified_pair(type);
	struct request *sends = many(end, opcode, length, 2);
	struct ibv_cq *cq = end->peer->setup.recv_cq;

	arm(cq, true);
	arm(end->setup.send_cq, true);
	run(end, &sends[0], 1);
	expect_silence(cq);
	sends[1].wr.send_flags |= IBV_SEND_SOLICITED;
	run(end, &sends[1], 1);
	expect_notice(cq);
	run(end, &sends[1], 1);
	expect_silence(cq);
	/* The flag speaks to the receiver alone. */
	expect_silence(end->setup.send_cq);
}

static void solicited_only(enum ibv_wr_opcode opcode)
{
	check_solicited(IBV_QPT_RC, opcode, 9000);
}

static void solicited_datagram(void)
{
	check_solicited(IBV_QPT_UD, IBV_WR_SEND, 8);
}

static void error_counts_as_solicited(void)
{
	struct end *end = notified_pair(IBV_QPT_RC);
	struct request send = sized(end, IBV_WR_SEND, 8);
	uint64_t id = receive(end, memory(&near, 8));

	arm(end->setup.recv_cq, true);
	move_to(end, IBV_QPS_ERR);
	expect_ready(end->setup.recv_cq, id, IBV_WC_WR_FLUSH_ERR);
	arm(end->setup.send_cq, true);
	post(end, &send, 1);
	expect_ready(end->setup.send_cq, send.wr.wr_id, IBV_WC_WR_FLUSH_ERR);
}

static void next_overrides_solicited(void)
{
	struct end *end = notified_pair(IBV_QPT_RC);
	struct ibv_cq *cq = end->peer->setup.recv_cq;

	for (int order = 0; order < 2; order++) {
		step("solicited only %s", order ? "first" : "last");
		arm(cq, order);
		arm(cq, !order);
		exchange(end, IBV_WR_SEND, 8);
		expect_notice(cq);
		expect_silence(cq);
	}
}

static void posts_in_error_notify(void)
{
	struct end *end = notified_pair(IBV_QPT_RC);
	struct request send = sized(end, IBV_WR_SEND, 8);

	move_to(end, IBV_QPS_ERR);
	arm(end->setup.recv_cq, false);
	expect_ready(end->setup.recv_cq, receive(end, send.local), IBV_WC_WR_FLUSH_ERR);
	arm(end->setup.send_cq, false);
	post(end, &send, 1);
	expect_ready(end->setup.send_cq, send.wr.wr_id, IBV_WC_WR_FLUSH_ERR);
}

static int64_t microseconds(void)
{
	struct timespec now;

	clock_gettime(CLOCK_MONOTONIC, &now);
	return now.tv_sec * 1000000LL + now.tv_nsec / 1000;
}

static void moderate(struct ibv_cq *cq, uint16_t count, uint16_t period)
{
	struct ibv_modify_cq_attr attr = { IBV_CQ_ATTR_MODERATE, { count, period } };

	CHECK_OK(ibv_modify_cq(cq, &attr));
}

static struct end *moderated_pair(uint16_t count)
{
	struct end *end = notified_pair(IBV_QPT_RC);

	moderate(end->setup.send_cq, count, PERIOD_MICROSECONDS);
	return end;
}

static bool event_beats_period(struct end *end, struct request *writes, int count)
{
	int64_t start = microseconds();

	arm(end->setup.send_cq, false);
	run(end, writes, count);
	expect_notice(end->setup.send_cq);
	return microseconds() - start < PERIOD_MICROSECONDS;
}

static void too_few_wait_for_the_period(void)
{
	struct end *end = moderated_pair(4);
	struct request *writes = many(end, IBV_WR_RDMA_WRITE, 8, 2);

	CHECK(!event_beats_period(end, writes, 2));
	step("with the count started afresh");
	CHECK(!event_beats_period(end, writes, 2));
	expect_silence(end->setup.send_cq);
}

/* A slow machine may need several tries. */
static void enough_do_not_wait(void)
{
	struct end *end = moderated_pair(2);
	struct request *writes = many(end, IBV_WR_RDMA_WRITE, 8, 2);

	WAIT_UNTIL(event_beats_period(end, writes, 2));
}

static struct end *holding_an_event(void)
{
	struct end *end = moderated_pair(0);

	arm(end->setup.send_cq, false);
	exchange(end, IBV_WR_RDMA_WRITE, 8);
	return end;
}

static void turning_off_releases(void)
{
	struct ibv_cq *cq = holding_an_event()->setup.send_cq;
	struct pollfd channel = { .fd = cq->channel->fd, .events = POLLIN };

	moderate(cq, 0, 0);
	CHECK_EQUAL(poll(&channel, 1, 0), 1);
	expect_notice(cq);
}

static void held_through_a_resize(void)
{
	struct ibv_cq *cq = holding_an_event()->setup.send_cq;

	CHECK_OK(ibv_resize_cq(cq, 200));
	expect_notice(cq);
}

/* The debug kernel would report a timer that had outlived its CQ. */
static void destroyed_while_holding(void)
{
	struct end *end = holding_an_event();

	release(end->qp);
	release(end->setup.send_cq);
	usleep(PERIOD_MICROSECONDS);
	exchange(pair(IBV_QPT_RC), IBV_WR_SEND, 8);
}

static void limits_are_reported(void)
{
	struct ibv_device_attr_ex attr;

	CHECK_OK(ibv_query_device_ex(near.context, NULL, &attr));
	CHECK_EQUAL(attr.cq_mod_caps.max_cq_count, UINT16_MAX);
	CHECK_EQUAL(attr.cq_mod_caps.max_cq_period, UINT16_MAX);
}

static const struct test_case moderated[] = {
	CASE(too_few_wait_for_the_period, CLASSIC), CASE(enough_do_not_wait, CLASSIC),
	CASE(turning_off_releases, CLASSIC),	    CASE(held_through_a_resize, EXTENDED),
	CASE(destroyed_while_holding, CLASSIC),	    CASE(limits_are_reported, CLASSIC),
};

static const struct test_case cases[] = {
	CASE(next_completion, 0),
	CASE(one_event_per_arming, 0),
	EACH(solicited_only, TWO_SIDED, DATA),
	CASE(solicited_datagram, DATA),
	CASE(error_counts_as_solicited, CLASSIC),
	CASE(next_overrides_solicited, CLASSIC),
	CASE(posts_in_error_notify, 0),
};

TOPIC(notify, cases)
TOPIC(moderation, moderated)
