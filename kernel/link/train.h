/* SPDX-License-Identifier: GPL-2.0 OR BSD-2-Clause */
/*
 * A train is one UDP GSO skb whose segments are RoCE packets or native frames: all of one size, but
 * for a shorter one at the end. It passes through the stack for about the price of one packet.
 */
#ifndef SKIFF_LINK_TRAIN_H
#define SKIFF_LINK_TRAIN_H

#include <linux/bvec.h>
#include <linux/mm.h>

#include "crc/crc.h"
#include "link/route.h"
#include "link/txq.h"
#include "proto/frame.h"

/*
 * A train's limits: the packets that UDP segmentation and GRO accept, and the bytes that a 16-bit
 * IP length leaves, even inside a tunnel.
 */
#define SKIFF_TRAIN_PACKETS 64
#define SKIFF_TUNNEL_BYTES 256
#define SKIFF_TRAIN_BYTES (U16_MAX - SKIFF_TUNNEL_BYTES - SKIFF_IPV6_BYTES - SKIFF_UDP_BYTES)

/* A message with no more payload than this, and an ACK, fit in a frame that any path takes. */
#define SKIFF_SHORT_BYTES 384

#define SKIFF_POOL_CHUNKS 16
#define SKIFF_POOL_EXTRA_CHUNKS 48 /* for as much as the host's queue holds on a fast link */
/* Each lies in a chunk of its own, so the pool cannot come round to one that the train is using. */
#define SKIFF_TRAIN_FRAGS SKIFF_POOL_CHUNKS

/*
 * Pages to build packets in. They are used again, without zeroing, once the stack has let go of
 * them. Each CPU has one pool, in its train.
 */
struct skiff_pool {
	struct page *chunks[SKIFF_POOL_CHUNKS + SKIFF_POOL_EXTRA_CHUNKS]; /* a ring, oldest next */
	unsigned int extra_chunks; /* how many the ring has grown by */
	unsigned int current_chunk;
	u32 used; /* of the current chunk */
	u32 size; /* of the current chunk */
};

/* A connection's IP and UDP headers, but for their lengths, IPv4 ID, source port and checksums. */
struct skiff_headers {
	u8 bytes[SKIFF_IPV6_BYTES + SKIFF_UDP_BYTES];
	u32 ip_bytes;
	__wsum pseudo_sum; /* what the addresses and the protocol add to the UDP checksum */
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

	/* Set from skiff_frames_begin() until skiff_train_end(). */
	u32 frame_bytes; /* of a full frame; 0 in a train of RoCE packets */
	u32 crc_bytes; /* 0 if the UDP checksum is to do */
	u8 *frame; /* the one that is being filled, or NULL */
	u8 *record; /* where its next record goes */
	u32 frame_room; /* the bytes that are left from there */
	u32 records;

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
	struct bio_vec frags[SKIFF_TRAIN_FRAGS];
	struct skiff_pool pool;

	struct sk_buff *skb; /* of a short frame, between skiff_short_begin() and its sending */
	/* Room for skiff_frames_seal(). */
	const u8 *frames[SKIFF_TRAIN_PACKETS];
	u32 crcs[SKIFF_TRAIN_PACKETS];
};

static inline struct page *skiff_pool_page(const struct skiff_pool *pool)
{
	return pool->chunks[pool->current_chunk];
}

/* train.c */
void skiff_pool_rewind(struct skiff_pool *pool);
bool skiff_pool_advance(struct skiff_pool *pool);
void skiff_pool_free(struct skiff_pool *pool);
void skiff_train_begin(struct skiff_train *train, struct skiff_route *route,
		       const struct skiff_path *path, struct dst_entry *dst);
bool __skiff_train_make_room(struct skiff_train *train, u32 size, u32 psn);
void skiff_train_send(struct skiff_train *train);

/* packet_tx.c */
void skiff_train_add(struct skiff_train *train, struct skiff_route *route,
		     const struct skiff_path *path, struct skiff_span *span);

/* frame_tx.c */
u32 skiff_frame_limit(const struct dst_entry *dst, const struct skiff_path *path);
void skiff_frames_begin(struct skiff_train *train, struct skiff_route *route,
			const struct skiff_path *path, u32 frame_bytes, bool crc);
void skiff_frames_add(struct skiff_train *train, struct skiff_span *span);
void skiff_frames_pad(struct skiff_train *train);
void skiff_frames_close(struct skiff_train *train);
void skiff_frames_seal(struct skiff_train *train);
void skiff_frame_send_short(struct skiff_train *train, const struct skiff_headers *headers,
			    const struct skiff_span *ack, struct skiff_span *span, bool crc);

/* Returns room for one more datagram, which starts with @psn, or NULL. It may send the others. */
static inline u8 *skiff_train_reserve(struct skiff_train *train, u32 size, u32 psn)
{
	struct skiff_pool *pool = &train->pool;
	struct bio_vec *frag;
	u8 *packet;

	if ((size > train->room || pool->used + size > pool->size) &&
	    !__skiff_train_make_room(train, size, psn))
		return NULL;

	frag = &train->frags[train->frag_count - 1];
	packet = page_address(frag->bv_page) + pool->used;
	pool->used += size;
	frag->bv_len += size;
	train->bytes += size;
	train->packets++;
	if (size < train->segment || train->packets == SKIFF_TRAIN_PACKETS ||
	    train->mode == SKIFF_TRAINS_OFF)
		train->room = 0;
	else
		train->room = min(size, SKIFF_TRAIN_BYTES - train->bytes);
	return packet;
}

/*
 * Reserves up to @count more datagrams right behind the newest, and returns how many. The train
 * must have room for one. Its last place is left to skiff_train_reserve(), which can end a train.
 */
static inline u32 skiff_train_extend(struct skiff_train *train, u32 count)
{
	u32 space = min(train->pool.size - train->pool.used,
			SKIFF_TRAIN_BYTES - train->bytes - train->segment);

	count = min3(count, space / train->segment, SKIFF_TRAIN_PACKETS - 1 - train->packets);
	train->packets += count;
	train->pool.used += count * train->segment;
	train->frags[train->frag_count - 1].bv_len += count * train->segment;
	train->bytes += count * train->segment;
	return count;
}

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

	if (train->frame)
		skiff_frames_close(train);
	if (train->packets)
		skiff_train_send(train);
	refused = train->refused;
	train->frame_bytes = 0;
	train->route = NULL;
	train->txq = NULL;
	train->sender = NULL;
	train->refused = false;
	return !refused;
}

/* output.c */
unsigned int skiff_train_headers(const struct skiff_train *train, void *headers);
int skiff_output_skb(const struct skiff_address *local, struct sk_buff *skb, u32 packets,
		     bool native);
void skiff_train_output(struct skiff_train *train);
void skiff_headers_init(struct skiff_headers *headers, const struct skiff_path *path);
u8 *skiff_short_begin(struct skiff_train *train, const struct skiff_headers *headers, u32 bytes);
void skiff_short_send(struct skiff_train *train);

#endif
