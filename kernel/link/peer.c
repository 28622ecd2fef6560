// SPDX-License-Identifier: GPL-2.0 OR BSD-2-Clause
/* Finds the window and the host queue that a link shares with others to the same place. */

#include <linux/rhashtable.h>

#include "link/link.h"

static const struct rhashtable_params params = {
	.key_len = sizeof(struct skiff_peer_key),
	.key_offset = offsetof(struct skiff_peer, key),
	.head_offset = offsetof(struct skiff_peer, node),
	.automatic_shrinking = true,
};

static DEFINE_MUTEX(peers_lock);
static struct rhashtable peers;

static struct skiff_peer *create(const struct skiff_peer_key *key)
{
	struct skiff_peer *peer = kzalloc(sizeof(*peer), GFP_KERNEL_ACCOUNT);
	int err;

	if (!peer)
		return ERR_PTR(-ENOMEM);
	memcpy(&peer->key, key, sizeof(*key));
	spin_lock_init(&peer->lock);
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

/*
 * Returns a counted peer: that for a connection of user @uid along @path, or if @path is NULL that
 * for the datagrams of @client.
 */
struct skiff_peer *skiff_peer_get(const struct skiff_link *link, const struct skiff_path *path,
				  u8 mtu_shift, kuid_t uid, const void *client)
{
	const struct skiff_transport *transport = &link->transport;
	struct skiff_peer_key key;
	struct skiff_peer *peer;

	/* The key is compared whole, padding included. */
	memset(&key, 0, sizeof(key));
	key.nic = link->nic;
	key.service = skiff_is_reliable(transport) ? SKIFF_RC : skiff_service(transport);
	if (path) {
		memcpy(&key.path, path, sizeof(*path));
		key.path.flow_label = 0;
		key.path.hop_limit = 0;
		key.uid = uid;
		key.pkey = skiff_pkey(transport);
		key.mtu_shift = mtu_shift;
	} else {
		key.client = client;
	}

	mutex_lock(&peers_lock);
	peer = rhashtable_lookup_fast(&peers, &key, params) ?: create(&key);
	if (!IS_ERR(peer))
		peer->users++;
	mutex_unlock(&peers_lock);
	return peer;
}

void skiff_peer_put(struct skiff_peer *peer)
{
	if (!peer)
		return;
	mutex_lock(&peers_lock);
	if (!--peer->users) {
		rhashtable_remove_fast(&peers, &peer->node, params);
		skiff_txq_destroy(&peer->txq);
		/* The table's own worker may be walking past it. */
		kfree_rcu(peer, rcu);
	}
	mutex_unlock(&peers_lock);
}

/*
 * Gives the link a new peer, or none, and returns the old one. The link gives up its places in line
 * and its part of the window, so skiff_run_deferred() must follow, to run those behind it.
 */
struct skiff_peer *skiff_link_swap_peer(struct skiff_link *link, struct skiff_peer *peer)
{
	bool reliable = skiff_is_reliable(&link->transport);
	struct skiff_wire *wire = link->wire;
	struct skiff_peer *old = wire->peer;

	lockdep_assert_held(&link->requester_lock);
	lockdep_assert_held(&link->responder_lock);
	if (old) {
		skiff_txq_leave(&old->txq, &wire->requests, false);
		skiff_txq_leave(&old->txq, &wire->responses, false);
	}
	if (old && reliable) {
		spin_lock(&old->lock);
		skiff_share_leave(&link->transport);
		spin_unlock(&old->lock);
	}
	skiff_share_join(&link->transport, peer && reliable ? &peer->congestion : NULL);
	wire->peer = peer;
	wire->requests = (struct skiff_txq_sender){ .wake = &link->deferred };
	wire->responses = wire->requests;
	INIT_LIST_HEAD(&wire->requests.node);
	INIT_LIST_HEAD(&wire->responses.node);
	link->on_wire = false;
	return old;
}

int skiff_peers_init(void)
{
	return rhashtable_init(&peers, &params);
}

void skiff_peers_exit(void)
{
	rhashtable_destroy(&peers);
}
