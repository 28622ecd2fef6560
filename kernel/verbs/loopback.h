/* SPDX-License-Identifier: GPL-2.0 OR BSD-2-Clause */
#ifndef SKIFF_VERBS_LOOPBACK_H
#define SKIFF_VERBS_LOOPBACK_H

#include <linux/netdevice.h>

int skiff_loopback_init(void);
void skiff_loopback_exit(void);
void skiff_loopback_rescan(struct net_device *netdev);

#endif
