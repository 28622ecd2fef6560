// SPDX-License-Identifier: GPL-2.0 OR BSD-2-Clause
/*
 * The source of receives for the QPs of a tag-matching SRQ. An eager message carries its data. A
 * rendezvous only says where the data is: the device fetches it with a READ, and then tells the
 * sender with a FIN message.
 */

#include <linux/unaligned.h>

#include "ext/tag/tag.h"

/* The least depth of the send queue, which a rendezvous needs for its READ and FIN. */
#define RENDEZVOUS_DEPTH 16

enum tag_opcode {
	NO_TAG,
	TAG_RENDEZVOUS,
	TAG_FINISHED,
	TAG_EAGER,
};

/* Offsets in the tag header, and in the rendezvous header that may follow it. */
enum {
	CONTEXT_AT = 4,
	TAG_AT = 8,
	TAG_HEADER_BYTES = 16,
	ADDR_AT = 16,
	RKEY_AT = 24,
	LENGTH_AT = 28,
	RENDEZVOUS_HEADER_BYTES = 32,
};

/*
 * What the current receive is for. From MATCHED on it is a tag's buffer, and its context points to
 * the tag.
 */
enum state {
	PLAIN, /* a WRITE with immediate */
	UNTAGGED,
	UNEXPECTED, /* no tag has matched, and the table has counted it */
	MATCHED,
	ANNOUNCED, /* the match has been reported, and the data is still to come */
	RENDEZVOUS,
	TOO_LONG, /* a rendezvous that would not fit, which is left to the program */
};

/* Copies the message's header, and returns whether the device can match it. */
static bool read_header(const struct skiff_span *span, u8 *header)
{
	struct skiff_cursor payload = span->payload;

	if (span->length < TAG_HEADER_BYTES)
		return false;
	skiff_cursor_read(&payload, header, min_t(u32, span->length, SKIFF_MAX_RENDEZVOUS_HEADER));
	if (header[0] != TAG_RENDEZVOUS)
		return header[0] == TAG_EAGER;
	return (span->flags & (SKIFF_LAST | SKIFF_INV)) == SKIFF_LAST &&
	       span->length >= RENDEZVOUS_HEADER_BYTES &&
	       span->length <= SKIFF_MAX_RENDEZVOUS_HEADER;
}

/* Writes a completion to the SRQ's CQ, and returns false if that has overrun. */
static bool report(struct skiff_qp *qp, const struct skiff_tag *tag, u64 wr_id,
		   struct skiff_recv_wc *wc)
{
	struct skiff_tag_info info;

	wc->internal = tag;
	if (!(wc->flags & SKIFF_WC_TAG_MATCH))
		return skiff_srq_report(to_skiff_srq(qp->ib.srq), qp, wr_id, wc, NULL);
	info.tag = get_unaligned_be64(tag->header + TAG_AT);
	info.context = get_unaligned_be32(tag->header + CONTEXT_AT);
	return skiff_srq_report(to_skiff_srq(qp->ib.srq), qp, wr_id, wc, &info);
}

static void release_wqe(struct skiff_qp *qp, struct skiff_internal_wqe *wqe)
{
	kfree(container_of(wqe, struct skiff_tag, wqe));
}

static void fin_done(struct skiff_qp *qp, struct skiff_internal_wqe *wqe,
		     const struct skiff_request *request)
{
	/* A FIN has no completion, so only an event can say that it has failed the QP. */
	if (request->status && request->status != IB_WC_WR_FLUSH_ERR)
		skiff_cb_event(&qp->link.transport, IB_EVENT_QP_FATAL);
	release_wqe(qp, wqe);
}

