/* SPDX-License-Identifier: GPL-2.0 OR BSD-2-Clause */
/*
 * A multicast group, as IP sees it. Verbs name no netdev when they attach a QP, so the group is
 * joined on every netdev that can have the device's GIDs, within one namespace.
 */
#ifndef SKIFF_NET_MCAST_H
#define SKIFF_NET_MCAST_H

#include "net/path.h"

struct skiff_mcast {
	/* Fixed. */
	struct in6_addr gid;
	struct skiff_nic *nic;
	u64 net_cookie;

	/* Under RTNL. */
	unsigned int members;
	struct list_head node;
	struct list_head joins;
	struct rcu_head rcu;
};

/* Under RTNL. */
u64 skiff_mcast_namespace(const struct skiff_nic *nic, const struct net *caller);
struct skiff_mcast *skiff_mcast_join(struct skiff_nic *nic, u64 net_cookie,
				     const struct in6_addr *gid);
void skiff_mcast_leave(struct skiff_mcast *group);
void skiff_mcast_follow_netdev(struct net_device *netdev);

/* In a hold. */
const struct skiff_address *skiff_mcast_listener(const struct skiff_mcast *group,
						 const struct skiff_path *path);

#endif
