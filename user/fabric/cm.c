// SPDX-License-Identifier: GPL-2.0 OR BSD-2-Clause
/*
 * Connects QPs through rdma_cm. Two endpoints have one connection between them, so if each dials
 * the other, the one with the lower name rejects the other's request.
 */

#include "fabric.h"

#define RESOLVE_MS 10000
#define REDIAL_MS 100
#define READS_AT_ONCE 16
#define RNR_TIMER 10 /* 0.32 ms */
#define ACK_TIMEOUT 18 /* 1.07 s, so that a silent peer is given up after about nine */
#define RETRIES 7 /* after an RNR NAK, that is without end */
#define REJECTED_BY_PROGRAM 28 /* the reason in a REJ, as InfiniBand numbers it */

/* Gives the endpoint its name. A port of 0 picks a free one. */
int cm_bind(struct ep *ep, const union name *name)
{
	union name wanted = *name;
	struct rdma_cm_id *id;
	int err = 0;

	if (rdma_create_id(ep->domain->channel, &id, ep, RDMA_PS_TCP))
		return -errno;
	if (rdma_bind_addr(id, &wanted.any))
		err = -errno;
	else if (!id->verbs || strcmp(id->verbs->device->name, ep->domain->context->device->name))
		err = refuse(EP_CTRL, FI_EADDRNOTAVAIL,
			     "the address is not one of the domain's device");
	if (err) {
		rdma_destroy_id(id);
		return err;
	}
	if (ep->listener)
		rdma_destroy_id(ep->listener);
	ep->listener = id;
	name_read(&ep->name, rdma_get_local_addr(id), sizeof(ep->name));
	return 0;
}

static struct hello hello_from(const struct ep *ep, enum refusal refusal)
{
	return (struct hello){ htobe32(PROTOCOL), htobe32(ep->domain->job_key),
			       ep->name.ipv4.sin_port, PROTOCOL_VERSION, refusal };
}

static struct rdma_conn_param terms_of(const struct conn *conn, const struct hello *hello)
{
	return (struct rdma_conn_param){
		.private_data = hello,
		.private_data_len = sizeof(*hello),
		.responder_resources = READS_AT_ONCE,
		.initiator_depth = READS_AT_ONCE,
		.retry_count = RETRIES,
		.rnr_retry_count = RETRIES,
		.srq = 1,
		.qp_num = conn->qp->qp_num,
	};
}

static enum refusal check_hello(const struct ep *ep, const struct hello *hello)
{
	if (hello->protocol != htobe32(PROTOCOL) || hello->version != PROTOCOL_VERSION ||
	    !hello->port)
		return REFUSAL_VERSION;
	return hello->job_key == htobe32(ep->domain->job_key) ? REFUSAL_NONE : REFUSAL_JOB;
}

static void reject(const struct ep *ep, struct rdma_cm_id *id, enum refusal refusal)
{
	struct hello hello = hello_from(ep, refusal);

	rdma_reject(id, &hello, sizeof(hello));
	rdma_destroy_id(id);
}

/* Destroying an ID tells the peer, whatever the state. */
static void drop_id(struct conn *conn)
{
	if (conn->id)
		rdma_destroy_id(conn->id);
	conn->id = NULL;
}

static void drop_held(struct conn *conn)
{
	if (conn->held)
		reject(conn->ep, conn->held, REFUSAL_CROSSED);
	conn->held = NULL;
}

void cm_hang_up(struct conn *conn)
{
	drop_held(conn);
	drop_id(conn);
}

/* These return a positive error. */
static int move_qp(struct conn *conn, enum ibv_qp_state state)
{
	struct ibv_qp_attr attr = { .qp_state = state };
	int mask;

	if (rdma_init_qp_attr(conn->id, &attr, &mask))
		return errno;
	attr.max_dest_rd_atomic = READS_AT_ONCE;
	attr.max_rd_atomic = READS_AT_ONCE;
	attr.min_rnr_timer = RNR_TIMER;
	attr.timeout = ACK_TIMEOUT;
	attr.retry_cnt = RETRIES;
	attr.rnr_retry = RETRIES;
	return ibv_modify_qp(conn->qp, &attr, mask);
}

/* Sends what has been waiting in the ring. */
static int start_sending(struct conn *conn)
{
	int err = move_qp(conn, IBV_QPS_RTS);

	if (err)
		return err;
	conn->state = CONN_READY;
	return skiff_kick(conn->sq->client, SKIFF_KICK_QP, conn->sq->doorbell);
}

/* The QP sends nothing until the peer says that its own is ready. */
static int accept_request(struct conn *conn, struct rdma_cm_id *id)
{
	struct hello hello = hello_from(conn->ep, REFUSAL_NONE);
	struct rdma_conn_param terms = terms_of(conn, &hello);

	drop_id(conn);
	conn_untend(conn);
	conn->id = id;
	id->context = conn;
	conn->state = CONN_ACCEPTED;
	return move_qp(conn, IBV_QPS_RTR) ?: rdma_accept(id, &terms) ? errno : 0;
}

static void fail_if(struct conn *conn, int error)
{
	if (error)
		conn_fail(conn, error);
}

void cm_dial(struct conn *conn)
{
	union name from = conn->ep->name, to = conn->peer->address->name;

	from.ipv4.sin_port = 0;
	conn_untend(conn);
	conn->state = CONN_RESOLVING;
	if (rdma_create_id(conn->ep->domain->channel, &conn->id, conn, RDMA_PS_TCP) ||
	    rdma_resolve_addr(conn->id, &from.any, &to.any, RESOLVE_MS))
		conn_fail(conn, errno);
}

