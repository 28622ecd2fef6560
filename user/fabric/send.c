// SPDX-License-Identifier: GPL-2.0 OR BSD-2-Clause
/* Sends messages: eagerly, or as a rendezvous that the receiver reads. */

#include "fabric.h"

#define SEND_FLAGS (TX_OP_FLAGS | FI_REMOTE_CQ_DATA | FI_MORE | NO_CONTEXT)

/* A READ has one remote address, so the parts of a vector are joined first. */
static const void *gather(struct op *op, const struct transfer *transfer, size_t length)
{
	char *to;

	if (transfer->count == 1 && !(transfer->flags & FI_INJECT))
		return transfer->iov->iov_base;
	op->bounce = malloc(length + 1);
	to = op->bounce;
	for (size_t i = 0; to && i < transfer->count; i++)
		if (transfer->iov[i].iov_len)
			to = mempcpy(to, transfer->iov[i].iov_base, transfer->iov[i].iov_len);
	return op->bounce;
}

static int expose(struct op *op, const struct transfer *transfer, size_t length)
{
	const void *data;

	op->kind = OP_RENDEZVOUS;
	op->source = NULL;
	if (transfer->count > 1 && (transfer->flags & (FI_TRIGGER | FI_INJECT)) == FI_TRIGGER)
		return refuse(EP_DATA, FI_EINVAL,
			      "a triggered rendezvous can have only one buffer");
	/* An empty message needs no key, as a READ of nothing checks none. */
	if (!length)
		return 0;
	data = gather(op, transfer, length);
	op->source = data ? source_get(op->ep->domain, data, length) : NULL;
	return op->source ? 0 : data ? -errno : -FI_ENOMEM;
}

static int announce(struct post *post, const struct transfer *transfer, const struct header *header)
{
	struct op *op = post->op;
	int err = expose(op, transfer, op->size);

	if (err) {
		op_discard(op);
		return err;
	}
	op->header = (struct rendezvous){
		.header = *header,
		.addr = op->source ? htobe64((uintptr_t)op->source->addr) : 0,
		.rkey = op->source ? htobe32(op->source->mr->rkey) : 0,
		.length = header->length,
		.serial = ++op->ep->domain->serial,
	};
	op->header.header.opcode = MESSAGE_RENDEZVOUS;
	post->wqe->wr_id = (uintptr_t)post->conn | WR_SILENT;
	post->wqe->flags |= SKIFF_WR_INLINE;
	post_count_in_software(post);
	post_add_data(post, &op->header, sizeof(op->header));
	return post_end(post, transfer, sizeof(op->header));
}

ssize_t start_send(const struct transfer *transfer)
{
	uint8_t opcode = transfer->flags & FI_REMOTE_CQ_DATA ? SKIFF_WR_SEND_WITH_IMM :
							       SKIFF_WR_SEND;
	int err = check_transfer(transfer, SEND_FLAGS);
	size_t length = err ? 0 : iov_length(transfer->iov, transfer->count);
	struct header header = { MESSAGE_EAGER, space_of(transfer->kind), 0, htobe32(length),
				 htobe64(transfer->tag) };
	struct post post;

	err = err ?: post_begin(&post, transfer, opcode, SENDS, length);
	if (err)
		return err;
	if (unlikely(length > EAGER_BYTES || (transfer->flags & FI_MATCH_COMPLETE)))
		return announce(&post, transfer, &header);
	if (goes_inline(transfer, length)) {
		post.wqe->flags |= SKIFF_WR_INLINE;
		post.wqe->count = sizeof(header);
		memcpy(post.wqe->sge, &header, sizeof(header));
	} else {
		post.op->header.header = header;
		post_add_data(&post, &post.op->header, sizeof(header));
	}
	post_add_vector(&post, transfer->iov, transfer->count);
	return post_end(&post, transfer, length);
}

/* FINs mostly come in the order of the sends. One that names no send is ignored. */
void rendezvous_finished(struct peer *peer, const struct rendezvous *fin)
{
	struct op *op;

	TAILQ_FOREACH(op, &peer->rendezvous, node) {
		if (op->header.serial != fin->serial)
			continue;
		/* No honest peer answers a request that has not been sent. */
		if (op->triggered && trigger_withdraw(op->ep->domain, op, FI_EREMOTEIO))
			return;
		TAILQ_REMOVE(&peer->rendezvous, op, node);
		op_finish(op, 0);
		return;
	}
}
