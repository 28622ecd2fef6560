/* SPDX-License-Identifier: GPL-2.0 OR BSD-2-Clause */
/*
 * A train is one UDP GSO skb whose segments are RoCE packets: all of one size, but for a shorter
 * one at the end. It passes through the stack for about the price of one packet.
 */
#ifndef SKIFF_NET_TRAIN_H
#define SKIFF_NET_TRAIN_H

#include "crc/crc.h"
#include "net/pool.h"
#include "net/path.h"
#include "net/txq.h"
#include "transport/span.h"

#define SKIFF_TRAIN_FRAGS 16

struct skiff_frag {
	struct page *page; /* counted */
	u32 offset;
	u32 length;
};

/* One per CPU, used in a hold. */
struct skiff_train {
	/* Set from skiff_train_add() until skiff_train_end(). */
	struct skiff_route *route;
	const struct skiff_path *path;
	struct dst_entry *dst;
	enum skiff_trains mode;
	u16 id_mask; /* IPv6 has no ID */
	struct skiff_crc crc;

	/* Set from skiff_train_charge() until skiff_train_end(). ACKs have no @txq. */
	struct skiff_txq *txq;
	struct skiff_txq_sender *sender;
	/* The host had no room from this packet of the train at this PSN on, and got no more. */
	bool refused;
	u32 refused_psn;
	u32 refused_index;

	u32 first_psn;
	u32 packets;
	u32 bytes;
	u32 segment;
	u32 room; /* the longest packet that may still join */
	u32 frag_count;
	struct skiff_frag frags[SKIFF_TRAIN_FRAGS];
	struct skiff_pool pool;
};

/* train.c */
void skiff_train_begin(struct skiff_train *train, struct skiff_route *route,
		       const struct skiff_path *path, struct dst_entry *dst);
void skiff_train_add(struct skiff_train *train, struct skiff_route *route,
		     const struct skiff_path *path, struct skiff_span *span);
void skiff_train_send(struct skiff_train *train);

static inline void skiff_train_charge(struct skiff_train *train, struct skiff_txq *txq,
				      struct skiff_txq_sender *sender)
{
	train->txq = txq;
	train->sender = sender;
}

/*
 * Call it before the route or the path changes, or their lock is dropped. Returns false if the host
 * has refused packets that were charged.
 */
static inline bool skiff_train_end(struct skiff_train *train)
{
	bool refused;

	if (train->packets)
		skiff_train_send(train);
	refused = train->refused;
	train->route = NULL;
	train->txq = NULL;
	train->sender = NULL;
	train->refused = false;
	return !refused;
}

/* output.c */
unsigned int skiff_train_headers(const struct skiff_train *train, void *headers);
int skiff_output_skb(const struct skiff_address *local, struct sk_buff *skb, u32 packets);
void skiff_train_output(struct skiff_train *train);

#endif
