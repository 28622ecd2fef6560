// SPDX-License-Identifier: GPL-2.0 OR BSD-2-Clause
/*
 * What a change to a QP asked for, and why it or an address handle was refused. The kernel gives
 * only an error number, so this repeats its checks. The reason goes to the log and to the device,
 * which keeps it for skiffctl failures.
 */

#include <stdarg.h>
#include <stdio.h>
#include <string.h>

#include "provider.h"

#define PORT 1
#define MAX_TIMER 31
#define MAX_RETRY 7
#define MAX_RD_ATOMIC 128
#define CONTROLLED_QKEY 0x80000000U

#define NEEDS_GID "; RoCE needs a GID index: set is_global, grh.sgid_index and grh.dgid"

/* The attributes that each service has at all. The two ends of XRC are as RC, less these. */
#define OF_UD                                                                               \
	(IBV_QP_STATE | IBV_QP_CUR_STATE | IBV_QP_EN_SQD_ASYNC_NOTIFY | IBV_QP_PKEY_INDEX | \
	 IBV_QP_PORT | IBV_QP_SQ_PSN | IBV_QP_QKEY)
#define OF_UC                                                                         \
	((OF_UD & ~IBV_QP_QKEY) | IBV_QP_ACCESS_FLAGS | IBV_QP_AV | IBV_QP_PATH_MTU | \
	 IBV_QP_DEST_QPN | IBV_QP_RQ_PSN | IBV_QP_ALT_PATH | IBV_QP_PATH_MIG_STATE)
#define OF_REQUESTER (IBV_QP_RETRY_CNT | IBV_QP_RNR_RETRY | IBV_QP_MAX_QP_RD_ATOMIC)
#define OF_RESPONDER (IBV_QP_MAX_DEST_RD_ATOMIC | IBV_QP_MIN_RNR_TIMER)
#define OF_RC (OF_UC | IBV_QP_TIMEOUT | OF_REQUESTER | OF_RESPONDER)

#define FOR_INIT (IBV_QP_PKEY_INDEX | IBV_QP_PORT | IBV_QP_QKEY | IBV_QP_ACCESS_FLAGS)
#define FOR_RTS                                                                   \
	(IBV_QP_CUR_STATE | IBV_QP_QKEY | IBV_QP_ACCESS_FLAGS | IBV_QP_ALT_PATH | \
	 IBV_QP_PATH_MIG_STATE | IBV_QP_MIN_RNR_TIMER)

/* The transitions, but for those to RESET and ERR, for a QP that would have every attribute. */
static const struct transition {
	enum ibv_qp_state from, to;
	int required, optional;
} transitions[] = {
	{ IBV_QPS_RESET, IBV_QPS_INIT, FOR_INIT, 0 },
	{ IBV_QPS_INIT, IBV_QPS_INIT, 0, FOR_INIT },
	{ IBV_QPS_INIT, IBV_QPS_RTR,
	  IBV_QP_AV | IBV_QP_PATH_MTU | IBV_QP_DEST_QPN | IBV_QP_RQ_PSN | OF_RESPONDER,
	  (FOR_INIT & ~IBV_QP_PORT) | IBV_QP_ALT_PATH },
	{ IBV_QPS_RTR, IBV_QPS_RTS, IBV_QP_SQ_PSN | IBV_QP_TIMEOUT | OF_REQUESTER, FOR_RTS },
	{ IBV_QPS_RTS, IBV_QPS_RTS, 0, FOR_RTS },
	{ IBV_QPS_RTS, IBV_QPS_SQD, 0, IBV_QP_EN_SQD_ASYNC_NOTIFY },
	{ IBV_QPS_SQD, IBV_QPS_RTS, 0, FOR_RTS },
	{ IBV_QPS_SQD, IBV_QPS_SQD, 0,
	  FOR_INIT | IBV_QP_AV | IBV_QP_ALT_PATH | IBV_QP_PATH_MIG_STATE | IBV_QP_TIMEOUT |
		  OF_REQUESTER | OF_RESPONDER },
	{ IBV_QPS_SQE, IBV_QPS_RTS, 0, IBV_QP_CUR_STATE | IBV_QP_QKEY | IBV_QP_ACCESS_FLAGS },
};

