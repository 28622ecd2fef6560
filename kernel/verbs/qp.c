// SPDX-License-Identifier: GPL-2.0 OR BSD-2-Clause
/* Creating and destroying queue pairs. */

#include "engine/cntr.h"
#include "engine/doorbell.h"
#include "verbs/verbs.h"

#define GSI_QPN 1
#define FIRST_ORDINARY_QPN 16
#define DATAGRAM_MTU_SHIFT 12
#define RING_ALIGN 64
#define RENDEZVOUS_DEPTH 16

void skiff_qp_get_caps(const struct skiff_qp *qp, struct ib_qp_cap *cap)
{
	cap->max_send_wr = skiff_ring_depth(&qp->send_ring);
	cap->max_send_sge = qp->transport.requester.max_sge;
	cap->max_inline_data = qp->transport.requester.max_inline;
	cap->max_recv_wr = skiff_qp_has_recv_queue(qp) ? skiff_ring_depth(&qp->recv_queue.ring) : 0;
	cap->max_recv_sge = qp->recv_queue.max_sge;
}

static const struct skiff_account *account_of(const struct skiff_qp *qp)
{
	return qp->ib.xrcd ? &to_skiff_xrcd(qp->ib.xrcd)->account : skiff_account_of(qp->context);
}

static bool is_xrc(const struct ib_qp *qp)
{
	return qp->qp_type == IB_QPT_XRC_INI || qp->qp_type == IB_QPT_XRC_TGT;
}

static int service_of(enum ib_qp_type type, bool kernel_client)
{
	switch (type) {
	case IB_QPT_RC:
		return SKIFF_RC;
	case IB_QPT_UC:
		return SKIFF_UC;
	case IB_QPT_UD:
		return SKIFF_UD;
	case IB_QPT_XRC_INI:
		return kernel_client ? -EOPNOTSUPP : SKIFF_XRC;
	case IB_QPT_XRC_TGT:
		return SKIFF_XRC;
	case IB_QPT_GSI:
		return kernel_client ? SKIFF_UD : -EOPNOTSUPP;
	default:
		return -EOPNOTSUPP;
	}
}

static bool matches_tags(const struct ib_qp *qp)
{
	return qp->srq && to_skiff_srq(qp->srq)->tags;
}

static int check_init_attr(const struct ib_qp *qp, const struct ib_qp_init_attr *init)
{
	const struct ib_qp_cap *cap = &init->cap;

	if (init->create_flags || init->rwq_ind_tbl)
		return skiff_refuse(qp->device, -EOPNOTSUPP, "a QP takes no flags or RSS table");
	if (is_xrc(qp) && init->srq)
		return skiff_refuse(qp->device, -EINVAL, "an XRC QP takes no SRQ");
	if (init->qp_type == IB_QPT_XRC_TGT)
		return init->xrcd ? 0 : -EINVAL;
	if (!init->send_cq || (!init->recv_cq && !is_xrc(qp)) || cap->max_send_wr > SKIFF_MAX_WR ||
	    cap->max_send_sge > SKIFF_MAX_SGE || cap->max_inline_data > SKIFF_MAX_INLINE)
		return skiff_refuse(qp->device, -EINVAL,
				    "a QP lacks a CQ, or its sends are too large");
	if (!init->srq && (cap->max_recv_wr > SKIFF_MAX_WR || cap->max_recv_sge > SKIFF_MAX_SGE))
		return skiff_refuse(qp->device, -EINVAL, "a QP's receive queue is too large");
	/* It reads into the tags' buffers. */
	if (matches_tags(qp) && (init->qp_type != IB_QPT_RC || qp->srq->pd != qp->pd))
		return skiff_refuse(qp->device, -EINVAL, "tags need an RC QP in the SRQ's PD");
	return 0;
}

