// SPDX-License-Identifier: GPL-2.0 OR BSD-2-Clause
/* What the transport asks of its host for tag matching: a receive by tag, and a rendezvous. */

#include "engine/cq.h"
#include "engine/engine.h"
#include "engine/inject.h"
#include "engine/tags.h"
#include "transport/responder.h"

int skiff_host_match(struct skiff_transport *transport, u64 tag, struct skiff_recv_wqe *recv)
{
	struct skiff_qp *qp = skiff_qp_of(transport);
	struct skiff_srq *srq = to_skiff_srq(qp->ib.srq);
	struct skiff_turn *turn = &this_cpu_ptr(skiff_cpus)->turn;
	struct skiff_errand *read;
	int err = 0;

	if (skiff_inject_rnr(qp))
		return -EAGAIN;
	spin_lock(&srq->lock);
	/* On the direct carrier, the sender's turn pays for the search. */
	if (turn->request_budget > 0)
		turn->request_budget -= skiff_tags_lookups(srq->tags) * SKIFF_STEP_COST;
	read = skiff_tags_match(srq->tags, tag);
	if (!read) {
		err = skiff_srq_take(srq, qp, recv);
		if (!err)
			skiff_tags_count_unexpected(srq->tags, 1);
	}
	spin_unlock(&srq->lock);
	if (!read)
		return err;
	recv->wr_id = read->wqe.wr_id;
	recv->count = read->wqe.count;
	memcpy(recv->sge, read->wqe.sge, recv->count * sizeof(*recv->sge));
	kfree(skiff_qp_extras(qp)->claimed);
	skiff_qp_extras(qp)->claimed = read;
	return 1;
}

void skiff_host_unmatch(struct skiff_transport *transport)
{
	struct skiff_srq *srq = to_skiff_srq(skiff_qp_of(transport)->ib.srq);

	spin_lock(&srq->lock);
	skiff_tags_count_unexpected(srq->tags, -1);
	spin_unlock(&srq->lock);
}

static bool push(struct skiff_transport *transport, struct skiff_completion *completion,
		 const struct skiff_tag_info *info, bool solicited)
{
	struct skiff_srq *srq = to_skiff_srq(skiff_qp_of(transport)->ib.srq);

	completion->queue_id |= srq->queue_id;
	trace_skiff_completion(transport->counters, completion);
	return skiff_cq_push_tagged(to_skiff_cq(srq->ib.ext.cq), completion,
				    completion->flags & SKIFF_WC_TAG_MATCH ? info : NULL,
				    solicited);
}

void skiff_host_complete_tagged(struct skiff_transport *transport,
				struct skiff_completion *completion,
				const struct skiff_tag_info *info, bool solicited)
{
	if (!push(transport, completion, info, solicited))
		skiff_responder_overrun(transport, completion);
}

static void *reply_of(struct skiff_errand *read)
{
	return &read->wqe.sge[SKIFF_MAX_TAG_SGE];
}

/* The buffer of the tag that was just matched is long enough. */
void skiff_host_rendezvous(struct skiff_transport *transport,
			   const struct skiff_rendezvous *rendezvous)
{
	struct skiff_qp *qp = skiff_qp_of(transport);
	struct skiff_errand *read = skiff_qp_extras(qp)->claimed;
	struct skiff_send_wqe *wqe = &read->wqe;
	u32 left = rendezvous->length;

	skiff_qp_extras(qp)->claimed = NULL;
	for (u32 i = 0; i < wqe->count; i++) {
		wqe->sge[i].length = min(wqe->sge[i].length, left);
		left -= wqe->sge[i].length;
	}
	read->kind = SKIFF_ERRAND_RENDEZVOUS_READ;
	wqe->opcode = SKIFF_WR_READ;
	wqe->remote.addr = rendezvous->addr;
	wqe->remote.rkey = rendezvous->rkey;
	/* A READ has no use for this operand. */
	wqe->elements = rendezvous->reply_bytes;
	memcpy(reply_of(read), rendezvous->reply, rendezvous->reply_bytes);
	spin_lock(&qp->context->feed_lock);
	skiff_feed_add(qp, read);
	spin_unlock(&qp->context->feed_lock);
}

/* Requests complete in order, so it is the oldest READ that is under way. */
static void send_reply(struct skiff_qp *qp, bool wanted)
{
	struct skiff_errand *errand;
	u32 bytes;

	spin_lock(&qp->context->feed_lock);
	errand = list_first_entry(&skiff_qp_extras(qp)->under_way, struct skiff_errand, node);
	list_del(&errand->node);
	if (wanted) {
		bytes = errand->wqe.elements;
		errand->kind = SKIFF_ERRAND_RENDEZVOUS_REPLY;
		errand->wqe = (struct skiff_send_wqe){
			.opcode = SKIFF_WR_SEND,
			.flags = SKIFF_WR_INLINE,
			.count = bytes,
		};
		memcpy(errand->wqe.sge, reply_of(errand), bytes);
		skiff_feed_add(qp, errand);
	} else {
		kfree(errand);
	}
	spin_unlock(&qp->context->feed_lock);
}

void skiff_host_complete_own(struct skiff_transport *transport, const struct skiff_request *request,
			     enum ib_wc_status status)
{
	struct skiff_completion completion = {
		.wr_id = request->wqe.wr_id,
		.qpn = transport->scope.qpn,
		.src_qpn = transport->dest_qpn,
		.byte_len = status ? 0 : request->length,
		.status = status,
		.opcode = SKIFF_WC_TAG_RECV,
		.flags = status ? 0 : SKIFF_WC_TAG_DATA_VALID,
		.queue_id = SKIFF_QUEUE_NOT_POSTED,
	};

	if (request->wqe.opcode == SKIFF_WR_READ) {
		skiff_tally_recv(transport, &completion);
		if (!push(transport, &completion, NULL, false))
			skiff_transport_abort(transport, SKIFF_CAUSE_CQ_OVERRUN);
		send_reply(skiff_qp_of(transport), !status);
	} else if (status && status != IB_WC_WR_FLUSH_ERR) {
		/* The reply has failed the QP, and no completion will say so. */
		skiff_host_event(transport, IB_EVENT_QP_FATAL);
	}
}
