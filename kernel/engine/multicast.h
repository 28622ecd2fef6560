/* SPDX-License-Identifier: GPL-2.0 OR BSD-2-Clause */
/* Which QPs are in which multicast groups. Multicast always goes by wire. */
#ifndef SKIFF_ENGINE_MULTICAST_H
#define SKIFF_ENGINE_MULTICAST_H

#include "engine/engine.h"
#include "net/mcast.h"

/* Fixed while it is in the table, which is changed under RTNL and read in a hold. */
struct skiff_membership {
	struct hlist_node node;
	struct skiff_mcast *group; /* shared with the device's other members in its namespace */
	struct skiff_qp *qp;
	unsigned int attachments; /* under RTNL: the core counts each, and detaches each */
};

struct hlist_head *skiff_multicast_bucket(const struct in6_addr *group);
void skiff_multicast_deliver(struct skiff_cpu *cpu, const struct skiff_path *path,
			     const struct skiff_span *span);

#endif