static int send_request(struct conn *conn)
{
	struct hello hello = hello_from(conn->ep, REFUSAL_NONE);
	struct rdma_conn_param terms = terms_of(conn, &hello);

	conn->state = CONN_REQUESTED;
	return rdma_connect(conn->id, &terms) ? errno : 0;
}

static int take_response(struct conn *conn, const struct hello *hello)
{
	drop_held(conn);
	if (check_hello(conn->ep, hello))
		return FI_ECONNREFUSED;
	return move_qp(conn, IBV_QPS_RTR)	?:
		       start_sending(conn)	?:
		       rdma_establish(conn->id) ? errno :
						  0;
}

static int take_rejection(struct conn *conn, int reason, const struct hello *hello)
{
	struct rdma_cm_id *held = conn->held;

	if (held) {
		conn->held = NULL;
		return accept_request(conn, held);
	}
	if (conn->state != CONN_REQUESTED)
		return FI_ECONNRESET;
	if (reason == REJECTED_BY_PROGRAM && hello->refusal != REFUSAL_CROSSED && hello->protocol) {
		log_warning(EP_CTRL, "a peer refuses to connect: %s",
			    hello->refusal == REFUSAL_JOB	? "it is in another job" :
			    hello->refusal == REFUSAL_RESOURCES ? "it cannot make a QP" :
								  "it speaks another protocol");
		return hello->refusal == REFUSAL_JOB ? FI_EACCES : FI_ECONNREFUSED;
	}
	if (now_ms() >= conn->give_up_at)
		return FI_ECONNREFUSED;
	drop_id(conn);
	conn->state = CONN_IDLE;
	conn_tend_at(conn, now_ms() + REDIAL_MS);
	return 0;
}

/*
 * Our request must have been answered before we accept theirs. Otherwise it could reach the peer
 * afterwards, and look like a sign that we had lost the connection.
 */
static void settle_crossing(struct conn *conn, struct rdma_cm_id *id)
{
	if (name_compare(&conn->ep->name, &conn->peer->address->name) < 0) {
		reject(conn->ep, id, REFUSAL_CROSSED);
		return;
	}
	drop_held(conn);
	conn->held = id;
}

/* A connection to the endpoint itself has a second QP, which only answers. */
static void accept_own(struct ep *ep, struct peer *peer, struct rdma_cm_id *id)
{
	struct conn *conn;

	if (!peer->conn || peer->conn->state != CONN_REQUESTED || conn_create(ep, peer, &conn)) {
		reject(ep, id, REFUSAL_RESOURCES);
		return;
	}
	peer->conn->arrival_qpn = conn->qp->qp_num;
	fail_if(conn, accept_request(conn, id));
}

static void accept_peer(struct ep *ep, struct peer *peer, struct rdma_cm_id *id)
{
	if (peer->conn && peer->conn->state == CONN_REQUESTED) {
		settle_crossing(peer->conn, id);
		return;
	}
	/* A peer that dials again has lost the connection, or is a new process. */
	if (peer->conn && peer->conn->state > CONN_REQUESTED)
		conn_fail(peer->conn, FI_ECONNRESET);
	if (!peer->conn && conn_create(ep, peer, &peer->conn))
		reject(ep, id, REFUSAL_RESOURCES);
	else
		fail_if(peer->conn, accept_request(peer->conn, id));
}

static void take_request(struct ep *ep, struct rdma_cm_id *id, const struct hello *hello)
{
	enum refusal refusal = check_hello(ep, hello);
	struct address *address;
	struct peer *peer;
	union name name;

	id->context = NULL;
	name_read(&name, rdma_get_peer_addr(id), sizeof(name));
	name.ipv4.sin_port = hello->port;
	address = refusal ? NULL : av_intern(ep->av, &name);
	peer = address ? peer_of(ep, address) : NULL;
	if (!peer)
		reject(ep, id, refusal ?: REFUSAL_RESOURCES);
	else if (!name_compare(&name, &ep->name))
		accept_own(ep, peer, id);
	else
		accept_peer(ep, peer, id);
}

static int advance(struct conn *conn, const struct rdma_cm_event *event, const struct hello *hello)
{
	switch (event->event) {
	case RDMA_CM_EVENT_ADDR_RESOLVED:
		return rdma_resolve_route(conn->id, RESOLVE_MS) ? errno : 0;
	case RDMA_CM_EVENT_ROUTE_RESOLVED:
		return send_request(conn);
	case RDMA_CM_EVENT_CONNECT_RESPONSE:
		return take_response(conn, hello);
	case RDMA_CM_EVENT_ESTABLISHED:
		return start_sending(conn);
	case RDMA_CM_EVENT_REJECTED:
		return take_rejection(conn, event->status, hello);
	case RDMA_CM_EVENT_DISCONNECTED:
		return FI_ECONNRESET;
	default:
		return FI_EHOSTUNREACH;
	}
}

/* The event is acknowledged first, as an ID cannot be destroyed until then. */
void cm_serve(struct rdma_cm_event *fetched)
{
	const struct rdma_cm_event event = *fetched;
	struct hello hello = {};

	if (event.param.conn.private_data_len >= sizeof(hello))
		memcpy(&hello, event.param.conn.private_data, sizeof(hello));
	rdma_ack_cm_event(fetched);
	/* Only these two come for a listener, whose context is no connection. */
	if (event.event == RDMA_CM_EVENT_DEVICE_REMOVAL || event.event == RDMA_CM_EVENT_ADDR_CHANGE)
		return;
	if (event.event == RDMA_CM_EVENT_CONNECT_REQUEST)
		take_request(event.listen_id->context, event.id, &hello);
	else if (event.id->context)
		fail_if(event.id->context, advance(event.id->context, &event, &hello));
}
