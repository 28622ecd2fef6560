// SPDX-License-Identifier: GPL-2.0 OR BSD-2-Clause
/*
 * The device's end of a send ring. It decodes entries, which are hostile, into requests that can be
 * trusted, and turns the requests that have ended into completions.
 */

#include "queue/qp.h"

#define WR_FLAGS                                                                     \
	(SKIFF_WR_FENCE | SKIFF_WR_SIGNALED | SKIFF_WR_SOLICITED | SKIFF_WR_INLINE | \
	 SKIFF_WR_UNCOUNTED)

static bool decode_atomic(const struct skiff_send_wqe *entry, struct skiff_request *request)
{
	request->swap_add = READ_ONCE(entry->remote.atomic.swap_add);
	request->compare = READ_ONCE(entry->remote.atomic.compare);
	return true;
}

static bool decode_flush(const struct skiff_send_wqe *entry, struct skiff_request *request)
{
	u8 placement = READ_ONCE(entry->remote.flush.placement);
	u8 selectivity = READ_ONCE(entry->remote.flush.selectivity);

	request->extent = READ_ONCE(entry->remote.flush.length);
	request->feth = selectivity << 4 | placement;
	return placement <= 0xf && selectivity <= 3;
}

/* The extent counts elements until the operation's prepare() has found their size. */
static bool decode_typed(const struct skiff_send_wqe *entry, struct skiff_request *request)
{
	request->extent = READ_ONCE(entry->elements);
	/* Its operation, type, flags and reserved byte go on the wire as they lie here. */
	request->feth = be32_to_cpu(READ_ONCE(*(const __be32 *)&entry->remote.typed.op));
	request->result.addr = READ_ONCE(entry->remote.typed.result_addr);
	request->result.lkey = READ_ONCE(entry->remote.typed.result_lkey);
	/*
	 * Until prepare() has found the size, this is the flags, and says only whether it fetches.
	 */
	request->result.length = (request->feth >> 8) & 0xff;
	return true;
}

static bool decode_local(const struct skiff_send_wqe *entry, struct skiff_request *request)
{
	struct skiff_wqe_bind bind = entry->bind;

	/* The compiler must not go back to the ring for it. */
	barrier();
	request->bind = (struct skiff_bind){ bind.addr,	   bind.length,	  bind.mr_lkey,
					     bind.mw_rkey, bind.new_rkey, bind.access };
	request->srqn = 0;
	return true;
}

/* What each ring opcode stands for. */
static const struct format {
	u8 op;
	u8 last_flags; /* of its last packet, with SKIFF_SOLICITED if that may be asked for */
	u8 wc_opcode;
	u8 inline_flag; /* SKIFF_WR_INLINE if it may have that */
	/* Optional. Reads operands other than an address and a key; false if they are malformed. */
	bool (*decode)(const struct skiff_send_wqe *entry, struct skiff_request *request);
} formats[] = {
#define FORMAT(opcode, op, last_flags, wc_opcode, may_inline, ...)                           \
	[SKIFF_WR_##opcode] = { SKIFF_OP_##op, SKIFF_LAST | (last_flags), IB_WC_##wc_opcode, \
				(may_inline) ? SKIFF_WR_INLINE : 0, __VA_ARGS__ }
	FORMAT(WRITE, WRITE, 0, RDMA_WRITE, true),
	FORMAT(WRITE_WITH_IMM, WRITE, SKIFF_IMM | SKIFF_SOLICITED, RDMA_WRITE, true),
	FORMAT(SEND, SEND, SKIFF_SOLICITED, SEND, true),
	FORMAT(SEND_WITH_IMM, SEND, SKIFF_IMM | SKIFF_SOLICITED, SEND, true),
	FORMAT(SEND_WITH_INV, SEND, SKIFF_INV | SKIFF_SOLICITED, SEND, true),
	FORMAT(READ, READ, 0, RDMA_READ, false),
	FORMAT(COMPARE_SWAP, COMPARE_SWAP, 0, COMP_SWAP, false, decode_atomic),
	FORMAT(FETCH_ADD, FETCH_ADD, 0, FETCH_ADD, false, decode_atomic),
	FORMAT(FLUSH, FLUSH, 0, FLUSH, false, decode_flush),
	FORMAT(ATOMIC_WRITE, ATOMIC_WRITE, 0, ATOMIC_WRITE, true),
	FORMAT(TYPED_ATOMIC, TYPED_ATOMIC, 0, FETCH_ADD, true, decode_typed),
	FORMAT(LOCAL_INV, LOCAL_INV, 0, LOCAL_INV, false, decode_local),
	FORMAT(BIND_MW, BIND_MW, 0, BIND_MW, false, decode_local),
	FORMAT(REG_MR, REG_MR, 0, REG_MR, true, decode_local),
};

