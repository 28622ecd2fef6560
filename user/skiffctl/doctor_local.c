// SPDX-License-Identifier: GPL-2.0 OR BSD-2-Clause
/*
 * Whether two NICs of one host can resolve each other. The RDMA core asks by ARP on the GID's own
 * netdev, for the direct carrier too, and Linux ignores a question from one of its own addresses.
 */
#include <errno.h>
#include <ifaddrs.h>
#include <net/if.h>
#include <netinet/in.h>

#include "doctor.h"

#define STRICT_RP_FILTER 1

static uint32_t ipv4_of(const struct sockaddr *address)
{
	return ((const struct sockaddr_in *)address)->sin_addr.s_addr;
}

static bool is_ipv4_on(const struct ifaddrs *address, const char *netdev)
{
	/* It may have a label, such as eth0:1. */
	size_t length = strcspn(address->ifa_name, ":");

	return address->ifa_addr && address->ifa_addr->sa_family == AF_INET &&
	       !strncmp(address->ifa_name, netdev, length) && !netdev[length];
}

static bool share_subnet(const struct ifaddrs *addresses, const char *netdev, const char *other)
{
	for (const struct ifaddrs *a = addresses; a; a = a->ifa_next) {
		if (!is_ipv4_on(a, netdev))
			continue;
		for (const struct ifaddrs *b = addresses; b; b = b->ifa_next)
			if (is_ipv4_on(b, other) && ipv4_of(a->ifa_addr) != ipv4_of(b->ifa_addr) &&
			    !((ipv4_of(a->ifa_addr) ^ ipv4_of(b->ifa_addr)) &
			      ipv4_of(a->ifa_netmask)))
				return true;
	}
	return false;
}

/* To a VRF, the addresses outside it are not local. */
static bool may_suffer(const char *netdev)
{
	return netdev &&
	       (flags_of(netdev) & (IFF_RUNNING | IFF_NOARP | IFF_LOOPBACK)) == IFF_RUNNING &&
	       !is_in_vrf(netdev);
}

/* For both settings that matter here, Linux takes the greater of the netdev's and that of all. */
static int setting_of(const char *netdev, const char *name)
{
	int own = atoi(read_file(text("/proc/sys/net/ipv4/conf/%s/%s", netdev, name)) ?: "0");
	int all = atoi(read_file(text("/proc/sys/net/ipv4/conf/all/%s", name)) ?: "0");

	return own > all ? own : all;
}

/* The settings that the netdev lacks, as words for sysctl. Slashes allow a dot in its name. */
static const char *lacking_settings(const char *netdev)
{
	const char *folder = quoted(text("net/ipv4/conf/%s", netdev)), *words = "";

	if (!setting_of(netdev, "accept_local"))
		words = text(" %s/accept_local=1", folder);
	if (setting_of(netdev, "rp_filter") == STRICT_RP_FILTER)
		words = text("%s %s/rp_filter=2", words, folder);
	return words;
}

/* NICs in different subnets are seldom meant to talk to each other, and are left alone. */
void check_local_peers(const struct device *device, const struct device *devices, size_t count)
{
	struct ifaddrs *addresses;
	const char *lacking;

	if (!may_suffer(device->netdev) || !exists("/proc/sys/net/ipv4/conf/all"))
		return;
	lacking = lacking_settings(device->netdev);
	if (!*lacking)
		return;
	if (getifaddrs(&addresses))
		fail(EXIT_FAILURE, "cannot list the addresses: %s", strerror(errno));
	for (const struct device *other = devices; other < devices + count; other++) {
		if (other == device || !may_suffer(other->netdev) ||
		    !share_subnet(addresses, other->netdev, device->netdev))
			continue;
		begin_check("local-peers", device);
		found(VERDICT_WARNING, "local-peer-ignored",
		      text("%s cannot connect to it over IPv4, though other hosts can;"
			   " %s ignores ARP from %s, a netdev of the same host",
			   other->name, device->netdev, other->netdev),
		      text("as root: sysctl%s%s", lacking, lacking_settings(other->netdev)));
		break;
	}
	freeifaddrs(addresses);
}
