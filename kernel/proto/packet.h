/* SPDX-License-Identifier: GPL-2.0 OR BSD-2-Clause */
/* Converts between spans and the transport headers of RoCE packets. */
#ifndef SKIFF_PROTO_PACKET_H
#define SKIFF_PROTO_PACKET_H

#include <linux/unaligned.h>

#include "proto/operation.h"

#define SKIFF_BTH_BYTES 12
#define SKIFF_ICRC_BYTES 4
#define SKIFF_MAX_HEADER_BYTES 48 /* an XRC atomic request, rounded up for copying */
#define SKIFF_MAX_PAYLOAD_BYTES 4096

/* The BTH byte that switches may change. The ICRC takes it as all ones. */
#define SKIFF_BTH_VARIANT_BYTE 4
#define SKIFF_BTH_BECN 0x40 /* in that byte, of a CNP */

#define SKIFF_SERVICE_SHIFT 5

/* What a wire opcode means: the service, operation and span flags, and the packet's layout. */
struct skiff_opcode {
	u8 service;
	u8 op;
	u8 flags;
	u8 header_bytes; /* 0 for an opcode that skiff does not have */
	u16 parts;
};

/* skiff_packet_init() derives these from skiff_operations, and they are fixed from then on. */
extern struct skiff_opcode skiff_opcodes[256];
extern u8 skiff_codes[SKIFF_OPS][SKIFF_POSITION_FLAGS + 1]; /* opcodes, less their service */

void skiff_packet_init(void);
void skiff_packet_write(const struct skiff_span *span, u32 index, u8 opcode, u32 payload_bytes,
			u8 *header);
bool skiff_packet_parse(const u8 *header, u32 packet_bytes, struct skiff_span *span);
bool skiff_span_join(struct skiff_span *span, const struct skiff_span *packet);
void __skiff_write_extensions(const struct skiff_span *span, u16 parts, u8 *at);
void __skiff_parse_extensions(const u8 *at, u16 parts, struct skiff_span *span);

static inline void skiff_write_reth(const struct skiff_span *span, u8 *at)
{
	put_unaligned_be64(span->iova, at);
	put_unaligned_be32(span->rkey, at + 8);
	put_unaligned_be32(span->extent, at + 12);
}

static inline void skiff_parse_reth(const u8 *at, struct skiff_span *span)
{
	span->iova = get_unaligned_be64(at);
	span->rkey = get_unaligned_be32(at + 8);
	span->extent = get_unaligned_be32(at + 12);
}

/* Writes the headers that follow the BTH. A record of a native frame has the same ones. */
static inline void skiff_write_extensions(const struct skiff_span *span, u16 parts, u8 *at)
{
	if (parts == (SKIFF_RETH | SKIFF_PAYLOAD))
		skiff_write_reth(span, at);
	else if (parts != SKIFF_PAYLOAD)
		__skiff_write_extensions(span, parts, at);
}

static inline void skiff_parse_extensions(const u8 *at, u16 parts, struct skiff_span *span)
{
	if (parts == (SKIFF_RETH | SKIFF_PAYLOAD))
		skiff_parse_reth(at, span);
	else if (parts != SKIFF_PAYLOAD)
		__skiff_parse_extensions(at, parts, span);
}

static inline u8 skiff_packet_opcode(const struct skiff_span *span, u32 index)
{
	return span->service << SKIFF_SERVICE_SHIFT |
	       skiff_codes[span->op][skiff_span_packet_flags(span, index) & SKIFF_POSITION_FLAGS];
}

/* The size of a span's packet @index, from its BTH to its ICRC, if it carries @payload bytes. */
static inline u32 skiff_packet_bytes(const struct skiff_span *span, u32 index, u32 payload)
{
	return skiff_opcodes[skiff_packet_opcode(span, index)].header_bytes + ALIGN(payload, 4) +
	       SKIFF_ICRC_BYTES;
}

/*
 * A short cut past parsing, for the middle packets of a message. @header is the BTH of the previous
 * packet. If the BTH at @next differs only in having the next PSN, and asks for no ACK, this steps
 * @header on to it and returns true.
 */
static inline bool skiff_packet_step_middle(u8 *header, const u8 *next)
{
	u32 psn = (get_unaligned_be32(header + 8) + 1) & SKIFF_PSN_MASK;

	if (get_unaligned_be64(next) != get_unaligned_be64(header) ||
	    get_unaligned_be32(next + 8) != psn)
		return false;
	put_unaligned_be32(psn, header + 8);
	return true;
}

#endif
