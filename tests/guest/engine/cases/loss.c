// SPDX-License-Identifier: GPL-2.0 OR BSD-2-Clause
/* Checked traffic for a network that loss.test has made bad. Either end may be rxe. */
#include <time.h>

#include "support.h"

#define MIXED_DEPTH 16
#define MIXED_ROUNDS 6
#define CROWD 64
#define PIECES 4
#define FLOOD_MESSAGES 512
#define FLOOD_BYTES (4 * KIB)
#define FULL_WINDOW 256
#define LINK_MTU 1500

/* Every kind of request in one queue, so that each kind of gap meets each kind of neighbour. */
static void mixed(void)
{
	static const enum ibv_wr_opcode opcodes[] = {
		IBV_WR_SEND,	  IBV_WR_RDMA_WRITE,	      IBV_WR_ATOMIC_FETCH_AND_ADD,
		IBV_WR_RDMA_READ, IBV_WR_RDMA_WRITE_WITH_IMM,
	};
	static const size_t sizes[] = { 8, 70 * KIB + 1, 3000, 20 * KIB };
	struct end *end = pair(IBV_QPT_RC);
	struct request chain[MIXED_DEPTH];

	for (int round = 0; round < MIXED_ROUNDS; round++) {
		step("round %d", round);
		for (int i = 0; i < MIXED_DEPTH; i++)
			chain[i] = sized(end, opcodes[(round + i) % COUNT_OF(opcodes)],
					 sizes[i % COUNT_OF(sizes)]);
		run(end, chain, MIXED_DEPTH);
	}
}

static void stream_with(enum ibv_wr_opcode opcode, uint8_t timeout)
{
	struct setup setup = defaults(IBV_QPT_RC);
	struct request *requests;
	struct end *end;

	setup.timeout = timeout;
	end = pair_with(setup);
	requests = many(end, opcode, 64 * KIB, MIXED_DEPTH);
	repeat(end, requests, MIXED_DEPTH);
}

/* rxe answers a repair only after all the READs before it, which takes a slow guest seconds. */
static void stream(enum ibv_wr_opcode opcode)
{
	stream_with(opcode, 20);
}

/* For rxe as the requester, which waits out its timeout for most losses. */
static void hasty_stream(enum ibv_wr_opcode opcode)
{
	stream_with(opcode, 16);
}

/* With no retry to spend, a loss that waited for the timeout would end the connection. */
static void spends_no_retry(void)
{
	int64_t resent = counter(&near, "completer_retry_err");
	struct setup setup = defaults(IBV_QPT_RC);
	struct request *requests;
	struct end *end;

	setup.timeout = 24;
	setup.retry_count = 0;
	end = pair_with(setup);
	requests = many(end, IBV_WR_SEND, 16 * KIB, MIXED_DEPTH);
	while (counter(&near, "completer_retry_err") < resent + 10)
		repeat(end, requests, MIXED_DEPTH);
}

/* The fewest that can have carried so many packets. A frame is as long as the link allows. */
static int64_t datagrams_for(int64_t packets)
{
	if (!counter(&near, "sent_native_pkts"))
		return packets;
	return packets * mtu_bytes(largest_mtu()) / LINK_MTU;
}

