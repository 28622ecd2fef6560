// SPDX-License-Identifier: GPL-2.0 OR BSD-2-Clause
/*
 * Takes packets for UDP port 4791 from IP, by netfilter hooks that come after all others.
 *
 * UDP would segment a train before it gave it to our socket, which costs more than all our own
 * work. So the hook at LOCAL_IN takes packets just before UDP. The hook at PRE_ROUTING gives them
 * the route that their flow had last time, as early demux does for TCP. If no firewall waits at
 * LOCAL_IN, it delivers them itself.
 */

#include <linux/inetdevice.h>
#include <linux/netfilter.h>
#include <linux/netfilter_ipv4.h>
#include <linux/netfilter_ipv6.h>
#include <net/dst_metadata.h>
#include <net/inet_ecn.h>
#include <net/ip.h>
#include <net/ip6_fib.h>
#include <net/xfrm.h>
#include <rdma/ib_verbs.h>

#include "compat/ipv6.h"
#include "link/receive.h"

#define FLOW_BITS 10

/* All that the choice of an input route may depend on. An IPv4 packet has only @addresses[0]. */
struct flow_key {
	u64 addresses[4];
	u64 device; /* the interface index, and the skb's mark */
	u64 class; /* the source port, family, traffic class, and flow label or rp_filter */
	u64 generation; /* of all IPv6 routes: a dst's cookie misses a new one in another table */
};

/* It is fixed, and freed by RCU. */
struct flow {
	struct flow_key key;
	struct dst_entry *dst;
	u32 cookie;
	unsigned long made_at; /* in jiffies */
	struct rcu_head rcu;
};

/* One for each namespace. */
struct skiff_demux {
	struct nf_hook_ops hooks[4]; /* fixed */
	struct flow __rcu *flows[1 << FLOW_BITS]; /* by hash; each is replaced atomically */
};

/* The newest packet that this CPU has sent on to be routed. Used with softirqs off. */
struct miss {
	const struct sk_buff *skb;
	struct flow_key key;
};

static DEFINE_PER_CPU(struct miss, misses);

static __always_inline u32 ip_bytes(bool ipv4)
{
	return ipv4 ? sizeof(struct iphdr) : sizeof(struct ipv6hdr);
}

static __always_inline const struct udphdr *udp_of(const struct sk_buff *skb, bool ipv4)
{
	return (const struct udphdr *)(skb->data + ip_bytes(ipv4));
}

/* Whether it is plain UDP for our port, which no other socket has been given. */
static __always_inline bool is_roce(struct sk_buff *skb, bool ipv4)
{
	if (ipv4 ? ip_hdr(skb)->protocol != IPPROTO_UDP || ip_hdrlen(skb) != ip_bytes(ipv4) ||
			    ip_is_fragment(ip_hdr(skb)) :
		   ipv6_hdr(skb)->nexthdr != IPPROTO_UDP)
		return false;
	return pskb_may_pull(skb, ip_bytes(ipv4) + sizeof(struct udphdr)) &&
	       udp_of(skb, ipv4)->dest == htons(ROCE_V2_UDP_DPORT) && !skb->sk &&
	       !skb->encapsulation;
}

/* Makes the checks that UDP would. What fails them is left to UDP, which drops and counts it. */
static __always_inline bool is_sound(struct sk_buff *skb, unsigned int hook, bool ipv4)
{
	const struct udphdr *udp = udp_of(skb, ipv4);

	if (skb_is_gso(skb))
		return skb_shinfo(skb)->gso_type & SKB_GSO_UDP_L4;
	/* A tunnel leaves this set for its own UDP header, even if that has no checksum. */
	skb->csum_valid = 0;
	return ntohs(udp->len) == skb->len - ip_bytes(ipv4) &&
	       (!udp->check || skb_csum_unnecessary(skb) ||
		!nf_checksum(skb, hook, ip_bytes(ipv4), IPPROTO_UDP, ipv4 ? AF_INET : AF_INET6));
}

static __always_inline unsigned int deliver(struct sk_buff *skb, bool ipv4)
{
	__skb_pull(skb, ip_bytes(ipv4));
	skiff_receive(dev_net(skb->dev), skb, ipv4);
	return NF_STOLEN;
}

/* A change of this setting outdates no route, since the stack applies it to each packet anew. */
static __always_inline u8 rp_filter_of(const struct net_device *netdev)
{
	struct in_device *in_dev = __in_dev_get_rcu(netdev);

	return in_dev ? IN_DEV_RPFILTER(in_dev) : 0;
}

static __always_inline struct flow_key key_of(const struct sk_buff *skb, bool ipv4)
{
	struct flow_key key = {
		.device = (u64)skb->mark << 32 | skb->dev->ifindex,
		.class = (__force u64)udp_of(skb, ipv4)->source << 48 | (u64)ipv4 << 32,
	};

	if (ipv4) {
		memcpy(key.addresses, &ip_hdr(skb)->addrs, sizeof(ip_hdr(skb)->addrs));
		key.class |= ip_hdr(skb)->tos & ~INET_ECN_MASK;
		key.class |= rp_filter_of(skb->dev) << 8;
	} else {
		memcpy(key.addresses, &ipv6_hdr(skb)->addrs, sizeof(key.addresses));
		key.class |= ntohl(ip6_flowinfo(ipv6_hdr(skb))) & ~(INET_ECN_MASK << 20);
		key.generation = rt_genid_ipv6(dev_net(skb->dev));
	}
	return key;
}

