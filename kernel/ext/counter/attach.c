// SPDX-License-Identifier: GPL-2.0 OR BSD-2-Clause
/* Attaches counters to QPs and MRs, and counts the operations that a QP's transport reports. */

#include "ext/counter/counter.h"

#define REMOTE_KINDS                                                        \
	(BIT(SKIFF_COUNTED_REMOTE_READ) | BIT(SKIFF_COUNTED_REMOTE_WRITE) | \
	 BIT(SKIFF_COUNTED_REMOTE_ATOMIC))

/* A QP's counters, by what they count. Both of its link's locks guard changes. */
struct attachments {
	struct skiff_observer observer;
	const u8 (*kinds)[2]; /* one of the tables below */
	struct skiff_pd_ctx pd_ctx; /* it has no keys unless the QP counts by region */
	/* By 1 + enum skiff_counted. Entry 0 stays NULL, for the operations that nothing counts. */
	struct skiff_cntr *cntrs[1 + SKIFF_COUNTED_KINDS];
};

#define COUNTED(requester, responder)                                        \
	{                                                                    \
		1 + SKIFF_COUNTED_##requester, 1 + SKIFF_COUNTED_##responder \
	}

/* The index in @cntrs for each operation and role. */
static const u8 kinds[SKIFF_OPS][2] = {
	[SKIFF_OP_SEND] = COUNTED(SEND, RECV),
	[SKIFF_OP_WRITE] = COUNTED(WRITE, REMOTE_WRITE),
	[SKIFF_OP_ATOMIC_WRITE] = COUNTED(WRITE, REMOTE_WRITE),
	[SKIFF_OP_READ] = COUNTED(READ, REMOTE_READ),
	[SKIFF_OP_COMPARE_SWAP] = COUNTED(ATOMIC, REMOTE_ATOMIC),
	[SKIFF_OP_FETCH_ADD] = COUNTED(ATOMIC, REMOTE_ATOMIC),
	[SKIFF_OP_TYPED_ATOMIC] = COUNTED(ATOMIC, REMOTE_ATOMIC),
};

/* The same, with SKIFF_COUNTING_ATOMICS_AS_RMA. */
static const u8 kinds_as_rma[SKIFF_OPS][2] = {
	[SKIFF_OP_SEND] = COUNTED(SEND, RECV),
	[SKIFF_OP_WRITE] = COUNTED(WRITE, REMOTE_WRITE),
	[SKIFF_OP_ATOMIC_WRITE] = COUNTED(WRITE, REMOTE_WRITE),
	[SKIFF_OP_READ] = COUNTED(READ, REMOTE_READ),
	[SKIFF_OP_COMPARE_SWAP] = COUNTED(READ, REMOTE_READ),
	[SKIFF_OP_FETCH_ADD] = COUNTED(READ, REMOTE_READ),
	[SKIFF_OP_TYPED_ATOMIC] = COUNTED(WRITE, REMOTE_WRITE),
};

#define to_attachments(pointer) container_of(pointer, struct attachments, observer)

/* In a read-side section, as is the next. */
void skiff_cntr_count(struct skiff_cntr *cntr, u32 messages, u32 bytes)
{
	/*
	 * The addition is a full barrier, and pairs with smp_store_mb() in serve(): either we see
	 * the new alarm, or serve() sees this count.
	 */
	if ((u64)atomic64_add_return(cntr->bytes ? bytes : messages, &cntr->values[0]) >=
	    READ_ONCE(cntr->alarm))
		skiff_defer(&cntr->deferred);
}

void skiff_cntr_count_error(struct skiff_cntr *cntr)
{
	atomic64_add_return(1, &cntr->values[1]);
	skiff_defer(&cntr->deferred);
}

/* Counts a peer's access at its region, and returns whether the QP is to count it too. */
static noinline bool count_at_region(const struct skiff_pd_ctx *pd_ctx, enum skiff_op op,
				     u32 messages, u32 bytes, u32 rkey)
{
	const struct skiff_region *region = skiff_region_find(pd_ctx, rkey);
	u32 access = op == SKIFF_OP_READ  ? IB_ACCESS_REMOTE_READ :
		     op == SKIFF_OP_WRITE ? IB_ACCESS_REMOTE_WRITE :
					    0;
	u8 kind = kinds[op][SKIFF_RESPONDER];
	struct skiff_cntr *cntr;

	/* An empty access has not had its key checked. */
	if (!kind || !region || skiff_region_is_revocable(region) ||
	    !skiff_mr_allows(&region->attr, rkey, access))
		return false;
	/* Pairs with the release in skiff_cntr_attach_region(). */
	cntr = smp_load_acquire(&region->cntr);
	if (cntr && (region->counted & BIT(kind - 1)))
		skiff_cntr_count(cntr, messages, bytes);
	return !READ_ONCE(region->uncounted);
}

