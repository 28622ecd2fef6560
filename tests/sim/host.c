// SPDX-License-Identifier: GPL-2.0 OR BSD-2-Clause
/*
 * The program that uses the device. It makes and connects QPs by the driver's verbs, posts to their
 * rings, kicks them, and polls their CQs.
 */

#include "proto/requester.h"
#include "sim.h"

#define OPEN_WINDOW 1024
#define CQ_DEPTH 4

const struct settings default_settings = {
	.service = SKIFF_RC,
	.mtu_shift = 8,
	.timeout = 10,
	.retry_count = 7,
	.rnr_retry = 7,
	.rnr_timer = 1,
	.max_rd_atomic = 4,
	.depth = 256,
	.recv_depth = MAX_RECVS,
	.psn = SKIFF_PSN_MASK - 1,
};

static void check_requester(spinlock_t *lock)
{
	const struct qp *qp = container_of(lock, struct qp, driver.link.requester_lock);
	const struct skiff_requester *requester = &qp->transport->requester;

	check(requester->next - requester->head <= requester->tail - requester->head);
	check_equal(requester->reaped, requester->head);
	check_equal(qp->driver.sq.ring.header->device_index, qp->driver.sq.done);
	check(skiff_cpus->request.length <= SKIFF_SPAN_BYTES);
	if (qp->driver.link.deferred.dead || qp->transport->state < IB_QPS_RTS ||
	    qp->transport->state >= IB_QPS_SQE)
		return;
	check(!skiff_before(requester->next_psn, requester->acked_psn));
	check(!skiff_before(requester->high_psn, requester->next_psn));
	check(!skiff_before(requester->tail_psn, requester->high_psn));
	check(requester->next_psn - requester->acked_psn <= skiff_full_window(qp->transport));
	check(congestion_of(qp)->window <= congestion_of(qp)->max_window);
	check(requester->rtx_state || !qp->transport->recovery->responses.first);
	check(requester->awaited <= max(requester->max_rd_atomic, 1));
}

static void check_responder(spinlock_t *lock)
{
	check(!container_of(lock, struct skiff_link, responder_lock)->transport.responder.in_use);
}

static void take_completion(struct qp *qp, struct cq *cq, const struct skiff_cqe *entry)
{
	const struct skiff_completion *completion = &entry->completion;

	/* Every error has a cause, but for a flush that the program has asked for. */
	if (completion->status != IB_WC_WR_FLUSH_ERR)
		check_equal(!!(completion->src_qpn >> SKIFF_CAUSE_SHIFT), !!completion->status);
	if (cq == &qp->send_cq) {
		check_equal(completion->qpn, qpn_of(qp));
		qp->sends_polled++;
		record(&qp->sent, completion);
		if (qp->flow)
			model_sent(qp->flow, completion);
		return;
	}
	if ((qp->settings.extras & WITH_TAGS) && !tags_take_completion(qp, entry))
		return;
	check_equal(completion->qpn, qpn_of(qp));
	if (!is_for_tag(completion))
		record(&qp->received, completion);
	if (qp->flow)
		model_received(qp->peer->flow, completion, cq->solicited);
}

/* The event comes only for a solicited completion or an error, before the eventfd's signal. */
static void arm(struct cq *cq)
{
	cq->solicited = false;
	cq->driver.ring.header->arm = SKIFF_ARM_SOLICITED;
	cq->driver.ring.header->watch = true;
}

static void note_solicited(struct ib_cq *ib, void *context)
{
	container_of(ib, struct cq, driver.ib)->solicited = true;
}

/* So the model sees memory just as it is when each completion is written. */
static void poll_cq(struct eventfd_ctx *eventfd)
{
	struct cq *cq = container_of(eventfd, struct cq, eventfd);
	const struct skiff_cqe *entry = skiff_ring_entry(&cq->driver.ring, cq->next);

	if (entry->stamp != SKIFF_CQE_STAMP(cq->next))
		return;
	cq->next++;
	take_completion(cq->driver.ib.cq_context, cq, entry);
	if (!cq->neglected)
		cq->driver.ring.header->client_index = cq->next;
	arm(cq);
}

/* At times the QP's other half has met the same full CQ on another CPU, a moment earlier. */
static void note_overrun(struct ib_event *event, void *context)
{
	struct qp *qp = context;

	check(qp->recv_cq.neglected);
	if (chance(50))
		skiff_transport_abort(qp->transport, SKIFF_CAUSE_CQ_OVERRUN);
}

