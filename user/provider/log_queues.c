// SPDX-License-Identifier: GPL-2.0 OR BSD-2-Clause
/* Logs the verbs that make, change and destroy CQs, SRQs and QPs. */

#include <arpa/inet.h>
#include <stdio.h>

#include "log.h"

#define SHAPE_BYTES 128

static struct ibv_cq *create_cq(struct ibv_context *context, int entries,
				struct ibv_comp_channel *channel, int vector)
{
	struct ibv_cq *cq = UNLOGGED(context).create_cq(context, entries, channel, vector);

	log_made(CQ, context, cq, "CQ %u", cq->handle, "(%d entries, vector %d)", entries, vector);
	return cq;
}

static struct ibv_cq_ex *create_cq_ex(struct ibv_context *context, struct ibv_cq_init_attr_ex *attr)
{
	struct ibv_cq_ex *cq = UNLOGGED(context).create_cq_ex(context, attr);

	log_made(CQ, context, cq, "CQ %u", cq->handle,
		 "(%u entries, vector %u, comp_mask %#x, wc_flags %#llx)", attr->cqe,
		 attr->comp_vector, attr->comp_mask, (unsigned long long)attr->wc_flags);
	return cq;
}

static int modify_cq(struct ibv_cq *cq, struct ibv_modify_cq_attr *attr)
{
	int err = UNLOGGED(cq->context).modify_cq(cq, attr);

	log_verb(CQ, cq->context, err, "(CQ %u, count %u, period %u us)", cq->handle,
		 attr->moderate.cq_count, attr->moderate.cq_period);
	return err;
}

static int resize_cq(struct ibv_cq *cq, int entries)
{
	int err = UNLOGGED(cq->context).resize_cq(cq, entries);

	log_verb(CQ, cq->context, err, "(CQ %u, %d entries)", cq->handle, entries);
	return err;
}

static int destroy_cq(struct ibv_cq *cq)
{
	struct ibv_context *context = cq->context;
	uint32_t handle = cq->handle;
	int err = UNLOGGED(context).destroy_cq(cq);

	log_verb(CQ, context, err, "(CQ %u)", handle);
	return err;
}

static struct ibv_srq *create_srq(struct ibv_pd *pd, struct ibv_srq_init_attr *init)
{
	struct ibv_srq *srq = UNLOGGED(pd->context).create_srq(pd, init);

	log_made(SRQ, pd->context, srq, "SRQ %u", srq->handle, "(%u receives of %u SGEs)",
		 init->attr.max_wr, init->attr.max_sge);
	return srq;
}

static struct ibv_srq *create_srq_ex(struct ibv_context *context, struct ibv_srq_init_attr_ex *init)
{
	struct ibv_srq *srq = UNLOGGED(context).create_srq_ex(context, init);

	log_made(SRQ, context, srq, "SRQ %u", srq->handle,
		 "(%u receives of %u SGEs, comp_mask %#x)", init->attr.max_wr, init->attr.max_sge,
		 init->comp_mask);
	return srq;
}

static int modify_srq(struct ibv_srq *srq, struct ibv_srq_attr *attr, int mask)
{
	int err = UNLOGGED(srq->context).modify_srq(srq, attr, mask);

	log_verb(SRQ, srq->context, err, "(SRQ %u, mask %#x, max_wr %u, limit %u)", srq->handle,
		 mask, mask & IBV_SRQ_MAX_WR ? attr->max_wr : 0,
		 mask & IBV_SRQ_LIMIT ? attr->srq_limit : 0);
	return err;
}

static int query_srq(struct ibv_srq *srq, struct ibv_srq_attr *attr)
{
	int err = UNLOGGED(srq->context).query_srq(srq, attr);

	if (err)
		log_verb(SRQ, srq->context, err, "(SRQ %u)", srq->handle);
	return err;
}

static int destroy_srq(struct ibv_srq *srq)
{
	struct ibv_context *context = srq->context;
	uint32_t handle = srq->handle;
	int err = UNLOGGED(context).destroy_srq(srq);

	log_verb(SRQ, context, err, "(SRQ %u)", handle);
	return err;
}

static const char *type_name(enum ibv_qp_type type)
{
	static const char *const names[] = {
		[IBV_QPT_RC] = "RC",
		[IBV_QPT_UC] = "UC",
		[IBV_QPT_UD] = "UD",
		[IBV_QPT_RAW_PACKET] = "RAW_PACKET",
		[IBV_QPT_XRC_SEND] = "XRC_SEND",
		[IBV_QPT_XRC_RECV] = "XRC_RECV",
	};

	return (unsigned int)type <= IBV_QPT_XRC_RECV && names[type] ? names[type] : "unknown type";
}

