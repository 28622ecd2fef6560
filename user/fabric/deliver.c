// SPDX-License-Identifier: GPL-2.0 OR BSD-2-Clause
/* Gives a receive the message that the provider has matched with it. */

#include "fabric.h"

/* Fills in the completion, as if the whole message were to fit. */
void describe_message(struct op *op, const struct message *message)
{
	op->entry.flags |= message->flags;
	op->entry.data = message->data;
	op->entry.tag = be64toh(message->header->tag);
	op->entry.len = be32toh(message->header->length);
	op->sender = message->peer->address->index;
}

/* The fence keeps the FIN back until the data has come. */
static void fetch(struct conn *conn, struct op *op)
{
	struct skiff_send_wqe *wqe = post_silent(conn, SKIFF_WR_READ, SKIFF_WR_SIGNALED);

	wqe->wr_id = (uintptr_t)op;
	wqe->count = op->sge_count;
	skiff_copy_sges(wqe->sge, op->sge, op->sge_count);
	skiff_build_remote(wqe, be32toh(op->header.rkey), be64toh(op->header.addr));
	TAILQ_INSERT_TAIL(&conn->posted, op, node);
	skiff_ring_advance(&conn->sq->ring, conn->sq->ring.index + 1);

	op->header.header.opcode = MESSAGE_FIN;
	wqe = post_silent(conn, SKIFF_WR_SEND,
			  SKIFF_WR_FENCE | SKIFF_WR_INLINE | SKIFF_WR_SIGNALED);
	wqe->count = sizeof(op->header);
	memcpy(wqe->sge, &op->header, sizeof(op->header));
	post_publish(conn, op->size);
}

static struct op *take_stalled(struct conn *conn)
{
	struct op *op = TAILQ_FIRST(&conn->stalled);

	TAILQ_REMOVE(&conn->stalled, op, node);
	conn->ep->stalled_count--;
	return op;
}

void fetch_stalled(struct conn *conn)
{
	while (!TAILQ_EMPTY(&conn->stalled) && post_has_room(conn, 2))
		fetch(conn, take_stalled(conn));
}

void fail_stalled(struct conn *conn)
{
	while (!TAILQ_EMPTY(&conn->stalled))
		op_finish(take_stalled(conn), conn->error);
}

/* The receive is in no list. The message is not needed afterwards. */
void deliver(struct op *op, const struct message *message)
{
	struct conn *conn = message->peer->conn;

	describe_message(op, message);
	op->size = MIN(op->entry.len, op_room(op));
	if (!op->discards) {
		op->lost = op->entry.len - op->size;
		op->entry.len = op->size;
	}
	if (message->header->opcode == MESSAGE_EAGER) {
		op_scatter(op, message->header + 1, op->size);
		op_finish(op, op->lost ? FI_ETRUNC : 0);
		return;
	}
	/* A sender whose connection has failed has taken its buffer back. */
	if (!conn || conn->serial != message->conn_serial) {
		op_finish(op, op->discards ? 0 : FI_ECONNRESET);
		return;
	}
	op_cut_buffer(op, op->size);
	op->conn = conn;
	memcpy(&op->header, message->header, sizeof(op->header));
	TAILQ_INSERT_TAIL(&conn->stalled, op, node);
	conn->ep->stalled_count++;
	fetch_stalled(conn);
}
