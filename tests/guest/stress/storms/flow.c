// SPDX-License-Identifier: GPL-2.0 OR BSD-2-Clause
/*
 * Traffic that may be cut off at any moment. Each batch writes a message to the peer, reads it
 * back, adds to a counter there and sends the message. Whatever completes well must be right.
 */
#include "storm.h"

/* More than a turn, so that the worker has a part in it. */
#define MESSAGE_BYTES (160 * KIB)
#define GAP_BYTES 64
#define NAP_MICROSECONDS 10000
/* With seven retries, a dead peer is given up after two seconds. */
#define TIMEOUT_CODE 16

enum area {
	LANDING,
	COUNTER,
	INBOX,
	ECHO,
	OLD_COUNT,
	SOURCE,
	AREAS
};
enum errand {
	WRITING,
	READING,
	ADDING,
	SENDING,
	RECEIVING
};

static size_t size_of(enum area area)
{
	return area == COUNTER || area == OLD_COUNT ? sizeof(uint64_t) : MESSAGE_BYTES;
}

static size_t offset_of(enum area area)
{
	return area ? offset_of(area - 1) + size_of(area - 1) + GAP_BYTES : 0;
}

static struct slice area_of(const struct flow *flow, enum area area)
{
	return part(flow->memory, offset_of(area), size_of(area));
}

struct slice flow_exposed(const struct flow *flow)
{
	return part(flow->memory, 0, offset_of(SOURCE));
}

static uint64_t *words_of(const struct flow *flow, enum area area)
{
	return (uint64_t *)bytes_of(area_of(flow, area));
}

static struct ibv_sge sge_in(const struct flow *flow, enum area area, uint32_t length)
{
	return (struct ibv_sge){ (uintptr_t)words_of(flow, area), length, flow->lkey };
}

static uint64_t pattern(uint64_t batch, size_t index)
{
	return (batch << 20 | index) * 0x9e3779b97f4a7c15;
}

/* Once its device has gone, an end can learn nothing more. */
static bool is_accepted(struct flow *flow, int error)
{
	CHECK(!error || error == EIO);
	if (error)
		flow->told = true;
	return !error;
}

static void post_receive(struct flow *flow)
{
	struct ibv_sge sge = sge_in(flow, INBOX, MESSAGE_BYTES);

	flow->receiving = is_accepted(flow, try_receive(flow->end, RECEIVING, &sge, 1));
}

static void post_batch(struct flow *flow)
{
	unsigned int most = MESSAGE_BYTES >> rand_r(&flow->seed) % 12;
	unsigned int length = 1 + rand_r(&flow->seed) % most;
	struct ibv_sge sges[] = { sge_in(flow, SOURCE, length), sge_in(flow, ECHO, length),
				  sge_in(flow, OLD_COUNT, 8), sge_in(flow, SOURCE, length) };
	struct ibv_send_wr *bad, wrs[] = {
		{ .opcode = IBV_WR_RDMA_WRITE, .wr.rdma = { flow->peer.address, flow->peer.rkey } },
		{ .opcode = IBV_WR_RDMA_READ, .wr.rdma = { flow->peer.address, flow->peer.rkey } },
		{ .opcode = IBV_WR_ATOMIC_FETCH_AND_ADD,
		  .wr.atomic = { flow->peer.address + offset_of(COUNTER), 1, 0, flow->peer.rkey } },
		{ .opcode = IBV_WR_SEND },
	};
	uint64_t *source = words_of(flow, SOURCE);

	for (size_t i = 0, batch = flow->batches; i * sizeof(*source) < length; i++)
		source[i] = pattern(batch, i);
	for (int i = 0; i < COUNT_OF(wrs); i++) {
		wrs[i].wr_id = i;
		wrs[i].sg_list = &sges[i];
		wrs[i].num_sge = 1;
		wrs[i].next = i < SENDING ? &wrs[i + 1] : NULL;
	}
	flow->length = length;
	flow->unfinished = COUNT_OF(wrs);
	is_accepted(flow, ibv_post_send(flow->end->qp, wrs, &bad));
}

static void check_received(struct flow *flow, uint32_t length)
{
	const uint64_t *inbox = words_of(flow, INBOX);

	for (size_t i = 0; i < length / sizeof(*inbox); i++)
		if (inbox[i] != pattern(flow->received, i))
			fail("word %zu of message %u is wrong", i, flow->received);
	flow->received++;
}

static void take_completion(struct flow *flow, const struct ibv_wc *wc)
{
	if (wc->wr_id == RECEIVING) {
		CHECK(flow->receiving);
		flow->receiving = false;
	} else {
		CHECK(flow->unfinished);
		CHECK_EQUAL(wc->wr_id, RECEIVING - flow->unfinished--);
	}
	if (wc->status != IBV_WC_SUCCESS)
		flow->failed = true;
	else if (wc->wr_id == READING)
		CHECK_OK(memcmp(words_of(flow, ECHO), words_of(flow, SOURCE), flow->length));
	else if (wc->wr_id == ADDING)
		CHECK_EQUAL(*words_of(flow, OLD_COUNT), flow->batches);
	else if (wc->wr_id == SENDING)
		flow->batches++;
	else if (wc->wr_id == RECEIVING)
		check_received(flow, wc->byte_len);
}