/* By bit of the mask. */
static const char *const attribute_names[] = {
	"STATE",
	"CUR_STATE",
	"EN_SQD_ASYNC_NOTIFY",
	"ACCESS_FLAGS",
	"PKEY_INDEX",
	"PORT",
	"QKEY",
	"AV",
	"PATH_MTU",
	"TIMEOUT",
	"RETRY_CNT",
	"RNR_RETRY",
	"RQ_PSN",
	"MAX_QP_RD_ATOMIC",
	"ALT_PATH",
	"MIN_RNR_TIMER",
	"SQ_PSN",
	"MAX_DEST_RD_ATOMIC",
	"PATH_MIG_STATE",
	"CAP",
	"DEST_QPN",
	[25] = "RATE_LIMIT",
};

#define NUMBERS 14

/* The attributes that are plain numbers, with the values that the device takes. */
struct numbers {
	struct number {
		int flag;
		const char *name;
		uint32_t value, least, most;
	} each[NUMBERS];
};

static struct numbers numbers_of(const struct ibv_qp_attr *attr)
{
#define NUMBER(flag, name, least, most)                       \
	{                                                     \
		IBV_QP_##flag, #name, attr->name, least, most \
	}
	return (struct numbers){ {
		NUMBER(ACCESS_FLAGS, qp_access_flags, 0, UINT32_MAX),
		NUMBER(PKEY_INDEX, pkey_index, 0, 0),
		NUMBER(PORT, port_num, PORT, PORT),
		NUMBER(QKEY, qkey, 0, UINT32_MAX),
		NUMBER(PATH_MTU, path_mtu, IBV_MTU_256, IBV_MTU_4096),
		NUMBER(DEST_QPN, dest_qp_num, 0, 0xffffff),
		NUMBER(RQ_PSN, rq_psn, 0, UINT32_MAX),
		NUMBER(SQ_PSN, sq_psn, 0, UINT32_MAX),
		NUMBER(TIMEOUT, timeout, 0, MAX_TIMER),
		NUMBER(RETRY_CNT, retry_cnt, 0, MAX_RETRY),
		NUMBER(RNR_RETRY, rnr_retry, 0, MAX_RETRY),
		NUMBER(MIN_RNR_TIMER, min_rnr_timer, 0, MAX_TIMER),
		NUMBER(MAX_QP_RD_ATOMIC, max_rd_atomic, 0, MAX_RD_ATOMIC),
		NUMBER(MAX_DEST_RD_ATOMIC, max_dest_rd_atomic, 0, MAX_RD_ATOMIC),
	} };
}

static const char *state_name(enum ibv_qp_state state)
{
	static const char *const names[] = { "RESET", "INIT", "RTR", "RTS", "SQD", "SQE", "ERR" };

	return (unsigned int)state <= IBV_QPS_ERR ? names[state] : "an unknown state";
}

/* Adds to the text. What does not fit is cut off. It returns true, to end a search for a reason. */
[[gnu::format(printf, 2, 3)]] static bool say(struct skiff_refusal *why, const char *format, ...)
{
	size_t length = strlen(why->text);
	va_list values;

	va_start(values, format);
	vsnprintf(why->text + length, sizeof(why->text) - length, format, values);
	va_end(values);
	return true;
}

static bool say_attributes(struct skiff_refusal *why, const char *words, unsigned int mask)
{
	for (unsigned int bit = 0; bit < 32; bit++) {
		if (!(mask & 1U << bit))
			continue;
		if (bit < sizeof(attribute_names) / sizeof(*attribute_names) &&
		    attribute_names[bit])
			say(why, "%s IBV_QP_%s", words, attribute_names[bit]);
		else
			say(why, "%s %#x", words, 1U << bit);
		words = ",";
	}
	return mask;
}

