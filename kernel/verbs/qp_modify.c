// SPDX-License-Identifier: GPL-2.0 OR BSD-2-Clause
/* A queue pair's states and attributes. */

#include "ext/counter/counter.h"
#include "ext/odp/odp.h"
#include "verbs/verbs.h"

#define MAX_TIMER_CODE 31
#define MAX_RETRY 7

/*
 * One modification of a QP, private to its caller. It carries what must be allocated before the
 * QP's locks are taken, and what can be freed only after they are dropped.
 */
struct change {
	const struct ib_qp_attr *attr;
	int mask;
	struct skiff_path path;
	struct skiff_resp_resource *resources; /* NULL again once the QP has taken them */
	struct skiff_peer *peer; /* the new peer, and after the change the old one */

	/* After a reset. */
	struct skiff_resp_resource *old_resources;
	struct list_head dropped; /* internal WQEs */
	bool was_reset;
};

#define refuse(qp, err, format, ...) \
	skiff_refuse((qp)->ib.device, err, "QP %u: " format, (qp)->ib.qp_num, ##__VA_ARGS__)

/* Returns the name of the first attribute in @mask whose value is out of range, or NULL. */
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
	u8 mtu_shift = change->mask & IB_QP_PATH_MTU ?
			       SKIFF_MTU_SHIFT_BASE + change->attr->path_mtu :
			       skiff_mtu_shift(&qp->link.transport);
	struct skiff_peer *peer = NULL;

	if (skiff_service(&qp->link.transport) != SKIFF_UD && (change->mask & IB_QP_AV))
		peer = skiff_peer_get(&qp->link, &change->path, mtu_shift, qp->account->uid, NULL);
	else if (qp->ib.qp_type == IB_QPT_UD && (change->mask & IB_QP_SQ_PSN))
		peer = skiff_peer_get(&qp->link, NULL, 0, qp->account->uid, qp->context);
	if (!IS_ERR(peer))
		change->peer = peer;
	return PTR_ERR_OR_ZERO(peer);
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
		change->resources =
			skiff_alloc_resources(&qp->link.transport, attr->max_dest_rd_atomic);
		if (!change->resources)
			return -ENOMEM;
	}
	return prepare_peer(qp, change);
}

static int check_transition(const struct skiff_qp *qp, const struct change *change,
			    enum ib_qp_state from, enum ib_qp_state to)
{
	const struct skiff_transport *transport = &qp->link.transport;
	int mask = change->mask;

	if ((mask & IB_QP_CUR_STATE) && change->attr->cur_qp_state != from)
		return refuse(qp, -EINVAL, "cur_qp_state is not its state, %d", from);
	if (!ib_modify_qp_is_ok(from, to, qp->ib.qp_type, mask))
		return refuse(qp, -EINVAL, "it cannot go from state %d to %d with mask %#x", from,
			      to, mask);
	if (from == IB_QPS_SQD && to == IB_QPS_SQD && skiff_requester_draining(transport))
		return refuse(qp, -EBUSY, "it is still draining");
	if (change->resources &&
	    !skiff_transport_can_grow(transport, change->attr->max_dest_rd_atomic))
		return refuse(qp, -EINVAL, "max_dest_rd_atomic cannot grow any further");
	return 0;
}

/* Drops whatever was posted, without completions. Under both locks; finish() must follow. */
static void reset(struct skiff_qp *qp, struct change *change)
{
	if (qp->held_ack.deadline)
		skiff_ack_release(qp);
	skiff_link_disconnect(&qp->link);
	change->peer = skiff_link_swap_peer(&qp->link, change->peer);
	change->old_resources = skiff_transport_reset(&qp->link.transport);
	skiff_qp_empty_queues(qp, &change->dropped);
	if (skiff_has(ODP))
		skiff_odp_reset_qp(qp);
	change->was_reset = true;
}

