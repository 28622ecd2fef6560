// SPDX-License-Identifier: GPL-2.0 OR BSD-2-Clause
/* A device's port, GIDs and MTU, held against this network namespace's netdevs. */
#include <arpa/inet.h>
#include <errno.h>
#include <ifaddrs.h>
#include <linux/ethtool.h>
#include <linux/sockios.h>
#include <net/if.h>
#include <net/if_arp.h>
#include <sys/ioctl.h>
#include <unistd.h>

#include "doctor.h"

#define MAX_GIDS 256
/* What the RDMA core keeps of a netdev's MTU for the longest headers. */
#define HEADER_BYTES 96
#define SMALLEST_PATH_MTU 256
#define LARGEST_PATH_MTU 4096

struct gid {
	int index;
	struct in6_addr address;
	const char *netdev;
	bool here; /* that netdev has the address, in this namespace */
};

struct gids {
	struct gid entries[MAX_GIDS];
	int count;
};

static const char *port_file(const struct device *device, const char *name)
{
	return read_file(text("/sys/class/infiniband/%s/ports/1/%s", device->name, name));
}

static bool is_gid(const struct sockaddr *address, const struct in6_addr *gid)
{
	const struct sockaddr_in6 *ipv6 = (const void *)address;
	const struct sockaddr_in *ipv4 = (const void *)address;

	if (address->sa_family == AF_INET6)
		return IN6_ARE_ADDR_EQUAL(&ipv6->sin6_addr, gid);
	return address->sa_family == AF_INET && IN6_IS_ADDR_V4MAPPED(gid) &&
	       ipv4->sin_addr.s_addr == gid->s6_addr32[3];
}

static bool is_here(const struct gid *gid, const struct ifaddrs *addresses)
{
	for (; addresses; addresses = addresses->ifa_next) {
		/* An IPv4 address may have a label, such as eth0:1. */
		size_t length = strcspn(addresses->ifa_name, ":");

		if (addresses->ifa_addr && is_gid(addresses->ifa_addr, &gid->address) &&
		    !strncmp(addresses->ifa_name, gid->netdev, length) && !gid->netdev[length])
			return true;
	}
	return false;
}

static void read_gids(const struct device *device, struct gids *gids)
{
	struct ifaddrs *addresses;

	if (getifaddrs(&addresses))
		fail(EXIT_FAILURE, "cannot list the addresses: %s", strerror(errno));
	gids->count = 0;
	for (int index = 0; index < MAX_GIDS; index++) {
		struct gid *gid = &gids->entries[gids->count];

		gid->index = index;
		gid->netdev = port_file(device, text("gid_attrs/ndevs/%d", index));
		if (!gid->netdev ||
		    inet_pton(AF_INET6, port_file(device, text("gids/%d", index)) ?: "",
			      &gid->address) != 1)
			continue;
		gid->here = is_here(gid, addresses);
		gids->count++;
	}
	freeifaddrs(addresses);
}

/* Whether the device keeps the UDP port open in this namespace. */
bool has_address_here(const struct device *device)
{
	struct gids gids;

	if (device->netdev)
		return true;
	read_gids(device, &gids);
	for (int i = 0; i < gids.count; i++)
		if (gids.entries[i].here)
			return true;
	return false;
}

static const char *address_of(const struct gid *gid)
{
	char address[INET6_ADDRSTRLEN];

	if (IN6_IS_ADDR_V4MAPPED(&gid->address))
		inet_ntop(AF_INET, &gid->address.s6_addr32[3], address, sizeof(address));
	else
		inet_ntop(AF_INET6, &gid->address, address, sizeof(address));
	return text("%s", address);
}

static bool ask_netdev(const char *netdev, unsigned long request, struct ifreq *answer)
{
	int fd = socket(AF_INET, SOCK_DGRAM | SOCK_CLOEXEC, 0);
	bool answered;

	snprintf(answer->ifr_name, sizeof(answer->ifr_name), "%s", netdev);
	answered = !ioctl(fd, request, answer);
	close(fd);
	return answered;
}

bool has_driver(const char *netdev, const char *driver)
{
	struct ethtool_drvinfo info = { .cmd = ETHTOOL_GDRVINFO };
	struct ifreq request = { .ifr_data = (void *)&info };

	return ask_netdev(netdev, SIOCETHTOOL, &request) && !strcmp(info.driver, driver);
}

const char *find_tunnel(void)
{
	struct if_nameindex *netdevs = must_have(if_nameindex());
	const char *tunnel = NULL;

	for (struct if_nameindex *netdev = netdevs; netdev->if_name && !tunnel; netdev++) {
		struct ifreq answer = {};

		if (ask_netdev(netdev->if_name, SIOCGIFHWADDR, &answer) &&
		    answer.ifr_hwaddr.sa_family == ARPHRD_NONE)
			tunnel = text("%s", netdev->if_name);
	}
	if_freenameindex(netdevs);
	return tunnel;
}

int flags_of(const char *netdev)
{
	struct ifreq answer = {};

	return ask_netdev(netdev, SIOCGIFFLAGS, &answer) ? answer.ifr_flags : 0;
}

static int mtu_of(const char *netdev)
{
	struct ifreq answer = {};

	return ask_netdev(netdev, SIOCGIFMTU, &answer) ? answer.ifr_mtu : 0;
}

static bool check_port(const struct device *device, const char *state)
{
	const char *name = device->netdev ?: "its netdev";
	const char *word = device->netdev ? quoted(device->netdev) : "NETDEV";

	if (strstr(state, "ACTIVE")) {
		healthy(text("it is active, on %s",
			     device->netdev ?: "a netdev of another network namespace"));
		return true;
	}
	if (device->held_down)
		skipped("a fault holds it down");
	else if (strstr(port_file(device, "phys_state") ?: "", "Disabled"))
		found(VERDICT_ERROR, "port-down", text("%s is down", name),
		      text("as root: ip link set dev %s up", word));
	else
		found(VERDICT_ERROR, "port-no-carrier", text("%s has no carrier", name),
		      "plug in its cable, or set the other end of its link up");
	return false;
}

