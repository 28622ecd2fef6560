/* SPDX-License-Identifier: GPL-2.0 OR BSD-2-Clause */
/* Between the packets that a script makes and kernel/link/receive.c. */
#ifndef FUZZ_WIRE_H
#define FUZZ_WIRE_H

#include "stage.h"

/* arrive.c */
void wire_deliver(struct datagram *datagram, const struct train *train);

/* expect.c */
void expect_begin(const struct datagram *datagram);
void expect_packet(u32 offset, u32 size);
void expect_frame(u32 offset, u32 size, bool checksummed);
void expect_arrival(struct skiff_arrival *arrival);
void expect_end(void);

#endif
