// SPDX-License-Identifier: GPL-2.0 OR BSD-2-Clause
#include <linux/hashtable.h>
#include <net/l3mdev.h>

#include "mem/hold.h"
#include "net/path.h"
#include "net/socket.h"

unsigned long skiff_address_generation __read_mostly = 1;

/* Guards changes to the table, to each device's list, and to the generation. */
static DEFINE_MUTEX(address_lock);
static DEFINE_READ_MOSTLY_HASHTABLE(table, 10);

static u32 hash_of(u64 net_cookie, const struct in6_addr *gid)
{
	return ipv6_addr_hash(gid) ^ (u32)net_cookie;
}

#define for_each_address(address, cookie, wanted) \
	hash_for_each_possible_rcu(table, address, in_table, hash_of(cookie, wanted))

static bool is(const struct skiff_address *address, u64 net_cookie, const struct in6_addr *gid)
{
	return address->net_cookie == net_cookie && ipv6_addr_equal(&address->gid, gid);
}

static bool is_link_local(const struct in6_addr *gid)
{
	return ipv6_addr_type(gid) & IPV6_ADDR_LINKLOCAL;
}

static void next_generation(void)
{
	lockdep_assert_held(&address_lock);
	/* Who sees the new value sees the change. Pairs with skiff_route_resolve(). */
	smp_store_release(&skiff_address_generation, skiff_address_generation + 1);
}

void skiff_addresses_changed(void)
{
	mutex_lock(&address_lock);
	next_generation();
	mutex_unlock(&address_lock);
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
	hash_add_rcu(table, &address->in_table, hash_of(address->net_cookie, gid));
	hlist_add_head_rcu(&address->in_nic, &nic->addresses);
	next_generation();
	mutex_unlock(&address_lock);
	put_net(net);
	return address;
}

static void withdraw(struct skiff_address *address)
{
	hash_del_rcu(&address->in_table);
	hlist_del_rcu(&address->in_nic);
	next_generation();
	skiff_holds_wait();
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

/* The core may delete the GIDs of a netdev that was moved out only after the namespace is gone. */
static void __net_exit withdraw_namespace(struct net *net)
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

static struct pernet_operations pernet_ops = {
	.exit = withdraw_namespace,
};

int skiff_addresses_init(void)
{
	return register_pernet_subsys(&pernet_ops);
}

void skiff_addresses_exit(void)
{
	unregister_pernet_subsys(&pernet_ops);
}

struct skiff_address *skiff_address_of_nic(const struct skiff_nic *nic, u64 net_cookie, int ifindex,
					   const struct in6_addr *gid)
{
	struct skiff_address *address;

	for_each_address(address, net_cookie, gid)
		if (address->nic == nic && address->ifindex == ifindex &&
		    is(address, net_cookie, gid))
			return address;
	return NULL;
}

struct skiff_address *skiff_address_on_link(const struct skiff_nic *nic, u64 net_cookie,
					    int ifindex)
{
	struct skiff_address *address;

	hlist_for_each_entry_rcu(address, &nic->addresses, in_nic)
		if (address->net_cookie == net_cookie && address->ifindex == ifindex)
			return address;
	return NULL;
}

/*
 * The link that a packet came in on decides between equal addresses. If a macvlan has a device of
 * its own and one on its lower netdev, both have its GIDs, and its own gets the packets.
 */
struct skiff_address *skiff_address_of_arrival(u64 net_cookie, int ifindex,
					       const struct in6_addr *gid)
{
	struct skiff_address *address, *best = NULL;

	for_each_address(address, net_cookie, gid) {
		if (!is(address, net_cookie, gid))
			continue;
		if (address->ifindex == ifindex) {
			if (address->netdev == address->nic->netdev)
				return address;
			best = address;
		} else if (!best && !is_link_local(gid)) {
			best = address;
		}
	}
	return best;
}

/* The address in the same namespace that a packet from @local to @gid would arrive at, if any. */
struct skiff_address *skiff_address_of_peer(const struct skiff_address *local,
					    const struct in6_addr *gid)
{
	struct skiff_address *peer =
		skiff_address_of_arrival(local->net_cookie, local->ifindex, gid);

	/* Each VRF is a network of its own. */
	if (peer &&
	    l3mdev_master_ifindex_rcu(peer->netdev) != l3mdev_master_ifindex_rcu(local->netdev))
		return NULL;
	return peer;
}
