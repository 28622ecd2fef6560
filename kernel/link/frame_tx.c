// SPDX-License-Identifier: GPL-2.0 OR BSD-2-Clause
/* Packs spans into native frames, in a train. */

#include <net/dst.h>

#include "crc/crc32c.h"
#include "link/train.h"

/* To cut a packet costs both ends something, and is not worth it for fewer bytes than this. */
#define MIN_CUT_BYTES 128

static_assert(SKIFF_SHORT_BYTES + 2 * SKIFF_MAX_HEADER_BYTES <= SKIFF_MIN_FRAME_BYTES);

/* The largest frame that the route takes. */
u32 skiff_frame_limit(const struct dst_entry *dst, const struct skiff_path *path)
{
	int bytes = dst_mtu(dst) - SKIFF_UDP_BYTES -
		    (skiff_path_is_ipv4(path) ? SKIFF_IPV4_BYTES : SKIFF_IPV6_BYTES);

	return clamp(bytes, SKIFF_MIN_FRAME_BYTES, SKIFF_MAX_FRAME_BYTES) & ~3;
}

/*
 * Starts a train of frames of at most @frame_bytes. @route is resolved and has a local address.
 * Injected corruption comes before the UDP checksum is made, so only a CRC can reveal it.
 */
void skiff_frames_begin(struct skiff_train *train, struct skiff_route *route,
			const struct skiff_path *path, u32 frame_bytes, bool crc)
{
	skiff_train_begin(train, route, path, skiff_route_dst(route, path));
	if (train->dst)
		frame_bytes = min(frame_bytes, skiff_frame_limit(train->dst, path));
	train->crc_bytes = crc || skiff_nic_is_hooked(route->local->nic) ? SKIFF_FRAME_CRC_BYTES :
									   0;
	/* A frame from the middle of a message then needs no padding. */
	train->frame_bytes = round_down(frame_bytes - train->crc_bytes, SKIFF_CUT_UNIT) +
			     train->crc_bytes;
}

static __always_inline void add_crc(u8 *frame, u32 length)
{
	put_unaligned_le32(~skiff_crc32c(~0U, frame, length), frame + length);
}

/* Ends the open frame after its last record. Unless it is full, it is the train's last. */
void skiff_frames_close(struct skiff_train *train)
{
	u32 unused = train->frame_room;

	train->frame[SKIFF_FRAME_COUNT_BYTE] = train->records;
	train->pool.used -= unused;
	train->frags[train->frag_count - 1].bv_len -= unused;
	train->bytes -= unused;
	train->frame = NULL;
	train->frame_room = 0;
}

/* Gives each frame of a finished train its CRC. Those of several frames are quicker together. */
void skiff_frames_seal(struct skiff_train *train)
{
	size_t size = train->segment, covered = size - SKIFF_FRAME_CRC_BYTES, count;
	const u8 **next = train->frames;

	for (u32 i = 0; i < train->frag_count; i++) {
		u8 *frame = page_address(train->frags[i].bv_page) + train->frags[i].bv_offset;
		u32 rest = train->frags[i].bv_len % (u32)size;

		for (u8 *end = frame + train->frags[i].bv_len - rest; frame < end; frame += size)
			*next++ = frame;
		if (rest)
			add_crc(frame, rest - SKIFF_FRAME_CRC_BYTES);
	}
	count = next - train->frames;
	skiff_crc32c_each(train->frames, count, covered, train->crcs);
	while (count--)
		put_unaligned_le32(~train->crcs[count], (u8 *)train->frames[count] + covered);
}

/* Fills the open frame, if there is one, with zeros. */
void skiff_frames_pad(struct skiff_train *train)
{
	if (!train->frame_room)
		return;
	memset(train->record, 0, train->frame_room);
	train->record += train->frame_room;
	train->frame_room = 0;
}

static bool is_last_frame(const struct skiff_train *train)
{
	return train->room < train->frame_bytes;
}

static bool open_frame(struct skiff_train *train, const struct skiff_span *span, u32 psn)
{
	u8 *frame = train->dst ? skiff_train_reserve(train, train->frame_bytes, psn) : NULL;

	if (!frame)
		return false;
	put_unaligned_be64(skiff_frame_header(span, train->crc_bytes), frame);
	train->frame = frame;
	train->record = frame + SKIFF_FRAME_HEADER_BYTES;
	train->frame_room = train->frame_bytes - SKIFF_FRAME_HEADER_BYTES - train->crc_bytes;
	train->records = 0;
	return true;
}

