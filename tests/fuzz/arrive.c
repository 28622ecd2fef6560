// SPDX-License-Identifier: GPL-2.0 OR BSD-2-Clause
/* Seals a datagram's packets with ICRCs, and gives it to the real receiver as an skb. */

#include <sanitizer/asan_interface.h>
#include <stdlib.h>

#include "crc/crc.h"
#include "link/receive.h"
#include "link/icrc.h"
#include "wire.h"

#define IP_OPTION_BYTES 4

static struct skiff_address address = { .nic = &device.nic };

/* Tables and no instrumentation, because most of a run would otherwise be spent here. */
__attribute__((no_sanitize("address", "undefined", "coverage"))) static u32
table_crc(u32 crc, const u8 *data, size_t length)
{
	static u32 tables[4][256];

	if (!tables[3][255]) {
		for (u32 i = 0; i < 4 * 256; i++) {
			u8 bytes[4] = { i % 256 };

			tables[i / 256][i % 256] = crc32_le(0, bytes, 1 + i / 256);
		}
	}
	for (; length >= 4; length -= 4, data += 4) {
		crc ^= data[0] | data[1] << 8 | data[2] << 16 | (u32)data[3] << 24;
		crc = tables[3][crc & 0xff] ^ tables[2][crc >> 8 & 0xff] ^
		      tables[1][crc >> 16 & 0xff] ^ tables[0][crc >> 24];
	}
	while (length--)
		crc = tables[0][(crc ^ *data++) & 0xff] ^ crc >> 8;
	return crc;
}

u32 skiff_crc_update(struct skiff_crc *section, u32 crc, const void *data, size_t length)
{
	check(!__asan_region_is_poisoned((void *)data, length));
	return table_crc(crc, data, length);
}

struct skiff_address *skiff_address_of_arrival(u64 net_cookie, int ifindex,
					       const struct in6_addr *gid)
{
	return gid->s6_addr[15] ? NULL : &address;
}

struct skiff_address *skiff_address_of_netdev(u64 net_cookie, int ifindex)
{
	return NULL;
}

/* Returns the size of the IP and UDP headers. */
static u32 write_headers(u8 *headers, const struct train *train)
{
	u32 ip_bytes = train->ipv6 % 2 ? SKIFF_IPV6_BYTES : SKIFF_IPV4_BYTES;

	random_fill(headers, ip_bytes + IP_OPTION_BYTES + SKIFF_UDP_BYTES);
	headers[ip_bytes - 1] = train->oddity == ODDITY_OTHER_HOST;
	/* Multicast is not simulated. */
	headers[ip_bytes == SKIFF_IPV4_BYTES ? 16 : 24] &= 0x7f;
	headers[1] = train->ipv6 % 2 ? train->ecn << 4 : train->ecn;
	if (ip_bytes == SKIFF_IPV4_BYTES)
		put_unaligned_be16(train->id, headers + 4);
	else if (train->oddity == ODDITY_MAPPED_ADDRESS)
		ipv6_addr_set_v4mapped(1, (struct in6_addr *)(headers + 8));
	return ip_bytes + (train->oddity == ODDITY_IP_OPTIONS ? IP_OPTION_BYTES : 0) +
	       SKIFF_UDP_BYTES;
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
	return ~table_crc(table_crc(~0U, masked, bth + SKIFF_BTH_BYTES - masked),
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
		u32 icrc;

		if (size < SKIFF_BTH_BYTES + SKIFF_ICRC_BYTES)
			return;
		icrc = htole32(compute_icrc(headers, ipv6, id, packet, size) ^
			       (train->bad_icrcs & bit));
		memcpy(packet + size - SKIFF_ICRC_BYTES, &icrc, sizeof(icrc));
		if (heard && !(train->bad_icrcs & bit))
			expect_packet(offset, size);
		offset += size;
	}
}

static void split_into_pieces(struct datagram *datagram, const struct train *train)
{
	u32 end = train->head ? min(train->head - 1, datagram->size) : datagram->size;

	datagram->piece_count = 0;
	while (end < datagram->size && datagram->piece_count < MAX_FRAGMENTS) {
		datagram->piece_ends[datagram->piece_count++] = end;
		end += train->fragment ?: datagram->size;
	}
	datagram->piece_ends[datagram->piece_count++] = datagram->size;
}

/* Each piece is an allocation of its own, so that ASan sees a step past it. */
static void fill_pieces(const struct datagram *datagram, struct skb_piece *pieces,
			const u8 *headers, u32 header_bytes)
{
	for (u32 i = 0, start = 0; i < datagram->piece_count; start = datagram->piece_ends[i++]) {
		u32 length = datagram->piece_ends[i] - start, before = i ? 0 : header_bytes;

		pieces[i].bytes = malloc(before + length);
		pieces[i].end = SKIFF_UDP_BYTES + datagram->piece_ends[i];
		pieces[i].size = before + length;
		check(pieces[i].bytes);
		memcpy(pieces[i].bytes, headers, before);
		memcpy(pieces[i].bytes + before, datagram->bytes + start, length);
	}
}

void wire_deliver(struct datagram *datagram, const struct train *train)
{
	static struct skb_piece pieces[1 + MAX_FRAGMENTS];
	u8 headers[SKIFF_IPV6_BYTES + IP_OPTION_BYTES + SKIFF_UDP_BYTES] __aligned(4);
	u32 header_bytes = write_headers(headers, train);
	struct sk_buff skb = { .len = SKIFF_UDP_BYTES + datagram->size, .pieces = pieces };

	datagram->segment = train->segment ?: datagram->segment;
	if (datagram->segment < datagram->size)
		skb.gso_size = datagram->segment;
	split_into_pieces(datagram, train);
	expect_begin(datagram);
	seal(datagram, train, headers);
	fill_pieces(datagram, pieces, headers, header_bytes);
	skb.data = pieces->bytes + header_bytes - SKIFF_UDP_BYTES;

	skiff_receive(&(struct net){}, &skb, !(train->ipv6 % 2));
	check_equal(skb.consumed, 1);
	expect_end();
	for (u32 i = 0; i < datagram->piece_count; i++)
		free(pieces[i].bytes);
}

__attribute__((constructor)) static void start_receiver(void)
{
	skiff_icrc_init();
	check(!skiff_receive_init(expect_arrival));
}
