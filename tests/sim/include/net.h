/* SPDX-License-Identifier: GPL-2.0 OR BSD-2-Clause */
/* What the link's headers and its datagram code name of the network stack. */
#ifndef SIM_NET_H
#define SIM_NET_H

#define htons htobe16
#define htonl htobe32
#define ntohs be16toh
#define ntohl be32toh

struct in6_addr {
	union {
		u8 s6_addr[16];
		u32 s6_addr32[4];
	};
};

#define ipv6_addr_equal(a, b) (!memcmp(a, b, sizeof(struct in6_addr)))
#define ipv6_addr_is_multicast(address) ((address)->s6_addr[0] == 0xff)
#define ipv4_is_multicast(address) (ntohl(address) >> 28 == 0xe)
#define ipv6_addr_v4mapped(address)                              \
	(!(address)->s6_addr32[0] && !(address)->s6_addr32[1] && \
	 (address)->s6_addr32[2] == htonl(0xffff))
#define ipv6_addr_set_v4mapped(address, mapped) \
	(*(mapped) = (struct in6_addr){ .s6_addr32 = { 0, 0, htonl(0xffff), address } })

struct iphdr {
	u8 version_and_length, tos;
	u16 tot_len, id, frag_off;
	u8 ttl, protocol;
	u16 check;
	u32 saddr, daddr;
};

struct ipv6hdr {
	u8 start[4];
	u16 payload_len;
	u8 nexthdr, hop_limit;
	struct in6_addr saddr, daddr;
};

struct udphdr {
	u16 source, dest, len, check;
};

union rdma_network_hdr {
	struct ipv6hdr ipv6;
	struct {
		u8 unused[20];
		struct iphdr roce4grh;
	};
};

#define ip_send_check(...) ((void)0)
#define ip6_flowlabel(header) htonl(get_unaligned_be32((header)->start) & 0xfffff)
#define ipv6_get_dsfield(header) (get_unaligned_be16((header)->start) >> 4 & 0xff)
#define INET_ECN_ECT_0 2
#define INET_ECN_is_not_ect(field) (((field)&3) == 0)
#define INET_ECN_is_ce(field) (((field)&3) == 3)

struct net {
	u64 net_cookie;
};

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
	u32 truesize;
	u16 gso_size;
	int iif;
	const struct skb_piece *pieces;
	const struct skb_piece *frags;
	u32 nr_frags; /* the pieces after these stand for chained skbs */
	u32 consumed;
};

struct bio_vec {
	struct page *bv_page;
	unsigned int bv_len;
	unsigned int bv_offset;
};

/* The host's queue holds bytes of this socket until the time @sk. */
struct socket {
	u64 sk;
};

#define sk_wmem_alloc_get(until) (ktime_get_ns() < (until))
#define skb_set_owner_w(...) ((void)0)

struct dst_entry {
	u32 mtu;
};

#define dst_mtu(dst) ((dst)->mtu)
#define is_vlan_dev(...) false
#define vlan_dev_vlan_id(...) 0

/* Headers name these, in functions that nothing here calls. */
#define genlmsg_cancel(...) ((void)0)
#define genlmsg_end(...) ((void)0)

struct net_device;
struct genl_info;
struct nlmsghdr;
struct nla_policy;
struct netlink_callback;

#endif
