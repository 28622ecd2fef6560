// SPDX-License-Identifier: GPL-2.0 OR BSD-2-Clause
/* SKIFF_CMD_QP_GET: lists what each QP is doing and why it failed, to those who may know. */

#include <net/sock.h>

#include "admin/netlink.h"
#include "queue/qp.h"

/* The credentials of the process that has asked for the dump. */
struct reader {
	u64 net_cookie;
	struct user_namespace *user_ns;
	kuid_t uid;
	bool host_admin; /* it has CAP_NET_ADMIN in the initial user namespace */
	bool net_admin; /* it has CAP_NET_ADMIN over its own namespace */
	bool has_netdev; /* the device's netdev is in its namespace */
};

/* What can change in a QP, copied at one moment under its locks. */
struct snapshot {
	struct ib_qp_attr attr;
	u32 acked_psn;
	u32 outstanding;
	struct skiff_path path;
	struct skiff_history history;
	u16 frame_bytes;
	u8 features;
	bool connected;
	bool kernel_client;
	bool trusted; /* the reader may know what it would take to forge the QP's traffic */
};

static const struct nla_policy policy[SKIFF_ATTR_MAX + 1] = {
	[SKIFF_ATTR_DEVICE_INDEX] = { .type = NLA_U32 },
	[SKIFF_ATTR_QPN] = { .type = NLA_U32 },
};

/*
 * Fills in @shot, and returns whether the reader may see the QP. When namespaces share a device,
 * each sees only the QPs that were created in it or that send from it.
 */
static bool take_snapshot(const struct reader *reader, struct skiff_qp *qp, struct snapshot *shot)
{
	struct skiff_transport *transport = &qp->link.transport;
	bool made_here;

	skiff_link_lock(&qp->link);
	skiff_transport_query(transport, &shot->attr);
	shot->acked_psn = skiff_requester_acked_psn(transport) & SKIFF_PSN_MASK;
	shot->outstanding = skiff_requester_outstanding(transport);
	shot->history = *skiff_history(transport);
	shot->path = qp->link.path;
	shot->features = skiff_link_features(&qp->link);
	shot->frame_bytes = qp->link.wire->greeting.frame_bytes;
	skiff_link_unlock(&qp->link);

	shot->kernel_client = skiff_qp_has_kernel_client(qp);
	shot->connected = skiff_service(transport) != SKIFF_UD &&
			  shot->attr.qp_state >= IB_QPS_RTR && shot->path.net_cookie;

	made_here = shot->kernel_client ? reader->has_netdev :
					  qp->account->net_cookie == reader->net_cookie;
	shot->trusted = reader->host_admin ||
			(made_here && !shot->kernel_client &&
			 (reader->net_admin || uid_eq(qp->account->uid, reader->uid)));
	return reader->host_admin || made_here ||
	       (shot->connected && shot->path.net_cookie == reader->net_cookie);
}

/* Puts what the failed request was working on. Only a trusted reader gets keys and addresses. */
static int put_operands(struct sk_buff *skb, const struct snapshot *shot,
			const struct skiff_failure *failure)
{
	if (failure->cause == SKIFF_CAUSE_RECV_TOO_SHORT || failure->cause == SKIFF_CAUSE_ROUTE_MTU)
		return nla_put_u32(skb, SKIFF_FAILURE_ATTR_ROOM, failure->addr);
	if (!shot->trusted || (!failure->key && !failure->addr && !failure->access &&
			       !skiff_cause_is_key(failure->cause)))
		return 0;
	if (nla_put_u32(skb, SKIFF_FAILURE_ATTR_KEY, failure->key))
		return -EMSGSIZE;
	/* The addresses that a kernel client uses are kernel pointers, which must not leak. */
	if (shot->kernel_client)
		return 0;
	return nla_put_u64_64bit(skb, SKIFF_FAILURE_ATTR_ADDRESS, failure->addr,
				 SKIFF_FAILURE_ATTR_PAD);
}

static int put_failure(struct sk_buff *skb, const struct snapshot *shot, int type,
		       const struct skiff_failure *failure)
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
	    put_operands(skb, shot, failure))
		return -EMSGSIZE;
	nla_nest_end(skb, nest);
	return 0;
}

static int put_owner(struct sk_buff *skb, const struct reader *reader, const struct skiff_qp *qp)
{
	/* The core holds a reference to the task until the QP is destroyed. */
	pid_t pid = qp->ib.res.task ? task_tgid_vnr(qp->ib.res.task) : 0;
	uid_t uid = from_kuid_munged(reader->user_ns, qp->account->uid);

	if (pid && nla_put_u32(skb, SKIFF_QP_ATTR_PID, pid))
		return -EMSGSIZE;
	if (skiff_qp_has_kernel_client(qp))
		return nla_put_flag(skb, SKIFF_QP_ATTR_KERNEL);
	return nla_put_u32(skb, SKIFF_QP_ATTR_UID, uid);
}