/* Reports that the READ of a rendezvous is over and, if it has succeeded, sends the FIN. */
static void read_done(struct skiff_qp *qp, struct skiff_internal_wqe *wqe,
		      const struct skiff_request *request)
{
	struct skiff_tag *tag = container_of(wqe, struct skiff_tag, wqe);
	struct skiff_transport *transport = &qp->link.transport;
	struct skiff_recv_wc wc = {
		.status = request->status,
		.opcode = SKIFF_WC_TAG_RECV,
		.flags = request->status ? 0 : SKIFF_WC_TAG_DATA_VALID,
		.byte_len = request->status ? 0 : request->length,
		.src_qpn = skiff_dest_qpn(transport),
	};

	skiff_observe(transport, SKIFF_RESPONDER, SKIFF_OP_SEND, wc.status, wc.byte_len);
	if (!report(qp, tag, request->wr_id, &wc))
		skiff_transport_abort(transport, SKIFF_CAUSE_CQ_OVERRUN);
	if (wc.status) {
		kfree(tag);
		return;
	}

	tag->header[0] = TAG_FINISHED;
	wqe->complete = fin_done;
	wqe->request = (struct skiff_request){
		.opcode = IB_WR_SEND,
		.flags = IB_SEND_INLINE,
		.op = SKIFF_OP_SEND,
		.last_flags = SKIFF_LAST,
		.length = tag->header_bytes,
	};
	memcpy(wqe->request.sge, tag->header, tag->header_bytes);
	skiff_internal_add(qp, wqe);
}

/* Posts the READ of a rendezvous. The caller has checked that the data fits the tag's buffer. */
static void start_read(struct skiff_qp *qp, struct skiff_tag *tag)
{
	struct skiff_request *request = &tag->wqe.request;
	u32 left = get_unaligned_be32(tag->header + LENGTH_AT);

	request->opcode = IB_WR_RDMA_READ;
	request->op = SKIFF_OP_READ;
	request->last_flags = SKIFF_LAST;
	request->length = left;
	request->iova = get_unaligned_be64(tag->header + ADDR_AT);
	request->rkey = get_unaligned_be32(tag->header + RKEY_AT);
	for (u32 i = 0; i < request->num_sge; i++) {
		request->sge[i].length = min(request->sge[i].length, left);
		left -= request->sge[i].length;
	}
	tag->wqe.complete = read_done;
	tag->wqe.release = release_wqe;
	skiff_internal_add(qp, &tag->wqe);
}

/* Makes the tag's buffer the receive, and says which bytes of @span belong in it. */
static void use_tag(struct skiff_qp *qp, struct skiff_tag *tag, const struct skiff_span *span,
		    struct skiff_recv *recv)
{
	struct skiff_recv_wc wc = { .opcode = SKIFF_WC_TAG_RECV, .flags = SKIFF_WC_TAG_MATCH };
	u32 room;

	recv->context = tag;
	recv->wr_id = tag->wqe.request.wr_id;
	recv->num_sge = tag->wqe.request.num_sge;
	memcpy(recv->sge, tag->wqe.request.sge, recv->num_sge * sizeof(*recv->sge));
	room = skiff_recv_length(recv);

	if (tag->header[0] == TAG_EAGER) {
		recv->skip_head = TAG_HEADER_BYTES;
		recv->state = span->packets == 1 && (span->flags & SKIFF_LAST) ? MATCHED :
										 ANNOUNCED;
	} else if (get_unaligned_be32(tag->header + LENGTH_AT) <= room) {
		recv->skip_head = span->length;
		recv->state = RENDEZVOUS;
	} else {
		recv->skip_tail = span->length - min(span->length, room);
		recv->state = TOO_LONG;
	}

	/* Matches must be reported in order, so that of a long message cannot wait for its data. */
	wc.src_qpn = skiff_dest_qpn(&qp->link.transport);
	if (recv->state == ANNOUNCED && !report(qp, tag, recv->wr_id, &wc))
		skiff_responder_overrun(&qp->link.transport, wc.status);
}

static int take(struct skiff_transport *transport, const struct skiff_span *span,
		struct skiff_recv *recv)
{
	struct skiff_qp *qp = skiff_qp_of(transport);
	struct skiff_srq *srq = to_skiff_srq(qp->ib.srq);
	u8 header[SKIFF_MAX_RENDEZVOUS_HEADER];
	struct skiff_tag *tag;
	int err = 0;

	recv->skip_head = 0;
	recv->skip_tail = 0;
	recv->state = span->op == SKIFF_OP_SEND ? UNTAGGED : PLAIN;
	if (span->op != SKIFF_OP_SEND || !read_header(span, header))
		return skiff_srq_take(srq, qp, recv);
	if (skiff_qp_feigns_no_recv(qp))
		return -EAGAIN;

