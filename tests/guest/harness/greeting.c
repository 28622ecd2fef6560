// SPDX-License-Identifier: GPL-2.0 OR BSD-2-Clause
/*
 * Has two skiff ends agree on native frames before their first request.
 *
 * Left alone they greet each other only once they have traffic, and most cases are over by then.
 * Traffic to warm them up would move PSNs and leave completions. So a UDP socket sends the far end
 * the probe that the near end would have sent, and the two devices do the rest. docs/native.md has
 * the format.
 */
#include <endian.h>
#include <fcntl.h>
#include <limits.h>
#include <netinet/in.h>
#include <sched.h>
#include <stdio.h>
#include <unistd.h>

#include "harness.h"

#define ROCE_PORT 4791
#define CRC32C_POLYNOMIAL 0x82f63b78
#define ALL_FEATURES 3
#define PROBE_BYTES 512
/* The answer to the socket's probe, the far end's probe, and the answer to the near end's own. */
#define GREETINGS_FOR_NEAR 3

struct probe {
	uint64_t frame_header;
	uint64_t record_header;
	uint32_t qkey, sending_qpn;

	uint8_t base_version, class, class_version, method;
	uint32_t status;
	uint64_t nonce;
	uint16_t kind, reserved[3];
	char magic[8];
	uint32_t source_qpn, dest_qpn, features, frame_bytes;

	uint8_t padding[PROBE_BYTES - 76];
	uint32_t crc;
};

_Static_assert(sizeof(struct probe) == PROBE_BYTES, "a probe has no holes");

static const char *near_namespace;

void greet_from(const char *namespace)
{
	near_namespace = namespace;
}

static uint32_t crc32c(const void *bytes, size_t size)
{
	uint32_t crc = ~0U;

	for (const uint8_t *byte = bytes; size--; byte++) {
		crc ^= *byte;
		for (int bit = 0; bit < CHAR_BIT; bit++)
			crc = crc >> 1 ^ (crc & 1 ? CRC32C_POLYNOMIAL : 0);
	}
	return ~crc;
}

static struct probe probe_from(const struct end *end)
{
	struct probe probe = {
		/* One record for QP 1, at a path MTU of 256: a UD SEND Only of 256 bytes. */
		.frame_header = htobe64(0xd011ffff01000001),
		.record_header = htobe64(0x6400000000000100),
		.qkey = htobe32(0x80010000),
		.sending_qpn = htobe32(1),
		.base_version = 1,
		.class = 0x0d,
		.class_version = 1,
		.method = 3,
		.kind = htobe16(2),
		.magic = "skiff",
		.source_qpn = htobe32(end->qp->qp_num),
		.dest_qpn = htobe32(end->peer->qp->qp_num),
		/* What a probe claims can only take features away. */
		.features = htobe32(ALL_FEATURES),
		.frame_bytes = htobe32(PROBE_BYTES),
	};

	probe.crc = htole32(crc32c(&probe, offsetof(struct probe, crc)));
	return probe;
}

static int open_near_socket(void)
{
	struct sockaddr_in6 source = { .sin6_family = AF_INET6 };
	int home = open("/proc/thread-self/ns/net", O_RDONLY), there, udp;
	char path[PATH_MAX];

	snprintf(path, sizeof(path), "/run/netns/%s", near_namespace);
	there = open(path, O_RDONLY);
	CHECK_OK(setns(there, CLONE_NEWNET));
	udp = socket(AF_INET6, SOCK_DGRAM | SOCK_CLOEXEC, 0);
	CHECK_OK(setns(home, CLONE_NEWNET));
	close(there);
	close(home);

	/* The GID of an IPv4 address is the mapped address that such a socket takes. */
	memcpy(&source.sin6_addr, &near.gid, sizeof(near.gid));
	CHECK_OK(bind(udp, (struct sockaddr *)&source, sizeof(source)));
	return udp;
}

static void send_probe(const struct end *end)
{
	struct sockaddr_in6 target = { .sin6_family = AF_INET6, .sin6_port = htons(ROCE_PORT) };
	struct probe probe = probe_from(end);
	int udp = open_near_socket();

	memcpy(&target.sin6_addr, &far.gid, sizeof(far.gid));
	CHECK_EQUAL(sendto(udp, &probe, sizeof(probe), 0, (void *)&target, sizeof(target)),
		    sizeof(probe));
	close(udp);
}

/* An end probes back only the first time, so one that is reset alone changes over by itself. */
static bool needs_greeting(const struct end *end)
{
	const struct end *peer = end->peer;
	enum ibv_qp_state state;

	if (!near_namespace || !peer || peer->peer != end || peer->greeted ||
	    end->setup.type == IBV_QPT_UC || end->setup.type == IBV_QPT_UD)
		return false;
	if (!(end->side == &near && peer->side == &far) &&
	    !(end->side == &far && peer->side == &near))
		return false;
	state = query(peer).qp_state;
	return state == IBV_QPS_RTR || state == IBV_QPS_RTS;
}

void modify_to_rtr(struct end *end, struct ibv_qp_attr *attr, int mask)
{
	/* A peer that has requests waiting may start the greeting itself, once it is heard. */
	int64_t before = needs_greeting(end) ? counter(&near, "rcvd_greetings") : -1;

	CHECK_OK(ibv_modify_qp(end->qp, attr, mask));
	if (before < 0)
		return;
	send_probe(end->side == &near ? end : end->peer);
	WAIT_UNTIL(counter(&near, "rcvd_greetings") >= before + GREETINGS_FOR_NEAR);
	end->greeted = true;
	end->peer->greeted = true;
}