/* What rounding an entry up to cache lines leaves over is granted too. */
static void shape_send_queue(struct skiff_qp *qp, const struct ib_qp_cap *cap)
{
	struct skiff_requester *requester = &qp->transport.requester;
	u32 data = max_t(u32, cap->max_inline_data, cap->max_send_sge * sizeof(struct skiff_sge));
	u32 depth = cap->max_send_wr;

	if (matches_tags(&qp->ib)) {
		static_assert(SKIFF_MAX_TAG_SGE * sizeof(struct skiff_sge) <=
			      SKIFF_MAX_RENDEZVOUS_HEADER);
		data = max_t(u32, data, SKIFF_MAX_RENDEZVOUS_HEADER);
		depth = max_t(u32, depth, RENDEZVOUS_DEPTH);
	}
	if (!qp->context)
		data = max_t(u32, data, sizeof(struct skiff_grant));
	skiff_ring_shape(&qp->send_ring, depth,
			 ALIGN(sizeof(struct skiff_send_wqe) + data, RING_ALIGN));
	data = qp->send_ring.stride - sizeof(struct skiff_send_wqe);

	requester->mask = qp->send_ring.mask;
	requester->stride = sizeof(struct skiff_request) + data;
	requester->max_inline = min_t(u32, data, SKIFF_MAX_INLINE);
	requester->max_sge = min_t(u32, data / sizeof(struct skiff_sge), SKIFF_MAX_SGE);
}

static int create_queues(struct skiff_qp *qp, const struct ib_qp_cap *cap,
			 struct skiff_create_qp_resp *response)
{
	struct skiff_requester *requester = &qp->transport.requester;
	u32 recv_sge = SKIFF_MAX_SGE;
	size_t send_bytes, recv_bytes = 0, queue_bytes;
	u64 mmap_offset;
	int err;

	shape_send_queue(qp, cap);
	send_bytes = skiff_ring_bytes(&qp->send_ring);
	if (qp->ib.srq) {
		recv_sge = to_skiff_srq(qp->ib.srq)->queue.max_sge;
		if (matches_tags(&qp->ib))
			recv_sge = max_t(u32, recv_sge, SKIFF_MAX_TAG_SGE);
	} else if (!is_xrc(&qp->ib)) {
		skiff_recv_queue_shape(&qp->recv_queue, cap->max_recv_wr, cap->max_recv_sge);
		recv_bytes = skiff_ring_bytes(&qp->recv_queue.ring);
		recv_sge = qp->recv_queue.max_sge;
	}

	/* The private copies: of every request, and of the one receive in use. */
	queue_bytes = (size_t)skiff_ring_depth(&qp->send_ring) * requester->stride;
	requester->queue = skiff_alloc_private(queue_bytes);
	qp->transport.responder.recv =
		skiff_alloc_private(struct_size(qp->transport.responder.recv, sge, recv_sge));
	qp->transport.recovery = skiff_alloc_private(sizeof(struct skiff_qp_recovery));
	if (!requester->queue || !qp->transport.responder.recv || !qp->transport.recovery)
		return -ENOMEM;

	err = skiff_memory_create(qp->context, &qp->memory, send_bytes + recv_bytes, &mmap_offset);
	if (err)
		return err;
	skiff_ring_place(&qp->send_ring, &qp->memory, 0, mmap_offset, &response->send);
	if (recv_bytes)
		skiff_ring_place(&qp->recv_queue.ring, &qp->memory, send_bytes, mmap_offset,
				 &response->recv);
	requester->released = &qp->send_ring.header->device_index;
	requester->unreported = &qp->send_ring.header->unreported;
	return 0;
}

static int reserve_number(struct skiff_qp *qp)
{
	struct skiff_table *qps = &skiff_qp_device(qp)->qps;
	int number;

	if (qp->ib.qp_type == IB_QPT_GSI)
		number = skiff_table_reserve(qps, GSI_QPN, GSI_QPN);
	else
		number = skiff_table_reserve_next(qps, FIRST_ORDINARY_QPN, SKIFF_MULTICAST_QPN - 1);
	if (number < 0)
		return number;
	qp->ib.qp_num = number;
	return 0;
}

static void init_transport(struct skiff_qp *qp, enum skiff_service service,
			   const struct ib_qp_init_attr *init)
{
	struct skiff_device *device = skiff_qp_device(qp);
	struct skiff_transport *transport = &qp->transport;

	transport->service = service;
	transport->mtu_shift = DATAGRAM_MTU_SHIFT;
	transport->pkey = skiff_job_pkey(account_of(qp) ? account_of(qp)->job : NULL);
	transport->counters = device->nic.counters;
	transport->scope = (struct skiff_scope){
		.keys = &device->keys,
		.pd = qp->ib.pd,
		.qpn = qp->ib.qp_num,
	};
	transport->responder.recv_scope = transport->scope;
	if (init->srq)
		transport->responder.recv_scope.pd = init->srq->pd;
	transport->requester.signal_all = init->sq_sig_type == IB_SIGNAL_ALL_WR;
	transport->requester.kernel_client = !qp->context;
}

