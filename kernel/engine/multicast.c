// SPDX-License-Identifier: GPL-2.0 OR BSD-2-Clause
#include <linux/hashtable.h>

#include "engine/multicast.h"
#include "net/receive.h"

static DEFINE_HASHTABLE(memberships, 10);

struct hlist_head *skiff_multicast_bucket(const struct in6_addr *group)
{
	/* Keyed, because any user can choose groups. */
	static u32 key;

	net_get_random_once(&key, sizeof(key));
	return &memberships[__ipv6_addr_jhash(group, key) % HASH_SIZE(memberships)];
}

/* Gives a copy to each member that listens on the netdev that the datagram came in on. */
void skiff_multicast_deliver(struct skiff_cpu *cpu, const struct skiff_path *path,
			     const struct skiff_span *span)
{
	const struct skiff_membership *member;
	bool heard = false;

	hlist_for_each_entry_rcu(member, skiff_multicast_bucket(&path->destination), node) {
		const struct skiff_address *local = skiff_mcast_listener(member->group, path);

		if (!local)
			continue;
		if (skiff_nic_is_held_down(local->nic)) {
			skiff_count_drop(local->nic->counters, member->qp->ib.qp_num,
					 SKIFF_FAULT_PORT_DOWN_PKTS, 1);
			continue;
		}
		skiff_count(local->nic->counters, SKIFF_RCVD_PKTS, 1);
		skiff_receive_datagram(cpu, member->qp, local, path, span);
		heard = true;
	}
	if (!heard)
		skiff_drop_on_link(path->net_cookie, path->ifindex, SKIFF_DROP_NO_QP, 1);
}
