/* SPDX-License-Identifier: GPL-2.0 OR BSD-2-Clause */
/* UDP port 4791, which is open in a namespace only while skiff has a use for it there. */
#ifndef SKIFF_NET_SOCKET_H
#define SKIFF_NET_SOCKET_H

#include <net/net_namespace.h>

int skiff_sockets_get(struct net *net);
void skiff_sockets_put(struct net *net);

#endif
