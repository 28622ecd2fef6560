/* SPDX-License-Identifier: GPL-2.0 OR BSD-2-Clause */
/* What kernel/link/receive.c needs of the network stack. */
#ifndef SIM_SKB_H
#define SIM_SKB_H

#include <stdlib.h>

#define skb_network_header(skb) ((skb)->pieces->bytes)
#define ip_hdr(skb) ((struct iphdr *)skb_network_header(skb))
#define ipv6_hdr(skb) ((struct ipv6hdr *)skb_network_header(skb))
#define skb_headlen(skb) ((skb)->pieces->end)
#define skb_is_nonlinear(skb) (skb_headlen(skb) != (skb)->len)
#define skb_is_gso(skb) ((skb)->gso_size)
#define skb_shinfo(skb) (skb)
#define skb_frag_t struct skb_piece
#define skb_frag_address(frag) ((frag)->bytes)
#define skb_frag_size(frag) ((frag)->size)
#define IP6CB(skb) (skb)
#define inet_iif(skb) ((skb)->iif)
#define napi_consume_skb(skb, ...) ((skb)->consumed++)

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

/* The rest is for packets that are postponed, and none is. */
struct sk_buff_head {
};

#define DECLARE_WORK(name, handler) struct work_struct name = { .function = handler }
#define skb_queue_head_init(queue) ((void)(queue))
#define skb_queue_len_lockless(...) 0
#define skb_queue_tail(...) abort()
#define skb_dequeue(...) NULL
#define kfree_skb(...) abort()
#define skb_dst_drop(...) abort()
#define nf_reset_ct(...) abort()
#define schedule_work(...) abort()
#define synchronize_net() ((void)0)

#endif
