// SPDX-License-Identifier: GPL-2.0 OR BSD-2-Clause
/* Work without end, or nearly so, leaves the only CPU to another task. Counts instructions. */
#include <unistd.h>

#include "support.h"

#define PIECES 32
#define PIECE_BYTES (64 * MIB)
#define RETRYING_QPS 64
#define RETRY_MICROSECONDS 300000
#define SPINNING_BYTES (16 * MIB)
#define SPINNING_NANOSECONDS 200000000

static void endless_rnr_retry(void)
{
	struct setup setup = defaults(IBV_QPT_RC);
	struct request sends[RETRYING_QPS];
	struct end *ends[RETRYING_QPS];
	struct witness *witness;
	int64_t naks;

	/* 10 µs */
	setup.rnr_timer = 1;
	for (int i = 0; i < RETRYING_QPS; i++) {
		ends[i] = pair_with(setup);
		sends[i] = sized(ends[i], IBV_WR_SEND, 64 * KIB);
	}
	naks = counter(&near, "rcvd_rnr_err");
	witness = call_witness();
	for (int i = 0; i < RETRYING_QPS; i++)
		post(ends[i], &sends[i], 1);
	usleep(RETRY_MICROSECONDS);
	dismiss_witness(witness);
	/* More than any count but the endless one allows. */
	CHECK_RANGE(counter(&near, "rcvd_rnr_err") - naks, 8 * RETRYING_QPS, INT64_MAX);
	for (int i = 0; i < RETRYING_QPS; i++) {
		prepare(ends[i], &sends[i], 1);
		finish(ends[i], &sends[i], 1);
	}
}

/* Each side names one buffer over and over. */
static void largest_message(void)
{
	struct setup setup = defaults(IBV_QPT_RC);
	struct ibv_sge sources[PIECES], sinks[PIECES];
	struct witness *witness;
	struct request send;
	struct end *end;

	setup.cap = (struct ibv_qp_cap){ 1, 1, PIECES, PIECES, 0 };
	end = pair_with(setup);
	send = sized(end, IBV_WR_SEND, PIECE_BYTES);
	for (int i = 0; i < PIECES; i++) {
		sources[i] = sge_of(send.local);
		sinks[i] = sge_of(send.remote);
	}
	send.wr.sg_list = sources;
	send.wr.num_sge = PIECES;
	CHECK_OK(try_receive(end->peer, 1, sinks, PIECES));

	witness = call_witness();
	post(end, &send, 1);
	expect_sent(end, &send);
	dismiss_witness(witness);
	CHECK_EQUAL(expect_receive(end->peer, 1, IBV_WC_SUCCESS).byte_len, 1LL << 31);
	model_effect(&send);
}

static void spinning_poller(void)
{
	struct end *end = pair(IBV_QPT_RC);
	struct request read = sized(end, IBV_WR_RDMA_READ, SPINNING_BYTES);
	struct witness *witness = call_witness();
	int64_t start = nanoseconds();
	struct ibv_wc wc;

	do {
		post(end, &read, 1);
		while (!poll_cq(end->setup.send_cq, 1, &wc))
			;
		CHECK_EQUAL(wc.status, IBV_WC_SUCCESS);
	} while (nanoseconds() - start < SPINNING_NANOSECONDS);
	dismiss_witness(witness);
	model_effect(&read);
}

static void spinning_engine(void)
{
	start_engine("0", "10s");
	wake_engine(pair(IBV_QPT_RC));
	spinning_poller();
}

static const struct test_case cases[] = {
	CASE(endless_rnr_retry, CLASSIC),
	CASE(largest_message, CLASSIC),
	CASE(spinning_poller, CLASSIC),
	CASE(spinning_engine, CLASSIC),
};

TOPIC(stall, cases)
