// SPDX-License-Identifier: GPL-2.0 OR BSD-2-Clause
/*
 * What the verbs promise, checked at each completion. The model executes a flow's requests once
 * each and in order on a shadow of the target, and the real target must agree with it.
 */

#include "ext/atomic/combine.h"
#include "model.h"

struct tally tally;

static const u8 completion_opcodes[] = {
	[SKIFF_WR_WRITE] = IB_WC_RDMA_WRITE,
	[SKIFF_WR_WRITE_WITH_IMM] = IB_WC_RDMA_WRITE,
	[SKIFF_WR_SEND] = IB_WC_SEND,
	[SKIFF_WR_SEND_WITH_IMM] = IB_WC_SEND,
	[SKIFF_WR_SEND_WITH_INV] = IB_WC_SEND,
	[SKIFF_WR_READ] = IB_WC_RDMA_READ,
	[SKIFF_WR_COMPARE_SWAP] = IB_WC_COMP_SWAP,
	[SKIFF_WR_FETCH_ADD] = IB_WC_FETCH_ADD,
	[SKIFF_WR_LOCAL_INV] = IB_WC_LOCAL_INV,
	[SKIFF_WR_BIND_MW] = IB_WC_BIND_MW,
	[SKIFF_WR_FLUSH] = IB_WC_FLUSH,
	[SKIFF_WR_ATOMIC_WRITE] = IB_WC_ATOMIC_WRITE,
	[SKIFF_WR_TYPED_ATOMIC] = IB_WC_FETCH_ADD,
	[SKIFF_WR_REG_MR] = IB_WC_REG_MR,
};

static bool is_reliable(const struct flow *flow)
{
	return flow->qp->settings.service == SKIFF_RC;
}

/* tests/atomic has checked the arithmetic. */
static void combine(const struct request *request, u8 *target)
{
	const struct skiff_wqe_remote *remote = &request->entry.wqe.remote;
	u32 size = request->length / request->entry.wqe.elements;

	for (u32 at = 0; at < request->length; at += size)
		skiff_atomic_combine(remote->typed.op, remote->typed.type, target + at,
				     request->operands + at,
				     request->operands + request->length + at);
}

static void execute(struct flow *flow, struct request *request)
{
	const struct skiff_send_wqe *wqe = &request->entry.wqe;
	u8 *at = flow->shadow + request->offset;

	if (is_write(wqe->opcode))
		memcpy(at, request->data, request->length);
	else if (wqe->opcode == SKIFF_WR_READ || changes_target(wqe->opcode))
		memcpy(request->data, at, request->length);

	if (wqe->opcode == SKIFF_WR_TYPED_ATOMIC)
		combine(request, at);
	else if (wqe->opcode == SKIFF_WR_FETCH_ADD)
		*(u64 *)at += wqe->remote.atomic.swap_add;
	else if (wqe->opcode == SKIFF_WR_COMPARE_SWAP && *(u64 *)at == wqe->remote.atomic.compare)
		*(u64 *)at = wqe->remote.atomic.swap_add;
}

static void execute_until(struct flow *flow, u32 end)
{
	while (flow->executed < end)
		execute(flow, &flow->requests[flow->executed++]);
}

void model_check_target(struct flow *flow, u32 end)
{
	execute_until(flow, end);
	check_equal(flow->executed, end);
	check(memory_holds(flow->target, 0, flow->shadow, flow->target->length));
}

static void check_results(const struct request *request)
{
	const struct skiff_wqe_remote *remote = &request->entry.wqe.remote;
	struct skiff_sge result = { 0, request->length, remote->typed.result_lkey };

	check(!remote->typed.flags || list_holds(&result, 1, request->data, request->length));
	tally.typed_ops |= 1U << remote->typed.op;
	tally.types |= 1U << remote->typed.type;
}

