// SPDX-License-Identifier: GPL-2.0 OR BSD-2-Clause
/* Makes an Ethernet frame of a captured packet: adds the outer headers, the pad and the ICRC. */
#include <net/ethernet.h>
#include <netinet/ip.h>
#include <netinet/ip6.h>
#include <netinet/udp.h>

#include "capture.h"

#define ROCE_PORT 4791
#define ICRC_BYTES 4
#define CRC32_POLYNOMIAL 0xedb88320
#define BTH_VARIANT_BYTE 4

static uint32_t add_to_crc(uint32_t crc, const void *data, size_t length)
{
	static uint32_t table[256];

	for (uint32_t byte = 0; !table[255]; byte++) {
		uint32_t entry = byte;

		for (int bit = 0; bit < 8; bit++)
			entry = entry >> 1 ^ (entry & 1 ? CRC32_POLYNOMIAL : 0);
		table[byte] = entry;
	}
	for (const uint8_t *at = data; length--; at++)
		crc = crc >> 8 ^ table[(uint8_t)crc ^ *at];
	return crc;
}

/* @length is even. */
static uint32_t add_to_sum(uint32_t sum, const void *data, size_t length)
{
	for (const uint8_t *at = data; length; at += 2, length -= 2)
		sum += at[0] << 8 | at[1];
	return sum;
}

static uint16_t finish_sum(uint32_t sum)
{
	while (sum >> 16)
		sum = (sum & 0xffff) + (sum >> 16);
	return htons(~sum);
}

static bool is_ipv4(const uint8_t *gid)
{
	static const uint8_t prefix[12] = { [10] = 0xff, [11] = 0xff };

	return !memcmp(gid, prefix, sizeof(prefix));
}

/* Most packets were never on an Ethernet, so a unicast address is made up from the GID. */
static void derive_mac(uint8_t *mac, const uint8_t *gid)
{
	memcpy(mac, (uint8_t[]){ 0x02, 0 }, 2);
	memcpy(mac + 2, gid + 12, 4);
	if (gid[0] == 0xff)
		memset(mac, 0x33, 2);
	else if (is_ipv4(gid) && gid[12] >> 4 == 0xe)
		memcpy(mac, (uint8_t[]){ 0x01, 0, 0x5e, gid[13] & 0x7f }, 4);
}

/*
 * These two write the IP header, and return the ICRC so far. That takes the fields which routers
 * may change as all ones.
 */
static uint32_t write_ipv4(uint8_t *at, const struct skiff_capture_record *record,
			   size_t udp_length, uint32_t crc)
{
	struct iphdr ip = {
		.version = 4,
		.ihl = sizeof(ip) / 4,
		.tos = 0xff,
		.tot_len = htons(sizeof(ip) + udp_length),
		.frag_off = htons(IP_DF),
		.ttl = 0xff,
		.protocol = IPPROTO_UDP,
		.check = 0xffff,
	};

	memcpy(&ip.saddr, record->source + 12, sizeof(ip.saddr));
	memcpy(&ip.daddr, record->destination + 12, sizeof(ip.daddr));
	crc = add_to_crc(crc, &ip, sizeof(ip));
	ip.tos = record->traffic_class;
	ip.ttl = record->hop_limit;
	ip.check = 0;
	ip.check = finish_sum(add_to_sum(0, &ip, sizeof(ip)));
	memcpy(at, &ip, sizeof(ip));
	return crc;
}

static uint32_t write_ipv6(uint8_t *at, const struct skiff_capture_record *record,
			   size_t udp_length, uint32_t crc)
{
	struct ip6_hdr ip = {};

	ip.ip6_flow = htonl(0x6fffffff);
	ip.ip6_plen = htons(udp_length);
	ip.ip6_nxt = IPPROTO_UDP;
	ip.ip6_hlim = 0xff;
	memcpy(&ip.ip6_src, record->source, sizeof(ip.ip6_src));
	memcpy(&ip.ip6_dst, record->destination, sizeof(ip.ip6_dst));
	crc = add_to_crc(crc, &ip, sizeof(ip));
	ip.ip6_flow = htonl(6U << 28 | record->traffic_class << 20 | record->flow_label);
	ip.ip6_hlim = record->hop_limit;
	memcpy(at, &ip, sizeof(ip));
	return crc;
}

/* Writes from the BTH on, and returns the end. @crc covers all that comes before. */
static uint8_t *write_transport(uint8_t *bth, const struct packet *packet, uint32_t crc)
{
	uint8_t *at = mempcpy(bth, packet->header, packet->record.header_bytes);
	uint32_t icrc;

	at = mempcpy(at, packet->payload, packet->record.length);
	at = mempcpy(at, "\0\0\0", -packet->record.length & 3);
	bth[BTH_VARIANT_BYTE] = 0xff;
	icrc = htole32(~add_to_crc(crc, bth, at - bth));
	bth[BTH_VARIANT_BYTE] = packet->header[BTH_VARIANT_BYTE];
	return mempcpy(at, &icrc, sizeof(icrc));
}

/* RoCE leaves the UDP checksum zero, but over IPv6 Wireshark takes that for an error. */
static uint16_t ipv6_checksum(const struct skiff_capture_record *record, const uint8_t *udp,
			      size_t length)
{
	uint32_t sum = add_to_sum(IPPROTO_UDP + length, record->source, sizeof(record->source));

	sum = add_to_sum(sum, record->destination, sizeof(record->destination));
	return finish_sum(add_to_sum(sum, udp, length)) ?: 0xffff;
}

/* @packet is whole, and @frame has room for MAX_FRAME_BYTES. Returns the length. */
size_t build_frame(const struct packet *packet, uint8_t *frame)
{
	const struct skiff_capture_record *record = &packet->record;
	bool ipv4 = is_ipv4(record->source);
	size_t udp_length = sizeof(struct udphdr) + record->header_bytes +
			    (record->length + 3) / 4 * 4 + ICRC_BYTES;
	struct ether_header ethernet = { .ether_type = htons(ipv4 ? ETH_P_IP : ETH_P_IPV6) };
	struct udphdr header = {
		.source = record->source_port,
		.dest = htons(ROCE_PORT),
		.len = htons(udp_length),
		.check = 0xffff,
	};
	uint8_t *ip = frame + sizeof(ethernet), *udp, *end;
	/* Eight bytes of ones stand for InfiniBand's local route header. */
	uint32_t crc = add_to_crc(UINT32_MAX, &(uint64_t){ UINT64_MAX }, sizeof(uint64_t));

	derive_mac(ethernet.ether_dhost, record->destination);
	derive_mac(ethernet.ether_shost, record->source);
	memcpy(frame, &ethernet, sizeof(ethernet));
	crc = (ipv4 ? write_ipv4 : write_ipv6)(ip, record, udp_length, crc);
	udp = ip + (ipv4 ? sizeof(struct iphdr) : sizeof(struct ip6_hdr));
	end = write_transport(udp + sizeof(header), packet,
			      add_to_crc(crc, &header, sizeof(header)));
	header.check = 0;
	memcpy(udp, &header, sizeof(header));
	if (!ipv4) {
		header.check = ipv6_checksum(record, udp, udp_length);
		memcpy(udp, &header, sizeof(header));
	}
	return end - frame;
}