/* An opcode that there is no such row for completes, in error, as a SEND. */
static const struct format *format_of(u8 opcode)
{
	return &formats[opcode < ARRAY_SIZE(formats) ? opcode : SKIFF_WR_SEND];
}

/* Works out once which entries the queue takes, so that each needs only one test. */
void skiff_sq_allow_opcodes(struct skiff_sq *sq, enum skiff_service service, bool kernel_client)
{
	for (unsigned int opcode = 0; opcode < ARRAY_SIZE(formats); opcode++)
		if (skiff_service_has(service, formats[opcode].op,
				      SKIFF_FIRST | formats[opcode].last_flags) &&
		    (opcode != SKIFF_WR_REG_MR || kernel_client))
			sq->opcodes |= BIT_ULL(opcode);
	sq->max_srqn = service == SKIFF_XRC ? SKIFF_QPN_MASK : 0;
}

static __always_inline enum ib_wc_status decode_data(const struct skiff_sq *sq,
						     const struct skiff_send_wqe *entry,
						     struct skiff_request *request, u32 count,
						     bool is_inline)
{
	u64 length = 0;

	if (is_inline) {
		if (count > sq->max_inline)
			return IB_WC_LOC_LEN_ERR;
		memcpy(request->sge, entry->sge, count);
		request->length = count;
		return IB_WC_SUCCESS;
	}
	if (count > sq->max_sge)
		return IB_WC_LOC_QP_OP_ERR;
	request->num_sge = count;
	for (u32 i = 0; i < count; i++) {
		request->sge[i] = skiff_read_sge(&entry->sge[i]);
		length += request->sge[i].length;
	}
	request->length = length;
	return length > SKIFF_MAX_MESSAGE ? IB_WC_LOC_LEN_ERR : IB_WC_SUCCESS;
}

static noinline bool decode_datagram(const struct skiff_send_wqe *entry,
				     struct skiff_request *request)
{
	request->datagram.ah = READ_ONCE(entry->datagram.ah);
	request->datagram.qpn = READ_ONCE(entry->datagram.qpn);
	request->datagram.qkey = READ_ONCE(entry->datagram.qkey);
	return request->datagram.qpn <= SKIFF_QPN_MASK && !READ_ONCE(entry->datagram.reserved);
}

/*
 * Returns the error that the request is to complete with, if any. The process may be changing the
 * entry, so each field is read once: the caller has read the last three arguments from it.
 */
static __always_inline enum ib_wc_status decode(const struct skiff_qp *qp,
						enum skiff_service service,
						const struct skiff_send_wqe *entry,
						struct skiff_request *request, u8 opcode, u8 flags,
						u32 count)
{
	const struct skiff_sq *sq = &qp->sq;
	const struct format *format = format_of(opcode);
	bool valid;

	request->wr_id = READ_ONCE(entry->wr_id);
	request->opcode = opcode;
	request->flags = flags | sq->implied_flags;
	request->internal = false;
	if (unlikely(opcode >= ARRAY_SIZE(formats) || !(sq->opcodes & BIT_ULL(opcode)) ||
		     (flags & ~((WR_FLAGS & ~SKIFF_WR_INLINE) | format->inline_flag)))) {
		request->op = SKIFF_OP_NONE;
		return IB_WC_LOC_QP_OP_ERR;
	}
	request->op = format->op;
	request->last_flags = format->last_flags &
			      (flags & SKIFF_WR_SOLICITED ? ~0 : ~SKIFF_SOLICITED);
	request->imm_data = READ_ONCE(entry->imm_data);
	request->iova = READ_ONCE(entry->remote.addr);
	request->rkey = READ_ONCE(entry->remote.rkey);
	request->srqn = READ_ONCE(entry->remote.srqn);
	if (service == SKIFF_UD)
		valid = decode_datagram(entry, request);
	else
		/* Outside XRC the SRQ number is reserved, but a SEND may leave @remote unset. */
		valid = (!format->decode || format->decode(entry, request)) &&
			(request->srqn <= sq->max_srqn ||
			 (format->op == SKIFF_OP_SEND && !sq->max_srqn));
	return decode_data(sq, entry, request, count, flags & SKIFF_WR_INLINE) ?:
		       (valid ? IB_WC_SUCCESS : IB_WC_LOC_QP_OP_ERR);
}

