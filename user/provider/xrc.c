// SPDX-License-Identifier: GPL-2.0 OR BSD-2-Clause
/* XRC domains, and their receive QPs, which have no rings and exist only in the device. */

#include "provider.h"

static struct ibv_xrcd *open_xrcd(struct ibv_context *context, struct ibv_xrcd_init_attr *attr)
{
	struct verbs_xrcd *xrcd = calloc(1, sizeof(*xrcd));
	struct ib_uverbs_open_xrcd_resp response;
	int err = ENOMEM;

	if (xrcd)
		err = verbs_cmd(context)->open_xrcd(context, xrcd, sizeof(*xrcd), attr, COMMAND,
						    SIZE_OF(open_xrcd), &response,
						    sizeof(response));
	log_create(PD, context, err, "XRCD %u", xrcd->handle, "(fd %d)", attr->fd);
	return err ? skiff_fail(xrcd, err) : &xrcd->xrcd;
}

static int close_xrcd(struct ibv_xrcd *ibv)
{
	struct verbs_xrcd *xrcd = (struct verbs_xrcd *)ibv;
	int err = verbs_cmd(ibv->context)->close_xrcd(xrcd);

	log_verb(PD, ibv->context, err, "(XRCD %u)", xrcd->handle);
	return skiff_free_unless(err, xrcd);
}

/* The QP gets the header of a ring that is never open, so that posts need no test for its type. */
static void init_receiver(struct ibv_context *context, struct skiff_qp *qp)
{
	static struct skiff_ring_header closed;

	qp->sq.client = to_client(context);
	qp->rq.client = to_client(context);
	qp->sq.page = qp->sq.client->page;
	qp->rq.page = qp->rq.client->page;
	qp->sq.ring.header = &closed;
	qp->sq.lock.needed = true;
	skiff_domain_get(qp->verbs.qp.pd);
}

int skiff_create_xrc_receiver(struct ibv_context *context, struct skiff_qp *qp,
			      const struct ibv_qp_init_attr_ex *attr)
{
	struct ibv_qp_init_attr_ex bare = {
		.qp_context = attr->qp_context,
		.qp_type = IBV_QPT_XRC_RECV,
		.comp_mask = IBV_QP_INIT_ATTR_XRCD,
		.xrcd = attr->xrcd,
		/* The QP has no use for a PD, but librdmacm reads it back. */
		.pd = attr->comp_mask & IBV_QP_INIT_ATTR_PD ? attr->pd : NULL,
	};
	struct ib_uverbs_create_qp_resp response;
	int err;

	if (attr->comp_mask & ~(IBV_QP_INIT_ATTR_XRCD | IBV_QP_INIT_ATTR_PD))
		return EOPNOTSUPP;
	if (!(attr->comp_mask & IBV_QP_INIT_ATTR_XRCD) || !attr->xrcd)
		return EINVAL;
	err = verbs_cmd(context)->create_qp_ex(context, &qp->verbs, &bare, COMMAND,
					       SIZE_OF(create_qp), &response, sizeof(response));
	if (!err)
		init_receiver(context, qp);
	return err;
}

static struct ibv_qp *open_qp(struct ibv_context *context, struct ibv_qp_open_attr *attr)
{
	struct skiff_qp *qp = skiff_alloc(sizeof(*qp));
	struct ib_uverbs_create_qp_resp response;
	int err = ENOMEM;

	if (qp)
		err = verbs_cmd(context)->open_qp(context, &qp->verbs, sizeof(qp->verbs), attr,
						  COMMAND, SIZE_OF(open_qp), &response,
						  sizeof(response));
	log_verb(QP, context, err, "(QP %u)", attr->qp_num);
	if (err)
		return skiff_fail(qp, err);
	init_receiver(context, qp);
	return &qp->verbs.qp;
}

static int get_srq_num(struct ibv_srq *srq, uint32_t *number)
{
	*number = to_srq(srq)->verbs.number;
	return to_srq(srq)->verbs.type == IBV_SRQT_XRC ? 0 : EOPNOTSUPP;
}

void skiff_set_xrc_ops(struct verbs_context_ops *ops)
{
	ops->close_xrcd = close_xrcd;
	ops->get_srq_num = get_srq_num;
	ops->open_qp = open_qp;
	ops->open_xrcd = open_xrcd;
}
