// SPDX-License-Identifier: GPL-2.0 OR BSD-2-Clause
/*
 * The tables of this host's GIDs, and the rules by which a GID is found in them: for a packet that
 * arrives, and for a peer that the direct carrier may reach. Each change outdates the cached routes
 * that may depend on it.
 */

#include <linux/hashtable.h>
#include <net/l3mdev.h>

#include "link/route.h"

/* They start at 1, so that a route with generation 0 is always out of date. */
unsigned long skiff_generations[] __read_mostly = { [0 ... SKIFF_GENERATIONS - 1] = 1 };

/* Guards changes to the tables, to each device's addresses and device group, and to generations. */
static DEFINE_MUTEX(address_lock);
/* All addresses, by namespace and GID. */
static DEFINE_READ_MOSTLY_HASHTABLE(table, 10);
/* The same addresses by GID alone. Containers that reuse one make long chains here. */
static DEFINE_READ_MOSTLY_HASHTABLE(host_table, 10);
/* And by netdev, to find a device that can count a packet which is for none of its GIDs. */
static DEFINE_READ_MOSTLY_HASHTABLE(netdev_table, 8);

static u32 hash_of(u64 net_cookie, const struct in6_addr *gid)
{
	return ipv6_addr_hash(gid) ^ (u32)net_cookie;
}

static bool matches(const struct skiff_address *address, u64 net_cookie, const struct in6_addr *gid)
{
	return address->net_cookie == net_cookie && ipv6_addr_equal(&address->gid, gid);
}

static void next_generation(unsigned long *generation)
{
	lockdep_assert_held(&address_lock);
	/*
	 * Whoever sees the new generation sees the change too. Pairs with the acquires in
	 * skiff_route_resolve() and skiff_route_borrow().
	 */
	smp_store_release(generation, *generation + 1);
}

static void outdate_all_routes(void)
{
	for (unsigned int i = 0; i < SKIFF_GENERATIONS; i++)
		next_generation(&skiff_generations[i]);
}

static bool has_group_member(u64 net_cookie)
{
	const struct skiff_address *address;
	unsigned int bucket;

	hash_for_each(netdev_table, bucket, address, in_netdev)
		if (address->net_cookie == net_cookie && address->nic->group)
			return true;
	return false;
}

/*
 * An address or its netdev has changed. That affects routes in other namespaces only if a device
 * group leads from them to this one.
 */
static void outdate_routes_near(const struct skiff_address *changed)
{
	const struct skiff_address *address;
	unsigned int bucket;

	next_generation(skiff_generation_of(changed->net_cookie));
	if (!changed->nic->group && !has_group_member(changed->net_cookie))
		return;
	hash_for_each(netdev_table, bucket, address, in_netdev)
		if (address->nic->group)
			next_generation(skiff_generation_of(address->net_cookie));
}

/* Outdates every route, after a change to a device's setting that chooses the carrier. */
void skiff_addresses_changed(void)
{
	mutex_lock(&address_lock);
	outdate_all_routes();
	mutex_unlock(&address_lock);
}

/* A netdev without GIDs matters to a route only through its dst, which the stack checks. */
void skiff_netdev_changed(const struct net_device *netdev)
{
	const struct skiff_address *address;

	mutex_lock(&address_lock);
	address = skiff_address_of_netdev(dev_net(netdev)->net_cookie, netdev->ifindex);
	if (address)
		outdate_routes_near(address);
	mutex_unlock(&address_lock);
}

/* Whether the GID means something beyond its own network segment and namespace. */
static bool is_global(const struct in6_addr *gid)
{
	if (ipv6_addr_v4mapped(gid))
		return !ipv4_is_loopback(gid->s6_addr32[3]) &&
		       !ipv4_is_linklocal_169(gid->s6_addr32[3]);
	return !ipv6_addr_loopback(gid) && !(ipv6_addr_type(gid) & IPV6_ADDR_LINKLOCAL);
}

/*
 * Decides whether an address belongs to its device's group. A container's macvlan has GIDs on the
 * host's device, but must stay behind its own firewall, so only the device's namespace counts.
 */
static void update_group(struct skiff_address *address)
{
	const struct skiff_nic *nic = address->nic;
	bool member = address->net_cookie == nic->group_net_cookie && is_global(&address->gid);

	lockdep_assert_held(&address_lock);
	WRITE_ONCE(address->group, member ? nic->group : 0);
}

static u64 net_cookie_of(const struct skiff_nic *nic)
{
	u64 net_cookie;

	rcu_read_lock();
	net_cookie = dev_net(nic->netdev)->net_cookie;
	rcu_read_unlock();
	return net_cookie;
}

