// SPDX-License-Identifier: GPL-2.0 OR BSD-2-Clause
/*
 * The wire's way in. It walks an skb that holds one datagram or a train, checks each RoCE packet's
 * format and ICRC, and joins the good ones into spans, whose payload stays in the skb. Native
 * frames go to frame_rx.c for the same.
 */

#include <linux/unaligned.h>
#include <net/inet_ecn.h>
#include <net/ip.h>
#include <net/route.h>

#include "crc/crc.h"
#include "link/capture.h"
#include "link/icrc.h"
#include "link/receive.h"
#include "proto/frame.h"

#define MAX_POSTPONED 1024

/* One packet, taken apart. */
struct parts {
	u8 header[SKIFF_MAX_HEADER_BYTES];
	u8 trailer[3 + SKIFF_ICRC_BYTES];
	u8 pad;
	u32 header_bytes;
	struct skiff_range *payload;
	struct skiff_range *payload_end;
};

/*
 * The state of the skb that a CPU is receiving. It is used only in that CPU's read-side sections.
 */
struct receiver {
	struct skiff_icrc_seed seed;
	struct parts parts;
	struct skiff_crc crc;

	/* Where the walk over the skb has got to. */
	struct sk_buff *skb;
	const skb_frag_t *frag; /* the next of its own */
	const skb_frag_t *frags_end;
	bool in_sequence; /* it is past those, and @walk has been prepared */
	struct skb_seq_state walk;
	const u8 *at;
	u32 contig; /* bytes left in one piece at @at */
	u32 walked; /* bytes after the UDP header, up to the end of that piece */

	u16 id; /* packet n is expected to have the IPv4 ID @id + n * @id_step */
	u16 id_step;
	struct skiff_batch batch;
	const u8 *frames[SKIFF_BATCH_FRAMES]; /* those that are being read */
	struct skiff_range pieces[SKIFF_DATAGRAM_RANGES]; /* or the one, if it is in pieces */
};

/* Where an skb came in, kept in skb->cb. A postponed skb may outlive its netdev and namespace. */
struct arrival_cb {
	u64 net_cookie;
	int ifindex;
	bool ipv4;
};

static struct receiver __percpu *receivers;
static struct sk_buff_head postponed;

static void (*arrival_handler)(struct skiff_arrival *arrival) __ro_after_init;

/* For what follows the skb's own fragments: those of the skbs that GRO has chained to it. */
static noinline void read_sequence(struct receiver *receiver)
{
	if (!receiver->in_sequence)
		skb_prepare_seq_read(receiver->skb, SKIFF_UDP_BYTES, receiver->skb->len,
				     &receiver->walk);
	receiver->in_sequence = true;
	receiver->contig = skb_seq_read(receiver->walked, &receiver->at, &receiver->walk);
}

/* Without highmem every page is mapped. A fragment that is no page ends the walk. */
static __always_inline bool next_fragment(struct receiver *receiver)
{
	if (likely(receiver->frag < receiver->frags_end)) {
		receiver->at = skb_frag_address(receiver->frag);
		if (unlikely(!receiver->at))
			return false;
		receiver->contig = skb_frag_size(receiver->frag++);
	} else {
		read_sequence(receiver);
	}
	receiver->walked += receiver->contig;
	return receiver->contig;
}

static noinline bool refill(struct receiver *receiver)
{
	return next_fragment(receiver);
}

/* Steps over at most @wanted bytes that lie in one piece, and returns how many. */
static __always_inline u32 take(struct receiver *receiver, u32 wanted, const u8 **at)
{
	if (!receiver->contig && !refill(receiver))
		return 0;
	wanted = min(wanted, receiver->contig);
	*at = receiver->at;
	receiver->at += wanted;
	receiver->contig -= wanted;
	return wanted;
}

static noinline bool gather(struct receiver *receiver, u8 *to, u32 length)
{
	while (length) {
		const u8 *from;
		u32 step = take(receiver, length, &from);

		if (!step)
			return false;
		if (to) {
			memcpy(to, from, step);
			to += step;
		}
		length -= step;
	}
	return true;
}

/* Headers are copied before they are read, because the skb's data may be shared. */
static __always_inline bool read_bytes(struct receiver *receiver, u8 *to, u32 length)
{
	if (receiver->contig < length)
		return gather(receiver, to, length);
	memcpy(to, receiver->at, length);
	receiver->at += length;
	receiver->contig -= length;
	return true;
}