static void succeed(struct flow *flow)
{
	const struct request *request = &flow->requests[flow->completed++];
	const struct skiff_send_wqe *wqe = &request->entry.wqe;
	struct flow *reverse = flow->qp->peer->flow;

	check(!flow->flushing);
	tally.successes[flow->qp->settings.service][wqe->opcode]++;
	counts_note_sent(flow, request, IB_WC_SUCCESS);
	if (is_reliable(flow)) {
		execute_until(flow, flow->completed);
		check(!needs_recv(wqe->opcode) || flow->delivered >= flow->completed);
	}
	if (wqe->opcode == SKIFF_WR_READ || is_atomic(wqe->opcode)) {
		check(list_holds(wqe->sge, wqe->count, request->data, request->length));
	} else if (wqe->opcode == SKIFF_WR_TYPED_ATOMIC) {
		check_results(request);
	} else if (wqe->opcode == SKIFF_WR_BIND_MW || wqe->opcode == SKIFF_WR_REG_MR) {
		check(reverse->window->attr.valid);
		reverse->window_state = WINDOW_BOUND;
	} else if (wqe->opcode == SKIFF_WR_LOCAL_INV) {
		check(!reverse->window->attr.valid);
		reverse->window_state = WINDOW_FREE;
	}
}

static bool is_signaled(const struct flow *flow, u32 index)
{
	return flow->qp->settings.signal_all ||
	       (flow->requests[index].entry.wqe.flags & SKIFF_WR_SIGNALED);
}

static void succeed_silently_until(struct flow *flow, u32 end)
{
	check(flow->completed <= end);
	while (flow->completed < end) {
		check(!is_signaled(flow, flow->completed));
		succeed(flow);
	}
}

void model_sent(struct flow *flow, const struct skiff_completion *completion)
{
	const struct request *request;

	check(completion->wr_id < flow->posted);
	request = &flow->requests[completion->wr_id];
	succeed_silently_until(flow, completion->wr_id);
	if (flow->send_excuses && completion->status) {
		if (flow->flushing || !(flow->send_excuses & EXCUSE(completion->status)))
			check_equal(completion->status, IB_WC_WR_FLUSH_ERR);
		tally.errors |= EXCUSE(completion->status);
		flow->flushing = true;
		flow->completed++;
		counts_note_sent(flow, request, completion->status);
		counts_check_sent(flow);
		return;
	}

	check_equal(completion->status, IB_WC_SUCCESS);
	check(is_signaled(flow, completion->wr_id));
	check_equal(completion->opcode, completion_opcodes[request->entry.wqe.opcode]);
	if (completion->opcode == IB_WC_RDMA_READ || completion->opcode == IB_WC_FETCH_ADD)
		check_equal(completion->byte_len, request->length);
	succeed(flow);
	counts_check_sent(flow);
}

static bool matches(const struct flow *flow, const struct request *request,
		    const struct skiff_completion *completion, bool solicited)
{
	const struct skiff_recv_wqe *recv = &flow->recvs[completion->wr_id].wqe;
	const struct tag *tag = request->tag;
	const struct skiff_send_wqe *wqe = &request->entry.wqe;
	u32 header = flow->qp->settings.service == SKIFF_UD ? SKIFF_GRH_BYTES : 0;
	struct delivery due = {
		.opcode = is_write(wqe->opcode) ? IB_WC_RECV_RDMA_WITH_IMM : IB_WC_RECV,
		.flags = header ? IB_WC_GRH : 0,
		.byte_len = header + request->length,
		.length = is_write(wqe->opcode) ? 0 : request->length,
	};
	u8 *wanted;

	if (wqe->opcode != SKIFF_WR_SEND)
		due.flags |= wqe->opcode == SKIFF_WR_SEND_WITH_INV ? IB_WC_WITH_INVALIDATE :
								     IB_WC_WITH_IMM;
	if (tag !=
	    (is_for_tag(completion) ? &flow->qp->peer->matching.tags[completion->wr_id] : NULL))
		return false;
	if (matches_tags(flow, request))
		tags_expect(flow, request, &due);
	if (!needs_recv(wqe->opcode) || completion->status != due.status ||
	    completion->opcode != due.opcode || completion->byte_len != due.byte_len ||
	    completion->flags != due.flags ||
	    solicited != (due.status || (wqe->flags & SKIFF_WR_SOLICITED)) ||
	    (wqe->opcode != SKIFF_WR_SEND && completion->imm_data != wqe->imm_data))
		return false;

	wanted = allocate(header + due.length);
	memcpy(wanted + header, request->data + due.start, due.length);
	if (header)
		skiff_write_ip_header(wanted, &flow->qp->av.path, 0, 0);
	if (tag)
		return list_holds(tag->sge, tag->count, wanted, due.length);
	return list_holds(recv->sge, recv->count, wanted, header + due.length);
}

