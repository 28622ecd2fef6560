// SPDX-License-Identifier: GPL-2.0 OR BSD-2-Clause
/*
 * The longer texts of the log: why a verb failed. A reason is worked out afterwards from the
 * arguments, so that a verb that succeeds pays nothing for it.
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