static __always_inline bool keys_equal(const struct flow_key *a, const struct flow_key *b,
				       bool ipv4)
{
	return a->class == b->class && a->device == b->device &&
	       a->addresses[0] == b->addresses[0] &&
	       (ipv4 || (a->addresses[1] == b->addresses[1] && a->addresses[2] == b->addresses[2] &&
			 a->addresses[3] == b->addresses[3] && a->generation == b->generation));
}

/* Flows that collide only lose the short cut, so the hash need not be secret. */
static __always_inline struct flow __rcu **slot_of(struct skiff_demux *demux,
						   const struct flow_key *key)
{
	u64 sum = key->addresses[0] + key->addresses[1] + 3 * key->addresses[3];

	return &demux->flows[hash_64(sum + (key->class >> 48), FLOW_BITS)];
}

/* A dst is itself freed by RCU, so it lasts for those who have found the flow. */
static void replace(struct flow __rcu **slot, struct flow *flow)
{
	struct flow *old = unrcu_pointer(xchg(slot, RCU_INITIALIZER(flow)));

	if (!old)
		return;
	dst_release(old->dst);
	kfree_rcu(old, rcu);
}

/* Remembers the route of a packet that has missed, unless a hook has changed the packet since. */
static noinline void learn(struct skiff_demux *demux, struct sk_buff *skb, bool ipv4)
{
	struct flow_key key = key_of(skb, ipv4);
	struct flow __rcu **slot = slot_of(demux, &key);
	struct flow *flow = rcu_dereference(*slot);
	struct dst_entry *dst = skb_dst(skb);

	this_cpu_write(misses.skb, NULL);
	/* Only a dst that the stack has cached is sure to let go of its netdev when that goes. */
	if (!skb_dst_is_noref(skb))
		return;
	/* Two flows with one slot must not cost an allocation for each packet. */
	if (!keys_equal(&key, &this_cpu_ptr(&misses)->key, ipv4) ||
	    (flow && time_is_after_eq_jiffies(flow->made_at)))
		return;
	flow = kmalloc(sizeof(*flow), GFP_NOWAIT | __GFP_NOMEMALLOC | __GFP_NOWARN);
	if (!flow || !dst_hold_safe(dst)) {
		kfree(flow);
		return;
	}
	*flow = (struct flow){ key, dst, .made_at = jiffies };
	if (!ipv4)
		flow->cookie = rt6_get_cookie(container_of(dst, struct rt6_info, dst));
	replace(slot, flow);
}

/*
 * Whether the stack's next step is to look up a route for one of this host's own addresses. A
 * bridge, a VRF, an ipvlan and IPsec each do something else with a packet after these hooks, and
 * who listens to a multicast group can change without notice.
 */
static __always_inline bool will_be_routed(struct sk_buff *skb, bool ipv4)
{
	return !skb_dst(skb) && skb->pkt_type == PACKET_HOST && !skb_has_extensions(skb) &&
	       !(skb->dev->priv_flags &
		 (IFF_L3MDEV_MASTER | IFF_L3MDEV_SLAVE | IFF_L3MDEV_RX_HANDLER)) &&
	       !(ipv4 ? ipv4_is_multicast(ip_hdr(skb)->daddr) :
			ipv6_addr_is_multicast(&ipv6_hdr(skb)->daddr));
}

static __always_inline const struct nf_hook_entries *hooks_at(const struct net *net,
							      unsigned int hook, bool ipv4)
{
	return rcu_dereference((ipv4 ? net->nf.hooks_ipv4 : net->nf.hooks_ipv6)[hook]);
}

/* How many of the @hooks come after ours. Others may have the same priority, as conntrack does. */
static __always_inline int count_later(const struct nf_hook_entries *hooks,
				       const struct skiff_demux *demux)
{
	int count = hooks ? hooks->num_hook_entries : 0;

	for (int later = 0; later < count; later++)
		if (hooks->hooks[count - 1 - later].priv == demux)
			return later;
	return -ENOENT;
}

static __always_inline unsigned int route_early(struct skiff_demux *demux, struct sk_buff *skb,
						const struct nf_hook_state *state, bool ipv4)
{
	const struct nf_hook_entries *hooks;
	const struct flow *flow;
	struct flow_key key;

	if (!is_roce(skb, ipv4))
		return NF_ACCEPT;
	this_cpu_write(misses.skb, NULL);
	if (!will_be_routed(skb, ipv4) ||
	    count_later(hooks_at(state->net, NF_INET_PRE_ROUTING, ipv4), demux))
		return NF_ACCEPT;
	key = key_of(skb, ipv4);
	flow = rcu_dereference(*slot_of(demux, &key));
	if (!flow || !keys_equal(&flow->key, &key, ipv4) || !dst_check(flow->dst, flow->cookie)) {
		*this_cpu_ptr(&misses) = (struct miss){ skb, key };
		return NF_ACCEPT;
	}
	skb_dst_set_noref(skb, flow->dst);

	hooks = hooks_at(state->net, NF_INET_LOCAL_IN, ipv4);
	if (!hooks || hooks->num_hook_entries > 1 || hooks->hooks[0].priv != demux ||
	    !is_sound(skb, NF_INET_PRE_ROUTING, ipv4) ||
	    !xfrm_policy_check(NULL, XFRM_POLICY_IN, skb, ipv4 ? AF_INET : AF_INET6))
		return NF_ACCEPT;
	return deliver(skb, ipv4);
}