/* Before its first completion. The receive CQ will overrun after @room of them. */
void qp_limit_recv_cq(struct qp *qp, u32 room)
{
	check(room <= CQ_DEPTH && !qp->recv_cq.next);
	qp->recv_cq.driver.ring.header->client_index = room - CQ_DEPTH;
	qp->recv_cq.neglected = true;
}

static struct ib_cq *create_cq(struct qp *qp, struct cq *cq)
{
	cq->driver.ib = (struct ib_cq){ &device.ib, note_solicited, note_overrun, qp };
	check(!skiff_cq_ops.create_cq(&cq->driver.ib, &(struct ib_cq_init_attr){ CQ_DEPTH },
				      &qp->udata));
	cq->eventfd.signal = poll_cq;
	cq->driver.eventfd = &cq->eventfd;
	arm(cq);
	return &cq->driver.ib;
}

static void note_event(struct ib_event *event, void *context)
{
	((struct qp *)context)->events[event->event]++;
}

static void create_srq(struct qp *qp, enum ib_srq_type type)
{
	struct ib_srq_init_attr init = { { qp->settings.recv_depth, MAX_SGE },
					 type,
					 { { MAX_TAGS } } };

	qp->srq = allocate(sizeof(*qp->srq));
	qp->srq->ib = (struct ib_srq){ &device.ib, qp->pd, note_event, qp, type };
	qp->srq->ib.ext.cq = &qp->recv_cq.driver.ib;
	qp->srq->ib.ext.xrc.xrcd = world.xrcd;
	device.xrc_srqs.next = below(SKIFF_QPN_MASK + 1);
	check(!skiff_srq_ops.create_srq(&qp->srq->ib, &init, &qp->udata));
	qp->rq = &qp->srq->rq;
}

static void create_queues(struct qp *qp)
{
	static const u8 types[] = {
		[SKIFF_RC] = IB_QPT_RC, [SKIFF_UC] = IB_QPT_UC, [SKIFF_UD] = IB_QPT_UD
	};
	const struct settings *settings = &qp->settings;
	struct ib_qp_init_attr init = {
		.cap = { settings->depth, settings->recv_depth, MAX_SGE, MAX_SGE, MAX_INLINE },
		.qp_type = settings->xrc ? IB_QPT_XRC_INI : types[settings->service],
		.sq_sig_type = settings->signal_all ? IB_SIGNAL_ALL_WR : IB_SIGNAL_REQ_WR,
		.send_cq = create_cq(qp, &qp->send_cq),
		.recv_cq = create_cq(qp, &qp->recv_cq),
	};

	qp->rq = &qp->driver.rq;
	if (settings->xrc) {
		create_srq(qp, IB_SRQT_XRC);
	} else if (settings->extras & WITH_TAGS) {
		create_srq(qp, IB_SRQT_TM);
		init.srq = &qp->srq->ib;
	}
	qp->driver.ib = (struct ib_qp){ &device.ib,   qp->pd,	init.send_cq,
					init.recv_cq, init.srq, world.xrcd,
					note_event,   qp,	init.qp_type };
	check(!skiff_qp_ops.create_qp(&qp->driver.ib, &init, &qp->udata));
	check_equal(init.cap.max_send_sge, MAX_SGE);

	/* Every index is about to wrap. The reset that follows takes them from here. */
	qp->driver.sq.ring.header->client_index = -below(16);
	qp->transport->requester.tail = -below(16);
	qp->rq->next = -below(16);
	qp->rq->ring.header->client_index = qp->rq->next;
}

/* At once. It may announce more posts, though it does not know that any will come. */
void qp_kick_now(struct qp *qp)
{
	bool burst;

	/* To drop early packets is said to be safe at any time. */
	if (chance(world.no_memory))
		skiff_transport_expire_ooo(qp->transport, U64_MAX);
	skiff_read_lock();
	burst = skiff_qp_kick(&qp->driver, chance(world.link.false_bursts));
	skiff_read_unlock();
	if (!burst)
		return;
	skiff_read_lock();
	skiff_qp_end_kick(&qp->driver);
	skiff_read_unlock();
}

