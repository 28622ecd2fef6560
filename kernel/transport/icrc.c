// SPDX-License-Identifier: GPL-2.0 OR BSD-2-Clause
#include <linux/cache.h>
#include <linux/crc32.h>
#include <linux/string.h>
#include <linux/unaligned.h>

#include "transport/icrc.h"

enum {
	IPV4_TOS = 1,
	IPV4_LENGTH = 2,
	IPV4_ID = 4,
	IPV4_TTL = 8,
	IPV4_CHECKSUM = 10,
	IPV6_LENGTH = 4,
	IPV6_HOP_LIMIT = 7,
	UDP_LENGTH = 4,
	UDP_CHECKSUM = 6,
};

u32 skiff_icrc_id_shares[2][256] __read_mostly;

/* The CRC starts with eight bytes of ones, in place of InfiniBand's local route header. */
static u32 after_lrh __read_mostly;

void skiff_icrc_init(void)
{
	const u64 lrh = ~0ULL;

	after_lrh = crc32_le(~0U, (const u8 *)&lrh, sizeof(lrh));
	for (unsigned int byte = 0; byte < 2; byte++) {
		u8 headers[SKIFF_IPV4_BYTES + SKIFF_UDP_BYTES] = {};

		for (unsigned int value = 0; value < 256; value++) {
			headers[IPV4_ID + byte] = value;
			skiff_icrc_id_shares[byte][value] = crc32_le(0, headers, sizeof(headers));
		}
	}
}

/* The fields that routers change count as all ones. */
void skiff_icrc_compute_seed(struct skiff_icrc_seed *seed, const void *ip_and_udp, bool ipv4,
			     u32 packet_bytes)
{
	u32 udp_length = SKIFF_UDP_BYTES + packet_bytes;
	u8 ip[SKIFF_IPV6_BYTES + SKIFF_UDP_BYTES] __aligned(4), *udp;

	if (ipv4) {
		memcpy(ip, ip_and_udp, SKIFF_IPV4_BYTES + SKIFF_UDP_BYTES);
		ip[IPV4_TOS] = 0xff;
		ip[IPV4_TTL] = 0xff;
		put_unaligned_be16(SKIFF_IPV4_BYTES + udp_length, ip + IPV4_LENGTH);
		put_unaligned_be16(0, ip + IPV4_ID);
		put_unaligned_be16(0xffff, ip + IPV4_CHECKSUM);
		udp = ip + SKIFF_IPV4_BYTES;
	} else {
		memcpy(ip, ip_and_udp, SKIFF_IPV6_BYTES + SKIFF_UDP_BYTES);
		/* All but the version: the traffic class and the flow label. */
		put_unaligned_be32(get_unaligned_be32(ip) | 0x0fffffff, ip);
		put_unaligned_be16(udp_length, ip + IPV6_LENGTH);
		ip[IPV6_HOP_LIMIT] = 0xff;
		udp = ip + SKIFF_IPV6_BYTES;
	}
	put_unaligned_be16(udp_length, udp + UDP_LENGTH);
	put_unaligned_be16(0xffff, udp + UDP_CHECKSUM);
	seed->crc = crc32_le(after_lrh, ip, udp + SKIFF_UDP_BYTES - ip);
	seed->packet_bytes = packet_bytes;
}
