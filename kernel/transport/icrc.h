/* SPDX-License-Identifier: GPL-2.0 OR BSD-2-Clause */
/*
 * The share of the invariant CRC that comes from the IP and UDP headers. The packets of a train
 * differ there only in IPv4 ID and, for the last, in length, so it is computed once for all.
 */
#ifndef SKIFF_TRANSPORT_ICRC_H
#define SKIFF_TRANSPORT_ICRC_H

#include <linux/types.h>

#define SKIFF_UDP_BYTES 8
#define SKIFF_IPV4_BYTES 20
#define SKIFF_IPV6_BYTES 40

struct skiff_icrc {
	u8 masked[8 + SKIFF_IPV6_BYTES + SKIFF_UDP_BYTES];
	u32 packet_bytes; /* the length that @seed is for */
	u32 seed; /* with an ID of zero */
	bool ipv4;
};

/* A CRC is linear, so each byte of the ID changes it by an amount of its own. Set at load. */
extern u32 skiff_icrc_id_shares[2][256];

void skiff_icrc_init(void);
void skiff_icrc_prepare(struct skiff_icrc *icrc, const void *ip_and_udp, bool ipv4);
void skiff_icrc_set_length(struct skiff_icrc *icrc, u32 packet_bytes);

/* The CRC of all that precedes the BTH. The ICRC is the complement of the CRC at the end. */
static inline u32 skiff_icrc_seed(struct skiff_icrc *icrc, u32 packet_bytes, u16 id)
{
	if (icrc->packet_bytes != packet_bytes)
		skiff_icrc_set_length(icrc, packet_bytes);
	if (!icrc->ipv4)
		return icrc->seed;
	return icrc->seed ^ skiff_icrc_id_shares[0][id >> 8] ^ skiff_icrc_id_shares[1][id & 0xff];
}

#endif
