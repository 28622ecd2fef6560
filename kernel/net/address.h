/* SPDX-License-Identifier: GPL-2.0 OR BSD-2-Clause */
/*
 * Every device's GIDs, by namespace. A GID's namespace is that of its netdev, which may be an
 * upper device in a container and not the one that the RDMA device sits on.
 */
#ifndef SKIFF_NET_ADDRESS_H
#define SKIFF_NET_ADDRESS_H

#include <linux/netdevice.h>
#include <net/ipv6.h>
#include <rdma/skiff_netlink.h>

#include "transport/counters.h"

/* A device, as the network sees it. */
struct skiff_nic {
	/* Fixed. */
	struct net_device *netdev;
	struct skiff_counters __percpu *counters;

	/* Settings, each read once without a lock. */
	bool direct;
	bool ecn;
	enum skiff_trains trains;
	bool impaired; /* it or a QP of it has a packet fault, so all go by wire, one by one */
	bool held_down; /* by a fault */

	struct hlist_head addresses; /* changed under the address lock, read in a hold */

	u32 delayed_bytes; /* under the lock in impair.c */
	unsigned int joins; /* under RTNL: multicast groups, once for each netdev */

	/* Under the address lock; @group is also read in a hold. */
	u32 group; /* 0 for none */
	u64 group_net_cookie; /* the netdev's namespace when it joined: no other is let in */
};

/* Fixed while it is in the table, but for @group, and good until the hold that found it ends. */
struct skiff_address {
	struct hlist_node in_table;
	struct hlist_node in_nic;
	u64 net_cookie;
	struct in6_addr gid;
	int ifindex;
	struct skiff_nic *nic;
	struct net_device *netdev; /* the RDMA core counts it for as long as the GID exists */
	struct net *net; /* NULL once the address has left the table */
	struct hlist_head routes; /* those that hold a dst from it; see struct skiff_route */
	struct hlist_node in_host;
	struct hlist_node in_link;
	u32 group; /* its device's, or 0 if that is not for it; changed under the address lock */
};

#define SKIFF_GENERATIONS 256

extern unsigned long skiff_generations[SKIFF_GENERATIONS];

/* It moves whenever something that the namespace's routes depend on has changed. Few share one. */
static inline unsigned long *skiff_generation_of(u64 net_cookie)
{
	return &skiff_generations[net_cookie % SKIFF_GENERATIONS];
}

int skiff_addresses_init(void);
void skiff_addresses_exit(void);
struct skiff_address *skiff_address_add(struct skiff_nic *nic, struct net_device *netdev,
					const struct in6_addr *gid);
void skiff_address_del(struct skiff_address *address);
void skiff_addresses_changed(void);
void skiff_link_changed(const struct net_device *netdev);
u32 skiff_nic_group(const struct skiff_nic *nic);
void skiff_nic_set_group(struct skiff_nic *nic, u32 group);

/* In a hold. */
struct skiff_address *skiff_address_of_nic(const struct skiff_nic *nic, u64 net_cookie, int ifindex,
					   const struct in6_addr *gid);
struct skiff_address *skiff_address_on_link(const struct skiff_nic *nic, u64 net_cookie,
					    int ifindex);
struct skiff_address *skiff_address_of_link(u64 net_cookie, int ifindex);
struct skiff_address *skiff_address_of_arrival(u64 net_cookie, int ifindex,
					       const struct in6_addr *gid);
struct skiff_address *skiff_address_of_peer(const struct skiff_address *local,
					    const struct in6_addr *gid);
bool skiff_address_is_on_host(const struct in6_addr *gid);

static inline bool skiff_gid_is_multicast(const struct in6_addr *gid)
{
	return ipv6_addr_v4mapped(gid) ? ipv4_is_multicast(gid->s6_addr32[3]) :
					 ipv6_addr_is_multicast(gid);
}

#endif
