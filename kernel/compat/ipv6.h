/* SPDX-License-Identifier: GPL-2.0 OR BSD-2-Clause */
/* Stands in for what a kernel without IPv6 does not declare. No IPv6 packet arrives there. */
#ifndef SKIFF_COMPAT_IPV6_H
#define SKIFF_COMPAT_IPV6_H

#include <net/net_namespace.h>

#if !IS_ENABLED(CONFIG_IPV6)
static inline int rt_genid_ipv6(const struct net *net)
{
	return 0;
}
#endif

#endif
