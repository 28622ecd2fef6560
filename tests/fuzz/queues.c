// SPDX-License-Identifier: GPL-2.0 OR BSD-2-Clause
/* Both sides of a QP's rings. What the device takes from them must complete once, and in order. */

#include "stage.h"

/* The build copies fetch() out of kernel/engine/run.c, the rest of which needs a kernel. */
#define skiff_qp qp
#define skiff_inject_failure(qp) ((void)(qp))
#include "fetch.inc"

static int take_recv(struct qp *qp, struct skiff_recv_wqe *recv)
{
	struct flow *flow = qp->flow;
	int err = skiff_recv_queue_take(&flow->recv_queue, recv);

	if (err && err != -EINVAL)
		return err;
	check(!flow->holds_recv);
	flow->holds_recv = true;
	flow->recv_id = recv->wr_id;
	return err;
}

/* Rings end where their last entry does, so that ASan sees a read past it. */
void queues_create(struct flow *flow)
{
	struct qp *qp = flow->qp;

	skiff_ring_shape(&qp->send_ring, qp->settings.depth, sizeof(union send_entry));
	qp->send_ring.header = allocate(skiff_ring_bytes(&qp->send_ring));
	skiff_recv_queue_shape(&flow->recv_queue, qp->settings.depth, MAX_SGE);
	flow->recv_queue.ring.header = allocate(skiff_ring_bytes(&flow->recv_queue.ring));
	flow->recv_queue.next = -below(16);
	flow->taken = allocate(MAX_DEPTH * sizeof(*flow->taken));
	qp->take_recv = take_recv;
	queues_restart(flow);
}

void queues_restart(struct flow *flow)
{
	flow->unreported = flow->qp->transport.requester.tail;
	flow->qp->send_ring.header->client_index = flow->unreported;
	flow->recv_queue.ring.header->client_index = flow->recv_queue.next;
	flow->holds_recv = false;
}

static void resolve_list(const struct flow *flow, struct skiff_sge *list)
{
	for (u32 i = 0; i < MAX_SGE; i++)
		resolve(flow, &list[i].lkey, &list[i].addr);
}

static void resolve_operands(const struct flow *flow, struct skiff_send_wqe *wqe)
{
	const struct flow *peer = flow->qp->peer->flow;

	if (wqe->opcode == SKIFF_WR_LOCAL_INV || wqe->opcode == SKIFF_WR_SEND_WITH_INV)
		resolve(wqe->opcode == SKIFF_WR_LOCAL_INV ? flow : peer, &wqe->invalidate_rkey,
			NULL);
	if (wqe->opcode == SKIFF_WR_TYPED_ATOMIC)
		resolve(flow, &wqe->remote.typed.result_lkey, &wqe->remote.typed.result_addr);
	if (flow->qp->settings.service == SKIFF_UD) {
		wqe->datagram.qpn ^= peer->qp->transport.scope.qpn;
		wqe->datagram.qkey ^= QKEY;
	} else if (wqe->opcode == SKIFF_WR_BIND_MW) {
		resolve(flow, &wqe->bind.mr_lkey, &wqe->bind.addr);
		resolve(flow, &wqe->bind.mw_rkey, NULL);
	} else {
		resolve(peer, &wqe->remote.rkey, &wqe->remote.addr);
	}
}

/* Neither of these asks whether the ring has room. */
void queues_write_send(struct flow *flow, const union send_entry *entry)
{
	const struct skiff_ring *ring = &flow->qp->send_ring;
	struct skiff_send_wqe *wqe = skiff_ring_entry(ring, ring->header->client_index++);

	memcpy(wqe, entry, sizeof(*entry));
	resolve_operands(flow, wqe);
	if (!(wqe->flags & SKIFF_WR_INLINE))
		resolve_list(flow, wqe->sge);
	wqe->wr_id ^= ring->header->client_index;
}

void queues_write_recv(struct flow *flow, const union recv_entry *entry)
{
	const struct skiff_ring *ring = &flow->recv_queue.ring;
	struct skiff_recv_wqe *wqe = skiff_ring_entry(ring, ring->header->client_index++);

	memcpy(wqe, entry, sizeof(*entry));
	resolve_list(flow, wqe->sge);
	wqe->wr_id ^= ring->header->client_index;
}

static void check_silent_until(const struct flow *flow, u32 end)
{
	check(end - flow->unreported <= flow->qp->settings.depth);
	for (u32 index = flow->unreported; index != end; index++)
		check(!flow->qp->transport.requester.signal_all &&
		      !(flow->taken[index % MAX_DEPTH].flags & SKIFF_WR_SIGNALED));
}

/* Returns whether the send ring has more. */
bool queues_kick(struct flow *flow)
{
	struct qp *qp = flow->qp;
	const struct skiff_requester *requester = &qp->transport.requester;
	u32 index = requester->tail;
	bool more;

	check_silent_until(flow, qp->released);
	flow->unreported = qp->released;
	more = qp->transport.state >= IB_QPS_RTS && fetch(qp);
	check(requester->tail - qp->released <= qp->settings.depth);
	for (; index != requester->tail; index++)
		memcpy(&flow->taken[index % MAX_DEPTH], skiff_ring_entry(&qp->send_ring, index),
		       sizeof(*flow->taken));
	qp_kick(qp);
	return more;
}

void model_sent(struct flow *flow, const struct skiff_completion *completion)
{
	u32 index = flow->qp->released - 1;

	check_silent_until(flow, index);
	check_equal(completion->wr_id, flow->taken[index % MAX_DEPTH].wr_id);
	flow->unreported = index + 1;
}

/* @flow is the sender's. */
void model_received(struct flow *flow, const struct skiff_completion *completion, bool solicited)
{
	struct flow *receiver = flow->qp->peer->flow;
	const u64 *counts = receiver->qp->counters[SKIFF_COUNTED_RECV].values;

	if (receiver->qp->settings.extras & WITH_COUNTERS)
		check_equal(counts[0] + counts[1], receiver->qp->received.count);
	check(receiver->holds_recv);
	check_equal(completion->wr_id, receiver->recv_id);
	receiver->holds_recv = false;
}

void queues_check_sends_done(const struct flow *flow)
{
	check_equal(flow->qp->released, flow->qp->transport.requester.tail);
	check_silent_until(flow, flow->qp->released);
}

/* The QP has failed. Nothing is owed for a ring whose index is impossible. */
void queues_check_receives_done(const struct flow *flow)
{
	const struct skiff_recv_queue *queue = &flow->recv_queue;
	u32 left = queue->ring.header->client_index - queue->next;

	check(!flow->holds_recv);
	check(!left || left > skiff_ring_depth(&queue->ring));
}
