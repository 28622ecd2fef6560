/* SPDX-License-Identifier: GPL-2.0 OR BSD-2-Clause */
/* Checks arriving packets, frames and trains, and joins them into spans. */
#ifndef SKIFF_LINK_RECEIVE_H
#define SKIFF_LINK_RECEIVE_H

#include "link/address.h"
#include "proto/span.h"

/*
 * Spans from one skb and in one format, all of which have passed their CRC. They belong to the
 * receiving CPU, and are valid until the handler returns.
 */
struct skiff_arrival {
	const struct skiff_address *local; /* NULL for multicast */
	u64 net_cookie;
	int ifindex;
	bool ipv4;
	bool congested; /* its ECN field says so */
	bool continued; /* earlier spans of the same skb have been delivered */
	bool checksummed; /* it has a UDP checksum, which has been verified */
	u8 format; /* the enum skiff_wire_feature bits that its sender has used: none for RoCE */
	__be16 source_port;
	struct in6_addr source;
	struct in6_addr destination;
	const void *ip_header;
	struct skiff_span *spans;
	u32 count;
};

#define SKIFF_BATCH_SPANS 64
#define SKIFF_BATCH_RANGES 192
/* A datagram in more fragments than this is dropped. */
#define SKIFF_DATAGRAM_RANGES 32

#define SKIFF_BATCH_FRAMES 48U /* checked together */

/* An arrival that is being gathered. It is used only in one CPU's read-side sections. */
struct skiff_batch {
	struct skiff_arrival arrival;
	u32 range_count;
	struct skiff_span spans[SKIFF_BATCH_SPANS];
	struct skiff_range ranges[SKIFF_BATCH_RANGES]; /* in order, so that a cursor can run on */
	u32 crcs[SKIFF_BATCH_FRAMES + 1]; /* room for skiff_frames_receive() */
};

void skiff_batch_deliver(struct skiff_batch *batch);

/* Whether it must be delivered before another packet or record is added. */
static inline bool skiff_batch_is_full(const struct skiff_batch *batch)
{
	return batch->arrival.count == SKIFF_BATCH_SPANS ||
	       batch->range_count > SKIFF_BATCH_RANGES - SKIFF_DATAGRAM_RANGES;
}

/* Keeps the span that has been parsed into the next place. Its payload starts at @first. */
static inline void skiff_batch_add(struct skiff_batch *batch, struct skiff_span *span,
				   const struct skiff_range *first)
{
	if (span->length)
		skiff_range_init(&span->payload.range, first->addr, first->length);
	else
		skiff_range_init(&span->payload.range, NULL, 0);
	span->payload.next = first + !!span->length;
	batch->arrival.count++;
}

/* frame_rx.c */
void skiff_frame_receive(struct skiff_batch *batch, const u8 *frame, u32 size, bool verified);
void skiff_frame_receive_pieces(struct skiff_batch *batch, const struct skiff_range *pieces,
				u32 size);
void skiff_frames_receive(struct skiff_batch *batch, const u8 *const *frames, u32 count, u32 size);

/* demux.c */
struct skiff_demux *skiff_demux_create(struct net *net);
void skiff_demux_destroy(struct net *net, struct skiff_demux *demux);

/* @handler is given all that arrives, in a read-side section. It is the wire's one way in. */
int skiff_receive_init(void (*handler)(struct skiff_arrival *arrival));
void skiff_receive_exit(void);

void skiff_drop_on_netdev(u64 net_cookie, int ifindex, enum skiff_stat reason, u32 packets);

/* Takes an skb whose data starts at its UDP header. */
void skiff_receive(struct net *net, struct sk_buff *skb, bool ipv4);

#endif
