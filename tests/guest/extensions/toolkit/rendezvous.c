// SPDX-License-Identifier: GPL-2.0 OR BSD-2-Clause
/* Messages whose data the matching device fetches, and then acknowledges. */
#include "fixture.h"

#define LONGEST_HEADER 64
/* More than a QP has READs under way. */
#define CROWD 40

/* One rendezvous, from a near end to the SRQ. */
struct meeting {
	uint64_t tag, tag_id, reply_id;
	struct slice header, reply, data, inbox;
};

static struct meeting plan(struct slice sent, struct slice inbox, size_t header_bytes)
{
	struct meeting meeting = {
		.tag = new_id(),
		.header = part(sent, 0, header_bytes),
		.reply = part(sent, LONGEST_HEADER, LONGEST_HEADER),
		.data = part(sent, 2 * LONGEST_HEADER, sent.length - 2 * LONGEST_HEADER),
		.inbox = inbox,
	};

	write_rendezvous(meeting.header, meeting.tag, meeting.data);
	return meeting;
}

static struct meeting plan_of(size_t length, size_t room)
{
	return plan(memory(&near, 2 * LONGEST_HEADER + length), memory(&far, room),
		    sizeof(struct tag_headers));
}

static struct meeting *plan_crowd(size_t length)
{
	size_t each = 2 * LONGEST_HEADER + length;
	struct slice sent = memory(&near, CROWD * each), inbox = memory(&far, CROWD * length);
	struct meeting *meetings = allocate(CROWD * sizeof(*meetings));

	for (int i = 0; i < CROWD; i++)
		meetings[i] = plan(part(sent, i * each, each), part(inbox, i * length, length),
				   sizeof(struct tag_headers) + i % 33);
	return meetings;
}

static void announce(struct matcher *matcher, struct end *end, struct meeting *meeting)
{
	meeting->tag_id = add_tag(matcher, meeting->tag, EXACT, meeting->inbox).tm.add.recv_wr_id;
	send_message(end, meeting->header);
}

static void expect_match(struct matcher *matcher, const struct meeting *meeting)
{
	struct tagged_wc found =
		expect_tagged(matcher, meeting->tag_id, IBV_WC_TM_RECV, IBV_WC_TM_MATCH);

	CHECK_EQUAL(found.info.tag, meeting->tag);
	CHECK_EQUAL(found.info.priv, context_for(meeting->tag));
}

/* The reply comes before the receiver has made any call. */
static void expect_reply(struct end *end, struct meeting *meeting)
{
	struct ibv_wc wc = expect_receive(end, receive(end, meeting->reply), IBV_WC_SUCCESS);

	CHECK_EQUAL(wc.byte_len, meeting->header.length);
	write_tag_header(meeting->header, IBV_TMH_FIN, meeting->tag);
	model_copy(meeting->reply, meeting->header);
	check_memory(meeting->reply);
	model_copy(meeting->inbox, meeting->data);
	check_memory(meeting->inbox);
}

static void expect_data(struct matcher *matcher, const struct meeting *meeting)
{
	struct tagged_wc found =
		expect_tagged(matcher, meeting->tag_id, IBV_WC_TM_RECV, IBV_WC_TM_DATA_VALID);

	CHECK_EQUAL(found.wc.byte_len, meeting->data.length);
}

static void meet(struct matcher *matcher, struct end *end, struct meeting meeting)
{
	announce(matcher, end, &meeting);
	expect_reply(end, &meeting);
	expect_match(matcher, &meeting);
	expect_data(matcher, &meeting);
}

static void fetches(void)
{
	static const size_t lengths[] = { 0, 1, 3000, 300 * KIB };
	struct matcher *matcher = new_matcher(&far, 1);
	struct end *end = new_sender(matcher);

	for (int i = 0; i < COUNT_OF(lengths); i++) {
		step("%zu bytes", lengths[i]);
		meet(matcher, end, plan_of(lengths[i], lengths[i] + 9 * (i % 2)));
		exchange(end->peer, IBV_WR_SEND, 24);
	}
}

