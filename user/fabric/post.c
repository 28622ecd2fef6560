// SPDX-License-Identifier: GPL-2.0 OR BSD-2-Clause
/* Builds the requests of sends, RMA and atomics, and gives them to a QP or a trigger. */

#include "fabric.h"

/*
 * The peer need not hurry to acknowledge unsignalled requests, and the ring would fill with them.
 */
#define SIGNAL_EVERY (QUEUE_DEPTH / 4)

noinline int refuse_transfer(const struct ep *ep, uint64_t kind, uint64_t unknown_flags)
{
	if (!ep->allowed)
		return refuse(EP_DATA, FI_EOPBADSTATE, "the endpoint is not enabled");
	if (kind & ~ep->allowed)
		return refuse(EP_DATA, FI_EOPNOTSUPP, "the endpoint lacks the capability %#llx",
			      (unsigned long long)(kind & ~ep->allowed));
	if (unknown_flags)
		return refuse(EP_DATA, FI_EBADFLAGS, "the call cannot have the flags %#llx",
			      (unsigned long long)unknown_flags);
	return refuse(EP_DATA, FI_EINVAL, "a vector can have at most %d parts", IOV_LIMIT);
}

bool post_has_room(struct conn *conn, uint32_t requests)
{
	struct skiff_ring *ring = &conn->sq->ring;

	for (uint32_t i = 0; i < requests; i++)
		if (!skiff_ring_has_room(ring, ring->index + i))
			return false;
	return true;
}

static uint8_t signal_now_and_then(struct conn *conn)
{
	if (++conn->unsignalled < SIGNAL_EVERY)
		return 0;
	conn->unsignalled = 0;
	return SKIFF_WR_SIGNALED;
}

/* Starts a request of the provider's own, for which there must be room. */
struct skiff_send_wqe *post_silent(struct conn *conn, uint8_t opcode, uint8_t flags)
{
	struct skiff_send_wqe *wqe = skiff_ring_entry(&conn->sq->ring, conn->sq->ring.index);

	*wqe = (struct skiff_send_wqe){
		.wr_id = (uintptr_t)conn | WR_SILENT,
		.opcode = opcode,
		.flags = flags | SKIFF_WR_UNCOUNTED | signal_now_and_then(conn),
	};
	return wqe;
}

/* A kick fails only if the device has gone, which the thread finds out too. */
void post_publish(struct conn *conn, size_t bytes)
{
	struct skiff_sq *sq = conn->sq;

	skiff_ring_advance(&sq->ring, sq->ring.index + 1);
	if (likely(conn->state == CONN_READY))
		skiff_doorbell_ring_and_unlock(sq, bytes + SKIFF_POST_WEIGHT);
}

/* Returns false if there is no room. */
bool post_empty_read(struct conn *conn)
{
	if (!post_has_room(conn, 1))
		return false;
	post_silent(conn, SKIFF_WR_READ, SKIFF_WR_SIGNALED);
	post_publish(conn, 0);
	return true;
}

static int find_conn(struct ep *ep, fi_addr_t index, struct conn **conn)
{
	const struct address *address = av_address(ep->av, index);
	const struct peer *peer = address ? known_peer(ep, address) : NULL;

	if (skiff_is_dead(ep->domain->client->page))
		return -FI_EIO;
	*conn = peer ? peer->conn : NULL;
	return likely(*conn) ? 0 : conn_dial(ep, index, conn);
}

/* Only the thread destroys a connection, so one that fails here is still there. */
static noinline bool make_room(struct conn *conn)
{
	ep_progress(conn->ep);
	return conn->state != CONN_FAILED && post_has_room(conn, 1);
}

