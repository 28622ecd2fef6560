// SPDX-License-Identifier: GPL-2.0 OR BSD-2-Clause
/*
 * Selective acknowledgement, which native frames have. A sequence NAK carries a list of the gaps in
 * the responder's out-of-order queue. The requester keeps a scoreboard of them, and resends them
 * all within one round trip, while new packets keep the path full.
 *
 * The responder may drop what it has reported, so only the PSN of a NAK completes anything.
 */

#include <linux/unaligned.h>

#include "proto/requester.h"

/* How much of a gap is resent at first, if so little has overtaken it that it may only be late. */
#define DOUBTFUL_PACKETS 4
#define MAX_DOUBLINGS 12
/* The most round trips that it is worth spending on full lists. */
#define MAX_ROUNDS 4

/* The packets from @start up to @end are missing. start <= next <= end. */
struct gap {
	u32 start;
	u32 end;
	u32 next; /* those before it have been resent */
	u32 mark; /* high_psn at that time: if a later packet arrives first, they are lost again */
};

/* What the newest selective ACK has said. The requester's lock guards it. */
struct skiff_scoreboard {
	u32 count;
	u32 high_psn; /* follows the newest packet that is known to have arrived */
	u32 limit_psn; /* nothing from here on is resent yet */
	u32 arrived; /* how many packets lie between the gaps */
	u32 doublings; /* of DOUBTFUL_PACKETS, one for each ACK that still leaves doubt */
	struct gap gaps[SKIFF_SACK_GAPS];
	struct gap old_gaps[SKIFF_SACK_GAPS]; /* room for the previous ones, while they are read */
};

/*
 * If packets are queued beyond a loss, turns @ack, which skiff_responder_next() has just made, into
 * a selective ACK. Its payload is put in @room, which has SKIFF_SACK_BYTES.
 */
void skiff_responder_add_gaps(struct skiff_transport *transport, struct skiff_span *ack, u8 *room)
{
	const struct skiff_ooo_packet *first = transport->recovery->requests.first, *last;
	u32 psn = transport->responder.psn, length = 0;

	if (ack->syndrome != SKIFF_ACK && ack->syndrome != SKIFF_NAK_SEQUENCE)
		return;
	for (; first && length < SKIFF_SACK_BYTES; first = last->next, length += 4) {
		s32 missing = skiff_psn_distance(first->span.psn, psn);
		u32 arrived;

		last = first->other_end;
		arrived = skiff_psn_distance(last->span.psn, first->span.psn) + 1;
		/* The newest packets may have overtaken the others by chance. */
		if (missing <= 0 || (!last->next && arrived < SKIFF_OVERTAKEN_BY &&
				     !((first->span.flags | last->span.flags) & SKIFF_ACK_REQUEST)))
			break;
		put_unaligned_be32(missing << 16 | arrived, room + length);
		psn = last->span.psn + 1;
	}
	if (!length)
		return;
	ack->syndrome = SKIFF_NAK_SEQUENCE;
	ack->psn = transport->responder.psn;
	ack->length = length;
	skiff_cursor_init(&ack->payload, room, length);
}

/*
 * Reads the list into @board's gaps, and returns how many packets lie between them. It stops at
 * anything that a sound peer would not send.
 */
static u32 read_gaps(struct skiff_scoreboard *board, const struct skiff_requester *requester,
		     struct skiff_span *ack)
{
	u32 psn = requester->acked_psn, total = 0;

	for (board->count = 0; board->count < ack->length / 4; board->count++) {
		u32 missing, arrived;
		u8 counts[4];

		skiff_cursor_read(&ack->payload, counts, sizeof(counts));
		missing = get_unaligned_be16(counts);
		arrived = get_unaligned_be16(counts + 2);
		if (!missing || !arrived || missing + arrived > requester->next_psn - psn)
			break;
		board->gaps[board->count] = (struct gap){ psn, psn + missing, psn };
		total += arrived;
		psn += missing + arrived;
	}
	board->high_psn = psn;
	return total;
}

/* Gaps only shrink or split, so each takes over what is known of the old one that it starts in. */
static void inherit(struct skiff_scoreboard *board, u32 old_count)
{
	const struct gap *old = board->old_gaps, *end = old + old_count;

	for (struct gap *gap = board->gaps; gap < board->gaps + board->count; gap++) {
		while (old < end && !skiff_before(gap->start, old->end))
			old++;
		if (old == end || skiff_before(gap->start, old->start) ||
		    !skiff_before(gap->start, old->next) ||
		    skiff_before(old->mark, board->high_psn))
			continue;
		gap->next = skiff_before(old->next, gap->end) ? old->next : gap->end;
		gap->mark = old->mark;
	}
}

/* If few packets have overtaken the last gap, only its start is resent. */
static void limit_doubtful(struct skiff_scoreboard *board)
{
	const struct gap *last = &board->gaps[board->count - 1];

	board->limit_psn = last->end;
	if (board->high_psn - last->end >= SKIFF_OVERTAKEN_BY) {
		board->doublings = 0;
		return;
	}
	board->limit_psn = last->start +
			   min(last->end - last->start, (u32)DOUBTFUL_PACKETS << board->doublings);
	board->doublings = min_t(u32, board->doublings + 1, MAX_DOUBLINGS);
}

