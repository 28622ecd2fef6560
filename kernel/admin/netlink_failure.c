// SPDX-License-Identifier: GPL-2.0 OR BSD-2-Clause
/* Describes failures: those of a live QP, and for SKIFF_CMD_FAILURE_GET a device's recent ones. */

#include "admin/netlink.h"
#include "device/failure.h"

static const struct nla_policy failure_policy[] = {
	[SKIFF_ATTR_DEVICE_INDEX] = { .type = NLA_U32 },
};

static const u8 part_attributes[] = {
	[SKIFF_FAILED_REQUESTER] = SKIFF_QP_ATTR_REQUESTER_FAILURE,
	[SKIFF_FAILED_RESPONDER] = SKIFF_QP_ATTR_RESPONDER_FAILURE,
	[SKIFF_FAILED_QUEUE] = SKIFF_QP_ATTR_QUEUE_FAILURE,
};

/* Puts what the failed request was working on. Only a trusted reader gets keys and addresses. */
static int put_operands(struct sk_buff *skb, const struct skiff_failure *failure, bool trusted,
			bool kernel_client)
{
	/* A kernel client's addresses and IDs are kernel pointers, which must not leak. */
	bool pointers = trusted && !kernel_client;

	if (pointers && failure->status &&
	    nla_put_u64_64bit(skb, SKIFF_FAILURE_ATTR_WR_ID, failure->wr_id,
			      SKIFF_FAILURE_ATTR_PAD))
		return -EMSGSIZE;
	if (failure->cause == SKIFF_CAUSE_RECV_TOO_SHORT || failure->cause == SKIFF_CAUSE_ROUTE_MTU)
		return nla_put_u32(skb, SKIFF_FAILURE_ATTR_ROOM, failure->addr);
	if (!trusted || (!failure->key && !failure->addr && !failure->access &&
			 !skiff_cause_is_key(failure->cause)))
		return 0;
	if (nla_put_u32(skb, SKIFF_FAILURE_ATTR_KEY, failure->key))
		return -EMSGSIZE;
	if (!pointers)
		return 0;
	return nla_put_u64_64bit(skb, SKIFF_FAILURE_ATTR_ADDRESS, failure->addr,
				 SKIFF_FAILURE_ATTR_PAD);
}

/* Puts a nest of this @type, unless @failure has no cause. */
int skiff_genl_put_failure(struct sk_buff *skb, int type, const struct skiff_failure *failure,
			   bool trusted, bool kernel_client)
{
	struct nlattr *nest;

	if (!failure->cause)
		return 0;
	nest = nla_nest_start(skb, type);
	if (!nest || nla_put_u32(skb, SKIFF_FAILURE_ATTR_CAUSE, failure->cause) ||
	    (failure->status && nla_put_u32(skb, SKIFF_FAILURE_ATTR_STATUS, failure->status)) ||
	    (type == SKIFF_QP_ATTR_REQUESTER_FAILURE &&
	     nla_put_u32(skb, SKIFF_FAILURE_ATTR_OPCODE, failure->opcode)) ||
	    (failure->access && nla_put_u32(skb, SKIFF_FAILURE_ATTR_ACCESS, failure->access)) ||
	    (failure->length && nla_put_u32(skb, SKIFF_FAILURE_ATTR_LENGTH, failure->length)) ||
	    put_operands(skb, failure, trusted, kernel_client))
		return -EMSGSIZE;
	nla_nest_end(skb, nest);
	return 0;
}

static int put_refusal(struct sk_buff *skb, const struct skiff_past_failure *past)
{
	struct nlattr *nest = nla_nest_start(skb, SKIFF_QP_ATTR_VERB_FAILURE);

	if (!nest || nla_put_u32(skb, SKIFF_FAILURE_ATTR_CAUSE, past->failure.cause) ||
	    nla_put_string(skb, SKIFF_FAILURE_ATTR_TEXT, past->text))
		return -EMSGSIZE;
	nla_nest_end(skb, nest);
	return 0;
}

