// SPDX-License-Identifier: GPL-2.0 OR BSD-2-Clause
/* A queue pair's states and attributes. */

#include <net/inet_ecn.h>

#include "engine/cntr.h"
#include "engine/peer.h"
#include "verbs/verbs.h"

#define MAX_TIMER_CODE 31
#define MAX_RETRY 7
#define MTU_SHIFT_BASE 7 /* IB_MTU_256 is 1 */

/* What a change needs that cannot be had under the QP's locks. Nobody shares it. */
struct change {
	const struct ib_qp_attr *attr;
	int mask;
	struct skiff_path path;
	u32 reply_count;
	bool with_results;
	struct skiff_reply *replies; /* until the QP takes them */
	struct skiff_peer *peer; /* likewise, and then the one that the QP had */
	struct skiff_reply *old_replies; /* this and the next are to be freed */
	struct list_head dropped;
};

#define refuse(qp, err, format, ...) \
	skiff_refuse((qp)->ib.device, err, "QP %u: " format, (qp)->ib.qp_num, ##__VA_ARGS__)

/* Returns the name of an attribute that is, or NULL. */
static const char *out_of_range(const struct ib_qp_attr *attr, int mask)
{
	if ((mask & IB_QP_STATE) && (unsigned int)attr->qp_state > IB_QPS_ERR)
		return "qp_state";
	if ((mask & IB_QP_PORT) && attr->port_num != SKIFF_PORT)
		return "port_num";
	if ((mask & IB_QP_PKEY_INDEX) && attr->pkey_index)
		return "pkey_index";
	if ((mask & IB_QP_PATH_MTU) && ib_mtu_enum_to_int(attr->path_mtu) < 0)
		return "path_mtu";
	if ((mask & IB_QP_DEST_QPN) && attr->dest_qp_num > SKIFF_QPN_MASK)
		return "dest_qp_num";
	if ((mask & IB_QP_TIMEOUT) && attr->timeout > MAX_TIMER_CODE)
		return "timeout";
	if ((mask & IB_QP_MIN_RNR_TIMER) && attr->min_rnr_timer > MAX_TIMER_CODE)
		return "min_rnr_timer";
	if ((mask & IB_QP_RETRY_CNT) && attr->retry_cnt > MAX_RETRY)
		return "retry_cnt";
	if ((mask & IB_QP_RNR_RETRY) && attr->rnr_retry > MAX_RETRY)
		return "rnr_retry";
	if ((mask & IB_QP_MAX_QP_RD_ATOMIC) && attr->max_rd_atomic > SKIFF_MAX_RD_ATOMIC)
		return "max_rd_atomic";
	if ((mask & IB_QP_MAX_DEST_RD_ATOMIC) && attr->max_dest_rd_atomic > SKIFF_MAX_RD_ATOMIC)
		return "max_dest_rd_atomic";
	return NULL;
}

/* A UD QP gets its peer when it becomes ready to send, and any other with its path. */
static int prepare_peer(const struct skiff_qp *qp, struct change *change)
{
	u8 mtu_shift = change->mask & IB_QP_PATH_MTU ? MTU_SHIFT_BASE + change->attr->path_mtu :
						       READ_ONCE(qp->transport.mtu_shift);
	struct skiff_peer *peer = NULL;

	if (qp->transport.service != SKIFF_UD && (change->mask & IB_QP_AV))
		peer = skiff_peer_get(qp, &change->path, mtu_shift);
	else if (qp->ib.qp_type == IB_QPT_UD && (change->mask & IB_QP_SQ_PSN))
		peer = skiff_peer_get(qp, NULL, 0);
	if (IS_ERR(peer))
		return PTR_ERR(peer);
	change->peer = peer;
	return 0;
}

static int prepare(const struct skiff_qp *qp, struct change *change)
{
	const struct ib_qp_attr *attr = change->attr;
	int mask = change->mask;
	const char *wrong = out_of_range(attr, mask);

	if (mask & (~IB_QP_ATTR_STANDARD_BITS | IB_QP_ALT_PATH))
		return refuse(qp, -EOPNOTSUPP, "mask %#x has an unsupported attribute", mask);
	if (wrong)
		return refuse(qp, -EINVAL, "%s is out of range", wrong);
	if (mask & IB_QP_AV) {
		int err = skiff_path_from_attr(&change->path, &attr->ah_attr);

		if (err)
			return err;
		if (skiff_gid_is_multicast(&change->path.destination))
			return refuse(qp, -EINVAL, "its peer cannot be a multicast group");
	}
	if (mask & IB_QP_MAX_DEST_RD_ATOMIC) {
		const struct skiff_extras *extras = READ_ONCE(qp->transport.extras);

		change->with_results = extras && extras->typed_atomics;
		change->reply_count = roundup_pow_of_two(max_t(u8, attr->max_dest_rd_atomic, 1));
		change->replies =
			skiff_alloc_private(change->reply_count *
					    (sizeof(*change->replies) +
					     change->with_results * SKIFF_ATOMIC_MAX_BYTES));
		if (!change->replies)
			return -ENOMEM;
	}
	return prepare_peer(qp, change);
}

static int check_transition(const struct skiff_qp *qp, const struct change *change,
			    enum ib_qp_state from, enum ib_qp_state to)
{
	const struct skiff_transport *transport = &qp->transport;
	int mask = change->mask;

	if ((mask & IB_QP_CUR_STATE) && change->attr->cur_qp_state != from)
		return refuse(qp, -EINVAL, "cur_qp_state is not its state, %d", from);
	if (!ib_modify_qp_is_ok(from, to, qp->ib.qp_type, mask))
		return refuse(qp, -EINVAL, "it cannot go from state %d to %d with mask %#x", from,
			      to, mask);
	if (from == IB_QPS_SQD && to == IB_QPS_SQD && skiff_requester_draining(transport))
		return refuse(qp, -EBUSY, "it is still draining");
	/* The replies that are kept cannot move, so their number cannot grow. */
	if (transport->responder.replies &&
	    change->reply_count > transport->responder.reply_mask + 1U)
		return refuse(qp, -EINVAL, "max_dest_rd_atomic cannot grow any further");
	return 0;
}

static void set_path(struct skiff_qp *qp, const struct change *change)
{
	const struct rdma_ah_attr *attr = &change->attr->ah_attr;
	u16 port =
		rdma_get_udp_sport(change->path.flow_label, qp->ib.qp_num, qp->transport.dest_qpn);

	qp->path = change->path;
	/* Only a reliable QP slows down when it is told to. */
	if (skiff_is_reliable(&qp->transport) && READ_ONCE(skiff_qp_device(qp)->nic.ecn) &&
	    INET_ECN_is_not_ect(qp->path.traffic_class))
		qp->path.ecn = INET_ECN_ECT_0;
	qp->sgid_index = rdma_ah_read_grh(attr)->sgid_index;
	skiff_route_forget(&qp->request_route);
	skiff_route_forget(&qp->reply_route);
	qp->request_route.source_port = htons(port);
	qp->reply_route.source_port = htons(port);
}

static void set_attributes(struct skiff_qp *qp, struct change *change)
{
	struct skiff_transport *transport = &qp->transport;
	struct skiff_requester *requester = &transport->requester;
	struct skiff_responder *responder = &transport->responder;
	const struct ib_qp_attr *attr = change->attr;
	int mask = change->mask;

	if (mask & IB_QP_QKEY)
		transport->qkey = attr->qkey;
	if (mask & IB_QP_PATH_MTU)
		transport->mtu_shift = MTU_SHIFT_BASE + attr->path_mtu;
	if (mask & IB_QP_DEST_QPN)
		transport->dest_qpn = attr->dest_qp_num;
	if (mask & IB_QP_AV)
		set_path(qp, change);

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

	if (mask & IB_QP_RQ_PSN)
		responder->psn = attr->rq_psn;
	if (mask & IB_QP_ACCESS_FLAGS)
		responder->access = attr->qp_access_flags;
	if (mask & IB_QP_MIN_RNR_TIMER)
		responder->rnr_timer = attr->min_rnr_timer;
	if (mask & IB_QP_MAX_DEST_RD_ATOMIC)
		responder->max_rd_atomic = attr->max_dest_rd_atomic;
	if (change->replies && !responder->replies) {
		swap(responder->replies, change->replies);
		responder->reply_mask = change->reply_count - 1;
		responder->keeps_results = change->with_results;
	}
}

/* The client starts to count its polls afresh, once it has dropped the queue's completions. */
static u32 empty_ring(const struct skiff_ring *ring)
{
	u32 index = skiff_ring_client_index(ring);

	WRITE_ONCE(ring->header->unreported, index);
	return index;
}

/* Whatever was posted is dropped, without completions. */
static void reset(struct skiff_qp *qp, struct change *change)
{
	struct skiff_recv_queue *recv_queue = &qp->recv_queue;

	change->old_replies = qp->transport.responder.replies;
	skiff_requester_reset(&qp->transport, empty_ring(&qp->send_ring));
	skiff_qp_abandon_recv(qp);
	skiff_responder_reset(&qp->transport);
	if (skiff_qp_has_recv_queue(qp)) {
		recv_queue->next = empty_ring(&recv_queue->ring);
		WRITE_ONCE(recv_queue->ring.header->device_index, recv_queue->next);
	}
	if (qp->fed)
		skiff_feed_reset(qp, &change->dropped);
	qp->transport.recovery->history = (struct skiff_history){};
}

static int apply(struct skiff_qp *qp, struct change *change)
{
	struct skiff_transport *transport = &qp->transport;
	enum ib_qp_state from = transport->state;
	enum ib_qp_state to = change->mask & IB_QP_STATE ? change->attr->qp_state : from;
	int err = check_transition(qp, change, from, to);

	if (err)
		return err;
	if (from == IB_QPS_SQE && to == IB_QPS_RTS) {
		struct skiff_turn *turn = &this_cpu_ptr(skiff_cpus)->turn;

		/* The requests that were fetched have PSNs from before the error. */
		turn->request_budget = INT_MAX;
		skiff_requester_flush(transport, turn);
		if (transport->state != from)
			return -EINVAL;
	}
	if (change->peer || to == IB_QPS_RESET)
		change->peer = skiff_qp_swap_peer(qp, change->peer);
	if (to == IB_QPS_RESET)
		reset(qp, change);
	if (from != to)
		transport->requester.notify_drained = false;
	set_attributes(qp, change);
	WRITE_ONCE(transport->state, to);
	skiff_publish_send_flags(qp);
	skiff_publish_recv_flags(qp);
	return 0;
}

static int modify_qp(struct ib_qp *ib, struct ib_qp_attr *attr, int mask, struct ib_udata *udata)
{
	struct change change = { .attr = attr,
				 .mask = mask,
				 .dropped = LIST_HEAD_INIT(change.dropped) };
	struct skiff_qp *qp = to_skiff_qp(ib);
	int err = skiff_check_udata(udata, 0) ?: prepare(qp, &change);

	if (err) {
		kvfree(change.replies);
		return err;
	}

	/* First, so that none fires into the QP once it is empty. */
	if ((mask & IB_QP_STATE) && attr->qp_state == IB_QPS_RESET &&
	    ib_modify_qp_is_ok(IB_QPS_RESET, IB_QPS_RESET, ib->qp_type, mask))
		skiff_qp_cancel_triggers(qp);
	skiff_hold_begin();
	/* What was posted before the change is served before it. */
	skiff_qp_run(qp);
	skiff_qp_lock_both(qp);
	err = apply(qp, &change);
	skiff_qp_unlock_both(qp);
	skiff_qp_run(qp);
	skiff_hold_end();

	skiff_peer_put(change.peer);
	kvfree(change.replies);
	kvfree(change.old_replies);
	if (!err && (mask & IB_QP_STATE) && attr->qp_state == IB_QPS_RESET) {
		skiff_errands_free(qp->context, &change.dropped);
		skiff_cqs_purge(qp);
	}
	return err;
}

static int query_qp(struct ib_qp *ib, struct ib_qp_attr *attr, int mask,
		    struct ib_qp_init_attr *init)
{
	struct skiff_qp *qp = to_skiff_qp(ib);
	const struct skiff_transport *transport = &qp->transport;
	const struct skiff_requester *requester = &transport->requester;
	const struct skiff_responder *responder = &transport->responder;

	skiff_qp_lock_both(qp);
	*attr = (struct ib_qp_attr){
		.qp_state = transport->state,
		.cur_qp_state = transport->state,
		.path_mtu = transport->mtu_shift - MTU_SHIFT_BASE,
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
		.port_num = SKIFF_PORT,
		.timeout = requester->timeout,
		.retry_cnt = requester->retry_count,
		.rnr_retry = requester->rnr_retry,
	};
	if (transport->service != SKIFF_UD && transport->state >= IB_QPS_RTR)
		skiff_path_to_attr(&qp->path, qp->sgid_index, &attr->ah_attr);
	skiff_qp_unlock_both(qp);
	skiff_qp_get_caps(qp, &attr->cap);

	*init = (struct ib_qp_init_attr){
		.qp_context = ib->qp_context,
		.send_cq = ib->send_cq,
		.recv_cq = ib->recv_cq,
		.srq = ib->srq,
		.cap = attr->cap,
		.sq_sig_type = requester->signal_all ? IB_SIGNAL_ALL_WR : IB_SIGNAL_REQ_WR,
		.qp_type = ib->qp_type,
		.port_num = SKIFF_PORT,
	};
	return 0;
}

const struct ib_device_ops skiff_qp_modify_ops = {
	.modify_qp = modify_qp,
	.query_qp = query_qp,
};