static int add_extras(struct skiff_qp *qp)
{
	int err;

	/* Completions go by way of the extras, if they are not for the QP's own CQ. */
	if (qp->ib.xrcd)
		return skiff_qp_extend(qp, false);
	if (!matches_tags(&qp->ib))
		return 0;
	err = skiff_qp_extend(qp, true);
	if (!err)
		qp->transport.extras->matches_tags = true;
	return err;
}

static int publish(struct skiff_qp *qp)
{
	int err = skiff_table_publish(&skiff_qp_device(qp)->qps, qp->ib.qp_num, qp);

	if (err || !qp->context)
		return err;
	return skiff_table_publish(&qp->context->qps, skiff_doorbell_slot(qp->doorbell), qp);
}

/* This and the next take a QP in any state from skiff_qp_init() on. */
static void stop_qp(struct skiff_qp *qp)
{
	struct skiff_device *device = skiff_qp_device(qp);

	if (qp->ib.qp_num)
		skiff_table_release(&device->qps, qp->ib.qp_num);
	if (qp->doorbell != SKIFF_DOORBELLS)
		skiff_table_release(&qp->context->qps, skiff_doorbell_slot(qp->doorbell));
	skiff_qp_cancel_triggers(qp);
	skiff_qp_stop(qp);
	skiff_hold_begin();
	skiff_qp_abandon_recv(qp);
	skiff_hold_end();
}

static void free_qp(struct skiff_qp *qp)
{
	struct skiff_device *device = skiff_qp_device(qp);

	skiff_qp_free_extras(qp);
	skiff_faults_forget(qp);

	if (qp->transport.recovery)
		skiff_transport_drop_early(&qp->transport);
	kvfree(qp->transport.recovery);
	skiff_memory_destroy(qp->context, &qp->memory);
	kvfree(qp->transport.requester.queue);
	kvfree(qp->transport.responder.recv);
	kvfree(qp->transport.responder.replies);
	skiff_object_uncharge(device, account_of(qp), SKIFF_KIND_QP);
}

static int create_qp(struct ib_qp *ib, struct ib_qp_init_attr *init, struct ib_udata *udata)
{
	struct skiff_device *device = to_skiff_device(ib->device);
	int service = service_of(init->qp_type, !udata);
	struct skiff_create_qp_resp response = {};
	struct skiff_qp *qp = to_skiff_qp(ib);
	struct skiff_create_qp command = {};
	int err;

	if (service < 0)
		return skiff_refuse(ib->device, service, "there are no QPs of type %d",
				    init->qp_type);
	err = check_init_attr(ib, init) ?:
		      skiff_read_udata(udata, &command, sizeof(command), sizeof(response));
	qp->context = skiff_context_of(udata);
	qp->send_queue_id = command.send_queue_id;
	qp->recv_queue_id = command.recv_queue_id;
	/* The core sets it only afterwards. */
	if (init->qp_type == IB_QPT_XRC_TGT)
		ib->xrcd = init->xrcd;
	if (!err)
		err = skiff_object_charge(device, account_of(qp), SKIFF_KIND_QP);
	if (err)
		return err;

	skiff_qp_init(qp);
	qp->doorbell = SKIFF_DOORBELLS;
	if (ib->xrcd)
		init->cap = (struct ib_qp_cap){};
	err = create_queues(qp, &init->cap, &response) ?: reserve_number(qp);
	if (!err && udata) {
		err = skiff_doorbell_reserve(qp);
		response.doorbell = qp->doorbell;
		if (!err)
			err = ib_copy_to_udata(udata, &response, sizeof(response));
	}
	if (!err) {
		init_transport(qp, service, init);
		err = add_extras(qp) ?: publish(qp);
	}
	if (err) {
		stop_qp(qp);
		free_qp(qp);
	} else if (!ib->xrcd) {
		skiff_qp_get_caps(qp, &init->cap);
	}
	return err;
}

static int destroy_qp(struct ib_qp *ib, struct ib_udata *udata)
{
	struct skiff_qp *qp = to_skiff_qp(ib);

	/* What was posted takes effect, though its kick was put off. */
	skiff_hold_begin();
	skiff_qp_run(qp);
	skiff_hold_end();

	stop_qp(qp);
	skiff_cqs_purge(qp);
	free_qp(qp);
	return 0;
}

const struct ib_device_ops skiff_qp_ops = {
	.create_qp = create_qp,
	.destroy_qp = destroy_qp,

	INIT_RDMA_OBJ_SIZE(ib_qp, skiff_qp, ib),
};
