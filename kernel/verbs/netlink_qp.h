/* SPDX-License-Identifier: GPL-2.0 OR BSD-2-Clause */
#ifndef SKIFF_VERBS_NETLINK_QP_H
#define SKIFF_VERBS_NETLINK_QP_H

#include "verbs/netlink.h"

extern const struct nla_policy skiff_qp_policy[SKIFF_ATTR_MAX + 1];

int skiff_qp_dump(struct sk_buff *skb, struct netlink_callback *cb);

#endif
