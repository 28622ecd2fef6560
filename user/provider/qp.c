// SPDX-License-Identifier: GPL-2.0 OR BSD-2-Clause
/* Queue pairs: their life and their attributes. */

#include <string.h>

#include "provider.h"

#define OPCODE(name) (1U << SKIFF_WR_##name)
#define UD_OPCODES (OPCODE(SEND) | OPCODE(SEND_WITH_IMM))
#define UC_OPCODES \
	(UD_OPCODES | OPCODE(WRITE) | OPCODE(WRITE_WITH_IMM) | OPCODE(LOCAL_INV) | OPCODE(BIND_MW))
#define RC_OPCODES                                                              \
	(UC_OPCODES | OPCODE(READ) | OPCODE(COMPARE_SWAP) | OPCODE(FETCH_ADD) | \
	 OPCODE(SEND_WITH_INV) | OPCODE(FLUSH) | OPCODE(ATOMIC_WRITE))

/* The IBV_QP_EX_WITH_ flags have the bits of their opcodes, but for these two. */
#define EX_WITH_FLUSH (1U << 11)
#define EX_WITH_ATOMIC_WRITE (1U << 12)

static uint32_t opcodes_of(enum ibv_qp_type type)
{
	switch (type) {
	case IBV_QPT_RC:
	case IBV_QPT_XRC_SEND:
		return RC_OPCODES;
	case IBV_QPT_UC:
		return UC_OPCODES;
	case IBV_QPT_UD:
		return UD_OPCODES;
	default:
		return 0;
	}
}

static uint64_t send_ops_of(enum ibv_qp_type type)
{
	uint64_t ops = opcodes_of(type) & ~(OPCODE(FLUSH) | OPCODE(ATOMIC_WRITE));

	if (type == IBV_QPT_RC || type == IBV_QPT_XRC_SEND)
		ops |= (HAVE_WR_FLUSH ? EX_WITH_FLUSH : 0) |
		       (HAVE_WR_ATOMIC_WRITE ? EX_WITH_ATOMIC_WRITE : 0);
	/* The manual allows it, so programs ask. RoCE has no such packet, so a post is refused. */
	if (type == IBV_QPT_UC)
		ops |= OPCODE(SEND_WITH_INV);
	return ops;
}

static int check_init_attr(const struct ibv_qp_init_attr_ex *attr)
{
	uint32_t known = IBV_QP_INIT_ATTR_PD | IBV_QP_INIT_ATTR_CREATE_FLAGS |
			 IBV_QP_INIT_ATTR_SEND_OPS_FLAGS;

	/* A send QP has no use for it, but programs give both kinds the same attributes. */
	if (attr->qp_type == IBV_QPT_XRC_SEND)
		known |= IBV_QP_INIT_ATTR_XRCD;
	if (!opcodes_of(attr->qp_type) || (attr->comp_mask & ~known) ||
	    ((attr->comp_mask & IBV_QP_INIT_ATTR_CREATE_FLAGS) && attr->create_flags) ||
	    ((attr->comp_mask & IBV_QP_INIT_ATTR_SEND_OPS_FLAGS) &&
	     (attr->send_ops_flags & ~send_ops_of(attr->qp_type))))
		return EOPNOTSUPP;
	if (!(attr->comp_mask & IBV_QP_INIT_ATTR_PD) || !attr->pd || !attr->send_cq ||
	    (!attr->recv_cq && attr->qp_type != IBV_QPT_XRC_SEND))
		return EINVAL;
	return 0;
}

static int create_in_device(struct ibv_context *context, struct skiff_qp *qp,
			    struct ibv_qp_init_attr_ex *attr)
{
	struct {
		struct ib_uverbs_create_qp_resp core;
		struct skiff_create_qp_resp skiff;
	} response = {};
	struct skiff_create_qp command = { qp->send_ring.queue->id, qp->recv_queue.ring.queue->id };
	int err;

	err = ibv_cmd_create_qp_ex(context, &qp->verbs, attr, COMMAND_WITH(create_qp, command),
				   SIZE_OF(create_qp) + sizeof(command), &response,
				   sizeof(response));
	if (err)
		return err;
	err = skiff_ring_map(qp->context, &qp->send_ring, &qp->mapping, &response.skiff.send);
	if (err) {
		ibv_cmd_destroy_qp(&qp->verbs.qp);
		return err;
	}

	if (response.skiff.recv.depth)
		skiff_ring_attach(&qp->recv_queue.ring, &qp->mapping, &response.skiff.recv);
	qp->doorbell = response.skiff.doorbell;
	return 0;
}

static int make_queues(struct skiff_qp *qp, const struct ibv_qp_init_attr_ex *attr)
{
	qp->send_ring.queue = skiff_queue_new(qp->context, attr->send_cq);
	qp->recv_queue.ring.queue = skiff_queue_new(qp->context, attr->recv_cq);
	if (!qp->send_ring.queue || !qp->recv_queue.ring.queue)
		return ENOMEM;
	if (attr->srq)
		qp->recv_queue.ring.queue->srq = to_srq(attr->srq)->queue.ring.queue;
	return 0;
}