static bool find_transition(struct transition *wanted)
{
	for (size_t i = 0; i < sizeof(transitions) / sizeof(*transitions); i++) {
		if (transitions[i].from == wanted->from && transitions[i].to == wanted->to) {
			*wanted = transitions[i];
			return true;
		}
	}
	return wanted->to == IBV_QPS_RESET ||
	       (wanted->to == IBV_QPS_ERR && wanted->from != IBV_QPS_RESET);
}

static bool explain_mask(struct skiff_refusal *why, enum ibv_qp_type type, struct transition change,
			 int mask)
{
	int has = type == IBV_QPT_UD ? OF_UD : type == IBV_QPT_UC ? OF_UC : OF_RC;
	/* The kernel ignores these, where it refuses others that a QP does not have. */
	int ignored = type == IBV_QPT_XRC_SEND ? OF_RESPONDER :
		      type == IBV_QPT_XRC_RECV ? OF_REQUESTER :
						 0;
	bool reliable = has == OF_RC, lacks;
	int allowed;

	if (!find_transition(&change) || (reliable && change.from == IBV_QPS_SQE))
		return say(why, "; a QP cannot go from %s to %s", state_name(change.from),
			   state_name(change.to));
	if (change.from == IBV_QPS_SQD && !reliable)
		has &= ~IBV_QP_PORT;
	allowed = ((change.required | change.optional) & has) | ignored | IBV_QP_STATE;
	lacks = say_attributes(why, "; the mask lacks", change.required & has & ~ignored & ~mask);
	return say_attributes(why, "; this change does not allow", mask & ~allowed) || lacks ||
	       say_attributes(why, "; the device does not support", mask & IBV_QP_ALT_PATH);
}

static bool explain_numbers(struct skiff_refusal *why, const struct ibv_qp_attr *attr, int mask)
{
	const struct numbers numbers = numbers_of(attr);

	for (const struct number *at = numbers.each; at < numbers.each + NUMBERS; at++) {
		if (!(mask & at->flag) || (at->value >= at->least && at->value <= at->most))
			continue;
		say(why, "; %s is %u, and must be ", at->name, at->value);
		return at->least == at->most ? say(why, "%u", at->least) :
					       say(why, "from %u to %u", at->least, at->most);
	}
	return false;
}

const char *skiff_why_no_path(const struct ibv_ah_attr *attr)
{
	return attr->is_global ? "" : NEEDS_GID;
}

static bool explain_path(struct skiff_refusal *why, const struct ibv_ah_attr *attr, int err)
{
	struct skiff_phrase peer = skiff_describe_gid(&attr->grh.dgid);
	unsigned int index = attr->grh.sgid_index;

	if (!attr->is_global)
		return say(why, NEEDS_GID);
	if (attr->port_num != PORT)
		return say(why, "; the address's port_num is %u, and must be 1", attr->port_num);
	if (err == ENODATA)
		return say(why, "; the port has no GID %u; see ibv_devinfo -v", index);
	if (!attr->grh.dgid.global.subnet_prefix && !attr->grh.dgid.global.interface_id)
		return say(why, "; grh.dgid, the peer's GID, is not set");
	if (err == ETIMEDOUT || err == EHOSTUNREACH || err == ENETUNREACH)
		return say(why, "; %s has no route from GID %u, or does not answer", peer.text,
			   index);
	return false;
}

static bool explain_modify(struct skiff_refusal *why, const struct ibv_qp *qp,
			   struct transition change, const struct ibv_qp_attr *attr, int mask,
			   int err)
{
	if (explain_mask(why, qp->qp_type, change, mask) || explain_numbers(why, attr, mask) ||
	    ((mask & IBV_QP_AV) && explain_path(why, &attr->ah_attr, err)))
		return true;
	if ((mask & IBV_QP_CUR_STATE) && attr->cur_qp_state != change.from)
		return say(why, "; cur_qp_state is %s", state_name(attr->cur_qp_state));
	if (err == EBUSY)
		return say(why, "; the send queue is still draining");
	if (err == EPERM && (mask & IBV_QP_QKEY) && (attr->qkey & CONTROLLED_QKEY))
		return say(why, "; a qkey with its top bit set needs CAP_NET_RAW");
	if (err == EINVAL && (mask & IBV_QP_AV))
		return say(why, "; GID %u and %s must be unicast addresses of one IP version",
			   attr->ah_attr.grh.sgid_index,
			   skiff_describe_gid(&attr->ah_attr.grh.dgid).text);
	return false;
}