static void post_what_is_due(struct flow *flow)
{
	if (!flow->receiving)
		post_receive(flow);
	if (!flow->unfinished) {
		if (flow->rest_microseconds)
			usleep(flow->rest_microseconds);
		post_batch(flow);
	}
}

static void *run_flow(void *argument)
{
	struct flow *flow = argument;

	step("the traffic of %s", flow->end->side->device->name);
	while (!flow->told) {
		struct ibv_wc wc;
		int found;

		if (!flow->failed)
			post_what_is_due(flow);
		if (flow->halt)
			break;
		found = ibv_poll_cq(flow->end->setup.send_cq, 1, &wc);
		if (found > 0)
			take_completion(flow, &wc);
		else if (is_accepted(flow, -found))
			usleep(NAP_MICROSECONDS);
		if (flow->failed && !flow->unfinished && !flow->receiving)
			flow->told = true;
	}
	return NULL;
}

struct flow *flow_open(struct side *side)
{
	struct flow *flow = allocate(sizeof(*flow));
	struct setup setup = defaults(IBV_QPT_RC);
	struct ibv_mr *mr;

	setup.cap = (struct ibv_qp_cap){ 4, 1, 1, 1, 0 };
	setup.signal_all = true;
	setup.timeout = TIMEOUT_CODE;
	setup.mtu = IBV_MTU_256 + dice(largest_mtu());
	setup.psn = 0xffffff - dice(1000);
	setup.send_cq = new_cq(side, 8, NULL);
	setup.recv_cq = setup.send_cq;
	flow->end = new_end(side, setup);
	flow->memory = memory_in(side->pd, offset_of(AREAS),
				 FULL_ACCESS | (one_in(3) ? IBV_ACCESS_ON_DEMAND : 0));
	set_word(area_of(flow, COUNTER), 0);
	mr = flow->memory.buffer->mr;
	flow->lkey = mr->lkey;
	flow->seed = random_bits();
	flow->own = (struct contact){ .gid = side->gid,
				      .qpn = flow->end->qp->qp_num,
				      .psn = setup.psn,
				      .mtu = setup.mtu,
				      .rkey = mr->rkey,
				      .address = address_of(flow->memory) };
	return flow;
}

void flow_connect(struct flow *flow, const struct contact *peer)
{
	struct end stand_in = { .side = &(struct side){ .gid = peer->gid },
				.qp = &(struct ibv_qp){ .qp_num = peer->qpn },
				.setup.psn = peer->psn };

	flow->peer = *peer;
	if (peer->mtu > flow->end->setup.mtu)
		flow->end->setup.mtu = peer->mtu;
	flow->end->peer = &stand_in;
	raise_to(flow->end, IBV_QPS_RTS);
	flow->end->peer = NULL;
}

void flow_start(struct flow *flow)
{
	CHECK_OK(pthread_create(&flow->thread, NULL, run_flow, flow));
	flow->running = true;
}

void flow_start_pair(struct flow *flows[2], unsigned int rest_microseconds)
{
	for (int i = 0; i < 2; i++) {
		flows[i] = flow_open(places[i].side);
		flows[i]->rest_microseconds = rest_microseconds;
	}
	for (int i = 0; i < 2; i++)
		flow_connect(flows[i], &flows[!i]->own);
	for (int i = 0; i < 2; i++)
		flow_start(flows[i]);
	for (int i = 0; i < 2; i++)
		expect_flowing(flows[i]);
}

void flow_halt(struct flow *flow)
{
	flow->halt = true;
	if (flow->running)
		CHECK_OK(pthread_join(flow->thread, NULL));
	flow->running = false;
}

void flow_destroy_qp(struct flow *flow)
{
	flow_halt(flow);
	if (flow->end->qp)
		release(flow->end->qp);
	flow->end->qp = NULL;
}

void flow_deregister(struct flow *flow)
{
	if (flow->memory.buffer->mr)
		release(flow->memory.buffer->mr);
	flow->memory.buffer->mr = NULL;
}

void flow_close(struct flow *flow)
{
	flow_destroy_qp(flow);
	flow_deregister(flow);
	for (enum area area = 0; area < AREAS; area++)
		model_accept(area_of(flow, area));
	check_guarded(flow->memory);
	release(flow->memory.buffer);
	release(flow->end->setup.send_cq);
	release(flow->end);
	release(flow);
}

/* The batch that is under way may have been posted before. */
void expect_flowing(struct flow *flow)
{
	unsigned int goal = flow->batches + 2;

	AWAIT(flow->batches >= goal || flow->told);
	if (!flow->told)
		return;
	shell("skiffctl qp; rdma statistic show");
	fail("the traffic of %s has ended", flow->end->side->device->name);
}

void expect_told(struct flow *flow)
{
	AWAIT(flow->told);
}
