// SPDX-License-Identifier: GPL-2.0 OR BSD-2-Clause
/*
 * The host's side of the network, below the driver's links: addresses, routes, the host's queue and
 * trains. One device has all the QPs, and each simulated host is one of its addresses.
 */

#include <stdlib.h>

#include "frame.h"

#define AMPLE_ROOM (1 << 29)

/* No route is ever current, so each use of one chooses its carrier anew. */
unsigned long skiff_generations[SKIFF_GENERATIONS] = { 1 };

/* The first PSN of the requester's present turn at the host's queue. */
static u32 turn_psn;

/* A host has the number of the first QP on it. */
struct skiff_address *host_create(u32 number)
{
	struct skiff_address *host = allocate(sizeof(*host));

	host->nic = &device.nic;
	host->gid.s6_addr[0] = 0xfd;
	host->gid.s6_addr32[3] = number;
	return host;
}

static struct skiff_address *host_of(const struct in6_addr *gid)
{
	return world.qps[gid->s6_addr32[3]]->host;
}

int skiff_path_from_attr(struct skiff_path *path, const struct rdma_ah_attr *attr)
{
	memcpy(path, attr->path, sizeof(*path));
	return 0;
}

void skiff_route_refresh(struct skiff_route *route, const struct skiff_nic *nic,
			 const struct skiff_path *path, unsigned long generation)
{
	route->local = host_of(&path->source);
	route->peer = host_of(&path->destination);
	route->carrier = chance(world.link.direct) ? SKIFF_CARRIER_DIRECT : SKIFF_CARRIER_WIRE;
}

void skiff_route_forget(struct skiff_route *route)
{
}

struct dst_entry *skiff_route_dst(struct skiff_route *route, const struct skiff_path *path)
{
	return &world.link.route;
}

struct dst_entry *skiff_route_to_wire(struct skiff_route *route, const struct skiff_nic *nic,
				      const struct skiff_path *path)
{
	return &world.link.route;
}

struct dst_entry *skiff_route_borrow(struct skiff_route *route, struct skiff_shared_route *shared,
				     const struct skiff_nic *nic, const struct skiff_path *path)
{
	skiff_route_refresh(route, nic, path, 0);
	return skiff_route_to_wire(route, nic, path);
}

bool skiff_has_next_hop(const struct dst_entry *dst, const struct skiff_path *path)
{
	return true;
}

unsigned int skiff_write_ip_header(void *header, const struct skiff_path *path, u32 udp_length,
				   u16 id)
{
	*(struct ipv6hdr *)header =
		(struct ipv6hdr){ .saddr = path->source, .daddr = path->destination };
	return sizeof(struct ipv6hdr);
}

/*
 * Each turn at a contended queue comes to skiff_txq_contend(). Only an open one lets a lone frame
 * take the driver's short way.
 */
int skiff_txq_init(struct skiff_txq *txq, enum skiff_service service)
{
	txq->socket = allocate(sizeof(*txq->socket));
	txq->limit = AMPLE_ROOM;
	txq->contended = !(world.ends[0].features | world.ends[1].features) || chance(40);
	return 0;
}

void skiff_txq_destroy(struct skiff_txq *txq)
{
}

/* A host that refuses packets also gives short turns, and makes senders wait for them. */
u32 skiff_txq_contend(struct skiff_txq *txq, struct skiff_txq_sender *sender, bool small)
{
	struct skiff_link *link = container_of(sender->wake, struct skiff_link, deferred);
	bool requests = sender == &link->wire->requests;

	if (requests)
		turn_psn = skiff_requester_next_psn(&link->transport);
	if (!world.link.refusals)
		return AMPLE_ROOM;
	sender->waits = true;
	if (chance(world.link.refusals)) {
		skiff_defer_to_worker(sender->wake);
		return 0;
	}
	if (!requests)
		return 1 + below(2000);
	/* The shared window would take far more traffic to vary the pieces of READs this much. */
	if (skiff_is_reliable(&link->transport))
		skiff_cpus->run.read_shift = below(8);
	return 1 + below(1U << (skiff_mtu_shift(&link->transport) + below(9)));
}

void skiff_txq_pass_on(struct skiff_txq *txq, struct skiff_txq_sender *sender, bool used_up)
{
	sender->waits = false;
}

/*
 * Only a request that the sender can take back is ever refused: any other packet would be lost, and
 * it is the link that decides on losses.
 */
static bool refuses(struct skiff_train *train, u32 psn)
{
	if (!train->txq->contended || skiff_before(psn, turn_psn) || !chance(world.link.refusals))
		return false;
	train->refused = true;
	train->refused_psn = psn;
	return true;
}