static const char *state_name(enum ibv_qp_state state)
{
	static const char *const names[] = { "RESET", "INIT", "RTR", "RTS", "SQD", "SQE", "ERR" };

	return (unsigned int)state <= IBV_QPS_ERR ? names[state] : "an unknown state";
}

static void describe(char shape[SHAPE_BYTES], enum ibv_qp_type type, const struct ibv_qp_cap *cap)
{
	snprintf(shape, SHAPE_BYTES,
		 "%s, %u sends of %u SGEs or %u inline bytes, %u receives of %u SGEs",
		 type_name(type), cap->max_send_wr, cap->max_send_sge, cap->max_inline_data,
		 cap->max_recv_wr, cap->max_recv_sge);
}

static struct ibv_qp *create_qp(struct ibv_pd *pd, struct ibv_qp_init_attr *init)
{
	char shape[SHAPE_BYTES];
	struct ibv_qp *qp;

	describe(shape, init->qp_type, &init->cap);
	qp = UNLOGGED(pd->context).create_qp(pd, init);
	log_made(QP, pd->context, qp, "QP %u", qp->qp_num, "(%s)", shape);
	return qp;
}

static struct ibv_qp *create_qp_ex(struct ibv_context *context, struct ibv_qp_init_attr_ex *init)
{
	bool extended = init->comp_mask & IBV_QP_INIT_ATTR_SEND_OPS_FLAGS;
	char shape[SHAPE_BYTES];
	struct ibv_qp *qp;

	describe(shape, init->qp_type, &init->cap);
	qp = UNLOGGED(context).create_qp_ex(context, init);
	log_made(QP, context, qp, "QP %u", qp->qp_num, "(%s, comp_mask %#x, send_ops %#llx)", shape,
		 init->comp_mask, extended ? (unsigned long long)init->send_ops_flags : 0);
	if (qp && extended)
		skiff_log_extended_posts(qp);
	return qp;
}

static void log_attributes(const struct ibv_qp *qp, const struct ibv_qp_attr *attr, int mask,
			   enum skiff_log_level level)
{
	const struct {
		int flag;
		const char *name;
		uint32_t value;
	} numbers[] = {
		{ IBV_QP_ACCESS_FLAGS, "qp_access_flags", attr->qp_access_flags },
		{ IBV_QP_PKEY_INDEX, "pkey_index", attr->pkey_index },
		{ IBV_QP_PORT, "port_num", attr->port_num },
		{ IBV_QP_QKEY, "qkey", attr->qkey },
		{ IBV_QP_PATH_MTU, "path_mtu", attr->path_mtu },
		{ IBV_QP_DEST_QPN, "dest_qp_num", attr->dest_qp_num },
		{ IBV_QP_RQ_PSN, "rq_psn", attr->rq_psn },
		{ IBV_QP_SQ_PSN, "sq_psn", attr->sq_psn },
		{ IBV_QP_TIMEOUT, "timeout", attr->timeout },
		{ IBV_QP_RETRY_CNT, "retry_cnt", attr->retry_cnt },
		{ IBV_QP_RNR_RETRY, "rnr_retry", attr->rnr_retry },
		{ IBV_QP_MIN_RNR_TIMER, "min_rnr_timer", attr->min_rnr_timer },
		{ IBV_QP_MAX_QP_RD_ATOMIC, "max_rd_atomic", attr->max_rd_atomic },
		{ IBV_QP_MAX_DEST_RD_ATOMIC, "max_dest_rd_atomic", attr->max_dest_rd_atomic },
	};
	char peer[INET6_ADDRSTRLEN];

	for (size_t i = 0; i < sizeof(numbers) / sizeof(*numbers); i++)
		if (mask & numbers[i].flag)
			skiff_log(level, SKIFF_LOG_QP, qp->context->device, 0, "  QP %u: %s %u",
				  qp->qp_num, numbers[i].name, numbers[i].value);
	if (mask & IBV_QP_AV)
		skiff_log(level, SKIFF_LOG_QP, qp->context->device, 0, "  QP %u: GID %u to %s%s",
			  qp->qp_num, attr->ah_attr.grh.sgid_index,
			  inet_ntop(AF_INET6, &attr->ah_attr.grh.dgid, peer, sizeof(peer)),
			  attr->ah_attr.is_global ? "" : "; RoCE needs is_global");
}