static int apply(struct skiff_qp *qp, struct change *change)
{
	struct skiff_transport *transport = &qp->link.transport;
	enum ib_qp_state from = skiff_state(transport);
	enum ib_qp_state to = change->mask & IB_QP_STATE ? change->attr->qp_state : from;
	int err = check_transition(qp, change, from, to);

	if (err)
		return err;
	if (from == IB_QPS_SQE && to == IB_QPS_RTS) {
		struct skiff_run *run = &this_cpu_ptr(skiff_cpus)->run;

		/* The requests that were fetched have PSNs from before the error. */
		run->request_budget = INT_MAX;
		skiff_requester_flush(transport, run);
		skiff_sq_complete(qp);
		/* Their completions may have overrun the CQ. */
		if (skiff_state(transport) != from)
			return -EINVAL;
	}

	if (to == IB_QPS_RESET)
		reset(qp, change);
	else if (change->peer)
		change->peer = skiff_link_swap_peer(&qp->link, change->peer);
	skiff_transport_modify(transport, change->attr, change->mask, &change->resources);
	if (change->mask & IB_QP_AV) {
		skiff_link_set_path(&qp->link, &change->path);
		qp->sgid_index = rdma_ah_read_grh(&change->attr->ah_attr)->sgid_index;
	}
	skiff_sq_publish_flags(qp);
	skiff_rq_publish_flags(qp);
	return 0;
}

/* Frees what the change has left over, whether it has succeeded or not. It may sleep. */
static void finish(struct skiff_qp *qp, struct change *change)
{
	skiff_peer_put(change->peer);
	kvfree(change->resources);
	kvfree(change->old_resources);
	skiff_internal_release(qp, &change->dropped);
	if (change->was_reset)
		skiff_client_purge(qp);
}

int skiff_modify_qp(struct ib_qp *ib, struct ib_qp_attr *attr, int mask, struct ib_udata *udata)
{
	struct change change = { attr, mask, .dropped = LIST_HEAD_INIT(change.dropped) };
	struct skiff_qp *qp = to_skiff_qp(ib);
	int err = skiff_check_udata(udata, 0) ?: prepare(qp, &change);

	/* Triggers are cancelled before a reset, so that none fires into the emptied QP. */
	if (skiff_has(COUNTER) && !err && (mask & IB_QP_STATE) && attr->qp_state == IB_QPS_RESET &&
	    ib_modify_qp_is_ok(IB_QPS_RESET, IB_QPS_RESET, ib->qp_type, mask))
		skiff_qp_cancel_triggers(qp);
	if (!err) {
		skiff_read_lock();
		/* What was posted before the change is served before it. */
		skiff_qp_run(qp);
		skiff_link_lock(&qp->link);
		err = apply(qp, &change);
		skiff_link_unlock(&qp->link);
		skiff_qp_run(qp);
		skiff_read_unlock();
	}
	finish(qp, &change);
	return err;
}

/* Drops all that a QP which has been stopped still holds, as a reset would. */
void skiff_qp_discard(struct skiff_qp *qp)
{
	struct change change = { .dropped = LIST_HEAD_INIT(change.dropped) };

	skiff_read_lock();
	skiff_link_lock(&qp->link);
	reset(qp, &change);
	skiff_link_unlock(&qp->link);
	skiff_run_deferred(SKIFF_RUN_BUDGET, false);
	skiff_read_unlock();
	finish(qp, &change);
}

int skiff_query_qp(struct ib_qp *ib, struct ib_qp_attr *attr, int mask,
		   struct ib_qp_init_attr *init)
{
	struct skiff_qp *qp = to_skiff_qp(ib);

	skiff_link_lock(&qp->link);
	skiff_transport_query(&qp->link.transport, attr);
	if (skiff_service(&qp->link.transport) != SKIFF_UD && attr->qp_state >= IB_QPS_RTR)
		skiff_path_to_attr(&qp->link.path, qp->sgid_index, &attr->ah_attr);
	skiff_link_unlock(&qp->link);
	attr->port_num = SKIFF_PORT;
	skiff_qp_get_caps(qp, &attr->cap);

	*init = (struct ib_qp_init_attr){
		.qp_context = ib->qp_context,
		.send_cq = ib->send_cq,
		.recv_cq = ib->recv_cq,
		.srq = ib->srq,
		.cap = attr->cap,
		.sq_sig_type = qp->sq.implied_flags ? IB_SIGNAL_ALL_WR : IB_SIGNAL_REQ_WR,
		.qp_type = ib->qp_type,
		.port_num = SKIFF_PORT,
	};
	return 0;
}
