// SPDX-License-Identifier: GPL-2.0 OR BSD-2-Clause
/*
 * The receiver must hand over exactly the packets and records that are good when each is taken
 * alone, in order and with their own bytes, however it joins them.
 */

#include "link/receive.h"
#include "wire.h"

/* A packet whose payload lies in more pieces is dropped, and so is a frame that does. */
#define MAX_PAYLOAD_PIECES 32

static const struct datagram *datagram;
static u32 expected, arrived;
static struct {
	u32 offset;
	u32 size; /* 0 for a record, which has the next two */
	struct frame frame;
	struct record record;
} packets[MAX_TRAIN_BYTES / 8];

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

void expect_frame(u32 offset, u32 size, bool checksummed)
{
	struct record record;
	struct frame frame;

	if (pieces_under(offset, size) > MAX_PAYLOAD_PIECES ||
	    !frame_open(&frame, datagram->bytes + offset, size) || (!frame.crc && !checksummed))
		return;
	while (frame_read(&frame, &record))
		packets[expected++] = (typeof(*packets)){ offset, 0, frame, record };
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

/* The record is to start @done bytes into the span. Returns how far the span then is. */
static u32 check_record(const struct skiff_span *span, u8 format, u32 done,
			struct skiff_cursor *cursor)
{
	static u8 payload[MAX_FRAME];
	const struct record *record = &packets[arrived].record;
	const struct frame *frame = &packets[arrived].frame;
	const struct skiff_opcode *row = &skiff_opcodes[record->opcode];
	u32 start = span->offset + done, end = start + record->length;
	struct skiff_span alone = { .flags = row->flags, .syndrome = SKIFF_ACK };
	bool last = row->flags & SKIFF_LAST;

	check(arrived < expected && !packets[arrived].size);
	check_equal(format, frame->crc ? SKIFF_FEATURE_FRAMES : ALL_FEATURES);
	check(span->service == row->service && span->op == row->op);
	check(span->dest_qpn == frame->dest_qpn && span->pkey == frame->pkey);
	check_equal(span->segment, frame->mtu);
	check_equal((span->psn + start / frame->mtu) & SKIFF_PSN_MASK, record->psn);
	check_equal(start % frame->mtu, record->offset);
	check_equal(row->flags & SKIFF_FIRST, start < frame->mtu ? span->flags & SKIFF_FIRST : 0);
	skiff_parse_extensions(record->extensions, row->parts, &alone);
	check_equal(span->syndrome, alone.syndrome);
	if (!done && (row->parts & SKIFF_RETH))
		check(span->iova == alone.iova && span->rkey == alone.rkey &&
		      span->extent == alone.extent);

	done += record->length;
	check(done <= span->length);
	if (done < span->length) {
		check(record->length && !(record->flags & RECORD_ACK_REQUEST));
		check(!last || ((record->flags & RECORD_MORE) && (span->flags & SKIFF_LAST) &&
				end / frame->mtu + 1 == span->packets));
	} else {
		check_equal(span->packets, max(DIV_ROUND_UP(end, frame->mtu), 1));
		check_equal(span->flags & SKIFF_POSITION_FLAGS & ~SKIFF_FIRST,
			    row->flags & ~SKIFF_FIRST);
		check_equal(!(span->flags & SKIFF_ACK_REQUEST),
			    !(record->flags & RECORD_ACK_REQUEST));
		check_equal(!(span->flags & SKIFF_SOLICITED), !(record->flags & RECORD_SOLICITED));
		check_equal(!(span->flags & SKIFF_CUT),
			    last ? !(record->flags & RECORD_MORE) :
				   record->length && !(end % frame->mtu));
		check(!(row->flags & (SKIFF_IMM | SKIFF_INV)) || span->imm_data == alone.imm_data);
	}
	skiff_cursor_read(cursor, payload, record->length);
	check(!memcmp(payload, record->payload, record->length));
	arrived++;
	return done;
}

static void check_span(const struct skiff_span *span, u8 format)
{
	struct skiff_cursor cursor = span->payload;
	u32 done = 0;

	if (!format) {
		for (u32 index = 0; index < span->packets; index++)
			check_packet(span, index, &cursor);
		return;
	}
	do
		done = check_record(span, format, done, &cursor);
	while (done < span->length);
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

	for (const struct skiff_span *span = arrival->spans; span < end; span++)
		check_span(span, arrival->format);
	host_arrive(arrival);
	check(world.packets[SKIFF_OP_READ_RESPONSE] - responses <= most_responses());
}