	spin_lock(&srq->lock);
	/* On the direct carrier, the sender's run pays for the search. */
	tag = skiff_tags_match(srq->tags, get_unaligned_be64(header + TAG_AT),
			       &this_cpu_ptr(skiff_cpus)->run.request_budget);
	if (!tag)
		err = __skiff_srq_take(srq, qp, recv);
	if (!tag && !err) {
		skiff_tags_count_unexpected(srq->tags, 1);
		recv->state = UNEXPECTED;
	}
	spin_unlock(&srq->lock);
	if (tag) {
		tag->header_bytes = min_t(u32, span->length, sizeof(header));
		memcpy(tag->header, header, tag->header_bytes);
		use_tag(qp, tag, span, recv);
	}
	return err;
}

/* The program will never count an unexpected message that fails, so the table must not either. */
static void forget_unexpected(struct skiff_srq *srq, const struct skiff_recv *recv)
{
	if (recv->state != UNEXPECTED)
		return;
	spin_lock(&srq->lock);
	skiff_tags_count_unexpected(srq->tags, -1);
	spin_unlock(&srq->lock);
}

static void complete_recv(struct skiff_transport *transport, struct skiff_recv *recv,
			  struct skiff_recv_wc *wc)
{
	static const u8 flags[] = {
		[MATCHED] = SKIFF_WC_TAG_MATCH | SKIFF_WC_TAG_DATA_VALID,
		[ANNOUNCED] = SKIFF_WC_TAG_DATA_VALID,
		[RENDEZVOUS] = SKIFF_WC_TAG_MATCH,
		[TOO_LONG] = SKIFF_WC_TAG_MATCH,
	};
	bool reads = !wc->status && recv->state == RENDEZVOUS;
	struct skiff_qp *qp = skiff_qp_of(transport);
	struct skiff_tag *tag = recv->context;

	recv->context = NULL;
	if (wc->status) {
		forget_unexpected(to_skiff_srq(qp->ib.srq), recv);
		wc->opcode = SKIFF_WC_TAG_RECV;
	} else if (wc->opcode == IB_WC_RECV) {
		wc->opcode = recv->state <= UNTAGGED ? SKIFF_WC_NO_TAG : SKIFF_WC_TAG_RECV;
		wc->flags |= flags[recv->state];
		if (recv->state == TOO_LONG)
			wc->status = SKIFF_WC_TAG_RNDV_INCOMPLETE;
	}
	/* A rendezvous counts as a receive only when its data has come. */
	if (!reads)
		skiff_observe(transport, SKIFF_RESPONDER, SKIFF_OP_SEND, wc->status, wc->byte_len);
	if (!report(qp, tag, recv->wr_id, wc))
		skiff_responder_overrun(transport, wc->status);
	if (reads)
		start_read(qp, tag);
	else
		kfree(tag);
}

static void abandon(struct skiff_transport *transport, struct skiff_recv *recv)
{
	struct skiff_srq *srq = to_skiff_srq(skiff_qp_of(transport)->ib.srq);

	forget_unexpected(srq, recv);
	if (!recv->context)
		skiff_srq_abandon(srq);
	kfree(recv->context);
	recv->context = NULL;
}

static const struct skiff_recv_source source = { take, complete_recv, abandon };

/* For a QP that is being created on a tag-matching SRQ, before its queues have their shape. */
int skiff_tags_prepare_qp(struct skiff_qp *qp, struct ib_qp_init_attr *init,
			  struct skiff_transport_config *config)
{
	/* The QP's own READs write to the tags' buffers, whose keys are of the SRQ's PD. */
	if (init->qp_type != IB_QPT_RC || init->srq->pd != qp->ib.pd)
		return skiff_refuse(qp->ib.device, -EINVAL, "tags need an RC QP in the SRQ's PD");
	init->cap.max_inline_data = max_t(u32, init->cap.max_inline_data, SKIFF_TAG_DATA_BYTES);
	init->cap.max_send_wr = max_t(u32, init->cap.max_send_wr, RENDEZVOUS_DEPTH);
	config->recv_sge = max_t(u32, config->recv_sge, SKIFF_MAX_TAG_SGE);
	config->source = &source;
	return skiff_internal_enable(qp);
}
