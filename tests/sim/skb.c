// SPDX-License-Identifier: GPL-2.0 OR BSD-2-Clause
/* Gives a datagram to the driver's receiver, as an skb in any number of fragments. */

#include <stdlib.h>

#include "sim.h"

/* The head gets @head bytes, and each fragment @fragment, or all the rest if that is 0. */
void datagram_split(struct datagram *datagram, u32 head, u32 fragment)
{
	datagram->piece_count = 0;
	for (u32 end = head; end < datagram->size && datagram->piece_count < MAX_FRAGMENTS;
	     end += fragment ?: datagram->size)
		datagram->piece_ends[datagram->piece_count++] = end;
	datagram->piece_ends[datagram->piece_count++] = datagram->size;
}

/* Each piece is an allocation of its own, so that ASan sees a step past it. */
static void fill_pieces(const struct datagram *datagram, struct skb_piece *pieces,
			const u8 *headers, u32 header_bytes)
{
	for (u32 i = 0, start = 0; i < datagram->piece_count; start = datagram->piece_ends[i++]) {
		u32 length = datagram->piece_ends[i] - start, before = i ? 0 : header_bytes;

		pieces[i].bytes = malloc(before + length);
		pieces[i].end = SKIFF_UDP_BYTES + datagram->piece_ends[i];
		pieces[i].size = before + length;
		check(pieces[i].bytes);
		memcpy(pieces[i].bytes, headers, before);
		memcpy(pieces[i].bytes + before, datagram->bytes + start, length);
	}
}

/* @headers are those of IP and UDP. */
void datagram_receive(const struct datagram *datagram, const void *headers, u32 header_bytes,
		      bool ipv4)
{
	static struct skb_piece pieces[1 + MAX_FRAGMENTS];
	struct sk_buff skb = { .len = SKIFF_UDP_BYTES + datagram->size, .pieces = pieces };

	if (datagram->segment < datagram->size)
		skb.gso_size = datagram->segment;
	fill_pieces(datagram, pieces, headers, header_bytes);
	skb.frags = pieces + 1;
	skb.nr_frags = datagram->piece_count / 2;
	skb.data = pieces->bytes + header_bytes - SKIFF_UDP_BYTES;
	skiff_receive(&(struct net){}, &skb, ipv4);
	check_equal(skb.consumed, 1);
	for (u32 i = 0; i < datagram->piece_count; i++)
		free(pieces[i].bytes);
}
