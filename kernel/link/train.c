// SPDX-License-Identifier: GPL-2.0 OR BSD-2-Clause
/* Segments spans into packets, and lines those up in trains. */

#include <linux/sizes.h>
#include <linux/unaligned.h>

#include "link/train.h"
#include "proto/packet.h"

/*
 * A train's limits: the packets that UDP segmentation and GRO accept, and the bytes that a 16-bit
 * IP length leaves, even inside a tunnel.
 */
#define MAX_PACKETS 64
#define TUNNEL_BYTES 256
#define MAX_BYTES (U16_MAX - TUNNEL_BYTES - SKIFF_IPV6_BYTES - SKIFF_UDP_BYTES)

/* Up to this, one pass of the CRC over the whole packet beats fusing it with the copy. */
#define SHORT_PAYLOAD 128

#define CHUNK_FLAGS (GFP_ATOMIC | __GFP_COMP | __GFP_NOWARN | __GFP_NOMEMALLOC)

/* Moves on to an empty chunk that can hold any packet. */
bool skiff_pool_advance(struct skiff_pool *pool)
{
	struct page **chunk;

	pool->current_chunk = (pool->current_chunk + 1) % SKIFF_POOL_CHUNKS;
	chunk = &pool->chunks[pool->current_chunk];
	if (*chunk && page_ref_count(*chunk) > 1) {
		put_page(*chunk);
		*chunk = NULL;
	}
	if (!*chunk)
		*chunk = alloc_pages(CHUNK_FLAGS, get_order(SZ_32K));
	if (!*chunk)
		*chunk = alloc_pages(CHUNK_FLAGS, get_order(SZ_8K));

	pool->used = 0;
	pool->size = *chunk ? page_size(*chunk) : 0;
	return *chunk;
}

void skiff_pool_free(struct skiff_pool *pool)
{
	for (unsigned int i = 0; i < SKIFF_POOL_CHUNKS; i++)
		if (pool->chunks[i])
			put_page(pool->chunks[i]);
}

void skiff_train_send(struct skiff_train *train)
{
	skiff_crc_close(&train->crc);
	skiff_train_output(train);
	train->route->next_id += train->packets;
	train->packets = 0;
	train->bytes = 0;
	train->frag_count = 0;
	train->room = 0;
}

/*
 * Starts a train. Only a route that does not own its @dst needs to call this; for the others,
 * skiff_train_add() does.
 */
void skiff_train_begin(struct skiff_train *train, struct skiff_route *route,
		       const struct skiff_path *path, struct dst_entry *dst)
{
	train->route = route;
	train->path = path;
	train->dst = dst;
	train->mode = READ_ONCE(route->local->nic->trains);
	if (skiff_nic_is_hooked(route->local->nic))
		train->mode = SKIFF_TRAINS_OFF;
	train->id_mask = skiff_path_is_ipv4(path) ? U16_MAX : 0;
	skiff_crc_open(&train->crc);
}

/* Starts a fragment with room for @size bytes, and a new train if this one cannot take them. */
static noinline bool make_room(struct skiff_train *train, u32 size, u32 psn)
{
	struct skiff_pool *pool = &train->pool;

	if (train->packets && (size > train->room || train->frag_count == SKIFF_TRAIN_FRAGS))
		skiff_train_send(train);
	if (!train->packets) {
		train->segment = size;
		train->first_psn = psn;
		skiff_pool_rewind(pool);
	}
	if (pool->used + size > pool->size && !skiff_pool_advance(pool))
		return false;

	get_page(skiff_pool_page(pool));
	train->frags[train->frag_count++] =
		(struct bio_vec){ .bv_page = skiff_pool_page(pool), .bv_offset = pool->used };
	return true;
}

