// SPDX-License-Identifier: GPL-2.0 OR BSD-2-Clause
/* Segments spans into RoCE packets, in a train. */

#include <linux/unaligned.h>

#include "link/train.h"

/* Up to this, one pass of the CRC over the whole packet beats fusing it with the copy. */
#define SHORT_PAYLOAD 128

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
 * many.
 */
static noinline u32 add_like_previous(struct skiff_train *train, u8 *packet,
				      struct skiff_cursor *payload, u32 size, u32 count)
{
	u32 length = size - SKIFF_BTH_BYTES - SKIFF_ICRC_BYTES,
	    psn = get_unaligned_be32(packet + 8);
	u16 id = train->route->next_id + train->packets;

	count = skiff_train_extend(train, count);
	for (u32 left = count; left; left--) {
		u32 crc = skiff_icrc_start(&train->route->seed, id++ & train->id_mask);

		packet = memcpy(packet + size, packet, SKIFF_BTH_BYTES);
		put_unaligned_be32(++psn & SKIFF_PSN_MASK, packet + 8);
		crc = copy_payload(train, crc, packet, SKIFF_BTH_BYTES, payload, length);
		put_unaligned_le32(~crc, packet + SKIFF_BTH_BYTES + length);
	}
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

		packet = skiff_train_reserve(train, size, span->psn + index);
		if (!packet) {
			skiff_stat_drop(stats, 0, SKIFF_SEND_ERR, span->packets - index);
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
