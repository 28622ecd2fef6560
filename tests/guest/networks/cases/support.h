/* SPDX-License-Identifier: GPL-2.0 OR BSD-2-Clause */
#ifndef NETWORKS_SUPPORT_H
#define NETWORKS_SUPPORT_H

#include <arpa/inet.h>

#include "../../harness/harness.h"

#define MULTICAST_QPN 0xffffff

/* What the suite tells a case comes in the environment. */
static inline const char *setting(const char *name)
{
	return getenv(name) ?: (fail("%s is not set", name), NULL);
}

/* The same groups as in lib.sh. */
static inline union ibv_gid group_gid(void)
{
	union ibv_gid gid;

	inet_pton(AF_INET6, over_ipv4() ? "::ffff:239.1.2.9" : "ff0e::1:209", gid.raw);
	return gid;
}

#endif
