// SPDX-License-Identifier: GPL-2.0 OR BSD-2-Clause
/*
 * Joins multicast groups at the IP level, keeps the joins in step with the netdevs, and decides at
 * which address a group hears a datagram.
 */

#include <linux/hashtable.h>
#include <linux/if_macvlan.h>
#include <linux/igmp.h>
#include <linux/inetdevice.h>
#include <net/addrconf.h>

#include "link/mcast.h"

/*
 * A group's join on one netdev, under RTNL. It is removed when the netdev is unregistered, and so
 * needs no reference to that.
 */
struct join {
	struct list_head node;
	struct net_device *netdev;
};

static LIST_HEAD(groups); /* under RTNL */
static DEFINE_HASHTABLE(memberships, 10);

/* The chain of struct skiff_membership that has the members of @group, among others. */
struct hlist_head *skiff_mcast_bucket(const struct in6_addr *group)
{
	/* Keyed, because any user can choose groups. */
	static u32 key;

	net_get_random_once(&key, sizeof(key));
	return &memberships[__ipv6_addr_jhash(group, key) % HASH_SIZE(memberships)];
}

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
	/* IP charges its record of a join to nobody, and a container can add netdevs at will. */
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

	/* The walk asks for RCU, but RTNL keeps the list of upper netdevs just as stable. */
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

/* The namespace to join in: @caller if the device has a GID there, and else the device's own. */
u64 skiff_mcast_namespace(const struct skiff_nic *nic, const struct net *caller)
{
	u64 net_cookie = dev_net(nic->netdev)->net_cookie;
	const struct skiff_address *address;

	ASSERT_RTNL();
	skiff_read_lock();
	hlist_for_each_entry_rcu(address, &nic->addresses, in_nic)
		if (address->net == caller)
			net_cookie = address->net_cookie;
	skiff_read_unlock();
	return net_cookie;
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

/* Frees the group, which no read-side section may still be using. */
void skiff_mcast_leave(struct skiff_mcast *group)
{
	struct join *join, *next;

	ASSERT_RTNL();
	list_for_each_entry_safe(join, next, &group->joins, node)
		leave(group, join);
	list_del(&group->node);
	kfree(group);
}

/*
 * Brings the joins up to date after an event on @netdev. IP's notifiers were registered before
 * ours, so they have already seen it.
 */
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

static const struct net_device *lower_of(const struct skiff_address *address)
{
	return netif_is_macvlan(address->netdev) ? macvlan_dev_real_dev(address->netdev) :
						   address->netdev;
}

/*
 * Ranks the addresses on a netdev and its macvlans by how sure each is to get a copy of a frame.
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

	skiff_assert_read_locked();
	if (path->net_cookie != group->net_cookie ||
	    !ipv6_addr_equal(&path->destination, &group->gid))
		return NULL;
	hlist_for_each_entry_rcu(arrival, &group->nic->addresses, in_nic)
		if (arrival->net_cookie == path->net_cookie && arrival->ifindex == path->ifindex)
			break;
	if (!arrival)
		return NULL;

	hlist_for_each_entry_rcu(address, &group->nic->addresses, in_nic)
		if (address->net_cookie == path->net_cookie &&
		    lower_of(address) == lower_of(arrival) &&
		    (!best || rank(address, path) > rank(best, path)))
			best = address;
	return best && best->ifindex == path->ifindex ? best : NULL;
}
