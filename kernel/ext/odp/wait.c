// SPDX-License-Identifier: GPL-2.0 OR BSD-2-Clause
/*
 * Keeps track of the one page fault that each half of a QP may have under way. The protocol decides
 * how to wait for it.
 */

#include "ext/odp/odp.h"

/* The state of a struct skiff_page_fault. */
enum state {
	IDLE,
	BUSY,
	ABANDONED, /* busy, but for a request from before the QP was reset */
	FAILED, /* the last one failed, so needing the same pages again is an error */
};

/* Identifies a fault range well enough to notice that the one that has failed is needed again. */
static u16 hash_of(const struct skiff_fault_range *missing)
{
	return hash_64(missing->iova ^ (u64)missing->region->attr.key << 32, 16);
}

/* The pager's page_in(). It is called under the lock of the half that @role names. */
enum skiff_page_in skiff_odp_page_in(struct skiff_transport *transport, u8 role,
				     struct skiff_fault_range *missing, u32 read_ahead)
{
	struct skiff_qp *qp = skiff_qp_of(transport);
	struct skiff_page_fault *fault = &qp->page_faults[role];

	if (fault->state == BUSY || fault->state == ABANDONED)
		return SKIFF_PAGE_IN_STARTED;
	if (fault->state == FAILED && missing->length && fault->hash == hash_of(missing)) {
		fault->state = IDLE;
		return SKIFF_PAGE_IN_NONE;
	}

	missing->spare = min3(missing->spare, read_ahead, (u32)SKIFF_FAULT_BYTES);
	fault->hash = hash_of(missing);
	fault->state = missing->length && skiff_odp_start_fault(qp, role, missing) ? BUSY : IDLE;
	if (fault->state == BUSY)
		return SKIFF_PAGE_IN_STARTED;
	skiff_defer_to_worker(&qp->link.deferred);
	return SKIFF_PAGE_IN_RETRY;
}

/* Notes that a page fault has brought its pages in or has @failed to, and runs the QP. */
void skiff_odp_end_fault(struct skiff_qp *qp, enum skiff_role role, bool failed)
{
	struct skiff_page_fault *fault = &qp->page_faults[role];

	skiff_link_lock(&qp->link);
	fault->state = failed && fault->state == BUSY ? FAILED : IDLE;
	if (role == SKIFF_REQUESTER)
		skiff_requester_paged_in(&qp->link.transport);
	skiff_link_unlock(&qp->link);
	if (failed)
		skiff_stat_add(qp->link.nic->stats, SKIFF_PAGE_FAULT_ERR, 1);
	skiff_qp_run(qp);
}

/*
 * The outcome of a page fault from before a reset says nothing about later requests, so it is to be
 * ignored. Call this under both of the link's locks.
 */
void skiff_odp_reset_qp(struct skiff_qp *qp)
{
	for (unsigned int role = 0; role < ARRAY_SIZE(qp->page_faults); role++) {
		u8 *state = &qp->page_faults[role].state;

		*state = *state == BUSY || *state == ABANDONED ? ABANDONED : IDLE;
	}
}
