// SPDX-License-Identifier: GPL-2.0 OR BSD-2-Clause
/* Each error of docs/verbs.md has the same outcome on both carriers, at both ends. */
#include <poll.h>
#include <stdio.h>

#include "support.h"

#define REQUESTS 3
#define RECEIVES 3
#define NONE (-1)

/* Of one end. The statuses are in order, and the events are a set. */
struct outcome {
	int sends[REQUESTS + 1];
	int receives[RECEIVES + 1];
	unsigned int events;
	int state;
};

/* The second of three requests is the one that fails. The others are SENDs. */
struct attempt {
	struct setup sender, receiver;
	struct end *end;
	struct request requests[REQUESTS];
	struct ibv_sge receives[RECEIVES];
	int receive_count;
};

/* What the second request and the second receive end with on RC, and the receiver's events. */
struct error {
	const char *name;
	enum ibv_wr_opcode opcode;
	void (*set_up)(struct attempt *attempt);
	void (*spoil)(struct attempt *attempt);
	int sender;
	int receiver;
	unsigned int events;
};

static void spoil_lkey(struct attempt *attempt)
{
	attempt->requests[1].sge.lkey = 0;
}

static void make_too_long(struct attempt *attempt)
{
	attempt->requests[1].sge.length = (1U << 31) + 1;
}

static void invalidate_nothing(struct attempt *attempt)
{
	attempt->requests[1].wr.opcode = IBV_WR_LOCAL_INV;
	attempt->requests[1].wr.invalidate_rkey = 0;
}

static void spoil_rkey(struct attempt *attempt)
{
	set_rkey(&attempt->requests[1], 0);
}

static void forbid(struct attempt *attempt)
{
	attempt->receiver.access = 0;
}

static void misalign(struct attempt *attempt)
{
	set_remote_address(&attempt->requests[1], address_of(attempt->requests[1].remote) + 4);
}

static void shorten_receive(struct attempt *attempt)
{
	attempt->receives[1].length--;
}

static void spoil_receive(struct attempt *attempt)
{
	attempt->receives[1].lkey = 0;
}

static void allow_one_rnr(struct attempt *attempt)
{
	attempt->sender.rnr_retry = 1;
}

static void post_one_receive(struct attempt *attempt)
{
	attempt->receive_count = 1;
}

static void hurry(struct attempt *attempt)
{
	attempt->sender.timeout = 10;
}

static void silence_peer(struct attempt *attempt)
{
	move_to(attempt->end->peer, IBV_QPS_RESET);
	move_to(attempt->end->peer, IBV_QPS_INIT);
}

static void shrink_cq(struct attempt *attempt)
{
	attempt->receiver.recv_cq = new_cq(&far, 1, NULL);
}

#define SEND IBV_WR_SEND
#define WRITE IBV_WR_RDMA_WRITE
#define FLUSHED IBV_WC_WR_FLUSH_ERR

static const struct error errors[] = {
	{ "a bad lkey", SEND, NULL, spoil_lkey, IBV_WC_LOC_PROT_ERR, NONE, 0 },
	{ "too long", SEND, NULL, make_too_long, IBV_WC_LOC_LEN_ERR, NONE, 0 },
	{ "a local invalidate", WRITE, NULL, invalidate_nothing, IBV_WC_MW_BIND_ERR, NONE, 0 },
	{ "a bad rkey", WRITE, NULL, spoil_rkey, IBV_WC_REM_ACCESS_ERR, FLUSHED,
	  BIT(IBV_EVENT_QP_ACCESS_ERR) },
	{ "a bad rkey to read", IBV_WR_RDMA_READ, NULL, spoil_rkey, IBV_WC_REM_ACCESS_ERR, FLUSHED,
	  BIT(IBV_EVENT_QP_ACCESS_ERR) },
	{ "a bad rkey and an immediate", IBV_WR_RDMA_WRITE_WITH_IMM, NULL, spoil_rkey,
	  IBV_WC_REM_ACCESS_ERR, IBV_WC_LOC_ACCESS_ERR, 0 },
	{ "forbidden", WRITE, forbid, NULL, IBV_WC_REM_INV_REQ_ERR, FLUSHED,
	  BIT(IBV_EVENT_QP_REQ_ERR) },
	{ "misaligned", IBV_WR_ATOMIC_FETCH_AND_ADD, NULL, misalign, IBV_WC_REM_INV_REQ_ERR,
	  FLUSHED, BIT(IBV_EVENT_QP_REQ_ERR) },
	{ "a short receive", SEND, NULL, shorten_receive, IBV_WC_REM_INV_REQ_ERR,
	  IBV_WC_LOC_LEN_ERR, 0 },
	{ "a receive's bad lkey", SEND, NULL, spoil_receive, IBV_WC_REM_OP_ERR, IBV_WC_LOC_PROT_ERR,
	  0 },
	{ "no receive", SEND, allow_one_rnr, post_one_receive, IBV_WC_RNR_RETRY_EXC_ERR, NONE, 0 },
	{ "no answer", SEND, hurry, silence_peer, FLUSHED, NONE, 0 },
	{ "a full CQ", SEND, shrink_cq, NULL, IBV_WC_REM_OP_ERR, NONE,
	  BIT(IBV_EVENT_CQ_ERR) | BIT(IBV_EVENT_QP_FATAL) },
};

static void set_direct(const char *value)
{
	run_tool((const char *[]){ "skiffctl", "set", near.device->name, "direct", value, NULL });
}

static void restore_direct(void *unused)
{
	set_direct("on");
}

static void take_statuses(struct ibv_cq *cq, int *statuses, int room)
{
	struct ibv_wc wc;

	for (int i = 0; i < room; i++)
		if (statuses[i] == NONE && poll_cq(cq, 1, &wc))
			statuses[i] = wc.status;
		else if (statuses[i] == NONE)
			return;
}

