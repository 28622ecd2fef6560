// SPDX-License-Identifier: GPL-2.0 OR BSD-2-Clause
/* Takes the device's completions, and turns them into the program's. */

#include <sys/eventfd.h>

#include "fabric.h"

#define pointer_of(wr_id) ((void *)(uintptr_t)((wr_id) >> WR_KIND_BITS << WR_KIND_BITS))

static int error_of(const struct conn *conn, uint8_t status)
{
	switch (status) {
	case IBV_WC_WR_FLUSH_ERR:
		return conn && conn->error ? conn->error : FI_ECONNABORTED;
	case IBV_WC_LOC_PROT_ERR:
	case IBV_WC_REM_ACCESS_ERR:
		return FI_EACCES;
	case IBV_WC_REM_INV_REQ_ERR:
		return FI_EINVAL;
	case IBV_WC_REM_OP_ERR:
		return FI_EREMOTEIO;
	case IBV_WC_RETRY_EXC_ERR:
		return FI_ETIMEDOUT;
	default:
		return FI_EIO;
	}
}

/* If there is no memory for it, the CQ says that it has overrun. */
static struct op *new_event(struct ep *ep, struct cq *cq, uint64_t flags)
{
	struct op *op = op_new(ep, OP_REQUEST, flags, NULL);

	if (op)
		op->reported = true;
	else if (cq)
		cq->overrun = true;
	return op;
}

static void take_request(struct op *op, uint8_t status)
{
	struct conn *conn = op->conn;
	int error = op->lost ? FI_ETRUNC : 0;

	TAILQ_REMOVE(&conn->posted, op, node);
	op->trigger = NULL;
	if (unlikely(status)) {
		op->status = status;
		error = error_of(conn, status);
		conn_fail(conn, FI_ECONNABORTED);
	} else if (unlikely(op->bounce)) {
		op_scatter(op, op->bounce, op->size);
	}
	op_finish(op, error);
}

static noinline void take_failure(struct conn *conn, const struct skiff_completion *wc)
{
	int error = error_of(conn, wc->status);
	struct op *op = NULL;

	conn_fail(conn, wc->wr_id % (1 << WR_KIND_BITS) == WR_SILENT ? error : FI_ECONNABORTED);
	if (wc->wr_id % (1 << WR_KIND_BITS) == WR_INJECT)
		op = new_event(conn->ep, conn->ep->tx_cq,
			       wc->opcode == IBV_WC_SEND ? FI_SEND : FI_WRITE);
	if (!op)
		return;
	op->status = wc->status;
	op_finish(op, error);
}

static struct peer *sender_of(const struct ep *ep, const struct skiff_completion *wc)
{
	return ep->peers[wc->src_qpn & SKIFF_SRC_QPN_MASK];
}

/* An eager message ends its receive at once, and a rendezvous by a second completion. */
static void take_match(struct ep *ep, struct op *op, const struct skiff_cqe *cqe)
{
	const struct skiff_completion *wc = &cqe->completion;

	if (op->tag_state == TAG_MATCHED) {
		TAILQ_REMOVE(&ep->fetching, op, node);
	} else {
		tag_release(op);
		receive_leave(op);
	}
	if (wc->flags & SKIFF_WC_TAG_MATCH) {
		op->entry.tag = cqe->tag;
		op->sender = sender_of(ep, wc)->address->index;
		if (wc->flags & SKIFF_WC_WITH_IMM) {
			op->entry.flags |= FI_REMOTE_CQ_DATA;
			op->entry.data = be32toh(wc->imm_data);
		}
	}
	if (!wc->status && !(wc->flags & SKIFF_WC_TAG_DATA_VALID)) {
		op->tag_state = TAG_MATCHED;
		TAILQ_INSERT_TAIL(&ep->fetching, op, node);
		return;
	}
	op->entry.len = wc->status ? 0 : wc->byte_len;
	op->size = op->entry.len;
	op->status = wc->status;
	op_finish(op, wc->status ? error_of(NULL, wc->status) : 0);
}

/*
 * The wr_id is the tag's handle and order. If the receive has ended, another may have the handle.
 */
static noinline void take_deletion(struct ep *ep, const struct skiff_completion *wc)
{
	struct op *op = tag_owner(ep, (uint32_t)wc->wr_id);

	if (wc->status || !op || (uint32_t)op->order != wc->wr_id >> 32)
		return;
	tag_release(op);
	receive_cancelled(op);
}

static void take_remote_write(struct ep *ep, uint32_t number, const struct skiff_completion *wc)
{
	struct op *op = new_event(ep, ep->rx_cq, FI_RMA | FI_REMOTE_WRITE | FI_REMOTE_CQ_DATA);

	if (op) {
		op->entry.len = wc->byte_len;
		op->entry.data = be32toh(wc->imm_data);
		op->sender = sender_of(ep, wc)->address->index;
		op_finish(op, 0);
	}
	buffer_post_or_park(ep, number);
}

