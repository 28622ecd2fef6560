// SPDX-License-Identifier: GPL-2.0 OR BSD-2-Clause
/* Checks native frames, and joins their records into spans, whose payload stays in the skb. */

#include "crc/crc32c.h"
#include "link/receive.h"
#include "proto/frame.h"

/* What the CRC of a good frame comes to, taken over its own CRC too. */
#define GOOD_CRC 0xb798b438

/*
 * A position in a frame. Its users know how much is left. If the frame lies in one piece, @whole is
 * a constant, and the compiler drops all but @at.
 */
struct reader {
	const u8 *at;
	bool whole;
	u32 contig;
	const struct skiff_range *next;
};

static __always_inline const u8 *take(struct reader *reader, u32 *length)
{
	const u8 *at;

	if (!reader->whole && unlikely(!reader->contig)) {
		reader->at = reader->next->addr;
		reader->contig = reader->next++->length;
	}
	at = reader->at;
	if (!reader->whole)
		*length = min(*length, reader->contig);
	reader->at += *length;
	reader->contig -= *length;
	return at;
}

/* Steps over @length bytes, and returns where they are: in the frame, or else copied to @room. */
static __always_inline const u8 *view(struct reader *reader, u8 *room, u32 length)
{
	if (reader->whole || likely(reader->contig >= length)) {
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

/* The skb's data may be shared and changing, so the compiler must not read it a second time. */
static __always_inline u64 read_word(struct reader *reader, u8 *room)
{
	u64 word = get_unaligned_be64(view(reader, room, sizeof(word)));

	OPTIMIZER_HIDE_VAR(word);
	return word;
}

/* The reader is at the start of a frame of @size bytes. */
static __always_inline bool crc_matches(struct reader reader, u32 size)
{
	u32 crc = ~0U;

	for (u32 step; size; size -= step) {
		const u8 *at;

		step = size;
		at = take(&reader, &step);
		crc = skiff_crc32c(crc, at, step);
	}
	return crc == GOOD_CRC;
}

/* Only reliable connections use frames, and the greetings that set them up. */
static __always_inline bool may_be_framed(u8 service, u64 frame)
{
	return likely(service == SKIFF_RC) || service == SKIFF_XRC ||
	       (service == SKIFF_UD && (frame & SKIFF_QPN_MASK) == SKIFF_GSI_QPN);
}

/* Keeps a parsed record, whose payload is in the batch's next @pieces ranges. */
static noinline void add_record(struct skiff_batch *batch, struct skiff_span *span, u32 pieces)
{
	const struct skiff_range *first = &batch->ranges[batch->range_count];

	batch->range_count += pieces;
	if (((span->flags & SKIFF_FIRST) && !span->offset) || !batch->arrival.count ||
	    !skiff_record_join(span - 1, span))
		skiff_batch_add(batch, span, first);
}

/* Adds the next record to the batch. Returns how many of the @left bytes it took, or 0 if bad. */
static __always_inline u32 read_record(struct skiff_batch *batch, struct reader *reader, u64 frame,
				       u32 left, u8 *room)
{
	struct skiff_span *span = &batch->spans[batch->arrival.count];
	u32 header_bytes, length, bytes, pieces = 0;
	const struct skiff_opcode *row;
	struct skiff_opcode known;
	bool whole;
	u64 header;

	if (unlikely(left < SKIFF_RECORD_HEADER_BYTES))
		return 0;
	/* Otherwise the compiler computes the address anew for each field. */
	OPTIMIZER_HIDE_VAR(span);
	header = read_word(reader, room);
	row = &skiff_opcodes[header >> SKIFF_RECORD_OPCODE_SHIFT];
	known = *row;
	header_bytes = skiff_record_header_bytes(&known);
	length = (u16)header;
	bytes = header_bytes + ALIGN(length, 4);
	if (unlikely(!may_be_framed(known.service, frame) || bytes > left))
		return 0;

	whole = skiff_record_parse(frame, header, known, span);
	if (likely(whole) && reader->whole) {
		const u8 *at = view(reader, room, bytes - SKIFF_RECORD_HEADER_BYTES);

		/* Nothing can be joined to a whole message, so its cursor needs no more ranges. */
		skiff_cursor_init(&span->payload,
				  (u8 *)at + header_bytes - SKIFF_RECORD_HEADER_BYTES, length);
		batch->arrival.count++;
		skiff_parse_extensions(at, known.parts, span);
		return bytes;
	}
	if (!whole && !skiff_record_check(row, header, span))
		return 0;
	skiff_parse_extensions(view(reader, room, header_bytes - SKIFF_RECORD_HEADER_BYTES),
			       known.parts, span);
	for (u32 rest = length, step; rest; rest -= step) {
		const u8 *at;

		step = rest;
		at = take(reader, &step);
		skiff_range_init(&batch->ranges[batch->range_count + pieces++], (u8 *)at, step);
	}
	view(reader, room, -length & 3);
	add_record(batch, span, pieces);
	return bytes;
}

static bool has_frame_size(u32 size)
{
	return size >= SKIFF_FRAME_HEADER_BYTES + SKIFF_RECORD_HEADER_BYTES &&
	       size <= SKIFF_MAX_FRAME_BYTES && !(size % 4);
}

static void count_frames(const struct skiff_batch *batch, u32 frames)
{
	struct skiff_stats __percpu *stats = batch->arrival.local->nic->stats;

	skiff_stat_add(stats, SKIFF_RCVD_PKTS, frames);
	skiff_stat_add(stats, SKIFF_RCVD_NATIVE_PKTS, frames);
}

static noinline void drop(const struct skiff_batch *batch, enum skiff_stat reason)
{
	skiff_stat_drop(batch->arrival.local->nic->stats, 0, reason, 1);
}

/*
 * Takes a frame of @size bytes for a device of ours. If it is @verified, its CRC is known to match.
 * A malformed record is dropped with all that follow it.
 */
static __always_inline void read_frame(struct skiff_batch *batch, struct reader reader, u8 *room,
				       u32 size, bool verified)
{
	u32 left = size - SKIFF_FRAME_HEADER_BYTES;
	const struct reader start = reader;
	u8 format = SKIFF_FEATURE_FRAMES;
	u64 header = 0;

	if (has_frame_size(size))
		header = read_word(&reader, room);
	if (!skiff_frame_is_valid(header)) {
		drop(batch, SKIFF_DROP_MALFORMED);
		return;
	}
	if (header & SKIFF_FRAME_NO_CRC ? !batch->arrival.checksummed :
					  !verified && !crc_matches(start, size)) {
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

/* The frame lies in at most SKIFF_DATAGRAM_RANGES @pieces. */
void skiff_frame_receive_pieces(struct skiff_batch *batch, const struct skiff_range *pieces,
				u32 size)
{
	u8 room[SKIFF_MAX_HEADER_BYTES];

	read_frame(batch, (struct reader){ .next = pieces }, room, size, false);
}

/* The frame lies in one piece. If it is @verified, its CRC is known to match. */
void skiff_frame_receive(struct skiff_batch *batch, const u8 *frame, u32 size, bool verified)
{
	read_frame(batch, (struct reader){ .at = frame, .whole = true }, NULL, size, verified);
}

/*
 * A short cut past parsing. Most frames of a long message have one record, which fills them and
 * goes on where the last left off. This joins as many such @frames to the batch's last span as
 * there are, and returns how many. If that span came with a CRC, theirs have been verified.
 */
static noinline u32 join(struct skiff_batch *batch, const u8 *const *frames, u32 count, u32 size)
{
	struct skiff_span *span = &batch->spans[batch->arrival.count - 1];
	struct skiff_range *first = &batch->ranges[batch->range_count], *range = first, *end;
	bool crc = !(batch->arrival.format & SKIFF_FEATURE_NO_CRC);
	u32 start = SKIFF_FRAME_HEADER_BYTES + SKIFF_RECORD_HEADER_BYTES, shift, position;
	int length = size - start - (crc ? SKIFF_FRAME_CRC_BYTES : 0);
	u8 opcode = span->service << SKIFF_SERVICE_SHIFT | skiff_codes[span->op][0];
	struct skiff_record_series records;
	u64 header;

	if (length <= 0 || length % SKIFF_CUT_UNIT || size > SKIFF_MAX_FRAME_BYTES ||
	    skiff_opcodes[opcode].parts != SKIFF_PAYLOAD || span->syndrome != SKIFF_ACK)
		return 0;
	header = skiff_frame_header(span, crc) | 1 << SKIFF_FRAME_COUNT_SHIFT;
	shift = __ffs(span->segment);
	position = span->offset + span->length;
	if (skiff_psn_wraps(span->psn, shift, position + count * length))
		return 0;
	records = skiff_record_series(opcode, span->psn, shift, position, length);
	end = first + min(count, SKIFF_BATCH_RANGES - batch->range_count);
	for (; range < end; range++, frames++) {
		if (get_unaligned((const __be64 *)*frames) != cpu_to_be64(header) ||
		    get_unaligned_be64(*frames + SKIFF_FRAME_HEADER_BYTES) != records.header)
			break;
		skiff_range_init(range, (u8 *)*frames + start, length);
		skiff_record_series_next(&records);
	}
	if (range == first)
		return 0;

	position += (range - first) * length;
	span->length = position - span->offset;
	span->packets = ((position - 1) >> shift) + 1;
	span->flags = (span->flags & SKIFF_FIRST) |
		      (position & (span->segment - 1) ? SKIFF_CUT : 0);
	batch->range_count += range - first;
	count_frames(batch, range - first);
	return range - first;
}

/* Whether the batch's last span came in frames, and ends in the middle of a long message. */
static bool ends_in_middle(const struct skiff_batch *batch)
{
	const struct skiff_span *span = batch->spans + batch->arrival.count;

	return batch->arrival.count && batch->arrival.format &&
	       !(span[-1].flags & (SKIFF_LAST | SKIFF_ACK_REQUEST)) &&
	       span[-1].length >= span[-1].segment;
}

/* Takes up to SKIFF_BATCH_FRAMES frames, each of which has @size bytes in one piece. */
void skiff_frames_receive(struct skiff_batch *batch, const u8 *const *frames, u32 count, u32 size)
{
	u32 verified = 0; /* how many from the first on have a good CRC */

	if (has_frame_size(size) && !(get_unaligned_be64(*frames) & SKIFF_FRAME_NO_CRC)) {
		skiff_crc32c_each(frames, count, size, batch->crcs);
		batch->crcs[count] = ~GOOD_CRC;
		while (batch->crcs[verified] == GOOD_CRC)
			verified++;
	}
	for (u32 i = 0; i < count; i++) {
		u32 limit = batch->arrival.format & SKIFF_FEATURE_NO_CRC ? count : verified;

		if (i < limit && ends_in_middle(batch))
			i += join(batch, frames + i, limit - i, size);
		if (i < count)
			skiff_frame_receive(batch, frames[i], size, i < verified);
	}
}
