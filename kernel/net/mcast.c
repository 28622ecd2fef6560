// SPDX-License-Identifier: GPL-2.0 OR BSD-2-Clause
#include <linux/if_macvlan.h>
#include <linux/igmp.h>
#include <linux/inetdevice.h>
#include <net/addrconf.h>

#include "mem/hold.h"
#include "net/mcast.h"
#include "transport/limits.h"

/* Under RTNL. It goes when its netdev is unregistered, and so needs no count on it. */
struct join {
	struct list_head node;
	struct net_device *netdev;
};

static LIST_HEAD(groups); /* under RTNL */

/* A small MTU takes IP off a netdev, and its memberships with it. */
static bool has_family(const struct skiff_mcast *group, const struct net_device *netdev)
{
	if (ipv6_addr_v4mapped(&group->gid))
		return __in_dev_get_rtnl(netdev);
	return IS_REACHABLE(CONFIG_IPV6) && __in6_dev_get(netdev);
}

static bool is_at_or_above(const struct skiff_nic *nic, struct net_device *netdev)
{
	return netdev == nic->netdev || netdev_has_upper_dev(nic->netdev, netdev);
}

static bool can_join(const struct skiff_mcast *group, const struct net_device *netdev)
{
	return netdev->reg_state == NETREG_REGISTERED &&
	       dev_net(netdev)->net_cookie == group->net_cookie && has_family(group, netdev);
}

static bool has_joined(const struct skiff_mcast *group, const struct net_device *netdev)
{
	const struct join *join;

	list_for_each_entry(join, &group->joins, node)
		if (join->netdev == netdev)
			return true;
	return false;
}

static int join_on(struct net_device *netdev, struct netdev_nested_priv *walk)
{
	struct skiff_mcast *group = walk->data;
	struct join *join;
	int err = 0;

	if (!can_join(group, netdev) || has_joined(group, netdev))
		return 0;
	/* IP's own record of it is charged to nobody, and a container can add netdevs at will. */
	if (group->nic->joins == SKIFF_MAX_JOINS)
		return -ENOMEM;
	join = kmalloc(sizeof(*join), GFP_KERNEL_ACCOUNT);
	if (!join)
		return -ENOMEM;

	if (ipv6_addr_v4mapped(&group->gid))
		ip_mc_inc_group(__in_dev_get_rtnl(netdev), group->gid.s6_addr32[3]);
	else if (IS_REACHABLE(CONFIG_IPV6))
		err = ipv6_dev_mc_inc(netdev, &group->gid);
	if (err) {
		kfree(join);
		return err;
	}
	join->netdev = netdev;
	list_add(&join->node, &group->joins);
	group->nic->joins++;
	return 0;
}

static int join_everywhere(struct skiff_mcast *group)
{
	struct netdev_nested_priv walk = { .data = group };
	struct net_device *netdev = group->nic->netdev;

	/* RTNL does for this walk as well as RCU would. */
	return join_on(netdev, &walk) ?: netdev_walk_all_upper_dev_rcu(netdev, join_on, &walk);
}

static void leave(const struct skiff_mcast *group, struct join *join)
{
	if (has_family(group, join->netdev)) {
		if (ipv6_addr_v4mapped(&group->gid))
			ip_mc_dec_group(__in_dev_get_rtnl(join->netdev), group->gid.s6_addr32[3]);
		else if (IS_REACHABLE(CONFIG_IPV6))
			ipv6_dev_mc_dec(join->netdev, &group->gid);
	}
	group->nic->joins--;
	list_del(&join->node);
	kfree(join);
}

static bool has_address_in(const struct skiff_nic *nic, const struct net *net)
{
	const struct skiff_address *address;
	bool found = false;

	skiff_hold_begin();
	hlist_for_each_entry_rcu(address, &nic->addresses, in_nic)
		found |= address->net_cookie == net->net_cookie;
	skiff_hold_end();
	return found;
}

