/* SPDX-License-Identifier: GPL-2.0 OR BSD-2-Clause */
/*
 * The rings behind verbs objects, for the libfabric provider, which makes its objects through
 * libibverbs but posts and polls by itself. The two share the structs of ../ring, so a change to
 * those needs a new number for SKIFF_PRIVATE in libskiff.map.
 */
#ifndef SKIFF_PROVIDER_RINGS_H
#define SKIFF_PROVIDER_RINGS_H

#include <infiniband/verbs.h>

#include "../ring/recv.h"
#include "../ring/send.h"

uint64_t skiff_features_of(struct ibv_context *context);
struct skiff_client *skiff_client_of(struct ibv_context *context);
struct skiff_cq *skiff_cq_of(struct ibv_cq *cq);
struct skiff_rq *skiff_rq_of(struct ibv_srq *srq);
struct skiff_sq *skiff_sq_of(struct ibv_qp *qp);

#endif
