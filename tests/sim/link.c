// SPDX-License-Identifier: GPL-2.0 OR BSD-2-Clause
/* The wire: cuts spans into packets, mistreats them, and joins what arrives into spans again. */

#include <stdlib.h>

#include "sim.h"

#define MAX_TRAIN 64
#define MAX_PACKET (SKIFF_MAX_HEADER_BYTES + SKIFF_MAX_PAYLOAD_BYTES + SKIFF_ICRC_BYTES)

/* A connection that has retried this often is left alone, so that chance never ends it. */
#define MERCY_RETRIES 2

struct packet {
	struct list_head node;
	u64 arrival;
	bool marked;
	u32 size;
	u8 bytes[];
};

/* In order of arrival. */
static struct list_head flight = LIST_HEAD_INIT(flight);

static struct packet *launch(const u8 *bytes, u32 size, u64 delay)
{
	struct packet *packet = malloc(offsetof(struct packet, bytes) + size);
	struct list_head *before = flight.prev;

	check(packet);
	packet->arrival = world.now + LATENCY + world.link.latency + delay;
	packet->marked = false;
	packet->size = size;
	memcpy(packet->bytes, bytes, size);
	while (before != &flight &&
	       container_of(before, struct packet, node)->arrival > packet->arrival)
		before = before->prev;
	list_add(&packet->node, before);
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
	bool mercy = !to || to->transport->requester.retries >= MERCY_RETRIES ||
		     to->peer->transport->requester.retries >= MERCY_RETRIES;

	if (link->severed || (link->filter && !link->filter(bytes, &size)))
		return;
	if (link->packet_ns && to && qpn_of(to) % 2) {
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

/* Only the first @packets. */
void link_send_part(struct skiff_span *span, u32 packets)
{
	static u8 bytes[MAX_PACKET];
	u32 left = span->length;

	world.packets[span->op] += packets;
	for (u32 index = 0; index < packets; index++) {
		u8 opcode = skiff_packet_opcode(span, index);
		u32 header = skiff_opcodes[opcode].header_bytes, length = min(left, span->segment);

		check_equal(skiff_opcodes[opcode].op, span->op);
		skiff_packet_write(span, index, opcode, length, bytes);
		skiff_cursor_read(&span->payload, bytes + header, length);
		mistreat(qp_find(span->dest_qpn), bytes,
			 header + (length + 3) / 4 * 4 + SKIFF_ICRC_BYTES);
		left -= length;
	}
	check(!left || packets < span->packets);
}

void link_send(struct skiff_span *span)
{
	link_send_part(span, span->packets);
}

static struct packet *first_packet(void)
{
	return list_first_entry(&flight, struct packet, node);
}

u64 link_next_arrival(void)
{
	return list_empty(&flight) ? NEVER : first_packet()->arrival;
}

/* Fields that a packet does not carry are junk, as they are in the module. */
static bool parse(const struct packet *packet, struct skiff_span *span)
{
	random_fill(span, sizeof(*span));
	return packet->size >= max(SKIFF_BTH_BYTES, skiff_opcodes[packet->bytes[0]].header_bytes) &&
	       skiff_packet_parse(packet->bytes, packet->size, span);
}

/* As with GRO, the packets of a train are all marked or all unmarked. */
void link_deliver_train(void)
{
	static struct skiff_range ranges[MAX_TRAIN];
	static struct skiff_span spans[MAX_TRAIN];
	u32 count = 0, limit = 1 + below(world.link.max_train);
	struct skiff_range *range = ranges;
	struct skiff_span *span = spans;
	bool marked = first_packet()->marked;
	struct packet *train[MAX_TRAIN];

	while (count < limit && link_next_arrival() <= world.now &&
	       first_packet()->marked == marked) {
		struct packet *packet = train[count++] = first_packet();
		struct skiff_range *payload = range;

		list_del(&packet->node);
		if (!parse(packet, span))
			continue;
		if (span->length)
			skiff_range_init(range++,
					 packet->bytes +
						 skiff_opcodes[packet->bytes[0]].header_bytes,
					 span->length);
		if (span == spans || !skiff_span_join(span - 1, span))
			span++->payload = (struct skiff_cursor){ .next = payload };
	}
	skiff_read_lock();
	host_arrive(&(struct skiff_arrival){ .congested = marked,
					     .ip_header = &(struct ipv6hdr){},
					     .spans = spans,
					     .count = span - spans });
	skiff_read_unlock();
	while (count)
		free(train[--count]);
}

/* Drops what is on its way to a QP, or to none. */
void link_forget(u32 qpn)
{
	struct packet *packet, *next;

	list_for_each_entry_safe(packet, next, &flight, node) {
		u32 to = get_unaligned_be32(packet->bytes + 4) & SKIFF_QPN_MASK;

		if (to == qpn || !qp_find(to)) {
			list_del(&packet->node);
			free(packet);
		}
	}
}
