// SPDX-License-Identifier: GPL-2.0 OR BSD-2-Clause
/* Finds the state that a QP shares with others, and wakes the QPs that wait for their turn. */

#include <linux/rhashtable.h>

#include "engine/engine.h"
#include "engine/peer.h"

static const struct rhashtable_params params = {
	.key_len = sizeof(struct skiff_peer_key),
	.key_offset = offsetof(struct skiff_peer, key),
	.head_offset = offsetof(struct skiff_peer, node),
	.automatic_shrinking = true,
};

static DEFINE_MUTEX(peers_lock);
static struct rhashtable peers;

static void make_key(struct skiff_peer_key *key, const struct skiff_qp *qp,
		     const struct skiff_path *path, u8 mtu_shift)
{
	/* It is compared whole, padding included. */
	memset(key, 0, sizeof(*key));
	key->nic = &skiff_qp_device(qp)->nic;
	key->service = skiff_is_reliable(&qp->transport) ? SKIFF_RC : qp->transport.service;
	if (!path) {
		key->context = qp->context;
		return;
	}
	key->path.source = path->source;
	key->path.destination = path->destination;
	key->path.net_cookie = path->net_cookie;
	key->path.ifindex = path->ifindex;
	key->path.traffic_class = path->traffic_class;
	key->path.sl = path->sl;
	if (qp->context || qp->ib.xrcd)
		key->uid = qp->context ? qp->context->uid : to_skiff_xrcd(qp->ib.xrcd)->uid;
	key->pkey = qp->transport.pkey;
	key->mtu_shift = mtu_shift;
}

static struct skiff_peer *create(const struct skiff_peer_key *key)
{
	struct skiff_peer *peer = kzalloc(sizeof(*peer), GFP_KERNEL_ACCOUNT);
	int err;

	if (!peer)
		return ERR_PTR(-ENOMEM);
	memcpy(&peer->key, key, sizeof(*key));
	skiff_congestion_init(&peer->congestion, key->mtu_shift);
	err = skiff_txq_init(&peer->txq, key->service);
	if (!err) {
		err = rhashtable_insert_fast(&peers, &peer->node, params);
		if (!err)
			return peer;
		skiff_txq_destroy(&peer->txq);
	}
	kfree(peer);
	return ERR_PTR(err);
}

/* @path is NULL for a UD QP. */
struct skiff_peer *skiff_peer_get(const struct skiff_qp *qp, const struct skiff_path *path,
				  u8 mtu_shift)
{
	struct skiff_peer_key key;
	struct skiff_peer *peer;

	make_key(&key, qp, path, mtu_shift);
	mutex_lock(&peers_lock);
	peer = rhashtable_lookup_fast(&peers, &key, params) ?: create(&key);
	if (!IS_ERR(peer))
		peer->users++;
	mutex_unlock(&peers_lock);
	return peer;
}

void skiff_peer_put(struct skiff_peer *peer)
{
	bool last;

	if (!peer)
		return;
	mutex_lock(&peers_lock);
	last = !--peer->users;
	if (last)
		rhashtable_remove_fast(&peers, &peer->node, params);
	mutex_unlock(&peers_lock);
	if (last) {
		skiff_txq_destroy(&peer->txq);
		/* The table's own worker may be walking past it. */
		kfree_rcu(peer, rcu);
	}
}

/*
 * The QP gives up its places in line and its share of the window. Returns the peer that it had. In
 * a hold, under both locks, and skiff_revisit() must follow, for those who were behind it.
 */
struct skiff_peer *skiff_qp_swap_peer(struct skiff_qp *qp, struct skiff_peer *peer)
{
	struct skiff_qp_recovery *recovery = skiff_qp_recovery(qp);
	struct skiff_peer *old = recovery->peer;

	if (old) {
		skiff_txq_leave(&old->txq, &recovery->requests, false);
		skiff_txq_leave(&old->txq, &recovery->replies, false);
	}
	skiff_share_move(&qp->transport,
			 peer && skiff_is_reliable(&qp->transport) ? &peer->congestion : NULL);
	recovery->peer = peer;
	recovery->requests = (struct skiff_txq_sender){ .qp = qp };
	recovery->replies = (struct skiff_txq_sender){ .qp = qp };
	INIT_LIST_HEAD(&recovery->requests.node);
	INIT_LIST_HEAD(&recovery->replies.node);
	qp->on_wire = false;
	return old;
}

/* A QP leaves every line before it is freed, and after the last hold that missed its death. */
void skiff_engine_wake(struct skiff_qp *qp)
{
	if (!READ_ONCE(qp->dead))
		skiff_revisit_qp(qp);
}

void skiff_engine_run_woken(void)
{
	skiff_revisit_on_credit(this_cpu_ptr(skiff_cpus), SKIFF_TURN_BUDGET);
}

void skiff_host_wake(struct skiff_transport *transport)
{
	skiff_engine_wake(skiff_qp_of(transport));
}

bool skiff_host_still_queued(struct skiff_transport *transport)
{
	struct skiff_qp *qp = skiff_qp_of(transport);
	const struct skiff_qp_recovery *recovery = skiff_qp_recovery(qp);
	struct skiff_route *route = &qp->request_route;
	struct dst_entry *dst;

	if (!qp->on_wire || !skiff_txq_holds(skiff_qp_txq(qp), recovery->newest_mark) ||
	    skiff_txq_is_stuck(skiff_qp_txq(qp)) ||
	    time_after(jiffies, recovery->marked_at + nsecs_to_jiffies(SKIFF_TXQ_STUCK_NS)))
		return false;
	/* If it is the next hop that they wait for, the peer is as good as silent. */
	skiff_route_resolve(route, &skiff_qp_device(qp)->nic, &qp->path);
	dst = route->local && !route->peer ? skiff_route_dst(route, &qp->path) : NULL;
	return dst && skiff_has_next_hop(dst, &qp->path);
}

int skiff_peers_init(void)
{
	return rhashtable_init(&peers, &params);
}

void skiff_peers_exit(void)
{
	rhashtable_destroy(&peers);
}
