// SPDX-License-Identifier: GPL-2.0 OR BSD-2-Clause
/*
 * Makes whole packets of the spans that come in native frames, which may start or end within one.
 * The whole packets of such a span go on as they are. Only the pieces at its ends are copied, and
 * wait for the rest. So the protocol beyond this file sees no difference from RoCE.
 */

#include <linux/bitmap.h>

#include "proto/frame.h"
#include "proto/private.h"

/* For each half of a QP. A frame that is late or lost leaves two. */
#define MAX_PARTIALS 32

/* A packet of which some parts have come. The lock of the half that it is for guards it. */
struct skiff_partial {
	struct skiff_partial *next;
	u64 arrived_at; /* of the first part */
	/* Every part has all the headers. It is SKIFF_CUT until its length is known. */
	struct skiff_span span;
	DECLARE_BITMAP(present, SKIFF_MAX_PAYLOAD_BYTES / SKIFF_CUT_UNIT);
	u8 payload[];
};

static void free_partial(struct skiff_transport *transport, struct skiff_partial *partial)
{
	skiff_ooo_free(transport, partial, struct_size(partial, payload, partial->span.segment));
}

static void drop_partial(struct skiff_transport *transport, struct skiff_partial **link)
{
	struct skiff_partial *partial = *link;

	*link = partial->next;
	free_partial(transport, partial);
}

/* Drops those that arrived by @stale. Returns when the oldest of the rest did, or U64_MAX. */
u64 skiff_partials_expire(struct skiff_transport *transport, struct skiff_ooo_queue *ooo, u64 stale)
{
	struct skiff_partial **link = &ooo->partials;
	u64 oldest = U64_MAX;

	for (; *link && (*link)->arrived_at > stale; link = &(*link)->next)
		oldest = (*link)->arrived_at;
	while (*link)
		drop_partial(transport, link);
	return oldest;
}

static void pass_on(struct skiff_transport *transport, struct skiff_run *run,
		    struct skiff_span *span)
{
	if (skiff_op_is_response(span->op))
		skiff_requester_receive(transport, run, span);
	else
		skiff_responder_receive(transport, run, span);
}

/* Whether @part may be of the same transmission of the packet. A READ's response can differ. */
static bool belongs(const struct skiff_partial *partial, const struct skiff_span *part, u64 now)
{
	const struct skiff_span *span = &partial->span;

	return now <= partial->arrived_at + SKIFF_OOO_LIFETIME_NS && part->op == span->op &&
	       part->segment == span->segment &&
	       !((part->flags ^ span->flags) & SKIFF_POSITION_FLAGS) &&
	       ((span->flags & SKIFF_CUT) || (part->flags & SKIFF_CUT) ||
		part->offset + part->length == span->length);
}

/*
 * Returns the link to the packet that @part belongs to, which may be new, or NULL. On the way it
 * drops the oldest of too many, and those that have come whole meanwhile.
 */
static struct skiff_partial **find_partial(struct skiff_transport *transport,
					   const struct skiff_span *part)
{
	bool response = skiff_op_is_response(part->op);
	struct skiff_ooo_queue *ooo = response ? &transport->recovery->responses :
						 &transport->recovery->requests;
	u32 awaited = response ? transport->requester.acked_psn : transport->responder.psn;
	struct skiff_partial **link = &ooo->partials, *partial;
	u64 now = skiff_cb_now(transport);

	/* Until a packet has come in sequence, a later one may be of an earlier connection. */
	if (!response && !transport->responder.established &&
	    skiff_psn_distance(part->psn, awaited))
		return NULL;

	for (u32 kept = 0; (partial = *link);) {
		bool same = !skiff_psn_distance(partial->span.psn, part->psn);

		if (same && belongs(partial, part, now))
			return link;
		if (same || skiff_psn_distance(partial->span.psn, awaited) < 0 ||
		    ++kept >= MAX_PARTIALS)
			drop_partial(transport, link);
		else
			link = &partial->next;
	}

	partial = skiff_ooo_alloc(transport, struct_size(partial, payload, part->segment), now,
				  !skiff_psn_distance(part->psn, awaited));
	if (!partial)
		return NULL;
	partial->next = ooo->partials;
	partial->arrived_at = now;
	partial->span = *part;
	partial->span.flags |= SKIFF_CUT;
	bitmap_zero(partial->present, SKIFF_MAX_PAYLOAD_BYTES / SKIFF_CUT_UNIT);
	ooo->partials = partial;
	return &ooo->partials;
}

/* Takes a span that is a part of one packet, and passes the packet on if it is now whole. */
static void add_part(struct skiff_transport *transport, struct skiff_run *run,
		     struct skiff_span *part)
{
	struct skiff_partial **link = find_partial(transport, part), *partial;
	struct skiff_span *span;

	if (!link) {
		skiff_drop(transport, SKIFF_DROP_EARLY, 1);
		return;
	}
	partial = *link;
	span = &partial->span;
	skiff_cursor_read(&part->payload, partial->payload + part->offset, part->length);
	bitmap_set(partial->present, part->offset / SKIFF_CUT_UNIT,
		   DIV_ROUND_UP(part->length, SKIFF_CUT_UNIT));
	span->flags |= part->flags & (SKIFF_SOLICITED | SKIFF_ACK_REQUEST);
	if (!(part->flags & SKIFF_CUT)) {
		span->flags &= ~SKIFF_CUT;
		span->length = part->offset + part->length;
	}
	if ((span->flags & SKIFF_CUT) ||
	    !bitmap_full(partial->present, DIV_ROUND_UP(span->length, SKIFF_CUT_UNIT)))
		return;

	*link = partial->next;
	skiff_cursor_init(&span->payload, partial->payload, span->length);
	pass_on(transport, run, span);
	free_partial(transport, partial);
}

/* Takes the first @packets off a span that has more, and returns them as a span of their own. */
static struct skiff_span split(struct skiff_span *span, u32 packets)
{
	struct skiff_span head = *span;

	head.flags &= SKIFF_FIRST;
	head.packets = packets;
	head.length = packets * span->segment - span->offset;
	skiff_cursor_skip(&span->payload, head.length);
	span->flags &= ~SKIFF_FIRST;
	span->psn += packets;
	span->packets -= packets;
	span->length -= head.length;
	span->offset = 0;
	return head;
}

static void reassemble(struct skiff_transport *transport, struct skiff_run *run,
		       struct skiff_span *span)
{
	struct skiff_span head;

	if (span->offset && span->packets > 1) {
		head = split(span, 1);
		add_part(transport, run, &head);
	}
	if ((span->flags & SKIFF_CUT) && span->packets > 1) {
		head = split(span, span->packets - 1);
		pass_on(transport, run, &head);
	}
	if (span->offset || (span->flags & SKIFF_CUT))
		add_part(transport, run, span);
	else
		pass_on(transport, run, span);
}

/* The slow path of skiff_receive_framed(). */
void __skiff_receive_framed(struct skiff_transport *transport, struct skiff_run *run,
			    struct skiff_span *span)
{
	bool asks = (span->flags & SKIFF_ACK_REQUEST) && skiff_op_is_message(span->op);
	u32 end = span->psn + (skiff_span_is_poll(span) ? 0 : span->packets);

	if (!skiff_span_accept(transport, span))
		return;
	if (!skiff_span_is_poll(span))
		reassemble(transport, run, span);
	/* Whatever is missing, a peer that asks for an ACK hears how things stand. */
	if (asks)
		skiff_responder_report(transport, end);
}
