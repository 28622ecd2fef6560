// SPDX-License-Identifier: GPL-2.0 OR BSD-2-Clause
/* Gives the libfabric provider the rings behind verbs objects. */

#include "provider.h"
#include "rings.h"

uint64_t skiff_features_of(struct ibv_context *context)
{
	return to_context(context)->features;
}

struct skiff_client *skiff_client_of(struct ibv_context *context)
{
	return to_client(context);
}

struct skiff_cq *skiff_cq_of(struct ibv_cq *cq)
{
	return &to_cq(cq)->queue;
}

struct skiff_rq *skiff_rq_of(struct ibv_srq *srq)
{
	return &to_srq(srq)->queue;
}

struct skiff_sq *skiff_sq_of(struct ibv_qp *qp)
{
	return &to_qp(qp)->sq;
}
