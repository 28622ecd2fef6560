/* SPDX-License-Identifier: GPL-2.0 OR BSD-2-Clause */
#ifndef SKIFF_VERBS_NETLINK_H
#define SKIFF_VERBS_NETLINK_H

int skiff_netlink_init(void);
void skiff_netlink_exit(void);

#endif
