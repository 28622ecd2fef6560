// SPDX-License-Identifier: GPL-2.0 OR BSD-2-Clause
/* Chooses a path's carrier, caches its dst, and writes its IP header. */

#include <net/inet_ecn.h>
#include <net/ip.h>
#include <net/ip6_fib.h>
#include <net/route.h>
#include <rdma/ib_verbs.h>

#include "link/route.h"

/* Guards each address's list of the routes that hold a dst. */
static DEFINE_SPINLOCK(dst_lock);

static void drop_dst(struct skiff_route *route)
{
	struct dst_entry *dst = route->dst;

	lockdep_assert_held(&dst_lock);
	if (!dst)
		return;
	hlist_del(&route->holder);
	/* Pairs with skiff_route_forget(), after which the route may be freed. */
	smp_store_release(&route->dst, NULL);
	dst_release(dst);
}

static void set_dst(struct skiff_route *route, struct dst_entry *dst)
{
	struct dst_entry *old = READ_ONCE(route->dst);

	/*
	 * Only a route that is in use gets a new dst. Its address cannot be withdrawn meanwhile, so
	 * nobody else drops the old one, and the route stays on its list without the lock.
	 */
	if (old && dst) {
		WRITE_ONCE(route->dst, dst);
		dst_release(old);
		return;
	}
	if (!old && !dst)
		return;
	spin_lock_bh(&dst_lock);
	drop_dst(route);
	if (dst) {
		hlist_add_head(&route->holder, &route->local->routes);
		WRITE_ONCE(route->dst, dst);
	}
	spin_unlock_bh(&dst_lock);
}

/*
 * A dst points into its namespace without keeping it alive, so an idle QP must not keep one longer
 * than its address exists. No read-side section has the address any more, and each route will be
 * refreshed before it is used again.
 */
void skiff_routes_drop_dsts(struct skiff_address *address)
{
	spin_lock_bh(&dst_lock);
	while (!hlist_empty(&address->routes)) {
		drop_dst(hlist_entry(address->routes.first, struct skiff_route, holder));
		/* Millions of AHs may have one. */
		spin_unlock_bh(&dst_lock);
		cond_resched();
		spin_lock_bh(&dst_lock);
	}
	spin_unlock_bh(&dst_lock);
	if (skiff_hooks)
		skiff_hooks->address_gone(address);
}

void skiff_route_forget(struct skiff_route *route)
{
	/* Pairs with the release in drop_dst(). */
	if (smp_load_acquire(&route->dst))
		set_dst(route, NULL);
	route->generation = 0;
	route->seed.packet_bytes = 0;
}

static bool is_up(const struct skiff_address *address)
{
	return netif_running(address->netdev) && netif_carrier_ok(address->netdev) &&
	       !READ_ONCE(address->nic->held_down);
}

/* Injected faults act on packets, so a hooked device uses the wire, even as the responder. */
static bool allows_direct(const struct skiff_nic *nic)
{
	return READ_ONCE(nic->direct) && !READ_ONCE(nic->hooked);
}

/* The one place that chooses the carrier. */
void skiff_route_refresh(struct skiff_route *route, const struct skiff_nic *nic,
			 const struct skiff_path *path, unsigned long generation)
{
	struct skiff_address *local, *peer = NULL;

	skiff_route_forget(route);
	local = skiff_address_of_nic(nic, path->net_cookie, path->ifindex, &path->source);
	if (local && !is_up(local))
		local = NULL;
	if (local && allows_direct(nic))
		peer = skiff_address_of_peer(local, &path->destination);

	route->generation = generation;
	route->local = local;
	route->peer = peer;
	if (peer && allows_direct(peer->nic) && is_up(peer))
		route->carrier = SKIFF_CARRIER_DIRECT;
	else
		route->carrier = local ? SKIFF_CARRIER_WIRE : SKIFF_CARRIER_NONE;
}

static struct dst_entry *look_up_ipv4(struct skiff_route *route, const struct skiff_path *path)
{
	struct rtable *table;
	struct flowi4 flow;

	flowi4_init_output(&flow, path->ifindex, 0, path->traffic_class & ~INET_ECN_MASK,
			   RT_SCOPE_UNIVERSE, IPPROTO_UDP, 0, path->destination.s6_addr32[3],
			   path->source.s6_addr32[3], htons(ROCE_V2_UDP_DPORT), route->source_port,
			   GLOBAL_ROOT_UID);
	table = ip_route_output_key(route->local->net, &flow);
	return IS_ERR(table) ? NULL : &table->dst;
}

static struct dst_entry *look_up_ipv6(struct skiff_route *route, const struct skiff_path *path)
{
	struct flowi6 flow = {
		.flowi6_oif = path->ifindex,
		.flowi6_proto = IPPROTO_UDP,
		.flowlabel = ip6_make_flowinfo(path->traffic_class, htonl(path->flow_label)),
		.saddr = path->source,
		.daddr = path->destination,
		.fl6_sport = route->source_port,
		.fl6_dport = htons(ROCE_V2_UDP_DPORT),
	};
	struct dst_entry *dst;

