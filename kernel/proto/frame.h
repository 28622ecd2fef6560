/* SPDX-License-Identifier: GPL-2.0 OR BSD-2-Clause */
/*
 * The format of native frames, which docs/native.md specifies.
 *
 * A frame is one UDP datagram: a header, records, and a CRC. A record is a stretch of a span, cut
 * wherever the frame is full. PSNs still count packets of the path MTU, so nothing but the framing
 * differs from RoCE, and a connection can change format between any two spans.
 */
#ifndef SKIFF_PROTO_FRAME_H
#define SKIFF_PROTO_FRAME_H

#include "proto/packet.h"

#define SKIFF_FRAME_OPCODE 0xd0
/* It lies where a BTH has its transport version, so any other RoCE device drops a frame unread. */
#define SKIFF_FRAME_VERSION 1

#define SKIFF_FRAME_HEADER_BYTES 8
#define SKIFF_RECORD_HEADER_BYTES 8
#define SKIFF_FRAME_CRC_BYTES 4
#define SKIFF_MIN_FRAME_BYTES 512
#define SKIFF_MAX_FRAME_BYTES 9216
#define SKIFF_MAX_RECORDS 255

/* A packet is cut only at a multiple of this, so that no aligned word is read in two goes. */
#define SKIFF_CUT_UNIT 8

/* Each header is one big-endian word. These are the fields of the frame's. */
#define SKIFF_FRAME_OPCODE_SHIFT 56
#define SKIFF_FRAME_NO_CRC BIT_ULL(55)
#define SKIFF_FRAME_MTU_SHIFT 52
#define SKIFF_FRAME_VERSION_SHIFT 48
#define SKIFF_FRAME_PKEY_SHIFT 32
#define SKIFF_FRAME_COUNT_SHIFT 24
#define SKIFF_FRAME_COUNT_BYTE 4

/* And these are those of a record's, which ends with a length of 16 bits. */
#define SKIFF_RECORD_OPCODE_SHIFT 56
#define SKIFF_RECORD_PSN_SHIFT 32
#define SKIFF_RECORD_SOLICITED BIT_ULL(31)
#define SKIFF_RECORD_ACK_REQUEST BIT_ULL(30)
#define SKIFF_RECORD_MORE BIT_ULL(29) /* it ends within the last packet of its message */
#define SKIFF_RECORD_RESERVED BIT_ULL(28)
#define SKIFF_RECORD_OFFSET_SHIFT 16
#define SKIFF_RECORD_OFFSET_MASK 0xfff

bool skiff_record_join(struct skiff_span *span, const struct skiff_span *record);

/* The header of a frame for @span's connection, with no records yet. */
static inline u64 skiff_frame_header(const struct skiff_span *span, bool crc)
{
	return (u64)SKIFF_FRAME_OPCODE << SKIFF_FRAME_OPCODE_SHIFT |
	       (crc ? 0 : SKIFF_FRAME_NO_CRC) |
	       (u64)(__ffs(span->segment) - SKIFF_MTU_SHIFT_BASE) << SKIFF_FRAME_MTU_SHIFT |
	       (u64)SKIFF_FRAME_VERSION << SKIFF_FRAME_VERSION_SHIFT |
	       (u64)span->pkey << SKIFF_FRAME_PKEY_SHIFT | span->dest_qpn;
}

/* The log2 of the path MTU, whose packets the frame's PSNs count. */
static inline u32 skiff_frame_mtu_shift(u64 header)
{
	return SKIFF_MTU_SHIFT_BASE + (header >> SKIFF_FRAME_MTU_SHIFT & 7);
}

static inline bool skiff_frame_is_valid(u64 header)
{
	return (header >> SKIFF_FRAME_VERSION_SHIFT & 0xf) == SKIFF_FRAME_VERSION &&
	       skiff_frame_mtu_shift(header) >= SKIFF_MTU_SHIFT_BASE + IB_MTU_256 &&
	       skiff_frame_mtu_shift(header) <= SKIFF_MTU_SHIFT_BASE + IB_MTU_4096 &&
	       (u8)(header >> SKIFF_FRAME_COUNT_SHIFT);
}

