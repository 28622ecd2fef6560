/* SPDX-License-Identifier: GPL-2.0 OR BSD-2-Clause */
/* Native frames and greetings as docs/native.md has them, apart from the driver's own code. */
#ifndef SIM_FRAME_H
#define SIM_FRAME_H

#include "sim.h"

#define FRAME_OPCODE 0xd0
#define NO_CRC_BIT 0x80 /* in a frame's second byte */
#define MAX_FRAME 9216
#define UD_SEND_ONLY 0x64
#define SEND_MIDDLE 0x01

enum record_flags {
	RECORD_SOLICITED = 0x80,
	RECORD_ACK_REQUEST = 0x40,
	RECORD_MORE = 0x20,
	RECORD_RESERVED = 0x10,
};

/* Offsets in a greeting's MAD, and in the two datagrams that may carry it. */
enum greeting_layout {
	GREETING_VERSION = 2,
	GREETING_NONCE = 8,
	GREETING_KIND = 16,
	GREETING_MAGIC = 24,
	GREETING_SOURCE = 32,
	GREETING_DEST = 36,
	GREETING_FEATURES = 40,
	GREETING_SIZE = 44,
	GREETING_BYTES = 256,

	MAD_IN_PACKET = 20,
	MAD_IN_FRAME = 24,
	GREETING_DATAGRAM_BYTES = MAD_IN_FRAME + GREETING_BYTES + 4,
};

enum greeting_kind {
	HELLO = 1,
	PROBE,
	ANSWER,
};

struct record {
	u8 opcode;
	u8 flags;
	u32 psn;
	u32 offset;
	u32 length;
	const u8 *extensions;
	const u8 *payload;
};

/* A frame that is being read. */
struct frame {
	bool crc;
	u16 pkey;
	u32 mtu;
	u32 dest_qpn;
	u32 records; /* that have yet to be read */
	const u8 *at;
	const u8 *end;
};

bool frame_open(struct frame *frame, const u8 *bytes, u32 size);
bool frame_read(struct frame *frame, struct record *record);
u32 record_packets(const struct frame *frame, const struct record *record);
void frame_check_sent(const u8 *bytes, u32 size);

u32 frame_begin(u8 *bytes, u32 dest_qpn, u8 mtu_shift);
u32 frame_add(u8 *bytes, u32 size, const struct record *record);
u32 frame_end(u8 *bytes, u32 size);

void greeting_write(u8 *mad, const struct qp *to, u16 kind, u64 nonce, u32 features, u32 size);
u32 greeting_wrap(u8 *bytes, const u8 *mad, bool framed);
u8 *greeting_in(const u8 *bytes, u32 size);

static inline bool is_frame(const u8 *bytes)
{
	return bytes[0] == FRAME_OPCODE;
}

static inline bool is_poll(const struct record *record)
{
	return skiff_opcodes[record->opcode].op == SKIFF_OP_SEND && !record->length &&
	       !(skiff_opcodes[record->opcode].flags & SKIFF_ONLY);
}

#endif
