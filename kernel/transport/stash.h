/* SPDX-License-Identifier: GPL-2.0 OR BSD-2-Clause */
/*
 * Packets that came before their turn. With them a loss costs one resent packet and not a window,
 * and reordering costs none. Dropping them is always safe: the network might have.
 */
#ifndef SKIFF_TRANSPORT_STASH_H
#define SKIFF_TRANSPORT_STASH_H

#include "transport/span.h"

/* No request is executed later than this after it came. */
#define SKIFF_EARLY_LIFETIME_NS 100000000ULL

struct skiff_transport;

/* One packet, whose cursor is over its own copy of the payload. */
struct skiff_early {
	struct skiff_early *next;
	struct skiff_early *previous; /* means nothing in the first */
	u64 arrived_at;
	struct skiff_span span;
	struct skiff_origin origin; /* of a datagram */
	u8 payload[];
};

/* In order of PSN. Guarded by the lock of the half that has it. */
struct skiff_stash {
	struct skiff_early *first;
	struct skiff_early *last;
};

bool skiff_stash_add(struct skiff_transport *transport, struct skiff_stash *stash, u32 awaited_psn,
		     struct skiff_span *span);
bool skiff_stash_datagram(struct skiff_transport *transport, struct skiff_stash *stash,
			  struct skiff_span *span);
void skiff_stash_drop_first(struct skiff_transport *transport, struct skiff_stash *stash);
void skiff_stash_clear(struct skiff_transport *transport, struct skiff_stash *stash);
bool skiff_stash_shows_loss(const struct skiff_stash *stash);

#endif