static noinline bool gather_header(struct receiver *receiver, u32 size, struct parts *parts)
{
	if (size < SKIFF_BTH_BYTES || !read_bytes(receiver, parts->header, SKIFF_BTH_BYTES))
		return false;
	parts->header_bytes = skiff_opcodes[parts->header[0]].header_bytes;
	if (parts->header_bytes <= SKIFF_BTH_BYTES)
		return parts->header_bytes;
	return parts->header_bytes <= size && gather(receiver, parts->header + SKIFF_BTH_BYTES,
						     parts->header_bytes - SKIFF_BTH_BYTES);
}

static bool read_header(struct receiver *receiver, u32 size, struct parts *parts)
{
	if (receiver->contig < sizeof(parts->header))
		return gather_header(receiver, size, parts);

	/* A copy of fixed size is a few moves. */
	memcpy(parts->header, receiver->at, sizeof(parts->header));
	parts->header_bytes = skiff_opcodes[parts->header[0]].header_bytes;
	if (parts->header_bytes > size)
		return false;
	receiver->at += parts->header_bytes;
	receiver->contig -= parts->header_bytes;
	return true;
}

static bool read_packet(struct receiver *receiver, u32 size, struct parts *parts,
			struct skiff_span *span)
{
	struct skiff_range *range = &receiver->batch.ranges[receiver->batch.range_count];

	if (!read_header(receiver, size, parts) || !skiff_packet_parse(parts->header, size, span))
		return false;
	parts->header[SKIFF_BTH_VARIANT_BYTE] = 0;

	parts->payload = range;
	for (u32 left = span->length; left; range++) {
		const u8 *at;
		u32 step = take(receiver, left, &at);

		if (!step || range == parts->payload + SKIFF_DATAGRAM_RANGES)
			return false;
		skiff_range_init(range, (void *)at, step);
		left -= step;
	}
	parts->payload_end = range;

	parts->pad = -span->length & 3;
	return (!parts->pad || gather(receiver, parts->trailer, parts->pad)) &&
	       read_bytes(receiver, parts->trailer + parts->pad, SKIFF_ICRC_BYTES);
}

static __always_inline bool icrc_matches(struct receiver *receiver, const struct parts *parts,
					 u16 id)
{
	struct skiff_crc *section = &receiver->crc;
	u32 crc = skiff_icrc_start(&receiver->seed, id);

	crc = skiff_crc_update(section, crc, parts->header, parts->header_bytes);
	for (const struct skiff_range *range = parts->payload; range < parts->payload_end; range++)
		crc = skiff_crc_update(section, crc, range->addr, range->length);
	if (parts->pad)
		crc = skiff_crc_update(section, crc, parts->trailer, parts->pad);
	return ~crc == get_unaligned_le32(parts->trailer + parts->pad);
}

/* GRO joins packets whose IPv4 IDs count up or stay the same, and does not say which it was. */
static noinline bool matches_other_id(struct receiver *receiver, const struct parts *parts,
				      u32 index)
{
	u16 step = !receiver->id_step;

	if (!index || !receiver->batch.arrival.ipv4 ||
	    !icrc_matches(receiver, parts, receiver->id + index * step))
		return false;
	receiver->id_step = step;
	return true;
}

/* Older kernels join packets whatever their IDs, so a loss leaves a gap in IDs as in PSNs. */
static noinline bool matches_after_gap(struct receiver *receiver, const struct parts *parts,
				       const struct skiff_span *span, u32 index)
{
	s32 gap;

	if (!receiver->batch.arrival.count || !receiver->id_step)
		return false;
	gap = skiff_psn_distance(span->psn, span[-1].psn + span[-1].packets);
	if (gap <= 0 || !icrc_matches(receiver, parts, receiver->id + index + gap))
		return false;
	receiver->id += gap;
	return true;
}

/* Counts a drop of packets that are for no device, on any device that has a GID on the netdev. */
void skiff_drop_on_netdev(u64 net_cookie, int ifindex, enum skiff_stat reason, u32 packets)
{
	const struct skiff_address *any = skiff_address_of_netdev(net_cookie, ifindex);

	skiff_assert_read_locked();
	if (any)
		skiff_stat_drop(any->nic->stats, 0, reason, packets);
}

