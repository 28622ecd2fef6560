/* SPDX-License-Identifier: GPL-2.0 OR BSD-2-Clause */
/* What the files of skiffctl capture share. */
#ifndef SKIFFCTL_CAPTURE_H
#define SKIFFCTL_CAPTURE_H

#include <rdma/skiff_capture.h>

#include "skiffctl.h"

#define BTH_BYTES 12
#define MAX_HEADER_BYTES 64
#define MAX_PAYLOAD_BYTES 4096
/* With Ethernet, IPv6 and UDP before those, and the ICRC behind. */
#define MAX_FRAME_BYTES (14 + 40 + 8 + MAX_HEADER_BYTES + MAX_PAYLOAD_BYTES + 4)

/* A record of the kernel's, and what follows it. */
struct packet {
	struct skiff_capture_record record;
	uint8_t header[MAX_HEADER_BYTES];
	uint8_t payload[MAX_PAYLOAD_BYTES]; /* the record's part of it starts at its offset */
};

/* capture_join.c */

bool join_parts(struct packet *packet);
uint64_t count_incomplete(void);

/* capture_roce.c */

size_t build_frame(const struct packet *packet, uint8_t *frame);

/* capture_pcapng.c. Times are in nanoseconds since 1970. The caller checks @file for errors. */

void pcapng_begin(FILE *file, const char *device);
void pcapng_add(FILE *file, const uint8_t *frame, size_t length, uint64_t time, bool inbound,
		uint64_t dropped_before);
void pcapng_end(FILE *file, uint64_t time, uint64_t written, uint64_t dropped);

#endif
