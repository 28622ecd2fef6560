// SPDX-License-Identifier: GPL-2.0 OR BSD-2-Clause
/*
 * Finds the peers whose hosts have died without a word. A QP notices that only by a request of its
 * own, and has none while it waits for a FIN or for the rest of a message. Other peers are not
 * probed, so that their connections outlast an outage of the network.
 */

#include "fabric.h"

#define ROUND_MS 5000
/* Half a message is rare, and finding one takes a system call for each peer. */
#define ROUNDS_FOR_HALVES 12

static bool is_receiving(const struct conn *conn)
{
	uint32_t receiving = 0;

	call_device(conn->ep->domain, TAG_RING, QP_IS_RECEIVING, attr_queue(conn->qp),
		    skiff_attr_out(SKIFF_ATTR_RESPONSE, &receiving, sizeof(receiving)));
	return receiving;
}

static bool is_idle(const struct conn *conn)
{
	const struct skiff_ring *ring = &conn->sq->ring;

	return conn->state == CONN_READY &&
	       load_acquire(&ring->header->device_index) == ring->index;
}

/* The peer's device answers an empty READ by itself, even while its process is stopped. */
void probe_peers(struct domain *domain, int64_t now)
{
	bool halves = !(++domain->probe_rounds % ROUNDS_FOR_HALVES);
	struct conn *conn;
	struct ep *ep;

	domain->probe_at = now + ROUND_MS;
	LIST_FOREACH(ep, &domain->eps, in_domain) {
		/* A probe keeps its place in the ring until its completion is taken. */
		ep_progress(ep);
		LIST_FOREACH(conn, &ep->conns, in_ep)
			if (is_idle(conn) && (!TAILQ_EMPTY(&conn->peer->rendezvous) ||
					      (halves && is_receiving(conn))))
				post_empty_read(conn);
	}
}
