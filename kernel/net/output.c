// SPDX-License-Identifier: GPL-2.0 OR BSD-2-Clause
/* Wraps a finished train in an skb, and gives it to IP. */

#include <net/gso.h>
#include <net/ip.h>
#include <net/ip6_checksum.h>
#include <net/udp.h>
#include <rdma/ib_verbs.h>

#include "net/impair.h"
#include "net/train.h"
#include "transport/drop.h"

/* Up to this much is copied into the skb, which frees the pool's page at once. */
#define COPY_BYTES 256

/* Writes the IP and UDP headers, and returns the size of the first. */
unsigned int skiff_train_headers(const struct skiff_train *train, void *headers)
{
	u32 udp_length = sizeof(struct udphdr) + train->bytes;
	unsigned int ip_bytes =
		skiff_write_ip_header(headers, train->path, udp_length, train->route->next_id);
	struct udphdr *udp = headers + ip_bytes;

	udp->source = train->route->source_port;
	udp->dest = htons(ROCE_V2_UDP_DPORT);
	udp->len = htons(udp_length);
	udp->check = 0;
	return ip_bytes;
}

/* A lone packet has the zero UDP checksum that RoCE prefers. Segmentation cannot leave it so. */
static void mark_segments(const struct skiff_train *train, struct sk_buff *skb)
{
	const struct skiff_path *path = train->path;
	struct udphdr *udp = udp_hdr(skb);

	if (skiff_path_is_ipv4(path))
		udp->check = ~udp_v4_check(ntohs(udp->len), path->source.s6_addr32[3],
					   path->destination.s6_addr32[3], 0);
	else
		udp->check = ~udp_v6_check(ntohs(udp->len), &path->source, &path->destination, 0);
	skb->ip_summed = CHECKSUM_PARTIAL;
	skb->csum_start = skb_transport_header(skb) - skb->head;
	skb->csum_offset = offsetof(struct udphdr, check);
	skb_shinfo(skb)->gso_type = SKB_GSO_UDP_L4;
	skb_shinfo(skb)->gso_size = train->segment;
	skb_shinfo(skb)->gso_segs = train->packets;
}

/* Takes over the train's page references, even if it fails. */
static struct sk_buff *make_skb(struct skiff_train *train)
{
	unsigned int headroom = LL_RESERVED_SPACE(train->dst->dev) + train->dst->header_len;
	bool copy = train->bytes <= COPY_BYTES;
	struct sk_buff *skb;

	skb = alloc_skb(headroom + SKIFF_IPV6_BYTES + SKIFF_UDP_BYTES + (copy ? train->bytes : 0),
			GFP_ATOMIC | __GFP_NOWARN);
	if (skb) {
		unsigned int ip_bytes;

		skb_reserve(skb, headroom);
		ip_bytes = skiff_train_headers(train, skb->data);
		skb_reset_network_header(skb);
		skb_set_transport_header(skb, ip_bytes);
		__skb_put(skb, ip_bytes + SKIFF_UDP_BYTES);
		skb->protocol = ip_bytes == SKIFF_IPV4_BYTES ? htons(ETH_P_IP) : htons(ETH_P_IPV6);
		/* The hold keeps it, and a count would be a cache line shared between QPs. */
		skb_dst_set_noref(skb, train->dst);
		if (train->packets > 1)
			mark_segments(train, skb);
	}

	for (u32 i = 0; i < train->frag_count; i++) {
		const struct skiff_frag *frag = &train->frags[i];

		if (skb && !copy) {
			skb_add_rx_frag(skb, i, frag->page, frag->offset, frag->length,
					frag->length);
			continue;
		}
		if (skb)
			__skb_put_data(skb, page_address(frag->page) + frag->offset, frag->length);
		put_page(frag->page);
	}
	return skb;
}

void skiff_output_skb(const struct skiff_address *local, struct sk_buff *skb, u32 packets)
{
	int err;

	if (IS_ENABLED(CONFIG_IPV6) && skb->protocol == htons(ETH_P_IPV6))
		err = ip6_local_out(local->net, NULL, skb);
	else
		err = ip_local_out(local->net, NULL, skb);
	if (likely(!net_xmit_eval(err)))
		skiff_count(local->nic->counters, SKIFF_SENT_PKTS, packets);
	else
		skiff_count_drop(local->nic->counters, 0, SKIFF_SEND_ERR, packets);
}

/* For a NIC whose own segmentation does not count IPv4 IDs up, which would break the ICRCs. */
static void send_segments(const struct skiff_address *local, struct sk_buff *skb, u32 packets)
{
	struct sk_buff *segments = skb_gso_segment(skb, NETIF_F_SG | NETIF_F_HW_CSUM), *next;

	if (IS_ERR_OR_NULL(segments)) {
		skiff_count_drop(local->nic->counters, 0, SKIFF_SEND_ERR, packets);
		kfree_skb(skb);
		return;
	}
	consume_skb(skb);
	skb_list_walk_safe(segments, skb, next) {
		skb_mark_not_on_list(skb);
		memset(skb->cb, 0, sizeof(skb->cb));
		skiff_output_skb(local, skb, 1);
	}
}

void skiff_train_output(struct skiff_train *train)
{
	const struct skiff_address *local = train->route->local;
	struct sk_buff *skb = make_skb(train);

	if (!skb) {
		skiff_count_drop(local->nic->counters, 0, SKIFF_SEND_ERR, train->packets);
	} else if (skiff_nic_is_impaired(local->nic) && train->packets == 1) {
		skiff_impair_output(local, train->path, skb);
	} else if (train->packets > 1 && train->mode == SKIFF_TRAINS_SOFTWARE) {
		send_segments(local, skb, train->packets);
	} else {
		if (train->packets > 1)
			skiff_count(local->nic->counters, SKIFF_SENT_TRAINS, 1);
		skiff_output_skb(local, skb, train->packets);
	}
}
