// SPDX-License-Identifier: GPL-2.0 OR BSD-2-Clause
/* What breaks the ICRC, which covers a packet's addresses, ports and IPv4 ID. */
#include <arpa/inet.h>
#include <inttypes.h>
#include <unistd.h>

#include "doctor.h"

#define PODMAN_GATEWAY 0x0a580001 /* 10.88.0.1 */
/* Docker's are 172.17.0.1 and, for further networks, the others of 172.16.0.0/12 like it. */
#define DOCKER_GATEWAYS 0xac100001
#define DOCKER_GATEWAYS_MASK 0xfff0ffff

/* One direction of a tracked connection. */
struct tuple {
	char source[INET6_ADDRSTRLEN];
	char destination[INET6_ADDRSTRLEN];
	unsigned int source_port;
	unsigned int port;
};

/* Returns the rest of the line, or NULL if it has no more tuples. */
static const char *read_tuple(const char *line, struct tuple *tuple)
{
	const char *start = line ? strstr(line, " src=") : NULL;

	if (!start || sscanf(start, " src=%45s dst=%45s sport=%u dport=%u", tuple->source,
			     tuple->destination, &tuple->source_port, &tuple->port) != 4)
		return NULL;
	return start + 1;
}

static bool mirrors(const struct tuple *reply, const struct tuple *sent)
{
	return !strcmp(reply->source, sent->destination) && reply->source_port == sent->port &&
	       !strcmp(reply->destination, sent->source) && reply->port == sent->source_port;
}

/* Only root may read the table, and only in the namespace that translates does it show that. */
void check_nat(void)
{
	FILE *table = fopen("/proc/net/nf_conntrack", "re");
	struct tuple sent, reply;
	char line[1024];

	if (!table)
		return;
	while (fgets(line, sizeof(line), table)) {
		if (!strstr(line, " udp ") || !read_tuple(read_tuple(line, &sent), &reply) ||
		    sent.port != ROCE_PORT || mirrors(&reply, &sent))
			continue;
		begin_check("nat", NULL);
		found(VERDICT_WARNING, "nat-translates",
		      text("NAT here turns RoCE from %s to %s into %s to %s, which breaks its ICRC",
			   sent.source, sent.destination, reply.destination, reply.source),
		      "no RoCE can cross NAT;"
		      " route these addresses without it, or put the devices on a VXLAN;"
		      " for a container, use the host's network, a macvlan or an ipvlan");
		break;
	}
	fclose(table);
}

/* In host order, or 0 if the IPv4 default route does not leave by the netdev. */
static uint32_t gateway_of(const char *netdev)
{
	char *lines = read_file("/proc/net/route"), *line, name[32];
	unsigned int gateway, mask;

	while ((line = strsep(&lines, "\n")))
		if (sscanf(line, "%31s %*x %x %*x %*d %*d %*d %x", name, &gateway, &mask) == 3 &&
		    !mask && !strcmp(name, netdev))
			return ntohl(gateway);
	return 0;
}

static bool is_on_container_bridge(const char *netdev)
{
	uint32_t gateway = has_driver(netdev, "veth") ? gateway_of(netdev) : 0;

	return gateway == PODMAN_GATEWAY || (gateway & DOCKER_GATEWAYS_MASK) == DOCKER_GATEWAYS;
}

static bool went_unanswered(const char *device)
{
	return read_counter(device, "retry_exceeded_err") ||
	       (read_counter(device, "sent_pkts") && !read_counter(device, "rcvd_pkts"));
}

/* A container cannot see its host's rules, and is well off while its peers share its bridge. */
void check_container_nat(const struct device *device)
{
	const char *message;

	if (!device->netdev || !is_on_container_bridge(device->netdev))
		return;
	message = text("%s looks like a Docker or Podman network;"
		       " its NAT breaks the ICRC of RoCE to peers outside it",
		       device->netdev);
	begin_check("nat", device);
	if (went_unanswered(device->name))
		found(VERDICT_WARNING, "nat-container",
		      text("a peer has not answered, and %s", message),
		      "run the container with --network host, a macvlan or an ipvlan");
	else
		healthy(message);
}

void check_icrc(const struct device *device)
{
	const char *fix = "take any NAT off the path (Docker's default network has one);"
			  " if the sender has trains on, its NIC may be at fault;"
			  " there, as root: skiffctl set DEVICE trains auto";
	uint64_t before = read_counter(device->name, "drop_bad_icrc"), now;

	if (!before)
		return;
	sleep(1);
	now = read_counter(device->name, "drop_bad_icrc");
	begin_check("icrc", device);
	if (now > before)
		found(VERDICT_WARNING, "icrc-rising",
		      text("drop_bad_icrc rose by %" PRIu64 " in a second;"
			   " packets are being changed on their way here",
			   now - before),
		      fix);
	else if (now > read_counter(device->name, "rcvd_pkts"))
		found(VERDICT_WARNING, "icrc-mostly-bad",
		      text("drop_bad_icrc is %" PRIu64
			   ": most packets were changed on their way here",
			   now),
		      fix);
	else
		healthy(text("drop_bad_icrc is %" PRIu64 ", and not rising;"
			     " NAT, or a sender with trains on, can cause that",
			     now));
}
