/* SPDX-License-Identifier: GPL-2.0 OR BSD-2-Clause */
/*
 * A multicast group, as IP sees it. Verbs name no netdev when they attach a QP, so the group is
 * joined on every netdev that can have the device's GIDs, within one namespace.
 */
#ifndef SKIFF_LINK_MCAST_H
#define SKIFF_LINK_MCAST_H

#include "link/route.h"

struct skiff_mcast {
	/* Fixed. */
	struct in6_addr gid;
	struct skiff_nic *nic;
	u64 net_cookie;

	/* Under RTNL. */
	unsigned int members; /* the memberships that point here */
	struct list_head node; /* in the list of all groups */
	struct list_head joins; /* one for each netdev that it is joined on */
};

/*
 * A QP in a multicast group. It is fixed while it is in the table, which is changed under RTNL and
 * read in read-side sections.
 */
struct skiff_membership {
	struct hlist_node node;
	struct skiff_mcast *group; /* shared with the device's other members in its namespace */
	struct skiff_link *link;
	unsigned int attachments; /* under RTNL: the core counts each, and detaches each */
};

struct hlist_head *skiff_mcast_bucket(const struct in6_addr *group);
u64 skiff_mcast_namespace(const struct skiff_nic *nic, const struct net *caller);
struct skiff_mcast *skiff_mcast_join(struct skiff_nic *nic, u64 net_cookie,
				     const struct in6_addr *gid);
void skiff_mcast_leave(struct skiff_mcast *group);
void skiff_mcast_follow_netdev(struct net_device *netdev);
const struct skiff_address *skiff_mcast_listener(const struct skiff_mcast *group,
						 const struct skiff_path *path);

#endif
