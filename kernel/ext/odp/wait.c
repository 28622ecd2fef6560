// SPDX-License-Identifier: GPL-2.0 OR BSD-2-Clause
/*
 * Finds out whether an access failed only because pages were absent, and keeps track of the one
 * page fault that each half of a QP may have under way. The protocol decides how to wait for it.
 */

#include "ext/odp/odp.h"

/* The state of a struct skiff_page_fault. */
enum state {
	IDLE,
	BUSY,
	ABANDONED, /* busy, but for a request from before the QP was reset */
	FAILED, /* the last one failed, so needing the same pages again is an error */
};

/*
 * For an SGE list that could not be opened: returns whether the only reason is absent pages, and
 * describes the first of them in @missing.
 */
static bool find_absent(const struct skiff_pd_ctx *pd_ctx, const struct ib_sge *sge, u32 offset,
			u32 length, u32 access, struct skiff_fault_range *missing)
{
	struct skiff_range unused;

	*missing = (struct skiff_fault_range){ .write = skiff_access_writes(access) };
	for (u32 seen = 0; seen < min_t(u32, length, SKIFF_FAULT_BYTES); sge++) {
		const struct skiff_region *region = skiff_region_find(pd_ctx, sge->lkey);
		u32 skipped = min(offset, sge->length),
		    step = min(length - seen, sge->length - skipped);
		u32 wanted = min(step, SKIFF_FAULT_BYTES - seen);
		u64 iova = sge->addr + skipped;

		offset -= skipped;
		seen += step;
		if (!step)
			continue;
		if (region && region->pager &&
		    skiff_open_paged(region, sge->lkey, iova, step, 0, access, NULL)) {
			missing->region = region;
			if (skiff_open_paged(region, sge->lkey, iova, wanted, wanted, access, NULL))
				continue;
			missing->iova = iova;
			missing->length = wanted;
			missing->spare = min_t(u64, sge->length - skipped,
					       region->attr.length - (iova - region->attr.iova)) -
					 wanted;
			return true;
		}
		if (!skiff_open_lkey(pd_ctx, sge->lkey, iova, step, access, &unused))
			return false;
	}
	return missing->region;
}

/* Identifies a fault range well enough to notice that the one that has failed is needed again. */
static u16 hash_of(const struct skiff_fault_range *missing)
{
	return ((missing->iova ^ (u64)missing->region->attr.key << 32) * 0x9e3779b97f4a7c15ULL) >>
	       48;
}

/* The protocol calls this, as skiff_page_in_hook, under the lock of the half that @role names. */
enum skiff_page_in skiff_odp_page_in(struct skiff_transport *transport, enum skiff_role role,
				     const struct skiff_pd_ctx *pd_ctx, const struct ib_sge *list,
				     u32 offset, u32 length, u32 access, u32 read_ahead)
{
	struct skiff_qp *qp = skiff_qp_of(transport);
	struct skiff_page_fault *fault = &qp->page_faults[role];
	struct skiff_fault_range missing;

	if (!find_absent(pd_ctx, list, offset, length, access, &missing))
		return SKIFF_PAGE_IN_NONE;
	if (fault->state == BUSY || fault->state == ABANDONED)
		return SKIFF_PAGE_IN_STARTED;
	if (fault->state == FAILED && missing.length && fault->hash == hash_of(&missing)) {
		fault->state = IDLE;
		return SKIFF_PAGE_IN_NONE;
	}

	missing.spare = min3(missing.spare, read_ahead, (u32)SKIFF_FAULT_BYTES);
	fault->hash = hash_of(&missing);
	fault->state = missing.length && skiff_odp_start_fault(qp, role, &missing) ? BUSY : IDLE;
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
