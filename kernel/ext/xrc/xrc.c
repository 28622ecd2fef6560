// SPDX-License-Identifier: GPL-2.0 OR BSD-2-Clause
/* XRC domains, the SRQs in them, and the source of receives for their QPs. */

#include "ext/xrc/xrc.h"

/*
 * An XRC domain, which is fixed. Processes share it, so it may outlive the context that made it. It
 * and its receive QPs are charged to that context's account to the end.
 */
struct skiff_xrcd {
	struct ib_xrcd ib;
	struct skiff_account *account;
};

#define account_of(xrcd) (container_of(xrcd, struct skiff_xrcd, ib)->account)

/* An SRQ may be destroyed at any time, so it is looked up again for each use. */
static struct skiff_srq *find_srq(struct skiff_transport *transport, u32 srqn)
{
	const struct skiff_qp *qp = skiff_qp_of(transport);
	struct skiff_srq *srq = skiff_table_find(&skiff_qp_device(qp)->xrc_srqs, srqn);

	return srq && srq->ib.ext.xrc.xrcd == qp->ib.xrcd ? srq : NULL;
}

static const void *find_pd(struct skiff_transport *transport, u32 srqn)
{
	const struct skiff_srq *srq = find_srq(transport, srqn);

	return srq ? srq->ib.pd : NULL;
}

static int take(struct skiff_transport *transport, const struct skiff_span *span,
		struct skiff_recv *recv)
{
	struct skiff_srq *srq = find_srq(transport, skiff_responder_srqn(transport));

	return srq ? skiff_srq_take(srq, skiff_qp_of(transport), recv) : -EAGAIN;
}

static void complete_recv(struct skiff_transport *transport, struct skiff_recv *recv,
			  struct skiff_recv_wc *wc)
{
	struct skiff_srq *srq = find_srq(transport, skiff_responder_srqn(transport));

	if (srq && !skiff_srq_report(srq, skiff_qp_of(transport), recv->wr_id, wc, NULL))
		skiff_responder_overrun(transport, wc->status);
	/* The receive has gone with its SRQ, so only an event can say that the QP has failed. */
	if (!srq && wc->status && wc->status != IB_WC_WR_FLUSH_ERR)
		skiff_cb_event(transport, IB_EVENT_QP_FATAL);
}

static void abandon(struct skiff_transport *transport, struct skiff_recv *recv)
{
	struct skiff_srq *srq = find_srq(transport, skiff_responder_srqn(transport));

	if (srq)
		skiff_srq_abandon(srq);
}

static const struct skiff_recv_source source = { take, complete_recv, abandon, find_pd };

/* Sets up an XRC send or receive QP that is being created, before it is charged to an account. */
int skiff_xrc_prepare_qp(struct skiff_qp *qp, struct ib_qp_init_attr *init,
			 struct skiff_transport_config *config)
{
	if (init->srq)
		return skiff_refuse(qp->ib.device, -EINVAL, "an XRC QP takes no SRQ");
	config->service = SKIFF_XRC;
	config->source = &source;
	config->recv_sge = SKIFF_MAX_SGE;
	if (init->qp_type == IB_QPT_XRC_INI)
		return !qp->context ? -EOPNOTSUPP : init->send_cq ? 0 : -EINVAL;
	if (!init->xrcd)
		return -EINVAL;
	/* The core sets this only after the driver has created the QP. */
	qp->ib.xrcd = init->xrcd;
	qp->account = account_of(init->xrcd);
	init->cap = (struct ib_qp_cap){};
	return 0;
}

/*
 * Gives an XRC SRQ its number. It will get the data of the domain's QPs, so it must belong to the
 * same job as the domain.
 */
int skiff_xrc_add_srq(struct skiff_srq *srq)
{
	struct skiff_table *table = &to_skiff_device(srq->ib.device)->xrc_srqs;
	int number;

	if (account_of(srq->ib.ext.xrc.xrcd)->quota != srq->context->account->quota)
		return -EPERM;
	number = skiff_table_reserve_next(table, 1, SKIFF_QPN_MASK);
	if (number < 0)
		return number;
	srq->ib.ext.xrc.srq_num = number;
	return skiff_table_publish(table, number, srq);
}

/* This is safe even if skiff_xrc_add_srq() has failed or was never called. */
void skiff_xrc_remove_srq(struct skiff_srq *srq)
{
	if (srq->ib.ext.xrc.srq_num)
		skiff_table_release(&to_skiff_device(srq->ib.device)->xrc_srqs,
				    srq->ib.ext.xrc.srq_num);
}

static int alloc_xrcd(struct ib_xrcd *ib, struct ib_udata *udata)
{
	int err = udata ? skiff_check_udata(udata, 0) : -EOPNOTSUPP;

	err = err ?: skiff_charge(skiff_context_of(udata)->account, SKIFF_KIND_XRCD);
	if (err)
		return err;
	account_of(ib) = skiff_context_of(udata)->account;
	kref_get(&account_of(ib)->kref);
	return 0;
}

static int dealloc_xrcd(struct ib_xrcd *ib, struct ib_udata *udata)
{
	skiff_uncharge(account_of(ib), SKIFF_KIND_XRCD);
	skiff_account_put(account_of(ib));
	return 0;
}

const struct ib_device_ops skiff_xrc_ops = {
	.alloc_xrcd = alloc_xrcd,
	.dealloc_xrcd = dealloc_xrcd,
	INIT_RDMA_OBJ_SIZE(ib_xrcd, skiff_xrcd, ib),
};
