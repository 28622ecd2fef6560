// SPDX-License-Identifier: GPL-2.0 OR BSD-2-Clause

#include "transport/transport.h"

/* As for TCP: a packet that fewer have overtaken may only be late. */
#define OVERTAKEN_BY 3
#define MAX_DATAGRAMS 64
#define MAX_SEARCH 256

static size_t size_of(u32 payload_bytes)
{
	return sizeof(struct skiff_early) + payload_bytes;
}

/*
 * Finds the last packet that is not after @psn, or NULL. Packets come nearly in order, so the
 * search starts at the end, and gives up before a peer can make it long.
 */
static bool find_place(const struct skiff_stash *stash, u32 psn, struct skiff_early **place)
{
	*place = NULL;
	if (!stash->first || skiff_psn_distance(psn, stash->first->span.psn) < 0)
		return true;
	*place = stash->last;
	for (u32 steps = 0; skiff_psn_distance(psn, (*place)->span.psn) < 0; steps++) {
		if (steps == MAX_SEARCH)
			return false;
		*place = (*place)->previous;
	}
	return true;
}

static bool add_packet(struct skiff_transport *transport, struct skiff_stash *stash,
		       struct skiff_span *span, u32 index)
{
	u32 mtu = 1U << transport->mtu_shift, length = min(span->length - index * mtu, mtu);
	struct skiff_early *place, *early, **link;

	if (!find_place(stash, span->psn + index, &place))
		return false;
	if (place && !skiff_psn_distance(span->psn + index, place->span.psn)) {
		/* It may have been sent again only to ask for an ACK. */
		place->span.flags |= skiff_span_packet_flags(span, index) & SKIFF_ACK_REQUEST;
		skiff_cursor_skip(&span->payload, length);
		return true;
	}
	early = skiff_host_borrow(transport, size_of(length));
	if (!early)
		return false;

	early->arrived_at = skiff_host_time(transport);
	early->span = *span;
	early->span.flags = skiff_span_packet_flags(span, index);
	early->span.psn += index;
	early->span.packets = 1;
	early->span.length = length;
	skiff_cursor_read(&span->payload, early->payload, length);
	skiff_cursor_init(&early->span.payload, early->payload, length);

	link = place ? &place->next : &stash->first;
	early->previous = place;
	early->next = *link;
	*link = early;
	if (early->next)
		early->next->previous = early;
	else
		stash->last = early;
	return true;
}

/* Uses up a span that lies past @awaited_psn, and returns whether all of it was kept. */
bool skiff_stash_add(struct skiff_transport *transport, struct skiff_stash *stash, u32 awaited_psn,
		     struct skiff_span *span)
{
	u32 distance = skiff_psn_distance(span->psn, awaited_psn), index = 0;
	u32 reach = SKIFF_EARLY_REACH_BYTES >> transport->mtu_shift;

	if (skiff_span_fits_mtu(transport, span))
		while (index < span->packets && distance + index < reach &&
		       add_packet(transport, stash, span, index))
			index++;
	if (index < span->packets)
		skiff_drop(transport, SKIFF_DROP_EARLY, span->packets - index);
	return index == span->packets;
}

/* Datagrams are kept in the order of their coming. Returns whether there was room. */
bool skiff_stash_datagram(struct skiff_transport *transport, struct skiff_stash *stash,
			  struct skiff_span *span)
{
	span->psn = stash->first ? stash->last->span.psn + 1 : 0;
	if ((stash->first && span->psn - stash->first->span.psn >= MAX_DATAGRAMS) ||
	    !add_packet(transport, stash, span, 0))
		return false;
	stash->last->origin = *span->origin;
	stash->last->span.origin = &stash->last->origin;
	return true;
}

void skiff_stash_drop_first(struct skiff_transport *transport, struct skiff_stash *stash)
{
	struct skiff_early *early = stash->first;

	stash->first = early->next;
	skiff_host_give_back(transport, early, size_of(early->span.length));
}

void skiff_stash_clear(struct skiff_transport *transport, struct skiff_stash *stash)
{
	while (stash->first)
		skiff_stash_drop_first(transport, stash);
}

/* Whether to stop waiting for what is missing: much has overtaken it, or no more may follow. */
bool skiff_stash_shows_loss(const struct skiff_stash *stash)
{
	u32 count = 0;

	for (const struct skiff_early *early = stash->first; early; early = early->next) {
		u8 ends = skiff_op_is_response(early->span.op) ? SKIFF_LAST : SKIFF_ACK_REQUEST;

		if (++count == OVERTAKEN_BY || (early->span.flags & ends))
			return true;
	}
	return false;
}