static noinline void decode_any(const struct skiff_qp *qp, const struct skiff_send_wqe *entry,
				struct skiff_request *request)
{
	request->error = decode(qp, skiff_service(&qp->link.transport), entry, request,
				READ_ONCE(entry->opcode), READ_ONCE(entry->flags),
				READ_ONCE(entry->count));
}

/*
 * For an entry of @bytes that has come by a command and not by the ring. @request has room for as
 * much data as the ring's entries. As with those, a malformed one fails only when its turn comes.
 */
int skiff_sq_decode(const struct skiff_qp *qp, const void *entry, size_t bytes,
		    struct skiff_request *request)
{
	struct skiff_send_wqe *whole;

	if (bytes < sizeof(*whole) || bytes > qp->sq.ring.stride)
		return -EINVAL;
	whole = kzalloc(qp->sq.ring.stride, GFP_KERNEL);
	if (!whole)
		return -ENOMEM;
	decode_any(qp, memcpy(whole, entry, bytes), request);
	kfree(whole);
	return 0;
}

#define USUAL_FLAGS (SKIFF_WR_SIGNALED | SKIFF_WR_SOLICITED)

/*
 * Nearly all entries are a SEND or a WRITE on an RC QP, of one SGE or of inline data. Given that as
 * constants, the compiler drops half of decode(). Returns false for any other, and for a bad one.
 */
static __always_inline bool decode_usual(struct skiff_qp *qp, const struct skiff_send_wqe *entry,
					 struct skiff_request *request, u8 opcode)
{
	u8 flags = READ_ONCE(entry->flags);
	u32 count = READ_ONCE(entry->count);

	if (!(flags & ~USUAL_FLAGS) && count == 1)
		return !decode(qp, SKIFF_RC, entry, request, opcode, flags, 1);
	return (flags & ~USUAL_FLAGS) == SKIFF_WR_INLINE &&
	       !decode(qp, SKIFF_RC, entry, request, opcode, flags, count);
}

/* Posts up to @count entries, for as long as they are the usual ones. Returns how many are left. */
static u32 post_usual(struct skiff_qp *qp, u32 count)
{
	for (; count; count--, qp->sq.next++) {
		const struct skiff_send_wqe *entry = skiff_ring_entry(&qp->sq.ring, qp->sq.next);
		struct skiff_request *request = skiff_requester_slot(&qp->link.transport);
		u8 opcode = READ_ONCE(entry->opcode);

		if (opcode == SKIFF_WR_WRITE ?
			    !decode_usual(qp, entry, request, SKIFF_WR_WRITE) :
			    opcode != SKIFF_WR_SEND ||
				    !decode_usual(qp, entry, request, SKIFF_WR_SEND))
			break;
		request->error = IB_WC_SUCCESS;
		skiff_requester_append(&qp->link.transport, request, true, false);
	}
	return count;
}

static noinline bool post_any(struct skiff_qp *qp)
{
	struct skiff_transport *transport = &qp->link.transport;
	struct skiff_sq *sq = &qp->sq;
	u32 posted = skiff_sq_waiting(sq);

	if (posted > skiff_sq_room(sq)) {
		skiff_transport_abort(transport, SKIFF_CAUSE_SEND_RING);
		posted = 0;
	}
	for (int room = skiff_requester_room(transport); room > 0; room--) {
		struct skiff_request *request = skiff_requester_slot(transport);

		if (!skiff_internal_waits(sq) || !skiff_internal_take(qp, request)) {
			if (!posted--)
				return false;
			decode_any(qp, skiff_ring_entry(&sq->ring, sq->next++), request);
		}
		skiff_requester_post(transport, request);
		if (skiff_hooks_on())
			skiff_hooks->request(&qp->link, request);
	}
	/* A queue that is full of what has been sent goes on when that is acknowledged. */
	return (posted || READ_ONCE(sq->internal)) &&
	       (skiff_requester_pending(transport) || skiff_state(transport) >= IB_QPS_SQE);
}