static int attach_op(struct post *post, const struct transfer *transfer, enum direction direction,
		     size_t size)
{
	struct op *op = op_new(transfer->ep, OP_REQUEST, transfer->kind, transfer->context);
	int err;

	if (!op)
		return -FI_ENOMEM;
	op_aim_counters(op, transfer, direction);
	op->conn = post->conn;
	op->size = size;
	op->device_counts = true;
	post->op = op;
	post->wqe->wr_id = (uintptr_t)op;
	post->wqe->flags = SKIFF_WR_SIGNALED;
	if (likely(!(transfer->flags & FI_TRIGGER))) {
		post->conn->unsignalled = 0;
		return 0;
	}
	if (!op->cntr)
		post->wqe->flags |= SKIFF_WR_UNCOUNTED;
	err = trigger_prepare(op, transfer->work);
	if (err)
		op_discard(op);
	return err;
}

/* The device would count a message's header among its bytes. */
static bool counts_bytes(const struct cntr *cntr)
{
	return cntr && cntr->bytes;
}

/* @size is what a counter of bytes is to count. On success, post_end() or op_discard() follows. */
int post_begin(struct post *post, const struct transfer *transfer, uint8_t opcode,
	       enum direction direction, size_t size)
{
	bool is_miscounted = direction == SENDS && counts_bytes(transfer->ep->cntrs[SENDS]);
	struct conn *conn;
	int err;

	if (unlikely(size > (transfer->flags & FI_INJECT ? INJECT_BYTES : MAX_MESSAGE_BYTES)))
		return refuse(EP_DATA, FI_EMSGSIZE, "%zu bytes are too many for this call", size);
	err = find_conn(transfer->ep, transfer->addr, &conn);
	if (err)
		return err;
	if (unlikely(transfer->flags & FI_TRIGGER))
		post->wqe = &post->detached.wqe;
	else if (likely(skiff_ring_has_room(&conn->sq->ring, conn->sq->ring.index)) ||
		 make_room(conn))
		post->wqe = skiff_ring_entry(&conn->sq->ring, conn->sq->ring.index);
	else
		return -FI_EAGAIN;
	post->conn = conn;
	*post->wqe =
		(struct skiff_send_wqe){ .opcode = opcode, .imm_data = htobe32(transfer->data) };
	if ((transfer->flags & NO_CONTEXT) && !is_miscounted) {
		post->op = NULL;
		post->wqe->wr_id = (uintptr_t)conn | WR_INJECT;
		post->wqe->flags = signal_now_and_then(conn);
		return 0;
	}
	err = attach_op(post, transfer, direction, size);
	if (!err && direction == SENDS && (is_miscounted || counts_bytes(post->op->work_cntr)))
		post_count_in_software(post);
	return err;
}

/* For an operation that is not over when its request is. */
void post_count_in_software(struct post *post)
{
	post->op->device_counts = false;
	post->wqe->flags |= SKIFF_WR_UNCOUNTED;
}

/* Copies the data if the request has SKIFF_WR_INLINE, and else points to it. */
void post_add_data(struct post *post, const void *data, size_t length)
{
	struct skiff_send_wqe *wqe = post->wqe;

	if (!length)
		return;
	if (wqe->flags & SKIFF_WR_INLINE) {
		memcpy((char *)wqe->sge + wqe->count, data, length);
		wqe->count += length;
	} else {
		wqe->sge[wqe->count++] =
			(struct skiff_sge){ (uintptr_t)data, length, post->conn->ep->domain->lkey };
	}
}

void post_add_vector(struct post *post, const struct iovec *iov, size_t count)
{
	for (size_t i = 0; i < count; i++)
		post_add_data(post, iov[i].iov_base, iov[i].iov_len);
}

/* @bytes is how much the request moves. */
int post_end(struct post *post, const struct transfer *transfer, size_t bytes)
{
	struct op *op = post->op;
	int err = unlikely(transfer->flags & FI_TRIGGER) ? trigger_request(op, post->wqe) : 0;

	if (err) {
		op_discard(op);
		return err;
	}
	if (op)
		TAILQ_INSERT_TAIL(op->kind == OP_RENDEZVOUS ? &post->conn->peer->rendezvous :
							      &post->conn->posted,
				  op, node);
	if (likely(!(transfer->flags & FI_TRIGGER)))
		post_publish(post->conn, bytes);
	return 0;
}