/*
 * Packets count as delivered when a list first has them, and an ACK counts them again. This keeps
 * the window from growing twice for them, once the scoreboard has come to hold @arrived.
 */
static void count_arrived(struct skiff_recovery *recovery, u32 arrived)
{
	u32 total = recovery->share.acked + arrived;

	recovery->share.acked = total - min(total, recovery->scoreboard->arrived);
	recovery->scoreboard->arrived = arrived;
}

/*
 * Takes the list of a NAK whose PSN is acked_psn. Returns false if it is of no use, and the NAK is
 * to be taken as a plain one.
 */
bool skiff_sack_receive(struct skiff_transport *transport, struct skiff_span *ack)
{
	struct skiff_recovery *recovery = transport->recovery;
	struct skiff_scoreboard *board = recovery->scoreboard;
	u32 old_count;

	if (!board)
		board = kzalloc(sizeof(*board), GFP_NOWAIT | __GFP_NOMEMALLOC | __GFP_NOWARN);
	recovery->scoreboard = board;
	if (!board)
		return false;

	/* After a probe, or any other way of recovering, what was resent is not known. */
	if (transport->requester.rtx_state != SKIFF_RTX_SELECTIVE)
		memset(board, 0, offsetof(struct skiff_scoreboard, gaps));
	old_count = board->count;
	memcpy(board->old_gaps, board->gaps, old_count * sizeof(*board->gaps));
	count_arrived(recovery, read_gaps(board, &transport->requester, ack));
	if (!board->count)
		return false;
	inherit(board, old_count);
	limit_doubtful(board);
	return true;
}

/* acked_psn has moved on without a new list, and may have passed packets that the old one had. */
void skiff_sack_acknowledged(struct skiff_transport *transport)
{
	const struct skiff_scoreboard *board = transport->recovery->scoreboard;
	u32 acked_psn = transport->requester.acked_psn, end = board->high_psn, arrived = 0;

	for (u32 index = board->count; index-- && skiff_before(acked_psn, end);) {
		arrived += min(end - board->gaps[index].end, end - acked_psn);
		end = board->gaps[index].start;
	}
	count_arrived(transport->recovery, arrived);
}

/*
 * Whether so much is lost that to send it all again is quicker. A full list may tell of only a
 * small part of the flight, and the responder keeps nothing beyond its reach. What the list leaves
 * out would hold the window shut meanwhile.
 */
bool skiff_sack_is_swamped(const struct skiff_transport *transport)
{
	const struct skiff_scoreboard *board = transport->recovery->scoreboard;
	const struct skiff_requester *requester = &transport->requester;
	u32 in_flight = requester->next_psn - requester->acked_psn;
	u32 listed = board->high_psn - requester->acked_psn;
	u32 reach = SKIFF_OOO_REACH_BYTES >> transport->mtu_shift;

	/*
	 * On a short path round trips are cheap, and going back starts slowly. The lists that were
	 * on their way when it last went back are no reason to do so again.
	 */
	if (!READ_ONCE(skiff_congestion_of(transport)->interval_ns) ||
	    requester->next_psn != requester->high_psn)
		return false;
	return (board->count == SKIFF_SACK_GAPS && in_flight > MAX_ROUNDS * listed) ||
	       (in_flight > reach && listed > reach - reach / 8);
}

/* Whether the newest selective ACK told of packets that have not been acknowledged since. */
bool skiff_sack_is_ahead(const struct skiff_transport *transport)
{
	return skiff_before(transport->requester.acked_psn,
			    transport->recovery->scoreboard->high_psn);
}

/*
 * Notes that all before @psn has been resent, and makes the next gap due, if there is one. With
 * acked_psn for @psn it only does the second.
 */
void skiff_sack_advance(struct skiff_transport *transport, u32 psn)
{
	struct skiff_scoreboard *board = transport->recovery->scoreboard;
	struct skiff_requester *requester = &transport->requester;
	struct skiff_rtx *rtx = &transport->recovery->rtx;

	requester->rtx_due = false;
	rtx->departed = board->arrived;
	for (struct gap *gap = board->gaps; gap < board->gaps + board->count; gap++) {
		u32 end = skiff_before(board->limit_psn, gap->end) ? board->limit_psn : gap->end;

		if (skiff_before(gap->next, psn) && gap->next != gap->end) {
			gap->next = skiff_before(psn, gap->end) ? psn : gap->end;
			gap->mark = requester->high_psn;
		}
		if (!skiff_before(gap->next, end))
			continue;
		rtx->departed += end - gap->next;
		if (requester->rtx_due)
			continue;
		requester->rtx_due = true;
		rtx->start_psn = gap->next;
		rtx->next_psn = gap->next;
		rtx->end_psn = end;
	}
}
