// SPDX-License-Identifier: GPL-2.0 OR BSD-2-Clause
/* Writes and parses the transport headers of RoCE packets, as the opcode table describes them. */

#include "proto/packet.h"

#define BTH_SOLICITED 0x80
#define BTH_MIGRATED 0x40
#define BTH_PAD_SHIFT 4
#define BTH_VERSION_MASK 0x0f
#define BTH_ACK_REQUEST 0x80000000U
#define CNP_RESERVED_BYTES 16

struct skiff_opcode skiff_opcodes[256] __read_mostly;
u8 skiff_codes[SKIFF_OPS][SKIFF_POSITION_FLAGS + 1] __read_mostly;

static u8 header_bytes(u16 parts)
{
	/* The size of each header, in the order of enum skiff_packet_parts. */
	static const u8 sizes[] = { 4, 8, 4, 16, 28, 4, 8, 4, CNP_RESERVED_BYTES };
	u8 bytes = SKIFF_BTH_BYTES;

	for (unsigned int bit = 0; bit < ARRAY_SIZE(sizes); bit++)
		if (parts & 1 << bit)
			bytes += sizes[bit];
	return bytes;
}

static void add_opcode(enum skiff_service service, enum skiff_op op, u8 flags)
{
	const struct skiff_operation *operation = &skiff_operations[op];
	u8 code = operation->opcodes[flags];
	u16 parts = operation->parts;

	if (!operation->opcodes[flags] || !skiff_service_has(service, op, flags))
		return;
	if (flags & SKIFF_FIRST)
		parts |= operation->first_parts;
	if (flags & SKIFF_LAST)
		parts |= operation->last_parts;
	if (flags & (SKIFF_IMM | SKIFF_INV))
		parts |= SKIFF_IMM_OR_IETH;
	if (service == SKIFF_UD)
		parts |= SKIFF_DETH;
	if (service == SKIFF_XRC && !skiff_op_is_response(op))
		parts |= SKIFF_XRCETH;
	skiff_codes[op][flags] = code;
	skiff_opcodes[service << SKIFF_SERVICE_SHIFT | code] =
		(struct skiff_opcode){ service, op, flags, header_bytes(parts), parts };
}

/* Derives the tables for parsing and for writing from the opcode table. */
void skiff_packet_init(void)
{
	for (unsigned int service = 0; service <= SKIFF_XRC; service++)
		for (unsigned int op = 0; op < SKIFF_OPS; op++)
			for (unsigned int flags = 0; flags <= SKIFF_POSITION_FLAGS; flags++)
				add_opcode(service, op, flags);
}

void __skiff_write_extensions(const struct skiff_span *span, u16 parts, u8 *at)
{
	if (unlikely(parts & SKIFF_XRCETH)) {
		put_unaligned_be32(span->srqn, at);
		at += 4;
	}
	if (parts & SKIFF_DETH) {
		put_unaligned_be32(span->qkey, at);
		put_unaligned_be32(span->src_qpn, at + 4);
		at += 8;
	}
	if (parts & SKIFF_FETH) {
		put_unaligned_be32(span->feth, at);
		at += 4;
	}
	if (parts & (SKIFF_RETH | SKIFF_ATOMIC_ETH)) {
		skiff_write_reth(span, at);
		/* An AtomicETH starts as a RETH does, with its operands in place of the length. */
		if (parts & SKIFF_ATOMIC_ETH) {
			put_unaligned_be64(span->swap_add, at + 12);
			put_unaligned_be64(span->compare, at + 20);
			return;
		}
		at += 16;
	}
	if (parts & SKIFF_AETH) {
		put_unaligned_be32((u32)span->syndrome << 24 | (span->msn & SKIFF_PSN_MASK), at);
		if (parts & SKIFF_ATOMIC_ACK_ETH)
			put_unaligned_be64(span->original, at + 4);
	} else if (parts & SKIFF_IMM_OR_IETH) {
		if (span->flags & SKIFF_INV)
			put_unaligned_be32(span->invalidate_rkey, at);
		else
			memcpy(at, &span->imm_data, 4);
	} else if (parts & SKIFF_CNP_PADDING) {
		memset(at, 0, CNP_RESERVED_BYTES);
		/* Hardware NICs send CNPs with the BTH's MigReq bit clear. */
		at[1 - SKIFF_BTH_BYTES] &= ~BTH_MIGRATED;
	}
}

