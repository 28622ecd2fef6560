// SPDX-License-Identifier: GPL-2.0 OR BSD-2-Clause
#include <linux/cache.h>
#include <linux/kernel.h>
#include <linux/string.h>
#include <linux/unaligned.h>

#include "transport/packet.h"

/* What follows the BTH, in wire order. */
enum {
	XRCETH = 1 << 0,
	DETH = 1 << 1,
	FETH = 1 << 2,
	RETH = 1 << 3,
	ATOMIC_ETH = 1 << 4,
	AETH = 1 << 5,
	ATOMIC_ACK_ETH = 1 << 6,
	IMM_OR_IETH = 1 << 7,
	PAYLOAD = 1 << 8,
};

enum {
	BTH_SOLICITED = 0x80,
	BTH_MIGRATED = 0x40,
	BTH_PAD_SHIFT = 4,
	BTH_VERSION_MASK = 0x0f,
};

#define BTH_ACK_REQUEST 0x80000000U
#define CNP_OPCODE 0x81
#define TYPED_ATOMIC_OPCODE 0xc0 /* the first that is left to manufacturers */
#define CNP_RESERVED_BYTES 16

enum {
	RC = SKIFF_SERVICE_BIT(SKIFF_RC) | SKIFF_SERVICE_BIT(SKIFF_XRC),
	UC = SKIFF_SERVICE_BIT(SKIFF_UC),
	UD = SKIFF_SERVICE_BIT(SKIFF_UD),
};

/* By the low five bits of the opcode. A datagram has a DETH too, and an XRC request an XRCETH. */
static const struct {
	u8 services;
	u8 op;
	u8 flags;
	u16 parts;
} protocol[] = {
	[0x00] = { RC | UC, SKIFF_OP_SEND, SKIFF_FIRST, PAYLOAD },
	[0x01] = { RC | UC, SKIFF_OP_SEND, 0, PAYLOAD },
	[0x02] = { RC | UC, SKIFF_OP_SEND, SKIFF_LAST, PAYLOAD },
	[0x03] = { RC | UC, SKIFF_OP_SEND, SKIFF_LAST | SKIFF_IMM, IMM_OR_IETH | PAYLOAD },
	[0x04] = { RC | UC | UD, SKIFF_OP_SEND, SKIFF_ONLY, PAYLOAD },
	[0x05] = { RC | UC | UD, SKIFF_OP_SEND, SKIFF_ONLY | SKIFF_IMM, IMM_OR_IETH | PAYLOAD },
	[0x06] = { RC | UC, SKIFF_OP_WRITE, SKIFF_FIRST, RETH | PAYLOAD },
	[0x07] = { RC | UC, SKIFF_OP_WRITE, 0, PAYLOAD },
	[0x08] = { RC | UC, SKIFF_OP_WRITE, SKIFF_LAST, PAYLOAD },
	[0x09] = { RC | UC, SKIFF_OP_WRITE, SKIFF_LAST | SKIFF_IMM, IMM_OR_IETH | PAYLOAD },
	[0x0a] = { RC | UC, SKIFF_OP_WRITE, SKIFF_ONLY, RETH | PAYLOAD },
	[0x0b] = { RC | UC, SKIFF_OP_WRITE, SKIFF_ONLY | SKIFF_IMM, RETH | IMM_OR_IETH | PAYLOAD },
	[0x0c] = { RC, SKIFF_OP_READ, SKIFF_ONLY, RETH },
	[0x0d] = { RC, SKIFF_OP_READ_RESPONSE, SKIFF_FIRST, AETH | PAYLOAD },
	[0x0e] = { RC, SKIFF_OP_READ_RESPONSE, 0, PAYLOAD },
	[0x0f] = { RC, SKIFF_OP_READ_RESPONSE, SKIFF_LAST, AETH | PAYLOAD },
	[0x10] = { RC, SKIFF_OP_READ_RESPONSE, SKIFF_ONLY, AETH | PAYLOAD },
	[0x11] = { RC, SKIFF_OP_ACK, SKIFF_ONLY, AETH },
	[0x12] = { RC, SKIFF_OP_ATOMIC_ACK, SKIFF_ONLY, AETH | ATOMIC_ACK_ETH },
	[0x13] = { RC, SKIFF_OP_COMPARE_SWAP, SKIFF_ONLY, ATOMIC_ETH },
	[0x14] = { RC, SKIFF_OP_FETCH_ADD, SKIFF_ONLY, ATOMIC_ETH },
	[0x16] = { RC, SKIFF_OP_SEND, SKIFF_LAST | SKIFF_INV, IMM_OR_IETH | PAYLOAD },
	[0x17] = { RC, SKIFF_OP_SEND, SKIFF_ONLY | SKIFF_INV, IMM_OR_IETH | PAYLOAD },
	[0x1c] = { RC, SKIFF_OP_FLUSH, SKIFF_ONLY, FETH | RETH },
	[0x1d] = { RC, SKIFF_OP_ATOMIC_WRITE, SKIFF_ONLY, RETH | PAYLOAD },
};

