// SPDX-License-Identifier: GPL-2.0 OR BSD-2-Clause
/* Peers, and the QPs to them. cm.c connects those. */

#include "fabric.h"

/* How long a peer that is not listening gets to start. */
#define PATIENCE_MS 5000

static bool find_room(struct ep *ep, uint32_t number)
{
	size_t room = 2 * (size_t)number + 16;
	struct peer **peers;

	if (number < ep->peer_room)
		return true;
	peers = reallocarray(ep->peers, room, sizeof(*peers));
	if (!peers)
		return false;
	memset(peers + ep->peer_room, 0, (room - ep->peer_room) * sizeof(*peers));
	ep->peers = peers;
	ep->peer_room = room;
	return true;
}

/* For an address that has none yet. Returns NULL if there is no memory. */
struct peer *peer_create(struct ep *ep, struct address *address)
{
	struct peer *peer;

	if (!find_room(ep, address->number))
		return NULL;
	peer = calloc(1, sizeof(*peer));
	if (!peer)
		return NULL;
	peer->address = address;
	TAILQ_INIT(&peer->rendezvous);
	for (int space = 0; space < SKIFF_TAG_SPACES; space++)
		TAILQ_INIT(&peer->unexpected[space]);
	ep->peers[address->number] = peer;
	return peer;
}

static int attach_counters(struct conn *conn)
{
	static const uint32_t kinds[] = {
		[SENDS] = SKIFFDV_COUNT_SEND,
		[RECEIVES] = SKIFFDV_COUNT_RECV,
		[READS] = SKIFFDV_COUNT_READ,
		[WRITES] = SKIFFDV_COUNT_WRITE,
		[REMOTE_READS] = SKIFFDV_COUNT_REMOTE_READ,
		[REMOTE_WRITES] = SKIFFDV_COUNT_REMOTE_WRITE,
	};
	uint32_t flags = SKIFF_COUNTING_ATOMICS_AS_RMA | SKIFF_COUNTING_BY_REGION;
	struct ep *ep = conn->ep;
	bool counts = ep->caps & FI_RMA_EVENT;
	int err = 0;

	for (int i = 0; i < DIRECTIONS && !err; i++) {
		if (ep->cntrs[i])
			err = -skiffdv_attach_cntr(conn->qp, ep->cntrs[i]->device, kinds[i]);
		counts |= !!ep->cntrs[i];
	}
	/* A QP that counts nothing keeps the device's fastest paths. */
	if (err || !counts)
		return err;
	return call_device(ep->domain, QUEUES, QP_SET_COUNTING, attr_queue(conn->qp),
			   attr_request(flags));
}

/* Any peer may read, because that is how it fetches a rendezvous. */
static int prepare_qp(struct conn *conn)
{
	uint32_t source = conn->peer->address->number;
	struct ibv_qp_attr attr = { .qp_state = IBV_QPS_INIT,
				    .port_num = 1,
				    .qp_access_flags = IBV_ACCESS_REMOTE_READ };
	int err;

	if (conn->ep->caps & FI_REMOTE_WRITE)
		attr.qp_access_flags |= IBV_ACCESS_REMOTE_WRITE | IBV_ACCESS_REMOTE_ATOMIC;
	err = -skiffdv_enable_atomics(conn->qp) ?: attach_counters(conn);
	if (!err)
		err = call_device(conn->ep->domain, TAG_RING, QP_SET_TAG_SOURCE,
				  attr_queue(conn->qp), attr_request(source));
	return err   ?:
		       -ibv_modify_qp(conn->qp, &attr,
				      IBV_QP_STATE | IBV_QP_PKEY_INDEX | IBV_QP_PORT |
					      IBV_QP_ACCESS_FLAGS);
}

static int make_qp(struct conn *conn)
{
	struct ibv_qp_init_attr attr = {
		.qp_context = conn,
		.send_cq = conn->ep->device_cq,
		.recv_cq = conn->ep->device_cq,
		.srq = conn->ep->srq,
		.cap = { .max_send_wr = QUEUE_DEPTH,
			 .max_send_sge = 2 * IOV_LIMIT,
			 .max_inline_data = sizeof(struct header) + INJECT_BYTES },
		.qp_type = IBV_QPT_RC,
	};
	int err;

	conn->qp = ibv_create_qp(conn->ep->domain->pd, &attr);
	if (!conn->qp)
		return -errno;
	conn->sq = skiff_sq_of(conn->qp);
	conn->sq->lock.needed = false;
	conn->arrival_qpn = conn->qp->qp_num;
	err = prepare_qp(conn);
	if (err)
		ibv_destroy_qp(conn->qp);
	return err;
}

