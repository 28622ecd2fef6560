// SPDX-License-Identifier: GPL-2.0 OR BSD-2-Clause
/* The wire: cuts spans into packets, mistreats them, and joins what arrives into spans again. */

#include <stdlib.h>
#include <sys/queue.h>

#include "sim.h"

#define MAX_TRAIN 64
#define MAX_PACKET (SKIFF_MAX_HEADER_BYTES + SKIFF_MAX_PAYLOAD_BYTES + SKIFF_ICRC_BYTES)

/* A connection that has retried this often is left alone, so that chance never ends it. */
#define MERCY_RETRIES 2

struct packet {
	TAILQ_ENTRY(packet) in_flight;
	u64 arrival;
	bool marked;
	u32 size;
	u8 bytes[];
};

/* In order of arrival. */
static TAILQ_HEAD(packets, packet) flight = TAILQ_HEAD_INITIALIZER(flight);

static struct packet *launch(const u8 *bytes, u32 size, u64 delay)
{
	struct packet *packet = malloc(offsetof(struct packet, bytes) + size);
	struct packet *before = TAILQ_LAST(&flight, packets);

	check(packet);
	packet->arrival = world.now + LATENCY + world.link.latency + delay;
	packet->marked = false;
	packet->size = size;
	memcpy(packet->bytes, bytes, size);
	while (before && before->arrival > packet->arrival)
		before = TAILQ_PREV(before, packets, in_flight);
	if (before)
		TAILQ_INSERT_AFTER(&flight, before, packet, in_flight);
	else
		TAILQ_INSERT_HEAD(&flight, packet, in_flight);
	return packet;
}

void link_send_bytes(const u8 *bytes, u32 size, u64 delay)
{
	launch(bytes, size, delay);
}

/* The bottleneck. A real one's timing is uneven, which keeps senders from falling into step. */
static void enqueue(const u8 *bytes, u32 size)
{
	struct link *link = &world.link;
	u64 start = max(link->queue_empty_at, world.now);
	u32 waiting = (start - world.now) / link->packet_ns;

	if (waiting + below(3) >= link->queue_limit) {
		link->queue_drops++;
		return;
	}
	link->queue_peak = max(link->queue_peak, waiting);
	link->queue_empty_at = start + link->packet_ns;
	launch(bytes, size, link->queue_empty_at - world.now)->marked = link->mark_above &&
									waiting > link->mark_above;
}

static void mistreat(const struct qp *to, u8 *bytes, u32 size)
{
	const struct link *link = &world.link;
	bool mercy = !to || to->transport.requester.retries >= MERCY_RETRIES ||
		     to->peer->transport.requester.retries >= MERCY_RETRIES;

	if (link->severed || (link->filter && !link->filter(bytes, &size)))
		return;
	if (link->packet_ns && to && to->transport.scope.qpn % 2) {
		enqueue(bytes, size);
		return;
	}
	if (mercy || !chance(link->loss)) {
		u64 delay = !mercy && chance(link->delay) ? below(link->max_delay) : 0;

		launch(bytes, size, delay)->marked = link->marks && chance(link->marks);
	}
	if (!mercy && chance(link->duplication))
		link_send_bytes(bytes, size, below(link->max_delay));
}

void link_send(struct skiff_span *span)
{
	static u8 bytes[MAX_PACKET];
	u32 left = span->length;

	world.packets[span->op] += span->packets;
	for (u32 index = 0; index < span->packets; index++) {
		u8 opcode = skiff_packet_opcode(span, index);
		u32 header = skiff_opcodes[opcode].header_bytes, length = min(left, span->segment);

		check_equal(skiff_opcodes[opcode].op, span->op);
		skiff_packet_write(span, index, opcode, length, bytes);
		skiff_cursor_read(&span->payload, bytes + header, length);
		mistreat(qp_find(span->dest_qpn), bytes,
			 header + (length + 3) / 4 * 4 + SKIFF_ICRC_BYTES);
		left -= length;
	}
	check_equal(left, 0);
}

u64 link_next_arrival(void)
{
	return TAILQ_EMPTY(&flight) ? NEVER : TAILQ_FIRST(&flight)->arrival;
}

/* Fields that a packet does not carry are junk, as they are in the module. */
static bool parse(const struct packet *packet, struct skiff_span *span)
{
	random_fill(span, sizeof(*span));
	return packet->size >= max(SKIFF_BTH_BYTES, skiff_opcodes[packet->bytes[0]].header_bytes) &&
	       skiff_packet_parse(packet->bytes, packet->size, span);
}

void link_deliver_train(void)
{
	static struct skiff_range ranges[MAX_TRAIN];
	static struct skiff_span spans[MAX_TRAIN];
	u32 count = 0, limit = 1 + below(world.link.max_train);
	struct skiff_range *range = ranges;
	struct skiff_span *span = spans;
	struct packet *train[MAX_TRAIN];

	while (count < limit && link_next_arrival() <= world.now) {
		struct packet *packet = train[count++] = TAILQ_FIRST(&flight);
		struct skiff_range *payload = range;

		TAILQ_REMOVE(&flight, packet, in_flight);
		if (!parse(packet, span))
			continue;
		if (packet->marked)
			host_congested(span);
		if (span->length)
			skiff_range_init(range++,
					 packet->bytes +
						 skiff_opcodes[packet->bytes[0]].header_bytes,
					 span->length);
		if (span == spans || !skiff_span_join(span - 1, span))
			span++->payload = (struct skiff_cursor){ .next = payload };
	}
	host_arrive(spans, span);
	while (count)
		free(train[--count]);
}

/* Drops what is on its way to a QP, or to none. */
void link_forget(u32 qpn)
{
	struct packet *next;

	for (struct packet *packet = TAILQ_FIRST(&flight); packet; packet = next) {
		u32 to = get_unaligned_be32(packet->bytes + 4) & SKIFF_QPN_MASK;

		next = TAILQ_NEXT(packet, in_flight);
		if (to == qpn || !qp_find(to)) {
			TAILQ_REMOVE(&flight, packet, in_flight);
			free(packet);
		}
	}
}
