// SPDX-License-Identifier: GPL-2.0 OR BSD-2-Clause
/* SKIFF_CMD_QP_GET: what each QP is doing and why it failed, and who may know. */

#include <net/sock.h>

#include "verbs/netlink_qp.h"
#include "verbs/settings.h"
#include "verbs/verbs.h"

/* Where a dump goes on. It holds nothing else between reads. */
enum {
	NEXT_DEVICE,
	NEXT_QPN,
};

struct reader {
	u64 net_cookie;
	struct user_namespace *user_ns;
	kuid_t uid;
	bool host_admin;
	bool net_admin; /* over its own namespace */
	bool has_netdev; /* of the device that is being read */
};

/* One moment of a QP. */
struct snapshot {
	u32 qpn;
	u32 peer_qpn;
	u32 path_mtu;
	u32 send_psn;
	u32 acked_psn;
	u32 recv_psn;
	u32 outstanding;
	pid_t pid;
	kuid_t uid;
	u8 type;
	u8 state;
	u8 carrier;
	bool connected;
	bool kernel_client;
	bool confide; /* the reader may know what it would take to forge the QP's traffic */
	struct skiff_path path;
	struct skiff_history history;
};

const struct nla_policy skiff_qp_policy[SKIFF_ATTR_MAX + 1] = {
	[SKIFF_ATTR_DEVICE_INDEX] = { .type = NLA_U32 },
	[SKIFF_ATTR_QPN] = { .type = NLA_U32 },
};

/* The QP's own route is only refreshed when it sends. */
static enum skiff_carrier carrier_of(const struct skiff_nic *nic, const struct skiff_path *path)
{
	struct skiff_route route = {};

	skiff_route_resolve(&route, nic, path);
	if (!route.local)
		return SKIFF_CARRIER_NONE;
	return route.peer ? SKIFF_CARRIER_DIRECT : SKIFF_CARRIER_WIRE;
}

static void copy_state(struct skiff_qp *qp, struct snapshot *shot)
{
	const struct skiff_transport *transport = &qp->transport;
	const struct skiff_requester *requester = &transport->requester;

	skiff_qp_lock_both(qp);
	*shot = (struct snapshot){
		.qpn = transport->scope.qpn,
		.peer_qpn = transport->dest_qpn,
		.path_mtu = 1U << transport->mtu_shift,
		.send_psn = requester->high_psn & SKIFF_PSN_MASK,
		.acked_psn = requester->acked_psn & SKIFF_PSN_MASK,
		.recv_psn = transport->responder.psn & SKIFF_PSN_MASK,
		.outstanding = requester->tail - requester->head,
		.type = qp->ib.qp_type,
		.state = transport->state,
		.connected = transport->service != SKIFF_UD && transport->state >= IB_QPS_RTR &&
			     qp->path.net_cookie,
		.kernel_client = skiff_qp_has_kernel_client(qp),
		.path = qp->path,
		.history = transport->recovery->history,
	};
	skiff_qp_unlock_both(qp);
}

/*
 * In a hold. Returns whether the reader may see the QP. Namespaces that share a device see a QP
 * only if it was made there, or sends from there.
 */
static bool take_snapshot(const struct reader *reader, struct skiff_qp *qp, struct snapshot *shot)
{
	const struct skiff_xrcd *xrcd = qp->ib.xrcd ? to_skiff_xrcd(qp->ib.xrcd) : NULL;
	const struct skiff_context *context = qp->context;
	bool made_here = context ? context->net_cookie == reader->net_cookie : reader->has_netdev;

	if (xrcd)
		made_here = xrcd->net_cookie == reader->net_cookie;
	copy_state(qp, shot);
	if (!reader->host_admin && !made_here &&
	    !(shot->connected && shot->path.net_cookie == reader->net_cookie))
		return false;

	if (shot->connected)
		shot->carrier = carrier_of(&skiff_qp_device(qp)->nic, &shot->path);
	/* The core counts the task until the QP is destroyed. */
	if (qp->ib.res.task)
		shot->pid = task_tgid_vnr(qp->ib.res.task);
	shot->confide = reader->host_admin;
	if (context || xrcd) {
		shot->uid = context ? context->uid : xrcd->uid;
		shot->confide |= made_here && (reader->net_admin || uid_eq(shot->uid, reader->uid));
	}
	return true;
}

