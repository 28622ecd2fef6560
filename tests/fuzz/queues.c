// SPDX-License-Identifier: GPL-2.0 OR BSD-2-Clause
/* Both sides of a QP's rings. What the device takes from them must complete once, and in order. */

#include "stage.h"

static struct flow *flow_of(struct skiff_link *link)
{
	return container_of(link, struct qp, driver.link)->flow;
}

static void check_silent_until(const struct flow *flow, u32 end)
{
	check(end - flow->unreported <= skiff_ring_depth(&flow->qp->driver.sq.ring));
	for (u32 index = flow->unreported; index != end; index++)
		check(!flow->qp->settings.signal_all &&
		      !(flow->taken[index % MAX_DEPTH].flags & SKIFF_WR_SIGNALED));
}

/* The script may overwrite an entry as soon as the device has taken it, so this keeps a copy. */
static void note_request(struct skiff_link *link, struct skiff_request *request)
{
	struct flow *flow = flow_of(link);
	const struct skiff_sq *sq;

	if (!flow || request->internal)
		return;
	sq = &flow->qp->driver.sq;
	check_silent_until(flow, sq->done);
	flow->unreported = sq->done;
	check(sq->next - sq->done <= skiff_ring_depth(&sq->ring));
	memcpy(&flow->taken[(sq->next - 1) % MAX_DEPTH], skiff_ring_entry(&sq->ring, sq->next - 1),
	       sizeof(*flow->taken));
}

static u64 next_recv_id(const struct flow *flow)
{
	const struct skiff_recv_wqe *wqe = skiff_ring_entry(&flow->qp->rq->ring, flow->recvs_done);

	return wqe->wr_id;
}

/* The device is about to take a receive, if there is one. */
static bool note_recv(struct skiff_link *link)
{
	struct flow *flow = flow_of(link);
	const struct skiff_rq *rq;

	if (!flow)
		return false;
	rq = flow->qp->rq;
	check_equal(rq->next, flow->recvs_done);
	flow->holds_recv = rq->ring.header->client_index - rq->next - 1 <= rq->ring.mask;
	flow->recv_id = next_recv_id(flow);
	return false;
}

/* The hooks for injected faults see all that the device takes. */
void queues_init(void)
{
	static const struct skiff_hooks hooks = { note_request, note_recv };

	skiff_hooks = &hooks;
	skiff_hooks_key.key = true;
}

void queues_create(struct flow *flow)
{
	flow->taken = allocate(MAX_DEPTH * sizeof(*flow->taken));
	queues_restart(flow);
}

void queues_restart(struct flow *flow)
{
	flow->unreported = flow->qp->driver.sq.done;
	flow->recvs_done = flow->qp->rq->next;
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
		wqe->datagram.ah ^= flow->qp->number;
		wqe->datagram.qpn ^= qpn_of(peer->qp);
		wqe->datagram.qkey ^= QKEY;
	} else if (wqe->opcode == SKIFF_WR_BIND_MW) {
		resolve(flow, &wqe->bind.mr_lkey, &wqe->bind.addr);
		resolve(flow, &wqe->bind.mw_rkey, NULL);
	} else {
		resolve(peer, &wqe->remote.rkey, &wqe->remote.addr);
		wqe->remote.srqn ^= srqn_of(peer->qp);
	}
}

/* Neither of these asks whether the ring has room. */
void queues_write_send(struct flow *flow, const union send_entry *entry)
{
	const struct skiff_ring *ring = &flow->qp->driver.sq.ring;
	struct skiff_send_wqe *wqe = skiff_ring_entry(ring, ring->header->client_index++);

	memcpy(wqe, entry, sizeof(*entry));
	resolve_operands(flow, wqe);
	if (!(wqe->flags & SKIFF_WR_INLINE))
		resolve_list(flow, wqe->sge);
	wqe->wr_id ^= ring->header->client_index;
}

void queues_write_recv(struct flow *flow, const union recv_entry *entry)
{
	const struct skiff_ring *ring = &flow->qp->rq->ring;
	struct skiff_recv_wqe *wqe = skiff_ring_entry(ring, ring->header->client_index++);

	memcpy(wqe, entry, sizeof(*entry));
	resolve_list(flow, wqe->sge);
	wqe->wr_id ^= ring->header->client_index;
	/* Any odd tag matches, and gets the same buffer. */
	if (flow->qp->settings.extras & WITH_TAGS)
		tags_add(flow->qp, 1, 1, wqe->sge, min(wqe->count, SKIFF_MAX_TAG_SGE));
}

void model_sent(struct flow *flow, const struct skiff_completion *completion)
{
	u32 index = flow->qp->driver.sq.done - 1;

	check_silent_until(flow, index);
	check_equal(completion->wr_id, flow->taken[index % MAX_DEPTH].wr_id);
	flow->unreported = index + 1;
}

/* @flow is the sender's. */
void model_received(struct flow *flow, const struct skiff_completion *completion, bool solicited)
{
	struct flow *receiver = flow->qp->peer->flow;
	const struct qp *qp = receiver->qp;
	const u64 *counts = qp->counters[SKIFF_COUNTED_RECV].values;

	if ((qp->settings.extras & WITH_COUNTERS) && !qp->settings.xrc)
		check_equal(counts[0] + counts[1], qp->received.count + qp->matching.done);
	if (is_for_tag(completion))
		return;
	/* One that is flushed completes as it is taken. */
	check_equal(completion->wr_id,
		    receiver->holds_recv ? receiver->recv_id : next_recv_id(receiver));
	check_equal(qp->rq->next, ++receiver->recvs_done);
	receiver->holds_recv = false;
}

/* Only a ring whose index is impossible may have entries left. */
void queues_check_sends_done(const struct flow *flow)
{
	const struct skiff_sq *sq = &flow->qp->driver.sq;

	check(!skiff_sq_waiting(sq) || skiff_sq_waiting(sq) > skiff_ring_depth(&sq->ring));
	check_equal(sq->done, sq->next);
	check_silent_until(flow, sq->done);
}

/* The QP has failed. An SRQ is not flushed, and nor is a ring whose index is impossible. */
void queues_check_receives_done(const struct flow *flow)
{
	const struct skiff_rq *rq = flow->qp->rq;
	u32 left = rq->ring.header->client_index - rq->next;

	check_equal(rq->next, flow->recvs_done);
	check(!left || left > skiff_ring_depth(&rq->ring) || flow->qp->srq);
	tags_check_idle(flow->qp);
}
