// SPDX-License-Identifier: GPL-2.0 OR BSD-2-Clause
/*
 * The UDP socket on port 4791, which each namespace that has a GID gets. It keeps the port, lets
 * GRO join packets, and takes those that demux.c has left to UDP.
 */

#include <net/netns/generic.h>
#include <net/udp_tunnel.h>
#include <rdma/ib_verbs.h>

#include "link/receive.h"

/* One for each namespace, guarded by sockets_lock. The sockets are open while there are @users. */
struct skiff_sockets {
	unsigned int users;
	struct socket *ipv4;
	struct socket *ipv6; /* NULL on a host without IPv6 */
	struct skiff_demux *demux;
};

static DEFINE_MUTEX(sockets_lock);
static unsigned int pernet_id __read_mostly;

static int receive_packet(struct sock *sk, struct sk_buff *skb)
{
	skiff_receive(sock_net(sk), skb, sk->sk_family == AF_INET);
	return 0;
}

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
	if (!err) {
		sockets->demux = skiff_demux_create(net);
		err = PTR_ERR_OR_ZERO(sockets->demux);
	}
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
		skiff_demux_destroy(net, sockets->demux);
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
