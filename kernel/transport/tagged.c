// SPDX-License-Identifier: GPL-2.0 OR BSD-2-Clause
/* SENDs to a tag-matching SRQ: their headers, and their completions. The host has the tags. */

#include "transport/responder.h"

enum tag_opcode {
	NO_TAG,
	TAG_RENDEZVOUS,
	TAG_FINISHED,
	TAG_EAGER,
};

/* The tag header, and then that of a rendezvous. */
enum {
	CONTEXT_AT = 4,
	TAG_AT = 8,
	TAG_HEADER_BYTES = 16,
	ADDR_AT = 16,
	RKEY_AT = 24,
	LENGTH_AT = 28,
	RENDEZVOUS_HEADER_BYTES = 32,
};

/* What the device cannot make sense of is left to the program. */
static enum tag_opcode read_header(const struct skiff_span *span, u8 *header)
{
	struct skiff_cursor payload = span->payload;

	if (span->length < TAG_HEADER_BYTES)
		return NO_TAG;
	skiff_cursor_read(&payload, header, min_t(u32, span->length, SKIFF_MAX_RENDEZVOUS_HEADER));
	if (header[0] == TAG_EAGER)
		return TAG_EAGER;
	if (header[0] == TAG_RENDEZVOUS && (span->flags & (SKIFF_LAST | SKIFF_INV)) == SKIFF_LAST &&
	    span->length >= RENDEZVOUS_HEADER_BYTES && span->length <= SKIFF_MAX_RENDEZVOUS_HEADER)
		return TAG_RENDEZVOUS;
	return NO_TAG;
}

/* Reports a match whose data is yet to come. */
static void announce(struct skiff_transport *transport, const struct skiff_span *span)
{
	struct skiff_completion completion = {
		.wr_id = transport->responder.recv->wr_id,
		.qpn = transport->scope.qpn,
		.src_qpn = transport->dest_qpn,
		.opcode = SKIFF_WC_TAG_RECV,
		.flags = SKIFF_WC_TAG_MATCH,
		.queue_id = SKIFF_QUEUE_NOT_POSTED,
	};

	/* A rendezvous has no other completion that could carry its flags. */
	if (span && (span->flags & SKIFF_IMM)) {
		completion.flags |= IB_WC_WITH_IMM;
		completion.imm_data = span->imm_data;
	}
	transport->extras->tagging = SKIFF_TAGGING_ANNOUNCED;
	skiff_host_complete_tagged(transport, &completion, &transport->extras->info,
				   span && (span->flags & SKIFF_SOLICITED));
}

/* Returns false if the data would not fit. */
static bool start_rendezvous(struct skiff_transport *transport, const struct skiff_span *span,
			     struct skiff_rendezvous *rendezvous)
{
	rendezvous->addr = get_unaligned_be64(rendezvous->reply + ADDR_AT);
	rendezvous->rkey = get_unaligned_be32(rendezvous->reply + RKEY_AT);
	rendezvous->length = get_unaligned_be32(rendezvous->reply + LENGTH_AT);
	if (rendezvous->length > transport->responder.recv_length)
		return false;
	rendezvous->reply[0] = TAG_FINISHED;
	rendezvous->reply_bytes = span->length;
	announce(transport, span);
	transport->extras->tagging = SKIFF_TAGGING_NONE;
	transport->responder.has_recv = false;
	skiff_host_rendezvous(transport, rendezvous);
	skiff_responder_accept(transport, span);
	return true;
}

/* Returns how many bytes of the span are left for the receive. */
static u32 take_header(const struct skiff_transport *transport, struct skiff_span *span)
{
	enum skiff_tagging tagging = transport->extras->tagging;
	u32 header = min_t(u32, span->length, TAG_HEADER_BYTES);

	if (tagging == SKIFF_TAGGING_TOO_LONG)
		return min(span->length, transport->responder.recv_length);
	if (tagging != SKIFF_TAGGING_MATCHED && tagging != SKIFF_TAGGING_ANNOUNCED)
		return span->length;
	skiff_cursor_skip(&span->payload, header);
	return span->length - header;
}

