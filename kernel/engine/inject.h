/* SPDX-License-Identifier: GPL-2.0 OR BSD-2-Clause */
/* Faults that are injected into a device or a QP. While there is none, each hook is a no-op. */
#ifndef SKIFF_ENGINE_INJECT_H
#define SKIFF_ENGINE_INJECT_H

#include "engine/qp.h"
#include "net/impair.h"

/* Chances are in parts per million, and zero means no fault. */
struct skiff_faults {
	u32 qpn; /* 0 for the whole device */
	u32 loss;
	u32 corruption;
	u32 delay_chance;
	u32 delay_us;
	u64 seed;
	u32 failing_request; /* counted from 1 */
	u32 status;
	u32 rnr_count;
	bool port_down;
};

int skiff_faults_set(struct skiff_device *device, const struct skiff_faults *faults);
void skiff_faults_clear(struct skiff_device *device, u32 qpn);
bool skiff_faults_read_next(struct skiff_device *device, u32 qpn, struct skiff_faults *faults);

void __skiff_inject_failure(struct skiff_qp *qp);
bool __skiff_inject_rnr(struct skiff_qp *qp);

/* After each skiff_requester_post(). */
static __always_inline void skiff_inject_failure(struct skiff_qp *qp)
{
	if (skiff_faults_on())
		__skiff_inject_failure(qp);
}

/* Whether to pretend that no receive is posted. */
static __always_inline bool skiff_inject_rnr(struct skiff_qp *qp)
{
	return skiff_faults_on() && __skiff_inject_rnr(qp);
}

/* The QP has left its device's table, and the holds that could find it there have ended. */
static inline void skiff_faults_forget(struct skiff_qp *qp)
{
	if (qp->ib.qp_num && !hlist_empty(&skiff_qp_device(qp)->fault_rules))
		skiff_faults_clear(skiff_qp_device(qp), qp->ib.qp_num);
}

#endif