struct skiff_opcode skiff_opcodes[256] __read_mostly;
u8 skiff_codes[SKIFF_OPS][SKIFF_POSITION_FLAGS + 1] __read_mostly;

static u8 header_bytes(u16 parts)
{
	/* In the order of the bits. */
	static const u8 sizes[] = { 4, 8, 4, 16, 28, 4, 8, 4 };
	u8 bytes = SKIFF_BTH_BYTES;

	for (unsigned int bit = 0; bit < ARRAY_SIZE(sizes); bit++)
		if (parts & 1 << bit)
			bytes += sizes[bit];
	return bytes;
}

/* Derives the tables for reading and for writing from the protocol's. */
void skiff_packet_init(void)
{
	for (unsigned int opcode = 0; opcode < ARRAY_SIZE(skiff_opcodes); opcode++) {
		unsigned int service = opcode >> SKIFF_SERVICE_SHIFT,
			     code = opcode % (1 << SKIFF_SERVICE_SHIFT);
		struct skiff_opcode *row = &skiff_opcodes[opcode];

		if (code >= ARRAY_SIZE(protocol) ||
		    !(protocol[code].services & SKIFF_SERVICE_BIT(service)))
			continue;
		row->service = service;
		row->op = protocol[code].op;
		row->flags = protocol[code].flags;
		row->parts = protocol[code].parts | (service == SKIFF_UD ? DETH : 0);
		if (service == SKIFF_XRC && !skiff_op_is_response(row->op))
			row->parts |= XRCETH;
		row->header_bytes = header_bytes(row->parts);
		skiff_codes[row->op][row->flags] = code;
	}

	/* It has a range of opcodes to itself, and only a reliable QP has a window to cut. */
	skiff_opcodes[CNP_OPCODE] = (struct skiff_opcode){
		.service = SKIFF_RC,
		.op = SKIFF_OP_CNP,
		.flags = SKIFF_ONLY,
		.header_bytes = SKIFF_BTH_BYTES + CNP_RESERVED_BYTES,
	};
	skiff_codes[SKIFF_OP_CNP][SKIFF_ONLY] = CNP_OPCODE;
	skiff_opcodes[TYPED_ATOMIC_OPCODE] = (struct skiff_opcode){
		.service = SKIFF_RC,
		.op = SKIFF_OP_TYPED_ATOMIC,
		.flags = SKIFF_ONLY,
		.parts = FETH | RETH | PAYLOAD,
		.header_bytes = header_bytes(FETH | RETH),
	};
	skiff_codes[SKIFF_OP_TYPED_ATOMIC][SKIFF_ONLY] = TYPED_ATOMIC_OPCODE;
}

static void write_reth(const struct skiff_span *span, u8 *at)
{
	put_unaligned_be64(span->iova, at);
	put_unaligned_be32(span->rkey, at + 8);
	put_unaligned_be32(span->extent, at + 12);
}

