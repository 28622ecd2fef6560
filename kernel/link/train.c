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

/* Copies the payload in behind the headers, and returns the CRC that follows both. */
static __always_inline u32 copy_payload(struct skiff_train *train, u32 crc, u8 *packet,
					u32 header_bytes, struct skiff_cursor *payload, u32 length)
{
	crc = skiff_crc_update(&train->crc, crc, packet, header_bytes);
	packet += header_bytes;
	for (u32 step; length; packet += step, length -= step) {
		step = min(length, skiff_cursor_contig(payload));
		crc = skiff_crc_copy(&train->crc, crc, packet, skiff_cursor_take(payload, step),
				     step);
	}
	return crc;
}

/* Adds the payload to a packet's headers, and seals it with its padding and ICRC. */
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

	if (length <= SHORT_PAYLOAD) {
		for (u32 step; length; at += step, length -= step) {
			step = min(length, skiff_cursor_contig(payload));
			memcpy(at, skiff_cursor_take(payload, step), step);
		}
		at = packet;
	} else {
		crc = copy_payload(train, crc, packet, header_bytes, payload, length);
		at += length;
	}
	if (at != icrc)
		crc = skiff_crc_update(&train->crc, crc, at, icrc - at);
	put_unaligned_le32(~crc, icrc);
}

/*
 * Most packets of a long message have only a BTH, and differ from the one before only in their PSN.
 * @packet, the newest, is such a one. This adds up to @count more to its fragment, and returns how
 * many. It leaves the train's last place to reserve(), which knows how to end a train.
 */
static noinline u32 add_like_previous(struct skiff_train *train, u8 *packet,
				      struct skiff_cursor *payload, u32 size, u32 count)
{
	u32 space = min(train->pool.size - train->pool.used, MAX_BYTES - train->bytes - size);
	u32 length = size - SKIFF_BTH_BYTES - SKIFF_ICRC_BYTES,
	    psn = get_unaligned_be32(packet + 8);
	u16 id = train->route->next_id + train->packets;

	count = min3(count, space / size, MAX_PACKETS - 1 - train->packets);
	for (u32 left = count; left; left--) {
		u32 crc = skiff_icrc_start(&train->route->seed, id++ & train->id_mask);

		packet = memcpy(packet + size, packet, SKIFF_BTH_BYTES);
		put_unaligned_be32(++psn & SKIFF_PSN_MASK, packet + 8);
		crc = copy_payload(train, crc, packet, SKIFF_BTH_BYTES, payload, length);
		put_unaligned_le32(~crc, packet + SKIFF_BTH_BYTES + length);
	}
	train->packets += count;
	train->pool.used += count * size;
	train->frags[train->frag_count - 1].bv_len += count * size;
	train->bytes += count * size;
	return count;
}

/* @route is resolved and has a local address. What cannot be sent is counted, and lost. */
void skiff_train_add(struct skiff_train *train, struct skiff_route *route,
		     const struct skiff_path *path, struct skiff_span *span)
{
	struct skiff_stats __percpu *stats = route->local->nic->stats;
	u8 *packet = NULL;

	if (!train->route)
		skiff_train_begin(train, route, path, skiff_route_dst(route, path));
	if (!train->dst) {
		skiff_stat_drop(stats, 0, SKIFF_DROP_NO_ROUTE, span->packets);
		return;
	}

	for (u32 index = 0; index < span->packets; index++) {
		u32 length = min_t(u32, span->length - index * span->segment, span->segment);
		u8 opcode = skiff_packet_opcode(span, index);
		u32 header_bytes = skiff_opcodes[opcode].header_bytes;
		u32 size = header_bytes + ALIGN(length, 4) + SKIFF_ICRC_BYTES;

		packet = reserve(train, size, span->psn + index);
		if (!packet) {
			skiff_stat_drop(stats, 0, SKIFF_SEND_ERR, span->packets - index);
			/* A refused packet's PSN follows from its index, so a train has no gaps. */
			train->room = 0;
			return;
		}
		skiff_packet_write(span, index, opcode, length, packet);
		fill(train, packet, header_bytes, &span->payload, length, size);
		if (index && index + 2 < span->packets && header_bytes == SKIFF_BTH_BYTES &&
		    train->room == size)
			index += add_like_previous(train, packet, &span->payload, size,
						   span->packets - 2 - index);
	}
	if (unlikely(span->op == SKIFF_OP_CNP))
		packet[SKIFF_BTH_VARIANT_BYTE] = SKIFF_BTH_BECN;
}
