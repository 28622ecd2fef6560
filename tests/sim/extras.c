// SPDX-License-Identifier: GPL-2.0 OR BSD-2-Clause
/*
 * The host's part in counters, typed atomics and tag matching. It has no table of tags: an odd tag
 * matches, and its buffer is the next receive. A rendezvous is over at once, and fetches nothing.
 */

#include "sim.h"
#include "transport/tally.h"

void extras_create(struct qp *qp)
{
	struct skiff_extras *extras = allocate(sizeof(*extras));

	qp->transport.extras = extras;
	extras->typed_atomics = qp->settings.extras & WITH_TYPED_ATOMICS;
	extras->matches_tags = qp->settings.extras & WITH_TAGS;
	if (!(qp->settings.extras & WITH_COUNTERS))
		return;
	for (u32 kind = 0; kind < SKIFF_COUNTED_KINDS; kind++) {
		struct counter *counter = &qp->counters[kind];

		counter->tally.values = counter->values;
		counter->tally.bytes = chance(50);
		counter->qp = qp;
		extras->tallies[kind] = &counter->tally;
	}
}

void skiff_host_alarm(struct skiff_tally *tally)
{
	struct counter *counter = container_of(tally, struct counter, tally);

	counter->alarms++;
	if (world.alarm)
		world.alarm(counter);
}

bool rival_wins(void *place)
{
	return world.rival && world.rival(place);
}

/* It always puts back what it has found, and a streak may outlast the responder's patience. */
bool passing_rival(void *place)
{
	if (!world.races_to_lose && world.streaks && chance(5)) {
		world.streaks--;
		world.races_to_lose = below(400);
	}
	return world.races_to_lose && world.races_to_lose--;
}

int skiff_host_match(struct skiff_transport *transport, u64 tag, struct skiff_recv_wqe *recv)
{
	struct matching *matching = &qp_of(transport)->matching;
	int err = skiff_host_take_recv(transport, recv);

	check(!matching->unexpected && !matching->announced);
	if (err)
		return err;
	matching->unexpected = tag % 2 == 0;
	return tag % 2;
}

void skiff_host_unmatch(struct skiff_transport *transport)
{
	check_equal(qp_of(transport)->matching.unexpected--, 1);
}

void skiff_host_complete_tagged(struct skiff_transport *transport,
				struct skiff_completion *completion,
				const struct skiff_tag_info *info, bool solicited)
{
	u8 flags = completion->flags & (SKIFF_WC_TAG_MATCH | SKIFF_WC_TAG_DATA_VALID);
	struct matching *matching = &qp_of(transport)->matching;

	if (flags & SKIFF_WC_TAG_MATCH) {
		check(!matching->announced);
		matching->info = *info;
	}
	if (flags == SKIFF_WC_TAG_MATCH && !completion->status) {
		check_equal(completion->opcode, SKIFF_WC_TAG_RECV);
		matching->announced = true;
		matching->announcement = *completion;
		matching->solicited = solicited;
		return;
	}
	if (matching->announced)
		check_equal(completion->wr_id, matching->announcement.wr_id);
	if (!completion->status)
		check_equal(matching->announced, flags == SKIFF_WC_TAG_DATA_VALID);
	/* The host's count of unexpected messages must be what the program can see. */
	check_equal(matching->unexpected,
		    !completion->status && completion->opcode == SKIFF_WC_TAG_RECV && !flags);
	matching->unexpected = 0;
	matching->announced = false;
	skiff_host_complete_recv(transport, completion, solicited);
}

void skiff_host_rendezvous(struct skiff_transport *transport,
			   const struct skiff_rendezvous *rendezvous)
{
	struct matching *matching = &qp_of(transport)->matching;
	struct skiff_completion completion = matching->announcement;
	const struct skiff_recv_wqe *recv = transport->responder.recv;
	u64 room = 0;

	for (u32 i = 0; i < recv->count; i++)
		room += recv->sge[i].length;
	check(matching->announced && rendezvous->length <= room);
	check(rendezvous->reply_bytes <= sizeof(rendezvous->reply));
	matching->rendezvous = *rendezvous;
	completion.flags ^= SKIFF_WC_TAG_MATCH | SKIFF_WC_TAG_DATA_VALID;
	completion.byte_len = rendezvous->length;
	skiff_tally_recv(transport, &completion);
	skiff_host_complete_tagged(transport, &completion, NULL, matching->solicited);
}

void skiff_host_complete_own(struct skiff_transport *transport, const struct skiff_request *request,
			     enum ib_wc_status status)
{
	record(&qp_of(transport)->own,
	       &(struct skiff_completion){ .wr_id = request->wqe.wr_id, .status = status });
}
