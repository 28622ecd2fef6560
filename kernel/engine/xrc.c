// SPDX-License-Identifier: GPL-2.0 OR BSD-2-Clause
/* An XRC receive QP has no queue, CQ or PD of its own. Each request names an SRQ that has them. */

#include "engine/cq.h"
#include "engine/engine.h"

/* In a hold. The SRQ may go at any time, so it is looked up for each use. */
struct skiff_srq *skiff_xrc_srq(const struct skiff_qp *qp, u32 number)
{
	struct skiff_srq *srq = skiff_table_find(&skiff_qp_device(qp)->xrc_srqs, number);

	return srq && srq->ib.ext.xrc.xrcd == qp->ib.xrcd ? srq : NULL;
}

const void *skiff_host_xrc_pd(struct skiff_transport *transport, u32 srqn)
{
	const struct skiff_srq *srq = skiff_xrc_srq(skiff_qp_of(transport), srqn);

	return srq ? srq->ib.pd : NULL;
}

void skiff_host_complete_xrc(struct skiff_transport *transport, struct skiff_completion *completion,
			     bool solicited)
{
	struct skiff_srq *srq = skiff_xrc_srq(skiff_qp_of(transport), transport->responder.srqn);

	trace_skiff_completion(transport->counters, completion);
	if (!srq) {
		/* The receive has gone with its SRQ, so only this can say that the QP failed. */
		if (completion->status && completion->status != IB_WC_WR_FLUSH_ERR)
			skiff_host_event(transport, IB_EVENT_QP_FATAL);
		return;
	}
	completion->queue_id |= srq->queue_id;
	if (!skiff_cq_push(to_skiff_cq(srq->ib.ext.cq), completion, NULL, solicited))
		skiff_responder_overrun(transport, completion);
}
