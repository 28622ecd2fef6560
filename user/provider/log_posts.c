// SPDX-License-Identifier: GPL-2.0 OR BSD-2-Clause
/* Logs posts that are refused. The reason is worked out afterwards, from the request. */

#include <inttypes.h>

#include "builder.h"
#include "log.h"

#define log_refusal(context, err, format, ...)                                            \
	skiff_log(SKIFF_LOG_WARNING, SKIFF_LOG_POST, (context)->device, err, "%s" format, \
		  __func__, ##__VA_ARGS__)

/* Atomic, and the same for every QP. */
static int (*unlogged_complete)(struct ibv_qp_ex *qp);

static bool is_open(const struct skiff_ring *ring)
{
	return ring->header && (load_relaxed(&ring->header->flags) & SKIFF_RING_OPEN);
}

static bool exceeds_inline(const struct skiff_qp *qp, const struct ibv_send_wr *wr)
{
	uint64_t bytes = 0;

	for (int i = 0; i < wr->num_sge; i++)
		bytes += wr->sg_list[i].length;
	return bytes > qp->max_inline;
}

/* @wr is NULL if the request is no longer known. */
static const char *why_not_sent(const struct skiff_qp *qp, const struct ibv_send_wr *wr, int err)
{
	if (err == ENOMEM)
		return "; the send queue is full";
	if (err != EINVAL)
		return "";
	if (!is_open(&qp->send_ring))
		return "; the QP is not in RTS yet";
	if (!wr)
		return "; a request has a bad opcode, flag or operand, or too much data";
	if ((unsigned int)wr->opcode >= 32 || !(qp->opcodes >> wr->opcode & 1))
		return "; this type of QP does not have the opcode";
	if (wr->send_flags & ~(SKIFF_SEND_FLAGS | IBV_SEND_INLINE))
		return "; a flag is not supported";
	if (wr->opcode == IBV_WR_BIND_MW)
		return "; it needs a type 2 window, and an MR";
	if ((uint32_t)wr->num_sge > qp->max_sge)
		return "; it has more SGEs than max_send_sge";
	if (qp->verbs.qp.qp_type == IBV_QPT_UD && !wr->wr.ud.ah)
		return "; it has no address handle";
	if ((wr->send_flags & IBV_SEND_INLINE) && exceeds_inline(qp, wr))
		return "; it has more bytes than max_inline_data";
	return "";
}

static int post_send(struct ibv_qp *qp, struct ibv_send_wr *wr, struct ibv_send_wr **bad)
{
	int err = UNLOGGED(qp->context).post_send(qp, wr, bad);

	if (err)
		log_refusal(qp->context, err, "(QP %u, wr_id %" PRIu64 ", opcode %d)%s", qp->qp_num,
			    (*bad)->wr_id, (*bad)->opcode, why_not_sent(to_qp(qp), *bad, err));
	return err;
}

static int wr_complete(struct ibv_qp_ex *qp)
{
	int err = load_relaxed(&unlogged_complete)(qp);

	if (err)
		log_refusal(qp->qp_base.context, err, "(QP %u)%s", qp->qp_base.qp_num,
			    why_not_sent(to_qp(qp), NULL, err));
	return err;
}

static int bind_mw(struct ibv_qp *qp, struct ibv_mw *mw, struct ibv_mw_bind *bind)
{
	int err = UNLOGGED(qp->context).bind_mw(qp, mw, bind);

	if (err)
		log_refusal(qp->context, err, "(QP %u, key %#x)%s", qp->qp_num, mw->rkey,
			    why_not_sent(to_qp(qp), NULL, err));
	return err;
}

static const char *why_not_queued(int err)
{
	if (err == ENOMEM)
		return "; the receive queue is full";
	return err == EINVAL ? "; it has more SGEs than the queue allows" : "";
}

static int post_recv(struct ibv_qp *qp, struct ibv_recv_wr *wr, struct ibv_recv_wr **bad)
{
	int err = UNLOGGED(qp->context).post_recv(qp, wr, bad);
	const char *reason;

	if (!err)
		return 0;
	reason = why_not_queued(err);
	if (err == EINVAL && !is_open(&to_qp(qp)->recv_queue.ring))
		reason = "; the QP is in RESET, or has no receive queue of its own";
	log_refusal(qp->context, err, "(QP %u, wr_id %" PRIu64 ")%s", qp->qp_num,
		    *bad ? (*bad)->wr_id : 0, reason);
	return err;
}

static int post_srq_recv(struct ibv_srq *srq, struct ibv_recv_wr *wr, struct ibv_recv_wr **bad)
{
	int err = UNLOGGED(srq->context).post_srq_recv(srq, wr, bad);

	if (err)
		log_refusal(srq->context, err, "(SRQ %u, wr_id %" PRIu64 ")%s", srq->handle,
			    *bad ? (*bad)->wr_id : 0, why_not_queued(err));
	return err;
}

static int post_srq_ops(struct ibv_srq *srq, struct ibv_ops_wr *wr, struct ibv_ops_wr **bad)
{
	int err = UNLOGGED(srq->context).post_srq_ops(srq, wr, bad);

	if (err)
		log_refusal(srq->context, err, "(SRQ %u, wr_id %" PRIu64 ", opcode %d)",
			    srq->handle, (*bad)->wr_id, (*bad)->opcode);
	return err;
}

void skiff_log_extended_posts(struct ibv_qp *qp)
{
	struct ibv_qp_ex *extended = &to_qp(qp)->verbs.ex;

	if (!skiff_log_wanted(SKIFF_LOG_WARNING, SKIFF_LOG_POST))
		return;
	store_relaxed(&unlogged_complete, extended->wr_complete);
	extended->wr_complete = wr_complete;
}

void skiff_log_posts(struct verbs_context_ops *ops)
{
	if (!skiff_log_wanted(SKIFF_LOG_WARNING, SKIFF_LOG_POST))
		return;
	ops->bind_mw = bind_mw;
	ops->post_recv = post_recv;
	ops->post_send = post_send;
	ops->post_srq_ops = post_srq_ops;
	ops->post_srq_recv = post_srq_recv;
}
