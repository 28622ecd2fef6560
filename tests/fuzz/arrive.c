// SPDX-License-Identifier: GPL-2.0 OR BSD-2-Clause
/* Seals a datagram's packets and frames with their CRCs, and gives it to the real receiver. */

#include "wire.h"

#define IP_OPTION_BYTES 4

/* Returns the size of the IP and UDP headers. */
static u32 write_headers(u8 *headers, const struct train *train)
{
	u32 ip_bytes = train->ipv6 % 2 ? SKIFF_IPV6_BYTES : SKIFF_IPV4_BYTES;
	struct udphdr *udp;

	random_fill(headers, ip_bytes + IP_OPTION_BYTES + SKIFF_UDP_BYTES);
	headers[ip_bytes - 1] = train->oddity == ODDITY_OTHER_HOST;
	/* Multicast is not simulated. */
	headers[ip_bytes == SKIFF_IPV4_BYTES ? 16 : 24] &= 0x7f;
	headers[1] = train->ipv6 % 2 ? train->ecn << 4 : train->ecn;
	if (ip_bytes == SKIFF_IPV4_BYTES)
		put_unaligned_be16(train->id, headers + 4);
	else if (train->oddity == ODDITY_MAPPED_ADDRESS)
		ipv6_addr_set_v4mapped(1, (struct in6_addr *)(headers + 8));
	udp = (struct udphdr *)(headers + ip_bytes +
				(train->oddity == ODDITY_IP_OPTIONS ? IP_OPTION_BYTES : 0));
	udp->source = htons(IB_ROCE_UDP_ENCAP_VALID_PORT_MIN + train->port);
	udp->check = train->oddity != ODDITY_NO_CHECKSUM;
	return (u8 *)(udp + 1) - headers;
}

/* By the book, over the headers that the packet would have on its own. */
static u32 compute_icrc(const u8 *headers, bool ipv6, u16 id, const u8 *packet, u32 size)
{
	u32 ip_bytes = ipv6 ? SKIFF_IPV6_BYTES : SKIFF_IPV4_BYTES;
	u8 masked[8 + SKIFF_IPV6_BYTES + SKIFF_UDP_BYTES + SKIFF_BTH_BYTES];
	u8 *ip = masked + 8, *udp = ip + ip_bytes, *bth = udp + SKIFF_UDP_BYTES;

	memset(masked, 0xff, sizeof(masked));
	if (ipv6) {
		ip[0] = headers[0] | 0x0f;
		put_unaligned_be16(SKIFF_UDP_BYTES + size, ip + 4);
		ip[6] = headers[6];
		memcpy(ip + 8, headers + 8, 32);
	} else {
		ip[0] = headers[0];
		put_unaligned_be16(ip_bytes + SKIFF_UDP_BYTES + size, ip + 2);
		put_unaligned_be16(id, ip + 4);
		memcpy(ip + 6, headers + 6, 2);
		ip[9] = headers[9];
		memcpy(ip + 12, headers + 12, 8);
	}
	memcpy(udp, headers + ip_bytes, 4);
	put_unaligned_be16(SKIFF_UDP_BYTES + size, udp + 4);
	memcpy(bth, packet, SKIFF_BTH_BYTES);
	bth[4] = 0xff;
	return ~crc32_le(crc32_le(~0U, masked, bth + SKIFF_BTH_BYTES - masked),
			 packet + SKIFF_BTH_BYTES, size - SKIFF_BTH_BYTES - SKIFF_ICRC_BYTES);
}

static void seal(struct datagram *datagram, const struct train *train, const u8 *headers)
{
	bool ipv6 = train->ipv6 % 2;
	bool heard = train->oddity != ODDITY_IP_OPTIONS && train->oddity != ODDITY_OTHER_HOST &&
		     !(ipv6 && train->oddity == ODDITY_MAPPED_ADDRESS);

	for (u32 offset = 0, index = 0; offset < datagram->size; index++) {
		u32 size = min(datagram->segment, datagram->size - offset), bit = 1U << index % 32;
		u16 id = train->id + (train->fixed_ids & bit ? 0 : index);
		u8 *packet = datagram->bytes + offset;
		bool bad = train->bad_crcs & bit;

		if (size < SKIFF_BTH_BYTES + SKIFF_ICRC_BYTES)
			return;
		if (!is_frame(packet)) {
			put_unaligned_le32(compute_icrc(headers, ipv6, id, packet, size) ^
						   (bad ? bit : 0),
					   packet + size - SKIFF_ICRC_BYTES);
			if (heard && !bad)
				expect_packet(offset, size);
		} else {
			frame_end(packet, size - sizeof(u32));
			packet[size - 1 - index % 4] ^= bad;
			if (heard)
				expect_frame(offset, size, train->oddity != ODDITY_NO_CHECKSUM);
		}
		offset += size;
	}
}

void wire_deliver(struct datagram *datagram, const struct train *train)
{
	u8 headers[SKIFF_IPV6_BYTES + IP_OPTION_BYTES + SKIFF_UDP_BYTES] __aligned(4);
	u32 header_bytes = write_headers(headers, train);

	datagram->segment = train->segment ?: datagram->segment;
	datagram_split(datagram, train->head ? train->head - 1 : datagram->size, train->fragment);
	expect_begin(datagram);
	seal(datagram, train, headers);
	world.receiver = expect_arrival;
	datagram_receive(datagram, headers, header_bytes, !(train->ipv6 % 2));
	world.receiver = NULL;
	expect_end();
}
