// SPDX-License-Identifier: GPL-2.0 OR BSD-2-Clause
/*
 * Out-of-order queues, for packets that have overtaken an earlier one. With them a loss costs one
 * retransmitted packet and not a window, and reordering costs none. It is always safe to drop what
 * they hold, since the network might have. Datagrams that wait for a page fault are kept in one
 * too.
 */

#include "proto/private.h"

/* As in TCP, a packet is presumed lost once this many have overtaken it. */
#define OVERTAKEN_BY 3
#define MAX_DATAGRAMS 64 /* that one QP keeps during a page fault */
#define MAX_SEARCH 256 /* steps to find the place of a packet */

/* Datagrams are never retransmitted, and the page fault that they wait for may read a disk. */
#define DATAGRAM_LIFETIME_NS (10ULL * NSEC_PER_SEC)

static size_t size_of(u32 payload_bytes)
{
	return kmalloc_size_roundup(sizeof(struct skiff_ooo_packet) + payload_bytes);
}

static struct skiff_ooo_packet *alloc_packet(struct skiff_transport *transport, u32 payload_bytes)
{
	struct skiff_recovery *recovery = transport->recovery;
	bool datagram = transport->service == SKIFF_UD;
	u64 lifetime = datagram ? DATAGRAM_LIFETIME_NS : SKIFF_OOO_LIFETIME_NS;
	struct skiff_ooo_packet *packet = NULL;
	size_t size = size_of(payload_bytes);

	/* Keeping a packet only saves a retransmission, so it must not use emergency memory. */
	if (atomic_add_return(size, recovery->ooo_bytes) <= SKIFF_MAX_OOO_BYTES)
		packet = kmalloc(size, GFP_NOWAIT | __GFP_NOMEMALLOC | __GFP_NOWARN);
	if (!packet) {
		atomic_sub(size, recovery->ooo_bytes);
		return NULL;
	}
	packet->arrived_at = skiff_cb_now(transport);

	/*
	 * A packet must not outlive the connection that sent it, so a timer empties the queues. The
	 * first datagram to wait for a page fault gets a whole lifetime, even if the timer is set.
	 */
	if (!skiff_ooo_expiry(transport) || (datagram && !recovery->requests.first)) {
		WRITE_ONCE(recovery->ooo_expiry, packet->arrived_at + lifetime);
		/* The timer needs the requester's lock, so the next run starts it. */
		skiff_cb_wake(transport);
	}
	return packet;
}

/*
 * Sets @place to the last packet that is not after @psn, or to NULL. Packets come nearly in order,
 * so the search starts at the end. It gives up and returns false before a peer can make it long.
 */
static bool find_place(const struct skiff_ooo_queue *ooo, u32 psn, struct skiff_ooo_packet **place)
{
	*place = NULL;
	if (!ooo->first || skiff_psn_distance(psn, ooo->first->span.psn) < 0)
		return true;
	*place = ooo->last;
	for (u32 steps = 0; skiff_psn_distance(psn, (*place)->span.psn) < 0; steps++) {
		if (steps == MAX_SEARCH)
			return false;
		*place = (*place)->previous;
	}
	return true;
}

/*
 * Copies packet @index, which the span's cursor is at, into the queue. Returns whether it is kept.
 */
static bool add_packet(struct skiff_transport *transport, struct skiff_ooo_queue *ooo,
		       struct skiff_span *span, u32 index)
{
	u32 mtu = 1U << transport->mtu_shift, length = min(span->length - index * mtu, mtu);
	struct skiff_ooo_packet *place, *packet, **link;

	if (!find_place(ooo, span->psn + index, &place))
		return false;
	if (place && !skiff_psn_distance(span->psn + index, place->span.psn)) {
		/* It may have been sent again only to ask for an ACK. */
		place->span.flags |= skiff_span_packet_flags(span, index) & SKIFF_ACK_REQUEST;
		skiff_cursor_skip(&span->payload, length);
		return true;
	}
	packet = alloc_packet(transport, length);
	if (!packet)
		return false;

	packet->span = *span;
	packet->span.flags = skiff_span_packet_flags(span, index);
	packet->span.psn += index;
	packet->span.packets = 1;
	packet->span.length = length;
	skiff_cursor_read(&span->payload, packet->payload, length);
	skiff_cursor_init(&packet->span.payload, packet->payload, length);

	link = place ? &place->next : &ooo->first;
	packet->previous = place;
	packet->next = *link;
	*link = packet;
	if (packet->next)
		packet->next->previous = packet;
	else
		ooo->last = packet;
	return true;
}

/* Queues the packets of a span that lies past @awaited_psn. Returns whether all were kept. */
bool skiff_ooo_add(struct skiff_transport *transport, struct skiff_ooo_queue *ooo, u32 awaited_psn,
		   struct skiff_span *span)
{
	u32 distance = skiff_psn_distance(span->psn, awaited_psn), index = 0;
	u32 reach = SKIFF_OOO_REACH_BYTES >> transport->mtu_shift;

	if (skiff_span_fits_mtu(transport, span))
		while (index < span->packets && distance + index < reach &&
		       add_packet(transport, ooo, span, index))
			index++;
	if (index < span->packets)
		skiff_drop(transport, SKIFF_DROP_EARLY, span->packets - index);
	return index == span->packets;
}

/*
 * Queues a datagram, and returns whether there was room. Its own PSN means nothing, so it gets one
 * that keeps the queue in order of arrival and also tells how long the queue is.
 */
bool skiff_ooo_add_datagram(struct skiff_transport *transport, struct skiff_ooo_queue *ooo,
			    struct skiff_span *span)
{
	span->psn = ooo->first ? ooo->last->span.psn + 1 : 0;
	if ((ooo->first && span->psn - ooo->first->span.psn >= MAX_DATAGRAMS) ||
	    !add_packet(transport, ooo, span, 0))
		return false;
	ooo->last->origin = *span->origin;
	ooo->last->span.origin = &ooo->last->origin;
	return true;
}

void skiff_ooo_drop_first(struct skiff_transport *transport, struct skiff_ooo_queue *ooo)
{
	struct skiff_ooo_packet *packet = ooo->first;

	ooo->first = packet->next;
	atomic_sub(size_of(packet->span.length), transport->recovery->ooo_bytes);
	kfree(packet);
}

void skiff_ooo_clear(struct skiff_transport *transport, struct skiff_ooo_queue *ooo)
{
	while (ooo->first)
		skiff_ooo_drop_first(transport, ooo);
}

/* Empties both queues, whatever the age of their packets, once skiff_ooo_expiry() has passed. */
void skiff_transport_drop_ooo(struct skiff_transport *transport)
{
	skiff_ooo_clear(transport, &transport->recovery->requests);
	skiff_ooo_clear(transport, &transport->recovery->responses);
	WRITE_ONCE(transport->recovery->ooo_expiry, 0);
}

/*
 * Whether the missing packet should be presumed lost: either enough have overtaken it, or one of
 * those ends a burst, so that no more evidence may come.
 */
bool skiff_ooo_shows_loss(const struct skiff_ooo_queue *ooo)
{
	u32 count = 0;

	for (const struct skiff_ooo_packet *packet = ooo->first; packet; packet = packet->next) {
		u8 ends = skiff_op_is_response(packet->span.op) ? SKIFF_LAST : SKIFF_ACK_REQUEST;

		if (++count == OVERTAKEN_BY || (packet->span.flags & ends))
			return true;
	}
	return false;
}