/* The size of a record's headers. A record has a shorter header in place of the BTH. */
static inline u32 skiff_record_header_bytes(const struct skiff_opcode *row)
{
	return row->header_bytes - SKIFF_BTH_BYTES + SKIFF_RECORD_HEADER_BYTES;
}

/* The header, with no flags, of a record that starts @position bytes after the start of @psn. */
static inline u64 skiff_record_header(u8 opcode, u32 psn, u32 mtu_shift, u32 position, u32 length)
{
	return (u64)opcode << SKIFF_RECORD_OPCODE_SHIFT |
	       (u64)((psn + (position >> mtu_shift)) & SKIFF_PSN_MASK) << SKIFF_RECORD_PSN_SHIFT |
	       (position & ((1U << mtu_shift) - 1)) << SKIFF_RECORD_OFFSET_SHIFT | length;
}

/*
 * The headers of records that all have one length and opcode, each of which goes on where the last
 * has left off. This gets from one to the next for less than skiff_record_header() costs.
 */
struct skiff_record_series {
	u64 header;
	u64 step;
	u64 mtu; /* in the place of the offset */
};

/* The PSN must not wrap within the series. */
static inline struct skiff_record_series skiff_record_series(u8 opcode, u32 psn, u32 mtu_shift,
							     u32 position, u32 length)
{
	return (struct skiff_record_series){
		.header = skiff_record_header(opcode, psn, mtu_shift, position, length),
		.step = skiff_record_header(0, 0, mtu_shift, length, 0),
		.mtu = BIT_ULL(mtu_shift + SKIFF_RECORD_OFFSET_SHIFT),
	};
}

static inline void skiff_record_series_next(struct skiff_record_series *series)
{
	series->header += series->step;
	if (series->header & series->mtu)
		series->header += BIT_ULL(SKIFF_RECORD_PSN_SHIFT) - series->mtu;
}

/* Whether the PSN wraps within @bytes from the start of packet @psn. */
static inline bool skiff_psn_wraps(u32 psn, u32 mtu_shift, u32 bytes)
{
	return (psn & SKIFF_PSN_MASK) + (bytes >> mtu_shift) > SKIFF_PSN_MASK;
}

/*
 * Fills in a span from the headers of a frame and of one of its records, all but its cursor and
 * what skiff_parse_extensions() sets. @row is that of the record's opcode. Returns true if it is a
 * whole message of one packet, as most are. For any other skiff_record_check() must follow.
 */
static __always_inline bool skiff_record_parse(u64 frame, u64 header, struct skiff_opcode row,
					       struct skiff_span *span)
{
	u32 mtu = 1U << skiff_frame_mtu_shift(frame);

	span->service = row.service;
	span->op = row.op;
	span->flags = row.flags | (header & SKIFF_RECORD_SOLICITED ? SKIFF_SOLICITED : 0) |
		      (header & SKIFF_RECORD_ACK_REQUEST ? SKIFF_ACK_REQUEST : 0);
	span->syndrome = SKIFF_ACK;
	span->pkey = frame >> SKIFF_FRAME_PKEY_SHIFT;
	span->segment = mtu;
	span->dest_qpn = frame & SKIFF_QPN_MASK;
	span->psn = header >> SKIFF_RECORD_PSN_SHIFT & SKIFF_PSN_MASK;
	span->packets = 1;
	span->length = (u16)header;
	span->offset = 0;
	/* The test of the length covers the offset and MORE too. */
	return (row.flags & SKIFF_ONLY) == SKIFF_ONLY &&
	       ((u32)header & (SKIFF_RECORD_ACK_REQUEST - 1)) <=
		       (row.parts & SKIFF_PAYLOAD ? mtu : 0);
}

bool skiff_record_check(const struct skiff_opcode *row, u64 header, struct skiff_span *span);

#endif
