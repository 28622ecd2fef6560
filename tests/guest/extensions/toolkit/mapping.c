// SPDX-License-Identifier: GPL-2.0 OR BSD-2-Clause
/* The mmap offsets that importers ask for. */
#include <sys/mman.h>

#include "../../engine/cases/support.h"

static struct skiff_alloc_context_resp ask_for_doorbells(void)
{
	struct skiff_alloc_context_resp offer = {};
	struct ib_uverbs_attr attrs[] = {
		skiff_attr_out(SKIFF_ATTR_CONTEXT_RESPONSE, &offer, sizeof(offer)),
	};

	CHECK_OK(SKIFF_CALL(near.context, SKIFF_OBJECT_CONTEXT, SKIFF_METHOD_CONTEXT_IMPORT,
			    attrs));
	return offer;
}

static bool maps(struct skiff_alloc_context_resp offer)
{
	void *page = mmap(NULL, offer.doorbell_mmap_size, PROT_READ, MAP_SHARED,
			  near.context->cmd_fd, offer.doorbell_mmap_offset);

	return page != MAP_FAILED && !munmap(page, offer.doorbell_mmap_size);
}

static void two_importers_at_once(void)
{
	struct skiff_alloc_context_resp first = ask_for_doorbells(), second = ask_for_doorbells();

	CHECK(maps(second));
	CHECK(maps(first));
	CHECK(!maps(first) && !maps(second));
}

static const struct test_case cases[] = {
	CASE(two_importers_at_once, CLASSIC),
};

TOPIC(mapping, cases)
