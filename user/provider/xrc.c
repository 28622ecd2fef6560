// SPDX-License-Identifier: GPL-2.0 OR BSD-2-Clause
/* XRC domains, and their receive QPs. Those have no rings: they exist only in the device. */

#include "provider.h"

static struct ibv_xrcd *open_xrcd(struct ibv_context *context, struct ibv_xrcd_init_attr *attr)
{
	struct verbs_xrcd *xrcd = calloc(1, sizeof(*xrcd));
	struct ib_uverbs_open_xrcd_resp response;
	int err;

	if (!xrcd)
		return NULL;
	err = ibv_cmd_open_xrcd(context, xrcd, sizeof(*xrcd), attr, COMMAND, SIZE_OF(open_xrcd),
				&response, sizeof(response));
	return err ? skiff_fail(xrcd, err) : &xrcd->xrcd;
}

static int close_xrcd(struct ibv_xrcd *xrcd)
{
	return skiff_free_unless(ibv_cmd_close_xrcd((struct verbs_xrcd *)xrcd), xrcd);
}

/* A post finds its send ring closed. */
static struct ibv_qp *finish_receiver(struct ibv_context *context, struct skiff_qp *qp, int err)
{
	static struct skiff_ring_header closed;

	if (err)
		return skiff_fail(qp, err);
	qp->context = to_context(context);
	qp->send_ring.header = &closed;
	skiff_lock_init(&qp->send_lock, true);
	skiff_domain_get(qp->verbs.qp.pd);
	return &qp->verbs.qp;
}

struct ibv_qp *skiff_create_xrc_receiver(struct ibv_context *context,
					 struct ibv_qp_init_attr_ex *attr)
{
	struct ibv_qp_init_attr_ex bare = {
		.qp_context = attr->qp_context,
		.qp_type = IBV_QPT_XRC_RECV,
		.comp_mask = IBV_QP_INIT_ATTR_XRCD,
		.xrcd = attr->xrcd,
		/* It has no use for one, but librdmacm reads it back. */
		.pd = attr->comp_mask & IBV_QP_INIT_ATTR_PD ? attr->pd : NULL,
	};
	struct ib_uverbs_create_qp_resp response;
	struct skiff_qp *qp;

	if (attr->comp_mask & ~(IBV_QP_INIT_ATTR_XRCD | IBV_QP_INIT_ATTR_PD))
		return skiff_fail(NULL, EOPNOTSUPP);
	if (!(attr->comp_mask & IBV_QP_INIT_ATTR_XRCD) || !attr->xrcd)
		return skiff_fail(NULL, EINVAL);
	qp = skiff_alloc(sizeof(*qp));
	if (!qp)
		return NULL;
	return finish_receiver(context, qp,
			       ibv_cmd_create_qp_ex(context, &qp->verbs, &bare, COMMAND,
						    SIZE_OF(create_qp), &response,
						    sizeof(response)));
}

static struct ibv_qp *open_qp(struct ibv_context *context, struct ibv_qp_open_attr *attr)
{
	struct skiff_qp *qp = skiff_alloc(sizeof(*qp));
	struct ib_uverbs_create_qp_resp response;

	if (!qp)
		return NULL;
	return finish_receiver(context, qp,
			       ibv_cmd_open_qp(context, &qp->verbs, sizeof(qp->verbs), attr,
					       COMMAND, SIZE_OF(open_qp), &response,
					       sizeof(response)));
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