static int put_past_qp(struct sk_buff *skb, const struct skiff_past_failure *past)
{
	if (nla_put_u32(skb, SKIFF_QP_ATTR_TYPE, past->qp_type) ||
	    (past->connected && (nla_put_u32(skb, SKIFF_QP_ATTR_PEER_QPN, past->peer_qpn) ||
				 nla_put_in6_addr(skb, SKIFF_QP_ATTR_PEER_GID, &past->peer_gid))))
		return -EMSGSIZE;
	return skiff_genl_put_failure(skb, part_attributes[past->part], &past->failure, true,
				      past->kernel_client);
}

static int put_past_owner(struct sk_buff *skb, const struct skiff_reader *reader,
			  const struct skiff_past_failure *past)
{
	pid_t pid = pid_vnr(past->pid);

	if ((pid && nla_put_u32(skb, SKIFF_QP_ATTR_PID, pid)) ||
	    (*past->command && nla_put_string(skb, SKIFF_QP_ATTR_COMMAND, past->command)))
		return -EMSGSIZE;
	if (past->kernel_client)
		return nla_put_flag(skb, SKIFF_QP_ATTR_KERNEL);
	return nla_put_u32(skb, SKIFF_QP_ATTR_UID, from_kuid_munged(reader->user_ns, past->uid));
}

static int put_past_failure(struct sk_buff *skb, const struct skiff_reader *reader,
			    struct skiff_device *device, const struct skiff_past_failure *past)
{
	struct nlattr *nest;

	if (skiff_genl_put_device(skb, device) ||
	    (past->qpn && nla_put_u32(skb, SKIFF_ATTR_QPN, past->qpn)))
		return -EMSGSIZE;
	nest = nla_nest_start(skb, SKIFF_ATTR_FAILURE);
	if (!nest || nla_put_u64_64bit(skb, SKIFF_QP_ATTR_TIME, past->time, SKIFF_QP_ATTR_PAD) ||
	    put_past_owner(skb, reader, past) ||
	    (past->part == SKIFF_FAILED_VERB ? put_refusal(skb, past) : put_past_qp(skb, past)))
		return -EMSGSIZE;
	nla_nest_end(skb, nest);
	return 0;
}

/* Appends a message about @past, if the reader may see it. */
static int dump_failure(struct sk_buff *skb, struct netlink_callback *cb,
			const struct skiff_reader *reader, struct skiff_device *device,
			const struct skiff_past_failure *past)
{
	void *header;

	if (!skiff_reader_is_trusted(reader, past->net_cookie, past->uid))
		return 0;
	header = skiff_genl_begin(skb, cb->skb, cb->nlh, NLM_F_MULTI);
	return header ? skiff_genl_end(skb, header, put_past_failure(skb, reader, device, past)) :
			-EMSGSIZE;
}

static int dump_device_failures(struct sk_buff *skb, struct netlink_callback *cb,
				struct skiff_device *device, long *next)
{
	/* An optional filter, whose type the policy has checked. */
	const struct nlattr *index = nlmsg_find_attr(cb->nlh, GENL_HDRLEN, SKIFF_ATTR_DEVICE_INDEX);
	struct skiff_reader reader = skiff_genl_reader(cb);
	unsigned long end = READ_ONCE(device->failure_count);
	const struct skiff_past_failure *past;
	int err = 0;

	if (index && nla_get_u32(index) != device->ib.index)
		return 0;
	/* Failing QPs wait for this lock, and anybody may dump, so it is held for one entry. */
	do {
		spin_lock_bh(&skiff_failures_lock);
		past = skiff_failures_next(device, *next);
		if (past) {
			err = dump_failure(skb, cb, &reader, device, past);
			*next = past->number + !err;
		}
		spin_unlock_bh(&skiff_failures_lock);
		cond_resched();
	} while (past && !err && *next < end);
	return err;
}

static int dump_failures(struct sk_buff *skb, struct netlink_callback *cb)
{
	return skiff_genl_dump_devices(skb, cb, dump_device_failures);
}

void skiff_genl_add_failure_command(void)
{
	skiff_genl_add(SKIFF_CMD_FAILURE_GET, failure_policy, ARRAY_SIZE(failure_policy), NULL,
		       dump_failures);
}
