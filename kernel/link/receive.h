/* SPDX-License-Identifier: GPL-2.0 OR BSD-2-Clause */
/* Checks arriving packets and trains, and joins them into spans. */
#ifndef SKIFF_LINK_RECEIVE_H
#define SKIFF_LINK_RECEIVE_H

#include "link/address.h"
#include "proto/span.h"

/*
 * Spans from one skb, every packet of which has a good ICRC. They belong to the receiving CPU, and
 * are valid until the handler returns.
 */
struct skiff_arrival {
	const struct skiff_address *local; /* NULL for multicast */
	u64 net_cookie;
	int ifindex;
	bool ipv4;
	bool congested; /* its ECN field says so */
	bool continued; /* earlier spans of the same skb have been delivered */
	struct in6_addr source;
	struct in6_addr destination;
	const void *ip_header;
	struct skiff_span *spans;
	u32 count;
};

/* @handler is given all that arrives, in a read-side section. It is the wire's one way in. */
int skiff_receive_init(void (*handler)(struct skiff_arrival *arrival));
void skiff_receive_exit(void);

void skiff_drop_on_netdev(u64 net_cookie, int ifindex, enum skiff_stat reason, u32 packets);

/* Takes an skb whose data starts at its UDP header. */
void skiff_receive(struct net *net, struct sk_buff *skb, bool ipv4);

#endif