static int put_operands(struct sk_buff *skb, const struct snapshot *shot,
			const struct skiff_failure *failure)
{
	if (failure->cause == SKIFF_CAUSE_RECV_TOO_SHORT || failure->cause == SKIFF_CAUSE_ROUTE_MTU)
		return nla_put_u32(skb, SKIFF_FAILURE_ATTR_ROOM, failure->addr);
	if (!shot->confide || (!failure->key && !failure->addr && !failure->access &&
			       !skiff_cause_is_key(failure->cause)))
		return 0;
	if (nla_put_u32(skb, SKIFF_FAILURE_ATTR_KEY, failure->key))
		return -EMSGSIZE;
	/* A kernel client's addresses are the kernel's. */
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

static int put_history(struct sk_buff *skb, const struct snapshot *shot)
{
	const struct skiff_history *history = &shot->history;
	const struct skiff_failure fatal = { .cause = history->fatal };

	if (nla_put_u32(skb, SKIFF_QP_ATTR_RESENDS, history->resends) ||
	    nla_put_u32(skb, SKIFF_QP_ATTR_TIMEOUTS, history->timeouts) ||
	    nla_put_u32(skb, SKIFF_QP_ATTR_RNR_WAITS, history->rnr_waits) ||
	    put_failure(skb, shot, SKIFF_QP_ATTR_REQUESTER_FAILURE, &history->requester) ||
	    put_failure(skb, shot, SKIFF_QP_ATTR_RESPONDER_FAILURE, &history->responder))
		return -EMSGSIZE;
	return put_failure(skb, shot, SKIFF_QP_ATTR_QUEUE_FAILURE, &fatal);
}

static int put_owner(struct sk_buff *skb, const struct reader *reader, const struct snapshot *shot)
{
	if (shot->pid && nla_put_u32(skb, SKIFF_QP_ATTR_PID, shot->pid))
		return -EMSGSIZE;
	if (shot->kernel_client)
		return nla_put_flag(skb, SKIFF_QP_ATTR_KERNEL);
	return nla_put_u32(skb, SKIFF_QP_ATTR_UID, from_kuid_munged(reader->user_ns, shot->uid));
}

static int put_connection(struct sk_buff *skb, const struct snapshot *shot)
{
	if (!shot->connected)
		return 0;
	if (nla_put_u32(skb, SKIFF_QP_ATTR_CARRIER, shot->carrier) ||
	    nla_put_u32(skb, SKIFF_QP_ATTR_PATH_MTU, shot->path_mtu) ||
	    nla_put_u32(skb, SKIFF_QP_ATTR_PEER_QPN, shot->peer_qpn))
		return -EMSGSIZE;
	if (!shot->confide)
		return 0;
	if (nla_put_in6_addr(skb, SKIFF_QP_ATTR_GID, &shot->path.source) ||
	    nla_put_in6_addr(skb, SKIFF_QP_ATTR_PEER_GID, &shot->path.destination) ||
	    nla_put_u32(skb, SKIFF_QP_ATTR_SEND_PSN, shot->send_psn) ||
	    nla_put_u32(skb, SKIFF_QP_ATTR_ACKED_PSN, shot->acked_psn))
		return -EMSGSIZE;
	return nla_put_u32(skb, SKIFF_QP_ATTR_RECV_PSN, shot->recv_psn);
}

static int put_qp(struct sk_buff *skb, const struct reader *reader, const struct snapshot *shot)
{
	struct nlattr *nest;

	if (nla_put_u32(skb, SKIFF_ATTR_QPN, shot->qpn))
		return -EMSGSIZE;
	nest = nla_nest_start(skb, SKIFF_ATTR_QP);
	if (!nest || nla_put_u32(skb, SKIFF_QP_ATTR_TYPE, shot->type) ||
	    nla_put_u32(skb, SKIFF_QP_ATTR_STATE, shot->state) ||
	    nla_put_u32(skb, SKIFF_QP_ATTR_OUTSTANDING, shot->outstanding) ||
	    put_owner(skb, reader, shot) || put_connection(skb, shot) || put_history(skb, shot))
		return -EMSGSIZE;
	nla_nest_end(skb, nest);
	return 0;
}

static int put_reply(struct sk_buff *skb, struct netlink_callback *cb, const struct reader *reader,
		     struct skiff_device *device, const struct snapshot *shot)
{
	void *header = skiff_genl_begin(skb, cb->skb, cb->nlh, NLM_F_MULTI);

	if (!header)
		return -EMSGSIZE;
	return skiff_genl_end(skb, header,
			      skiff_genl_put_device(skb, device) ?: put_qp(skb, reader, shot));
}

/* The policy has checked the filters. */
static void apply_filter(const struct netlink_callback *cb, int type, unsigned long *first,
			 unsigned long *last)
{
	const struct nlattr *filter = nlmsg_find_attr(cb->nlh, GENL_HDRLEN, type);

	if (!filter)
		return;
	*first = max_t(unsigned long, *first, nla_get_u32(filter));
	*last = min_t(unsigned long, *last, nla_get_u32(filter));
}

/* Each QP gets a hold of its own, so that a long list delays nobody. */
static int dump_device(struct sk_buff *skb, struct netlink_callback *cb,
		       const struct reader *reader, struct skiff_device *device)
{
	unsigned long qpn = cb->args[NEXT_QPN], last = SKIFF_QPN_MASK;

	for (apply_filter(cb, SKIFF_ATTR_QPN, &qpn, &last); qpn <= last; qpn++) {
		struct snapshot shot;
		struct skiff_qp *qp;
		bool visible;

		skiff_hold_begin();
		qp = skiff_table_find_next(&device->qps, &qpn);
		visible = qp && qpn <= last && take_snapshot(reader, qp, &shot);
		skiff_hold_end();

		if (visible && put_reply(skb, cb, reader, device, &shot)) {
			cb->args[NEXT_QPN] = qpn;
			return -EMSGSIZE;
		}
		cond_resched();
	}
	return 0;
}

static bool has_netdev(const struct net *net, struct skiff_device *device)
{
	struct net_device *netdev = skiff_device_get_netdev(device);
	bool here = netdev && net_eq(dev_net(netdev), net);

	dev_put(netdev);
	return here;
}

int skiff_qp_dump(struct sk_buff *skb, struct netlink_callback *cb)
{
	unsigned long index = cb->args[NEXT_DEVICE], last = U32_MAX;
	struct net *net = sock_net(cb->skb->sk);
	struct reader reader = {
		.net_cookie = net->net_cookie,
		.user_ns = sk_user_ns(NETLINK_CB(cb->skb).sk),
		.uid = NETLINK_CREDS(cb->skb)->uid,
		.host_admin = netlink_capable(cb->skb, CAP_NET_ADMIN),
		.net_admin = netlink_net_capable(cb->skb, CAP_NET_ADMIN),
	};
	struct skiff_device *device;
	int err = 0;

	apply_filter(cb, SKIFF_ATTR_DEVICE_INDEX, &index, &last);
	for (; !err && (device = skiff_genl_get_next_device(net, &index)); index++) {
		/* The device that the last read stopped in may have gone since. */
		if (index != cb->args[NEXT_DEVICE])
			cb->args[NEXT_QPN] = 0;
		reader.has_netdev = has_netdev(net, device);
		if (index <= last)
			err = dump_device(skb, cb, &reader, device);
		ib_device_put(&device->ib);
		cb->args[NEXT_DEVICE] = err ? index : index + 1;
		if (!err)
			cb->args[NEXT_QPN] = 0;
	}
	return skiff_genl_dump_result(skb, err);
}