static void free_queues(struct skiff_qp *qp)
{
	skiff_queue_free(qp->context, qp->send_ring.queue);
	skiff_queue_free(qp->context, qp->recv_queue.ring.queue);
}

static struct ibv_qp *create_qp_ex(struct ibv_context *context, struct ibv_qp_init_attr_ex *attr)
{
	struct ibv_qp_init_attr_ex plain = { .comp_mask = IBV_QP_INIT_ATTR_PD };
	struct skiff_qp *qp;
	int err;

	if (attr->qp_type == IBV_QPT_XRC_RECV)
		return skiff_create_xrc_receiver(context, attr);
	err = check_init_attr(attr);
	if (err)
		return skiff_fail(NULL, err);
	qp = skiff_alloc(sizeof(*qp));
	if (!qp)
		return NULL;

	/* The extended attributes start with the old ones. */
	memcpy(&plain, attr, offsetof(struct ibv_qp_init_attr_ex, comp_mask));
	plain.pd = attr->pd;
	if (attr->qp_type == IBV_QPT_XRC_SEND) {
		plain.recv_cq = NULL;
		plain.srq = NULL;
	}
	qp->context = to_context(context);
	err = make_queues(qp, &plain) ?: create_in_device(context, qp, &plain);
	if (err) {
		free_queues(qp);
		return skiff_fail(qp, err);
	}

	attr->cap = plain.cap;
	qp->other_cq = to_cq(plain.recv_cq ?: plain.send_cq);
	qp->bell_word = &qp->context->page->bells[qp->doorbell / 32];
	qp->bell_bit = 1U << qp->doorbell % 32;
	qp->opcodes = opcodes_of(attr->qp_type);
	qp->max_sge = attr->cap.max_send_sge;
	qp->max_inline = attr->cap.max_inline_data;
	qp->recv_queue.max_sge = attr->cap.max_recv_sge;
	skiff_lock_init(&qp->send_lock, skiff_domain_needs_locks(attr->pd));
	skiff_lock_init(&qp->recv_queue.lock, skiff_domain_needs_locks(attr->pd));
	skiff_domain_get(attr->pd);
	if (attr->comp_mask & IBV_QP_INIT_ATTR_SEND_OPS_FLAGS) {
		skiff_set_wr_ops(&qp->verbs.ex);
		qp->verbs.mask |= VERBS_QP_EXTENDED;
	}
	return &qp->verbs.qp;
}

static struct ibv_qp *create_qp(struct ibv_pd *pd, struct ibv_qp_init_attr *attr)
{
	struct ibv_qp_init_attr_ex extended = { .comp_mask = IBV_QP_INIT_ATTR_PD, .pd = pd };
	struct ibv_qp *qp;

	memcpy(&extended, attr, offsetof(struct ibv_qp_init_attr_ex, comp_mask));
	qp = create_qp_ex(pd->context, &extended);
	attr->cap = extended.cap;
	return qp;
}

/* The device has emptied the queue, and counts all that was ever posted as unreported. */
static void drop_completions(struct skiff_queue *queue)
{
	/* An XRC QP lacks one or both. */
	if (!queue || !queue->cq)
		return;
	skiff_queue_drop_completions(queue);
	store_relaxed(&queue->polled, 0);
}

static void purge_completions(struct ibv_qp *qp)
{
	drop_completions(to_qp(qp)->send_ring.queue);
	drop_completions(to_qp(qp)->recv_queue.ring.queue);
}

static int modify_qp(struct ibv_qp *qp, struct ibv_qp_attr *attr, int mask)
{
	int err = ibv_cmd_modify_qp(qp, attr, mask, COMMAND, SIZE_OF(modify_qp));

	if (!err && (mask & IBV_QP_STATE) && attr->qp_state == IBV_QPS_RESET)
		purge_completions(qp);
	return err;
}

static int query_qp(struct ibv_qp *qp, struct ibv_qp_attr *attr, int mask,
		    struct ibv_qp_init_attr *init)
{
	return ibv_cmd_query_qp(qp, attr, mask, init, COMMAND, SIZE_OF(query_qp));
}

static int destroy_qp(struct ibv_qp *ibv)
{
	struct skiff_qp *qp = to_qp(ibv);
	int err = ibv_cmd_destroy_qp(ibv);

	if (err)
		return err;
	purge_completions(ibv);
	skiff_domain_put(ibv->pd);
	skiff_attachments_free(qp);
	free_queues(qp);
	skiff_unmap(qp->context, &qp->mapping);
	free(qp);
	return 0;
}

void skiff_set_qp_ops(struct verbs_context_ops *ops)
{
	ops->create_qp = create_qp;
	ops->create_qp_ex = create_qp_ex;
	ops->destroy_qp = destroy_qp;
	ops->modify_qp = modify_qp;
	ops->post_recv = skiff_post_recv;
	ops->post_send = skiff_post_send;
	ops->query_qp = query_qp;
	skiff_set_multicast_ops(ops);
	skiff_set_xrc_ops(ops);
}
