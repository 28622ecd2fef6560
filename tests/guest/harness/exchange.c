// SPDX-License-Identifier: GPL-2.0 OR BSD-2-Clause
/* What a request that succeeds must do: its completions on both sides, and its effect. */
#include "harness.h"

static bool consumes_receive(enum ibv_wr_opcode opcode)
{
	return is_send(opcode) || opcode == IBV_WR_RDMA_WRITE_WITH_IMM;
}

void prepare(struct end *end, struct request *requests, int count)
{
	for (struct request *next = requests; next < requests + count; next++) {
		if (is_send(next->wr.opcode)) {
			next->receive_id = receive(end->peer, next->remote);
		} else if (consumes_receive(next->wr.opcode)) {
			next->receive_id = new_id();
			CHECK_OK(try_receive(end->peer, next->receive_id, NULL, 0));
		}
	}
}

void expect_sent(struct end *end, const struct request *request)
{
	static const enum ibv_wc_opcode opcodes[] = {
		[IBV_WR_SEND] = IBV_WC_SEND,
		[IBV_WR_SEND_WITH_IMM] = IBV_WC_SEND,
		[IBV_WR_SEND_WITH_INV] = IBV_WC_SEND,
		[IBV_WR_RDMA_WRITE] = IBV_WC_RDMA_WRITE,
		[IBV_WR_RDMA_WRITE_WITH_IMM] = IBV_WC_RDMA_WRITE,
		[IBV_WR_RDMA_READ] = IBV_WC_RDMA_READ,
		[IBV_WR_ATOMIC_FETCH_AND_ADD] = IBV_WC_FETCH_ADD,
		[IBV_WR_ATOMIC_CMP_AND_SWP] = IBV_WC_COMP_SWAP,
		[IBV_WR_ATOMIC_WRITE] = IBV_WC_ATOMIC_WRITE,
		[IBV_WR_BIND_MW] = IBV_WC_BIND_MW,
		[IBV_WR_LOCAL_INV] = IBV_WC_LOCAL_INV,
	};
	struct ibv_wc wc = expect_send(end, request->wr.wr_id, IBV_WC_SUCCESS);

	CHECK_EQUAL(wc.opcode, opcodes[request->wr.opcode]);
	if (BIT(request->wr.opcode) & (READS | ATOMICS))
		CHECK_EQUAL(wc.byte_len, request->local.length);
}

void expect_arrived(struct end *target, struct request *request)
{
	struct ibv_wc wc = expect_receive(target, request->receive_id, IBV_WC_SUCCESS);
	enum ibv_wr_opcode opcode = request->wr.opcode;
	bool datagram = target->setup.type == IBV_QPT_UD;

	CHECK_EQUAL(wc.opcode, is_send(opcode) ? IBV_WC_RECV : IBV_WC_RECV_RDMA_WITH_IMM);
	CHECK_EQUAL(wc.byte_len, request->local.length + (datagram ? GRH_BYTES : 0));
	CHECK_EQUAL(!!(wc.wc_flags & IBV_WC_WITH_INV), opcode == IBV_WR_SEND_WITH_INV);
	CHECK_EQUAL(!!(wc.wc_flags & IBV_WC_WITH_IMM),
		    opcode == IBV_WR_SEND_WITH_IMM || opcode == IBV_WR_RDMA_WRITE_WITH_IMM);
	/* The immediate and the invalidated key share their place in both structs. */
	if (opcode != IBV_WR_SEND)
		CHECK_EQUAL(wc.imm_data, request->wr.imm_data);
	if (datagram) {
		CHECK(wc.wc_flags & IBV_WC_GRH);
		CHECK_EQUAL(wc.src_qp, target->peer->qp->qp_num);
	}
	request->received = wc;
}

static void model_atomic(const struct request *request)
{
	uint64_t old = model_word(request->remote), operand = request->wr.wr.atomic.compare_add;

	model_set_word(request->local, old);
	if (request->wr.opcode == IBV_WR_ATOMIC_FETCH_AND_ADD)
		model_set_word(request->remote, old + operand);
	else if (old == operand)
		model_set_word(request->remote, request->wr.wr.atomic.swap);
}

void model_effect(const struct request *request)
{
	struct slice remote = request->remote;

	if (is_atomic(request->wr.opcode)) {
		model_atomic(request);
	} else if (request->wr.opcode == IBV_WR_RDMA_READ) {
		model_copy(request->local, remote);
	} else if (request->datagram) {
		model_accept(part(remote, 0, GRH_BYTES));
		model_copy(part(remote, GRH_BYTES, remote.length - GRH_BYTES), request->local);
	} else {
		model_copy(remote, request->local);
	}
}

void finish(struct end *end, struct request *requests, int count)
{
	struct request *next;

	for (next = requests; next < requests + count; next++) {
		if (end->setup.signal_all || (next->wr.send_flags & IBV_SEND_SIGNALED))
			expect_sent(end, next);
		if (consumes_receive(next->wr.opcode))
			expect_arrived(end->peer, next);
		model_effect(next);
	}
	for (next = requests; next < requests + count; next++) {
		/* Nothing tells either side that an unreliable WRITE has landed. */
		if (end->setup.type == IBV_QPT_UC && next->wr.opcode == IBV_WR_RDMA_WRITE)
			WAIT_UNTIL(matches_model(next->remote));
		check_memory(next->local);
		check_memory(next->remote);
	}
}

void run(struct end *end, struct request *requests, int count)
{
	prepare(end, requests, count);
	post(end, requests, count);
	finish(end, requests, count);
}

void exchange(struct end *end, enum ibv_wr_opcode opcode, size_t length)
{
	run(end, many(end, opcode, length, 1), 1);
}

void exchange_between(struct end *end, enum ibv_wr_opcode opcode, struct slice local,
		      struct slice remote)
{
	struct request one = request(end, opcode, local, remote);

	run(end, &one, 1);
}
