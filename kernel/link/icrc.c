// SPDX-License-Identifier: GPL-2.0 OR BSD-2-Clause
/* Computes the part of the invariant CRC that covers the IP and UDP headers. */

#include <linux/cache.h>
#include <linux/crc32.h>
#include <linux/ip.h>
#include <linux/ipv6.h>
#include <linux/udp.h>

#include "link/icrc.h"

/*
 * The ICRC takes the BTH's variant byte as all ones. Adding this to the CRC just before the BTH has
 * the same effect on a packet in which that byte is zero: it is 0xff run back by four bytes.
 */
#define VARIANT_SHARE 0x0f6a70d9

u32 skiff_icrc_id_shares[2][256] __read_mostly;

/* The CRC of eight bytes of ones, which stand in for InfiniBand's local route header. */
#define AFTER_LRH 0xdebb20e3

void skiff_icrc_init(void)
{
	for (unsigned int byte = 0; byte < 2; byte++) {
		u8 headers[SKIFF_IPV4_BYTES + SKIFF_UDP_BYTES] = {};

		for (unsigned int value = 0; value < 256; value++) {
			headers[offsetof(struct iphdr, id) + byte] = value;
			skiff_icrc_id_shares[byte][value] = crc32_le(0, headers, sizeof(headers));
		}
	}
}

/*
 * Computes the seed for a packet of @packet_bytes with the headers at @ip_and_udp, whose lengths
 * and ID are ignored. RoCEv2 counts the fields that routers may change as all ones.
 */
void skiff_icrc_compute_seed(struct skiff_icrc_seed *seed, const void *ip_and_udp, bool ipv4,
			     u32 packet_bytes)
{
	u32 udp_length = SKIFF_UDP_BYTES + packet_bytes;
	u8 headers[SKIFF_IPV6_BYTES + SKIFF_UDP_BYTES] __aligned(4);
	struct udphdr *udp;

	if (ipv4) {
		struct iphdr *ip = memcpy(headers, ip_and_udp, sizeof(*ip) + sizeof(*udp));

		ip->tos = 0xff;
		ip->tot_len = htons(sizeof(*ip) + udp_length);
		ip->id = 0;
		ip->ttl = 0xff;
		ip->check = (__force __sum16)0xffff;
		udp = (struct udphdr *)(ip + 1);
	} else {
		struct ipv6hdr *ip = memcpy(headers, ip_and_udp, sizeof(*ip) + sizeof(*udp));

		/* After the version, the first word has the traffic class and the flow label. */
		*(__be32 *)ip |= htonl(0x0fffffff);
		ip->payload_len = htons(udp_length);
		ip->hop_limit = 0xff;
		udp = (struct udphdr *)(ip + 1);
	}
	udp->len = htons(udp_length);
	udp->check = (__force __sum16)0xffff;
	seed->crc = crc32_le(AFTER_LRH, headers, (u8 *)(udp + 1) - headers) ^ VARIANT_SHARE;
	seed->packet_bytes = packet_bytes;
}
