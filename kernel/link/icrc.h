/* SPDX-License-Identifier: GPL-2.0 OR BSD-2-Clause */
/*
 * The share of the invariant CRC that comes from the IP and UDP headers. The packets of a train
 * differ there only in IPv4 ID and, for the last, in length, so it is computed once for all.
 */
#ifndef SKIFF_LINK_ICRC_H
#define SKIFF_LINK_ICRC_H

#include <linux/types.h>

#define SKIFF_UDP_BYTES 8
#define SKIFF_IPV4_BYTES 20
#define SKIFF_IPV6_BYTES 40

/* The CRC of all that precedes the BTH, in a packet of one length with an IPv4 ID of zero. */
struct skiff_icrc_seed {
	u32 packet_bytes; /* from the BTH on; 0 until it has been computed */
	u32 crc;
};

/* A CRC is linear, so each byte of the ID changes it by an amount of its own. Set at load. */
extern u32 skiff_icrc_id_shares[2][256];

void skiff_icrc_init(void);
void skiff_icrc_compute_seed(struct skiff_icrc_seed *seed, const void *ip_and_udp, bool ipv4,
			     u32 packet_bytes);

/*
 * Where the CRC starts for a packet whose variant byte is zero. IPv6 has an ID of zero. The ICRC is
 * the final CRC's complement.
 */
static inline u32 skiff_icrc_start(const struct skiff_icrc_seed *seed, u16 id)
{
	return seed->crc ^ skiff_icrc_id_shares[0][id >> 8] ^ skiff_icrc_id_shares[1][id & 0xff];
}

#endif