/* The work of skiff_sq_fetch(). The client says that it has @posted so many entries. */
bool __skiff_sq_fetch(struct skiff_qp *qp, u32 posted)
{
	const struct skiff_transport *transport = &qp->link.transport;

	/* The requester's queue is as deep as the ring, so what fits there is a possible count. */
	if (likely(!skiff_internal_waits(&qp->sq) && skiff_service(transport) == SKIFF_RC &&
		   !skiff_hooks_on() && (s64)posted <= skiff_requester_room(transport)) &&
	    !post_usual(qp, posted))
		return false;
	return post_any(qp);
}

/* Whoever learns that a request has ended must find its place in the ring free. */
static void free_entries(const struct skiff_sq *sq, u32 unreported)
{
	/* Pairs with the poster's acquire. */
	smp_store_release(&sq->ring.header->device_index, sq->done);
	if (unreported)
		skiff_ring_add_unreported(&sq->ring, unreported);
}

static void report(struct skiff_qp *qp, const struct skiff_request *request)
{
	u32 byte_len = request->status ? 0 : request->byte_len;
	struct skiff_cq *cq = to_skiff_cq(qp->ib.send_cq);
	u8 opcode = format_of(request->opcode)->wc_opcode;
	struct skiff_cqe *entry;

	if (trace_skiff_completion_enabled())
		trace_skiff_completion(qp->link.nic->stats, qp->ib.qp_num, request->wr_id, opcode,
				       request->status, byte_len);
	entry = skiff_cq_begin(cq, &qp->ib);
	if (unlikely(!entry)) {
		skiff_transport_abort(&qp->link.transport, SKIFF_CAUSE_CQ_OVERRUN);
		return;
	}
	entry->completion = (struct skiff_completion){
		.wr_id = request->wr_id,
		.qpn = qp->ib.qp_num,
		.byte_len = byte_len,
		.status = request->status,
		.opcode = opcode,
		.queue_id = qp->sq.queue_id | (request->internal ? SKIFF_QUEUE_NOT_POSTED : 0),
	};
	if (unlikely(request->status))
		entry->completion.src_qpn = skiff_completion_cause(&qp->link.transport,
								   SKIFF_REQUESTER, request->status)
					    << SKIFF_CAUSE_SHIFT;
	skiff_cq_end(cq, entry, request->status);
}

/* The work of skiff_sq_complete(). */
void skiff_sq_reap(struct skiff_qp *qp)
{
	struct skiff_transport *transport = &qp->link.transport;
	bool observed = skiff_observer(transport);
	u32 unreported = 0;

	while (skiff_requester_can_reap(transport)) {
		const struct skiff_request *request = skiff_requester_reap(transport);
		bool reported = request->status | (request->flags & IB_SEND_SIGNALED);

		if (request->op == SKIFF_OP_SEND && !request->status)
			skiff_stat_add(qp->link.nic->stats, SKIFF_RDMA_SENDS, 1);
		if (likely(!request->internal)) {
			qp->sq.done++;
			unreported += !reported;
		} else if (request->owned && !skiff_internal_complete(qp, request)) {
			continue;
		}
		if (!reported && !observed)
			continue;
		free_entries(&qp->sq, unreported);
		unreported = 0;
		if (observed && !(request->flags & SKIFF_WR_UNCOUNTED))
			skiff_observe(transport, SKIFF_REQUESTER,
				      skiff_observed_op(request->op, request->result.length),
				      request->status, request->byte_len);
		if (reported)
			report(qp, request);
	}
	if (unreported)
		free_entries(&qp->sq, unreported);
}

/* Tells the client whether it may post, and whether it may leave the kick out. */
void skiff_sq_publish_flags(struct skiff_qp *qp)
{
	u32 flags = qp->burst.deadline ? SKIFF_RING_WATCHED : 0;

	lockdep_assert_held(&qp->link.requester_lock);
	if (skiff_qp_state(qp) >= IB_QPS_RTS)
		flags |= SKIFF_RING_OPEN;
	WRITE_ONCE(qp->sq.ring.header->flags, flags);
}
