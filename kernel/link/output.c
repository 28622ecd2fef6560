// SPDX-License-Identifier: GPL-2.0 OR BSD-2-Clause
/* Wraps a finished train in an skb, and gives it to IP. */

#include <linux/if_vlan.h>
#include <linux/sizes.h>
#include <net/gso.h>
#include <net/ip.h>
#include <net/ip6_checksum.h>
#include <net/sch_generic.h>
#include <net/udp.h>
#include <rdma/ib_verbs.h>

#include "link/train.h"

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

/* The sum of the UDP checksum's pseudo-header, but for the length. */
static __wsum pseudo_sum(const struct skiff_path *path)
{
	if (skiff_path_is_ipv4(path))
		return csum_tcpudp_nofold(path->source.s6_addr32[3], path->destination.s6_addr32[3],
					  0, IPPROTO_UDP, 0);
	return ~csum_unfold(udp_v6_check(0, &path->source, &path->destination, 0));
}

/* Leaves the rest of the checksum to the NIC, or to the stack. */
static __always_inline void start_checksum(struct sk_buff *skb, struct udphdr *udp, __wsum sum)
{
	udp->check = ~csum_fold(csum_add(sum, (__force __wsum)udp->len));
	skb->ip_summed = CHECKSUM_PARTIAL;
	skb->csum_start = (u8 *)udp - skb->head;
	skb->csum_offset = offsetof(struct udphdr, check);
}

/*
 * Segmentation cannot leave the UDP checksum zero, as RoCE prefers it. The lone packets after a
 * train need one too: GRO passes a packet with none up at once, ahead of what it holds of the flow.
 */
static void add_checksum(const struct skiff_path *path, struct sk_buff *skb)
{
	start_checksum(skb, udp_hdr(skb), pseudo_sum(path));
}

static void mark_segments(const struct skiff_train *train, struct sk_buff *skb)
{
	if (train->sender)
		train->sender->had_train = true;
	add_checksum(train->path, skb);
	skb_shinfo(skb)->gso_type = SKB_GSO_UDP_L4;
	skb_shinfo(skb)->gso_size = train->segment;
	skb_shinfo(skb)->gso_segs = train->packets;
}

/* The service level that the RDMA core takes @priority to stand for on @netdev. */
static u32 level_of(struct net_device *netdev, u32 priority)
{
	if (is_vlan_dev(netdev))
		return vlan_dev_get_egress_qos_mask(netdev, priority) >> VLAN_PRIO_SHIFT;
	return netdev_get_num_tc(netdev) ? netdev_get_prio_tc_map(netdev, priority) : priority;
}

/*
 * A card puts the service level in the VLAN tag. Here the netdev makes the tag from the packet's
 * priority, so this looks for one that leads there. With no level the TOS decides, as for a socket.
 */
static noinline u32 priority_of(const struct skiff_path *path, struct net_device *netdev)
{
	u32 by_tos = rt_tos2priority(path->traffic_class), level = path->sl & 7;

	if (!level || level_of(netdev, by_tos) == level)
		return by_tos;
	if (level_of(netdev, level) != level)
		for (u32 priority = 0; priority <= TC_PRIO_MAX; priority++)
			if (level_of(netdev, priority) == level)
				return priority;
	return level;
}

/* Softirqs are off, so the skb can come from the cache that NAPI keeps of those it has freed. */
static __always_inline struct sk_buff *alloc_head(u32 bytes)
{
	u32 size = SKB_DATA_ALIGN(bytes) + SKB_DATA_ALIGN(sizeof(struct skb_shared_info));
	void *head = size <= PAGE_SIZE ? napi_alloc_frag(size) : NULL;
	struct sk_buff *skb = head ? napi_build_skb(head, size) : NULL;

	if (head && !skb)
		skb_free_frag(head);
	return skb;
}

/* An skb for the train's route, with a place for the headers and then for @bytes more. */
static __always_inline struct sk_buff *alloc_routed(const struct skiff_train *train, u32 ip_bytes,
						    u32 bytes)
{
	unsigned int headroom = LL_RESERVED_SPACE(train->dst->dev) + train->dst->header_len;
	struct sk_buff *skb = alloc_head(headroom + SKIFF_IPV6_BYTES + SKIFF_UDP_BYTES + bytes);

	if (!skb)
		return NULL;
	skb_reserve(skb, headroom);
	skb_reset_network_header(skb);
	skb_set_transport_header(skb, ip_bytes);
	__skb_put(skb, ip_bytes + SKIFF_UDP_BYTES);
	skb->protocol = ip_bytes == SKIFF_IPV4_BYTES ? htons(ETH_P_IP) : htons(ETH_P_IPV6);
	/*
	 * The read-side section keeps the dst alive. A reference would dirty a cache line that QPs
	 * share.
	 */
	skb_dst_set_noref(skb, train->dst);
	if (unlikely(train->path->sl | train->path->traffic_class))
		skb->priority = priority_of(train->path, train->route->local->netdev);
	return skb;
}

