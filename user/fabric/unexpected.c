// SPDX-License-Identifier: GPL-2.0 OR BSD-2-Clause
/*
 * Messages that have come before their receives. Each is copied out of its buffer while there is
 * room within total_buffered_recv. After that it keeps the buffer, and when those run out the
 * device makes the senders wait.
 */

#include "fabric.h"

static size_t cost_of(const struct message *message)
{
	return sizeof(*message) + message->size;
}

/* Returns the copy, and gives the buffer back to the device. NULL means that there is no room. */
static struct message *copy_out(struct ep *ep, const struct message *message)
{
	struct message *copy = ep->buffered + cost_of(message) <= ep->buffered_limit ?
				       malloc(cost_of(message)) :
				       NULL;

	if (!copy)
		return NULL;
	*copy = *message;
	copy->header = memcpy(copy + 1, message->header, message->size);
	copy->buffer = -1;
	ep->buffered += cost_of(message);
	buffer_post(ep, message->buffer);
	return copy;
}

void unexpected_add(struct ep *ep, struct message *message)
{
	uint8_t space = message->header->space;
	struct message *copy = copy_out(ep, message);

	if (copy)
		message = copy;
	else
		TAILQ_INSERT_TAIL(&ep->held, message, in_ep);
	TAILQ_INSERT_TAIL(&ep->spaces[space].unexpected, message, in_space);
	TAILQ_INSERT_TAIL(&message->peer->unexpected[space], message, in_peer);
}

/* Returns the oldest that the receive matches, or NULL. */
struct message *unexpected_find(struct ep *ep, const struct op *op)
{
	enum message_space space = space_of(op->entry.flags);
	struct message *message = TAILQ_FIRST(op->peer ? &op->peer->unexpected[space] :
							 &ep->spaces[space].unexpected);

	while (message && !op_matches(op, message))
		message = op->peer ? TAILQ_NEXT(message, in_peer) : TAILQ_NEXT(message, in_space);
	return message;
}

static void unlist(struct ep *ep, struct message *message, uint8_t space)
{
	TAILQ_REMOVE(&ep->spaces[space].unexpected, message, in_space);
	TAILQ_REMOVE(&message->peer->unexpected[space], message, in_peer);
	if (message->buffer >= 0)
		TAILQ_REMOVE(&ep->held, message, in_ep);
}

/* Keeps the message for the receive that has the same @context. */
void unexpected_claim(struct ep *ep, struct message *message, void *context)
{
	unlist(ep, message, message->header->space);
	message->claimed = true;
	message->claimer = context;
	TAILQ_INSERT_TAIL(&ep->claimed, message, in_ep);
}

struct message *unexpected_claimed(struct ep *ep, void *context)
{
	struct message *message = TAILQ_FIRST(&ep->claimed);

	while (message && message->claimer != context)
		message = TAILQ_NEXT(message, in_ep);
	return message;
}

/* A copy takes its message's place in the order. */
static void copy_out_held(struct ep *ep)
{
	struct message *message, *copy;

	while ((message = TAILQ_FIRST(&ep->held)) && (copy = copy_out(ep, message))) {
		uint8_t space = copy->header->space;

		TAILQ_INSERT_BEFORE(message, copy, in_space);
		TAILQ_INSERT_BEFORE(message, copy, in_peer);
		unlist(ep, message, space);
	}
}

/* For one that has been delivered. */
noinline void unexpected_remove(struct ep *ep, struct message *message)
{
	if (message->claimed)
		TAILQ_REMOVE(&ep->claimed, message, in_ep);
	else
		unlist(ep, message, message->header->space);
	if (message->buffer >= 0) {
		buffer_post(ep, message->buffer);
		return;
	}
	ep->buffered -= cost_of(message);
	free(message);
	copy_out_held(ep);
}

static void free_copy(struct message *message)
{
	if (message->buffer < 0)
		free(message);
}

/* The lists are left as they are, as the endpoint is about to be freed. */
void unexpected_discard(struct ep *ep)
{
	struct message *message, *next;

	for (int i = 0; i < SKIFF_TAG_SPACES; i++) {
		for (message = TAILQ_FIRST(&ep->spaces[i].unexpected); message; message = next) {
			next = TAILQ_NEXT(message, in_space);
			free_copy(message);
		}
	}
	for (message = TAILQ_FIRST(&ep->claimed); message; message = next) {
		next = TAILQ_NEXT(message, in_ep);
		free_copy(message);
	}
}