static noinline void write_extensions(const struct skiff_span *span, u16 parts, u8 *at)
{
	if (unlikely(parts & XRCETH)) {
		put_unaligned_be32(span->srqn, at);
		at += 4;
	}
	if (parts & DETH) {
		put_unaligned_be32(span->qkey, at);
		put_unaligned_be32(span->src_qpn, at + 4);
		at += 8;
	}
	if (parts & FETH) {
		if (span->op == SKIFF_OP_FLUSH)
			put_unaligned_be32(span->flush, at);
		else
			memcpy(at, &span->typed, 4);
		at += 4;
	}
	if (parts & (RETH | ATOMIC_ETH)) {
		write_reth(span, at);
		/* It starts as a RETH does. */
		if (parts & ATOMIC_ETH) {
			put_unaligned_be64(span->swap_add, at + 12);
			put_unaligned_be64(span->compare, at + 20);
			return;
		}
		at += 16;
	}
	if (parts & AETH) {
		put_unaligned_be32((u32)span->syndrome << 24 | (span->msn & SKIFF_PSN_MASK), at);
		if (parts & ATOMIC_ACK_ETH)
			put_unaligned_be64(span->original, at + 4);
	} else if (parts & IMM_OR_IETH) {
		if (span->flags & SKIFF_INV)
			put_unaligned_be32(span->invalidate_rkey, at);
		else
			memcpy(at, &span->imm_data, 4);
	} else if (!parts) {
		memset(at, 0, CNP_RESERVED_BYTES);
		/* A card's CNP has MigReq clear. */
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
	if (parts == (RETH | PAYLOAD))
		write_reth(span, header + SKIFF_BTH_BYTES);
	else if (parts != PAYLOAD)
		write_extensions(span, parts, header + SKIFF_BTH_BYTES);
}

static void parse_reth(const u8 *at, struct skiff_span *span)
{
	span->iova = get_unaligned_be64(at);
	span->rkey = get_unaligned_be32(at + 8);
	span->extent = get_unaligned_be32(at + 12);
}

static noinline void parse_extensions(const u8 *at, u16 parts, struct skiff_span *span)
{
	if (unlikely(parts & XRCETH)) {
		span->srqn = get_unaligned_be32(at) & SKIFF_QPN_MASK;
		at += 4;
	}
	if (parts & DETH) {
		span->qkey = get_unaligned_be32(at);
		span->src_qpn = get_unaligned_be32(at + 4) & SKIFF_QPN_MASK;
		at += 8;
	}
	if (parts & FETH) {
		if (span->op == SKIFF_OP_FLUSH)
			span->flush = get_unaligned_be32(at);
		else
			memcpy(&span->typed, at, 4);
		at += 4;
	}
	if (parts & (RETH | ATOMIC_ETH)) {
		parse_reth(at, span);
		if (parts & ATOMIC_ETH) {
			span->swap_add = get_unaligned_be64(at + 12);
			span->compare = get_unaligned_be64(at + 20);
			return;
		}
		at += 16;
	}
	if (parts & AETH) {
		span->syndrome = at[0];
		span->msn = get_unaligned_be32(at) & SKIFF_PSN_MASK;
		if (parts & ATOMIC_ACK_ETH)
			span->original = get_unaligned_be64(at + 4);
	} else if (parts & IMM_OR_IETH) {
		if (span->flags & SKIFF_INV)
			span->invalidate_rkey = get_unaligned_be32(at);
		else
			memcpy(&span->imm_data, at, 4);
	}
}

/*
 * Makes a span of one packet, all but its cursor, unless the packet is malformed. @packet_bytes
 * runs from the BTH to the ICRC, inclusive. @header holds as many bytes as the opcode's row says.
 */
bool skiff_packet_parse(const u8 *header, u32 packet_bytes, struct skiff_span *span)
{
	const struct skiff_opcode *row = &skiff_opcodes[header[0]];
	u32 pad = header[1] >> BTH_PAD_SHIFT & 3;
	u32 psn_word = get_unaligned_be32(header + 8);
	/* If the packet is too short this wraps, and is refused as too long. */
	u32 length = packet_bytes - row->header_bytes - pad - SKIFF_ICRC_BYTES;

	if (!row->header_bytes || (header[1] & BTH_VERSION_MASK) || packet_bytes % 4 ||
	    length > (row->parts & PAYLOAD ? SKIFF_MAX_PAYLOAD_BYTES : 0))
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
	if (row->parts == (RETH | PAYLOAD))
		parse_reth(header + SKIFF_BTH_BYTES, span);
	else if (row->parts != PAYLOAD)
		parse_extensions(header + SKIFF_BTH_BYTES, row->parts, span);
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
	/* An ACK that was asked for in the middle comes at the end. */
	span->flags = (span->flags & (SKIFF_FIRST | SKIFF_ACK_REQUEST)) | packet->flags;
	if (packet->flags & (SKIFF_IMM | SKIFF_INV))
		span->imm_data = packet->imm_data;
	return true;
}
