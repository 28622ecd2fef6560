// SPDX-License-Identifier: GPL-2.0 OR BSD-2-Clause
/* Checks native frames, and joins their records into spans, whose payload stays in the skb. */

#include "crc/crc32c.h"
#include "link/receive.h"
#include "proto/frame.h"

/* What the CRC of a good frame comes to, taken over its own CRC too. */
#define GOOD_CRC 0xb798b438

/* A position in a frame that lies in one or more pieces. Its users know how much is left. */
struct reader {
	const u8 *at;
	u32 contig;
	const struct skiff_range *next;
};

static __always_inline const u8 *take(struct reader *reader, u32 *length)
{
	const u8 *at;

	if (unlikely(!reader->contig)) {
		reader->at = reader->next->addr;
		reader->contig = reader->next++->length;
	}
	at = reader->at;
	*length = min(*length, reader->contig);
	reader->at += *length;
	reader->contig -= *length;
	return at;
}

/* Steps over @length bytes, and returns where they are: in the frame, or else copied to @room. */
static __always_inline const u8 *view(struct reader *reader, u8 *room, u32 length)
{
	if (likely(reader->contig >= length)) {
		reader->at += length;
		reader->contig -= length;
		return reader->at - length;
	}
	for (u32 done = 0, step; done < length; done += step) {
		const u8 *from;

		step = length - done;
		from = take(reader, &step);
		memcpy(room + done, from, step);
	}
	return room;
}

/* The skb's data may be shared and changing, so what is checked must be a copy. */
static __always_inline u64 read_word(struct reader *reader, u8 *room)
{
	u64 word = get_unaligned_be64(view(reader, room, sizeof(word)));

	barrier();
	return word;
}

static bool crc_matches(const struct skiff_range *piece, u32 size)
{
	u32 crc = ~0U;

	for (; size; size -= piece++->length)
		crc = skiff_crc32c(crc, piece->addr, piece->length);
	return crc == GOOD_CRC;
}

/* Only reliable connections use frames, and the greetings that set them up. */
static bool may_be_framed(const struct skiff_span *span)
{
	return likely(span->service == SKIFF_RC) || span->service == SKIFF_XRC ||
	       (span->service == SKIFF_UD && span->dest_qpn == SKIFF_GSI_QPN);
}

/* Adds the next record to the batch. Returns how many of the @left bytes it took, or 0 if bad. */
static __always_inline u32 read_record(struct skiff_batch *batch, struct reader *reader, u64 frame,
				       u32 left, u8 *room)
{
	struct skiff_span *span = &batch->spans[batch->arrival.count];
	struct skiff_range *first = &batch->ranges[batch->range_count], *range = first;
	const struct skiff_opcode *row;
	u32 header_bytes, bytes;
	u64 header;

	if (left < SKIFF_RECORD_HEADER_BYTES)
		return 0;
	header = read_word(reader, room);
	if (!skiff_record_parse(frame, header, span) || !may_be_framed(span))
		return 0;
	row = &skiff_opcodes[header >> SKIFF_RECORD_OPCODE_SHIFT];
	header_bytes = skiff_record_header_bytes(row);
	bytes = header_bytes + ALIGN(span->length, 4);
	if (bytes > left)
		return 0;
	skiff_parse_extensions(view(reader, room, header_bytes - SKIFF_RECORD_HEADER_BYTES),
			       row->parts, span);

	for (u32 rest = span->length, step; rest; rest -= step, range++) {
		const u8 *at;

		step = rest;
		at = take(reader, &step);
		skiff_range_init(range, (u8 *)at, step);
	}
	if (span->length % 4)
		view(reader, room, -span->length & 3);
	batch->range_count += range - first;
	if (((span->flags & SKIFF_FIRST) && !span->offset) || !batch->arrival.count ||
	    !skiff_record_join(span - 1, span))
		skiff_batch_add(batch, span, first);
	return bytes;
}

static void count_frames(const struct skiff_batch *batch, u32 frames)
{
	skiff_stat_add(batch->arrival.local->nic->stats, SKIFF_RCVD_PKTS, frames);
	skiff_stat_add(batch->arrival.local->nic->stats, SKIFF_RCVD_NATIVE_PKTS, frames);
}

static noinline void drop(const struct skiff_batch *batch, enum skiff_stat reason)
{
	skiff_stat_drop(batch->arrival.local->nic->stats, 0, reason, 1);
}

