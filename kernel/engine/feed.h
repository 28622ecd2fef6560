/* SPDX-License-Identifier: GPL-2.0 OR BSD-2-Clause */
/*
 * The device's own way into a QP's private queue, beside the send ring: for triggered requests and
 * for rendezvous.
 */
#ifndef SKIFF_ENGINE_FEED_H
#define SKIFF_ENGINE_FEED_H

#include "engine/qp.h"

enum skiff_errand_kind {
	SKIFF_ERRAND_TRIGGERED,
	SKIFF_ERRAND_RENDEZVOUS_READ,
	SKIFF_ERRAND_RENDEZVOUS_REPLY,
};

/* A request that is no ring's. It has room for any that its QP could be given. */
struct skiff_errand {
	struct list_head node; /* under the context's feed lock, once it is in a QP's list */
	u32 after; /* the ring entries before this index go first */
	enum skiff_errand_kind kind;
	struct skiff_send_wqe wqe;
};

/* It lasts as long as its QP. */
struct skiff_qp_extras {
	struct skiff_extras shared;
	/* Under the requester's lock. A fed QP's private indices are not the ring's. */
	u32 ring_next;
	u32 released;
	/* Under the responder's lock: the READ for the tag that was last matched. */
	struct skiff_errand *claimed;
	/* Under the context's feed lock. */
	struct list_head ready;
	struct list_head under_way; /* a rendezvous' READs that are in the private queue */
	struct list_head triggers; /* those that are to post here */
};

static inline struct skiff_qp_extras *skiff_qp_extras(const struct skiff_qp *qp)
{
	return container_of(qp->transport.extras, struct skiff_qp_extras, shared);
}

/* The index of the next entry to take from the send ring. */
static inline u32 skiff_send_ring_next(const struct skiff_qp *qp)
{
	return qp->fed ? skiff_qp_extras(qp)->ring_next : qp->transport.requester.tail;
}

int skiff_qp_extend(struct skiff_qp *qp, bool feed);
void skiff_qp_free_extras(struct skiff_qp *qp);

void skiff_feed_add(struct skiff_qp *qp, struct skiff_errand *errand);
bool skiff_feed_fetch(struct skiff_qp *qp);
bool skiff_feed_is_idle(struct skiff_qp *qp);
void skiff_feed_reset(struct skiff_qp *qp, struct list_head *dropped);
void skiff_errands_free(struct skiff_context *context, struct list_head *errands);

#endif
