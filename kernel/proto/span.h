/* SPDX-License-Identifier: GPL-2.0 OR BSD-2-Clause */
/* A span is a run of consecutive packets of one message: the unit that carriers move. */
#ifndef SKIFF_PROTO_SPAN_H
#define SKIFF_PROTO_SPAN_H

#include "lib/limits.h"
#include "mem/cursor.h"

#define SKIFF_PSN_MASK 0xffffff
#define SKIFF_QPN_MASK 0xffffff
#define SKIFF_MULTICAST_QPN 0xffffff
#define SKIFF_DEFAULT_PKEY 0xffff
#define SKIFF_PKEY_FULL_MEMBER 0x8000
#define SKIFF_GSI_QPN 1
#define SKIFF_GRH_BYTES 40

/* Added to an enum ib_mtu, it gives the log2 of the MTU. */
#define SKIFF_MTU_SHIFT_BASE 7

/* The most gaps that a selective ACK reports. Each takes two counts of 16 bits. */
#define SKIFF_SACK_GAPS 64
#define SKIFF_SACK_BYTES (SKIFF_SACK_GAPS * 4)

/* These are the top three bits of the wire opcode. */
enum skiff_service {
	SKIFF_RC = 0,
	SKIFF_UC = 1,
	SKIFF_UD = 3,
	SKIFF_XRC = 5,
};

#define SKIFF_SERVICE_BIT(service) (1 << (service))

/* The index of a row in skiff_operations. The skiff_op_*() functions below rely on the order. */
enum skiff_op {
	SKIFF_OP_NONE,
	/* Local requests, which send nothing. */
	SKIFF_OP_LOCAL_INV,
	SKIFF_OP_BIND_MW,
	SKIFF_OP_REG_MR,
	/* Messages, which may take many packets and which an ACK completes. */
	SKIFF_OP_SEND,
	SKIFF_OP_WRITE,
	/* Requests of one packet that get a response of their own. max_rd_atomic limits them. */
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

static inline bool skiff_op_is_message(enum skiff_op op)
{
	return op == SKIFF_OP_SEND || op == SKIFF_OP_WRITE;
}

/* Whether a request needs a response of its own, as a READ does, and not just an ACK. */
static inline bool skiff_op_awaits_response(enum skiff_op op)
{
	return op >= SKIFF_OP_READ;
}

static inline bool skiff_op_is_response(enum skiff_op op)
{
	return op >= SKIFF_OP_READ_RESPONSE;
}

enum skiff_span_flags {
	SKIFF_FIRST = 1 << 0, /* it starts its message */
	SKIFF_LAST = 1 << 1, /* it ends its message */
	/* The rest belong to the span's last packet. */
	SKIFF_IMM = 1 << 2,
	SKIFF_INV = 1 << 3,
	SKIFF_SOLICITED = 1 << 4, /* on a READ: it is not the last piece of its request */
	SKIFF_ACK_REQUEST = 1 << 5,
	SKIFF_CUT = 1 << 6, /* the rest of that packet is in another frame */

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

/* What a datagram's receiver learns of the network. */
struct skiff_origin {
	u8 grh[SKIFF_GRH_BYTES];
	u16 vlan_id; /* 0xffff for none */
	bool ipv4;
};

/*
 * The headers and payload of a span. Only the fields that the operation has on the wire are set. A
 * span belongs to the CPU that is handling it, and needs no lock.
 */
struct skiff_span {
	u8 service;
	u8 op;
	u8 flags; /* of enum skiff_span_flags */
	u8 syndrome; /* of a response */
	u16 pkey;
	u16 segment; /* the payload of each packet but the last */
	u32 dest_qpn;
	u32 psn; /* of the first packet */
	u32 packets;
	u32 length; /* of the payload of all its packets */
	union {
		__be32 imm_data;
		u32 invalidate_rkey;
		u32 msn;
		u32 feth; /* what kind of FLUSH or typed atomic it is */
	};
	u32 srqn; /* of an XRC request */
	u32 offset; /* of a span from frames: how much of its first packet it lacks */
	union {
		struct {
			u32 rkey;
			u32 extent; /* of the whole WRITE, READ or FLUSH */
			u64 iova;
			union {
				u64 swap_add;
				u64 original; /* what an atomic has found */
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

/* The flags that packet @index of a span would have as a span of its own. */
static inline u8 skiff_span_packet_flags(const struct skiff_span *span, u32 index)
{
	u8 flags = span->flags;

	if (index + 1 < span->packets)
		flags &= SKIFF_FIRST;
	return index ? flags & ~SKIFF_FIRST : flags;
}

/*
 * A poll asks a skiff peer for an ACK of all that comes before its PSN. It looks like an empty
 * packet from the middle of a SEND, which RoCE cannot have.
 */
static inline bool skiff_span_is_poll(const struct skiff_span *span)
{
	return !span->length && span->op == SKIFF_OP_SEND && !(span->flags & SKIFF_ONLY);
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