/*
 * Takes a frame of @size bytes for a device of ours, which lies in at most SKIFF_DATAGRAM_RANGES
 * @pieces. A malformed record is dropped with all that follow it.
 */
void skiff_frame_receive(struct skiff_batch *batch, const struct skiff_range *pieces, u32 size)
{
	struct reader reader = { pieces->addr, pieces->length, pieces + 1 };
	u8 room[SKIFF_MAX_HEADER_BYTES], format = SKIFF_FEATURE_FRAMES;
	u32 left = size - SKIFF_FRAME_HEADER_BYTES;
	u64 header = 0;

	if (size >= SKIFF_FRAME_HEADER_BYTES + SKIFF_RECORD_HEADER_BYTES &&
	    size <= SKIFF_MAX_FRAME_BYTES && !(size % 4))
		header = read_word(&reader, room);
	if (!skiff_frame_is_valid(header)) {
		drop(batch, SKIFF_DROP_MALFORMED);
		return;
	}
	if (header & SKIFF_FRAME_NO_CRC ? !batch->arrival.checksummed :
					  !crc_matches(pieces, size)) {
		drop(batch, SKIFF_DROP_BAD_CRC);
		return;
	}
	if (header & SKIFF_FRAME_NO_CRC)
		format |= SKIFF_FEATURE_NO_CRC;
	else
		left -= SKIFF_FRAME_CRC_BYTES;
	if (batch->arrival.count && batch->arrival.format != format)
		skiff_batch_deliver(batch);
	batch->arrival.format = format;
	count_frames(batch, 1);

	for (u8 records = header >> SKIFF_FRAME_COUNT_SHIFT; records; records--) {
		u32 bytes;

		if (unlikely(skiff_batch_is_full(batch)))
			skiff_batch_deliver(batch);
		bytes = read_record(batch, &reader, header, left, room);
		if (!bytes) {
			drop(batch, SKIFF_DROP_MALFORMED);
			return;
		}
		left -= bytes;
	}
}

/*
 * A short cut past parsing. Most frames of a long message have one record, which fills them and
 * goes on where the last left off. Of @count frames that lie at @frame, this joins as many such to
 * the batch's last span as there are, and returns how many.
 */
u32 skiff_frames_join(struct skiff_batch *batch, const u8 *frame, u32 size, u32 count)
{
	struct skiff_span *span = &batch->spans[batch->arrival.count - 1];
	struct skiff_range *first = &batch->ranges[batch->range_count], *range = first, *end;
	bool crc = !(batch->arrival.format & SKIFF_FEATURE_NO_CRC);
	u32 start = SKIFF_FRAME_HEADER_BYTES + SKIFF_RECORD_HEADER_BYTES, shift, position;
	int length = size - start - (crc ? SKIFF_FRAME_CRC_BYTES : 0);
	u8 opcode = span->service << SKIFF_SERVICE_SHIFT | skiff_codes[span->op][0];
	u64 header;

	if (!batch->arrival.format || (span->flags & (SKIFF_LAST | SKIFF_ACK_REQUEST)) ||
	    span->length < span->segment || length <= 0 || length % SKIFF_CUT_UNIT ||
	    skiff_opcodes[opcode].parts != SKIFF_PAYLOAD || span->syndrome != SKIFF_ACK)
		return 0;
	header = skiff_frame_header(span, crc) | 1 << SKIFF_FRAME_COUNT_SHIFT;
	shift = __ffs(span->segment);
	position = span->offset + span->length;
	end = first + min(count, SKIFF_BATCH_RANGES - batch->range_count);
	for (; range < end; range++, frame += size, position += length) {
		if (get_unaligned_be64(frame) != header ||
		    get_unaligned_be64(frame + SKIFF_FRAME_HEADER_BYTES) !=
			    skiff_record_header(opcode, span->psn, shift, position, length) ||
		    (crc && skiff_crc32c(~0U, frame, size) != GOOD_CRC))
			break;
		skiff_range_init(range, (u8 *)frame + start, length);
	}
	if (range == first)
		return 0;

	span->length = position - span->offset;
	span->packets = ((position - 1) >> shift) + 1;
	span->flags = (span->flags & SKIFF_FIRST) |
		      (position & (span->segment - 1) ? SKIFF_CUT : 0);
	batch->range_count += range - first;
	count_frames(batch, range - first);
	return range - first;
}
