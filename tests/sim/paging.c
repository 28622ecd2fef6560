// SPDX-License-Identifier: GPL-2.0 OR BSD-2-Clause
/* On-demand paging. A paged region has 64 pages, whatever its length, and a fault takes a while. */

#include "sim.h"

#define PAGES 64
#define MAX_FAULT_NS (200 * US)

struct pages {
	struct skiff_pager pager;
	const struct skiff_mr_attr *attr;
	u64 readable;
	u64 writable;
	struct pages *next;
};

static u64 pages_of(const struct skiff_mr_attr *attr, u64 iova, u32 length)
{
	u64 size = attr->length / PAGES + 1, offset = iova - attr->iova;

	check(length && skiff_mr_covers(attr, iova, length));
	return (~0ULL << offset / size) & (~0ULL >> (PAGES - 1 - (offset + length - 1) / size));
}

static bool open_pages(struct skiff_pager *pager, u64 position, u32 length, u32 access,
		       struct skiff_range *range)
{
	const struct pages *pages = container_of(pager, struct pages, pager);
	u64 iova = pages->attr->iova + position - pages->attr->offset;

	if (pages_of(pages->attr, iova, length) &
	    ~(skiff_access_writes(access) ? pages->writable : pages->readable))
		return false;
	if (range)
		skiff_mr_open(pages->attr, iova, length, range);
	return true;
}

void paging_adopt(struct skiff_mr_attr *memory)
{
	struct skiff_region *region = container_of(memory, struct skiff_region, attr);
	struct pages *pages = allocate(sizeof(*pages));

	*pages = (struct pages){ { open_pages, skiff_odp_page_in }, memory, .next = world.paged };
	world.paged = pages;
	region->kind = SKIFF_REGION_ODP;
	region->pager = &pages->pager;
}

void paging_evict(void)
{
	for (struct pages *pages = world.paged; pages; pages = pages->next) {
		pages->readable &= chance(50) ? ~0ULL : random_word();
		pages->writable &= pages->readable;
	}
}

static void end_fault(struct event *event)
{
	struct fault *fault = container_of(event, struct fault, end);
	const struct skiff_fault_range *missing = &fault->missing;
	struct pages *pages = container_of(missing->region->pager, struct pages, pager);
	u64 wanted = pages_of(pages->attr, missing->iova, missing->length + missing->spare);

	if (!world.unmapped) {
		pages->readable |= wanted;
		pages->writable |= missing->write ? wanted : 0;
	}
	skiff_read_lock();
	skiff_odp_end_fault(&fault->qp->driver, fault - fault->qp->faults, world.unmapped);
	skiff_read_unlock();
}

bool skiff_odp_start_fault(struct skiff_qp *driver, enum skiff_role role,
			   const struct skiff_fault_range *missing)
{
	struct qp *qp = container_of(driver, struct qp, driver);
	struct fault *fault = &qp->faults[role];

	check(!fault->end.node.next);
	if (world.no_memory && chance(20))
		return false;
	*fault = (struct fault){ { .run = end_fault }, qp, *missing };
	event_schedule(&fault->end, world.now + 1 + below(MAX_FAULT_NS));
	world.faults++;
	return true;
}

/* The QP has been destroyed. */
void paging_cancel(struct qp *qp)
{
	event_cancel(&qp->faults[SKIFF_REQUESTER].end);
	event_cancel(&qp->faults[SKIFF_RESPONDER].end);
}