/* The one to recommend: IPv4 before global IPv6, and that before link-local. */
static const struct gid *best_gid(const struct gids *gids)
{
	const struct gid *best = NULL;
	int best_rank = 0;

	for (const struct gid *gid = gids->entries; gid < gids->entries + gids->count; gid++) {
		int rank = 2 + IN6_IS_ADDR_V4MAPPED(&gid->address) -
			   IN6_IS_ADDR_LINKLOCAL(&gid->address);

		if (gid->here && rank > best_rank) {
			best = gid;
			best_rank = rank;
		}
	}
	return best;
}

static void check_gids(const struct device *device, const struct gids *gids)
{
	const char *add = text("as root: ip address add ADDRESS/LENGTH dev %s",
			       quoted(device->netdev ?: "NETDEV"));
	const struct gid *best = best_gid(gids), *first = gids->entries;

	if (!best && !device->netdev)
		skipped("none of its addresses is in this network namespace;"
			" run the doctor in its netdev's");
	else if (!best)
		found(VERDICT_ERROR, "gid-none", text("%s has no IP address", device->netdev), add);
	else if (device->netdev && flags_of(device->netdev) & IFF_LOOPBACK)
		found(VERDICT_WARNING, "gid-loopback", "rdma_cm cannot use a device on lo",
		      "put the device on a dummy netdev; as root: ip link add d0 up type dummy");
	else if (IN6_IS_ADDR_LINKLOCAL(&best->address))
		found(VERDICT_WARNING, "gid-link-local",
		      text("its only address is the link-local %s", address_of(best)), add);
	else if (gids->count == MAX_GIDS)
		found(VERDICT_WARNING, "gid-table-full",
		      text("all %d GIDs are in use, so that further addresses get none", MAX_GIDS),
		      "remove addresses, or spread them over more devices");
	else if (device->netdev && !first->index && !first->here)
		found(VERDICT_WARNING, "gid-0-unusable",
		      text("GID 0, many programs' default, is %s, which %s does not have",
			   address_of(first), device->netdev),
		      text("use GID %d (%s), or as root: ip address add %s/64 dev %s", best->index,
			   address_of(best), address_of(first), quoted(device->netdev)));
	else
		healthy(text("GID %d is %s, on %s", best->index, address_of(best), best->netdev));
}

static int path_mtu_of(int netdev_mtu)
{
	int path_mtu = LARGEST_PATH_MTU;

	while (path_mtu >= SMALLEST_PATH_MTU && path_mtu + HEADER_BYTES > netdev_mtu)
		path_mtu /= 2;
	return path_mtu >= SMALLEST_PATH_MTU ? path_mtu : 0;
}

/* Whether this is the first GID here of its netdev. */
static bool leads_netdev(const struct gids *gids, const struct gid *gid)
{
	for (const struct gid *earlier = gids->entries; earlier < gid; earlier++)
		if (earlier->here && !strcmp(earlier->netdev, gid->netdev))
			return false;
	return gid->here;
}

/* The port's MTU follows the device's own netdev, whichever one above it a packet leaves by. */
static bool check_upper_mtus(const struct gids *gids, int path_mtu)
{
	bool fit = true;

	for (const struct gid *gid = gids->entries; gid < gids->entries + gids->count; gid++) {
		if (!leads_netdev(gids, gid) || path_mtu_of(mtu_of(gid->netdev)) >= path_mtu)
			continue;
		found(VERDICT_WARNING, "mtu-upper-small",
		      text("the port offers a path MTU of %d, which does not fit the MTU %d of %s",
			   path_mtu, mtu_of(gid->netdev), gid->netdev),
		      text("as root: ip link set dev %s mtu %d", quoted(gid->netdev),
			   path_mtu + HEADER_BYTES));
		fit = false;
	}
	return fit;
}

static void check_mtu(const struct device *device, const struct gids *gids)
{
	int mtu = device->netdev ? mtu_of(device->netdev) : 0, path_mtu = path_mtu_of(mtu);

	if (!mtu)
		skipped("its netdev is in another network namespace");
	else if (!path_mtu)
		found(VERDICT_ERROR, "mtu-small",
		      text("%s has an MTU of %d, and RoCE needs %d", device->netdev, mtu,
			   SMALLEST_PATH_MTU + HEADER_BYTES),
		      text("as root: ip link set dev %s mtu 1500", quoted(device->netdev)));
	else if (check_upper_mtus(gids, path_mtu))
		healthy(text("the path MTU is %d; peers and switches need an MTU of %d or more",
			     path_mtu, path_mtu + HEADER_BYTES));
}

void check_link(const struct device *device)
{
	const char *state = port_file(device, "state");
	struct gids gids;
	bool active;

	begin_check("port", device);
	if (!state) {
		found(VERDICT_ERROR, "port-no-sysfs",
		      "/sys/class/infiniband does not show the device",
		      "mount this network namespace's own sysfs on /sys, as ip netns exec does");
		return;
	}
	active = check_port(device, state);
	read_gids(device, &gids);
	begin_check("gids", device);
	if (active)
		check_gids(device, &gids);
	else
		skipped("the port is down");
	begin_check("mtu", device);
	check_mtu(device, &gids);
	for (const struct gid *gid = gids.entries; gid < gids.entries + gids.count; gid++) {
		if (!leads_netdev(&gids, gid))
			continue;
		check_vrf(device, gid->netdev);
		check_card(device, gid->netdev);
	}
}