static struct sk_buff *make_skb(struct skiff_train *train)
{
	bool copy = train->bytes <= COPY_BYTES;
	struct sk_buff *skb =
		alloc_routed(train,
			     skiff_path_is_ipv4(train->path) ? SKIFF_IPV4_BYTES : SKIFF_IPV6_BYTES,
			     copy ? train->bytes : 0);

	if (!skb)
		return NULL;
	skiff_train_headers(train, skb->data);
	if (train->packets > 1)
		mark_segments(train, skb);
	else if (train->frame_bytes ||
		 (train->sender && train->sender->had_train && train->mode != SKIFF_TRAINS_OFF))
		add_checksum(train->path, skb);

	for (u32 i = 0; i < train->frag_count; i++) {
		const struct bio_vec *frag = &train->frags[i];

		if (copy) {
			__skb_put_data(skb, page_address(frag->bv_page) + frag->bv_offset,
				       frag->bv_len);
			continue;
		}
		get_page(frag->bv_page);
		skb_add_rx_frag(skb, i, frag->bv_page, frag->bv_offset, frag->bv_len, frag->bv_len);
	}
	return skb;
}

static __always_inline int output(const struct skiff_address *local, struct sk_buff *skb,
				  u32 packets, bool native)
{
	u32 bytes = skb->len - skb_transport_offset(skb) - SKIFF_UDP_BYTES;
	int err;

	if (IS_ENABLED(CONFIG_IPV6) && skb->protocol == htons(ETH_P_IPV6))
		err = ip6_local_out(local->net, NULL, skb);
	else
		err = ip_local_out(local->net, NULL, skb);
	if (unlikely(net_xmit_eval(err))) {
		skiff_stat_drop(local->nic->stats, 0, SKIFF_SEND_ERR, packets);
		return err;
	}
	skiff_stat_add(local->nic->stats, SKIFF_SENT_PKTS, packets);
	skiff_stat_add(local->nic->stats, SKIFF_SENT_BYTES, bytes);
	if (native)
		skiff_stat_add(local->nic->stats, SKIFF_SENT_NATIVE_PKTS, packets);
	return err;
}

int skiff_output_skb(const struct skiff_address *local, struct sk_buff *skb, u32 packets,
		     bool native)
{
	return output(local, skb, packets, native);
}

/*
 * Whether the skb counts against the host queue's limit. Packets for a neighbour that does not
 * answer wait for seconds while the netdev is idle, so they must not fill the queue. One small
 * packet cannot fill it, which saves looking the neighbour up.
 */
static bool is_chargeable(const struct skiff_train *train, const struct sk_buff *skb)
{
	return (skb->truesize < SZ_2K && !skiff_txq_bytes(train->txq)) ||
	       skiff_has_next_hop(train->dst, train->path);
}

/* Sends @packets packets of the train, from @index on. */
static __always_inline void transmit(struct skiff_train *train, struct sk_buff *skb, u32 index,
				     u32 packets, bool native)
{
	bool charged = train->txq && is_chargeable(train, skb);
	int err;

	if (charged && skiff_txq_is_stuck(train->txq)) {
		skiff_stat_drop(train->route->local->nic->stats, 0, SKIFF_SEND_ERR, packets);
		kfree_skb(skb);
		return;
	}
	if (charged)
		skiff_txq_charge(train->txq, train->sender, skb);
	err = output(train->route->local, skb, packets, native);
	if (!charged)
		return;
	if (likely(err != NET_XMIT_DROP && err != -ENOBUFS)) {
		train->sender->refusals = 0;
	} else if (skiff_txq_refused(train->txq, train->sender, train->dst->dev, packets > 1)) {
		train->refused = true;
		train->refused_psn = train->first_psn;
		train->refused_index = index;
	}
}

static noinline void transmit_part(struct skiff_train *train, struct sk_buff *skb, u32 index,
				   u32 packets)
{
	transmit(train, skb, index, packets, train->frame_bytes);
}

static noinline void send_segments(struct skiff_train *train, struct sk_buff *skb)
{
	struct sk_buff *segments = skb_gso_segment(skb, NETIF_F_SG | NETIF_F_HW_CSUM), *next;
	u32 index = 0;

	if (IS_ERR_OR_NULL(segments)) {
		skiff_stat_drop(train->route->local->nic->stats, 0, SKIFF_SEND_ERR, train->packets);
		kfree_skb(skb);
		return;
	}
	consume_skb(skb);
	skb_list_walk_safe(segments, skb, next) {
		skb_mark_not_on_list(skb);
		memset(skb->cb, 0, sizeof(skb->cb));
		if (train->refused)
			consume_skb(skb);
		else
			transmit_part(train, skb, index++, 1);
	}
}

