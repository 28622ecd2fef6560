/* SPDX-License-Identifier: GPL-2.0 OR BSD-2-Clause */
/*
 * Another CPU, for the typed atomics and the counters alone. It can come between a load and its
 * cmpxchg(), and it sees each count at the moment when it is made.
 */
#ifndef SIM_RIVAL_H
#define SIM_RIVAL_H

bool rival_wins(void *place);
u64 count_in_view(u64 amount, u64 *value);

#undef cmpxchg
#define cmpxchg(place, old, new) \
	(rival_wins(place) ? (typeof(old))~(old) : __sync_val_compare_and_swap(place, old, new))
#define atomic64_add_return count_in_view

#endif
