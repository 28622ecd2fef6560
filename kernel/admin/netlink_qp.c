// SPDX-License-Identifier: GPL-2.0 OR BSD-2-Clause
/* SKIFF_CMD_QP_GET: lists what each QP is doing and why it failed, to those who may know. */

#include "admin/netlink.h"
#include "queue/qp.h"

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
static bool take_snapshot(const struct skiff_reader *reader, struct skiff_qp *qp,
			  struct snapshot *shot)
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

	made_here = shot->kernel_client ? net_eq(dev_net(qp->link.nic->netdev), reader->net) :
					  qp->account->net_cookie == reader->net->net_cookie;
	shot->trusted = skiff_reader_is_trusted(reader, qp->account->net_cookie, qp->account->uid);
	return reader->host_admin || made_here ||
	       (shot->connected && shot->path.net_cookie == reader->net->net_cookie);
}

static int put_failure(struct sk_buff *skb, const struct snapshot *shot, int type,
		       const struct skiff_failure *failure)
{
	return skiff_genl_put_failure(skb, type, failure, shot->trusted, shot->kernel_client);
}

static int put_owner(struct sk_buff *skb, const struct skiff_reader *reader,
		     const struct skiff_qp *qp)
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

static int put_qp(struct sk_buff *skb, const struct skiff_reader *reader, struct skiff_qp *qp,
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
static int dump_qp(struct sk_buff *skb, struct netlink_callback *cb,
		   const struct skiff_reader *reader, struct skiff_qp *qp)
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
	struct skiff_reader reader = skiff_genl_reader(cb);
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
