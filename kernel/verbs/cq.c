// SPDX-License-Identifier: GPL-2.0 OR BSD-2-Clause
/* Completion queues, and a kernel client's end of them. */

#include <linux/eventfd.h>

#include "engine/cq.h"
#include "engine/doorbell.h"
#include "verbs/verbs.h"

static int create_cq(struct ib_cq *ib, const struct ib_cq_init_attr *attr,
		     skiff_create_cq_data *data)
{
	struct skiff_device *device = to_skiff_device(ib->device);
	struct ib_udata *udata = skiff_create_cq_udata(data);
	struct skiff_cq *cq = to_skiff_cq(ib);
	struct skiff_create_cq_resp response;
	int err;

	/* A kernel client's completions have no place for a timestamp. */
	if (attr->flags & ~(udata ? IB_UVERBS_CQ_FLAGS_TIMESTAMP_COMPLETION : 0))
		return skiff_refuse(ib->device, -EOPNOTSUPP, "a CQ cannot have flags %#x",
				    attr->flags);
	if (!attr->cqe || attr->cqe > SKIFF_MAX_CQE)
		return skiff_refuse(ib->device, -EINVAL, "a CQ cannot have %u entries", attr->cqe);
	err = skiff_check_udata(udata, sizeof(response)) ?:
		      skiff_object_charge(device, skiff_account_of(skiff_context_of(udata)),
					  SKIFF_KIND_CQ);
	if (err)
		return err;

	skiff_cq_init(cq);
	cq->context = skiff_context_of(udata);
	/* A process's is its completion channel. A kernel client's may be set only later. */
	cq->has_handler = !udata || ib->cq_context;
	cq->has_timestamps = attr->flags & IB_UVERBS_CQ_FLAGS_TIMESTAMP_COMPLETION;
	skiff_ring_shape(&cq->ring, attr->cqe, sizeof(struct skiff_cqe));
	ib->cqe = skiff_ring_depth(&cq->ring);
	err = skiff_ring_create(cq->context, &cq->ring, &cq->memory, &response.ring);
	if (!err && udata)
		err = ib_copy_to_udata(udata, &response, sizeof(response));
	if (err) {
		skiff_memory_destroy(cq->context, &cq->memory);
		skiff_object_uncharge(device, skiff_account_of(cq->context), SKIFF_KIND_CQ);
	}
	return err;
}

/* No QP uses it any more. */
static int destroy_cq(struct ib_cq *ib, struct ib_udata *udata)
{
	struct skiff_cq *cq = to_skiff_cq(ib);

	skiff_cq_stop(cq);
	if (cq->eventfd) {
		/* A thread still waits only if the device is being removed. */
		eventfd_signal(cq->eventfd);
		eventfd_ctx_put(cq->eventfd);
	}
	skiff_memory_destroy(cq->context, &cq->memory);
	skiff_object_uncharge(to_skiff_device(ib->device), skiff_account_of(cq->context),
			      SKIFF_KIND_CQ);
	return 0;
}

/* Leaves room for the entries that are still to be polled, which the provider moves over. */
static int switch_ring(struct skiff_cq *cq, const struct skiff_ring *ring,
		       const struct skiff_ring_layout *layout)
{
	struct skiff_ring_header *old = cq->ring.header;
	u32 consumed = skiff_ring_client_index(&cq->ring);

	lockdep_assert_held(&cq->lock);
	if (cq->overrun || cq->produced - consumed > skiff_ring_depth(ring))
		return skiff_refuse(cq->ib.device, -EINVAL,
				    "the CQ has overrun, or holds too much");

	ring->header->client_index = consumed;
	ring->header->arm = xchg(&old->arm, 0);
	ring->header->watch = xchg(&old->watch, 0);
	old->device_index = cq->produced;
	old->successor = *layout;
	cq->limit = cq->produced;
	cq->ring = *ring;
	cq->ib.cqe = skiff_ring_depth(ring);
	return 0;
}

static int resize_cq(struct ib_cq *ib, skiff_resize_cq_size entries, struct ib_udata *udata)
{
	struct skiff_cq *cq = to_skiff_cq(ib);
	struct skiff_ring_layout layout;
	struct skiff_shared memory = {};
	struct skiff_ring ring;
	int err;

	if (!cq->context)
		return -EOPNOTSUPP;
	if (entries < 1 || entries > SKIFF_MAX_CQE)
		return skiff_refuse(ib->device, -EINVAL, "a CQ cannot have %d entries", entries);
	skiff_ring_shape(&ring, entries, sizeof(struct skiff_cqe));
	err = skiff_check_udata(udata, 0) ?:
					    skiff_ring_create(cq->context, &ring, &memory, &layout);
	if (err)
		return err;

	skiff_doorbells_serve(cq->context);
	mutex_lock(&cq->resize_lock);
	spin_lock_bh(&cq->lock);
	err = switch_ring(cq, &ring, &layout);
	spin_unlock_bh(&cq->lock);
	if (!err)
		skiff_memory_swap(cq->context, &cq->memory, &memory);
	mutex_unlock(&cq->resize_lock);
	skiff_memory_destroy(cq->context, &memory);
	return err;
}

static int modify_cq(struct ib_cq *ib, u16 count, u16 period_us)
{
	skiff_cq_moderate(to_skiff_cq(ib), count, period_us);
	return 0;
}

