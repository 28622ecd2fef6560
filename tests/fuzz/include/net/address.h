/* SPDX-License-Identifier: GPL-2.0 OR BSD-2-Clause */
/* In the place of kernel/net/address.h, with what the receiver needs of the network stack. */
#ifndef FUZZ_ADDRESS_H
#define FUZZ_ADDRESS_H

#include <netinet/in.h>
#include <netinet/ip.h>
#include <stdlib.h>

#include "transport/counters.h"

struct skiff_nic {
	struct skiff_counters *counters;
};

struct skiff_address {
	struct skiff_nic *nic;
};

struct skiff_address *skiff_address_of_arrival(u64 net_cookie, int ifindex,
					       const struct in6_addr *gid);
#define skiff_address_of_link(...) NULL
#define skiff_gid_is_multicast(...) false

struct net {
	u64 net_cookie;
};

struct ipv6hdr {
	u8 start[8];
	struct in6_addr saddr;
	struct in6_addr daddr;
};

#define ipv6_get_dsfield(header) (get_unaligned_be16((header)->start) >> 4 & 0xff)
#define INET_ECN_is_ce(field) (IPTOS_ECN(field) == IPTOS_ECN_CE)
#define ipv6_addr_v4mapped IN6_IS_ADDR_V4MAPPED

static inline void ipv6_addr_set_v4mapped(u32 address, struct in6_addr *mapped)
{
	*mapped = (struct in6_addr){ .s6_addr32 = { 0, 0, htonl(0xffff), address } };
}

/* The first is the head, which starts at the IP header. */
struct skb_piece {
	u8 *bytes;
	u32 size;
	u32 end; /* counted from the skb's data */
};

struct sk_buff {
	u64 cb[6];
	void *dev;
	u8 *data;
	u32 len;
	u16 gso_size;
	int iif;
	const struct skb_piece *pieces;
	u32 consumed;
};

#define skb_network_header(skb) ((skb)->pieces->bytes)
#define ip_hdr(skb) ((struct iphdr *)skb_network_header(skb))
#define ipv6_hdr(skb) ((struct ipv6hdr *)skb_network_header(skb))
#define skb_headlen(skb) ((skb)->pieces->end)
#define skb_is_nonlinear(skb) (skb_headlen(skb) != (skb)->len)
#define skb_is_gso(skb) ((skb)->gso_size)
#define skb_shinfo(skb) (skb)
#define IP6CB(skb) (skb)
#define inet_iif(skb) ((skb)->iif)
#define consume_skb(skb) ((skb)->consumed++)

struct skb_seq_state {
	const struct skb_piece *piece;
	u32 from;
	u32 to;
};

static inline void skb_prepare_seq_read(struct sk_buff *skb, u32 from, u32 to,
					struct skb_seq_state *state)
{
	*state = (struct skb_seq_state){ skb->pieces, from, to };
}

static inline u32 skb_seq_read(u32 consumed, const u8 **data, struct skb_seq_state *state)
{
	u32 offset = state->from + consumed;

	if (offset >= state->to)
		return 0;
	while (state->piece->end <= offset)
		state->piece++;
	*data = state->piece->bytes + state->piece->size - (state->piece->end - offset);
	return state->piece->end - offset;
}

#define skb_abort_seq_read(...) ((void)0)

static inline u32 get_unaligned_le32(const u8 *at)
{
	return __builtin_bswap32(get_unaligned_be32(at));
}

/* There is one CPU. */
#define alloc_percpu(type) calloc(1, sizeof(type))
#define free_percpu free
#define this_cpu_ptr(pointer) (pointer)
#define per_cpu_ptr(pointer, cpu) (&(pointer)[cpu])
#define for_each_possible_cpu(cpu) for ((cpu) = 0; (cpu) < 1; (cpu)++)

/* The rest is for packets that are postponed, and none is. */
struct sk_buff_head {
};

struct work_struct {
	void (*function)(struct work_struct *work);
};

#define DECLARE_WORK(name, function) struct work_struct name = { function }
#define skb_queue_head_init(queue) ((void)(queue))
#define skb_queue_len_lockless(...) 0
#define skb_queue_tail(...) abort()
#define skb_dequeue(...) NULL
#define kfree_skb(...) abort()
#define skb_dst_drop(...) abort()
#define nf_reset_ct(...) abort()
#define schedule_work(...) abort()
#define flush_work(work) ((void)(work))
#define cond_resched() ((void)0)
#define synchronize_net() ((void)0)

#endif