/* A device leaves its device group when its netdev moves to another namespace. */
u32 skiff_nic_group(const struct skiff_nic *nic)
{
	u32 group;

	mutex_lock(&address_lock);
	group = nic->group_net_cookie == net_cookie_of(nic) ? nic->group : 0;
	mutex_unlock(&address_lock);
	return group;
}

/* When this returns, no direct copy that only the old device group allowed is still running. */
void skiff_nic_set_group(struct skiff_nic *nic, u32 group)
{
	struct skiff_address *address;

	mutex_lock(&address_lock);
	WRITE_ONCE(nic->group, group);
	nic->group_net_cookie = net_cookie_of(nic);
	hlist_for_each_entry(address, &nic->addresses, in_nic)
		update_group(address);
	/* Before the lock is dropped, as withdraw() outdates only the new group's routes. */
	outdate_all_routes();
	mutex_unlock(&address_lock);
	skiff_synchronize();
}

struct skiff_address *skiff_address_add(struct skiff_nic *nic, struct net_device *netdev,
					const struct in6_addr *gid)
{
	struct skiff_address *address;
	struct net *net;
	int err;

	address = kzalloc(sizeof(*address), GFP_KERNEL);
	if (!address)
		return ERR_PTR(-ENOMEM);

	rcu_read_lock();
	net = maybe_get_net(dev_net(netdev));
	rcu_read_unlock();
	/* A namespace that is on its way out gets no socket, and its GIDs never work. */
	if (!net)
		return address;

	err = skiff_sockets_get(net);
	if (err) {
		put_net(net);
		kfree(address);
		return ERR_PTR(err);
	}

	address->net_cookie = net->net_cookie;
	address->gid = *gid;
	address->ifindex = netdev->ifindex;
	address->nic = nic;
	address->netdev = netdev;
	address->net = net;

	mutex_lock(&address_lock);
	update_group(address);
	hash_add_rcu(host_table, &address->in_host, ipv6_addr_hash(gid));
	hash_add_rcu(table, &address->in_table, hash_of(address->net_cookie, gid));
	hash_add_rcu(netdev_table, &address->in_netdev,
		     jhash_2words(address->net_cookie, address->ifindex, 0));
	hlist_add_head_rcu(&address->in_nic, &nic->addresses);
	outdate_routes_near(address);
	mutex_unlock(&address_lock);
	put_net(net);
	return address;
}

/* Takes the address out of use, and lets go of all that it holds in its namespace. */
static void withdraw(struct skiff_address *address)
{
	hash_del_rcu(&address->in_table);
	hash_del_rcu(&address->in_host);
	hash_del_rcu(&address->in_netdev);
	hlist_del_rcu(&address->in_nic);
	outdate_routes_near(address);
	skiff_synchronize();
	skiff_routes_drop_dsts(address);
	skiff_sockets_put(address->net);
	address->net = NULL;
}

void skiff_address_del(struct skiff_address *address)
{
	mutex_lock(&address_lock);
	if (address->net)
		withdraw(address);
	mutex_unlock(&address_lock);
	kfree(address);
}

/*
 * Withdraws the addresses of a dying namespace. That cannot be left to the RDMA core, which may
 * delete the GIDs of a netdev that has moved out only after the namespace is gone.
 */
void skiff_addresses_withdraw(struct net *net)
{
	struct skiff_address *address;
	struct hlist_node *next;
	unsigned int bucket;

	mutex_lock(&address_lock);
	hash_for_each_safe(table, bucket, next, address, in_table)
		if (address->net == net)
			withdraw(address);
	mutex_unlock(&address_lock);
}

struct skiff_address *skiff_address_of_nic(const struct skiff_nic *nic, u64 net_cookie, int ifindex,
					   const struct in6_addr *gid)
{
	struct skiff_address *address;

	skiff_assert_read_locked();
	hash_for_each_possible_rcu(table, address, in_table, hash_of(net_cookie, gid))
		if (address->nic == nic && address->ifindex == ifindex &&
		    matches(address, net_cookie, gid))
			return address;
	return NULL;
}

/* Any address on the netdev, of any device. Needs a read-side section or the address lock. */
struct skiff_address *skiff_address_of_netdev(u64 net_cookie, int ifindex)
{
	struct skiff_address *address;

	hash_for_each_possible_rcu(netdev_table, address, in_netdev,
				   jhash_2words(net_cookie, ifindex, 0),
				   lockdep_is_held(&address_lock))
		if (address->net_cookie == net_cookie && address->ifindex == ifindex)
			return address;
	return NULL;
}