static unsigned int route_ipv4(void *demux, struct sk_buff *skb, const struct nf_hook_state *state)
{
	return route_early(demux, skb, state, true);
}

static unsigned int route_ipv6(void *demux, struct sk_buff *skb, const struct nf_hook_state *state)
{
	return route_early(demux, skb, state, false);
}

static bool has_gids(const struct net_device *netdev)
{
	u64 net_cookie = dev_net(netdev)->net_cookie;
	bool found;

	if (skiff_read_lock_held())
		return skiff_address_of_netdev(net_cookie, netdev->ifindex);
	skiff_read_lock();
	found = skiff_address_of_netdev(net_cookie, netdev->ifindex);
	skiff_read_unlock();
	return found;
}

/*
 * An ipvlan in L3S mode routes a packet into its own namespace, but the packet passes the hooks of
 * the lower netdev's namespace. There a hook of ipvlan's gives the skb its final netdev. If the
 * port in the final namespace may be another program's, the packet is left to UDP.
 */
static bool is_ours_to_take(const struct sk_buff *skb, const struct net *hooked)
{
	const struct net *net = dev_net(skb_dst(skb)->dev);

	return net_eq(net, dev_net(skb->dev)) && (net_eq(net, hooked) || has_gids(skb->dev));
}

static unsigned int take(void *demux, struct sk_buff *skb, const struct nf_hook_state *state)
{
	bool ipv4 = state->pf == NFPROTO_IPV4;
	const struct nf_hook_entries *hooks;
	int later;

	if (!is_roce(skb, ipv4) || !is_ours_to_take(skb, state->net) ||
	    !is_sound(skb, NF_INET_LOCAL_IN, ipv4))
		return NF_ACCEPT;
	hooks = hooks_at(state->net, NF_INET_LOCAL_IN, ipv4);
	later = count_later(hooks, demux);
	if (later < 0)
		return NF_ACCEPT;
	if (later) {
		struct nf_hook_state rest = *state;

		if (nf_hook_slow(skb, &rest, hooks, hooks->num_hook_entries - later) != 1)
			return NF_STOLEN;
		/* They have had their say, and must not be asked again if one has changed it. */
		if (!is_roce(skb, ipv4)) {
			state->okfn(state->net, state->sk, skb);
			return NF_STOLEN;
		}
	}
	if (!xfrm_policy_check(NULL, XFRM_POLICY_IN, skb, ipv4 ? AF_INET : AF_INET6))
		return NF_DROP;
	if (this_cpu_read(misses.skb) == skb)
		learn(demux, skb, ipv4);
	return deliver(skb, ipv4);
}

/* The hooks are gone, but may still be running. No dst may outlive its namespace. */
static void free_demux(struct skiff_demux *demux)
{
	synchronize_net();
	for (unsigned int i = 0; i < ARRAY_SIZE(demux->flows); i++)
		replace(&demux->flows[i], NULL);
	kvfree(demux);
}

struct skiff_demux *skiff_demux_create(struct net *net)
{
	static const struct nf_hook_ops hooks[] = {
		{ .hook = take, .pf = NFPROTO_IPV4, .hooknum = NF_INET_LOCAL_IN },
		{ .hook = take, .pf = NFPROTO_IPV6, .hooknum = NF_INET_LOCAL_IN },
		{ .hook = route_ipv4, .pf = NFPROTO_IPV4, .hooknum = NF_INET_PRE_ROUTING },
		{ .hook = route_ipv6, .pf = NFPROTO_IPV6, .hooknum = NF_INET_PRE_ROUTING },
	};
	struct skiff_demux *demux = kvzalloc(sizeof(*demux), GFP_KERNEL);
	int err;

	if (!demux)
		return ERR_PTR(-ENOMEM);
	for (unsigned int i = 0; i < ARRAY_SIZE(hooks); i++) {
		demux->hooks[i] = hooks[i];
		demux->hooks[i].priority = NF_IP_PRI_LAST;
		demux->hooks[i].priv = demux;
	}
	err = nf_register_net_hooks(net, demux->hooks, ARRAY_SIZE(hooks));
	if (!err)
		return demux;
	free_demux(demux);
	return ERR_PTR(err);
}

void skiff_demux_destroy(struct net *net, struct skiff_demux *demux)
{
	nf_unregister_net_hooks(net, demux->hooks, ARRAY_SIZE(demux->hooks));
	free_demux(demux);
}
