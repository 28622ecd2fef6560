/* SPDX-License-Identifier: GPL-2.0 OR BSD-2-Clause */
/* The netlink commands about jobs. */
#ifndef SKIFF_VERBS_NETLINK_JOB_H
#define SKIFF_VERBS_NETLINK_JOB_H

#include "verbs/netlink.h"

extern const struct nla_policy skiff_job_add_policy[SKIFF_ATTR_JOB_ISOLATE + 1];
extern const struct nla_policy skiff_job_key_policy[SKIFF_ATTR_JOB_KEY + 1];

int skiff_genl_job_add(struct sk_buff *skb, struct genl_info *info);
int skiff_genl_job_del(struct sk_buff *skb, struct genl_info *info);
int skiff_genl_job_dump(struct sk_buff *skb, struct netlink_callback *cb);

#endif
