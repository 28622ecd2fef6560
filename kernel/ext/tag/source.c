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
	SPACE_AT = 1, /* only with a tag ring */
	CONTEXT_AT = 4, /* with a tag ring, the length of an eager message's data */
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
	SPILLED, /* with a tag ring: it has used up a tag whose buffer is too short */
	MATCHED,
	ANNOUNCED, /* the match has been reported, and the data is still to come */
	RENDEZVOUS,
	TOO_LONG, /* a rendezvous that would not fit, which is left to the program */
};

/* Copies @length bytes of the message from @offset on, and leaves its cursor where it is. */
static noinline void read_at(const struct skiff_span *span, u32 offset, u8 *header, u32 length)
{
	struct skiff_cursor payload = span->payload;

	skiff_cursor_skip(&payload, offset);
	skiff_cursor_read(&payload, header + offset, length);
}

/* Copies the part of the header that the device uses, and returns whether it can match it. */
static bool read_header(const struct skiff_span *span, u8 header[RENDEZVOUS_HEADER_BYTES])
{
	if (span->length < TAG_HEADER_BYTES)
		return false;
	if (likely(span->payload.range.contig >= TAG_HEADER_BYTES))
		memcpy(header, span->payload.range.addr, TAG_HEADER_BYTES);
	else
		read_at(span, 0, header, TAG_HEADER_BYTES);
	/* The sender may be changing the payload, so the compiler must not go back to it. */
	barrier();
	if (header[0] != TAG_RENDEZVOUS)
		return header[0] == TAG_EAGER;
	if ((span->flags & (SKIFF_LAST | SKIFF_INV)) != SKIFF_LAST ||
	    span->length < RENDEZVOUS_HEADER_BYTES || span->length > SKIFF_MAX_RENDEZVOUS_HEADER)
		return false;
	read_at(span, TAG_HEADER_BYTES, header, RENDEZVOUS_HEADER_BYTES - TAG_HEADER_BYTES);
	return true;
}

static bool has_ring(const struct skiff_qp *qp)
{
	return to_skiff_srq(qp->ib.srq)->tags->ring;
}

/*
 * Writes a completion to the SRQ's CQ, and returns false if that has overrun. @note is for one that
 * reports no match, and only a client with a tag ring gets it.
 */
static bool report(struct skiff_qp *qp, const struct skiff_tag *tag, u64 wr_id,
		   struct skiff_recv_wc *wc, u32 note)
{
	struct skiff_tag_info info = { .context = note };

	wc->internal = tag;
	if (has_ring(qp))
		wc->src_qpn = READ_ONCE(qp->tag_source);
	if (wc->flags & SKIFF_WC_TAG_MATCH) {
		info.tag = get_unaligned_be64(tag->header + TAG_AT);
		info.context = get_unaligned_be32(tag->header + CONTEXT_AT);
	}
	return skiff_srq_report(to_skiff_srq(qp->ib.srq), qp, wr_id, wc, &info);
}

/* With a tag ring only what lands in a tag counts, as the client has yet to deliver the rest. */
static void observe(struct skiff_qp *qp, const struct skiff_tag *tag,
		    const struct skiff_recv_wc *wc)
{
	if (tag ? !tag->uncounted : !has_ring(qp))
		skiff_observe(&qp->link.transport, SKIFF_RESPONDER, SKIFF_OP_SEND, wc->status,
			      wc->byte_len);
}

static void release_wqe(struct skiff_qp *qp, struct skiff_internal_wqe *wqe)
{
	skiff_tag_free(container_of(wqe, struct skiff_tag, wqe));
}

static bool fin_done(struct skiff_qp *qp, struct skiff_internal_wqe *wqe,
		     const struct skiff_request *request)
{
	/* A FIN has no completion, so only an event can say that it has failed the QP. */
	if (request->status && request->status != IB_WC_WR_FLUSH_ERR)
		skiff_cb_event(&qp->link.transport, IB_EVENT_QP_FATAL);
	release_wqe(qp, wqe);
	return false;
}

