/* SPDX-License-Identifier: GPL-2.0 OR BSD-2-Clause */
/*
 * A multicast group, as IP sees it. Verbs name no netdev when they attach a QP, so the group is
 * joined on every netdev that can have the device's GIDs, within one namespace.
 */
#ifndef SKIFF_NET_GROUP_H
#define SKIFF_NET_GROUP_H

#include "net/path.h"

struct skiff_group {
	/* Fixed. */
	struct in6_addr gid;
	const struct skiff_nic *nic;
	u64 net_cookie;

	/* Under RTNL. */
	struct list_head node;
	struct list_head joins;
};

/* Under RTNL. */
int skiff_group_join(struct skiff_group *group, const struct skiff_nic *nic,
		     const struct net *caller);
void skiff_group_leave(struct skiff_group *group);
void skiff_groups_follow_netdev(struct net_device *netdev);

/* In a hold. */
const struct skiff_address *skiff_group_listener(const struct skiff_group *group,
						 const struct skiff_path *path);

#endif
