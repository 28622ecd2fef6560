/* SPDX-License-Identifier: GPL-2.0 OR BSD-2-Clause */
/* A span is a run of consecutive packets of one message: the unit that carriers move. */
#ifndef SKIFF_TRANSPORT_SPAN_H
#define SKIFF_TRANSPORT_SPAN_H

#include "mem/cursor.h"

#define SKIFF_PSN_MASK 0xffffff
#define SKIFF_QPN_MASK 0xffffff
#define SKIFF_MULTICAST_QPN 0xffffff
#define SKIFF_DEFAULT_PKEY 0xffff
#define SKIFF_GRH_BYTES 40

/* The most payload that the transport puts in a span, and asks for in one READ request. */
#define SKIFF_SPAN_BYTES (64 * 1024)

/* These are the top three bits of the wire opcode. */
enum skiff_service {
	SKIFF_RC = 0,
	SKIFF_UC = 1,
	SKIFF_UD = 3,
	SKIFF_XRC = 5,
};

#define SKIFF_SERVICE_BIT(service) (1 << (service))

enum skiff_op {
	SKIFF_OP_NONE,
	SKIFF_OP_SEND,
	SKIFF_OP_WRITE,
	/* Requests that get a response of their own. */
	SKIFF_OP_READ,
	SKIFF_OP_COMPARE_SWAP,
	SKIFF_OP_FETCH_ADD,
	SKIFF_OP_FLUSH,
	SKIFF_OP_ATOMIC_WRITE,
	SKIFF_OP_TYPED_ATOMIC,
	/* Responses. */
	SKIFF_OP_READ_RESPONSE,
	SKIFF_OP_ATOMIC_ACK,
	SKIFF_OP_ACK,
	SKIFF_OP_CNP,
	SKIFF_OPS,
};

static inline bool skiff_op_is_response(enum skiff_op op)
{
	return op >= SKIFF_OP_READ_RESPONSE;
}

/* Of a request: an ACK does not complete it. */
static inline bool skiff_op_awaits_response(enum skiff_op op)
{
	return op >= SKIFF_OP_READ;
}

static inline bool skiff_op_is_atomic(enum skiff_op op)
{
	return op == SKIFF_OP_COMPARE_SWAP || op == SKIFF_OP_FETCH_ADD;
}

enum skiff_span_flags {
	SKIFF_FIRST = 1 << 0, /* it starts its message */
	SKIFF_LAST = 1 << 1, /* it ends its message */
	/* The rest belong to the span's last packet. */
	SKIFF_IMM = 1 << 2,
	SKIFF_INV = 1 << 3,
	SKIFF_SOLICITED = 1 << 4, /* on a READ: it is not the last piece of its request */
	SKIFF_ACK_REQUEST = 1 << 5,

	SKIFF_ONLY = SKIFF_FIRST | SKIFF_LAST,
};

/* The AETH syndrome. */
enum skiff_syndrome {
	SKIFF_SYNDROME_KIND = 0xe0,
	SKIFF_SYNDROME_VALUE = 0x1f,

	SKIFF_ACK = 0x1f, /* with the credit count that means "not counted" */
	SKIFF_RNR_NAK = 0x20,
	SKIFF_NAK_SEQUENCE = 0x60,
	SKIFF_NAK_INVALID_REQUEST = 0x61,
	SKIFF_NAK_ACCESS = 0x62,
	SKIFF_NAK_OPERATION = 0x63,
};

/* The FETH: placement types in the low four bits, and then the selectivity. */
enum skiff_flush_bits {
	SKIFF_FLUSH_GLOBAL = 0x01,
	SKIFF_FLUSH_PERSISTENT = 0x02,
	SKIFF_FLUSH_WHOLE_REGION = 0x10,
};

/* It is on the wire as it is here, in the place of a FETH. */
struct skiff_typed {
	u8 op;
	u8 type;
	u8 flags;
	u8 reserved;
};

/* What a datagram's receiver learns of the network. */
struct skiff_origin {
	u8 grh[SKIFF_GRH_BYTES];
	u16 vlan_id; /* 0xffff for none */
	bool ipv4;
};

/* Only the fields that the operation has on the wire are set. */
struct skiff_span {
	u8 service;
	u8 op;
	u8 flags;
	u8 syndrome;
	u16 pkey;
	u16 segment; /* the payload of each packet but the last */
	u32 dest_qpn;
	u32 psn;
	u32 packets;
	u32 length;
	union {
		__be32 imm_data;
		u32 invalidate_rkey;
		u32 msn;
		u32 flush;
		struct skiff_typed typed;
	};
	u32 srqn; /* of an XRC request */
	union {
		struct {
			u32 rkey;
			u32 extent; /* of the whole WRITE, READ or FLUSH */
			u64 iova;
			union {
				u64 swap_add;
				u64 original;
			};
			u64 compare;
		};
		struct {
			u32 qkey;
			u32 src_qpn;
			u32 ah; /* when sending */
			const struct skiff_origin *origin; /* when receiving */
		};
	};
	struct skiff_cursor payload;
};

/* How far @psn lies after @base, either way round the 24-bit circle. */
static inline s32 skiff_psn_distance(u32 psn, u32 base)
{
	return (s32)((psn - base) << 8) >> 8;
}

static inline u8 skiff_span_packet_flags(const struct skiff_span *span, u32 index)
{
	u8 flags = span->flags;

	if (index + 1 < span->packets)
		flags &= SKIFF_FIRST;
	return index ? flags & ~SKIFF_FIRST : flags;
}

/* Drops the first @packets of a span that has more. */
static inline void skiff_span_skip(struct skiff_span *span, u32 packets)
{
	u32 bytes = packets * span->segment;

	skiff_cursor_skip(&span->payload, bytes);
	span->psn += packets;
	span->packets -= packets;
	span->length -= bytes;
	span->flags &= ~SKIFF_FIRST;
}

#endif
