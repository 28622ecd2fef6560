/* SPDX-License-Identifier: GPL-2.0 OR BSD-2-Clause */
/*
 * Every device's GIDs, by namespace. A GID's namespace is that of its netdev, which may be an
 * upper device in a container and not the one that the RDMA device sits on.
 */
#ifndef SKIFF_LINK_ADDRESS_H
#define SKIFF_LINK_ADDRESS_H

#include <linux/hash.h>
#include <linux/netdevice.h>
#include <net/ipv6.h>
#include <rdma/skiff_netlink.h>

#include "lib/table.h"
#include "proto/stats.h"

/* What a device may offer to its peers beyond RoCE. A greeting carries these bits. */
enum skiff_wire_feature {
	SKIFF_FEATURE_FRAMES = 1 << 0,
	SKIFF_FEATURE_NO_CRC = 1 << 1, /* only with the first: the UDP checksum will do */
};

/* A device, as the network sees it. */
struct skiff_nic {
	/* Fixed. */
	struct net_device *netdev;
	struct skiff_stats __percpu *stats;

	struct skiff_table links; /* by QP number */
	/* Of struct skiff_av. AHs come and go with interrupts off, which a table does not allow. */
	struct xarray ahs;
	u32 datagram_bytes; /* the port's MTU: written under RTNL, and read without it */
	atomic_t ooo_bytes; /* what its QPs' out-of-order queues hold */

	/* Settings, each read once without a lock. */
	bool direct;
	bool ecn;
	enum skiff_trains trains;
	enum skiff_integrity integrity;
	u8 features; /* of enum skiff_wire_feature: none with the setting "native" off */
	bool hooked; /* the packet hook must see each packet, so all go by wire and singly */
	bool held_down; /* an injected fault keeps the port down, whatever the netdev's state */

	/* Changed under the lock in capture.c. The list is read in read-side sections. */
	bool may_capture;
	struct hlist_head captures;

	/* Changed under the address lock, and read in read-side sections. */
	struct hlist_head addresses;

	u32 hook_bytes; /* of the packets that the hook is holding back, under its own lock */
	unsigned int joins; /* under RTNL: multicast groups, once for each netdev */

	/* Under the address lock; @group is also read in read-side sections. */
	u32 group; /* the device group, or 0 for none */
	u64 group_net_cookie; /* the netdev's namespace when it joined: no other is let in */
};

/*
 * One GID of a device. But for @group and @routes it is fixed while it is in the tables, and it
 * stays valid until the read-side section that found it ends.
 */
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
	struct hlist_node in_netdev;
	u32 group; /* its device's group if it belongs to that, or 0; under the address lock */
};

#define SKIFF_GENERATIONS 256

extern unsigned long skiff_generations[SKIFF_GENERATIONS];

/*
 * A namespace's generation advances whenever something that its routes depend on has changed.
 * Namespaces may share one, which costs only a needless refresh. The cookie is hashed because each
 * CPU takes its cookies from a batch of its own, so their low bits are often the same.
 */
static inline unsigned long *skiff_generation_of(u64 net_cookie)
{
	return &skiff_generations[hash_64(net_cookie, ilog2(SKIFF_GENERATIONS))];
}

/* socket.c: UDP port 4791, which is open in a namespace only while skiff has a use for it there. */
int skiff_sockets_init(void);
void skiff_sockets_exit(void);
int skiff_sockets_get(struct net *net);
void skiff_sockets_put(struct net *net);

/* address.c */
struct skiff_address *skiff_address_add(struct skiff_nic *nic, struct net_device *netdev,
					const struct in6_addr *gid);
void skiff_address_del(struct skiff_address *address);
void skiff_addresses_withdraw(struct net *net);
void skiff_addresses_changed(void);
void skiff_netdev_changed(const struct net_device *netdev);
u32 skiff_nic_group(const struct skiff_nic *nic);
void skiff_nic_set_group(struct skiff_nic *nic, u32 group);

/* Lookups, whose results are valid until the read-side section ends. */
struct skiff_address *skiff_address_of_nic(const struct skiff_nic *nic, u64 net_cookie, int ifindex,
					   const struct in6_addr *gid);
struct skiff_address *skiff_address_of_netdev(u64 net_cookie, int ifindex);
struct skiff_address *skiff_address_of_arrival(u64 net_cookie, int ifindex,
					       const struct in6_addr *gid);
struct skiff_address *skiff_address_of_peer(const struct skiff_address *local,
					    const struct in6_addr *gid);
bool skiff_address_is_on_host(const struct in6_addr *gid);

/* Under the device's lock. Each connection follows with its next traffic. */
static inline void skiff_nic_set_format(struct skiff_nic *nic, bool native,
					enum skiff_integrity integrity)
{
	u8 features = SKIFF_FEATURE_FRAMES |
		      (integrity == SKIFF_INTEGRITY_CHECKSUM ? SKIFF_FEATURE_NO_CRC : 0);

	nic->integrity = integrity;
	WRITE_ONCE(nic->features, native ? features : 0);
}

static inline bool skiff_gid_is_multicast(const struct in6_addr *gid)
{
	return ipv6_addr_v4mapped(gid) ? ipv4_is_multicast(gid->s6_addr32[3]) :
					 ipv6_addr_is_multicast(gid);
}

#endif
