// SPDX-License-Identifier: GPL-2.0 OR BSD-2-Clause
/*
 * Finds the peers whose hosts have died without a word. A QP notices that only by a request of its
 * own, and has none while it waits for a FIN or for the rest of a message.
 */

#include "fabric.h"

#define ROUND_MS 5000
/* Half a message is rare, and the provider cannot see it, so it has every peer probed, but seldom. */
#define ROUNDS_FOR_ALL 12

static bool is_idle(struct conn *conn)
{
	const struct skiff_ring *ring = &conn->sq->ring;

	return conn->state == CONN_READY &&
	       load_acquire(&ring->header->device_index) == ring->index;
}

/* The peer's device answers an empty READ by itself, even while its process is stopped. */
void probe_peers(struct domain *domain, int64_t now)
{
	bool all = !(++domain->probe_rounds % ROUNDS_FOR_ALL);
	struct conn *conn;
	struct ep *ep;

	domain->probe_at = now + ROUND_MS;
	LIST_FOREACH(ep, &domain->eps, in_domain) {
		/* Earlier probes keep their places in the ring until their completions are taken. */
		ep_progress(ep);
		LIST_FOREACH(conn, &ep->conns, in_ep)
			if ((all || !TAILQ_EMPTY(&conn->peer->rendezvous)) && is_idle(conn))
				post_empty_read(conn);
	}
}