/* That of @caller, or failing a GID there, that of the device. */
u64 skiff_mcast_namespace(const struct skiff_nic *nic, const struct net *caller)
{
	ASSERT_RTNL();
	if (!caller || !has_address_in(nic, caller))
		caller = dev_net(nic->netdev);
	return caller->net_cookie;
}

struct skiff_mcast *skiff_mcast_join(struct skiff_nic *nic, u64 net_cookie,
				     const struct in6_addr *gid)
{
	struct skiff_mcast *group = kzalloc(sizeof(*group), GFP_KERNEL_ACCOUNT);
	int err;

	ASSERT_RTNL();
	if (!group)
		return ERR_PTR(-ENOMEM);
	group->gid = *gid;
	group->nic = nic;
	group->net_cookie = net_cookie;
	INIT_LIST_HEAD(&group->joins);
	list_add(&group->node, &groups);

	err = join_everywhere(group);
	if (!err && list_empty(&group->joins))
		err = -EAFNOSUPPORT;
	if (!err)
		return group;
	skiff_mcast_leave(group);
	return ERR_PTR(err);
}

/* A hold that has found the group may go on using it. */
void skiff_mcast_leave(struct skiff_mcast *group)
{
	struct join *join, *next;

	ASSERT_RTNL();
	list_for_each_entry_safe(join, next, &group->joins, node)
		leave(group, join);
	list_del(&group->node);
	kfree_rcu(group, rcu);
}

/* IP's own notifiers are older than ours, so they have seen the same event by now. */
void skiff_mcast_follow_netdev(struct net_device *netdev)
{
	struct skiff_mcast *group;
	struct join *join, *next;

	ASSERT_RTNL();
	list_for_each_entry(group, &groups, node) {
		cond_resched();
		if (!has_joined(group, netdev) && !is_at_or_above(group->nic, netdev))
			continue;
		list_for_each_entry_safe(join, next, &group->joins, node)
			if (!can_join(group, join->netdev) ||
			    !is_at_or_above(group->nic, join->netdev))
				leave(group, join);
		/* There is nobody to tell of a failure, and the next event tries again. */
		join_everywhere(group);
	}
}

static const struct net_device *link_of(const struct skiff_address *address)
{
	return netif_is_macvlan(address->netdev) ? macvlan_dev_real_dev(address->netdev) :
						   address->netdev;
}

/*
 * What the device sent itself may come back only where it left. A macvlan hears all that its lower
 * netdev does from outside, and its siblings too.
 */
static int rank(const struct skiff_address *address, const struct skiff_path *path)
{
	if (!netif_running(address->netdev))
		return 0;
	if (ipv6_addr_equal(&address->gid, &path->source))
		return 4;
	if (ipv6_addr_v4mapped(&address->gid) != skiff_path_is_ipv4(path))
		return 1;
	return netif_is_macvlan(address->netdev) ? 3 : 2;
}

/*
 * The address at which the group hears a datagram that came by @path, if it does. A netdev and its
 * macvlans each get a copy of one frame, so only one of them listens.
 */
const struct skiff_address *skiff_mcast_listener(const struct skiff_mcast *group,
						 const struct skiff_path *path)
{
	const struct skiff_address *arrival, *address, *best = NULL;

	if (path->net_cookie != group->net_cookie ||
	    !ipv6_addr_equal(&path->destination, &group->gid))
		return NULL;
	arrival = skiff_address_on_link(group->nic, path->net_cookie, path->ifindex);
	if (!arrival)
		return NULL;

	hlist_for_each_entry_rcu(address, &group->nic->addresses, in_nic)
		if (address->net_cookie == path->net_cookie &&
		    link_of(address) == link_of(arrival) &&
		    (!best || rank(address, path) > rank(best, path)))
			best = address;
	return best && best->ifindex == path->ifindex ? best : NULL;
}