/* The program finds its receive CQ empty, and kicks if the device has asked for that. */
void qp_poll_in_vain(struct qp *qp)
{
	u32 asked = qp->recv_cq.driver.ring.header->kick;

	if (!asked)
		return;
	check_equal(asked, qp->driver.doorbell + 1);
	qp_kick_now(qp);
}

static void kick(struct event *event)
{
	qp_kick_now(container_of(event, struct qp, kick));
}

/* Soon, so that posts which are made together share a kick. */
void qp_kick(struct qp *qp)
{
	qp->kick.run = kick;
	event_schedule_soon(&qp->kick);
}

static struct qp *qp_create(const struct settings *settings)
{
	struct qp *qp = allocate(sizeof(*qp));
	u32 number = world.qp_count++;

	check(number < MAX_QPS);
	world.qps[number] = qp;
	qp->settings = *settings;
	qp->number = number;
	qp->transport = &qp->driver.link.transport;
	qp->udata.context = settings->kernel_client ? &world.kernel_client.ib : &world.process.ib;
	qp->pd = settings->own_pd ? allocate(sizeof(*qp->pd)) : &world.pds[number % 2];
	qp->host = settings->same_hosts && number >= 2 ? world.qps[number % 2]->host :
							 host_create(number);
	create_queues(qp);
	check_equal(qpn_of(qp), FIRST_QPN + number);
	if (settings->service == SKIFF_RC)
		qp->driver.link.nic = &world.ends[number % 2];
	qp->driver.link.requester_lock.check = check_requester;
	qp->driver.link.responder_lock.check = check_responder;
	extras_create(qp);
	return qp;
}

void qp_destroy(struct qp *qp)
{
	event_cancel(&qp->kick);
	check(!skiff_qp_ops.destroy_qp(&qp->driver.ib, &qp->udata));
	paging_cancel(qp);
	extras_destroy(qp);
	if (qp->srq)
		check(!skiff_srq_ops.destroy_srq(&qp->srq->ib, &qp->udata));
	check(!skiff_cq_ops.destroy_cq(&qp->send_cq.driver.ib, &qp->udata));
	check(!skiff_cq_ops.destroy_cq(&qp->recv_cq.driver.ib, &qp->udata));
}

struct qp *qp_find(u32 qpn)
{
	return qpn - FIRST_QPN < world.qp_count ? world.qps[qpn - FIRST_QPN] : NULL;
}

/* Only a QP that has failed may refuse, and it may do so in the run that comes first. */
static void modify(struct qp *qp, struct ib_qp_attr *attr, int mask)
{
	check(!skiff_qp_ops.modify_qp(&qp->driver.ib, attr, mask, &qp->udata) ||
	      qp->transport->state >= IB_QPS_SQE);
}

/* Like any change, it first serves what has been posted. */
void qp_set_state(struct qp *qp, enum ib_qp_state state)
{
	modify(qp, &(struct ib_qp_attr){ .qp_state = state, .en_sqd_async_notify = true },
	       IB_QP_STATE | (state == IB_QPS_SQD ? IB_QP_EN_SQD_ASYNC_NOTIFY : 0));
}

void qp_set_access(struct qp *qp, u32 access)
{
	modify(qp, &(struct ib_qp_attr){ .qp_access_flags = access }, IB_QP_ACCESS_FLAGS);
}

/* What was posted is dropped, without completions, and so is what is on its way to the QP. */
void qp_reset(struct qp *qp)
{
	qp_set_state(qp, IB_QPS_RESET);
	link_forget(qpn_of(qp));
	qp->sends_polled = 0;
	qp->recvs_posted = 0;
	/* An SRQ keeps its receives, so the program takes them back. */
	qp->rq->ring.header->client_index = qp->rq->next;
	qp->first_recv = qp->rq->next;
	if (qp->settings.extras & WITH_TAGS)
		tags_reset(qp);
}