/*
 * An unreliable QP must know exactly which packets the host has dropped. IPsec, and a netdev with
 * no queue, segment a train and report the drop of a part as that of all. A qdisc may report none.
 */
static bool hides_what_is_dropped(const struct skiff_train *train)
{
	struct net_device *netdev = train->dst->dev;

	if (!train->txq || train->txq->service == SKIFF_RC)
		return false;
	if (dst_xfrm(train->dst))
		return true;
	if (rcu_dereference_bh(netdev_get_tx_queue(netdev, 0)->qdisc)->enqueue)
		return train->mode == SKIFF_TRAINS_AUTO;
	return !(netdev->features & NETIF_F_GSO_UDP_L4);
}

/*
 * The ICRC covers the IPv4 ID, so whoever segments a train must count IDs up. Linux does. Some NICs
 * do not, no feature bit tells which, and a virtual netdev hides the NIC behind it. So a train
 * stays whole only if Linux will segment it at this netdev, or if it will not leave the host.
 * Native frames do not depend on the ID.
 */
static bool may_stay_whole(const struct skiff_train *train)
{
	const struct net_device *netdev = train->dst->dev;

	if (train->mode != SKIFF_TRAINS_AUTO)
		return train->mode == SKIFF_TRAINS_ON;
	if (train->frame_bytes || !(netdev->features & NETIF_F_GSO_UDP_L4))
		return true;
	return ((netdev->flags & IFF_LOOPBACK) ||
		(netdev->rtnl_link_ops && !strcmp(netdev->rtnl_link_ops->kind, "veth"))) &&
	       skiff_address_is_on_host(&train->path->destination);
}

void skiff_train_output(struct skiff_train *train)
{
	const struct skiff_address *local = train->route->local;
	struct sk_buff *skb = make_skb(train);

	if (!skb) {
		skiff_stat_drop(local->nic->stats, 0, SKIFF_SEND_ERR, train->packets);
	} else if (unlikely(train->refused)) {
		/* The host has refused earlier packets, and these must not overtake them. */
		consume_skb(skb);
	} else if (train->packets == 1) {
		if (!skiff_nic_is_hooked(local->nic) ||
		    !skiff_hooks->packet(local, train->path, skb))
			transmit_part(train, skb, 0, 1);
	} else if (may_stay_whole(train) && !hides_what_is_dropped(train)) {
		skiff_stat_add(local->nic->stats, SKIFF_SENT_TRAINS, 1);
		transmit_part(train, skb, 0, train->packets);
	} else {
		send_segments(train, skb);
	}
}

void skiff_headers_init(struct skiff_headers *headers, const struct skiff_path *path)
{
	u32 ip_bytes = skiff_write_ip_header(headers->bytes, path, 0, 0);
	struct udphdr udp = { .dest = htons(ROCE_V2_UDP_DPORT) };

	memcpy(headers->bytes + ip_bytes, &udp, sizeof(udp));
	headers->ip_bytes = ip_bytes;
	headers->pseudo_sum = pseudo_sum(path);
}

/*
 * Returns room in a new skb for a short frame of @bytes, which skiff_short_send() then sends. If
 * there is none, the frame is counted as lost.
 */
u8 *skiff_short_begin(struct skiff_train *train, const struct skiff_headers *headers, u32 bytes)
{
	u32 ip_bytes = headers->ip_bytes, udp_length = SKIFF_UDP_BYTES + bytes;
	struct skiff_route *route = train->route;
	struct sk_buff *skb;
	struct udphdr *udp;

	train->dst = skiff_route_dst(route, train->path);
	skb = train->dst ? alloc_routed(train, ip_bytes, bytes) : NULL;
	if (unlikely(!skb)) {
		skiff_stat_drop(route->local->nic->stats, 0,
				train->dst ? SKIFF_SEND_ERR : SKIFF_DROP_NO_ROUTE, 1);
		return NULL;
	}
	train->skb = skb;
	memcpy(skb->data, headers->bytes, sizeof(headers->bytes));
	if (ip_bytes == SKIFF_IPV4_BYTES) {
		((struct iphdr *)skb->data)->tot_len = htons(SKIFF_IPV4_BYTES + udp_length);
		((struct iphdr *)skb->data)->id = htons(route->next_id++);
	} else {
		((struct ipv6hdr *)skb->data)->payload_len = htons(udp_length);
	}
	udp = (struct udphdr *)(skb->data + ip_bytes);
	udp->source = route->source_port;
	udp->len = htons(udp_length);
	start_checksum(skb, udp, headers->pseudo_sum);
	return __skb_put(skb, bytes);
}

void skiff_short_send(struct skiff_train *train)
{
	transmit(train, train->skb, 0, 1, true);
}