static void scattered(void)
{
	struct matcher *matcher = new_matcher(&far, 1);
	struct end *end = new_sender(matcher);
	struct meeting meeting = plan_of(2500, 8000);
	struct ibv_sge sges[4];
	struct ibv_ops_wr wr = tag_addition(meeting.tag, EXACT, sges);

	for (int i = 0; i < COUNT_OF(sges); i++)
		sges[i] = sge_of(part(meeting.inbox, 2000 * i, 1000));
	for (int i = 0; i < 3; i++)
		model_copy(part(meeting.inbox, 2000 * i, 1000),
			   part(meeting.data, 1000 * i, i < 2 ? 1000 : 500));
	wr.tm.add.num_sge = COUNT_OF(sges);
	CHECK_OK(try_tag_op(matcher, &wr));
	meeting.tag_id = wr.tm.add.recv_wr_id;
	send_message(end, meeting.header);
	expect_match(matcher, &meeting);
	expect_data(matcher, &meeting);
}

/* In RTR the QP matches, and keeps its READs until it may send. */
static struct end *stalled_sender(struct matcher *matcher, struct skiffdv_cntr *cntr,
				  struct meeting *meetings)
{
	struct setup setup = matching_setup(matcher);
	struct end *end = new_end(&near, defaults(IBV_QPT_RC));

	/* The device needs no send queue of the program's. */
	setup.cap = (struct ibv_qp_cap){};
	setup.signal_all = true;
	introduce(end, new_end(&far, setup));
	CHECK_OK(skiffdv_attach_cntr(end->peer->qp, cntr, ALL_OPS));
	raise_to(end, IBV_QPS_RTS);
	raise_to(end->peer, IBV_QPS_RTR);
	for (int i = 0; i < CROWD; i++) {
		announce(matcher, end, &meetings[i]);
		expect_match(matcher, &meetings[i]);
	}
	expect_event(&far, IBV_EVENT_COMM_EST, end->peer->qp);
	return end;
}

/* Each counts as one receive, and the device's own requests do not count. */
static void crowd_of(size_t length)
{
	struct skiffdv_cntr *cntr = new_cntr(&far);
	struct matcher *matcher = new_matcher(&far, 1);
	struct meeting *meetings = plan_crowd(length);
	struct end *end = stalled_sender(matcher, cntr, meetings);

	expect_counts(cntr, 0, 0);
	move_to(end->peer, IBV_QPS_RTS);
	for (int i = 0; i < CROWD; i++) {
		expect_reply(end, &meetings[i]);
		expect_data(matcher, &meetings[i]);
	}
	expect_counts(cntr, CROWD, 0);
}

static void crowd(void)
{
	crowd_of(100);
}

static void lossy_crowd(void)
{
	crowd_of(10 * KIB);
}

/* Every buffer has come back by the time of the event. */
static void flushed(void)
{
	struct skiffdv_cntr *cntr = new_cntr(&far);
	struct matcher *matcher = new_matcher(&far, 1);
	struct meeting *meetings = plan_crowd(8);
	struct end *end = stalled_sender(matcher, cntr, meetings);

	move_to(end->peer, IBV_QPS_ERR);
	expect_event(&far, IBV_EVENT_QP_LAST_WQE_REACHED, end->peer->qp);
	CHECK_EQUAL(skiffdv_read_cntr_error(cntr), CROWD);
	for (int i = 0; i < CROWD; i++)
		expect_receive(end->peer, meetings[i].tag_id, IBV_WC_WR_FLUSH_ERR);
}

static void dropped_with_their_queue_pair(void)
{
	struct skiffdv_cntr *cntr = new_cntr(&far);
	struct matcher *matcher = new_matcher(&far, 1);
	struct end *end = stalled_sender(matcher, cntr, plan_crowd(8));

	release(stalled_sender(matcher, cntr, plan_crowd(8))->peer->qp);
	reconnect(end);
	meet(matcher, end, plan_of(8, 8));
	expect_counts(cntr, 1, 0);
}

