// SPDX-License-Identifier: GPL-2.0 OR BSD-2-Clause
/* Creating and destroying queue pairs, and a kernel client's posts to them. */

#include "ext/counter/counter.h"
#include "ext/fault/fault.h"
#include "ext/tag/tag.h"
#include "ext/xrc/xrc.h"
#include "verbs/verbs.h"

#define FIRST_ORDINARY_QPN 16

/* Sets the service, and the source of receives unless that is to be a queue of the QP's own. */
static int choose_service(struct skiff_qp *qp, struct ib_qp_init_attr *init,
			  struct skiff_transport_config *config)
{
	enum ib_qp_type type = init->qp_type;

	if (skiff_has(XRC) && (type == IB_QPT_XRC_INI || type == IB_QPT_XRC_TGT))
		return skiff_xrc_prepare_qp(qp, init, config);
	if (type == IB_QPT_RC || type == IB_QPT_UC)
		config->service = type == IB_QPT_RC ? SKIFF_RC : SKIFF_UC;
	else if (type == IB_QPT_UD || (type == IB_QPT_GSI && !qp->context))
		config->service = SKIFF_UD;
	else
		return skiff_refuse(qp->ib.device, -EOPNOTSUPP, "there are no QPs of type %d",
				    type);
	if (!init->send_cq || !init->recv_cq)
		return skiff_refuse(qp->ib.device, -EINVAL, "a QP lacks a CQ");
	if (!init->srq)
		return 0;

	config->source = &skiff_srq_source;
	config->recv_pd = init->srq->pd;
	config->recv_sge = to_skiff_srq(init->srq)->rq.max_sge;
	if (skiff_has(TAG) && to_skiff_srq(init->srq)->tags)
		return skiff_tags_prepare_qp(qp, init, config);
	return 0;
}

static int check_caps(const struct ib_qp *qp, const struct ib_qp_init_attr *init)
{
	const struct ib_qp_cap *cap = &init->cap;

	if (init->create_flags || init->rwq_ind_tbl)
		return skiff_refuse(qp->device, -EOPNOTSUPP, "a QP takes no flags or RSS table");
	if (cap->max_send_wr > SKIFF_MAX_WR || cap->max_send_sge > SKIFF_MAX_SGE ||
	    cap->max_inline_data > SKIFF_MAX_INLINE)
		return skiff_refuse(qp->device, -EINVAL, "a QP's send queue is too large");
	if (!init->srq && (cap->max_recv_wr > SKIFF_MAX_WR || cap->max_recv_sge > SKIFF_MAX_SGE))
		return skiff_refuse(qp->device, -EINVAL, "a QP's receive queue is too large");
	return 0;
}

/* Gives the QP its number, its queues and its link. */
static int set_up(struct skiff_qp *qp, struct ib_qp_init_attr *init,
		  struct skiff_transport_config *config, struct skiff_create_qp_resp *response)
{
	struct skiff_device *device = skiff_qp_device(qp);
	struct skiff_table *links = &device->nic.links;
	int qpn, err;

	if (init->qp_type == IB_QPT_GSI)
		qpn = skiff_table_reserve(links, SKIFF_GSI_QPN, SKIFF_GSI_QPN);
	else
		qpn = skiff_table_reserve_next(links, FIRST_ORDINARY_QPN, SKIFF_MULTICAST_QPN - 1);
	if (qpn < 0)
		return qpn;
	qp->ib.qp_num = qpn;

	config->pkey = qp->account->quota ? qp->account->quota->pkey : SKIFF_DEFAULT_PKEY;
	config->pd_ctx = (struct skiff_pd_ctx){ &device->keys, qp->ib.pd, qpn };
	config->stats = device->nic.stats;
	config->ooo_bytes = &device->nic.ooo_bytes;
	skiff_qp_shape_queues(qp, init, config);
	err = skiff_link_init(&qp->link, &device->nic, config);
	return err ?: skiff_qp_create_rings(qp, response);
}

/* From here on packets and kicks can find it. */
static int publish(struct skiff_qp *qp)
{
	int err = skiff_table_publish(&qp->link.nic->links, qp->ib.qp_num, &qp->link);

	if (err || !qp->context)
		return err;
	return skiff_table_publish(&qp->context->qps, skiff_doorbell_slot(qp->doorbell), qp);
}

