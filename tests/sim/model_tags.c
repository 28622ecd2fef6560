// SPDX-License-Identifier: GPL-2.0 OR BSD-2-Clause
/* Tagged SENDs, good and malformed, and what must come of each. */

#include "model.h"

#define LONGEST_RENDEZVOUS 200

/* The message is noise so far, and may be too short or too long for the header that it gets. */
void tags_write_header(struct request *request)
{
	if (request->length && chance(90))
		request->data[0] = chance(20) ? below(5) : chance(50) ? TAG_EAGER : TAG_RENDEZVOUS;
	if (request->length >= RENDEZVOUS_HEADER_BYTES && chance(90))
		put_unaligned_be32(below(LONGEST_RENDEZVOUS), request->data + 28);
}

static enum tagging classify(const struct flow *flow, const struct request *request)
{
	bool eager = request->length >= TAG_HEADER_BYTES && request->data[0] == TAG_EAGER;
	bool rendezvous = request->length >= RENDEZVOUS_HEADER_BYTES && request->length <= 64 &&
			  request->data[0] == TAG_RENDEZVOUS &&
			  request->entry.wqe.opcode != SKIFF_WR_SEND_WITH_INV;

	if (!eager && !rendezvous)
		return UNTAGGED;
	if (request->data[TAG_HEADER_BYTES - 1] % 2 == 0)
		return UNEXPECTED;
	if (rendezvous)
		return RENDEZVOUS;
	return request->length > 1U << flow->qp->settings.mtu_shift ? EAGER_IN_PIECES : EAGER;
}

/* Often just enough, and for a rendezvous often not. */
u32 tags_buffer_length(const struct flow *flow, const struct request *request)
{
	enum tagging tagging = classify(flow, request);
	u32 length = request->length;

	if (tagging == RENDEZVOUS) {
		length = get_unaligned_be32(request->data + 28) % LONGEST_RENDEZVOUS;
		if (length && chance(40))
			return chance(50) ? length - 1 : below(length);
	} else if (tagging >= EAGER) {
		length -= TAG_HEADER_BYTES;
	}
	return length + (chance(50) ? 0 : below(100));
}

static void check_rendezvous(const struct skiff_rendezvous *rendezvous,
			     const struct request *request)
{
	check_equal(rendezvous->addr, get_unaligned_be64(request->data + 16));
	check_equal(rendezvous->rkey, get_unaligned_be32(request->data + 24));
	check_equal(rendezvous->reply_bytes, request->length);
	check_equal(rendezvous->reply[0], TAG_FINISHED);
	check(!memcmp(rendezvous->reply + 1, request->data + 1, request->length - 1));
}

static enum tagging expect_rendezvous(const struct matching *matching,
				      const struct request *request,
				      const struct skiff_recv_wqe *recv, struct delivery *delivery)
{
	u32 room = 0, wanted = get_unaligned_be32(request->data + 28);

	for (u32 i = 0; i < recv->count; i++)
		room += recv->sge[i].length;
	if (wanted > room) {
		delivery->status = SKIFF_WC_TAG_RNDV_INCOMPLETE;
		delivery->flags |= SKIFF_WC_TAG_MATCH;
		delivery->length = min(request->length, room);
		delivery->byte_len = delivery->length;
		return RENDEZVOUS_TOO_LONG;
	}
	check_rendezvous(&matching->rendezvous, request);
	delivery->flags |= SKIFF_WC_TAG_DATA_VALID;
	delivery->length = 0;
	delivery->byte_len = wanted;
	return RENDEZVOUS;
}

/* @delivery is that of an ordinary SEND so far. */
void tags_expect(const struct flow *flow, const struct request *request,
		 const struct skiff_recv_wqe *recv, struct delivery *delivery)
{
	const struct matching *matching = &flow->qp->peer->matching;
	enum tagging tagging = classify(flow, request);

	delivery->opcode = tagging == UNTAGGED ? SKIFF_WC_NO_TAG : SKIFF_WC_TAG_RECV;
	if (tagging >= EAGER) {
		check_equal(matching->info.context, get_unaligned_be32(request->data + 4));
		check_equal(matching->info.tag, get_unaligned_be64(request->data + 8));
	}
	if (tagging == RENDEZVOUS) {
		tagging = expect_rendezvous(matching, request, recv, delivery);
	} else if (tagging >= EAGER) {
		delivery->flags |= SKIFF_WC_TAG_DATA_VALID |
				   (tagging == EAGER ? SKIFF_WC_TAG_MATCH : 0);
		delivery->start = TAG_HEADER_BYTES;
		delivery->length -= TAG_HEADER_BYTES;
		delivery->byte_len = delivery->length;
	}
	tally.taggings |= 1U << tagging;
}