/* An older module lacks the method, and then only the log has the reason. */
static void tell_device(struct ibv_context *context, struct skiff_refusal *why, int err)
{
	struct ib_uverbs_attr attr = skiff_attr_in(SKIFF_ATTR_CONTEXT_REQUEST, why, sizeof(*why));

	errno = err;
	say(why, ": %m");
	skiff_call(context->cmd_fd, SKIFF_OBJECT_CONTEXT, SKIFF_METHOD_CONTEXT_REFUSAL, &attr, 1);
	errno = err;
}

void skiff_report_refused_ah(struct ibv_pd *pd, const struct ibv_ah_attr *attr, int err)
{
	struct skiff_refusal why = {};

	say(&why, "create_ah(GID %u to %s)", attr->grh.sgid_index,
	    skiff_describe_gid(&attr->grh.dgid).text);
	explain_path(&why, attr, err);
	tell_device(pd->context, &why, err);
}

static void log_attributes(const struct ibv_qp *qp, const struct ibv_qp_attr *attr, int mask,
			   enum skiff_log_level level)
{
	const struct numbers numbers = numbers_of(attr);

	for (const struct number *at = numbers.each; at < numbers.each + NUMBERS; at++)
		if (mask & at->flag)
			log_at(level, QP, qp->context, 0, "  QP %u: %s %u", qp->qp_num, at->name,
			       at->value);
	if (mask & IBV_QP_AV)
		log_at(level, QP, qp->context, 0, "  QP %u: GID %u to %s", qp->qp_num,
		       attr->ah_attr.grh.sgid_index,
		       skiff_describe_gid(&attr->ah_attr.grh.dgid).text);
}

/* Such a QP is accepted, because the direct carrier and short messages work with any path MTU. */
static void warn_of_path_mtu(struct ibv_qp *qp, enum ibv_mtu mtu)
{
	struct ibv_port_attr port;

	if (log_wants(SKIFF_LOG_WARNING, QP) &&
	    !verbs_cmd(qp->context)
		     ->query_port(qp->context, PORT, &port, COMMAND, SIZE_OF(query_port)) &&
	    mtu > port.active_mtu)
		log_at(SKIFF_LOG_WARNING, QP, qp->context, 0,
		       "modify_qp(QP %u): the path MTU %d is above the port's active_mtu %d;"
		       " full packets cannot go by wire",
		       qp->qp_num, 128 << mtu, 128 << port.active_mtu);
}

/* libibverbs has the state that the program last set or queried, but the QP may have failed. */
static enum ibv_qp_state present_state(struct ibv_qp *qp)
{
	struct ibv_qp_init_attr init;
	struct ibv_qp_attr attr;

	if (verbs_cmd(qp->context)
		    ->query_qp(qp, &attr, IBV_QP_STATE, &init, COMMAND, SIZE_OF(query_qp)))
		return qp->state;
	return attr.qp_state;
}

void skiff_log_modify_qp(struct ibv_qp *qp, const struct ibv_qp_attr *attr, int mask, int err)
{
	struct transition change = { .from = err ? present_state(qp) : qp->state };
	struct skiff_refusal why = { .qpn = qp->qp_num };

	change.to = mask & IBV_QP_STATE ? attr->qp_state : change.from;
	say(&why, "modify_qp(QP %u, %s to %s, mask %#x)", qp->qp_num, state_name(change.from),
	    state_name(change.to), mask);
	if (err && err != EIO)
		explain_modify(&why, qp, change, attr, mask, err);
	log_result(QP, qp->context, err, "%s", why.text);
	log_attributes(qp, attr, mask, err ? SKIFF_LOG_ERROR : SKIFF_LOG_DEBUG);
	if (err)
		tell_device(qp->context, &why, err);
	else if (mask & IBV_QP_PATH_MTU)
		warn_of_path_mtu(qp, attr->path_mtu);
}