static inline u8 *reserve(struct skiff_train *train, u32 size, u32 psn)
{
	struct skiff_pool *pool = &train->pool;
	struct bio_vec *frag;
	u8 *packet;

	if ((size > train->room || pool->used + size > pool->size) && !make_room(train, size, psn))
		return NULL;

	frag = &train->frags[train->frag_count - 1];
	packet = page_address(frag->bv_page) + pool->used;
	pool->used += size;
	frag->bv_len += size;
	train->bytes += size;
	train->packets++;
	if (size < train->segment || train->packets == MAX_PACKETS ||
	    train->mode == SKIFF_TRAINS_OFF)
		train->room = 0;
	else
		train->room = min(size, MAX_BYTES - train->bytes);
	return packet;
}

static noinline void compute_seed(struct skiff_train *train, u32 size)
{
	u32 headers[(SKIFF_IPV6_BYTES + SKIFF_UDP_BYTES) / 4];

	skiff_train_headers(train, headers);
	skiff_icrc_compute_seed(&train->route->seed, headers, train->id_mask, size);
}

/* Copies the payload in behind the headers, and seals the packet with its padding and ICRC. */
static inline void fill(struct skiff_train *train, u8 *packet, u32 header_bytes,
			struct skiff_cursor *payload, u32 length, u32 size)
{
	struct skiff_route *route = train->route;
	u8 *at = packet + header_bytes, *icrc = packet + size - SKIFF_ICRC_BYTES;
	u32 crc;

	if (route->seed.packet_bytes != size)
		compute_seed(train, size);
	crc = skiff_icrc_start(&route->seed,
			       (route->next_id + train->packets - 1) & train->id_mask);
	if (length % 4)
		put_unaligned_le32(0, icrc - 4);

	packet[SKIFF_BTH_VARIANT_BYTE] = 0xff;
	if (length <= SHORT_PAYLOAD) {
		for (u32 step; length; at += step, length -= step) {
			step = min(length, skiff_cursor_contig(payload));
			memcpy(at, skiff_cursor_take(payload, step), step);
		}
		at = packet;
	} else {
		crc = skiff_crc_update(&train->crc, crc, packet, header_bytes);
		for (u32 step; length; at += step, length -= step) {
			step = min(length, skiff_cursor_contig(payload));
			crc = skiff_crc_copy(&train->crc, crc, at, skiff_cursor_take(payload, step),
					     step);
		}
	}
	if (at != icrc)
		crc = skiff_crc_update(&train->crc, crc, at, icrc - at);
	packet[SKIFF_BTH_VARIANT_BYTE] = 0;
	put_unaligned_le32(~crc, icrc);
}

/* @route is resolved and has a local address. What cannot be sent is counted, and lost. */
void skiff_train_add(struct skiff_train *train, struct skiff_route *route,
		     const struct skiff_path *path, struct skiff_span *span)
{
	struct skiff_stats __percpu *stats = route->local->nic->stats;
	u32 left = span->length, header_bytes = 0;
	u8 opcode = 0, *packet = NULL;

	if (!train->route)
		skiff_train_begin(train, route, path, skiff_route_dst(route, path));
	if (!train->dst) {
		skiff_stat_drop(stats, 0, SKIFF_DROP_NO_ROUTE, span->packets);
		return;
	}

	for (u32 index = 0; index < span->packets; index++) {
		u32 length = min_t(u32, left, span->segment), size;

		/* All packets between the first and the last have the same opcode. */
		if (index <= 1 || index + 1 == span->packets) {
			opcode = skiff_packet_opcode(span, index);
			header_bytes = skiff_opcodes[opcode].header_bytes;
		}
		size = header_bytes + ALIGN(length, 4) + SKIFF_ICRC_BYTES;
		packet = reserve(train, size, span->psn + index);
		if (!packet) {
			skiff_stat_drop(stats, 0, SKIFF_SEND_ERR, span->packets - index);
			/* A refused packet's PSN follows from its index, so a train has no gaps. */
			train->room = 0;
			return;
		}
		skiff_packet_write(span, index, opcode, length, packet);
		fill(train, packet, header_bytes, &span->payload, length, size);
		left -= length;
	}
	if (unlikely(span->op == SKIFF_OP_CNP))
		packet[SKIFF_BTH_VARIANT_BYTE] = SKIFF_BTH_BECN;
}
