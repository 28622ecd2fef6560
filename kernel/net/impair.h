/* SPDX-License-Identifier: GPL-2.0 OR BSD-2-Clause */
/* Injected faults, as the network sees them: packets that come to harm, and a port that is down. */
#ifndef SKIFF_NET_IMPAIR_H
#define SKIFF_NET_IMPAIR_H

#include <linux/jump_label_ratelimit.h>

#include "net/path.h"

/* On while any device has a fault, and for a moment longer. */
extern struct static_key_false_deferred skiff_faults_key;

static __always_inline bool skiff_faults_on(void)
{
	return static_branch_unlikely(&skiff_faults_key.key);
}

static __always_inline bool skiff_nic_is_impaired(const struct skiff_nic *nic)
{
	return skiff_faults_on() && READ_ONCE(nic->impaired);
}

static __always_inline bool skiff_nic_is_held_down(const struct skiff_nic *nic)
{
	return skiff_faults_on() && READ_ONCE(nic->held_down);
}

/* What is to become of one packet. */
struct skiff_fate {
	bool lost;
	bool corrupted;
	u32 spot; /* picks the bit to flip */
	u32 delay_us;
};

/* The engine provides it. In a hold. */
struct skiff_fate skiff_engine_fate(const struct skiff_nic *nic, const struct skiff_path *path);

/* In a hold. Returns false if the packet, which it may have damaged, is to be sent now. */
bool skiff_impair_take(const struct skiff_address *local, const struct skiff_path *path,
		       struct sk_buff *skb);
void skiff_impair_forget(const struct skiff_address *address);
void skiff_impair_init(void);
void skiff_impair_exit(void);

#endif