/* Writes the headers of packet @index of a span. */
void skiff_packet_write(const struct skiff_span *span, u32 index, u8 opcode, u32 payload_bytes,
			u8 *header)
{
	u16 parts = skiff_opcodes[opcode].parts;
	u8 flags = skiff_span_packet_flags(span, index);

	header[0] = opcode;
	header[1] = (flags & SKIFF_SOLICITED ? BTH_SOLICITED : 0) | BTH_MIGRATED |
		    (-payload_bytes & 3) << BTH_PAD_SHIFT;
	put_unaligned_be16(span->pkey, header + 2);
	put_unaligned_be32(span->dest_qpn, header + 4);
	put_unaligned_be32((flags & SKIFF_ACK_REQUEST ? BTH_ACK_REQUEST : 0) |
				   ((span->psn + index) & SKIFF_PSN_MASK),
			   header + 8);
	skiff_write_extensions(span, parts, header + SKIFF_BTH_BYTES);
}

void __skiff_parse_extensions(const u8 *at, u16 parts, struct skiff_span *span)
{
	if (unlikely(parts & SKIFF_XRCETH)) {
		span->srqn = get_unaligned_be32(at) & SKIFF_QPN_MASK;
		at += 4;
	}
	if (parts & SKIFF_DETH) {
		span->qkey = get_unaligned_be32(at);
		span->src_qpn = get_unaligned_be32(at + 4) & SKIFF_QPN_MASK;
		at += 8;
	}
	if (parts & SKIFF_FETH) {
		span->feth = get_unaligned_be32(at);
		at += 4;
	}
	if (parts & (SKIFF_RETH | SKIFF_ATOMIC_ETH)) {
		skiff_parse_reth(at, span);
		if (parts & SKIFF_ATOMIC_ETH) {
			span->swap_add = get_unaligned_be64(at + 12);
			span->compare = get_unaligned_be64(at + 20);
			return;
		}
		at += 16;
	}
	if (parts & SKIFF_AETH) {
		span->syndrome = at[0];
		span->msn = get_unaligned_be32(at) & SKIFF_PSN_MASK;
		if (parts & SKIFF_ATOMIC_ACK_ETH)
			span->original = get_unaligned_be64(at + 4);
	} else if (parts & SKIFF_IMM_OR_IETH) {
		if (span->flags & SKIFF_INV)
			span->invalidate_rkey = get_unaligned_be32(at);
		else
			memcpy(&span->imm_data, at, 4);
	}
}

/*
 * Fills in a span of one packet, all but its cursor. Returns false if the packet is malformed.
 * @packet_bytes runs from the BTH to the ICRC, inclusive. @header must hold as many bytes as
 * skiff_opcodes gives for its opcode.
 */
bool skiff_packet_parse(const u8 *header, u32 packet_bytes, struct skiff_span *span)
{
	const struct skiff_opcode *row = &skiff_opcodes[header[0]];
	u32 pad = header[1] >> BTH_PAD_SHIFT & 3;
	u32 psn_word = get_unaligned_be32(header + 8);
	/* If the packet is too short this wraps, and is refused as too long. */
	u32 length = packet_bytes - row->header_bytes - pad - SKIFF_ICRC_BYTES;

	if (!row->header_bytes || (header[1] & BTH_VERSION_MASK) || packet_bytes % 4 ||
	    length > (row->parts & SKIFF_PAYLOAD ? SKIFF_MAX_PAYLOAD_BYTES : 0))
		return false;

	span->service = row->service;
	span->op = row->op;
	span->flags = row->flags | (header[1] & BTH_SOLICITED ? SKIFF_SOLICITED : 0) |
		      (psn_word & BTH_ACK_REQUEST ? SKIFF_ACK_REQUEST : 0);
	span->syndrome = SKIFF_ACK;
	span->pkey = get_unaligned_be16(header + 2);
	span->segment = length;
	span->dest_qpn = get_unaligned_be32(header + 4) & SKIFF_QPN_MASK;
	span->psn = psn_word & SKIFF_PSN_MASK;
	span->packets = 1;
	span->length = length;
	skiff_parse_extensions(header + SKIFF_BTH_BYTES, row->parts, span);
	return true;
}

/* Appends a parsed packet to a span if it continues it. The caller extends the cursor. */
bool skiff_span_join(struct skiff_span *span, const struct skiff_span *packet)
{
	if ((span->flags & SKIFF_LAST) || (packet->flags & SKIFF_FIRST) || packet->op != span->op ||
	    packet->service != span->service || packet->dest_qpn != span->dest_qpn ||
	    packet->pkey != span->pkey || packet->syndrome != span->syndrome ||
	    packet->psn != ((span->psn + span->packets) & SKIFF_PSN_MASK))
		return false;
	if (packet->flags & SKIFF_LAST ? packet->length > span->segment :
					 packet->length != span->segment)
		return false;

	span->packets++;
	span->length += packet->length;
	/* If any of its packets asks for an ACK, the span as a whole does. */
	span->flags = (span->flags & (SKIFF_FIRST | SKIFF_ACK_REQUEST)) | packet->flags;
	/* A last packet may have immediate data, a key to invalidate or an MSN, in one place. */
	if (packet->flags & SKIFF_LAST)
		span->imm_data = packet->imm_data;
	return true;
}
