/* SPDX-License-Identifier: GPL-2.0 OR BSD-2-Clause */
/* The port's statistics, which users know as its counters. docs/diagnosis.md explains each. */
#ifndef SKIFF_PROTO_STATS_H
#define SKIFF_PROTO_STATS_H

#include <linux/percpu.h>
#include <rdma/ib_verbs.h>

enum skiff_stat {
#define SKIFF_STAT(name) SKIFF_##name,
#include "proto/stat_list.h"
#undef SKIFF_STAT
	SKIFF_STATS
};

/* A device has one for each CPU, which only that CPU writes. */
struct skiff_stats {
	u64 value[SKIFF_STATS];
	const char *device_name; /* fixed; for tracepoints */
};

extern struct rdma_stat_desc skiff_stat_descs[SKIFF_STATS];

#define skiff_stat_name(stat) (skiff_stat_descs[stat].name)
#define skiff_stats_device(stats) (raw_cpu_ptr(stats)->device_name)

void skiff_stats_init(void);
u64 skiff_stat_read(struct skiff_stats __percpu *stats, unsigned int stat);
void skiff_stat_drop(struct skiff_stats __percpu *stats, u32 qpn, enum skiff_stat reason,
		     u32 packets);

static inline void skiff_stat_add(struct skiff_stats __percpu *stats, enum skiff_stat which,
				  u32 amount)
{
	this_cpu_add(stats->value[which], amount);
}

#endif