static noinline void drop_whole(const struct sk_buff *skb, enum skiff_stat reason)
{
	const struct arrival_cb *cb = (const struct arrival_cb *)skb->cb;
	u32 bytes = skb->len - SKIFF_UDP_BYTES, packets = 1;

	if (skb_is_gso(skb) && bytes)
		packets += (bytes - 1) / skb_shinfo(skb)->gso_size;
	skiff_drop_on_netdev(cb->net_cookie, cb->ifindex, reason, packets);
}

static noinline void drop(const struct receiver *receiver, enum skiff_stat reason)
{
	const struct skiff_arrival *arrival = &receiver->batch.arrival;

	if (arrival->local)
		skiff_stat_drop(arrival->local->nic->stats, 0, reason, 1);
	else
		skiff_drop_on_netdev(arrival->net_cookie, arrival->ifindex, reason, 1);
}

static __always_inline void deliver_batch(struct skiff_batch *batch)
{
	skiff_crc_close(&container_of(batch, struct receiver, batch)->crc);
	if (batch->arrival.count) {
		if (skiff_capture_on())
			skiff_capture_arrival(&batch->arrival);
		arrival_handler(&batch->arrival);
		batch->arrival.continued = true;
	}
	batch->arrival.count = 0;
	batch->range_count = 0;
}

void skiff_batch_deliver(struct skiff_batch *batch)
{
	deliver_batch(batch);
}

/*
 * Most packets of a long message differ from the one before only in their PSN, and lie in one
 * piece. If this is such a packet and its ICRC is good, adds it to the last span. Otherwise returns
 * false, and the walk has not moved.
 */
static bool join_like_previous(struct receiver *receiver, u32 size, u32 index)
{
	struct skiff_span *span = &receiver->batch.spans[receiver->batch.arrival.count - 1];
	const u8 *payload = receiver->at + SKIFF_BTH_BYTES;
	u32 crc;

	if (size != receiver->seed.packet_bytes || receiver->contig < size ||
	    !skiff_packet_step_middle(receiver->parts.header, receiver->at))
		return false;

	crc = skiff_icrc_start(&receiver->seed, receiver->id + index * receiver->id_step);
	crc = skiff_crc_update(&receiver->crc, crc, receiver->at, size - SKIFF_ICRC_BYTES);
	if (~crc != get_unaligned_le32(payload + span->segment))
		return false;

	skiff_range_init(&receiver->batch.ranges[receiver->batch.range_count++], (u8 *)payload,
			 span->segment);
	span->packets++;
	span->length += span->segment;
	receiver->at += size;
	receiver->contig -= size;
	return true;
}

static bool is_captured(const struct skiff_arrival *arrival)
{
	return arrival->local && !hlist_empty(&arrival->local->nic->captures);
}

/*
 * Returns whether the packet was good, and came from the middle of a message with only a BTH, so
 * that join_like_previous() may try the next.
 */
static bool receive_packet(struct receiver *receiver, u32 size, u32 index)
{
	u32 end = receiver->walked - receiver->contig + size;
	struct parts *parts = &receiver->parts;
	struct skiff_span *span;

	if (receiver->batch.arrival.format)
		skiff_batch_deliver(&receiver->batch);
	receiver->batch.arrival.format = 0;
	span = &receiver->batch.spans[receiver->batch.arrival.count];
	if (!read_packet(receiver, size, parts, span)) {
		drop(receiver, SKIFF_DROP_MALFORMED);
		gather(receiver, NULL, end - (receiver->walked - receiver->contig));
		return false;
	}
	if (receiver->seed.packet_bytes != size)
		skiff_icrc_compute_seed(&receiver->seed, receiver->batch.arrival.ip_header,
					receiver->batch.arrival.ipv4, size);
	if (!icrc_matches(receiver, parts, receiver->id + index * receiver->id_step) &&
	    !matches_other_id(receiver, parts, index) &&
	    !matches_after_gap(receiver, parts, span, index)) {
		drop(receiver, SKIFF_DROP_BAD_ICRC);
		return false;
	}

	receiver->batch.range_count = parts->payload_end - receiver->batch.ranges;
	/* A joined span no longer says which of its packets asked for an ACK. */
	if (skiff_capture_on() && is_captured(&receiver->batch.arrival)) {
		skiff_batch_add(&receiver->batch, span, parts->payload);
		return false;
	}
	if ((span->flags & SKIFF_FIRST) || !receiver->batch.arrival.count ||
	    !skiff_span_join(span - 1, span))
		skiff_batch_add(&receiver->batch, span, parts->payload);
	return !(span->flags & SKIFF_ONLY) && !parts->pad && parts->header_bytes == SKIFF_BTH_BYTES;
}

