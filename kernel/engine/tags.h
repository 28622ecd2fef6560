/* SPDX-License-Identifier: GPL-2.0 OR BSD-2-Clause */
/* The tags of a tag-matching SRQ. */
#ifndef SKIFF_ENGINE_TAGS_H
#define SKIFF_ENGINE_TAGS_H

#include "engine/feed.h"

/* A tag's READ is followed by room for the reply that ends its rendezvous. */
#define SKIFF_TAG_ERRAND_BYTES                                                        \
	(sizeof(struct skiff_errand) + SKIFF_MAX_TAG_SGE * sizeof(struct skiff_sge) + \
	 SKIFF_MAX_RENDEZVOUS_HEADER)

struct skiff_tags *skiff_tags_create(u32 capacity);
void skiff_tags_destroy(struct skiff_tags *tags);
int skiff_tags_operate(struct skiff_srq *srq, const struct skiff_tag_op *op, u32 *handle);

/* Under the SRQ's lock. */
u32 skiff_tags_lookups(const struct skiff_tags *tags);
struct skiff_errand *skiff_tags_match(struct skiff_tags *tags, u64 value);
void skiff_tags_count_unexpected(struct skiff_tags *tags, int change);

#endif
