// SPDX-License-Identifier: GPL-2.0 OR BSD-2-Clause
/* Reads and writes native frames by the book, to check the driver's and to forge others. */

#include "frame.h"

#define HEADER_BYTES 8
#define CRC_BYTES 4
#define MAX_GAP_BYTES 256

/* Returns false if the frame is to be dropped whole. */
bool frame_open(struct frame *frame, const u8 *bytes, u32 size)
{
	u32 mtu_code;

	if (size < 2 * HEADER_BYTES || size > MAX_FRAME || size % 4 || !is_frame(bytes))
		return false;
	mtu_code = bytes[1] >> 4 & 7;
	frame->crc = !(bytes[1] & NO_CRC_BIT);
	frame->mtu = 128 << mtu_code;
	frame->pkey = get_unaligned_be16(bytes + 2);
	frame->records = bytes[4];
	frame->dest_qpn = dest_qpn_in(bytes);
	frame->at = bytes + HEADER_BYTES;
	frame->end = bytes + size - (frame->crc ? CRC_BYTES : 0);
	return (bytes[1] & 0xf) == 1 && mtu_code >= 1 && mtu_code <= 5 && frame->records &&
	       (!frame->crc ||
		get_unaligned_le32(frame->end) == ~crc32c(~0U, bytes, size - CRC_BYTES));
}

static bool is_allowed(const struct frame *frame, const struct record *record)
{
	const struct skiff_opcode *row = &skiff_opcodes[record->opcode];
	bool more = record->flags & RECORD_MORE, last = row->flags & SKIFF_LAST;
	u32 end = record->offset + record->length;

	if (!row->header_bytes || (record->flags & RECORD_RESERVED) || row->service == SKIFF_UC)
		return false;
	if (row->service == SKIFF_UD)
		return frame->dest_qpn == SKIFF_GSI_QPN && !more && !record->offset &&
		       end <= frame->mtu;
	if (row->op == SKIFF_OP_ACK)
		return !more && !record->offset && end <= MAX_GAP_BYTES && end % 4 == 0;
	if (!record->length)
		return !more && !record->offset &&
		       ((row->flags & SKIFF_ONLY) == SKIFF_ONLY || is_poll(record));
	if (!(row->parts & SKIFF_PAYLOAD) || record->offset >= frame->mtu || record->offset % 8)
		return false;
	if (end > frame->mtu && !skiff_op_is_message(row->op) && row->op != SKIFF_OP_READ_RESPONSE)
		return false;
	if (more)
		return last && end % 8 == 0 && end % frame->mtu;
	return last || end % 8 == 0;
}

static u32 extension_bytes(u8 opcode)
{
	return max(skiff_opcodes[opcode].header_bytes, SKIFF_BTH_BYTES) - SKIFF_BTH_BYTES;
}

/* Returns false at the frame's end, and at a record that breaks a rule. */
bool frame_read(struct frame *frame, struct record *record)
{
	const u8 *at = frame->at;
	u32 size;

	if (!frame->records || frame->end - at < HEADER_BYTES)
		return false;
	record->opcode = at[0];
	record->psn = get_unaligned_be32(at) & SKIFF_PSN_MASK;
	record->flags = at[4] & 0xf0;
	record->offset = get_unaligned_be16(at + 4) & 0xfff;
	record->length = get_unaligned_be16(at + 6);
	size = HEADER_BYTES + extension_bytes(record->opcode) + ALIGN(record->length, 4);
	if (size > frame->end - at || !is_allowed(frame, record))
		return false;
	record->extensions = at + HEADER_BYTES;
	record->payload = record->extensions + extension_bytes(record->opcode);
	frame->at += size;
	frame->records--;
	return true;
}

/* How many packets end in the record. */
u32 record_packets(const struct frame *frame, const struct record *record)
{
	u32 end = record->offset + record->length;

	if (!(skiff_opcodes[record->opcode].flags & SKIFF_LAST) || (record->flags & RECORD_MORE))
		return end / frame->mtu;
	return max(DIV_ROUND_UP(end, frame->mtu), 1);
}

static void check_zeros(const u8 *at, const u8 *end)
{
	check(at == end || (!*at && !memcmp(at, at + 1, end - at - 1)));
}

