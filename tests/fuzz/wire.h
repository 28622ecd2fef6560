/* SPDX-License-Identifier: GPL-2.0 OR BSD-2-Clause */
/* Between the packets that a script makes and kernel/link/receive.c. */
#ifndef FUZZ_WIRE_H
#define FUZZ_WIRE_H

#include "stage.h"

#define MAX_TRAIN_BYTES 65000
#define MAX_FRAGMENTS 256

/* A UDP datagram's payload, how it is cut into packets, and how into pieces of memory. */
struct datagram {
	u8 bytes[MAX_TRAIN_BYTES];
	u32 size;
	u32 segment;
	u32 piece_count;
	u32 piece_ends[1 + MAX_FRAGMENTS];
};

/* arrive.c */
void wire_deliver(struct datagram *datagram, const struct train *train);

/* expect.c */
void expect_begin(const struct datagram *datagram);
void expect_packet(u32 offset, u32 size);
void expect_arrival(struct skiff_arrival *arrival);
void expect_end(void);

#endif