static void buffer_too_short(void)
{
	struct matcher *matcher = new_matcher(&far, 1);
	struct end *end = new_sender(matcher);

	for (size_t room = 8; room < 100; room += 91) {
		struct meeting meeting = plan_of(100, room);
		size_t kept = room < meeting.header.length ? room : meeting.header.length;

		announce(matcher, end, &meeting);
		expect_receive(end->peer, meeting.tag_id, IBV_WC_TM_RNDV_INCOMPLETE);
		model_copy(meeting.inbox, part(meeting.header, 0, kept));
		check_guarded(meeting.inbox);
	}
	meet(matcher, end, plan_of(100, 100));
}

static void unexpected_is_left_alone(void)
{
	struct matcher *matcher = new_matcher(&far, 1);
	struct end *end = new_sender(matcher);
	struct meeting meeting = plan_of(100, 100);
	uint64_t id = receive(end->peer, meeting.inbox);

	send_message(end, meeting.header);
	expect_tagged(matcher, id, IBV_WC_TM_RECV, 0);
	model_copy(meeting.inbox, meeting.header);
	/* A reply would take the receive first. */
	exchange(end->peer, IBV_WR_SEND, 24);
}

static void bad_keys(void)
{
	struct matcher *matcher = new_matcher(&far, 1);

	for (int local = 0; local < 2; local++) {
		struct end *end = new_sender(matcher);
		struct meeting meeting = plan_of(100, 100);
		struct request send = request(end, IBV_WR_SEND, meeting.header, meeting.header);
		struct slice doomed = memory(local ? &far : &near, 100);

		write_rendezvous(meeting.header, meeting.tag, local ? meeting.data : doomed);
		meeting.tag_id =
			add_tag(matcher, meeting.tag, EXACT, local ? doomed : meeting.inbox)
				.tm.add.recv_wr_id;
		release(doomed.buffer->mr);
		move_to(end->peer, IBV_QPS_SQD);
		post(end, &send, 1);
		expect_sent(end, &send);
		move_to(end->peer, IBV_QPS_RTS);
		expect_match(matcher, &meeting);
		expect_receive(end->peer, meeting.tag_id,
			       local ? IBV_WC_LOC_PROT_ERR : IBV_WC_REM_ACCESS_ERR);
		expect_event(&far, IBV_EVENT_QP_LAST_WQE_REACHED, end->peer->qp);
		if (!local)
			expect_event(&near, IBV_EVENT_QP_ACCESS_ERR, end->qp);
	}
}

static void reply_fails(void)
{
	struct matcher *matcher = new_matcher(&far, 1);
	struct end *end = idle_sender(matcher);
	struct meeting meeting = plan_of(100, 100);

	end->peer->setup.rnr_retry = 0;
	announce(matcher, start_pair(end), &meeting);
	expect_match(matcher, &meeting);
	expect_data(matcher, &meeting);
	model_copy(meeting.inbox, meeting.data);
	expect_event(&far, IBV_EVENT_QP_FATAL, end->peer->qp);
	expect_event(&far, IBV_EVENT_QP_LAST_WQE_REACHED, end->peer->qp);
}

static const struct test_case cases[] = {
	CASE(fetches, CLASSIC),
	CASE(scattered, CLASSIC),
	CASE(crowd, CLASSIC),
	CASE(lossy_crowd, CLASSIC),
	CASE(flushed, CLASSIC),
	CASE(dropped_with_their_queue_pair, CLASSIC),
	CASE(buffer_too_short, CLASSIC),
	CASE(unexpected_is_left_alone, CLASSIC),
	CASE(bad_keys, CLASSIC),
	CASE(reply_fails, CLASSIC),
};

TOPIC(rendezvous, cases)