/*
 * Destroys a QP in stages: first nothing can find it, then nothing runs it, and only then is it
 * emptied and freed. It also undoes a creation that has failed at any point after the charge.
 */
static void free_qp(struct skiff_qp *qp)
{
	struct skiff_device *device = skiff_qp_device(qp);

	if (qp->ib.qp_num)
		skiff_table_release(&device->nic.links, qp->ib.qp_num);
	if (qp->doorbell != SKIFF_DOORBELLS)
		skiff_table_release(&qp->context->qps, skiff_doorbell_slot(qp->doorbell));
	if (skiff_has(COUNTER))
		skiff_qp_cancel_triggers(qp);
	skiff_qp_stop(qp);
	/* Without its rings it has never been run. */
	if (skiff_ring_is_placed(&qp->sq.ring))
		skiff_qp_discard(qp);

	if (skiff_has(COUNTER))
		skiff_cntrs_detach(qp);
	if (skiff_has(FAULT) && qp->ib.qp_num && !hlist_empty(&device->fault_rules))
		skiff_faults_clear(device, qp->ib.qp_num);
	skiff_link_free(&qp->link);
	skiff_shared_free(qp->context, &qp->memory);
	skiff_uncharge(qp->account, SKIFF_KIND_QP);
	kfree(qp->sq.internal);
}

static int create_qp(struct ib_qp *ib, struct ib_qp_init_attr *init, struct ib_udata *udata)
{
	struct skiff_transport_config config = { .recv_pd = ib->pd };
	struct skiff_create_qp_resp response = {};
	struct skiff_qp *qp = to_skiff_qp(ib);
	struct skiff_create_qp command = {};
	int err;

	qp->context = skiff_context_of(udata);
	qp->account = skiff_account_of(ib->device, qp->context);
	err = choose_service(qp, init, &config) ?: check_caps(ib, init);
	err = err ?: skiff_read_udata(udata, &command, sizeof(command), sizeof(response));
	err = err ?: skiff_charge(qp->account, SKIFF_KIND_QP);
	if (err) {
		/* A QP that matches tags has been given its internal queue already. */
		kfree(qp->sq.internal);
		return err;
	}

	qp->sq.queue_id = command.send_queue_id;
	qp->rq.queue_id = command.recv_queue_id;
	qp->doorbell = SKIFF_DOORBELLS; /* none yet */
	spin_lock_init(&qp->post_lock);
	skiff_qp_start(qp);
	err = set_up(qp, init, &config, &response);
	if (!err && udata) {
		err = skiff_doorbell_reserve(qp);
		response.doorbell = qp->doorbell;
		err = err ?: ib_copy_to_udata(udata, &response, sizeof(response));
	}
	err = err ?: publish(qp);
	if (err)
		free_qp(qp);
	else if (init->send_cq)
		skiff_qp_get_caps(qp, &init->cap);
	return err;
}

static int destroy_qp(struct ib_qp *ib, struct ib_udata *udata)
{
	/* What was posted takes effect first, even if the process has put off its kick. */
	skiff_read_lock();
	skiff_qp_run(to_skiff_qp(ib));
	skiff_read_unlock();
	free_qp(to_skiff_qp(ib));
	return 0;
}

static int post_send(struct ib_qp *ib, const struct ib_send_wr *wr, const struct ib_send_wr **bad)
{
	int err = skiff_client_post_send(to_skiff_qp(ib), wr, bad);

	skiff_qp_post_done(to_skiff_qp(ib));
	return err;
}

static int post_recv(struct ib_qp *ib, const struct ib_recv_wr *wr, const struct ib_recv_wr **bad)
{
	struct skiff_qp *qp = to_skiff_qp(ib);
	int err;

	if (!skiff_qp_has_rq(qp) || skiff_qp_state(qp) == IB_QPS_RESET) {
		*bad = wr;
		return -EINVAL;
	}
	err = skiff_client_post_recv(&qp->rq, &qp->post_lock, wr, bad);
	if (skiff_client_must_kick(&qp->rq))
		skiff_qp_post_done(qp);
	return err;
}

const struct ib_device_ops skiff_qp_ops = {
	.create_qp = create_qp,
	.destroy_qp = destroy_qp,
	.modify_qp = skiff_modify_qp,
	.post_recv = post_recv,
	.post_send = post_send,
	.query_qp = skiff_query_qp,

	INIT_RDMA_OBJ_SIZE(ib_qp, skiff_qp, ib),
};
