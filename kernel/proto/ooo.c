// SPDX-License-Identifier: GPL-2.0 OR BSD-2-Clause
/*
 * Out-of-order queues, for packets that have overtaken an earlier one. With them a loss costs one
 * retransmitted packet and not a window, and reordering costs none. It is always safe to drop what
 * they hold, since the network might have. Datagrams that wait for a page fault are kept in one
 * too.
 */

#include "proto/private.h"

#define MAX_DATAGRAMS 64 /* that one QP keeps during a page fault */
#define MAX_SEARCH 256 /* steps to find the place of a packet */

/* Datagrams are never retransmitted, and the page fault that they wait for may read a disk. */
#define DATAGRAM_LIFETIME_NS (10ULL * NSEC_PER_SEC)

static u64 lifetime(const struct skiff_transport *transport)
{
	return transport->service == SKIFF_UD ? DATAGRAM_LIFETIME_NS : SKIFF_OOO_LIFETIME_NS;
}

static size_t size_of(u32 payload_bytes)
{
	return sizeof(struct skiff_ooo_packet) + payload_bytes;
}

/*
 * Allocates memory for a packet that arrives @now, within the device's limit unless it is @needed
 * for progress. A packet must not outlive the connection that sent it, so this sets the timer.
 */
void *skiff_ooo_alloc(struct skiff_transport *transport, size_t size, u64 now, bool needed)
{
	struct skiff_recovery *recovery = transport->recovery;
	void *memory = NULL;

	/* Keeping a packet only saves a retransmission, so it must not use emergency memory. */
	size = kmalloc_size_roundup(size);
	if (atomic_add_return(size, recovery->ooo_bytes) <= SKIFF_MAX_OOO_BYTES || needed)
		memory = kmalloc(size, (needed ? GFP_ATOMIC : GFP_NOWAIT | __GFP_NOMEMALLOC) |
					       __GFP_NOWARN);
	if (!memory) {
		atomic_sub(size, recovery->ooo_bytes);
		return NULL;
	}
	if (!skiff_ooo_expiry(transport)) {
		WRITE_ONCE(recovery->ooo_expiry, now + lifetime(transport));
		/* The timer needs the requester's lock, so the next run starts it. */
		skiff_cb_wake(transport);
	}
	return memory;
}

void skiff_ooo_free(struct skiff_transport *transport, void *memory, size_t size)
{
	atomic_sub(kmalloc_size_roundup(size), transport->recovery->ooo_bytes);
	kfree(memory);
}

/* Whether @next, which follows @packet in the queue, has the very next PSN. Either may be NULL. */
static bool is_adjacent(const struct skiff_ooo_packet *packet, const struct skiff_ooo_packet *next)
{
	return packet && next && skiff_psn_distance(next->span.psn, packet->span.psn) == 1;
}

static void mark_run(struct skiff_ooo_packet *first, struct skiff_ooo_packet *last)
{
	first->other_end = last;
	last->other_end = first;
}

/*
 * Sets @place to the last packet that is not after @psn, or to NULL. Packets come nearly in order,
 * so the search starts at the end. It steps over whole runs, since what fills a gap may lie far
 * back. It gives up and returns false before a peer can make it long.
 */
static bool find_place(const struct skiff_ooo_queue *ooo, u32 psn, struct skiff_ooo_packet **place)
{
	u32 steps = 0;

	*place = NULL;
	if (!ooo->first || skiff_psn_distance(psn, ooo->first->span.psn) < 0)
		return true;
	*place = ooo->last;
	for (; skiff_psn_distance(psn, (*place)->other_end->span.psn) < 0; steps++) {
		if (steps == MAX_SEARCH)
			return false;
		*place = (*place)->other_end->previous;
	}
	for (; skiff_psn_distance(psn, (*place)->span.psn) < 0; steps++) {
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
		       struct skiff_span *span, u32 index, u64 now)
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
	packet = skiff_ooo_alloc(transport, size_of(length), now, false);
	if (!packet)
		return false;

	packet->arrived_at = now;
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
	mark_run(is_adjacent(place, packet) ? place->other_end : packet,
		 is_adjacent(packet, packet->next) ? packet->next->other_end : packet);
	return true;
}

/* Queues the packets of a span that lies past @awaited_psn. Returns whether all were kept. */
bool skiff_ooo_add(struct skiff_transport *transport, struct skiff_ooo_queue *ooo, u32 awaited_psn,
		   struct skiff_span *span)
{
	u32 distance = skiff_psn_distance(span->psn, awaited_psn), index = 0;
	u32 reach = SKIFF_OOO_REACH_BYTES >> transport->mtu_shift;
	u64 now = skiff_cb_now(transport);

	if (skiff_span_fits_mtu(transport, span))
		while (index < span->packets && distance + index < reach &&
		       add_packet(transport, ooo, span, index, now))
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
	    !add_packet(transport, ooo, span, 0, skiff_cb_now(transport)))
		return false;
	ooo->last->origin = *span->origin;
	ooo->last->span.origin = &ooo->last->origin;
	return true;
}

void skiff_ooo_drop_first(struct skiff_transport *transport, struct skiff_ooo_queue *ooo)
{
	struct skiff_ooo_packet *packet = ooo->first;

	ooo->first = packet->next;
	if (packet->other_end != packet)
		mark_run(packet->next, packet->other_end);
	skiff_ooo_free(transport, packet, size_of(packet->span.length));
}

void skiff_ooo_clear(struct skiff_transport *transport, struct skiff_ooo_queue *ooo)
{
	while (ooo->first)
		skiff_ooo_drop_first(transport, ooo);
}

/*
 * Empties a queue if any of its packets arrived by @stale, as those behind it would only wait for
 * it again. Returns when the oldest that it keeps arrived, or U64_MAX.
 */
static u64 expire(struct skiff_transport *transport, struct skiff_ooo_queue *ooo, u64 stale)
{
	u64 oldest = U64_MAX, partial = skiff_partials_expire(transport, ooo, stale);

	for (const struct skiff_ooo_packet *packet = ooo->first; packet; packet = packet->next)
		oldest = min(oldest, packet->arrived_at);
	if (oldest > stale)
		return min(oldest, partial);
	skiff_ooo_clear(transport, ooo);
	return partial;
}

/* Drops what has waited too long by @now. Call it once skiff_ooo_expiry() has passed. */
void skiff_transport_expire_ooo(struct skiff_transport *transport, u64 now)
{
	struct skiff_recovery *recovery = transport->recovery;
	u64 stale = now - min(now, lifetime(transport));
	u64 requests = expire(transport, &recovery->requests, stale);
	u64 responses = expire(transport, &recovery->responses, stale);
	u64 oldest = min(requests, responses);

	WRITE_ONCE(recovery->ooo_expiry, oldest == U64_MAX ? 0 : oldest + lifetime(transport));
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

		if (++count == SKIFF_OVERTAKEN_BY || (packet->span.flags & ends))
			return true;
	}
	return false;
}