/* Takes a QP that has been reset through INIT and RTR to RTS. */
void qp_connect(struct qp *qp, u32 dest_qpn, u32 send_psn)
{
	const struct settings *settings = &qp->settings;
	struct ib_qp_attr attr = {
		.qp_state = IB_QPS_INIT,
		.path_mtu = settings->mtu_shift - SKIFF_MTU_SHIFT_BASE,
		.qkey = QKEY,
		.rq_psn = settings->psn,
		.sq_psn = send_psn,
		.dest_qp_num = dest_qpn,
		.qp_access_flags = REMOTE_ACCESS,
		.ah_attr.path = &qp->av.path,
		.max_rd_atomic = settings->max_rd_atomic,
		.max_dest_rd_atomic = settings->max_rd_atomic,
		.min_rnr_timer = settings->rnr_timer,
		.timeout = settings->timeout,
		.retry_cnt = settings->retry_count,
		.rnr_retry = settings->rnr_retry,
	};
	bool datagrams = settings->service == SKIFF_UD, reliable = settings->service == SKIFF_RC;

	modify(qp, &attr, IB_QP_STATE | (datagrams ? IB_QP_QKEY : IB_QP_ACCESS_FLAGS));
	attr.qp_state = IB_QPS_RTR;
	modify(qp, &attr,
	       IB_QP_STATE |
		       (datagrams ? 0 : IB_QP_AV | IB_QP_PATH_MTU | IB_QP_DEST_QPN | IB_QP_RQ_PSN) |
		       (reliable ? IB_QP_MAX_DEST_RD_ATOMIC | IB_QP_MIN_RNR_TIMER : 0));
	attr.qp_state = IB_QPS_RTS;
	modify(qp, &attr,
	       IB_QP_STATE | IB_QP_SQ_PSN |
		       (reliable ? IB_QP_TIMEOUT | IB_QP_RETRY_CNT | IB_QP_RNR_RETRY |
					   IB_QP_MAX_QP_RD_ATOMIC :
				   0));

	if (!settings->slow_start && qp->driver.link.wire->peer->users == 1) {
		congestion_of(qp)->cubic.window = OPEN_WINDOW;
		congestion_of(qp)->window = OPEN_WINDOW;
		congestion_of(qp)->burst = congestion_of(qp)->max_burst;
	}
}

void pair_reconnect(struct qp *qp)
{
	qp_reset(qp);
	qp_reset(qp->peer);
	/* The peer's last run may have sent more. */
	link_forget(qpn_of(qp));
	qp_connect(qp, qpn_of(qp->peer), qp->settings.psn);
	qp_connect(qp->peer, qpn_of(qp), qp->peer->settings.psn);
}

/* Each QP has an AH for its peer, whose number is the QP's. */
static void introduce(struct qp *qp, struct qp *peer)
{
	qp->peer = peer;
	qp->av.pd = qp->pd;
	qp->av.path.source = qp->host->gid;
	qp->av.path.destination = peer->host->gid;
	device.nic.ahs.entries[qp->number] = &qp->av;
	device.nic.datagram_bytes = max(device.nic.datagram_bytes, 1U << qp->settings.mtu_shift);
}

struct qp *pair_create(const struct settings *settings)
{
	struct qp *qp = qp_create(settings), *peer = qp_create(settings);

	introduce(qp, peer);
	introduce(peer, qp);
	pair_reconnect(qp);
	return qp;
}

/* How many requests are in the send queue, by the ABI's rule. */
u32 qp_sends_outstanding(const struct qp *qp)
{
	const struct skiff_ring_header *header = qp->driver.sq.ring.header;

	return header->client_index - header->unreported - qp->sends_polled;
}

bool qp_has_room(const struct qp *qp)
{
	return qp_sends_outstanding(qp) < qp->settings.depth;
}

void qp_post_send(struct qp *qp, const union send_entry *entry)
{
	const struct skiff_ring *ring = &qp->driver.sq.ring;

	check(qp_has_room(qp) && (ring->header->flags & SKIFF_RING_OPEN));
	memcpy(skiff_ring_entry(ring, ring->header->client_index++), entry, sizeof(*entry));
	if (!(ring->header->flags & SKIFF_RING_WATCHED) || chance(50))
		qp_kick(qp);
}

void qp_post_recv(struct qp *qp, const union recv_entry *entry)
{
	const struct skiff_ring *ring = &qp->rq->ring;

	check(ring->header->client_index - qp->rq->next < skiff_ring_depth(ring));
	qp->recvs_posted++;
	memcpy(skiff_ring_entry(ring, ring->header->client_index++), entry, sizeof(*entry));
	if (ring->header->flags & SKIFF_RING_FLUSHING)
		qp_kick(qp);
}

/* How many receives a QP in error must have completed. It does not flush an SRQ. */
u32 qp_recvs_due(const struct qp *qp)
{
	return qp->srq ? qp->rq->next - qp->first_recv : qp->recvs_posted;
}
