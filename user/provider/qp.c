// SPDX-License-Identifier: GPL-2.0 OR BSD-2-Clause
/* The verbs that make, modify, query and destroy queue pairs. */

#include "provider.h"

#define OPCODE(name) (1U << SKIFF_WR_##name)
#define UD_OPCODES (OPCODE(SEND) | OPCODE(SEND_WITH_IMM))
#define UC_OPCODES \
	(UD_OPCODES | OPCODE(WRITE) | OPCODE(WRITE_WITH_IMM) | OPCODE(LOCAL_INV) | OPCODE(BIND_MW))
#define RC_OPCODES                                                              \
	(UC_OPCODES | OPCODE(READ) | OPCODE(COMPARE_SWAP) | OPCODE(FETCH_ADD) | \
	 OPCODE(SEND_WITH_INV) | OPCODE(FLUSH) | OPCODE(ATOMIC_WRITE))

/* The IBV_QP_EX_WITH_ flags have the same bits as their opcodes, except for these two. */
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

static uint64_t send_ops_of(struct ibv_context *context, enum ibv_qp_type type)
{
	uint64_t ops = opcodes_of(type) & ~(OPCODE(FLUSH) | OPCODE(ATOMIC_WRITE));

	if (type == IBV_QPT_RC || type == IBV_QPT_XRC_SEND)
		ops |= (verbs_has_wr(context, wr_flush) ? EX_WITH_FLUSH : 0) |
		       (verbs_has_wr(context, wr_atomic_write) ? EX_WITH_ATOMIC_WRITE : 0);
	/* ibv_wr_post(3) lists it, so programs ask for it. But UC has no such packet to post. */
	if (type == IBV_QPT_UC)
		ops |= OPCODE(SEND_WITH_INV);
	return ops;
}

static int check_init_attr(struct ibv_context *context, const struct ibv_qp_init_attr_ex *attr)
{
	uint32_t known = IBV_QP_INIT_ATTR_PD | IBV_QP_INIT_ATTR_CREATE_FLAGS |
			 IBV_QP_INIT_ATTR_SEND_OPS_FLAGS;

	/* An XRC send QP needs no XRCD, but programs give both kinds the same attributes. */
	if (attr->qp_type == IBV_QPT_XRC_SEND)
		known |= IBV_QP_INIT_ATTR_XRCD;
	if (!opcodes_of(attr->qp_type) || (attr->comp_mask & ~known) ||
	    ((attr->comp_mask & IBV_QP_INIT_ATTR_CREATE_FLAGS) && attr->create_flags) ||
	    ((attr->comp_mask & IBV_QP_INIT_ATTR_SEND_OPS_FLAGS) &&
	     (attr->send_ops_flags & ~send_ops_of(context, attr->qp_type))))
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
	struct skiff_create_qp command = { qp->sq.ring.tail->id, qp->rq.ring.tail->id };
	int err;

	err = verbs_cmd(context)->create_qp_ex(context, &qp->verbs, attr,
					       COMMAND_WITH(create_qp, command),
					       SIZE_OF(create_qp) + sizeof(command), &response,
					       sizeof(response));
	if (err)
		return err;
	err = skiff_ring_map(qp->sq.client, &qp->sq.ring, &qp->mapping, &response.skiff.send);
	if (err) {
		verbs_cmd(context)->destroy_qp(&qp->verbs.qp);
		return err;
	}

	if (response.skiff.recv.depth)
		skiff_ring_attach(&qp->rq.ring, &qp->mapping, &response.skiff.recv);
	skiff_sq_set_doorbell(&qp->sq, response.skiff.doorbell);
	qp->rq.doorbell = response.skiff.doorbell;
	qp->sq.opcodes = opcodes_of(attr->qp_type);
	qp->sq.max_sge = attr->cap.max_send_sge;
	qp->sq.max_inline = attr->cap.max_inline_data;
	qp->rq.max_sge = attr->cap.max_recv_sge;
	return 0;
}

static int init_queues(struct skiff_client *client, struct skiff_qp *qp,
		       const struct ibv_qp_init_attr_ex *attr)
{
	struct skiff_cq *recv_cq = to_queue_or_null(attr->recv_cq);
	bool needs_locks = skiff_domain_needs_locks(attr->pd);
	int err =
		skiff_sq_init(&qp->sq, client, &to_cq(attr->send_cq)->queue, recv_cq, needs_locks);

	if (!err)
		err = skiff_rq_init(&qp->rq, client, recv_cq, needs_locks);
	if (!err && attr->srq)
		qp->rq.ring.tail->srq = to_srq(attr->srq)->queue.ring.tail;
	return err;
}

static void free_tails(struct skiff_qp *qp)
{
	skiff_tail_free(qp->sq.client, qp->sq.ring.tail);
	skiff_tail_free(qp->rq.client, qp->rq.ring.tail);
}

/* On success @attr has the QP's real capacities, which may be more than were asked for. */
static int init_qp(struct ibv_context *context, struct skiff_qp *qp,
		   struct ibv_qp_init_attr_ex *attr)
{
	struct ibv_qp_init_attr_ex plain = { .comp_mask = IBV_QP_INIT_ATTR_PD };
	int err;