static bool is_well_formed(const struct message *message)
{
	const struct rendezvous *whole = (const void *)message->header;
	const struct header *header = message->header;

	if (message->size < sizeof(*header) || header->space >= SKIFF_TAG_SPACES)
		return false;
	if (header->opcode == MESSAGE_EAGER)
		return be32toh(header->length) == message->size - sizeof(*header);
	return (header->opcode == MESSAGE_RENDEZVOUS || header->opcode == MESSAGE_FIN) &&
	       message->size == sizeof(*whole) && whole->length == header->length &&
	       be32toh(header->length) <= MAX_MESSAGE_BYTES;
}

static struct message *read_message(struct ep *ep, uint32_t number,
				    const struct skiff_completion *wc)
{
	struct message *message = &ep->in_buffer[number];
	struct peer *peer = sender_of(ep, wc);

	message->peer = peer;
	message->conn_serial =
		peer->conn && peer->conn->arrival_qpn == wc->qpn ? peer->conn->serial : 0;
	message->flags = wc->flags & SKIFF_WC_WITH_IMM ? FI_REMOTE_CQ_DATA : 0;
	message->data = message->flags ? be32toh(wc->imm_data) : 0;
	message->size = wc->byte_len;
	message->buffer = number;
	message->header = buffer_at(ep, number);
	message->claimed = false;
	if (is_well_formed(message))
		return message;
	log_warning(EP_DATA, "a peer has sent a malformed message");
	if (message->conn_serial)
		conn_fail(peer->conn, EPROTO);
	return NULL;
}

/* The message has used up a tag whose buffer is too short. @message is NULL if it has failed. */
static void take_truncation(struct op *op, const struct message *message, uint8_t status)
{
	tag_release(op);
	receive_leave(op);
	op->device_counts = false;
	op->status = status;
	if (message)
		deliver(op, message);
	else
		op_finish(op, error_of(NULL, status));
}

static noinline void take_buffer(struct ep *ep, const struct skiff_cqe *cqe)
{
	const struct skiff_completion *wc = &cqe->completion;
	uint32_t number = wc->wr_id >> WR_KIND_BITS;
	struct message *message;

	if (!wc->status && wc->opcode == IBV_WC_RECV_RDMA_WITH_IMM) {
		take_remote_write(ep, number, wc);
		return;
	}
	message = wc->status ? NULL : read_message(ep, number, wc);
	if (wc->flags & SKIFF_WC_TAG_TOO_SHORT) {
		take_truncation(tag_owner(ep, cqe->tag_context), message, wc->status);
	} else if (!wc->status && wc->opcode == SKIFF_WC_TAG_RECV) {
		if (message)
			receive_unexpected(ep, message, tag_order(ep, cqe->tag_context));
		else
			buffer_post(ep, number);
		tags_count_unexpected(ep);
		return;
	} else if (message && message->header->opcode == MESSAGE_FIN) {
		rendezvous_finished(message->peer, (const void *)message->header);
	}
	buffer_post(ep, number);
}

static void take(struct ep *ep, const struct skiff_cqe *cqe)
{
	const struct skiff_completion *wc = &cqe->completion;
	struct op *op = pointer_of(wc->wr_id);

	if (unlikely(wc->opcode == SKIFF_WC_TAG_DEL)) {
		take_deletion(ep, wc);
		return;
	}
	switch (wc->wr_id % (1 << WR_KIND_BITS)) {
	case WR_OP:
		if (op->tag_state)
			take_match(ep, op, cqe);
		else
			take_request(op, wc->status);
		break;
	case WR_BUFFER:
		take_buffer(ep, cqe);
		break;
	default:
		if (wc->status)
			take_failure(pointer_of(wc->wr_id), wc);
	}
}

static noinline void resume_stalled(struct ep *ep)
{
	struct conn *conn;

	LIST_FOREACH(conn, &ep->conns, in_ep)
		fetch_stalled(conn);
}

/* It takes all that was there at the start, but a busy peer cannot keep it going for ever. */
void ep_progress(struct ep *ep)
{
	struct skiff_cq *cq = ep->completions;
	const struct skiff_cqe *entry;

	if (!skiff_cq_begin_poll(cq, &entry)) {
		uint32_t left = cq->backlog_length + cq->ring.mask;

		do {
			const struct skiff_cqe cqe = *entry;

			skiff_cq_consume(cq, entry);
			take(ep, &cqe);
		} while (left-- && (entry = skiff_cq_peek(cq)));
		skiff_cq_end_poll(cq);
		receives_promote(ep);
	}
	if (unlikely(ep->stalled_count))
		resume_stalled(ep);
	if (unlikely(ep->parked_count))
		buffers_unpark(ep);
}

void domain_progress(struct domain *domain)
{
	struct ep *ep;

	if (unlikely(!LIST_EMPTY(&domain->awaited)))
		triggers_fire_receives(domain);
	LIST_FOREACH(ep, &domain->eps, in_domain)
		ep_progress(ep);
}

/*
 * Makes progress, and has @device_fd become readable when there is more to make. Every sleeper
 * polls that fd. The one that clears it may take another's completion, and then wakes that one.
 */
void domain_arm(struct domain *domain)
{
	eventfd_t signals;
	struct ep *ep;

	if (!skiff_is_dead(domain->client->page))
		eventfd_read(domain->device_fd, &signals);
	LIST_FOREACH(ep, &domain->eps, in_domain)
		skiff_cq_is_ready(ep->completions, true);
	domain_progress(domain);
	triggers_watch(domain);
}
