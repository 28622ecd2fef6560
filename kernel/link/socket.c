// SPDX-License-Identifier: GPL-2.0 OR BSD-2-Clause
/*
 * Takes RoCE packets from the network stack: single ones by a UDP socket on port 4791, and trains
 * by a netfilter hook. Each namespace that has a GID gets both.
 */

#include <linux/netfilter.h>
#include <linux/netfilter_ipv4.h>
#include <linux/netfilter_ipv6.h>
#include <net/ip.h>
#include <net/netns/generic.h>
#include <net/udp_tunnel.h>
#include <net/xfrm.h>
#include <rdma/ib_verbs.h>

#include "link/receive.h"

/* One for each namespace, guarded by sockets_lock. The sockets are open while there are @users. */
struct skiff_sockets {
	unsigned int users;
	struct socket *ipv4;
	struct socket *ipv6; /* NULL on a host without IPv6 */
};

static DEFINE_MUTEX(sockets_lock);
static unsigned int pernet_id __read_mostly;

static int receive_packet(struct sock *sk, struct sk_buff *skb)
{
	skiff_receive(sock_net(sk), skb, sk->sk_family == AF_INET);
	return 0;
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
 * the lower netdev's namespace. There a hook of ipvlan's, with the same priority as ours, gives the
 * skb its final netdev. If that hook is yet to run, or if the port in the final namespace may be
 * another program's, the train is left to UDP.
 */
static bool is_ours_to_take(const struct sk_buff *skb, const struct net *hooked)
{
	const struct net *net = dev_net(skb_dst(skb)->dev);

	return net_eq(net, dev_net(skb->dev)) && (net_eq(net, hooked) || has_gids(skb->dev));
}

/*
 * UDP would segment a train before it gave it to receive_packet(), which costs more than all our
 * own work. So trains are taken just before UDP, and after the firewall.
 */
static unsigned int take_train(void *priv, struct sk_buff *skb, const struct nf_hook_state *state)
{
	bool ipv4 = state->pf == NFPROTO_IPV4;
	unsigned int ip_bytes = ipv4 ? sizeof(struct iphdr) : sizeof(struct ipv6hdr);
	const struct udphdr *udp;

	if (!skb_is_gso(skb) || !(skb_shinfo(skb)->gso_type & SKB_GSO_UDP_L4) || skb->encapsulation)
		return NF_ACCEPT;
	if (ipv4 ? ip_hdr(skb)->protocol != IPPROTO_UDP || ip_hdrlen(skb) != ip_bytes :
		   ipv6_hdr(skb)->nexthdr != IPPROTO_UDP)
		return NF_ACCEPT;
	if (!pskb_may_pull(skb, ip_bytes + sizeof(*udp)))
		return NF_ACCEPT;
	udp = (const struct udphdr *)(skb->data + ip_bytes);
	if (udp->dest != htons(ROCE_V2_UDP_DPORT) || !is_ours_to_take(skb, state->net))
		return NF_ACCEPT;
	if (!xfrm_policy_check(NULL, XFRM_POLICY_IN, skb, ipv4 ? AF_INET : AF_INET6))
		return NF_DROP;

	__skb_pull(skb, ip_bytes);
	skiff_receive(dev_net(skb->dev), skb, ipv4);
	return NF_STOLEN;
}

static const struct nf_hook_ops hooks[] = {
	{
		.hook = take_train,
		.pf = NFPROTO_IPV4,
		.hooknum = NF_INET_LOCAL_IN,
		.priority = NF_IP_PRI_LAST,
	},
	{
		.hook = take_train,
		.pf = NFPROTO_IPV6,
		.hooknum = NF_INET_LOCAL_IN,
		.priority = NF_IP6_PRI_LAST,
	},
};

static int open_socket(struct net *net, u8 family, struct socket **result)
{
	/* The defaults accept the zero UDP checksum that RoCE uses, over IPv6 too. */
	struct udp_port_cfg port = {
		.family = family,
		.local_udp_port = htons(ROCE_V2_UDP_DPORT),
		.ipv6_v6only = true,
	};
	struct udp_tunnel_sock_cfg tunnel = { .encap_type = 1, .encap_rcv = receive_packet };
	struct socket *socket;
	int on = 1, err;

	err = udp_sock_create(net, &port, &socket);
	if (err)
		return err;
	setup_udp_tunnel_sock(net, skiff_tunnel_sock(socket), &tunnel);

	/* This lets GRO join packets into trains again. */
	err = socket->ops->setsockopt(socket, SOL_UDP, UDP_GRO, KERNEL_SOCKPTR(&on), sizeof(on));
	if (err)
		udp_tunnel_sock_release(skiff_tunnel_sock(socket));
	else
		*result = socket;
	return err;
}

static void close_sockets(struct skiff_sockets *sockets)
{
	if (sockets->ipv6)
		udp_tunnel_sock_release(skiff_tunnel_sock(sockets->ipv6));
	if (sockets->ipv4)
		udp_tunnel_sock_release(skiff_tunnel_sock(sockets->ipv4));
	*sockets = (struct skiff_sockets){};
}

static int open_sockets(struct net *net, struct skiff_sockets *sockets)
{
	int err = open_socket(net, AF_INET, &sockets->ipv4);

	if (!err && IS_ENABLED(CONFIG_IPV6)) {
		err = open_socket(net, AF_INET6, &sockets->ipv6);
		if (err == -EAFNOSUPPORT)
			err = 0;
	}
	if (!err)
		err = nf_register_net_hooks(net, hooks, ARRAY_SIZE(hooks));
	if (err == -EADDRINUSE)
		pr_err_ratelimited("UDP port %d is taken in this namespace; is rxe loaded?\n",
				   ROCE_V2_UDP_DPORT);
	if (err)
		close_sockets(sockets);
	return err;
}

int skiff_sockets_get(struct net *net)
{
	struct skiff_sockets *sockets = net_generic(net, pernet_id);
	int err;

	mutex_lock(&sockets_lock);
	err = sockets->users ? 0 : open_sockets(net, sockets);
	if (!err)
		sockets->users++;
	mutex_unlock(&sockets_lock);
	return err;
}

void skiff_sockets_put(struct net *net)
{
	struct skiff_sockets *sockets = net_generic(net, pernet_id);

	mutex_lock(&sockets_lock);
	if (!--sockets->users) {
		nf_unregister_net_hooks(net, hooks, ARRAY_SIZE(hooks));
		close_sockets(sockets);
	}
	mutex_unlock(&sockets_lock);
}

/* The addresses of a dying namespace are the last users of its sockets. */
static struct pernet_operations pernet_ops = {
	.exit = skiff_addresses_withdraw,
	.id = &pernet_id,
	.size = sizeof(struct skiff_sockets),
};

int skiff_sockets_init(void)
{
	return register_pernet_subsys(&pernet_ops);
}

void skiff_sockets_exit(void)
{
	unregister_pernet_subsys(&pernet_ops);
}