static void count_success(struct skiff_observer *observer, enum skiff_role role, enum skiff_op op,
			  u32 messages, u32 bytes, u32 rkey)
{
	const struct attachments *attachments = to_attachments(observer);
	struct skiff_cntr *cntr = attachments->cntrs[attachments->kinds[op][role]];

	if (attachments->pd_ctx.keys && role == SKIFF_RESPONDER && op != SKIFF_OP_SEND &&
	    !count_at_region(&attachments->pd_ctx, op, messages, bytes, rkey))
		return;
	if (cntr)
		skiff_cntr_count(cntr, messages, bytes);
}

static void count_error(struct skiff_observer *observer, enum skiff_role role, enum skiff_op op)
{
	const struct attachments *attachments = to_attachments(observer);
	struct skiff_cntr *cntr = attachments->cntrs[attachments->kinds[op][role]];

	if (cntr)
		skiff_cntr_count_error(cntr);
}

/*
 * Returns a QP's attachments, or NULL if it is connected. If it has none yet, it takes over those
 * at @spare and clears that pointer. The caller holds both of the link's locks.
 */
static struct attachments *attachments_of(struct skiff_qp *qp, struct attachments **spare)
{
	struct skiff_transport *transport = &qp->link.transport;

	if (skiff_state(transport) > IB_QPS_INIT)
		return NULL;
	if (!skiff_observer(transport)) {
		(*spare)->observer = (struct skiff_observer){ count_success, count_error };
		(*spare)->kinds = kinds;
		skiff_set_observer(transport, &(*spare)->observer);
		*spare = NULL;
	}
	return to_attachments(skiff_observer(transport));
}

static int attach(struct skiff_cntr *cntr, struct attachments *attachments, unsigned long wanted)
{
	unsigned int kind;

	for_each_set_bit(kind, &wanted, SKIFF_COUNTED_KINDS)
		if (attachments->cntrs[1 + kind])
			return -EBUSY;
	atomic_add(hweight_long(wanted), &cntr->attachments);
	for_each_set_bit(kind, &wanted, SKIFF_COUNTED_KINDS)
		attachments->cntrs[1 + kind] = cntr;
	return 0;
}

/* @wanted has a bit for each enum skiff_counted. */
int skiff_cntr_attach(struct skiff_cntr *cntr, struct skiff_qp *qp, unsigned long wanted)
{
	struct attachments *spare = kzalloc(sizeof(*spare), GFP_KERNEL_ACCOUNT), *attachments;
	int err;

	if (!spare)
		return -ENOMEM;
	skiff_link_lock(&qp->link);
	attachments = attachments_of(qp, &spare);
	err = attachments ? attach(cntr, attachments, wanted) : -EINVAL;
	skiff_link_unlock(&qp->link);
	kfree(spare);
	return err;
}

/* @flags are of enum skiff_counting_flags. */
int skiff_qp_set_counting(struct skiff_qp *qp, u32 flags)
{
	struct attachments *spare = kzalloc(sizeof(*spare), GFP_KERNEL_ACCOUNT), *attachments;
	struct skiff_pd_ctx pd_ctx = {
		.keys = flags & SKIFF_COUNTING_BY_REGION ? &skiff_qp_device(qp)->keys : NULL,
		.pd = qp->ib.pd,
	};

	if (!spare)
		return -ENOMEM;
	skiff_link_lock(&qp->link);
	attachments = attachments_of(qp, &spare);
	if (attachments) {
		attachments->kinds = flags & SKIFF_COUNTING_ATOMICS_AS_RMA ? kinds_as_rma : kinds;
		attachments->pd_ctx = pd_ctx;
	}
	skiff_link_unlock(&qp->link);
	kfree(spare);
	return attachments ? 0 : -EINVAL;
}

/* Detaches all counters from a QP that has been stopped. */
void skiff_cntrs_detach(struct skiff_qp *qp)
{
	struct attachments *attachments;

	if (!skiff_observer(&qp->link.transport))
		return;
	attachments = to_attachments(skiff_observer(&qp->link.transport));
	for (unsigned int i = 0; i < ARRAY_SIZE(attachments->cntrs); i++)
		if (attachments->cntrs[i])
			atomic_dec(&attachments->cntrs[i]->attachments);
	kfree(attachments);
}

/* The caller has the MR to itself. */
int skiff_cntr_attach_region(struct skiff_cntr *cntr, struct skiff_region *region, u32 wanted)
{
	if (!wanted || (wanted & ~REMOTE_KINDS))
		return -EINVAL;
	if (region->cntr)
		return -EBUSY;
	atomic_inc(&cntr->attachments);
	region->counted = wanted;
	/* Pairs with the acquire in count_at_region(). */
	smp_store_release(&region->cntr, cntr);
	return 0;
}

/* For a region that no read-side section can find any more. */
void skiff_cntr_detach_region(struct skiff_region *region)
{
	if (region->cntr)
		atomic_dec(&region->cntr->attachments);
}
