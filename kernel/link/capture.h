/* SPDX-License-Identifier: GPL-2.0 OR BSD-2-Clause */
/*
 * Captures see a device's traffic as RoCE packets, whichever carrier and format it has. A static
 * key keeps each call site a no-op while there is none.
 */
#ifndef SKIFF_LINK_CAPTURE_H
#define SKIFF_LINK_CAPTURE_H

#include "link/link.h"

extern struct static_key_false_deferred skiff_capture_key;

#define skiff_capture_on() static_branch_unlikely(&skiff_capture_key.key)

/* What a capture is to see, and who has asked for it. */
struct skiff_capture_filter {
	u64 net_cookie;
	bool every_namespace; /* otherwise only the traffic of the GIDs in that one */
	u32 qpn; /* 0 for all */
};

struct file *skiff_capture_open(struct skiff_nic *nic, const struct skiff_capture_filter *filter,
				u32 bytes);
void skiff_captures_allow(struct skiff_nic *nic, bool allow);
void skiff_captures_exit(void);

/* The call sites are in read-side sections, and come before the span's cursor is used. */
void __skiff_capture_sent(const struct skiff_link *link, const struct skiff_address *from,
			  const struct skiff_address *to, __be16 source_port,
			  const struct skiff_span *span);
void skiff_capture_arrival(const struct skiff_arrival *arrival);

/* @link is sending @span by @route, which has a local address, and by wire. */
static __always_inline void skiff_capture_wire(const struct skiff_link *link,
					       const struct skiff_route *route,
					       const struct skiff_span *span)
{
	if (skiff_capture_on())
		__skiff_capture_sent(link, route->local, NULL, route->source_port, span);
}

/* @link is sending a request or a datagram by the direct carrier. */
static __always_inline void skiff_capture_direct(const struct skiff_link *link,
						 const struct skiff_span *span)
{
	const struct skiff_route *route = &link->request_route;

	if (skiff_capture_on())
		__skiff_capture_sent(link, route->local, route->peer, route->source_port, span);
}

#endif
