// SPDX-License-Identifier: GPL-2.0 OR BSD-2-Clause
/*
 * The MRs through which peers read rendezvous. One rkey for all memory would let a peer read any of
 * it, so each buffer gets its own, and the last few are kept for the next send. They are on demand,
 * and so stay right whatever the program maps at those addresses meanwhile.
 */

#include <search.h>

#include "fabric.h"

#define MAX_IDLE 128

/*
 * Brings pages in now, which is much cheaper than the device's faults. A failure leaves it to them.
 */
static void prefetch(struct domain *domain, const struct source *source)
{
	struct ibv_sge sge = { (uintptr_t)source->addr, source->length, source->mr->lkey };

	ibv_advise_mr(domain->pd, IBV_ADVISE_MR_ADVICE_PREFETCH, 0, &sge, 1);
}

static int compare(const void *left, const void *right)
{
	const struct source *a = left, *b = right;

	if (a->addr != b->addr)
		return a->addr < b->addr ? -1 : 1;
	return (a->length > b->length) - (a->length < b->length);
}

static void destroy(struct domain *domain, struct source *source)
{
	tdelete(source, &domain->sources, compare);
	ibv_dereg_mr(source->mr);
	free(source);
}

static void leave_idle(struct domain *domain, struct source *source)
{
	TAILQ_REMOVE(&domain->idle_sources, source, in_idle);
	domain->idle_count--;
}

static void drop_oldest(struct domain *domain)
{
	struct source *source = TAILQ_FIRST(&domain->idle_sources);

	leave_idle(domain, source);
	destroy(domain, source);
}

void sources_drop_idle(struct domain *domain)
{
	while (domain->idle_count)
		drop_oldest(domain);
}

/* The idle ones count against the job's limits, and give way to one that is needed. */
static struct ibv_mr *register_source(struct domain *domain, const void *addr, size_t length)
{
	unsigned int rights = IBV_ACCESS_ON_DEMAND | IBV_ACCESS_REMOTE_READ;
	struct ibv_mr *mr;

	while (!(mr = ibv_reg_mr(domain->pd, (void *)addr, length, rights)) && domain->idle_count)
		sources_drop_idle(domain);
	return mr;
}

static struct source *create(struct domain *domain, const struct source *wanted)
{
	struct source *source = malloc(sizeof(*source));

	if (!source)
		return NULL;
	*source = *wanted;
	source->mr = register_source(domain, source->addr, source->length);
	if (!source->mr)
		return skiff_fail(source, errno);
	/* To the program a rendezvous is no remote read. */
	if (call_device(domain, REGIONS, MR_SET_UNCOUNTED, attr_queue(source->mr)) ||
	    !tsearch(source, &domain->sources, compare)) {
		ibv_dereg_mr(source->mr);
		return skiff_fail(source, ENOMEM);
	}
	return source;
}

/* Returns NULL, and sets errno, if it cannot. */
struct source *source_get(struct domain *domain, const void *addr, size_t length)
{
	struct source wanted = { .addr = addr, .length = length, .users = 1 };
	struct source **found = tfind(&wanted, &domain->sources, compare), *source;

	if (!found) {
		source = create(domain, &wanted);
		if (source && length)
			prefetch(domain, source);
		return source;
	}
	if (!(*found)->users++)
		leave_idle(domain, *found);
	return *found;
}

void source_put(struct domain *domain, struct source *source, bool keep)
{
	if (--source->users)
		return;
	if (!keep) {
		destroy(domain, source);
		return;
	}
	TAILQ_INSERT_TAIL(&domain->idle_sources, source, in_idle);
	if (++domain->idle_count > MAX_IDLE)
		drop_oldest(domain);
}
