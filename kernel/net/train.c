// SPDX-License-Identifier: GPL-2.0 OR BSD-2-Clause
/* Cuts spans into packets, and lines them up in trains. */

#include <linux/udp.h>
#include <linux/unaligned.h>

#include "net/impair.h"
#include "net/train.h"
#include "transport/drop.h"
#include "transport/packet.h"

/* What UDP segmentation and GRO take, and what a 16-bit IP length leaves, inside tunnels too. */
#define MAX_PACKETS 64
#define TUNNEL_BYTES 256
#define MAX_BYTES (U16_MAX - TUNNEL_BYTES - SKIFF_IPV6_BYTES - SKIFF_UDP_BYTES)

/* Up to this, one pass of the CRC over the whole packet beats fusing it with the copy. */
#define SHORT_PAYLOAD 128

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

/* Only for a route that does not own its @dst. skiff_train_add() does this for the others. */
void skiff_train_begin(struct skiff_train *train, struct skiff_route *route,
		       const struct skiff_path *path, struct dst_entry *dst)
{
	train->route = route;
	train->path = path;
	train->dst = dst;
	train->mode = READ_ONCE(route->local->nic->trains);
	if (skiff_nic_is_impaired(route->local->nic))
		train->mode = SKIFF_TRAINS_OFF;
	train->id_mask = skiff_path_is_ipv4(path) ? U16_MAX : 0;
	skiff_crc_open(&train->crc);
}

/* Starts a fragment with room for @size bytes, and a new train if this one cannot take them. */
static noinline bool make_room(struct skiff_train *train, u32 size, u32 psn)
{
	struct skiff_pool *pool = &train->pool;
	struct skiff_frag *frag;

	if (train->packets && (size > train->room || train->frag_count == SKIFF_TRAIN_FRAGS))
		skiff_train_send(train);
	if (!train->packets) {
		train->segment = size;
		train->first_psn = psn;
		skiff_pool_rewind(pool);
	}
	if (pool->used + size > pool->size && !skiff_pool_advance(pool))
		return false;

	frag = &train->frags[train->frag_count++];
	frag->page = skiff_pool_page(pool);
	frag->offset = pool->used;
	frag->length = 0;
	get_page(frag->page);
	return true;
}

static __always_inline u8 *reserve(struct skiff_train *train, u32 size, u32 psn)
{
	struct skiff_pool *pool = &train->pool;
	struct skiff_frag *frag;
	u8 *packet;

	if ((size > train->room || pool->used + size > pool->size) && !make_room(train, size, psn))
		return NULL;

	frag = &train->frags[train->frag_count - 1];
	packet = page_address(frag->page) + pool->used;
	pool->used += size;
	frag->length += size;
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
static __always_inline void fill(struct skiff_train *train, u8 *packet, u32 header_bytes,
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
			step = min(length, skiff_cursor_run(payload));
			memcpy(at, skiff_cursor_take(payload, step), step);
		}
		at = packet;
	} else {
		crc = skiff_crc_update(&train->crc, crc, packet, header_bytes);
		for (u32 step; length; at += step, length -= step) {
			step = min(length, skiff_cursor_run(payload));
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
	struct skiff_counters __percpu *counters = route->local->nic->counters;
	u32 left = span->length, header_bytes = 0;
	u8 opcode = 0, *packet = NULL;

	if (!train->route)
		skiff_train_begin(train, route, path, skiff_route_dst(route, path));
	if (!train->dst) {
		skiff_count_drop(counters, 0, SKIFF_DROP_NO_ROUTE, span->packets);
		return;
	}

	for (u32 index = 0; index < span->packets; index++) {
		u32 length = min_t(u32, left, span->segment), size;

		/* All between the first and the last have the same. */
		if (index <= 1 || index + 1 == span->packets) {
			opcode = skiff_packet_opcode(span, index);
			header_bytes = skiff_opcodes[opcode].header_bytes;
		}
		size = header_bytes + ALIGN(length, 4) + SKIFF_ICRC_BYTES;
		packet = reserve(train, size, span->psn + index);
		if (!packet) {
			skiff_count_drop(counters, 0, SKIFF_SEND_ERR, span->packets - index);
			/* A refused packet is found by its place, so a train may have no gap. */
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
