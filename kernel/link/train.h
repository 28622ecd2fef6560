/* SPDX-License-Identifier: GPL-2.0 OR BSD-2-Clause */
/*
 * A train is one UDP GSO skb whose segments are RoCE packets: all of one size, but for a shorter
 * one at the end. It passes through the stack for about the price of one packet.
 */
#ifndef SKIFF_LINK_TRAIN_H
#define SKIFF_LINK_TRAIN_H

#include <linux/bvec.h>
#include <linux/mm.h>

#include "crc/crc.h"
#include "link/route.h"
#include "link/txq.h"
#include "proto/span.h"

#define SKIFF_TRAIN_FRAGS 16
#define SKIFF_POOL_CHUNKS 16

/*
 * Pages to build packets in. They are used again, without zeroing, once the stack has let go of
 * them. Each CPU has one pool, in its train.
 */
struct skiff_pool {
	struct page *chunks[SKIFF_POOL_CHUNKS];
	unsigned int current_chunk;
	u32 used; /* of the current chunk */
	u32 size; /* of the current chunk */
};

/* The train that a CPU is building. It is used only in that CPU's read-side sections. */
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
	/*
	 * The host had no room for packet @refused_index of the train that began at @refused_psn.
	 * Nothing after that packet is sent.
	 */
	bool refused;
	u32 refused_psn;
	u32 refused_index;

	/* The packets that have been built and not yet sent. */
	u32 first_psn;
	u32 packets;
	u32 bytes;
	u32 segment; /* the size of the first */
	u32 room; /* the longest packet that may still join */
	u32 frag_count;
	struct bio_vec frags[SKIFF_TRAIN_FRAGS]; /* each holds a reference to its page */
	struct skiff_pool pool;
};

static inline struct page *skiff_pool_page(const struct skiff_pool *pool)
{
	return pool->chunks[pool->current_chunk];
}

/* Goes back to the start of the current chunk, which is warm, if nobody else has it. */
static inline void skiff_pool_rewind(struct skiff_pool *pool)
{
	if (pool->used && page_ref_count(skiff_pool_page(pool)) == 1)
		pool->used = 0;
}

/* train.c */
bool skiff_pool_advance(struct skiff_pool *pool);
void skiff_pool_free(struct skiff_pool *pool);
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
