// SPDX-License-Identifier: GPL-2.0 OR BSD-2-Clause
/*
 * A peer that sends trains without pause gets neither the only CPU nor ever more memory. It is a
 * UDP socket at the near side's address, over IPv6, where the ICRC does not depend on an IP ID.
 */
#include <endian.h>
#include <netinet/ip6.h>
#include <netinet/udp.h>
#include <stdio.h>
#include <unistd.h>

#include "support.h"

#define ROCE_PORT 4791
#define SOURCE_PORT 49999
#define TRAIN_PACKETS 64
#define WARMING_TRAINS 100
#define TRAINS 600
/* Keeping 32 bytes for each packet would take more. */
#define SPARE_BYTES MIB
#define READ_BYTES (4 * MIB)

enum {
	SEND_ONLY = 4,
	WRITE_ONLY = 10,
	READ_REQUEST = 12
};

struct packet {
	uint8_t opcode, flags;
	uint16_t pkey;
	uint32_t qpn, psn;
	uint32_t address[2];
	uint32_t rkey, length;
	uint32_t icrc;
};

struct flood {
	struct end *target;
	struct slice memory;
	int socket;
	/* The PSN that the target expects at first, and the number of packets since. */
	uint32_t psn, sent;
	/* Of the headers that go before each packet. */
	uint32_t crc;
};

static uint32_t add_to_crc(uint32_t crc, const void *bytes, size_t size)
{
	for (size_t i = 0; i < size; i++) {
		crc ^= ((const uint8_t *)bytes)[i];
		for (int bit = 0; bit < 8; bit++)
			crc = crc >> 1 ^ (crc & 1) * 0xedb88320;
	}
	return crc;
}

/* What a router may change counts as ones. */
static uint32_t crc_of_headers(void)
{
	uint16_t length = htobe16(sizeof(struct udphdr) + sizeof(struct packet));
	struct udphdr udp = { .source = htobe16(SOURCE_PORT),
			      .dest = htobe16(ROCE_PORT),
			      .len = length,
			      .check = 0xffff };
	struct ip6_hdr ip = { .ip6_flow = htobe32(0x6fffffff),
			      .ip6_plen = length,
			      .ip6_nxt = IPPROTO_UDP,
			      .ip6_hlim = 0xff };
	uint32_t crc = add_to_crc(~0U, &(uint64_t){ UINT64_MAX }, sizeof(uint64_t));

	memcpy(&ip.ip6_src, &near.gid, sizeof(ip.ip6_src));
	memcpy(&ip.ip6_dst, &far.gid, sizeof(ip.ip6_dst));
	return add_to_crc(add_to_crc(crc, &ip, sizeof(ip)), &udp, sizeof(udp));
}

static struct packet sealed(const struct flood *flood, uint8_t opcode, uint32_t psn,
			    uint32_t length)
{
	uint64_t address = address_of(flood->memory);
	struct packet packet = {
		.opcode = opcode,
		.pkey = 0xffff,
		.qpn = htobe32(0xff000000 | flood->target->qp->qp_num),
		.psn = htobe32(BIT(31) | (psn & 0xffffff)),
		.address = { htobe32(address >> 32), htobe32(address) },
		.rkey = htobe32(flood->memory.buffer->mr->rkey),
		.length = htobe32(length),
	};

	packet.icrc = htole32(~add_to_crc(flood->crc, &packet, offsetof(struct packet, icrc)));
	packet.qpn = htobe32(flood->target->qp->qp_num);
	return packet;
}

