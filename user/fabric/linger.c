// SPDX-License-Identifier: GPL-2.0 OR BSD-2-Clause
/*
 * Lets a closing endpoint finish what the program thinks is done: its injects, and the FINs of the
 * rendezvous that it has received.
 */

#include <unistd.h>

#include "fabric.h"

#define LINGER_MS 5000
#define NAP_US 500

/* The device's own FINs are not in the ring, but an empty READ completes only after them. */
static bool is_settled(struct conn *conn)
{
	if (conn->state == CONN_FAILED || (conn->state != CONN_READY && conn_is_drained(conn)))
		return true;
	if (!conn->has_last_read)
		conn->has_last_read = post_empty_read(conn);
	return conn->has_last_read && conn_is_drained(conn);
}

void ep_linger(struct ep *ep)
{
	int64_t deadline = deadline_after(LINGER_MS);

	for (;;) {
		bool settled = true;
		struct conn *conn;

		ep_progress(ep);
		LIST_FOREACH(conn, &ep->conns, in_ep)
			settled &= is_settled(conn);
		if (settled || now_ms() >= deadline)
			return;
		domain_unlock(ep->domain);
		usleep(NAP_US);
		domain_lock(ep->domain);
	}
}