static void observe(struct end *end, struct outcome *outcome)
{
	struct pollfd events = { .fd = end->side->context->async_fd, .events = POLLIN };
	struct ibv_async_event event;

	/* Its locks are free only once the QP has finished with what it was given. */
	outcome->state = query(end).qp_state;
	take_statuses(end->setup.send_cq, outcome->sends, REQUESTS + 1);
	take_statuses(end->setup.recv_cq, outcome->receives, RECEIVES + 1);
	while (poll(&events, 1, 0) > 0 && !ibv_get_async_event(end->side->context, &event)) {
		outcome->events |= BIT(event.event_type);
		ibv_ack_async_event(&event);
	}
}

static char *describe(const struct outcome *outcome)
{
	return text_of("sends %d %d %d, receives %d %d %d, events %#x, state %d", outcome->sends[0],
		       outcome->sends[1], outcome->sends[2], outcome->receives[0],
		       outcome->receives[1], outcome->receives[2], outcome->events, outcome->state);
}

/* Fills in the sender's outcome, and then the receiver's. */
static void provoke(const struct error *error, enum ibv_qp_type type, size_t length,
		    struct outcome *outcomes)
{
	void *mark = allocate(1);
	struct attempt attempt = { .sender = defaults(type),
				   .receiver = defaults(type),
				   .receive_count = RECEIVES };
	struct wait wait = {};
	struct end *end;

	if (error->set_up)
		error->set_up(&attempt);
	end = join(new_end(&near, attempt.sender), new_end(&far, attempt.receiver));
	attempt.end = end;
	for (int i = 0; i < REQUESTS; i++) {
		attempt.requests[i] = sized(end, i == 1 ? error->opcode : SEND, length);
		attempt.receives[i] = sge_of(attempt.requests[i].remote);
	}
	if (error->spoil)
		error->spoil(&attempt);
	for (int i = 0; i < attempt.receive_count; i++)
		CHECK_OK(try_receive(end->peer, i, &attempt.receives[i], 1));
	post(end, attempt.requests, REQUESTS);

	memset(outcomes, NONE, 2 * sizeof(*outcomes));
	outcomes[0].events = 0;
	outcomes[1].events = 0;
	for (observe(end, outcomes); outcomes->sends[REQUESTS - 1] == NONE; observe(end, outcomes))
		wait_more(&wait, "the last send completion");
	linger();
	observe(end, &outcomes[0]);
	observe(end->peer, &outcomes[1]);
	release_down_to(mark);
}

static bool applies(const struct error *error, enum ibv_qp_type type)
{
	if (type == IBV_QPT_UD)
		return error->opcode == SEND;
	return type == IBV_QPT_RC || (BIT(error->opcode) & (SENDS | WRITES));
}

static void check_table(const struct error *error, size_t length, const struct outcome *outcomes)
{
	bool hidden_imm = error->opcode == IBV_WR_RDMA_WRITE_WITH_IMM &&
			  length > mtu_bytes(largest_mtu());

	CHECK_EQUAL(outcomes[0].sends[0],
		    error->spoil == silence_peer ? IBV_WC_RETRY_EXC_ERR : IBV_WC_SUCCESS);
	CHECK_EQUAL(outcomes[0].sends[1], error->sender);
	CHECK_EQUAL(outcomes[0].state, IBV_QPS_ERR);
	CHECK_EQUAL(outcomes[1].receives[1], hidden_imm ? FLUSHED : error->receiver);
	CHECK_EQUAL(outcomes[1].events, hidden_imm ? BIT(IBV_EVENT_QP_ACCESS_ERR) : error->events);
}

static void compare(enum ibv_qp_type type, size_t length)
{
	struct outcome outcomes[2][COUNT_OF(errors)][2];

	own(NULL, NULL, restore_direct);
	for (int wire = 0; wire < 2; wire++) {
		int64_t before;

		set_direct(wire ? "off" : "on");
		before = counter(&near, "direct_pkts");
		for (int i = 0; i < COUNT_OF(errors); i++) {
			if (!applies(&errors[i], type))
				continue;
			step("%s, %s", errors[i].name, wire ? "by wire" : "direct");
			provoke(&errors[i], type, length, outcomes[wire][i]);
			for (int side = 0; wire && side < 2; side++)
				if (memcmp(&outcomes[0][i][side], &outcomes[1][i][side],
					   sizeof(struct outcome)))
					fail("the %s has %s; direct, it had %s",
					     side ? "receiver" : "sender",
					     describe(&outcomes[1][i][side]),
					     describe(&outcomes[0][i][side]));
			if (type == IBV_QPT_RC && wire)
				check_table(&errors[i], length, outcomes[wire][i]);
		}
		CHECK_EQUAL(counter(&near, "direct_pkts") == before, wire);
	}
}

static void reliable(void)
{
	compare(IBV_QPT_RC, 24);
}

static void reliable_and_long(void)
{
	compare(IBV_QPT_RC, 3 * mtu_bytes(largest_mtu()) + 24);
}

static void unreliable(void)
{
	compare(IBV_QPT_UC, 24);
}

static void unreliable_and_long(void)
{
	compare(IBV_QPT_UC, 3 * mtu_bytes(largest_mtu()) + 24);
}

static void datagrams(void)
{
	compare(IBV_QPT_UD, 24);
}

static const struct test_case cases[] = {
	CASE(reliable, CLASSIC),   CASE(reliable_and_long, CLASSIC),
	CASE(unreliable, CLASSIC), CASE(unreliable_and_long, CLASSIC),
	CASE(datagrams, CLASSIC),
};

TOPIC(carriers, cases)