static int put_connection(struct sk_buff *skb, struct skiff_qp *qp, const struct snapshot *shot)
{
	if (nla_put_u32(skb, SKIFF_QP_ATTR_CARRIER, skiff_link_carrier(&qp->link, &shot->path)) ||
	    nla_put_u32(skb, SKIFF_QP_ATTR_PATH_MTU, ib_mtu_enum_to_int(shot->attr.path_mtu)) ||
	    nla_put_u32(skb, SKIFF_QP_ATTR_PEER_QPN, shot->attr.dest_qp_num))
		return -EMSGSIZE;
	if (shot->features &&
	    (nla_put_u32(skb, SKIFF_QP_ATTR_FRAME_BYTES, shot->frame_bytes) ||
	     nla_put_u32(skb, SKIFF_QP_ATTR_INTEGRITY,
			 shot->features & SKIFF_FEATURE_NO_CRC ? SKIFF_INTEGRITY_CHECKSUM :
								 SKIFF_INTEGRITY_CRC)))
		return -EMSGSIZE;
	if (!shot->trusted)
		return 0;
	if (nla_put_in6_addr(skb, SKIFF_QP_ATTR_GID, &shot->path.source) ||
	    nla_put_in6_addr(skb, SKIFF_QP_ATTR_PEER_GID, &shot->path.destination) ||
	    nla_put_u32(skb, SKIFF_QP_ATTR_SEND_PSN, shot->attr.sq_psn) ||
	    nla_put_u32(skb, SKIFF_QP_ATTR_ACKED_PSN, shot->acked_psn))
		return -EMSGSIZE;
	return nla_put_u32(skb, SKIFF_QP_ATTR_RECV_PSN, shot->attr.rq_psn);
}

static int put_qp(struct sk_buff *skb, const struct reader *reader, struct skiff_qp *qp,
		  const struct snapshot *shot)
{
	const struct skiff_history *history = &shot->history;
	const struct skiff_failure fatal = { .cause = history->fatal };
	struct nlattr *nest;

	if (skiff_genl_put_device(skb, skiff_qp_device(qp)) ||
	    nla_put_u32(skb, SKIFF_ATTR_QPN, qp->ib.qp_num))
		return -EMSGSIZE;
	nest = nla_nest_start(skb, SKIFF_ATTR_QP);
	if (!nest || nla_put_u32(skb, SKIFF_QP_ATTR_TYPE, qp->ib.qp_type) ||
	    nla_put_u32(skb, SKIFF_QP_ATTR_STATE, shot->attr.qp_state) ||
	    nla_put_u32(skb, SKIFF_QP_ATTR_OUTSTANDING, shot->outstanding) ||
	    put_owner(skb, reader, qp) || (shot->connected && put_connection(skb, qp, shot)) ||
	    nla_put_u32(skb, SKIFF_QP_ATTR_RESENDS, history->resends) ||
	    nla_put_u32(skb, SKIFF_QP_ATTR_TIMEOUTS, history->timeouts) ||
	    nla_put_u32(skb, SKIFF_QP_ATTR_RNR_WAITS, history->rnr_waits) ||
	    put_failure(skb, shot, SKIFF_QP_ATTR_REQUESTER_FAILURE, &history->requester) ||
	    put_failure(skb, shot, SKIFF_QP_ATTR_RESPONDER_FAILURE, &history->responder) ||
	    put_failure(skb, shot, SKIFF_QP_ATTR_QUEUE_FAILURE, &fatal))
		return -EMSGSIZE;
	nla_nest_end(skb, nest);
	return 0;
}

/* Appends a message about @qp, if the reader may see it. */
static int dump_qp(struct sk_buff *skb, struct netlink_callback *cb, const struct reader *reader,
		   struct skiff_qp *qp)
{
	struct snapshot shot;
	void *header;

	skiff_assert_read_locked();
	if (!take_snapshot(reader, qp, &shot))
		return 0;
	header = skiff_genl_begin(skb, cb->skb, cb->nlh, NLM_F_MULTI);
	return header ? skiff_genl_end(skb, header, put_qp(skb, reader, qp, &shot)) : -EMSGSIZE;
}

/* Each QP gets a read-side section of its own, so that a long list delays nobody. */
static int dump_device(struct sk_buff *skb, struct netlink_callback *cb,
		       struct skiff_device *device, long *next_qpn)
{
	/* Optional filters, whose types the policy has checked. */
	const struct nlattr *index = nlmsg_find_attr(cb->nlh, GENL_HDRLEN, SKIFF_ATTR_DEVICE_INDEX);
	const struct nlattr *only = nlmsg_find_attr(cb->nlh, GENL_HDRLEN, SKIFF_ATTR_QPN);
	unsigned long qpn = only ? nla_get_u32(only) : *next_qpn;
	unsigned long last = only ? qpn : SKIFF_QPN_MASK;
	struct net *net = sock_net(cb->skb->sk);
	struct reader reader = {
		.net_cookie = net->net_cookie,
		.user_ns = sk_user_ns(NETLINK_CB(cb->skb).sk),
		.uid = NETLINK_CREDS(cb->skb)->uid,
		.host_admin = netlink_capable(cb->skb, CAP_NET_ADMIN),
		.net_admin = netlink_net_capable(cb->skb, CAP_NET_ADMIN),
		.has_netdev = net_eq(dev_net(device->nic.netdev), net),
	};
	struct skiff_link *link;
	int err = 0;

	if (index && nla_get_u32(index) != device->ib.index)
		return 0;
	for (; !err && qpn <= last; qpn++) {
		skiff_read_lock();
		link = skiff_table_find_next(&device->nic.links, &qpn);
		if (link && qpn <= last)
			err = dump_qp(skb, cb, &reader, skiff_qp_of(&link->transport));
		skiff_read_unlock();
		*next_qpn = qpn;
		cond_resched();
	}
	return err;
}

static int dump(struct sk_buff *skb, struct netlink_callback *cb)
{
	return skiff_genl_dump_devices(skb, cb, dump_device);
}

void skiff_genl_add_qp_command(void)
{
	skiff_genl_add(SKIFF_CMD_QP_GET, policy, ARRAY_SIZE(policy), NULL, dump);
}
