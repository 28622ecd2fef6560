// SPDX-License-Identifier: GPL-2.0 OR BSD-2-Clause
/* The names and sums of the port's statistics, and the bodies of the tracepoints. */

#include <linux/string_helpers.h>

#include "proto/operation.h"
#include "proto/state.h"

#define MAX_NAME_BYTES 32

static char names[SKIFF_STATS][MAX_NAME_BYTES] __ro_after_init = {
#define SKIFF_STAT(name) __stringify(name),
#include "proto/stat_list.h"

};

struct rdma_stat_desc skiff_stat_descs[SKIFF_STATS] __ro_after_init;

/* Unlike __assign_str(), this is safe if a device is renamed after its name has been measured. */
#define copy_name(field, name) strscpy(__get_str(field), name, __get_dynamic_array_len(field))

#define CREATE_TRACE_POINTS
#include "proto/trace.h"

void skiff_stats_init(void)
{
	for (unsigned int stat = 0; stat < SKIFF_STATS; stat++) {
		string_lower(names[stat], names[stat]);
		skiff_stat_descs[stat].name = names[stat];
	}
}

u64 skiff_stat_read(struct skiff_stats __percpu *stats, unsigned int stat)
{
	u64 sum = 0;
	int cpu;

	for_each_possible_cpu(cpu)
		sum += READ_ONCE(per_cpu_ptr(stats, cpu)->value[stat]);
	return sum;
}

/*
 * Every packet that is thrown away is counted here. @qpn is that of the QP that the packets are
 * for, or else from, or 0 if neither is known.
 */
void skiff_stat_drop(struct skiff_stats __percpu *stats, u32 qpn, enum skiff_stat reason,
		     u32 packets)
{
	skiff_stat_add(stats, reason, packets);
	trace_skiff_drop(stats, qpn, reason, packets);
}
