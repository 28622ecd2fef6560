// SPDX-License-Identifier: GPL-2.0 OR BSD-2-Clause
/* Checks the records of native frames, and joins them into spans. */

#include "proto/frame.h"

/* Whether the operation's messages may have more than one packet. */
static bool is_segmented(const struct skiff_span *span)
{
	return span->service != SKIFF_UD &&
	       (skiff_op_is_message(span->op) || span->op == SKIFF_OP_READ_RESPONSE);
}

static u32 packets_touched(const struct skiff_span *span)
{
	return ((span->offset + span->length - 1) >> __ffs(span->segment)) + 1;
}

/* The rest of skiff_record_parse(), for a record that is not just one whole message. */
bool skiff_record_check(const struct skiff_opcode *row, u64 header, struct skiff_span *span)
{
	bool more = header & SKIFF_RECORD_MORE, last = row->flags & SKIFF_LAST;

	span->offset = header >> SKIFF_RECORD_OFFSET_SHIFT & SKIFF_RECORD_OFFSET_MASK;
	if (!row->header_bytes || (header & SKIFF_RECORD_RESERVED) || (more && !last) ||
	    span->offset >= span->segment || span->offset % SKIFF_CUT_UNIT)
		return false;
	/* The payload of an ACK is a list of gaps. Neither that nor a datagram is ever cut. */
	if (!(row->parts & SKIFF_PAYLOAD) || span->service == SKIFF_UD)
		return span->op == SKIFF_OP_ACK && !more && !span->offset &&
		       span->length <= SKIFF_SACK_BYTES && !(span->length % 4);
	if (!span->length) {
		span->flags |= SKIFF_CUT;
		return skiff_span_is_poll(span) && !span->offset;
	}

	span->packets = packets_touched(span);
	if (last ? more : (span->offset + span->length) & (span->segment - 1))
		span->flags |= SKIFF_CUT;
	if (span->packets > 1 && !is_segmented(span))
		return false;
	/* Where there is more to come, the packet has room for it. */
	return !(span->flags & SKIFF_CUT) ||
	       (!(span->length % SKIFF_CUT_UNIT) &&
		((span->offset + span->length) & (span->segment - 1)));
}

/* Appends a parsed record to a span if it continues it. The caller extends the cursor. */
bool skiff_record_join(struct skiff_span *span, const struct skiff_span *record)
{
	u32 end = span->offset + span->length, packets = end >> __ffs(span->segment);
	bool cut = span->flags & SKIFF_CUT;

	/* A span that asks for an ACK ends there, or the ACK would wait for a later packet. */
	if ((span->flags & (cut ? SKIFF_ACK_REQUEST : SKIFF_LAST | SKIFF_ACK_REQUEST)) ||
	    !span->length || !record->length || record->op != span->op ||
	    record->service != span->service || record->dest_qpn != span->dest_qpn ||
	    record->pkey != span->pkey || record->segment != span->segment ||
	    record->syndrome != span->syndrome ||
	    record->psn != ((span->psn + packets) & SKIFF_PSN_MASK) ||
	    record->offset != (end & (span->segment - 1)))
		return false;
	/* The two must agree on whether a packet that they share starts or ends its message. */
	if ((record->flags & SKIFF_FIRST) != (packets ? 0 : span->flags & SKIFF_FIRST) ||
	    (cut &&
	     (span->flags & SKIFF_LAST) != (record->packets == 1 ? record->flags & SKIFF_LAST : 0)))
		return false;

	span->packets = packets + record->packets;
	span->length += record->length;
	span->flags = (span->flags & SKIFF_FIRST) | record->flags;
	/* As in skiff_span_join(). */
	if (record->flags & SKIFF_LAST)
		span->imm_data = record->imm_data;
	return true;
}
