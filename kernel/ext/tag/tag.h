/* SPDX-License-Identifier: GPL-2.0 OR BSD-2-Clause */
/*
 * Tag matching. An SRQ of this type has a table of tags, each with a buffer, beside its ordinary
 * receives. Its QPs get their receives from a source that reads the header of each SEND and looks
 * there first. docs/toolkit.md has the behaviour.
 */
#ifndef SKIFF_EXT_TAG_TAG_H
#define SKIFF_EXT_TAG_TAG_H

#include <rdma/skiff_toolkit.h>

#include "sched/sched.h"

/* The room in a tag's request, for the SGEs of its buffer and later for the FIN message. */
#define SKIFF_TAG_DATA_BYTES SKIFF_MAX_RENDEZVOUS_HEADER
static_assert(SKIFF_MAX_TAG_SGE * sizeof(struct ib_sge) <= SKIFF_TAG_DATA_BYTES);

/* A posted tag. The SRQ's lock guards it in the table, and after a match it belongs to the QP. */
struct skiff_tag {
	union {
		/* Until it is matched. */
		struct {
			struct hlist_node by_value; /* hashed only if it is the oldest of @alike */
			struct hlist_node by_handle;
			struct list_head alike; /* those of the same value and mask, oldest first */
			u64 value;
			u64 mask;
			u64 order; /* of posting; the low 32 bits are the handle */
		};
		/* Afterwards: the message's header, which a rendezvous sends back as its FIN. */
		struct {
			u8 header[SKIFF_MAX_RENDEZVOUS_HEADER];
			u32 header_bytes;
		};
	};
	/* Describes the buffer. A rendezvous posts it twice: as the READ, and then as the FIN. */
	struct skiff_internal_wqe wqe;
};

/* For the verbs. */
extern const struct uapi_definition skiff_tag_methods[];
void skiff_tags_describe(struct ib_device_attr *attr);
int skiff_tags_create(struct skiff_srq *srq, u32 capacity);
void skiff_tags_destroy(struct skiff_tags *tags);
int skiff_tags_prepare_qp(struct skiff_qp *qp, struct ib_qp_init_attr *init,
			  struct skiff_transport_config *config);

/* table.c, under the SRQ's lock. */
struct skiff_tag *skiff_tags_match(struct skiff_tags *tags, u64 value, int *budget);
void skiff_tags_count_unexpected(struct skiff_tags *tags, int change);

#endif
