/* SPDX-License-Identifier: GPL-2.0 OR BSD-2-Clause */
/*
 * A fuzzer's input is a script: a row of steps of one size, the first of which is the set-up.
 *
 * Whatever chance would not get right is given as a difference from what is right, so that zero
 * passes the checks. A key's low byte picks a region and its other bytes spoil the region's key;
 * the address that goes with it counts from the region's start.
 */
#ifndef FUZZ_INPUT_H
#define FUZZ_INPUT_H

#include "frame.h"

#define MAX_SCRIPT_STEPS 48
#define SMALL_REGION_BYTES 512
#define OPEN_REGION_BYTES 8192
#define LARGE_REGION_BYTES (3 * SKIFF_SPAN_BYTES)

/* Each end has its own. */
enum region_role {
	REGION_OPEN,
	REGION_READ_ONLY,
	REGION_WINDOW_1,
	REGION_WINDOW_2,
	REGION_FAST,
	REGION_FOREIGN, /* of another PD */
	REGION_GONE,
	REGION_PAGED,
	REGION_ROLES,
};

enum step_kind {
	STEP_SEND,
	STEP_RECV,
	STEP_WAIT,
	STEP_CHANGE,
	/* The next is for the fuzzer of rings, and the rest for that of packets. */
	STEP_INDEX,
	STEP_PACKET,
	STEP_GREETING,
	STEP_KINDS,
};

enum change {
	CHANGE_DRAIN,
	CHANGE_RESUME,
	CHANGE_FAIL,
	CHANGE_RECONNECT,
	CHANGE_DEREGISTER,
	CHANGE_LINK,
	CHANGE_ACCESS,
	CHANGE_EVICT,
	CHANGE_MAPPING,
	CHANGE_FRAMES,
	CHANGE_INTEGRITY,
	CHANGE_ROUTE,
	CHANGES,
};

enum setup_options {
	SETUP_DIRECT = 1 << 0,
	SETUP_SEVERED = 1 << 1, /* the ends do not hear each other */
	SETUP_LARGE = 1 << 2, /* REGION_OPEN is */
	SETUP_SIGNAL_ALL = 1 << 3,
	SETUP_NOT_READY = 1 << 4, /* the second end starts in RTR */
	SETUP_LOSSY = 1 << 5,
	SETUP_SHORT_OF_MEMORY = 1 << 6,
	SETUP_CONTENDED = 1 << 7, /* typed atomics lose races */
};

enum setup_formats {
	FORMATS_FRAMES = 1 << 0, /* both ends offer them */
	FORMATS_NO_CRC = 1 << 1,
	FORMATS_AGREED = 1 << 2, /* they have greeted each other before the first step */
};

struct setup {
	u32 psn;
	u16 budget; /* 0 for the module's */
	u8 options;
	u8 service; /* RC, UC, UD, XRC */
	u8 mtu_shift; /* above 256 bytes */
	u8 depth_shift;
	u8 max_rd_atomic;
	u8 retries;
	u8 seed;
	u8 extras;
	u8 formats;
	u8 route_mtu; /* in steps of 40 bytes above 560 */
};

/* How the packets that have been lined up arrive. */
struct train {
	u32 bad_crcs; /* a bit for each packet or frame, as is the next */
	u32 fixed_ids;
	u16 segment; /* 0 for the first packet's size */
	u16 head; /* bytes before the first fragment; 0 for all */
	u16 fragment;
	u16 id;
	u8 port;
	u8 ipv6;
	u8 ecn;
	u8 oddity;
};

enum oddity {
	ODDITY_IP_OPTIONS = 1,
	ODDITY_MAPPED_ADDRESS,
	ODDITY_OTHER_HOST,
	ODDITY_NO_CHECKSUM,
};

enum packet_options {
	PACKET_FULL = 1 << 0, /* it carries one MTU */
	PACKET_WAITS = 1 << 1, /* for the next to join its train */
};

enum framing_options {
	FRAMING_ON = 1 << 0,
	FRAMING_NO_CRC = 1 << 1,
	FRAMING_SHARED = 1 << 2, /* the record joins the frame before it, if that waits */
};

/* Makes a record of a packet. Each repeat goes on where the one before has left off. */
struct framing {
	u8 difference[8]; /* of the frame's header */
	u16 offset;
	u8 padding; /* of the frame, in words */
	u8 flags; /* of the record, on top of those that the BTH has */
	u8 options;
};

/* The header's service, padding, P_Key, QPN, PSN, Q_Key and SRQ number are differences too. */
struct packet_step {
	u8 header[SKIFF_MAX_HEADER_BYTES];
	u8 payload[RENDEZVOUS_HEADER_BYTES]; /* its start; the rest is noise */
	u16 length;
	u8 options;
	u8 repeats; /* with the following PSNs */
	u8 cut; /* bytes missing from its end */
	struct framing framing;
	struct train train;
};

/* A hello comes as RoCE and the others in frames, unless it is to be the @other_way. */
struct greeting_step {
	u8 kind;
	u8 features;
	u16 size;
	u8 other_way;
	u8 flaw; /* a difference in the datagram's byte @flaw_at */
	u8 flaw_at;
	struct train train;
};

struct index_step {
	u32 change;
	u8 receive;
};

struct step {
	u8 kind;
	u8 side;
	u8 no_kick;
	union {
		struct setup setup;
		union send_entry send;
		union recv_entry recv;
		u16 wait_us;
		u8 change;
		struct index_step index;
		struct packet_step packet;
		struct greeting_step greeting;
	};
};

#endif
