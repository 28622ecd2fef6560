/* SPDX-License-Identifier: GPL-2.0 OR BSD-2-Clause */
/* What the netlink family reads and changes. */
#ifndef SKIFF_VERBS_SETTINGS_H
#define SKIFF_VERBS_SETTINGS_H

#include "engine/device.h"

/* A copy, which nobody shares. */
struct skiff_settings {
	bool direct;
	bool ecn;
	enum skiff_trains trains;
	u32 idle_us;
	u32 group;
};

enum {
	SKIFF_SET_DIRECT = 1 << 0,
	SKIFF_SET_TRAINS = 1 << 1,
	SKIFF_SET_IDLE = 1 << 2,
	SKIFF_SET_CPUS = 1 << 3,
	SKIFF_SET_GROUP = 1 << 4,
	SKIFF_SET_ECN = 1 << 5,
};

/* The first registered device at or after @index. Release it with ib_device_put(). */
struct skiff_device *skiff_device_get_next(unsigned long *index);

/* Release it with dev_put(). */
static inline struct net_device *skiff_device_get_netdev(struct skiff_device *device)
{
	dev_hold(device->nic.netdev);
	return device->nic.netdev;
}

void skiff_settings_get(struct skiff_device *device, struct skiff_settings *settings,
			struct cpumask *cpus);
int skiff_settings_set(struct skiff_device *device, unsigned int which,
		       const struct skiff_settings *settings, const struct cpumask *cpus);

u64 skiff_counter_read(struct skiff_device *device, unsigned int counter);

#endif
