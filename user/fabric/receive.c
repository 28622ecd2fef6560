// SPDX-License-Identifier: GPL-2.0 OR BSD-2-Clause
/*
 * Posts receives, and matches the messages that the device could not. The oldest receives of a
 * space have tags in the device. From the first that cannot have one, the rest wait here too, so
 * that none overtakes an older one.
 */

#include "fabric.h"

#define PEEK_FLAGS (FI_PEEK | FI_CLAIM | FI_DISCARD)

static struct space *space_for(const struct op *op)
{
	return &op->ep->spaces[space_of(op->entry.flags)];
}

/* Takes a receive out of its space. */
void receive_leave(struct op *op)
{
	struct space *space = space_for(op);

	if (space->first_waiting == op)
		space->first_waiting = TAILQ_NEXT(op, node);
	TAILQ_REMOVE(&space->posted, op, node);
}

static noinline void promote_waiting(struct space *space)
{
	while (space->first_waiting && space->first_waiting->kind == OP_RECEIVE &&
	       tag_add(space->first_waiting))
		space->first_waiting = TAILQ_NEXT(space->first_waiting, node);
}

static void promote(struct space *space)
{
	if (unlikely(space->first_waiting))
		promote_waiting(space);
}

/* Gives tags to the receives that can have them now. */
void receives_promote(struct ep *ep)
{
	promote(&ep->spaces[SPACE_TAGGED]);
	promote(&ep->spaces[SPACE_UNTAGGED]);
}

/* Cuts a receive for @message from the front of a buffer. Returns NULL if there is no memory. */
static struct op *cut_receive(struct op *multi, const struct message *message)
{
	struct op *op = op_new(multi->ep, OP_RECEIVE, multi->entry.flags, multi->entry.op_context);
	struct skiff_sge *rest = multi->sge;

	if (!op)
		return NULL;
	op->reported = multi->reported;
	op->cntr = multi->cntr;
	op->parent = multi;
	op->entry.buf = (void *)(uintptr_t)rest->addr;
	op->sge[0] = *rest;
	op->sge_count = 1;
	op_cut_buffer(op, be32toh(message->header->length));
	rest->addr += op_room(op);
	rest->length -= op_room(op);
	multi->children++;
	multi->retired = !rest->length || rest->length < multi->ep->min_multi_recv;
	return op;
}

/* Gives @message to a receive that is in its space and has no tag. False means no memory. */
static noinline bool take_message(struct op *op, const struct message *message)
{
	struct op *taker = op->kind == OP_MULTI ? cut_receive(op, message) : op;

	if (!taker)
		return false;
	if (taker == op || op->retired)
		receive_leave(op);
	taker->device_counts = false;
	deliver(taker, message);
	return true;
}

/* For the last receive of a space, which has no tag. */
static noinline void match_or_wait(struct space *space, struct op *op)
{
	struct ep *ep = op->ep;
	struct message *message;

	if (!space->first_waiting)
		space->first_waiting = op;
	/* A receive that has been used up has left the end of the list, and may have been freed. */
	while (TAILQ_LAST(&space->posted, op_list) == op && (message = unexpected_find(ep, op)) &&
	       take_message(op, message))
		unexpected_remove(ep, message);
	promote(space);
}

void receive_post(struct op *op)
{
	struct space *space = space_for(op);
	bool has_tag = op->kind == OP_RECEIVE && !space->first_waiting &&
		       !unexpected_find(op->ep, op) && tag_add(op);

	TAILQ_INSERT_TAIL(&space->posted, op, node);
	if (unlikely(!has_tag))
		match_or_wait(space, op);
}

/* The device has tried the tags before @first_disabled, and some of those may be used by now. */
static struct op *first_untried(const struct space *space, uint64_t first_disabled)
{
	struct op *first = space->first_waiting;
	struct op *op = first ? TAILQ_PREV(first, op_list, node) :
				TAILQ_LAST(&space->posted, op_list);

	for (; op && op->order >= first_disabled; op = TAILQ_PREV(op, op_list, node))
		first = op;
	return first;
}

/* For a message in a buffer. The device uses none of the untried tags until it has been counted. */
void receive_unexpected(struct ep *ep, struct message *message, uint64_t first_disabled)
{
	struct op *op = first_untried(&ep->spaces[message->header->space], first_disabled);
	bool is_multi;

	while (op && !op_matches(op, message))
		op = TAILQ_NEXT(op, node);
	if (op && op->tag_state)
		tag_delete(op);
	is_multi = op && op->kind == OP_MULTI;
	if (!op || !take_message(op, message))
		unexpected_add(ep, message);
	else if (is_multi)
		buffer_post_or_park(ep, message->buffer);
	else
		buffer_post(ep, message->buffer);
}

/* For a receive that is in its space and has no tag. */
void receive_cancelled(struct op *op)
{
	receive_leave(op);
	op->device_counts = false;
	if (op->kind == OP_MULTI && op->children) {
		op->retired = true;
		return;
	}
	if (op->kind == OP_MULTI)
		op->entry.flags |= FI_MULTI_RECV;
	op_finish(op, FI_ECANCELED);
}