static __always_inline void copy_payload(u8 *to, struct skiff_cursor *payload, u32 length)
{
	if (likely(payload->range.contig >= length))
		skiff_copy(to, skiff_cursor_take(payload, length), length);
	else
		skiff_cursor_read(payload, to, length);
}

static __always_inline u8 opcode_of(const struct skiff_span *span, u8 flags)
{
	return span->service << SKIFF_SERVICE_SHIFT |
	       skiff_codes[span->op][flags & SKIFF_POSITION_FLAGS];
}

static inline u32 record_bytes(u8 opcode, u32 length)
{
	return skiff_record_header_bytes(&skiff_opcodes[opcode]) + ALIGN(length, 4);
}

static inline bool fits(const struct skiff_train *train, u8 opcode, u32 length)
{
	return record_bytes(opcode, length) <= train->frame_room &&
	       train->records < SKIFF_MAX_RECORDS;
}

/* Writes the headers of a record that has these span flags, and returns where its payload goes. */
static __always_inline u8 *write_headers(u8 *record, const struct skiff_span *span, u8 opcode,
					 u8 flags, u32 done, u32 length)
{
	const struct skiff_opcode *row = &skiff_opcodes[opcode];
	u8 *payload = record + skiff_record_header_bytes(row);

	put_unaligned_be64(skiff_record_header(opcode, span->psn, __ffs(span->segment), done,
					       length) |
				   (flags & SKIFF_SOLICITED ? SKIFF_RECORD_SOLICITED : 0) |
				   (flags & SKIFF_ACK_REQUEST ? SKIFF_RECORD_ACK_REQUEST : 0) |
				   (flags & SKIFF_CUT ? SKIFF_RECORD_MORE : 0),
			   record);
	skiff_write_extensions(span, row->parts, record + SKIFF_RECORD_HEADER_BYTES);
	return payload;
}

static __always_inline void write_payload(u8 *to, struct skiff_span *span, u32 length)
{
	if (!length)
		return;
	if (length % 4)
		put_unaligned_le32(0, to + round_down(length, 4));
	copy_payload(to, &span->payload, length);
}

/* Adds a record of @length bytes from @done on, which has these span flags and fits. */
static __always_inline void add_record(struct skiff_train *train, struct skiff_span *span,
				       u8 opcode, u8 flags, u32 done, u32 length)
{
	u32 bytes = record_bytes(opcode, length);
	u8 *record = train->record;

	train->record += bytes;
	train->frame_room -= bytes;
	train->records++;
	write_payload(write_headers(record, span, opcode, flags, done, length), span, length);
}

/* The rest of the span does not fit. Returns how much of it the open frame is to take. */
static u32 cut_length(const struct skiff_train *train, const struct skiff_span *span, u8 opcode,
		      u32 done)
{
	u32 header_bytes = skiff_record_header_bytes(&skiff_opcodes[opcode]), length, end;

	if (train->frame_room < header_bytes + MIN_CUT_BYTES || span->op == SKIFF_OP_ACK ||
	    train->records == SKIFF_MAX_RECORDS)
		return 0;
	length = round_down(train->frame_room - header_bytes, SKIFF_CUT_UNIT);
	if (!is_last_frame(train) || train->packets == 1)
		return length;

	/* A train ends with a whole packet, so that the peer need not keep a part for the next. */
	end = round_down(done + length, span->segment);
	if (end > done)
		return end - done;
	return end == done && train->records ? 0 : length;
}

/*
 * Most frames of a long message have one record, which touches neither the span's first packet nor
 * its last. Adds as many such frames as lie in one piece, and returns the bytes that they carry.
 */
