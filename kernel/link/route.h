/* SPDX-License-Identifier: GPL-2.0 OR BSD-2-Clause */
/*
 * Routes lead from the addresses that a client gave to a carrier and, for the wire, to a next hop.
 * Hooks let injected faults get at the traffic on its way.
 */
#ifndef SKIFF_LINK_ROUTE_H
#define SKIFF_LINK_ROUTE_H

#include <linux/jump_label_ratelimit.h>

#include "link/address.h"
#include "link/icrc.h"

/*
 * Where a QP or an AH sends. It has no pointers, so it outlives its GID, and works again if that
 * comes back.
 */
struct skiff_path {
	struct in6_addr source;
	struct in6_addr destination;
	u64 net_cookie;
	int ifindex;
	u32 flow_label;
	u8 traffic_class;
	u8 ecn; /* joins the traffic class on the wire */
	u8 hop_limit;
	u8 sl;
};

/* What a path led to when it was last used. Guarded by the lock of the QP's half that has it. */
struct skiff_route {
	unsigned long generation; /* the pointers to addresses are good while it is current */
	struct skiff_address *local; /* NULL if the GID is gone or its netdev is down */
	struct skiff_address *peer; /* for the direct carrier */
	struct dst_entry *dst;
	/* On the list of @local, under a global lock, while it has @dst. */
	struct hlist_node holder;
	enum skiff_carrier carrier;
	u32 dst_cookie; /* for dst_check(), which needs one only over IPv6 */
	__be16 source_port;
	u16 next_id; /* the IPv4 ID of the next packet */
	struct skiff_icrc_seed seed; /* for the length that was last sent */
};

/* An address handle's, which all QPs that send by it use. Readers and writers go by @lock. */
struct skiff_shared_route {
	seqlock_t lock;
	struct skiff_route route;
};

/*
 * The address vector of an AH. It is fixed, but for @route. It is freed by RCU, because an AH may
 * be destroyed by a caller that cannot wait.
 */
struct skiff_av {
	struct rcu_head rcu;
	const void *pd;
	struct skiff_path path;
	struct skiff_shared_route route;
};

struct skiff_link;
struct skiff_request;

/*
 * The hooks of injected faults. As with netfilter, a static key keeps each call site a no-op while
 * none is in use. The table is fixed. All but the last are called in a read-side section.
 */
struct skiff_hooks {
	/* A request has been posted. */
	void (*request)(struct skiff_link *link, struct skiff_request *request);
	/* A receive is wanted. Returns whether to pretend that none is posted. */
	bool (*no_recv)(struct skiff_link *link);
	/* A hooked device's packet is about to go to IP. Returns whether it took the skb. */
	bool (*packet)(const struct skiff_address *local, const struct skiff_path *path,
		       struct sk_buff *skb);
	/* An address has left the tables, and none of its packets may be kept any longer. */
	void (*address_gone)(const struct skiff_address *address);
};

/* Set when the module loads, or NULL. Whoever sets it turns the key on while it has work to do. */
extern const struct skiff_hooks *skiff_hooks;
extern struct static_key_false_deferred skiff_hooks_key;

#define skiff_hooks_on() static_branch_unlikely(&skiff_hooks_key.key)
#define skiff_nic_is_hooked(nic) (skiff_hooks_on() && READ_ONCE((nic)->hooked))
#define skiff_nic_is_held_down(nic) (skiff_hooks_on() && READ_ONCE((nic)->held_down))

void skiff_route_forget(struct skiff_route *route);
void skiff_routes_drop_dsts(struct skiff_address *address);
void skiff_route_refresh(struct skiff_route *route, const struct skiff_nic *nic,
			 const struct skiff_path *path, unsigned long generation);
struct dst_entry *skiff_route_dst(struct skiff_route *route, const struct skiff_path *path);
struct dst_entry *skiff_route_to_wire(struct skiff_route *route, const struct skiff_nic *nic,
				      const struct skiff_path *path);
struct dst_entry *skiff_route_borrow(struct skiff_route *route, struct skiff_shared_route *shared,
				     const struct skiff_nic *nic, const struct skiff_path *path);
bool skiff_has_next_hop(const struct dst_entry *dst, const struct skiff_path *path);
unsigned int skiff_write_ip_header(void *header, const struct skiff_path *path, u32 udp_length,
				   u16 id);

static inline bool skiff_path_is_ipv4(const struct skiff_path *path)
{
	return ipv6_addr_v4mapped(&path->source);
}

/* Brings @route up to date. It is then valid until the read-side section ends. */
static inline void skiff_route_resolve(struct skiff_route *route, const struct skiff_nic *nic,
				       const struct skiff_path *path)
{
	/* Pairs with the release in next_generation(). */
	unsigned long generation = smp_load_acquire(skiff_generation_of(path->net_cookie));

	skiff_assert_read_locked();
	if (unlikely(route->generation != generation))
		skiff_route_refresh(route, nic, path, generation);
}

#endif