/* The driver has sent it. Its packets are counted as those of RoCE are. */
void frame_check_sent(const u8 *bytes, u32 size)
{
	struct record record;
	struct frame frame;

	check(frame_open(&frame, bytes, size));
	while (frame_read(&frame, &record)) {
		const struct skiff_opcode *row = &skiff_opcodes[record.opcode];

		check_zeros(record.payload + record.length, frame.at);
		if (frame.dest_qpn == SKIFF_GSI_QPN)
			continue;
		world.packets[row->op] += record_packets(&frame, &record);
		world.polls += is_poll(&record);
		world.selective_acks += row->op == SKIFF_OP_ACK && record.length;
		world.framed_ops[row->service == SKIFF_XRC] |= 1U << row->op;
	}
	world.frames_without_crc += !frame.crc;
	check_equal(frame.records, 0);
	check_zeros(frame.at, frame.end);
}

/* This and the next two return the frame's size so far. */
u32 frame_begin(u8 *bytes, u32 dest_qpn, u8 mtu_shift)
{
	bytes[0] = FRAME_OPCODE;
	bytes[1] = (mtu_shift - 7) << 4 | 1;
	put_unaligned_be16(SKIFF_DEFAULT_PKEY, bytes + 2);
	put_unaligned_be32(dest_qpn & SKIFF_QPN_MASK, bytes + 4);
	return HEADER_BYTES;
}

u32 frame_add(u8 *bytes, u32 size, const struct record *record)
{
	u32 extensions = extension_bytes(record->opcode), padded = ALIGN(record->length, 4);
	u8 *at = memset(bytes + size, 0, HEADER_BYTES + extensions + padded);

	bytes[4]++;
	put_unaligned_be32((u32)record->opcode << 24 | (record->psn & SKIFF_PSN_MASK), at);
	put_unaligned_be16((record->flags & 0xf0) << 8 | (record->offset & 0xfff), at + 4);
	put_unaligned_be16(record->length, at + 6);
	if (record->extensions)
		memcpy(at + HEADER_BYTES, record->extensions, extensions);
	if (record->payload)
		memcpy(at + HEADER_BYTES + extensions, record->payload, record->length);
	return size + HEADER_BYTES + extensions + padded;
}

u32 frame_end(u8 *bytes, u32 size)
{
	if (bytes[1] & NO_CRC_BIT)
		return size;
	put_unaligned_le32(~crc32c(~0U, bytes, size), bytes + size);
	return size + CRC_BYTES;
}

/* As the peer of @to would. */
void greeting_write(u8 *mad, const struct qp *to, u16 kind, u64 nonce, u32 features, u32 size)
{
	memset(mad, 0, GREETING_BYTES);
	memcpy(mad, (u8[]){ 1, 0x0d, 1, 3 }, 4);
	put_unaligned_be64(nonce, mad + GREETING_NONCE);
	put_unaligned_be16(kind, mad + GREETING_KIND);
	memcpy(mad + GREETING_MAGIC, "skiff", 5);
	put_unaligned_be32(qpn_of(to->peer), mad + GREETING_SOURCE);
	put_unaligned_be32(qpn_of(to), mad + GREETING_DEST);
	put_unaligned_be32(features, mad + GREETING_FEATURES);
	put_unaligned_be32(size, mad + GREETING_SIZE);
}

/* Makes a RoCE packet of it, or a frame that frame_end() has yet to end. Returns the size. */
u32 greeting_wrap(u8 *bytes, const u8 *mad, bool framed)
{
	static const u8 deth[8] = { 0x80, 1, 0, 0, 0, 0, 0, SKIFF_GSI_QPN };
	struct record record = { UD_SEND_ONLY, 0, 0, 0, GREETING_BYTES, deth, mad };

	if (framed)
		return frame_add(bytes, frame_begin(bytes, SKIFF_GSI_QPN, 8), &record);
	memset(bytes, 0, SKIFF_BTH_BYTES);
	put_unaligned_be32(UD_SEND_ONLY << 24 | SKIFF_DEFAULT_PKEY, bytes);
	put_unaligned_be32(SKIFF_GSI_QPN, bytes + 4);
	memcpy(bytes + SKIFF_BTH_BYTES, deth, sizeof(deth));
	memcpy(bytes + MAD_IN_PACKET, mad, GREETING_BYTES);
	return MAD_IN_PACKET + GREETING_BYTES + SKIFF_ICRC_BYTES;
}

/* The MAD in a packet or a frame for QP 1, or NULL. */
u8 *greeting_in(const u8 *bytes, u32 size)
{
	u32 start = is_frame(bytes) ? MAD_IN_FRAME : MAD_IN_PACKET;

	if (size < start + GREETING_BYTES || dest_qpn_in(bytes) != SKIFF_GSI_QPN)
		return NULL;
	return (u8 *)bytes + start;
}
