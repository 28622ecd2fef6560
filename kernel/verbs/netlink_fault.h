/* SPDX-License-Identifier: GPL-2.0 OR BSD-2-Clause */
/* The netlink commands about injected faults. */
#ifndef SKIFF_VERBS_NETLINK_FAULT_H
#define SKIFF_VERBS_NETLINK_FAULT_H

#include "verbs/netlink.h"

extern const struct nla_policy skiff_fault_set_policy[SKIFF_ATTR_FAULT_PORT_DOWN + 1];
extern const struct nla_policy skiff_fault_clear_policy[SKIFF_ATTR_QPN + 1];

int skiff_genl_fault_set(struct sk_buff *skb, struct genl_info *info);
int skiff_genl_fault_clear(struct sk_buff *skb, struct genl_info *info);
int skiff_genl_fault_dump(struct sk_buff *skb, struct netlink_callback *cb);

#endif
