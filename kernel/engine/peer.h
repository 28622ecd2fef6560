/* SPDX-License-Identifier: GPL-2.0 OR BSD-2-Clause */
/* What the QPs that send to the same place by wire have in common. */
#ifndef SKIFF_ENGINE_PEER_H
#define SKIFF_ENGINE_PEER_H

#include <linux/rhashtable-types.h>

#include "engine/qp.h"
#include "transport/congestion.h"

/*
 * QPs share only if their packets meet the same queues, and if they could harm each other anyway: a
 * program can fake congestion for its own QP. A UD QP has no one path, and shares with its process.
 */
struct skiff_peer_key {
	const struct skiff_nic *nic;
	const struct skiff_context *context; /* of UD QPs */
	struct skiff_path path; /* without the fields that do not choose a queue */
	kuid_t uid;
	u16 pkey;
	u8 mtu_shift;
	u8 service;
};

struct skiff_peer {
	struct skiff_peer_key key; /* fixed */
	struct rhash_head node; /* this and the next are under the lock in peer.c */
	unsigned int users;
	struct rcu_head rcu;

	/* Each has its own lock. */
	struct skiff_congestion congestion;
	struct skiff_txq txq;
};

int skiff_peers_init(void);
void skiff_peers_exit(void);
struct skiff_peer *skiff_peer_get(const struct skiff_qp *qp, const struct skiff_path *path,
				  u8 mtu_shift);
void skiff_peer_put(struct skiff_peer *peer);
struct skiff_peer *skiff_qp_swap_peer(struct skiff_qp *qp, struct skiff_peer *peer);

static inline struct skiff_txq *skiff_qp_txq(const struct skiff_qp *qp)
{
	return &skiff_qp_recovery(qp)->peer->txq;
}

#endif