void model_received(struct flow *flow, const struct skiff_completion *completion, bool solicited)
{
	u32 index = flow->ordered ? flow->delivered : 0;

	if (!is_for_tag(completion))
		check_equal(completion->wr_id, flow->recvs_completed++);
	counts_note_received(flow, completion);
	if ((flow->qp->settings.extras & WITH_TAGS) && tags_received(flow, completion))
		return;
	if (flow->qp->peer->transport->state == IB_QPS_ERR) {
		if (!(flow->recv_excuses & EXCUSE(completion->status)))
			check_equal(completion->status, IB_WC_WR_FLUSH_ERR);
		flow->recv_excuses = 0;
		return;
	}
	check_equal(completion->src_qpn & SKIFF_SRC_QPN_MASK, qpn_of(flow->qp));

	for (;; index++) {
		check(index < flow->posted);
		if (matches(flow, &flow->requests[index], completion, solicited))
			break;
		check(!flow->lossless || !needs_recv(flow->requests[index].entry.wqe.opcode));
	}
	flow->delivered = index + 1;
	/* All earlier writes have landed by now, and no later one. */
	if (flow->lossless)
		model_check_target(flow, flow->delivered);
	if (completion->flags & IB_WC_WITH_INVALIDATE) {
		check(!flow->window->attr.valid);
		flow->window_state = WINDOW_FREE;
	}
}

/* Whether the target is as the shadow, with at most the start of the next request done to it. */
static bool stops_at_next(const struct flow *flow, const u8 *target)
{
	const struct request *next = &flow->requests[flow->executed];
	u32 start = 0, end = 0;

	if (flow->executed < flow->posted && (is_write(next->entry.wqe.opcode) || next->operands)) {
		u8 *after = next->data;

		start = next->offset;
		end = start;
		if (next->operands) {
			after = memcpy(allocate(next->length), flow->shadow + start, next->length);
			combine(next, after);
		}
		while (end - start < next->length && target[end] == after[end - start])
			end++;
	}
	return !memcmp(target, flow->shadow, start) &&
	       !memcmp(target + end, flow->shadow + end, flow->target->length - end);
}

/* A reliable flow that was cut off has done its requests up to some point, once each. */
void model_check_interrupted(struct flow *flow)
{
	u8 *target;

	if (!is_reliable(flow))
		return;
	target = allocate(flow->target->length);
	memory_read(flow->target, 0, target, flow->target->length);
	while (!stops_at_next(flow, target)) {
		check(flow->executed < flow->posted);
		execute_until(flow, flow->executed + 1);
	}
}

/* Nothing is due any more, so whatever is still outstanding has stalled. */
void model_finish(struct flow *flow)
{
	check_equal(qp_sends_outstanding(flow->qp), 0);
	check_equal(skiff_requester_outstanding(flow->qp->transport), 0);
	succeed_silently_until(flow, flow->posted);
	counts_check_sent(flow);
	if (flow->send_excuses && (flow->qp->transport->state == IB_QPS_ERR ||
				   flow->qp->peer->transport->state == IB_QPS_ERR)) {
		model_check_interrupted(flow);
		return;
	}
	check_equal(flow->qp->transport->state, IB_QPS_RTS);
	tally.wraps += (flow->qp->transport->requester.tail_psn & SKIFF_PSN_MASK) <
		       (flow->qp->settings.psn & SKIFF_PSN_MASK);
	if (flow->lossless) {
		model_check_target(flow, flow->posted);
		counts_finish(flow);
		tags_finish(flow);
		check_equal(flow->recvs_completed, flow->qp->peer->recvs_posted);
	}
}