static void send_fin(struct skiff_qp *qp, struct skiff_tag *tag)
{
	struct skiff_internal_wqe *wqe = &tag->wqe;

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

/* Reports that the READ of a rendezvous is over and, if it has succeeded, sends the FIN. */
static bool read_done(struct skiff_qp *qp, struct skiff_internal_wqe *wqe,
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

	/*
	 * The FIN is queued first, so that it precedes whatever the program posts on hearing this.
	 */
	if (!wc.status)
		send_fin(qp, tag);
	observe(qp, tag, &wc);
	if (!report(qp, tag, request->wr_id, &wc, 0))
		skiff_transport_abort(transport, SKIFF_CAUSE_CQ_OVERRUN);
	if (wc.status)
		skiff_tag_free(tag);
	return false;
}

/* Posts the READ of a rendezvous. The caller has checked that the data fits the tag's buffer. */
static void start_read(struct skiff_qp *qp, struct skiff_tag *tag)
{
	struct skiff_request *request = &tag->wqe.request;
	u32 left = get_unaligned_be32(tag->header + LENGTH_AT);

	*request = (struct skiff_request){
		.wr_id = request->wr_id,
		.opcode = IB_WR_RDMA_READ,
		.op = SKIFF_OP_READ,
		.last_flags = SKIFF_LAST,
		.num_sge = request->num_sge,
		.length = left,
		.iova = get_unaligned_be64(tag->header + ADDR_AT),
		.rkey = get_unaligned_be32(tag->header + RKEY_AT),
	};
	for (u32 i = 0; i < request->num_sge; i++) {
		request->sge[i].length = min(request->sge[i].length, left);
		left -= request->sge[i].length;
	}
	tag->wqe.complete = read_done;
	tag->wqe.release = release_wqe;
	skiff_internal_add(qp, &tag->wqe);
}

/* The verbs report matches in order, so that of a long message cannot wait for its data. */
static void announce(struct skiff_qp *qp, const struct skiff_tag *tag)
{
	struct skiff_recv_wc wc = {
		.opcode = SKIFF_WC_TAG_RECV,
		.flags = SKIFF_WC_TAG_MATCH,
		.src_qpn = skiff_dest_qpn(&qp->link.transport),
	};

	if (!report(qp, tag, tag->wqe.request.wr_id, &wc, 0))
		skiff_responder_overrun(&qp->link.transport, wc.status);
}

/* Makes the tag's buffer the receive, and says which bytes of @span belong in it. */
static void use_tag(struct skiff_qp *qp, struct skiff_tag *tag, const struct skiff_span *span,
		    struct skiff_recv *recv)
{
	recv->context = tag;
	recv->wr_id = tag->wqe.request.wr_id;
	recv->num_sge = tag->wqe.request.num_sge;
	for (u32 i = 0; i < recv->num_sge; i++)
		recv->sge[i] = tag->wqe.request.sge[i];

	if (tag->header[0] == TAG_EAGER) {
		recv->skip_head = TAG_HEADER_BYTES;
		recv->state = has_ring(qp) || (span->packets == 1 && (span->flags & SKIFF_LAST)) ?
				      MATCHED :
				      ANNOUNCED;
	} else if (get_unaligned_be32(tag->header + LENGTH_AT) <= skiff_recv_length(recv)) {
		/* The rest of the header means nothing to the device, but the FIN carries it. */
		read_at(span, RENDEZVOUS_HEADER_BYTES, tag->header,
			span->length - RENDEZVOUS_HEADER_BYTES);
		tag->header_bytes = span->length;
		recv->skip_head = span->length;
		recv->state = RENDEZVOUS;
	} else {
		recv->skip_tail = span->length - min(span->length, skiff_recv_length(recv));
		recv->state = TOO_LONG;
	}
	if (recv->state == ANNOUNCED)
		announce(qp, tag);
}

static bool is_too_short(const struct skiff_tag *tag, const u8 *header)
{
	u64 room = 0;

	for (u32 i = 0; i < tag->wqe.request.num_sge; i++)
		room += tag->wqe.request.sge[i].length;
	return get_unaligned_be32(header + (header[0] == TAG_EAGER ? CONTEXT_AT : LENGTH_AT)) >
	       room;
}

/*
 * Takes the tag whose buffer is to get the message out of the table, and returns it. Otherwise it
 * takes an ordinary receive and returns NULL, or returns the error of a source's take().
 */
static struct skiff_tag *match(struct skiff_srq *srq, struct skiff_qp *qp, const u8 *header,
			       struct skiff_recv *recv)
{
	/* On the direct carrier, the sender's run pays for the search. */
	struct skiff_run *run = &this_cpu_ptr(skiff_cpus)->run;
	struct skiff_tags *tags = srq->tags;
	struct skiff_tag *tag;
	u32 scope = 0;
	int err;

	lockdep_assert_held(&srq->lock);
	if (tags->ring) {
		/* A client can refill its ring for every message. What is left stays for later. */
		if (run->drained < 2 * SKIFF_MAX_RING_TAGS && skiff_tag_ring_drain(srq, run))
			return ERR_PTR(-EIO);
		scope = skiff_scope(header[SPACE_AT] & 1, qp->tag_source);
	}
	tag = skiff_tags_find(tags, get_unaligned_be64(header + TAG_AT), scope,
			      &run->request_budget);
	if (tag && !(tags->ring && is_too_short(tag, header))) {
		skiff_tags_unlink(tags, tag);
		return tag;
	}

	err = __skiff_srq_take(srq, qp, recv);
	if (err)
		return ERR_PTR(err);
	if (tag) {
		recv->state = SPILLED;
		recv->note = tag->handle;
		skiff_tags_unlink(tags, tag);
		skiff_tag_free(tag);
	} else {
		recv->state = UNEXPECTED;
		recv->note = tags->ring ? tags->matching_before : 0;
		skiff_tags_count_unexpected(tags, 1);
	}
	return NULL;
}

static int take(struct skiff_transport *transport, const struct skiff_span *span,
		struct skiff_recv *recv)
{
	struct skiff_qp *qp = skiff_qp_of(transport);
	struct skiff_srq *srq = to_skiff_srq(qp->ib.srq);
	u8 header[RENDEZVOUS_HEADER_BYTES] = {};
	struct skiff_tag *tag;

	recv->skip_head = 0;
	recv->skip_tail = 0;
	recv->note = 0;
	recv->state = span->op == SKIFF_OP_SEND ? UNTAGGED : PLAIN;
	if (span->op != SKIFF_OP_SEND || !read_header(span, header))
		return skiff_srq_take(srq, qp, recv);
	if (skiff_qp_feigns_no_recv(qp))
		return -EAGAIN;

	spin_lock(&srq->lock);
	tag = match(srq, qp, header, recv);
	spin_unlock(&srq->lock);
	if (IS_ERR_OR_NULL(tag))
		return PTR_ERR_OR_ZERO(tag);
	memcpy(tag->header, header, sizeof(header));
	use_tag(qp, tag, span, recv);
	return 0;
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
	if (recv->state == SPILLED)
		wc->flags |= SKIFF_WC_TAG_TOO_SHORT;
	/* A rendezvous counts as a receive only when its data has come. */
	if (!reads)
		observe(qp, tag, wc);
	if (!report(qp, tag, recv->wr_id, wc, recv->note))
		skiff_responder_overrun(transport, wc->status);
	if (reads)
		start_read(qp, tag);
	else
		skiff_tag_free(tag);
}

static void abandon(struct skiff_transport *transport, struct skiff_recv *recv)
{
	struct skiff_srq *srq = to_skiff_srq(skiff_qp_of(transport)->ib.srq);

	forget_unexpected(srq, recv);
	if (!recv->context)
		skiff_srq_abandon(srq);
	skiff_tag_free(recv->context);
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
