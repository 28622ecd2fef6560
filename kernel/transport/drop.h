/* SPDX-License-Identifier: GPL-2.0 OR BSD-2-Clause */
/* Every packet that is thrown away goes through here. */
#ifndef SKIFF_TRANSPORT_DROP_H
#define SKIFF_TRANSPORT_DROP_H

#include "transport/trace.h"

/* @qpn is of the QP that the packets are for, or else from; 0 if it is not known. */
static inline void skiff_count_drop(struct skiff_counters __percpu *counters, u32 qpn,
				    enum skiff_counter reason, u32 packets)
{
	skiff_count(counters, reason, packets);
	trace_skiff_drop(counters, qpn, reason, packets);
}

#endif