static int open_socket(void)
{
	struct sockaddr_in6 address = { .sin6_family = AF_INET6,
					.sin6_port = htobe16(SOURCE_PORT) };
	int file = socket(AF_INET6, SOCK_DGRAM, 0), segment = sizeof(struct packet);

	CHECK(!over_ipv4());
	memcpy(&address.sin6_addr, &near.gid, sizeof(address.sin6_addr));
	CHECK_OK(bind(file, (void *)&address, sizeof(address)));
	memcpy(&address.sin6_addr, &far.gid, sizeof(address.sin6_addr));
	address.sin6_port = htobe16(ROCE_PORT);
	CHECK_OK(connect(file, (void *)&address, sizeof(address)));
	CHECK_OK(setsockopt(file, SOL_UDP, UDP_SEGMENT, &segment, sizeof(segment)));
	return file;
}

static void send_trains(struct flood *flood, struct packet (*next)(const struct flood *), int count)
{
	struct packet train[TRAIN_PACKETS];

	while (count--) {
		for (int i = 0; i < TRAIN_PACKETS; i++, flood->sent++)
			train[i] = next(flood);
		CHECK_EQUAL(send(flood->socket, train, sizeof(train), 0), sizeof(train));
	}
}

/* The far device's counter @name must account for the packets. */
static void withstand(struct packet (*next)(const struct flood *), const char *name)
{
	struct end *bystander = pair(IBV_QPT_RC), *deaf = pair(IBV_QPT_RC);
	struct flood flood = { .target = deaf->peer,
			       .memory = memory(&far, READ_BYTES),
			       .socket = open_socket(),
			       .psn = deaf->setup.psn,
			       .crc = crc_of_headers() };
	int64_t counted = counter(&far, name), held;
	struct witness *witness;

	move_to(deaf, IBV_QPS_RESET);
	witness = call_witness();
	send_trains(&flood, next, WARMING_TRAINS);
	held = kernel_memory();
	send_trains(&flood, next, TRAINS);
	held = kernel_memory() - held;
	exchange(bystander, IBV_WR_SEND, 8);
	dismiss_witness(witness);

	printf("# the kernel's memory grew by %ld KiB\n", (long)held / KIB);
	CHECK_RANGE(held, INT64_MIN, SPARE_BYTES);
	/* The stack's queues may overflow. */
	CHECK_RANGE(counter(&far, name) - counted, flood.sent / 4, INT64_MAX);
	expect_state(flood.target, IBV_QPS_RTS);
	CHECK_OK(close(flood.socket));
}

static struct packet empty_write(const struct flood *flood)
{
	return sealed(flood, WRITE_ONLY, flood->psn + flood->sent, 0);
}

static struct packet same_read(const struct flood *flood)
{
	return sealed(flood, READ_REQUEST, flood->psn, READ_BYTES);
}

static struct packet unexpected_send(const struct flood *flood)
{
	return sealed(flood, SEND_ONLY, flood->psn, 0);
}

static struct packet early_write(const struct flood *flood)
{
	return sealed(flood, WRITE_ONLY, flood->psn + 1 + flood->sent, 0);
}

static struct packet noise(const struct flood *flood)
{
	struct packet packet = empty_write(flood);
	unsigned int seed = flood->sent;

	/* Half are spoilt only after their first header, and so get as far as the ICRC. */
	for (size_t i = flood->sent % 2 * offsetof(struct packet, address); i < sizeof(packet); i++)
		((uint8_t *)&packet)[i] = rand_r(&seed);
	return packet;
}

static void valid(void)
{
	withstand(empty_write, "rcvd_pkts");
}

static void duplicate_reads(void)
{
	withstand(same_read, "duplicate_request");
}

static void without_receives(void)
{
	withstand(unexpected_send, "rcvd_pkts");
}

static void out_of_sequence(void)
{
	withstand(early_write, "out_of_seq_request");
}

static void garbage(void)
{
	withstand(noise, "drop_bad_icrc");
}

static const struct test_case cases[] = {
	CASE(valid, CLASSIC),
	CASE(duplicate_reads, CLASSIC),
	CASE(without_receives, CLASSIC),
	CASE(out_of_sequence, CLASSIC),
	CASE(garbage, CLASSIC),
};

TOPIC(flood, cases)
