// SPDX-License-Identifier: GPL-2.0 OR BSD-2-Clause
/* Whether RoCE's UDP port is skiff's to have, in this network namespace. */
#include <glob.h>
#include <unistd.h>

#include "doctor.h"

/* Whether a socket in this table of /proc has the port, and which. */
static bool find_socket(const char *table, unsigned long *inode)
{
	char *lines = read_file(table), *line;
	unsigned int port;

	while ((line = strsep(&lines, "\n")))
		if (sscanf(line, " %*u: %*[^:]:%x %*s %*s %*s %*s %*s %*u %*u %lu", &port, inode) ==
			    2 &&
		    port == ROCE_PORT)
			return true;
	return false;
}

/* Returns 0 for the kernel's own sockets, and for those of processes that are hidden from us. */
static int find_holder(unsigned long inode)
{
	const char *wanted = text("socket:[%lu]", inode);
	glob_t files;
	int pid = 0;

	if (glob("/proc/[0-9]*/fd/*", GLOB_NOSORT, NULL, &files))
		return 0;
	for (size_t i = 0; i < files.gl_pathc && !pid; i++) {
		char target[64] = {};

		if (readlink(files.gl_pathv[i], target, sizeof(target) - 1) > 0 &&
		    !strcmp(target, wanted))
			pid = atoi(files.gl_pathv[i] + strlen("/proc/"));
	}
	globfree(&files);
	return pid;
}

static void explain_taken(unsigned long inode)
{
	int pid = find_holder(inode);

	if (pid)
		found(VERDICT_ERROR, "udp-port-taken",
		      text("process %d (%s) has UDP port %d", pid,
			   read_file(text("/proc/%d/comm", pid)) ?: "gone", ROCE_PORT),
		      "stop it, or put the device in another network namespace");
	else if (exists("/sys/module/rdma_rxe"))
		found(VERDICT_ERROR, "udp-port-rxe",
		      text("UDP port %d is taken, and rxe is loaded", ROCE_PORT),
		      "as root: delete rxe's devices with rdma link del, and rmmod rdma_rxe");
	else
		found(VERDICT_ERROR, "udp-port-taken", text("UDP port %d is taken", ROCE_PORT),
		      text("stop its holder; as root, ss -ulpn sport = :%d names it", ROCE_PORT));
}

void check_udp_port(bool held_by_skiff)
{
	unsigned long inode;

	begin_check("udp-port", NULL);
	if (held_by_skiff)
		healthy(text("skiff has port %d; firewalls must let it in", ROCE_PORT));
	else if (find_socket("/proc/net/udp", &inode) || find_socket("/proc/net/udp6", &inode))
		explain_taken(inode);
	else if (exists("/proc/net/udp"))
		healthy(text("port %d is free", ROCE_PORT));
	else
		skipped("/proc is not mounted");
}

bool is_in_vrf(const char *netdev)
{
	char master[256] = {};

	return readlink(text("/sys/class/net/%s/master", netdev), master, sizeof(master) - 1) > 0 &&
	       has_driver(basename(master), "vrf");
}

/* It reports only a fault, because few netdevs are in a VRF. */
void check_vrf(const struct device *device, const char *netdev)
{
	const char *accepts = read_file("/proc/sys/net/ipv4/udp_l3mdev_accept");

	if (!accepts || *accepts != '0' || !is_in_vrf(netdev))
		return;
	begin_check("udp-port", device);
	found(VERDICT_ERROR, "udp-port-vrf",
	      text("%s is in a VRF, whose packets do not reach skiff's socket", netdev),
	      "as root: sysctl net.ipv4.udp_l3mdev_accept=1");
}
