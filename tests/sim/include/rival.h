/* SPDX-License-Identifier: GPL-2.0 OR BSD-2-Clause */
/* For kernel/atomic/apply.c alone: another CPU, which can come between a load and its cmpxchg(). */
#ifndef SIM_RIVAL_H
#define SIM_RIVAL_H

bool rival_wins(void *place);

#undef cmpxchg
#define cmpxchg(place, old, new) \
	(rival_wins(place) ? (typeof(old))~(old) : __sync_val_compare_and_swap(place, old, new))

#endif