/* It is accepted, because the direct carrier and short messages work with any path MTU. */
static void warn_of_path_mtu(struct ibv_qp *qp, enum ibv_mtu mtu)
{
	struct ibv_port_attr port;

	if (skiff_log_wanted(SKIFF_LOG_WARNING, SKIFF_LOG_QP) &&
	    !UNLOGGED(qp->context).query_port(qp->context, 1, &port) && mtu > port.active_mtu)
		skiff_log(SKIFF_LOG_WARNING, SKIFF_LOG_QP, qp->context->device, 0,
			  "modify_qp(QP %u): the path MTU %d is above the port's active_mtu %d;"
			  " full packets cannot go by wire",
			  qp->qp_num, 128 << mtu, 128 << port.active_mtu);
}

/* The state that it comes from is the one that the program last set or asked for. */
static int modify_qp(struct ibv_qp *qp, struct ibv_qp_attr *attr, int mask)
{
	int err = UNLOGGED(qp->context).modify_qp(qp, attr, mask);

	log_verb(QP, qp->context, err, "(QP %u, %s to %s, mask %#x)", qp->qp_num,
		 state_name(qp->state),
		 state_name(mask & IBV_QP_STATE ? attr->qp_state : qp->state), mask);
	log_attributes(qp, attr, mask, err ? SKIFF_LOG_ERROR : SKIFF_LOG_DEBUG);
	if (!err && (mask & IBV_QP_PATH_MTU))
		warn_of_path_mtu(qp, attr->path_mtu);
	return err;
}

static int query_qp(struct ibv_qp *qp, struct ibv_qp_attr *attr, int mask,
		    struct ibv_qp_init_attr *init)
{
	int err = UNLOGGED(qp->context).query_qp(qp, attr, mask, init);

	if (err)
		log_verb(QP, qp->context, err, "(QP %u, mask %#x)", qp->qp_num, mask);
	return err;
}

static int log_membership(const char *verb, struct ibv_qp *qp, const union ibv_gid *gid, int err)
{
	char group[INET6_ADDRSTRLEN];

	log_result(QP, qp->context, err, "%s(QP %u, %s)", verb, qp->qp_num,
		   inet_ntop(AF_INET6, gid, group, sizeof(group)));
	return err;
}

static int attach_mcast(struct ibv_qp *qp, const union ibv_gid *gid, uint16_t lid)
{
	return log_membership(__func__, qp, gid, UNLOGGED(qp->context).attach_mcast(qp, gid, lid));
}

static int detach_mcast(struct ibv_qp *qp, const union ibv_gid *gid, uint16_t lid)
{
	return log_membership(__func__, qp, gid, UNLOGGED(qp->context).detach_mcast(qp, gid, lid));
}

static int destroy_qp(struct ibv_qp *qp)
{
	struct ibv_context *context = qp->context;
	uint32_t number = qp->qp_num;
	int err = UNLOGGED(context).destroy_qp(qp);

	log_verb(QP, context, err, "(QP %u)", number);
	return err;
}

static struct ibv_qp *open_qp(struct ibv_context *context, struct ibv_qp_open_attr *attr)
{
	struct ibv_qp *qp = UNLOGGED(context).open_qp(context, attr);

	log_verb(QP, context, qp ? 0 : errno, "(QP %u)", attr->qp_num);
	return qp;
}

void skiff_log_queues(struct verbs_context_ops *ops)
{
	if (skiff_log_wanted(SKIFF_LOG_ERROR, SKIFF_LOG_CQ)) {
		ops->create_cq = create_cq;
		ops->create_cq_ex = create_cq_ex;
		ops->destroy_cq = destroy_cq;
		ops->modify_cq = modify_cq;
		ops->resize_cq = resize_cq;
	}
	if (skiff_log_wanted(SKIFF_LOG_ERROR, SKIFF_LOG_SRQ)) {
		ops->create_srq = create_srq;
		ops->create_srq_ex = create_srq_ex;
		ops->destroy_srq = destroy_srq;
		ops->modify_srq = modify_srq;
		ops->query_srq = query_srq;
	}
	if (skiff_log_wanted(SKIFF_LOG_ERROR, SKIFF_LOG_QP)) {
		ops->attach_mcast = attach_mcast;
		ops->create_qp = create_qp;
		ops->create_qp_ex = create_qp_ex;
		ops->destroy_qp = destroy_qp;
		ops->detach_mcast = detach_mcast;
		ops->modify_qp = modify_qp;
		ops->open_qp = open_qp;
		ops->query_qp = query_qp;
	}
	/* An extended QP has its own table of posting calls. */
	if (skiff_log_wanted(SKIFF_LOG_WARNING, SKIFF_LOG_POST))
		ops->create_qp_ex = create_qp_ex;
}
