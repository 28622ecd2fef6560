// SPDX-License-Identifier: GPL-2.0 OR BSD-2-Clause
/*
 * The receiver must hand over exactly the packets that are good when each is taken alone, in order
 * and with their own bytes, however it joins them.
 */

#include "link/receive.h"
#include "wire.h"

/* A packet whose payload lies in more pieces is dropped. */
#define MAX_PAYLOAD_PIECES 32

static const struct datagram *datagram;
static u32 expected, arrived;
static struct {
	u32 offset;
	u32 size;
} packets[MAX_TRAIN_BYTES / (SKIFF_BTH_BYTES + SKIFF_ICRC_BYTES)];

void expect_begin(const struct datagram *new_datagram)
{
	datagram = new_datagram;
	expected = 0;
	arrived = 0;
}

static u32 pieces_under(u32 start, u32 length)
{
	u32 count = 1;

	for (u32 i = 0; i < datagram->piece_count; i++)
		count += datagram->piece_ends[i] > start &&
			 datagram->piece_ends[i] < start + length;
	return count;
}

/* Its ICRC is good. */
void expect_packet(u32 offset, u32 size)
{
	const u8 *packet = datagram->bytes + offset;
	u32 header_bytes = skiff_opcodes[*packet].header_bytes;
	struct skiff_span span;

	if (header_bytes > size || !skiff_packet_parse(packet, size, &span))
		return;
	check(header_bytes + span.length + SKIFF_ICRC_BYTES <= size);
	if (pieces_under(offset + header_bytes, span.length) > MAX_PAYLOAD_PIECES)
		return;
	packets[expected].offset = offset;
	packets[expected++].size = size;
}

void expect_end(void)
{
	check_equal(arrived, expected);
}

static void check_packet(const struct skiff_span *span, u32 index, struct skiff_cursor *cursor)
{
	static u8 payload[SKIFF_MAX_PAYLOAD_BYTES];
	const u8 *bytes = datagram->bytes + packets[arrived].offset;
	bool last = index + 1 == span->packets;
	struct skiff_span alone;

	check(arrived < expected && skiff_packet_parse(bytes, packets[arrived].size, &alone));
	check_equal(skiff_packet_opcode(span, index), *bytes);
	check_equal(span->dest_qpn, alone.dest_qpn);
	check_equal(span->pkey, alone.pkey);
	check_equal((span->psn + index) & SKIFF_PSN_MASK, alone.psn);
	check_equal(last ? span->length - index * span->segment : span->segment, alone.length);
	check(!(alone.flags & SKIFF_ACK_REQUEST & ~span->flags));
	if (alone.flags & (SKIFF_IMM | SKIFF_INV))
		check_equal(span->imm_data, alone.imm_data);
	skiff_cursor_read(cursor, payload, alone.length);
	check(!memcmp(payload, bytes + skiff_opcodes[*bytes].header_bytes, alone.length));
	arrived++;
}

/* A packet is at least 256 bytes' worth of work, and the last span may overdraw the budget. */
static u32 most_responses(void)
{
	return (run_budget + SKIFF_SPAN_BYTES) / 256 + 2;
}

void expect_arrival(struct skiff_arrival *arrival)
{
	struct skiff_span *end = arrival->spans + arrival->count;
	u32 responses = world.packets[SKIFF_OP_READ_RESPONSE];

	for (const struct skiff_span *span = arrival->spans; span < end; span++) {
		struct skiff_cursor cursor = span->payload;

		for (u32 index = 0; index < span->packets; index++)
			check_packet(span, index, &cursor);
	}
	host_arrive(arrival);
	check(world.packets[SKIFF_OP_READ_RESPONSE] - responses <= most_responses());
}