/* Whether any device, in any namespace, has @gid. */
bool skiff_address_is_on_host(const struct in6_addr *gid)
{
	const struct skiff_address *address;

	skiff_assert_read_locked();
	hash_for_each_possible_rcu(host_table, address, in_host, ipv6_addr_hash(gid))
		if (ipv6_addr_equal(&address->gid, gid))
			return true;
	return false;
}

/*
 * Whether a packet that came in on another netdev, @ifindex, may be for @address. Each VRF is a
 * network of its own, whose addresses may be the same as another's.
 */
static noinline bool is_reachable_from(const struct skiff_address *address, int ifindex)
{
	return !(ipv6_addr_type(&address->gid) & IPV6_ADDR_LINKLOCAL) &&
	       l3mdev_master_ifindex_by_index(address->net, ifindex) ==
		       l3mdev_master_ifindex_rcu(address->netdev);
}

static noinline struct skiff_address *find_for_arrival(u64 net_cookie, int ifindex,
						       const struct in6_addr *gid)
{
	struct skiff_address *address, *best = NULL;

	hash_for_each_possible_rcu(table, address, in_table, hash_of(net_cookie, gid)) {
		if (!matches(address, net_cookie, gid))
			continue;
		if (address->ifindex == ifindex || (!best && is_reachable_from(address, ifindex)))
			best = address;
	}
	return best;
}

/*
 * Finds the address that a packet is for. The netdev that it came in on decides between equal
 * addresses. If a macvlan has a device of its own and one on its lower netdev, both have its GIDs,
 * and its own gets the packets.
 */
struct skiff_address *skiff_address_of_arrival(u64 net_cookie, int ifindex,
					       const struct in6_addr *gid)
{
	struct skiff_address *address;

	skiff_assert_read_locked();
	hash_for_each_possible_rcu(table, address, in_table, hash_of(net_cookie, gid))
		if (matches(address, net_cookie, gid) && address->ifindex == ifindex &&
		    address->netdev == address->nic->netdev)
			return address;
	return find_for_arrival(net_cookie, ifindex, gid);
}

/*
 * The address that @gid means in the device group, or NULL if the group's devices have it on two
 * netdevs. An address that is not itself a member counts too, or a member could take its traffic.
 */
static struct skiff_address *find_in_group(u32 group, const struct in6_addr *gid)
{
	struct skiff_address *address, *found = NULL;

	hash_for_each_possible_rcu(host_table, address, in_host, ipv6_addr_hash(gid)) {
		if (READ_ONCE(address->nic->group) != group || !ipv6_addr_equal(&address->gid, gid))
			continue;
		if (found && found->netdev != address->netdev)
			return NULL;
		found = address;
	}
	/* Of two devices that share the netdev, take the one that the wire would. */
	if (found)
		found = skiff_address_of_arrival(found->net_cookie, found->ifindex, gid);
	if (!found || READ_ONCE(found->group) != group || l3mdev_master_ifindex_rcu(found->netdev))
		return NULL;
	return found;
}

/*
 * A receiver knows its peer by the source address alone. So from the peer's side that address must
 * lead to @local and nothing else, or a third namespace could pose as @local or get its responses.
 */
static struct skiff_address *peer_in_group(const struct skiff_address *local,
					   const struct in6_addr *gid)
{
	u32 group = READ_ONCE(local->group);
	struct skiff_address *peer = group ? find_in_group(group, gid) : NULL;

	if (!peer || skiff_address_of_arrival(peer->net_cookie, peer->ifindex, &local->gid))
		return NULL;
	return find_in_group(group, &local->gid) == local ? peer : NULL;
}

/*
 * The address that @local may reach as @gid by the direct carrier: one in its own namespace, or
 * failing that one in its device group.
 */
struct skiff_address *skiff_address_of_peer(const struct skiff_address *local,
					    const struct in6_addr *gid)
{
	struct skiff_address *peer =
		skiff_address_of_arrival(local->net_cookie, local->ifindex, gid);

	if (!peer)
		return peer_in_group(local, gid);
	/* An address that has left lo keeps its GID, and may be another host's by now. */
	if ((peer->netdev->flags & IFF_LOOPBACK) && peer->netdev != local->netdev)
		return NULL;
	/* Each VRF is a network of its own. */
	if (l3mdev_master_ifindex_rcu(peer->netdev) != l3mdev_master_ifindex_rcu(local->netdev))
		return NULL;
	return peer;
}
