/* SPDX-License-Identifier: GPL-2.0 OR BSD-2-Clause */
/* What only some QPs have: completion counters, typed atomics and tag matching. */
#ifndef SKIFF_TRANSPORT_EXTRAS_H
#define SKIFF_TRANSPORT_EXTRAS_H

#include <linux/atomic.h>
#include <rdma/skiff_atomic.h>
#include <rdma/skiff_toolkit.h>

#include "transport/limits.h"

/* The transport's view of a completion counter. The host guards changes to @alarm. */
struct skiff_tally {
	atomic64_t *values; /* successes and errors; a process can write them too */
	u64 alarm; /* the host wants to hear of this many successes, and of any error */
	bool bytes;
};

enum skiff_tagging {
	SKIFF_TAGGING_NONE,
	SKIFF_TAGGING_UNTAGGED,
	SKIFF_TAGGING_UNEXPECTED,
	/* The rest fill a tag's buffer, and not a posted receive. */
	SKIFF_TAGGING_MATCHED,
	SKIFF_TAGGING_ANNOUNCED, /* matched, and a completion has said so */
	SKIFF_TAGGING_TOO_LONG, /* a matched rendezvous, which is left to the program */
};

/* From the header of a SEND. */
struct skiff_tag_info {
	u64 tag;
	u32 context;
};

/* Changed under both locks, but for the last two, which are the responder's. */
struct skiff_extras {
	struct skiff_tally *tallies[SKIFF_COUNTED_KINDS];
	bool typed_atomics;
	bool matches_tags;
	u8 tagging; /* of the receive in use */
	struct skiff_tag_info info;
};

/* What the host is to fetch for a rendezvous, and then to send. */
struct skiff_rendezvous {
	u64 addr;
	u32 rkey;
	u32 length;
	u32 reply_bytes;
	u8 reply[SKIFF_MAX_RENDEZVOUS_HEADER];
};

#endif