/* With a window each, they would overrun a small queue many times over. */
static void crowd(void)
{
	int64_t sent = counter(&near, "sent_pkts") + counter(&near, "send_err");
	int64_t received = counter(&far, "rcvd_pkts");
	struct slice source = memory(&near, MIB + CROWD);
	int64_t needed = CROWD * MIB / mtu_bytes(largest_mtu());
	struct ibv_sge sges[CROWD][PIECES];
	struct request writes[CROWD];
	struct end *ends[CROWD];

	for (int i = 0; i < CROWD; i++) {
		ends[i] = pair(IBV_QPT_RC);
		writes[i] = request(ends[i], IBV_WR_RDMA_WRITE, part(source, i, MIB),
				    memory(&far, MIB));
		for (int j = 0; j < PIECES; j++)
			sges[i][j] = sge_of(part(writes[i].local, j * MIB / PIECES, MIB / PIECES));
		writes[i].wr.sg_list = sges[i];
		writes[i].wr.num_sge = PIECES;
	}
	for (int i = 0; i < CROWD; i++)
		post(ends[i], &writes[i], 1);
	/* They share the link, so even the first to finish takes nearly all the time. */
	for (int i = 1; i <= CROWD; i++)
		WAIT_UNTIL(counter(&far, "rcvd_pkts") - received >=
			   datagrams_for(i * needed / CROWD));
	for (int i = 0; i < CROWD; i++)
		finish(ends[i], &writes[i], 1);

	sent = counter(&near, "sent_pkts") + counter(&near, "send_err") - sent;
	received = counter(&far, "rcvd_pkts") - received;
	CHECK_RANGE(sent, datagrams_for(needed), needed + needed / 4);
	/* Full frames would leave room for more waste within that bound. */
	CHECK_RANGE(sent - received, 0, received / 4);
}

static double seconds(void)
{
	struct timespec time;

	clock_gettime(CLOCK_MONOTONIC, &time);
	return time.tv_sec + time.tv_nsec * 1e-9;
}

/* Probes come first, and must not bring the end nearer. */
static void dead_link(void)
{
	int64_t timeouts = counter(&near, "ack_timeouts");
	struct setup setup = defaults(IBV_QPT_RC);
	struct request write;
	struct end *end;
	double start;

	setup.timeout = 15;
	setup.retry_count = 3;
	end = pair_with(setup);
	write = sized(end, IBV_WR_RDMA_WRITE, 8);
	start = seconds();
	post(end, &write, 1);
	expect_send(end, write.wr.wr_id, IBV_WC_RETRY_EXC_ERR);
	CHECK(seconds() - start >= (setup.retry_count + 1) * 4096e-9 * (1 << setup.timeout));
	CHECK_EQUAL(counter(&near, "ack_timeouts") - timeouts, setup.retry_count);
}

/* Returns the datagrams that it took, but for the one that each RNR NAK turned back. */
static int64_t flood(int depth)
{
	int64_t before = counter(&near, "sent_pkts") - counter(&near, "rcvd_rnr_err");
	struct setup setup = defaults(IBV_QPT_RC);
	struct request *sends;
	struct end *end;

	setup.cap = (struct ibv_qp_cap){ depth, 2, 1, 1, 0 };
	setup.rnr_timer = 1;
	end = pair_with(setup);
	sends = many(end, IBV_WR_SEND, FLOOD_BYTES, depth);
	for (int done = 0; done < FLOOD_MESSAGES; done += depth) {
		post(end, sends, depth);
		for (int i = 0; i < depth; i += 2) {
			prepare(end, sends + i, 2);
			finish(end, sends + i, 2);
		}
	}
	return counter(&near, "sent_pkts") - counter(&near, "rcvd_rnr_err") - before;
}

/* However much is offered to two receives, the work for each message stays the same. */
static void rnr_levels_off(void)
{
	int64_t needed = FLOOD_MESSAGES * FLOOD_BYTES / mtu_bytes(largest_mtu());
	int64_t naks = counter(&far, "send_rnr_err");

	for (int depth = 4; depth <= FLOOD_MESSAGES; depth *= 8) {
		int64_t sent;

		step("%d SENDs at a time", depth);
		sent = flood(depth);
		CHECK_RANGE(sent, datagrams_for(needed), 4 * needed + FULL_WINDOW);
	}
	CHECK(counter(&far, "send_rnr_err") > naks);
}

static const struct test_case cases[] = {
	CASE(mixed, CLASSIC),
	EACH(stream, PLAIN_COPIES, CLASSIC),
	EACH(hasty_stream, PLAIN_COPIES, CLASSIC),
	CASE(spends_no_retry, CLASSIC),
	CASE(crowd, CLASSIC),
	CASE(dead_link, CLASSIC),
	CASE(rnr_levels_off, CLASSIC),
};

TOPIC(loss, cases)