/*
 * Chooses the receive for the first span of a SEND, unless that is to be the next ordinary one.
 * Returns how many bytes from the span's cursor go into it, or -1 if the span has been dealt with.
 */
int skiff_tagged_begin(struct skiff_transport *transport, struct skiff_span *span)
{
	struct skiff_responder *responder = &transport->responder;
	struct skiff_extras *extras = transport->extras;
	struct skiff_rendezvous rendezvous;
	enum tag_opcode opcode = read_header(span, rendezvous.reply);
	int matched;

	/* It comes again, after a wait for the pages of the receive that it was given. */
	if (responder->has_recv)
		return take_header(transport, span);
	if (opcode == NO_TAG) {
		extras->tagging = SKIFF_TAGGING_UNTAGGED;
		return span->length;
	}
	extras->info.tag = get_unaligned_be64(rendezvous.reply + TAG_AT);
	extras->info.context = get_unaligned_be32(rendezvous.reply + CONTEXT_AT);
	matched = skiff_host_match(transport, extras->info.tag, responder->recv);
	if (matched < 0) {
		skiff_lack_recv(transport, matched);
		return -1;
	}
	skiff_adopt_recv(responder);
	extras->tagging = matched ? SKIFF_TAGGING_MATCHED : SKIFF_TAGGING_UNEXPECTED;
	if (matched && opcode == TAG_RENDEZVOUS) {
		if (start_rendezvous(transport, span, &rendezvous))
			return -1;
		extras->tagging = SKIFF_TAGGING_TOO_LONG;
	} else if (matched && (span->packets > 1 || !(span->flags & SKIFF_LAST))) {
		announce(transport, NULL);
		/* The announcement has overrun the CQ, and nothing may replace the NAK for that. */
		if (responder->failed)
			return -1;
	}
	return take_header(transport, span);
}

/* The receive in use ends without its message. */
void skiff_tagged_forget(struct skiff_transport *transport)
{
	struct skiff_extras *extras = transport->extras;

	if (!extras)
		return;
	/* The program will never count it. */
	if (extras->tagging == SKIFF_TAGGING_UNEXPECTED)
		skiff_host_unmatch(transport);
	extras->tagging = SKIFF_TAGGING_NONE;
}

void skiff_tagged_finish(struct skiff_transport *transport, struct skiff_completion *completion,
			 bool solicited)
{
	static const u8 flags[] = {
		[SKIFF_TAGGING_MATCHED] = SKIFF_WC_TAG_MATCH | SKIFF_WC_TAG_DATA_VALID,
		[SKIFF_TAGGING_ANNOUNCED] = SKIFF_WC_TAG_DATA_VALID,
		[SKIFF_TAGGING_TOO_LONG] = SKIFF_WC_TAG_MATCH,
	};
	struct skiff_extras *extras = transport->extras;
	enum skiff_tagging tagging = extras->tagging;

	if (tagging >= SKIFF_TAGGING_MATCHED)
		completion->queue_id = SKIFF_QUEUE_NOT_POSTED;
	if (completion->status) {
		skiff_tagged_forget(transport);
		completion->opcode = SKIFF_WC_TAG_RECV;
	} else if (completion->opcode == IB_WC_RECV) {
		completion->opcode = tagging == SKIFF_TAGGING_UNTAGGED ? SKIFF_WC_NO_TAG :
									 SKIFF_WC_TAG_RECV;
		completion->flags |= flags[tagging];
		if (tagging == SKIFF_TAGGING_TOO_LONG)
			completion->status = SKIFF_WC_TAG_RNDV_INCOMPLETE;
	}
	extras->tagging = SKIFF_TAGGING_NONE;
	skiff_tally_recv(transport, completion);
	skiff_host_complete_tagged(transport, completion, &extras->info, solicited);
}
