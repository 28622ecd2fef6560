// SPDX-License-Identifier: GPL-2.0 OR BSD-2-Clause
/*
 * The longer texts of the log: why a verb failed, and what a change to a QP asked for. A reason is
 * worked out afterwards from the arguments, so that a verb that succeeds pays nothing for it.
 */

#include <arpa/inet.h>
#include <inttypes.h>
#include <stdio.h>
#include <sys/resource.h>

#include "provider.h"

#define log_refusal(object, err, ...) \
	log_at(SKIFF_LOG_WARNING, POST, (object)->context, err, __VA_ARGS__)

const char *skiff_why_not_registered(int err, int access)
{
	struct rlimit limit;

	if (err == EFAULT)
		return "; not all of it is mapped, or writable if that is asked";
	if (err == EINVAL && (access & (IBV_ACCESS_REMOTE_WRITE | IBV_ACCESS_REMOTE_ATOMIC)) &&
	    !(access & IBV_ACCESS_LOCAL_WRITE))
		return "; remote writes and atomics need LOCAL_WRITE";
	if ((err == ENOMEM || err == EPERM) && !getrlimit(RLIMIT_MEMLOCK, &limit) &&
	    limit.rlim_cur != RLIM_INFINITY)
		return "; locked memory is limited, see ulimit -l";
	return "";
}

const char *skiff_why_no_path(const struct ibv_ah_attr *attr)
{
	return attr->is_global ? "" : "; RoCE needs is_global";
}

struct skiff_phrase skiff_describe_gid(const union ibv_gid *gid)
{
	struct skiff_phrase phrase;

	inet_ntop(AF_INET6, gid, phrase.text, sizeof(phrase.text));
	return phrase;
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

struct skiff_phrase skiff_describe_qp(enum ibv_qp_type type, const struct ibv_qp_cap *cap)
{
	struct skiff_phrase phrase;

