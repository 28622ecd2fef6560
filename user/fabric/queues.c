// SPDX-License-Identifier: GPL-2.0 OR BSD-2-Clause
/* What an enabled endpoint has in the device: one CQ, and one SRQ with its tags and buffers. */

#include <sys/mman.h>

#include "fabric.h"

/* Only the pages that messages reach take any memory. */
#define BUFFER_BYTES (EAGER_BYTES + 4096)
/* Each buffer gives one completion, and a tag up to three: two for a rendezvous, and its DEL's. */
#define RECEIVE_COMPLETIONS (BUFFERS + 3 * DEVICE_TAGS)
/*
 * A stalled receive waits for its peer to have a buffer, so endpoints that held theirs back for a
 * few of those would deadlock. This only bounds their memory.
 */
#define MAX_STALLED (DEFAULT_BUFFERED_BYTES / sizeof(struct op))

const struct header *buffer_at(const struct ep *ep, uint32_t number)
{
	return (const void *)(ep->buffers + (size_t)number * BUFFER_BYTES);
}

/* The ring has room for every buffer. */
void buffer_post(struct ep *ep, uint32_t number)
{
	struct skiff_sge sge = { (uintptr_t)buffer_at(ep, number),
				 sizeof(struct header) + EAGER_BYTES, ep->domain->lkey };
	uint32_t index = skiff_rq_begin(ep->rq);

	skiff_rq_end(ep->rq,
		     index + !skiff_build_recv(ep->rq, index, number << WR_KIND_BITS | WR_BUFFER,
					       &sge, 1));
}

static bool is_swamped(const struct ep *ep)
{
	return (ep->rx_cq && ep->rx_cq->count >= ep->rx_cq->size) ||
	       ep->stalled_count >= MAX_STALLED;
}

/*
 * For a message that has used up no receive of the program's, so that nothing else bounds how many
 * a peer can send. The buffer is kept back until the program has caught up.
 */
void buffer_post_or_park(struct ep *ep, uint32_t number)
{
	if (is_swamped(ep))
		ep->parked[ep->parked_count++] = number;
	else
		buffer_post(ep, number);
}

void buffers_unpark(struct ep *ep)
{
	while (ep->parked_count && !is_swamped(ep))
		buffer_post(ep, ep->parked[--ep->parked_count]);
}

/* Makes room in the device's CQ, which must never overrun. The caller later lowers @promised. */
int ep_promise(struct ep *ep, size_t completions)
{
	size_t needed = ep->promised + completions;
	int err;

	if (needed > (size_t)ep->device_cq->cqe) {
		err = ibv_resize_cq(ep->device_cq, needed);
		if (err)
			return err == EINVAL ? -FI_ENOSPC : -err;
		/* A thread may be asleep, and the new ring does not know. */
		skiff_cq_is_ready(ep->completions, true);
	}
	ep->promised = needed;
	return 0;
}

static int make_cq(struct ep *ep)
{
	struct ibv_cq_init_attr_ex attr = {
		.cqe = RECEIVE_COMPLETIONS,
		.comp_mask = IBV_CQ_INIT_ATTR_MASK_FLAGS,
		.flags = IBV_CREATE_CQ_ATTR_SINGLE_THREADED,
	};
	struct ibv_cq_ex *cq = ibv_create_cq_ex(ep->domain->context, &attr);
	struct skiff_watch watch = { .eventfd = ep->domain->device_fd };

	if (!cq)
		return -errno;
	ep->device_cq = ibv_cq_ex_to_cq(cq);
	ep->completions = skiff_cq_of(ep->device_cq);
	ep->promised = RECEIVE_COMPLETIONS;
	skiff_cq_is_ready(ep->completions, true);
	return call_device(ep->domain, QUEUES, CQ_WATCH, attr_queue(ep->device_cq),
			   attr_request(watch));
}

static int make_srq(struct ep *ep)
{
	struct ibv_srq_init_attr_ex attr = {
		.attr = { .max_wr = BUFFERS, .max_sge = 1 },
		.comp_mask = IBV_SRQ_INIT_ATTR_TYPE | IBV_SRQ_INIT_ATTR_PD | IBV_SRQ_INIT_ATTR_CQ |
			     IBV_SRQ_INIT_ATTR_TM,
		.srq_type = IBV_SRQT_TM,
		.pd = ep->domain->pd,
		.cq = ep->device_cq,
		.tm_cap = { .max_num_tags = DEVICE_TAGS, .max_ops = 1 },
	};

	ep->srq = ibv_create_srq_ex(ep->domain->context, &attr);
	if (!ep->srq)
		return -errno;
	ep->rq = skiff_rq_of(ep->srq);
	ep->rq->lock.needed = false;
	return 0;
}

static int make_buffers(struct ep *ep)
{
	void *buffers = mmap(NULL, BUFFERS * BUFFER_BYTES, PROT_READ | PROT_WRITE,
			     MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);

	if (buffers == MAP_FAILED)
		return -errno;
	madvise(buffers, BUFFERS * BUFFER_BYTES, MADV_NOHUGEPAGE);
	ep->buffers = buffers;
	for (uint32_t i = 0; i < BUFFERS; i++)
		buffer_post(ep, i);
	return 0;
}

/* After a failure, ep_destroy_queues() undoes what it has done. */
int ep_make_queues(struct ep *ep)
{
	return make_cq(ep) ?: make_srq(ep) ?: tags_open(ep) ?: make_buffers(ep);
}

void ep_destroy_queues(struct ep *ep)
{
	if (ep->srq)
		ibv_destroy_srq(ep->srq);
	if (ep->device_cq)
		ibv_destroy_cq(ep->device_cq);
	if (ep->buffers)
		munmap(ep->buffers, BUFFERS * BUFFER_BYTES);
	skiff_unmap(ep->domain->client, &ep->tags.mapping);
	ep->srq = NULL;
	ep->device_cq = NULL;
	ep->buffers = NULL;
}
