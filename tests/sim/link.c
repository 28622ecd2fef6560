// SPDX-License-Identifier: GPL-2.0 OR BSD-2-Clause
/*
 * The wire. It cuts spans into RoCE packets and joins what arrives into spans again, and it carries
 * the driver's frames to the driver's receiver. On the way it mistreats both alike.
 */

#include <stdlib.h>

#include "frame.h"

#define MAX_TRAIN 64
#define MAX_PACKET (SKIFF_MAX_HEADER_BYTES + SKIFF_MAX_PAYLOAD_BYTES + SKIFF_ICRC_BYTES)
/* At the bottleneck, a frame of this size takes as much time and room as a RoCE packet. */
#define TIMED_BYTES (SKIFF_BTH_BYTES + 256 + SKIFF_ICRC_BYTES)

/* A connection that has retried this often is left alone, so that chance never ends it. */
#define MERCY_RETRIES 2

struct packet {
	struct list_head node;
	u64 arrival;
	bool marked;
	bool framed;
	bool corrupted;
	u16 port;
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
	packet->framed = is_frame(bytes);
	packet->corrupted = false;
	packet->port = world.link.port;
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
	u64 time = is_frame(bytes) ? (u64)link->packet_ns * size / TIMED_BYTES : link->packet_ns;

	if (waiting + DIV_ROUND_CLOSEST(time, link->packet_ns) + below(3) > link->queue_limit) {
		link->queue_drops++;
		return;
	}
	link->queue_peak = max(link->queue_peak, waiting);
	link->queue_empty_at = start + time;
	launch(bytes, size, link->queue_empty_at - world.now)->marked = link->mark_above &&
									waiting > link->mark_above;
}

static const struct qp *addressee(const u8 *bytes, u32 size)
{
	const u8 *mad = greeting_in(bytes, size);

	return qp_find(mad ? get_unaligned_be32(mad + GREETING_DEST) : dest_qpn_in(bytes));
}

static void mistreat(u8 *bytes, u32 size)
{
	const struct qp *to = addressee(bytes, size);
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
		struct packet *packet = launch(bytes, size, delay);

		packet->marked = link->marks && chance(link->marks);
		packet->corrupted = packet->framed && !mercy && chance(link->corruption);
		if (packet->corrupted)
			packet->bytes[below(chance(50) ? 16 : size)] ^= 1 + below(255);
	}
	if (!mercy && chance(link->duplication))
		link_send_bytes(bytes, size, below(link->max_delay));
}

/* Only the first @packets. */
void link_send_part(struct skiff_span *span, u32 packets)
{
	static u8 bytes[MAX_PACKET];
	u32 left = span->length;

	if (span->dest_qpn != SKIFF_GSI_QPN)
		world.packets[span->op] += packets;
	for (u32 index = 0; index < packets; index++) {
		u8 opcode = skiff_packet_opcode(span, index);
		u32 header = skiff_opcodes[opcode].header_bytes, length = min(left, span->segment);

		check_equal(skiff_opcodes[opcode].op, span->op);
		skiff_packet_write(span, index, opcode, length, bytes);
		skiff_cursor_read(&span->payload, bytes + header, length);
		mistreat(bytes, header + (length + 3) / 4 * 4 + SKIFF_ICRC_BYTES);
		left -= length;
	}
	check(!left || packets < span->packets);
}

void link_send(struct skiff_span *span)
{
	link_send_part(span, span->packets);
}

void link_send_frame(u8 *frame, u32 size)
{
	frame_check_sent(frame, size);
	if (!world.link.frame_limit || size < world.link.frame_limit)
		mistreat(frame, size);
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

/* Whether the next to arrive is here, and GRO could join it to one with the headers of @first. */
static bool next_joins(const struct packet *first)
{
	return link_next_arrival() <= world.now && first_packet()->marked == first->marked &&
	       first_packet()->framed == first->framed && first_packet()->port == first->port &&
	       first_packet()->corrupted == first->corrupted;
}

/* The UDP checksum would give a corrupted frame away before the driver saw it, so that has none. */
static void deliver_frames(const struct packet *first, u32 limit)
{
	static struct datagram datagram;
	struct {
		struct ipv6hdr ip;
		struct udphdr udp;
	} headers = { .ip.start = { 0x60, first->marked ? 0x30 : 0 },
		      .udp = { .source = first->port, .check = !first->corrupted } };

	datagram.size = 0;
	datagram.segment = first->size;
	while (limit-- && next_joins(first) && !(datagram.size % first->size) &&
	       first_packet()->size <= min(first->size, MAX_TRAIN_BYTES - datagram.size)) {
		struct packet *packet = first_packet();

		memcpy(datagram.bytes + datagram.size, packet->bytes, packet->size);
		datagram.size += packet->size;
		list_del(&packet->node);
		free(packet);
	}
	if (chance(50))
		datagram_split(&datagram, datagram.size, 0);
	else
		datagram_split(&datagram, below(64), first->size / 16 + below(3 * first->size));
	datagram_receive(&datagram, &headers, sizeof(headers), false);
}

static void deliver_packets(const struct packet *first, u32 limit)
{
	static struct skiff_range ranges[MAX_TRAIN];
	static struct skiff_span spans[MAX_TRAIN];
	struct skiff_range *range = ranges;
	struct skiff_span *span = spans;
	struct packet *train[MAX_TRAIN];
	u32 count = 0;

	while (count < limit && next_joins(first)) {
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
	host_arrive(&(struct skiff_arrival){ .congested = first->marked,
					     .source_port = first->port,
					     .ip_header = &(struct ipv6hdr){},
					     .spans = spans,
					     .count = span - spans });
	skiff_read_unlock();
	while (count)
		free(train[--count]);
}

void link_deliver_train(void)
{
	u32 limit = 1 + below(world.link.max_train);
	struct packet first = *first_packet();

	if (first.framed)
		deliver_frames(&first, limit);
	else
		deliver_packets(&first, limit);
}

/* Drops what is on its way to a QP, or to none. A greeting may outlive its connection. */
void link_forget(u32 qpn)
{
	struct packet *packet, *next;

	list_for_each_entry_safe(packet, next, &flight, node) {
		u32 to = dest_qpn_in(packet->bytes);

		if (to == qpn || (!qp_find(to) && (to != SKIFF_GSI_QPN || !qpn))) {
			list_del(&packet->node);
			free(packet);
		}
	}
}