/* Makes a connection that is idle, and that the peer does not point to yet. */
int conn_create(struct ep *ep, struct peer *peer, struct conn **result)
{
	int err = ep_promise(ep, QUEUE_DEPTH);
	struct conn *conn;

	if (err)
		return err;
	conn = calloc(1, sizeof(*conn));
	if (conn) {
		conn->ep = ep;
		conn->peer = peer;
	}
	err = conn ? make_qp(conn) : -FI_ENOMEM;
	if (err) {
		log_warning(EP_CTRL, "a QP for a new peer cannot be made: %s", fi_strerror(-err));
		ep->promised -= QUEUE_DEPTH;
		free(conn);
		return err;
	}
	conn->serial = ++ep->domain->serial;
	conn->give_up_at = now_ms() + PATIENCE_MS;
	TAILQ_INIT(&conn->posted);
	TAILQ_INIT(&conn->stalled);
	LIST_INSERT_HEAD(&ep->conns, conn, in_ep);
	*result = conn;
	return 0;
}

/* For an address that has no connection. If the call fails later, so do the requests. */
int conn_dial(struct ep *ep, fi_addr_t index, struct conn **conn)
{
	struct address *address = av_address(ep->av, index);
	struct peer *peer;
	int err;

	if (!address)
		return refuse(EP_DATA, FI_EINVAL, "the AV has no address %llu",
			      (unsigned long long)index);
	peer = peer_of(ep, address);
	err = peer ? conn_create(ep, peer, conn) : -FI_ENOMEM;
	if (err)
		return err;
	peer->conn = *conn;
	cm_dial(*conn);
	return -(*conn)->error;
}

/* Has the thread look at the connection at @time. */
void conn_tend_at(struct conn *conn, int64_t time)
{
	struct domain *domain = conn->ep->domain;

	conn->due = time;
	if (!conn->is_tended)
		LIST_INSERT_HEAD(&domain->tended, conn, in_tended);
	conn->is_tended = true;
	thread_wake(domain);
}

void conn_untend(struct conn *conn)
{
	if (conn->is_tended)
		LIST_REMOVE(conn, in_tended);
	conn->is_tended = false;
}

/* The device sends the ACK that it owes as the QP stops, so that comes before the hanging up. */
static void stop(struct conn *conn)
{
	ibv_modify_qp(conn->qp, &(struct ibv_qp_attr){ .qp_state = IBV_QPS_ERR }, IBV_QP_STATE);
	cm_hang_up(conn);
	if (conn->peer->conn == conn)
		conn->peer->conn = NULL;
}

/* The next request to the peer makes a new connection. The thread destroys this one. */
void conn_fail(struct conn *conn, int error)
{
	char name[128];

	if (conn->state == CONN_FAILED)
		return;
	log_info(EP_CTRL, "the connection to %s has ended: %s",
		 name_print(&conn->peer->address->name, name, &(size_t){ sizeof(name) }),
		 fi_strerror(error));
	conn->state = CONN_FAILED;
	conn->error = error;
	triggers_fail(conn);
	stop(conn);
	skiff_kick(conn->sq->client, SKIFF_KICK_QP, conn->sq->doorbell);
	fail_stalled(conn);
	conn_tend_at(conn, 0);
}

/* Whether all that was put in the ring has ended, and been polled. */
bool conn_is_drained(const struct conn *conn)
{
	const struct skiff_ring *ring = &conn->sq->ring;

	return load_acquire(&ring->header->unreported) + ring->tail->polled == ring->index;
}

/* With an @error of 0 there are no completions. */
static void end_ops(struct conn *conn, struct op_list *list, int error)
{
	struct op *op, *next;

	for (op = TAILQ_FIRST(list); op; op = next) {
		next = TAILQ_NEXT(op, node);
		if (op->conn != conn)
			continue;
		TAILQ_REMOVE(list, op, node);
		op->device_counts = false;
		if (error)
			op_finish(op, error);
		else
			op_discard(op);
	}
}

/* Destroys a failed connection, unless the device has more to say about it. */
bool conn_reap(struct conn *conn)
{
	bool is_dead = skiff_is_dead(conn->sq->page);

	ep_progress(conn->ep);
	if (!is_dead && !(conn->quiet && TAILQ_EMPTY(&conn->posted) && conn_is_drained(conn)))
		return false;
	/* Only now is it certain that no FIN has come for these. */
	end_ops(conn, &conn->peer->rendezvous, conn->error);
	end_ops(conn, &conn->posted, conn->error);
	conn_destroy(conn);
	return true;
}

void conn_destroy(struct conn *conn)
{
	if (conn->state != CONN_FAILED)
		stop(conn);
	ibv_destroy_qp(conn->qp);
	end_ops(conn, &conn->peer->rendezvous, 0);
	ops_discard(&conn->posted);
	ops_discard(&conn->stalled);
	conn->ep->promised -= QUEUE_DEPTH;
	conn_untend(conn);
	LIST_REMOVE(conn, in_ep);
	free(conn);
}