	if (!IS_REACHABLE(CONFIG_IPV6) || !ipv6_mod_enabled())
		return NULL;
	dst = ip6_dst_lookup_flow(route->local->net, NULL, &flow, NULL);
	if (IS_ERR(dst))
		return NULL;
	route->dst_cookie = rt6_get_cookie(container_of(dst, struct rt6_info, dst));
	return dst;
}

static inline bool is_current(struct dst_entry *dst, u32 cookie, const struct skiff_path *path)
{
	/* A multicast route says whether this host is a member, and is not told of a change. */
	return dst && dst_check(dst, cookie) && !skiff_gid_is_multicast(&path->destination);
}

static noinline struct dst_entry *look_up(struct skiff_route *route, const struct skiff_path *path)
{
	skiff_stat_add(route->local->nic->stats, SKIFF_ROUTE_LOOKUPS, 1);
	set_dst(route,
		skiff_path_is_ipv4(path) ? look_up_ipv4(route, path) : look_up_ipv6(route, path));
	return route->dst;
}

/*
 * @route is resolved and has a local address. Returns NULL, or a dst that is valid until the
 * read-side section ends.
 */
struct dst_entry *skiff_route_dst(struct skiff_route *route, const struct skiff_path *path)
{
	skiff_assert_read_locked();
	return likely(is_current(route->dst, route->dst_cookie, path)) ? route->dst :
									 look_up(route, path);
}

/* Resolves @route, and returns its dst if the carrier is the wire and there is one. */
struct dst_entry *skiff_route_to_wire(struct skiff_route *route, const struct skiff_nic *nic,
				      const struct skiff_path *path)
{
	skiff_route_resolve(route, nic, path);
	return route->carrier == SKIFF_CARRIER_WIRE ? skiff_route_dst(route, path) : NULL;
}

/*
 * Copies the carrier and the addresses of an AH's route, @shared, to @route, and returns the dst
 * for the wire, which @route does not own. All are valid until the read-side section ends. Many
 * CPUs may send by one AH, so @shared is written only when it is out of date.
 */
struct dst_entry *skiff_route_borrow(struct skiff_route *route, struct skiff_shared_route *shared,
				     const struct skiff_nic *nic, const struct skiff_path *path)
{
	/* Pairs with the release in next_generation(). */
	unsigned long generation = smp_load_acquire(skiff_generation_of(path->net_cookie));
	unsigned int sequence = read_seqbegin(&shared->lock);
	struct dst_entry *dst = READ_ONCE(shared->route.dst);
	u32 cookie = shared->route.dst_cookie;

	route->local = shared->route.local;
	route->peer = shared->route.peer;
	route->carrier = shared->route.carrier;
	if (shared->route.generation == generation && !read_seqretry(&shared->lock, sequence) &&
	    (route->carrier != SKIFF_CARRIER_WIRE || is_current(dst, cookie, path)))
		return dst;

	write_seqlock(&shared->lock);
	shared->route.source_port = route->source_port;
	dst = skiff_route_to_wire(&shared->route, nic, path);
	route->local = shared->route.local;
	route->peer = shared->route.peer;
	route->carrier = shared->route.carrier;
	write_sequnlock(&shared->lock);
	return dst;
}

/* Whether packets leave at once, and need not wait for an address to be resolved. */
bool skiff_has_next_hop(const struct dst_entry *dst, const struct skiff_path *path)
{
	const void *address = &path->destination.s6_addr32[skiff_path_is_ipv4(path) ? 3 : 0];
	struct neighbour *neighbour = dst_neigh_lookup(dst, address);
	bool valid;

	if (!neighbour)
		return false;
	valid = READ_ONCE(neighbour->nud_state) & NUD_VALID;
	neigh_release(neighbour);
	return valid;
}

/* Returns the header's size. The IPv4 checksum is left zero. */
unsigned int skiff_write_ip_header(void *header, const struct skiff_path *path, u32 udp_length,
				   u16 id)
{
	struct ipv6hdr *ipv6 = header;
	struct iphdr *ipv4 = header;

	if (skiff_path_is_ipv4(path)) {
		*ipv4 = (struct iphdr){
			.version = 4,
			.ihl = sizeof(*ipv4) / 4,
			.tos = path->traffic_class | path->ecn,
			.tot_len = htons(sizeof(*ipv4) + udp_length),
			.id = htons(id),
			.frag_off = htons(IP_DF),
			.ttl = path->hop_limit,
			.protocol = IPPROTO_UDP,
			.saddr = path->source.s6_addr32[3],
			.daddr = path->destination.s6_addr32[3],
		};
		return sizeof(*ipv4);
	}

	ip6_flow_hdr(ipv6, path->traffic_class | path->ecn, htonl(path->flow_label));
	ipv6->payload_len = htons(udp_length);
	ipv6->nexthdr = IPPROTO_UDP;
	ipv6->hop_limit = path->hop_limit;
	ipv6->saddr = path->source;
	ipv6->daddr = path->destination;
	return sizeof(*ipv6);
}
