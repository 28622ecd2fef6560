// SPDX-License-Identifier: GPL-2.0 OR BSD-2-Clause
/*
 * A lane's veth pair, with a device on each end. All state is the kernel's, so a bout can mend what
 * another broke. Only the wire lane's far end has a namespace: the core copies every device's
 * sysfs tree into each namespace, which takes seconds on the debug kernel.
 */
#include <fcntl.h>
#include <limits.h>
#include <net/if.h>
#include <sched.h>
#include <stdio.h>

#include "storm.h"

struct place places[2] = { { .side = &near }, { .side = &far } };

enum lane lane;

static bool has_one_device(void)
{
	return !(BIT(lane) & BOTH_CARRIERS);
}

void site_name(enum lane chosen)
{
	static const char *const names[LANES] = { "direct", "wire", "rings", "calls" };

	lane = chosen;
	for (int i = 0; i < 2; i++) {
		struct place *place = &places[i];
		int end = has_one_device() ? 0 : i;
		uint8_t host = 16 * lane + 1 + end;

		sprintf(place->netdev, "%s%d", names[lane], i);
		sprintf(place->device, "%s%d", names[lane], end);
		sprintf(place->addresses[0], "192.0.2.%u", host);
		sprintf(place->addresses[1], "2001:db8::%x", host);
		sprintf(place->mac, "02:00:00:00:%02x:%02x", host, i);
	}
	if (lane == WIRE_LANE)
		sprintf(places[1].namespace, "%s", names[lane]);
}

void site_enclose(void)
{
	if (*places[1].namespace)
		return;
	site_remove();
	sprintf(places[0].namespace, "%s", "enclosed");
	sprintf(places[1].namespace, "%s", "enclosed");
}

static bool exists(const char *folder, const char *name)
{
	char path[PATH_MAX];

	snprintf(path, sizeof(path), "%s/%s", folder, name);
	return !access(path, F_OK);
}

bool device_exists(const char *name)
{
	return exists("/sys/class/infiniband", name);
}

/* The list is never freed, so that the device stays valid. */
struct ibv_device *find_device(const char *name)
{
	struct ibv_device **devices = ibv_get_device_list(NULL);

	while (devices && *devices && strcmp(ibv_get_device_name(*devices), name))
		devices++;
	return devices ? *devices : NULL;
}

void enter_namespace(const char *name)
{
	char path[PATH_MAX] = "/proc/1/ns/net";
	int file;

	if (*name)
		snprintf(path, sizeof(path), "/run/netns/%s", name);
	file = open(path, O_RDONLY);
	CHECK_OK(setns(file, CLONE_NEWNET));
	close(file);
}

void shell_at(const struct place *place, const char *command, const char *argument)
{
	enter_namespace(place->namespace);
	shell("%s %s", command, argument);
	enter_namespace("");
}

FILE *ip_batch_at(const struct place *place)
{
	FILE *batch;

	enter_namespace(place->namespace);
	batch = MUST(popen("ip -batch -", "w"));
	enter_namespace("");
	return batch;
}

static bool has_netdev(const struct place *place)
{
	bool found;

	enter_namespace(place->namespace);
	found = if_nametoindex(place->netdev);
	enter_namespace("");
	return found;
}

static void raise_netdev(const struct place *place, const struct place *peer)
{
	FILE *batch = ip_batch_at(place);

	fprintf(batch, "link set lo up\nlink set %s multicast on up\n", place->netdev);
	for (int ipv6 = 0; ipv6 < 2 && (place == places || !has_one_device()); ipv6++) {
		fprintf(batch, "address add %s/%s dev %s\n", place->addresses[ipv6],
			ipv6 ? "124 nodad" : "28", place->netdev);
		fprintf(batch, "neighbour replace %s lladdr %s dev %s\n", peer->addresses[ipv6],
			peer->mac, place->netdev);
	}
	CHECK_OK(pclose(batch));
}

static void add_veth(void)
{
	char ends[2][96];

	for (int i = 0; i < 2; i++)
		snprintf(ends[i], sizeof(ends[i]), "%s address %s mtu 9000 netns %.15s",
			 places[i].netdev, places[i].mac,
			 *places[i].namespace ? places[i].namespace : "1");
	shell("ip link add %s type veth peer %s", ends[0], ends[1]);
	raise_netdev(&places[0], &places[1]);
	raise_netdev(&places[1], &places[0]);
	for (int i = 0; i < 2 && getenv("STORM_QDISC"); i++) {
		enter_namespace(places[i].namespace);
		shell("tc qdisc add dev %s root %s", places[i].netdev, getenv("STORM_QDISC"));
		enter_namespace("");
	}
}

void site_repair(void)
{
	for (struct place *place = places; place < places + 2; place++)
		if (*place->namespace && !exists("/run/netns", place->namespace))
			shell("ip netns add %s", place->namespace);
	if (!has_netdev(&places[0]))
		add_veth();
	for (struct place *place = places; place < places + 2; place++) {
		if (device_exists(place->device))
			continue;
		enter_namespace(place->namespace);
		shell("rdma link add %s type skiff netdev %s", place->device, place->netdev);
		enter_namespace("");
	}
}

void site_remove(void)
{
	if (has_netdev(&places[0]))
		shell_at(&places[0], "ip link del", places[0].netdev);
	if (*places[1].namespace && exists("/run/netns", places[1].namespace))
		shell("ip netns del %s", places[1].namespace);
	AWAIT(!device_exists(places[0].device) && !device_exists(places[1].device));
}