	snprintf(phrase.text, sizeof(phrase.text),
		 "%s, %u sends of %u SGEs or %u inline bytes, %u receives of %u SGEs",
		 type_name(type), cap->max_send_wr, cap->max_send_sge, cap->max_inline_data,
		 cap->max_recv_wr, cap->max_recv_sge);
	return phrase;
}

static const char *state_name(enum ibv_qp_state state)
{
	static const char *const names[] = { "RESET", "INIT", "RTR", "RTS", "SQD", "SQE", "ERR" };

	return (unsigned int)state <= IBV_QPS_ERR ? names[state] : "an unknown state";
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

	for (size_t i = 0; i < sizeof(numbers) / sizeof(*numbers); i++)
		if (mask & numbers[i].flag)
			log_at(level, QP, qp->context, 0, "  QP %u: %s %u", qp->qp_num,
			       numbers[i].name, numbers[i].value);
	if (mask & IBV_QP_AV)
		log_at(level, QP, qp->context, 0, "  QP %u: GID %u to %s%s", qp->qp_num,
		       attr->ah_attr.grh.sgid_index,
		       skiff_describe_gid(&attr->ah_attr.grh.dgid).text,
		       skiff_why_no_path(&attr->ah_attr));
}

/* Such a QP is accepted, because the direct carrier and short messages work with any path MTU. */
static void warn_of_path_mtu(struct ibv_qp *qp, enum ibv_mtu mtu)
{
	struct ibv_port_attr port;

	if (log_wants(SKIFF_LOG_WARNING, QP) &&
	    !ibv_cmd_query_port(qp->context, 1, &port, COMMAND, SIZE_OF(query_port)) &&
	    mtu > port.active_mtu)
		log_at(SKIFF_LOG_WARNING, QP, qp->context, 0,
		       "modify_qp(QP %u): the path MTU %d is above the port's active_mtu %d;"
		       " full packets cannot go by wire",
		       qp->qp_num, 128 << mtu, 128 << port.active_mtu);
}

/* The old state is libibverbs' copy: the one that the program last set or queried. */
void skiff_log_modify_qp(struct ibv_qp *qp, const struct ibv_qp_attr *attr, int mask, int err)
{
	log_result(QP, qp->context, err, "modify_qp(QP %u, %s to %s, mask %#x)", qp->qp_num,
		   state_name(qp->state),
		   state_name(mask & IBV_QP_STATE ? attr->qp_state : qp->state), mask);
	log_attributes(qp, attr, mask, err ? SKIFF_LOG_ERROR : SKIFF_LOG_DEBUG);
	if (!err && (mask & IBV_QP_PATH_MTU))
		warn_of_path_mtu(qp, attr->path_mtu);
}

static bool exceeds_inline(const struct skiff_qp *qp, const struct ibv_send_wr *wr)
{
	uint64_t bytes = 0;

	for (int i = 0; i < wr->num_sge; i++)
		bytes += wr->sg_list[i].length;
	return bytes > qp->sq.max_inline;
}

/* @wr is NULL if the program built the request by calls, which leave no record of it. */
static const char *why_not_sent(const struct skiff_qp *qp, const struct ibv_send_wr *wr, int err)
{
	if (err == ENOMEM)
		return "; the send queue is full";
	if (err != EINVAL)
		return "";
	if (!skiff_ring_is_open(&qp->sq.ring))
		return "; the QP is not in RTS yet";
	if (!wr)
		return "; a request has a bad opcode, flag or operand, or too much data";
	if (!skiff_sq_has_opcode(&qp->sq, wr->opcode))
		return "; this type of QP does not have the opcode";
	if (!skiff_send_flags_are_known(wr->send_flags))
		return "; a flag is not supported";
	if (wr->opcode == IBV_WR_BIND_MW)
		return "; it needs a type 2 window, and an MR";
	if ((uint32_t)wr->num_sge > qp->sq.max_sge)
		return "; it has more SGEs than max_send_sge";
	if (qp->verbs.qp.qp_type == IBV_QPT_UD && !wr->wr.ud.ah)
		return "; it has no address handle";
	if ((wr->send_flags & IBV_SEND_INLINE) && exceeds_inline(qp, wr))
		return "; it has more bytes than max_inline_data";
	return "";
}

int skiff_refuse_send(struct ibv_qp *qp, struct ibv_send_wr *wr, struct ibv_send_wr **bad, int err)
{
	*bad = wr;
	log_refusal(qp, err, "post_send(QP %u, wr_id %" PRIu64 ", opcode %d)%s", qp->qp_num,
		    wr->wr_id, wr->opcode, why_not_sent(to_qp(qp), wr, err));
	return err;
}

/* @mw is the window of ibv_bind_mw(), or NULL for ibv_wr_complete(). */
int skiff_refuse_batch(struct ibv_qp *qp, const struct ibv_mw *mw, int err)
{
	const char *reason = why_not_sent(to_qp(qp), NULL, err);

	if (mw)
		log_refusal(qp, err, "bind_mw(QP %u, key %#x)%s", qp->qp_num, mw->rkey, reason);
	else
		log_refusal(qp, err, "wr_complete(QP %u)%s", qp->qp_num, reason);
	return err;
}

static const char *why_not_queued(int err)
{
	if (err == ENOMEM)
		return "; the receive queue is full";
	return err == EINVAL ? "; it has more SGEs than the queue allows" : "";
}

int skiff_refuse_recv(struct ibv_qp *qp, struct ibv_recv_wr *wr, struct ibv_recv_wr **bad, int err)
{
	const char *reason = why_not_queued(err);

	*bad = wr;
	if (err == EINVAL && !skiff_rq_is_open(&to_qp(qp)->rq))
		reason = "; the QP is in RESET, or has no receive queue of its own";
	log_refusal(qp, err, "post_recv(QP %u, wr_id %" PRIu64 ")%s", qp->qp_num,
		    wr ? wr->wr_id : 0, reason);
	return err;
}

int skiff_refuse_srq_recv(struct ibv_srq *srq, struct ibv_recv_wr *wr, struct ibv_recv_wr **bad,
			  int err)
{
	*bad = wr;
	log_refusal(srq, err, "post_srq_recv(SRQ %u, wr_id %" PRIu64 ")%s", srq->handle,
		    wr ? wr->wr_id : 0, why_not_queued(err));
	return err;
}
