/* SPDX-License-Identifier: GPL-2.0 OR BSD-2-Clause */
/* From the addresses that a client gave to a carrier and, for the wire, a next hop. */
#ifndef SKIFF_NET_PATH_H
#define SKIFF_NET_PATH_H

#include "net/address.h"
#include "transport/icrc.h"

/* It holds values only, so it outlives its GID and works again if that comes back. */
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
	struct skiff_address *local; /* NULL if the GID is gone or its link is down */
	struct skiff_address *peer; /* NULL for the wire */
	struct dst_entry *dst;
	struct hlist_node
		holder; /* on the list of @local, under a global lock, while it has @dst */
	u32 dst_cookie;
	__be16 source_port;
	u16 next_id;
	struct skiff_icrc_seed seed; /* for the length that was last sent */
};

/* An address handle's, which all QPs that send by it use. Readers and writers go by @lock. */
struct skiff_shared_route {
	seqlock_t lock;
	struct skiff_route route;
};

void skiff_route_forget(struct skiff_route *route);
void skiff_routes_drop_dsts(struct skiff_address *address);
void skiff_route_refresh(struct skiff_route *route, const struct skiff_nic *nic,
			 const struct skiff_path *path, unsigned long generation);
struct dst_entry *skiff_route_dst(struct skiff_route *route, const struct skiff_path *path);
struct dst_entry *skiff_route_borrow(struct skiff_route *route, struct skiff_shared_route *shared,
				     const struct skiff_nic *nic, const struct skiff_path *path);
bool skiff_has_next_hop(const struct dst_entry *dst, const struct skiff_path *path);
unsigned int skiff_write_ip_header(void *header, const struct skiff_path *path, u32 udp_length,
				   u16 id);

static inline bool skiff_path_is_ipv4(const struct skiff_path *path)
{
	return ipv6_addr_v4mapped(&path->source);
}

/* Makes @route good for the rest of the hold. */
static inline void skiff_route_resolve(struct skiff_route *route, const struct skiff_nic *nic,
				       const struct skiff_path *path)
{
	/* Pairs with the release in next_generation(). */
	unsigned long generation = smp_load_acquire(skiff_generation_of(path->net_cookie));

	if (unlikely(route->generation != generation))
		skiff_route_refresh(route, nic, path, generation);
}

#endif