static noinline u32 add_middle(struct skiff_train *train, struct skiff_span *span, u32 done)
{
	u32 size = train->frame_bytes, start = SKIFF_FRAME_HEADER_BYTES + SKIFF_RECORD_HEADER_BYTES;
	u32 length = size - train->crc_bytes - start, shift = __ffs(span->segment);
	u32 count = (((span->packets - 1) << shift) - done) / length;
	u64 header = skiff_frame_header(span, train->crc_bytes) | 1 << SKIFF_FRAME_COUNT_SHIFT;
	u8 *first = page_address(skiff_pool_page(&train->pool)) + train->pool.used;
	u8 opcode = opcode_of(span, 0);
	struct skiff_record_series records =
		skiff_record_series(opcode, span->psn, shift, done, length);

	if (skiff_opcodes[opcode].parts != SKIFF_PAYLOAD ||
	    skiff_psn_wraps(span->psn, shift, span->length))
		return 0;
	count = skiff_train_extend(train, count);
	for (u8 *frame = first, *end = first + count * size; frame < end; frame += size) {
		put_unaligned_be64(header, frame);
		put_unaligned_be64(records.header, frame + SKIFF_FRAME_HEADER_BYTES);
		skiff_record_series_next(&records);
	}
	skiff_cursor_scatter(&span->payload, first + start, length, size, count);
	return count * length;
}

/* Goes on to a new frame, with @done bytes of the span behind. Returns false if there is none. */
static bool next_frame(struct skiff_train *train, struct skiff_span *span, u32 *done)
{
	u32 shift = __ffs(span->segment);

	if (train->frame) {
		if (!is_last_frame(train))
			skiff_frames_pad(train);
		skiff_frames_close(train);
		if (*done >= span->segment && !is_last_frame(train) &&
		    *done + train->frame_bytes <= (span->packets - 1) << shift)
			*done += add_middle(train, span, *done);
	}
	if (open_frame(train, span, span->psn + (*done >> shift)))
		return true;
	skiff_stat_drop(train->route->local->nic->stats, 0,
			train->dst ? SKIFF_SEND_ERR : SKIFF_DROP_NO_ROUTE,
			span->packets - (*done >> shift));
	return false;
}

static noinline void add_in_pieces(struct skiff_train *train, struct skiff_span *span)
{
	u32 done = 0;

	for (;;) {
		u8 flags = span->flags & (done < span->segment ? ~0 : ~SKIFF_FIRST);
		u8 opcode = opcode_of(span, flags);
		u32 length;

		if (fits(train, opcode, span->length - done)) {
			add_record(train, span, opcode, flags, done, span->length - done);
			return;
		}
		length = cut_length(train, span, opcode, done);
		if (length) {
			if (done + length <= (span->packets - 1) * span->segment)
				flags &= SKIFF_FIRST;
			flags = (flags & ~SKIFF_ACK_REQUEST) | (flags & SKIFF_LAST ? SKIFF_CUT : 0);
			add_record(train, span, opcode_of(span, flags), flags, done, length);
			done += length;
		}
		if (!next_frame(train, span, &done))
			return;
	}
}

/* What cannot be sent is counted, and lost. */
void skiff_frames_add(struct skiff_train *train, struct skiff_span *span)
{
	u8 opcode = opcode_of(span, span->flags);

	if (likely(fits(train, opcode, span->length)))
		add_record(train, span, opcode, span->flags, 0, span->length);
	else
		add_in_pieces(train, span);
}

/*
 * A short cut past the pool, for a frame that is a train by itself: @span, whose payload is at most
 * SKIFF_SHORT_BYTES, behind @ack if that is not NULL. The train has its route and path, and no
 * more.
 */
void skiff_frame_send_short(struct skiff_train *train, const struct skiff_headers *headers,
			    const struct skiff_span *ack, struct skiff_span *span, bool crc)
{
	u8 opcode = opcode_of(span, span->flags), ack_opcode = ack ? opcode_of(ack, SKIFF_ONLY) : 0;
	u32 covered = SKIFF_FRAME_HEADER_BYTES + record_bytes(opcode, span->length) +
		      (ack ? record_bytes(ack_opcode, 0) : 0);
	u8 *frame = skiff_short_begin(train, headers, covered + (crc ? SKIFF_FRAME_CRC_BYTES : 0));
	u8 *record;

	if (!frame)
		return;
	put_unaligned_be64(skiff_frame_header(span, crc) | (ack ? 2 : 1) << SKIFF_FRAME_COUNT_SHIFT,
			   frame);
	record = frame + SKIFF_FRAME_HEADER_BYTES;
	if (ack)
		record = write_headers(record, ack, ack_opcode, 0, 0, 0);
	write_payload(write_headers(record, span, opcode, span->flags, 0, span->length), span,
		      span->length);
	if (crc)
		add_crc(frame, covered);
	skiff_short_send(train);
}