static __always_inline bool is_at_frame(struct receiver *receiver)
{
	return (receiver->contig || next_fragment(receiver)) && *receiver->at == SKIFF_FRAME_OPCODE;
}

/* Steps over the next frames that each have @size bytes in one piece, and returns how many. */
static u32 collect_frames(struct receiver *receiver, u32 size, u32 left)
{
	const u8 **frame = receiver->frames, **end = frame + min(left / size, SKIFF_BATCH_FRAMES);

	while (frame < end && is_at_frame(receiver) && receiver->contig >= size) {
		const u8 *at = receiver->at, *last = at + receiver->contig - size;

		do {
			*frame++ = at;
			at += size;
		} while (at <= last && frame < end && *at == SKIFF_FRAME_OPCODE);
		receiver->contig -= at - receiver->at;
		receiver->at = at;
	}
	return frame - receiver->frames;
}

/* Takes one or more frames of @size from the @left bytes of the skb, and returns how many. */
static noinline u32 receive_frames(struct receiver *receiver, u32 size, u32 left)
{
	bool wanted = receiver->batch.arrival.local;
	u32 count = wanted ? collect_frames(receiver, size, left) : 0;
	struct skiff_range *piece = receiver->pieces;

	if (likely(count)) {
		skiff_frames_receive(&receiver->batch, receiver->frames, count, size);
		return count;
	}

	for (left = size; left && piece < receiver->pieces + SKIFF_DATAGRAM_RANGES; piece++) {
		const u8 *at = NULL;
		u32 step = take(receiver, left, &at);

		skiff_range_init(piece, (void *)at, step);
		left -= step;
	}
	if (likely(!left && wanted)) {
		skiff_frame_receive_pieces(&receiver->batch, receiver->pieces, size);
	} else {
		drop(receiver, SKIFF_DROP_MALFORMED);
		gather(receiver, NULL, left);
	}
	return 1;
}

/* Returns whether the skb may be for one of our devices. If not, it has been counted. */
static __always_inline bool read_ip_header(struct receiver *receiver, const struct sk_buff *skb)
{
	const struct arrival_cb *cb = (const struct arrival_cb *)skb->cb;
	const struct udphdr *udp = (const struct udphdr *)skb->data;
	const struct ipv6hdr *ipv6 = ipv6_hdr(skb);
	const struct iphdr *ipv4 = ip_hdr(skb);
	struct skiff_arrival *arrival = &receiver->batch.arrival;

	arrival->net_cookie = cb->net_cookie;
	arrival->ifindex = cb->ifindex;
	arrival->ipv4 = cb->ipv4;
	arrival->continued = false;
	arrival->checksummed = udp->check;
	arrival->source_port = udp->source;
	arrival->ip_header = ipv4;
	if (cb->ipv4) {
		ipv6_addr_set_v4mapped(ipv4->saddr, &arrival->source);
		ipv6_addr_set_v4mapped(ipv4->daddr, &arrival->destination);
		arrival->congested = INET_ECN_is_ce(ipv4->tos);
	} else {
		arrival->source = ipv6->saddr;
		arrival->destination = ipv6->daddr;
		arrival->congested = INET_ECN_is_ce(ipv6_get_dsfield(ipv6));
		/* It would pass for an IPv4 peer, and by the IPv4 firewall. */
		if (ipv6_addr_v4mapped(&arrival->source) ||
		    ipv6_addr_v4mapped(&arrival->destination)) {
			drop_whole(skb, SKIFF_DROP_MALFORMED);
			return false;
		}
	}
	arrival->local =
		skiff_address_of_arrival(cb->net_cookie, cb->ifindex, &arrival->destination);
	if (likely(arrival->local) || skiff_gid_is_multicast(&arrival->destination))
		return true;
	drop_whole(skb, SKIFF_DROP_NO_GID);
	return false;
}