/* For RoCE. Each span leaves at once, and no ICRC keeps a filter from changing its packets. */
void skiff_train_add(struct skiff_train *train, struct skiff_route *route,
		     const struct skiff_path *path, struct skiff_span *span)
{
	check(span->length <= SKIFF_SPAN_BYTES && !train->frame_bytes && !skiff_span_is_poll(span));
	train->route = route;
	world.link.port = route->source_port;
	if (train->refused)
		return;
	if (train->txq && !skiff_op_is_response(span->op) && refuses(train, span->psn)) {
		train->refused_index = below(span->packets);
		link_send_part(span, train->refused_index);
	} else {
		link_send(span);
	}
}

static void gather(const struct skiff_train *train, u8 *to)
{
	u32 size = 0;

	for (const struct bio_vec *frag = train->frags; frag < train->frags + train->frag_count;
	     size += frag++->bv_len)
		memcpy(to + size, page_address(frag->bv_page) + frag->bv_offset, frag->bv_len);
	check_equal(size, train->bytes);
}

/* For frames, which the driver has built in its pool. */
void skiff_train_output(struct skiff_train *train)
{
	static u8 bytes[SKIFF_TRAIN_BYTES];
	bool requests = train->txq &&
			train->route ==
				&container_of(train->path, struct skiff_link, path)->request_route;

	check(train->frame_bytes && train->packets <= SKIFF_TRAIN_PACKETS);
	check_equal(DIV_ROUND_UP(train->bytes, train->segment), train->packets);
	check(min(train->segment, train->bytes) <= skiff_frame_limit(train->dst, train->path));
	if (train->refused || (requests && refuses(train, train->first_psn)))
		return;
	gather(train, bytes);
	world.link.port = train->route->source_port;
	skiff_stat_add(&world.stats, SKIFF_SENT_NATIVE_PKTS, train->packets);
	for (u32 at = 0; at < train->bytes; at += train->segment)
		link_send_frame(bytes + at, min(train->segment, train->bytes - at));
}

/* host_arrive() finds the real one. The fuzzer of packets marks another host's by its last byte. */
struct skiff_address *skiff_address_of_arrival(u64 net_cookie, int ifindex,
					       const struct in6_addr *gid)
{
	return gid->s6_addr[15] ? NULL : skiff_address_of_netdev(net_cookie, ifindex);
}

struct skiff_address *skiff_address_of_netdev(u64 net_cookie, int ifindex)
{
	static struct skiff_address any = { .nic = &device.nic };

	return &any;
}

static const struct qp *addressee(const struct skiff_span *span)
{
	u32 qpn = span->dest_qpn;

	if (qpn == SKIFF_GSI_QPN && span->length == GREETING_BYTES) {
		struct skiff_cursor payload = span->payload;
		u8 mad[GREETING_FEATURES];

		skiff_cursor_read(&payload, mad, sizeof(mad));
		qpn = get_unaligned_be32(mad + GREETING_DEST);
	}
	return qp_find(qpn) ?: world.qps[0];
}

/*
 * In a read-side section. Packets have no addresses here, so each span is taken to have come from
 * the peer of the QP that it names. Those between the same hosts arrive together.
 */
void host_arrive(const struct skiff_arrival *all)
{
	struct skiff_span *end = all->spans + all->count;
	struct skiff_arrival part = *all;

	for (; part.spans < end; part.spans += part.count, part.continued = true) {
		const struct qp *qp = addressee(part.spans);

		part.local = qp->host;
		part.destination = qp->host->gid;
		part.source = (world.link.impostor ?: qp->peer->host)->gid;
		for (part.count = 1; part.spans + part.count < end; part.count++)
			if (addressee(part.spans + part.count)->host != qp->host)
				break;
		skiff_arrive(&part);
	}
}

void skiff_headers_init(struct skiff_headers *headers, const struct skiff_path *path)
{
}

/* It is allocated to size, so that a write beyond it is noticed. */
static u8 *short_frame;
static u32 short_bytes;

u8 *skiff_short_begin(struct skiff_train *train, const struct skiff_headers *headers, u32 bytes)
{
	check(bytes <= SKIFF_MIN_FRAME_BYTES && !train->packets && !short_frame);
	short_frame = malloc(bytes);
	short_bytes = bytes;
	random_fill(short_frame, bytes);
	return short_frame;
}

void skiff_short_send(struct skiff_train *train)
{
	world.link.port = train->route->source_port;
	/* What is charged here is always a new request, which the sender can take back. */
	if (train->txq && chance(world.link.refusals)) {
		train->refused = true;
		train->refused_psn = train->first_psn;
	} else {
		world.lone_requests += !!train->txq;
		skiff_stat_add(&world.stats, SKIFF_SENT_NATIVE_PKTS, 1);
		link_send_frame(short_frame, short_bytes);
	}
	free(short_frame);
	short_frame = NULL;
}
