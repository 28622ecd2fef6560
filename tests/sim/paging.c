// SPDX-License-Identifier: GPL-2.0 OR BSD-2-Clause
/* On-demand paging. A paged region has 64 pages, whatever its length, and a fault takes a while. */

#include "sim.h"

#define PAGES 64
#define MAX_FAULT_NS (200 * US)

struct skiff_mirror {
	u64 readable;
	u64 writable;
	struct skiff_mirror *next;
};

void paging_adopt(struct skiff_grant *memory)
{
	struct skiff_region *region = container_of(memory, struct skiff_region, grant);

	region->kind = SKIFF_REGION_PAGED;
	region->mirror = allocate(sizeof(*region->mirror));
	region->mirror->next = world.mirrors;
	world.mirrors = region->mirror;
}

void paging_evict(void)
{
	for (struct skiff_mirror *mirror = world.mirrors; mirror; mirror = mirror->next) {
		mirror->readable &= chance(50) ? ~0ULL : random_word();
		mirror->writable &= mirror->readable;
	}
}

static u64 pages_of(const struct skiff_grant *grant, u64 iova, u32 length)
{
	u64 size = grant->length / PAGES + 1, offset = iova - grant->iova;

	check(length && skiff_grant_covers(grant, iova, length));
	return (~0ULL << offset / size) & (~0ULL >> (PAGES - 1 - (offset + length - 1) / size));
}

bool skiff_paged_has(const struct skiff_region *region, u64 iova, u32 length, u32 access)
{
	const struct skiff_mirror *mirror = region->mirror;

	return !(pages_of(&region->grant, iova, length) &
		 ~(skiff_access_writes(access) ? mirror->writable : mirror->readable));
}

bool skiff_paged_open(const struct skiff_region *region, u64 iova, u32 length, u32 access,
		      struct skiff_range *range)
{
	if (!skiff_paged_has(region, iova, length, access))
		return false;
	skiff_grant_open(&region->grant, iova, length, range);
	return true;
}

bool skiff_host_page_in(struct skiff_transport *transport, bool responder,
			const struct skiff_absence *absence)
{
	struct qp *qp = qp_of(transport);
	struct fault *fault = &qp->faults[responder];

	check(!fault->done_at);
	if (!absence->length || (world.no_memory && chance(20))) {
		qp_kick(qp);
		return false;
	}
	fault->absence = *absence;
	fault->done_at = world.now + 1 + below(MAX_FAULT_NS);
	world.faults++;
	return true;
}

/* NEVER if none is under way. */
u64 paging_next_done(const struct qp *qp)
{
	return min(qp->faults[0].done_at ?: NEVER, qp->faults[1].done_at ?: NEVER);
}

void paging_finish(struct qp *qp)
{
	bool responder = qp->faults[1].done_at == paging_next_done(qp);
	struct skiff_absence absence = qp->faults[responder].absence;
	u64 pages = pages_of(&absence.region->grant, absence.iova, absence.length + absence.spare);

	qp->faults[responder].done_at = 0;
	if (!world.unmapped) {
		absence.region->mirror->readable |= pages;
		absence.region->mirror->writable |= absence.write ? pages : 0;
	}
	if (responder)
		skiff_responder_paged_in(&qp->transport, world.unmapped);
	else
		skiff_requester_paged_in(&qp->transport, world.unmapped);
	qp_kick(qp);
}
