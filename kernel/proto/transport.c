// SPDX-License-Identifier: GPL-2.0 OR BSD-2-Clause
/* Sets a QP's transport up, and changes and reports its attributes. */

#include <linux/string.h>

#include "proto/requester.h"

#define DATAGRAM_MTU_SHIFT 12

/* @transport and @recovery are zeroed. skiff_transport_free() must follow, even after a failure. */
int skiff_transport_init(struct skiff_transport *transport, struct skiff_recovery *recovery,
			 const struct skiff_transport_config *config)
{
	struct skiff_requester *requester = &transport->requester;
	struct skiff_responder *responder = &transport->responder;

	transport->service = config->service;
	transport->mtu_shift = DATAGRAM_MTU_SHIFT;
	transport->pkey = config->pkey;
	transport->pd_ctx = config->pd_ctx;
	transport->stats = config->stats;
	transport->recovery = recovery;
	recovery->ooo_bytes = config->ooo_bytes;

	requester->mask = config->depth - 1;
	requester->stride = sizeof(struct skiff_request) + config->data_bytes;
	requester->queue = skiff_alloc_private((size_t)config->depth * requester->stride);

	responder->source = config->source;
	responder->recv_pd_ctx = config->pd_ctx;
	responder->recv_pd_ctx.pd = config->recv_pd;
	responder->recv = skiff_alloc_private(struct_size(responder->recv, sge, config->recv_sge));
	return requester->queue && responder->recv ? 0 : -ENOMEM;
}

/* The transport has been reset since it was last used. */
void skiff_transport_free(struct skiff_transport *transport)
{
	kvfree(transport->requester.queue);
	kvfree(transport->responder.recv);
}

/*
 * Before RTR, for a QP that is to have operations beyond the standard ones. Each responder resource
 * gets @result_bytes to keep their results in. A peer that does not know them stays silent, so a
 * timeout of 0 comes to mean @default_timeout and not for ever.
 */
void skiff_transport_extend(struct skiff_transport *transport, u16 result_bytes, u8 default_timeout)
{
	transport->responder.result_bytes = result_bytes;
	transport->requester.default_timeout = default_timeout;
}

static u32 resource_count(u8 max_dest_rd_atomic)
{
	return roundup_pow_of_two(max_t(u8, max_dest_rd_atomic, 1));
}

/*
 * Allocates responder resources ahead of skiff_transport_modify(), which cannot sleep. Free them
 * with kvfree().
 */
struct skiff_resp_resource *skiff_alloc_resources(const struct skiff_transport *transport,
						  u8 max_dest_rd_atomic)
{
	size_t bytes = sizeof(struct skiff_resp_resource) + transport->responder.result_bytes;

	return skiff_alloc_private(resource_count(max_dest_rd_atomic) * bytes);
}

/* Responder resources that are in use cannot move, so their number is fixed until a reset. */
bool skiff_transport_can_grow(const struct skiff_transport *transport, u8 max_dest_rd_atomic)
{
	return !transport->responder.resources ||
	       resource_count(max_dest_rd_atomic) <= transport->responder.resource_mask + 1U;
}

/*
 * Forgets the attributes, and drops all that is under way without completions. Returns the
 * responder resources, for the caller to free.
 */
struct skiff_resp_resource *skiff_transport_reset(struct skiff_transport *transport)
{
	struct skiff_requester *requester = &transport->requester;
	struct skiff_responder *responder = &transport->responder;
	struct skiff_resp_resource *resources = responder->resources;

	skiff_requester_abandon(transport);
	skiff_rtx_reset(transport);
	memset_startat(requester, 0, max_rd_atomic);
	requester->time_wait = true;
	kfree(transport->recovery->scoreboard);
	transport->recovery->scoreboard = NULL;

	skiff_transport_expire_ooo(transport, U64_MAX);
	if (responder->recv_op && responder->source->abandon)
		responder->source->abandon(transport, responder->recv);
	memset_startat(responder, 0, resources);
	transport->recovery->history = (struct skiff_history){};
	return resources;
}

/* The caller has checked the change. The responder takes @resources if it has none yet. */
void skiff_transport_modify(struct skiff_transport *transport, const struct ib_qp_attr *attr,
			    int mask, struct skiff_resp_resource **resources)
{
	struct skiff_requester *requester = &transport->requester;
	struct skiff_responder *responder = &transport->responder;

	if ((mask & IB_QP_STATE) && attr->qp_state != transport->state) {
		requester->notify_drained = false;
		WRITE_ONCE(transport->state, attr->qp_state);
	}
	if (mask & IB_QP_QKEY)
		transport->qkey = attr->qkey;
	if (mask & IB_QP_PATH_MTU)
		transport->mtu_shift = SKIFF_MTU_SHIFT_BASE + attr->path_mtu;
	if (mask & IB_QP_DEST_QPN)
		transport->dest_qpn = attr->dest_qp_num;

	if (mask & IB_QP_SQ_PSN)
		skiff_requester_start(transport, attr->sq_psn);
	if (mask & IB_QP_TIMEOUT)
		requester->timeout = attr->timeout;
	if (mask & IB_QP_RETRY_CNT)
		requester->retry_count = attr->retry_cnt;
	if (mask & IB_QP_RNR_RETRY)
		requester->rnr_retry = attr->rnr_retry;
	if (mask & IB_QP_MAX_QP_RD_ATOMIC)
		requester->max_rd_atomic = attr->max_rd_atomic;
	if (mask & IB_QP_EN_SQD_ASYNC_NOTIFY)
		requester->notify_drained = attr->en_sqd_async_notify;

	if (mask & IB_QP_RQ_PSN) {
		responder->psn = attr->rq_psn;
		responder->acked_psn = attr->rq_psn;
	}
	if (mask & IB_QP_ACCESS_FLAGS)
		responder->access = attr->qp_access_flags;
	if (mask & IB_QP_MIN_RNR_TIMER)
		responder->rnr_timer = attr->min_rnr_timer;
	if (mask & IB_QP_MAX_DEST_RD_ATOMIC)
		responder->max_rd_atomic = attr->max_dest_rd_atomic;
	if (*resources && !responder->resources) {
		swap(responder->resources, *resources);
		responder->resource_mask = resource_count(attr->max_dest_rd_atomic) - 1;
	}
}

/* Sets the attributes that are the transport's, and clears the rest. */
void skiff_transport_query(const struct skiff_transport *transport, struct ib_qp_attr *attr)
{
	const struct skiff_requester *requester = &transport->requester;
	const struct skiff_responder *responder = &transport->responder;

	*attr = (struct ib_qp_attr){
		.qp_state = transport->state,
		.cur_qp_state = transport->state,
		.path_mtu = transport->mtu_shift - SKIFF_MTU_SHIFT_BASE,
		.path_mig_state = IB_MIG_MIGRATED,
		.qkey = transport->qkey,
		.rq_psn = responder->psn & SKIFF_PSN_MASK,
		.sq_psn = requester->high_psn & SKIFF_PSN_MASK,
		.dest_qp_num = transport->dest_qpn,
		.qp_access_flags = responder->access,
		.en_sqd_async_notify = requester->notify_drained,
		.sq_draining = transport->state == IB_QPS_SQD &&
			       skiff_requester_draining(transport),
		.max_rd_atomic = requester->max_rd_atomic,
		.max_dest_rd_atomic = responder->max_rd_atomic,
		.min_rnr_timer = responder->rnr_timer,
		.timeout = requester->timeout,
		.retry_cnt = requester->retry_count,
		.rnr_retry = requester->rnr_retry,
	};
}