/* A message may get to a tag first, and then the receive completes as usual. */
void receive_cancel(struct ep *ep, void *context)
{
	struct op *op;

	for (int i = 0; i < SKIFF_TAG_SPACES; i++) {
		TAILQ_FOREACH(op, &ep->spaces[i].posted, node) {
			if (op->entry.op_context != context || op->tag_state == TAG_CANCELLED)
				continue;
			if (op->tag_state)
				tag_cancel(op);
			else
				receive_cancelled(op);
			ep_progress(ep);
			receives_promote(ep);
			return;
		}
	}
}

/* Once the device has no QP or SRQ of the endpoint. */
void receives_discard(struct ep *ep)
{
	ops_discard(&ep->fetching);
	for (int i = 0; i < SKIFF_TAG_SPACES; i++)
		ops_discard(&ep->spaces[i].posted);
}

/* A rendezvous is answered all the same, so that its sender completes. */
static void take_unexpected(struct op *op, struct message *message, bool discard)
{
	struct ep *ep = op->ep;

	if (discard) {
		op->sge_count = 0;
		op->cntr = NULL;
		op->discards = true;
	}
	deliver(op, message);
	unexpected_remove(ep, message);
}

static int take_claimed(struct op *op, uint64_t flags)
{
	struct message *message = unexpected_claimed(op->ep, op->entry.op_context);

	if (!message) {
		op_discard(op);
		return refuse(EP_DATA, FI_EINVAL, "no message has been claimed with this context");
	}
	take_unexpected(op, message, flags & FI_DISCARD);
	return 0;
}

static int peek(struct op *op, uint64_t flags)
{
	struct message *message;

	ep_progress(op->ep);
	message = unexpected_find(op->ep, op);
	op->reported = true;
	op->cntr = NULL;
	op->entry.buf = NULL;
	if (message && (flags & FI_DISCARD)) {
		take_unexpected(op, message, true);
		return 0;
	}
	if (message)
		describe_message(op, message);
	if (message && (flags & FI_CLAIM))
		unexpected_claim(op->ep, message, op->entry.op_context);
	op_finish(op, message ? 0 : FI_ENOMSG);
	return 0;
}

static int find_sender(const struct transfer *transfer, struct peer **peer)
{
	struct ep *ep = transfer->ep;
	struct address *address;

	*peer = NULL;
	if (transfer->addr == FI_ADDR_UNSPEC || !(ep->caps & FI_DIRECTED_RECV) ||
	    (transfer->flags & (FI_PEEK | FI_CLAIM)) == FI_CLAIM)
		return 0;
	address = av_address(ep->av, transfer->addr);
	if (!address)
		return refuse(EP_DATA, FI_EINVAL, "the AV has no address %llu",
			      (unsigned long long)transfer->addr);
	*peer = peer_of(ep, address);
	return *peer ? 0 : -FI_ENOMEM;
}

static noinline int start_unusual(struct op *op, uint64_t flags, size_t parts,
				  const struct fi_deferred_work *work)
{
	int err = 0;

	if ((flags & PEEK_FLAGS) == FI_DISCARD || ((flags & PEEK_FLAGS) && (flags & FI_TRIGGER)))
		err = refuse(EP_DATA, FI_EBADFLAGS,
			     "FI_DISCARD needs a peek or a claim, and those have no trigger");
	else if ((flags & FI_MULTI_RECV) && (parts != 1 || !op->sge_count || op->work_cntr))
		err = refuse(EP_DATA, FI_EINVAL,
			     "FI_MULTI_RECV needs one buffer, and has no completion counter");
	else if (flags & FI_TRIGGER)
		err = trigger_prepare(op, work);
	if (err) {
		op_discard(op);
		return err;
	}
	if (flags & PEEK_FLAGS)
		return flags & FI_PEEK ? peek(op, flags) : take_claimed(op, flags);
	if (flags & FI_MULTI_RECV) {
		op->kind = OP_MULTI;
		op->children = 0;
		op->retired = false;
	}
	if (flags & FI_TRIGGER)
		trigger_receive(op);
	else
		receive_post(op);
	return 0;
}

ssize_t start_receive(const struct transfer *transfer)
{
	bool tagged = transfer->kind & FI_TAGGED;
	int err = check_transfer(transfer, FI_COMPLETION | FI_TRIGGER | FI_MORE |
						   (tagged ? PEEK_FLAGS : FI_MULTI_RECV));
	struct peer *peer;
	struct op *op;

	err = err ?: find_sender(transfer, &peer);
	if (err)
		return err;
	/* The program may have seen that a triggered receive is due, and so counts on the order. */
	if (unlikely(!LIST_EMPTY(&transfer->ep->domain->awaited)))
		triggers_fire_receives(transfer->ep->domain);
	op = op_new(transfer->ep, OP_RECEIVE, transfer->kind, transfer->context);
	if (!op)
		return -FI_ENOMEM;
	op_aim_counters(op, transfer, RECEIVES);
	op_set_buffer(op, transfer->iov, transfer->count);
	op->entry.buf = transfer->count ? transfer->iov->iov_base : NULL;
	op->entry.tag = transfer->tag;
	op->mask = tagged ? ~transfer->ignore : 0;
	op->peer = peer;
	if (unlikely(transfer->flags & (PEEK_FLAGS | FI_MULTI_RECV | FI_TRIGGER)))
		return start_unusual(op, transfer->flags, transfer->count, transfer->work);
	receive_post(op);
	return 0;
}