static struct skiff_cqe *peek(const struct skiff_cq *cq, u32 index)
{
	struct skiff_cqe *entry = skiff_ring_entry(&cq->ring, index);

	/* Pairs with the release in skiff_cq_push(). */
	return smp_load_acquire(&entry->stamp) == SKIFF_CQE_STAMP(index) ? entry : NULL;
}

static void consume(struct skiff_cq *cq, u32 index)
{
	lockdep_assert_held(&cq->poll_lock);
	/* Pairs with skiff_ring_client_index(). */
	smp_store_release(&cq->ring.header->client_index, index);
}

static void read_entry(const struct skiff_cqe *entry, struct ib_wc *wc)
{
	const struct skiff_completion *completion = &entry->completion;

	*wc = (struct ib_wc){
		.wr_id = completion->wr_id,
		.status = completion->status,
		.opcode = completion->opcode,
		.byte_len = completion->byte_len,
		.qp = (struct ib_qp *)(uintptr_t)entry->kernel_qp,
		.ex.imm_data = completion->imm_data,
		.src_qp = completion->src_qpn,
		.wc_flags = completion->flags,
		.port_num = SKIFF_PORT,
		.vlan_id = completion->vlan_id,
		.network_hdr_type = completion->network_type,
	};
}

/* Lets the client post again in the place of a request whose completion has left the CQ. */
static void count_polled(struct ib_qp *ib, enum ib_wc_opcode opcode)
{
	const struct skiff_qp *qp = to_skiff_qp(ib);
	const struct skiff_ring *ring = &qp->send_ring;

	if (opcode & IB_WC_RECV)
		ring = ib->srq ? &to_skiff_srq(ib->srq)->queue.ring : &qp->recv_queue.ring;
	/* An SRQ completes to many CQs. Pairs with the acquire in free_entry(). */
	atomic_inc_return_release((atomic_t *)&ring->header->polled);
}

static int poll_cq(struct ib_cq *ib, int wanted, struct ib_wc *wc)
{
	struct skiff_cq *cq = to_skiff_cq(ib);
	const struct skiff_cqe *entry;
	unsigned long flags;
	int count = 0;
	u32 index;

	spin_lock_irqsave(&cq->poll_lock, flags);
	index = cq->ring.header->client_index;
	while (count < wanted && (entry = peek(cq, index + count)))
		read_entry(entry, &wc[count++]);
	consume(cq, index + count);
	for (int i = 0; i < count; i++)
		count_polled(wc[i].qp, wc[i].opcode);
	spin_unlock_irqrestore(&cq->poll_lock, flags);
	return count;
}

/*
 * Takes a QP's completions out of a kernel client's CQ, as they point to the QP. The client may
 * go on to stop polling and free the CQ, so no call of its handler is left waiting either.
 */
static void purge(struct ib_cq *ib, struct ib_qp *qp)
{
	struct skiff_cq *cq = to_skiff_cq(ib);
	u32 first, end, kept, receives = 0;

	spin_lock_irq(&cq->poll_lock);
	first = cq->ring.header->client_index;
	for (end = first; peek(cq, end); end++)
		;
	for (kept = end; end != first;) {
		const struct skiff_cqe *entry = skiff_ring_entry(&cq->ring, --end);
		struct skiff_cqe *to;

		if (entry->kernel_qp == (uintptr_t)qp) {
			receives += !!(entry->completion.opcode & IB_WC_RECV);
			continue;
		}
		to = skiff_ring_entry(&cq->ring, --kept);
		to->completion = entry->completion;
		to->kernel_qp = entry->kernel_qp;
	}
	consume(cq, kept);
	while (receives--)
		count_polled(qp, IB_WC_RECV);
	spin_unlock_irq(&cq->poll_lock);
	skiff_cq_flush_events(cq);
}

/* The provider does this for a process. */
void skiff_cqs_purge(struct skiff_qp *qp)
{
	if (!skiff_qp_has_kernel_client(qp))
		return;
	purge(qp->ib.send_cq, &qp->ib);
	purge(qp->ib.recv_cq, &qp->ib);
	WRITE_ONCE(qp->send_ring.header->polled, 0);
	if (skiff_qp_has_recv_queue(qp))
		WRITE_ONCE(qp->recv_queue.ring.header->polled, 0);
}

static int req_notify_cq(struct ib_cq *ib, enum ib_cq_notify_flags flags)
{
	struct skiff_cq *cq = to_skiff_cq(ib);
	u32 arm = (flags & IB_CQ_SOLICITED_MASK) == IB_CQ_SOLICITED ? SKIFF_ARM_SOLICITED :
								      SKIFF_ARM_ANY;

	/* A full barrier, which pairs with the one in notify_if_armed(). */
	atomic_fetch_or(arm, (atomic_t *)&cq->ring.header->arm);
	return (flags & IB_CQ_REPORT_MISSED_EVENTS) && peek(cq, skiff_ring_client_index(&cq->ring));
}

const struct ib_device_ops skiff_cq_ops = {
	.create_cq = create_cq,
	.destroy_cq = destroy_cq,
	.modify_cq = modify_cq,
	.poll_cq = poll_cq,
	.req_notify_cq = req_notify_cq,
	.resize_user_cq = resize_cq,

	INIT_RDMA_OBJ_SIZE(ib_cq, skiff_cq, ib),
};