/* Takes the @left bytes after the UDP header, as datagrams of @segment bytes. */
static noinline void walk(struct receiver *receiver, struct sk_buff *skb, u32 left, u32 segment)
{
	bool middle = false;
	u32 index = 0;

	receiver->seed.packet_bytes = 0;
	receiver->id = receiver->batch.arrival.ipv4 ? ntohs(ip_hdr(skb)->id) : 0;
	receiver->id_step = receiver->batch.arrival.ipv4;
	receiver->at = skb->data + SKIFF_UDP_BYTES;
	receiver->contig = skb_headlen(skb) - SKIFF_UDP_BYTES;
	receiver->walked = receiver->contig;
	receiver->skb = skb;
	receiver->frag = skb_shinfo(skb)->frags;
	receiver->frags_end = receiver->frag + skb_shinfo(skb)->nr_frags;
	receiver->in_sequence = false;
	while (left) {
		u32 size = min(left, segment), count = 1;

		if (!middle || !join_like_previous(receiver, size, index)) {
			middle = false;
			if (is_at_frame(receiver))
				count = receive_frames(receiver, size, left);
			else
				middle = receive_packet(receiver, size, index);
		}
		if (skiff_batch_is_full(&receiver->batch)) {
			skiff_batch_deliver(&receiver->batch);
			middle = false;
		}
		index += count;
		left -= count * size;
	}
	if (receiver->in_sequence)
		skb_abort_seq_read(&receiver->walk);
}

static __always_inline void receive_skb(struct receiver *receiver, struct sk_buff *skb)
{
	struct skiff_arrival *arrival = &receiver->batch.arrival;
	u32 left = skb->len - SKIFF_UDP_BYTES, segment;
	const u8 *first = skb->data + SKIFF_UDP_BYTES;

	if (!read_ip_header(receiver, skb))
		return;
	/* Anyone can send a train, so its count of segments is not to be trusted. */
	segment = skb_is_gso(skb) ? skb_shinfo(skb)->gso_size : left;
	/* RoCE has neither IP options nor extension headers. */
	if (segment < SKIFF_BTH_BYTES + SKIFF_ICRC_BYTES ||
	    skb->data - skb_network_header(skb) !=
		    (arrival->ipv4 ? SKIFF_IPV4_BYTES : SKIFF_IPV6_BYTES)) {
		drop(receiver, SKIFF_DROP_MALFORMED);
		return;
	}

	/* Multicast is counted for each member that gets it. */
	if (likely(arrival->local))
		skiff_stat_add(arrival->local->nic->stats, SKIFF_RCVD_BYTES, left);
	arrival->spans = receiver->batch.spans;
	if (segment == left && !skb_is_nonlinear(skb) && *first == SKIFF_FRAME_OPCODE &&
	    arrival->local)
		skiff_frame_receive(&receiver->batch, first, left, false);
	else
		walk(receiver, skb, left, segment);
	deliver_batch(&receiver->batch);
}

static __always_inline void receive_now(struct sk_buff *skb)
{
	skiff_read_lock();
	receive_skb(this_cpu_ptr(receivers), skb);
	/* Softirqs are off, so the skb can go to NAPI's cache, from which the answer takes one. */
	napi_consume_skb(skb, 1);
	skiff_read_unlock();
}

static void receive_postponed(struct work_struct *work)
{
	struct sk_buff *skb;

	while ((skb = skb_dequeue(&postponed))) {
		receive_now(skb);
		cond_resched();
	}
}

static DECLARE_WORK(postponed_work, receive_postponed);

void skiff_receive(struct net *net, struct sk_buff *skb, bool ipv4)
{
	struct arrival_cb *cb = (struct arrival_cb *)skb->cb;
	int ifindex = ipv4 ? inet_iif(skb) : IP6CB(skb)->iif;

	cb->net_cookie = net->net_cookie;
	cb->ifindex = ifindex;
	cb->ipv4 = ipv4;
	if (likely(!skiff_read_lock_held())) {
		receive_now(skb);
		return;
	}

	/*
	 * A tc redirect can bring our own transmit back here on the same stack. Read-side sections
	 * do not nest, so a worker receives it.
	 */
	if (skb_queue_len_lockless(&postponed) >= MAX_POSTPONED) {
		drop_whole(skb, SKIFF_DROP_BACKLOG);
		kfree_skb(skb);
		return;
	}
	skb_dst_drop(skb);
	nf_reset_ct(skb);
	skb->dev = NULL;
	skb_queue_tail(&postponed, skb);
	schedule_work(&postponed_work);
}

int skiff_receive_init(void (*handler)(struct skiff_arrival *arrival))
{
	skb_queue_head_init(&postponed);
	arrival_handler = handler;
	receivers = alloc_percpu(struct receiver);
	return receivers ? 0 : -ENOMEM;
}

/* The sockets are closed by now, but a packet may still be on its way in. */
void skiff_receive_exit(void)
{
	synchronize_net();
	flush_work(&postponed_work);
	free_percpu(receivers);
}