	if (attr->qp_type == IBV_QPT_XRC_RECV)
		return skiff_create_xrc_receiver(context, qp, attr);
	err = check_init_attr(context, attr);
	if (err)
		return err;

	/* The device needs only the PD and the attributes that come before comp_mask. */
	memcpy(&plain, attr, offsetof(struct ibv_qp_init_attr_ex, comp_mask));
	plain.pd = attr->pd;
	if (attr->qp_type == IBV_QPT_XRC_SEND) {
		plain.recv_cq = NULL;
		plain.srq = NULL;
	}
	err = init_queues(to_client(context), qp, &plain) ?: create_in_device(context, qp, &plain);
	if (err) {
		free_tails(qp);
		return err;
	}

	attr->cap = plain.cap;
	skiff_domain_get(attr->pd);
	if (attr->comp_mask & IBV_QP_INIT_ATTR_SEND_OPS_FLAGS)
		skiff_set_wr_ops(&qp->verbs);
	return 0;
}

static struct ibv_qp *create_qp_ex(struct ibv_context *context, struct ibv_qp_init_attr_ex *attr)
{
	bool extended = attr->comp_mask & IBV_QP_INIT_ATTR_SEND_OPS_FLAGS;
	struct skiff_qp *qp = skiff_alloc(sizeof(*qp));
	struct ibv_qp_cap asked = attr->cap;
	int err = qp ? init_qp(context, qp, attr) : ENOMEM;

	log_create(QP, context, err, "QP %u", qp->verbs.qp.qp_num,
		   "(%s, comp_mask %#x, send_ops %#llx)",
		   skiff_describe_qp(attr->qp_type, &asked).text, attr->comp_mask,
		   extended ? (unsigned long long)attr->send_ops_flags : 0);
	return err ? skiff_fail(qp, err) : &qp->verbs.qp;
}

static struct ibv_qp *create_qp(struct ibv_pd *pd, struct ibv_qp_init_attr *attr)
{
	struct ibv_qp_init_attr_ex extended = { .comp_mask = IBV_QP_INIT_ATTR_PD, .pd = pd };
	struct skiff_qp *qp = skiff_alloc(sizeof(*qp));
	int err;

	memcpy(&extended, attr, offsetof(struct ibv_qp_init_attr_ex, comp_mask));
	err = qp ? init_qp(pd->context, qp, &extended) : ENOMEM;
	log_create(QP, pd->context, err, "QP %u", qp->verbs.qp.qp_num, "(%s)",
		   skiff_describe_qp(attr->qp_type, &attr->cap).text);
	attr->cap = extended.cap;
	return err ? skiff_fail(qp, err) : &qp->verbs.qp;
}

/* An XRC send QP has no CQ for receives, and an XRC receive QP has no queues at all. */
static void drop_completions(struct skiff_qp *qp)
{
	if (qp->sq.ring.tail)
		skiff_tail_drop_completions(qp->sq.ring.tail);
	if (qp->rq.ring.tail && qp->rq.ring.tail->cq)
		skiff_tail_drop_completions(qp->rq.ring.tail);
}

static int modify_qp(struct ibv_qp *qp, struct ibv_qp_attr *attr, int mask)
{
	int err = verbs_cmd(qp->context)->modify_qp(qp, attr, mask, COMMAND, SIZE_OF(modify_qp));

	if (!err && (mask & IBV_QP_STATE) && attr->qp_state == IBV_QPS_RESET)
		drop_completions(to_qp(qp));
	if (err || log_wants(SKIFF_LOG_ERROR, QP))
		skiff_log_modify_qp(qp, attr, mask, err);
	return err;
}

static int query_qp(struct ibv_qp *qp, struct ibv_qp_attr *attr, int mask,
		    struct ibv_qp_init_attr *init)
{
	int err =
		verbs_cmd(qp->context)->query_qp(qp, attr, mask, init, COMMAND, SIZE_OF(query_qp));

	if (err)
		log_verb(QP, qp->context, err, "(QP %u, mask %#x)", qp->qp_num, mask);
	return err;
}

static int destroy_qp(struct ibv_qp *ibv)
{
	struct skiff_qp *qp = to_qp(ibv);
	int err = verbs_cmd(ibv->context)->destroy_qp(ibv);

	log_verb(QP, ibv->context, err, "(QP %u)", ibv->qp_num);
	if (err)
		return err;
	drop_completions(qp);
	skiff_domain_put(ibv->pd);
	skiff_attachments_free(qp);
	free_tails(qp);
	skiff_unmap(qp->sq.client, &qp->mapping);
	free(qp);
	return 0;
}

void skiff_set_qp_ops(struct verbs_context_ops *ops)
{
	ops->create_qp = create_qp;
	ops->create_qp_ex = create_qp_ex;
	ops->destroy_qp = destroy_qp;
	ops->modify_qp = modify_qp;
	ops->query_qp = query_qp;
}
