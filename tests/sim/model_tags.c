// SPDX-License-Identifier: GPL-2.0 OR BSD-2-Clause
/* Tagged SENDs, good and malformed, and what must come of each. */

#include "model.h"

#define LONGEST_RENDEZVOUS 200

/* The message is noise so far, and may be too short or too long for the header that it gets. */
static void write_header(struct request *request)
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

u32 tags_offered_bytes(const struct request *request)
{
	return get_unaligned_be32(request->data + 28);
}

/* Often just enough, and for a rendezvous often not. */
static u32 buffer_length(const struct flow *flow, const struct request *request)
{
	enum tagging tagging = classify(flow, request);
	u32 length = request->length;

	if (tagging == RENDEZVOUS) {
		length = tags_offered_bytes(request) % LONGEST_RENDEZVOUS;
		if (length && chance(40))
			return chance(50) ? length - 1 : below(length);
	} else {
		length -= TAG_HEADER_BYTES;
	}
	return length + (chance(50) ? 0 : below(100));
}

/* The sender provides the data, and a receive for the reply. */
static void offer(struct flow *flow, struct request *request)
{
	struct flow *reverse = flow->qp->peer->flow;
	u32 length = tags_offered_bytes(request);
	struct skiff_mr_attr *memory = memory_create(flow->qp, length + 1, ALL_ACCESS);

	request->offered = allocate(length);
	random_fill(request->offered, length);
	memory_write(memory, 0, request->offered, length);
	put_unaligned_be64(memory->iova, request->data + 16);
	put_unaligned_be32(memory->key, request->data + 24);
	provide_receive(reverse, reverse->max_length);
}

/* Gives a SEND its header. If its tag is odd, the peer expects it. */
void tags_prepare(struct flow *flow, struct request *request)
{
	struct skiff_sge list[SKIFF_MAX_TAG_SGE];
	struct qp *peer = flow->qp->peer;
	u32 count;

	write_header(request);
	if (classify(flow, request) < EAGER)
		return;
	count = list_create(peer, list, ARRAY_SIZE(list), NULL, buffer_length(flow, request));
	request->tag = tags_add(peer, get_unaligned_be64(request->data + 8), ~0ULL, list, count);
	request->tag->request = request;
	if (classify(flow, request) == RENDEZVOUS &&
	    tags_offered_bytes(request) <= request->tag->room)
		offer(flow, request);
}

/* Replies come in the order of their rendezvous, between the peer's own messages. */
static bool take_reply(struct flow *flow, const struct skiff_completion *completion)
{
	const struct skiff_recv_wqe *recv = &flow->recvs[completion->wr_id].wqe;
	struct flow *reverse = flow->qp->peer->flow;
	u8 reply[SKIFF_MAX_RENDEZVOUS_HEADER];
	const struct request *request;
	u32 index = reverse->replied;

	while (index < reverse->posted && !reverse->requests[index].offered)
		index++;
	request = &reverse->requests[index];
	if (index == reverse->posted || completion->opcode != SKIFF_WC_NO_TAG ||
	    completion->flags || completion->byte_len != request->length)
		return false;
	memcpy(reply, request->data, request->length);
	reply[0] = TAG_FINISHED;
	if (!list_holds(recv->sge, recv->count, reply, request->length))
		return false;
	check(request->tag->done);
	reverse->replied = index + 1;
	return true;
}

/* The peer's READ has ended. It fails as any of the peer's requests might. */
static void check_rendezvous_data(const struct flow *flow, const struct tag *tag,
				  const struct skiff_completion *completion)
{
	u32 excuses = flow->qp->peer->flow->send_excuses &
		      (EXCUSE(IB_WC_WR_FLUSH_ERR) | EXCUSE(IB_WC_RETRY_EXC_ERR));

	if (completion->status) {
		check((excuses | flow->tag_excuses) & EXCUSE(completion->status));
		return;
	}
	check_equal(completion->flags, SKIFF_WC_TAG_DATA_VALID);
	check_equal(completion->byte_len, tags_offered_bytes(tag->request));
	check(list_holds(tag->sge, tag->count, tag->request->offered, completion->byte_len));
	tally.taggings |= 1U << RENDEZVOUS;
}

/* Returns whether it has dealt with the completion, which then does not end a message of @flow. */
bool tags_received(struct flow *flow, const struct skiff_completion *completion)
{
	const struct tag *tag;

	if (!is_for_tag(completion))
		return !completion->status && take_reply(flow, completion);
	tag = &flow->qp->peer->matching.tags[completion->wr_id];
	if (tag->request->offered && tag->matched && tag->done) {
		check_rendezvous_data(flow, tag, completion);
		return true;
	}
	/* A message of several packets is announced at its first. */
	return !tag->done && classify(flow, tag->request) == EAGER_IN_PIECES;
}

/* @delivery is that of an ordinary SEND so far. */
void tags_expect(const struct flow *flow, const struct request *request, struct delivery *delivery)
{
	enum tagging tagging = classify(flow, request);

	delivery->opcode = tagging == UNTAGGED ? SKIFF_WC_NO_TAG : SKIFF_WC_TAG_RECV;
	if (tagging >= EAGER) {
		check_equal(request->tag->context, get_unaligned_be32(request->data + 4));
		check_equal(request->tag->value, get_unaligned_be64(request->data + 8));
		delivery->flags |= tagging == EAGER_IN_PIECES ? 0 : SKIFF_WC_TAG_MATCH;
	}
	if (request->offered) {
		delivery->length = 0;
	} else if (tagging == RENDEZVOUS) {
		tagging = RENDEZVOUS_TOO_LONG;
		delivery->status = SKIFF_WC_TAG_RNDV_INCOMPLETE;
		delivery->length = min(request->length, request->tag->room);
	} else if (tagging >= EAGER) {
		delivery->flags |= SKIFF_WC_TAG_DATA_VALID;
		delivery->start = TAG_HEADER_BYTES;
		delivery->length -= TAG_HEADER_BYTES;
	}
	delivery->byte_len = delivery->length;
	if (!request->offered)
		tally.taggings |= 1U << tagging;
}

/* Everything has arrived. */
void tags_finish(const struct flow *flow)
{
	for (u32 i = 0; i < flow->posted; i++) {
		check(!flow->requests[i].tag || flow->requests[i].tag->done);
		check(!flow->requests[i].offered || i < flow->replied);
	}
}
