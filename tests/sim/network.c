// SPDX-License-Identifier: GPL-2.0 OR BSD-2-Clause
/*
 * The host's side of the network, below the driver's links: addresses, routes, the host's queue and
 * trains. One device has all the QPs, and each simulated host is one of its addresses.
 */

#include "sim.h"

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

/* Nothing looks inside a dst, so any pointer will do. */
struct dst_entry *skiff_route_to_wire(struct skiff_route *route, const struct skiff_nic *nic,
				      const struct skiff_path *path)
{
	return (struct dst_entry *)route;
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

/* The queue is always contended, so that each turn at it comes to skiff_txq_contend(). */
int skiff_txq_init(struct skiff_txq *txq, enum skiff_service service)
{
	txq->socket = allocate(sizeof(*txq->socket));
	txq->contended = true;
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

void skiff_train_begin(struct skiff_train *train, struct skiff_route *route,
		       const struct skiff_path *path, struct dst_entry *dst)
{
	train->route = route;
}

/*
 * Each span leaves at once. Only a request that the sender can take back is ever refused: any other
 * packet would be lost, and it is the link that decides on losses.
 */
void skiff_train_add(struct skiff_train *train, struct skiff_route *route,
		     const struct skiff_path *path, struct skiff_span *span)
{
	check(span->length <= SKIFF_SPAN_BYTES);
	train->route = route;
	if (train->refused)
		return;
	if (!skiff_op_is_response(span->op) && !skiff_before(span->psn, turn_psn) &&
	    chance(world.link.refusals)) {
		train->refused = true;
		train->refused_psn = span->psn;
		train->refused_index = below(span->packets);
		link_send_part(span, train->refused_index);
	} else {
		link_send(span);
	}
}

/* The fuzzer of packets has the real one. */
__weak void skiff_drop_on_netdev(u64 net_cookie, int ifindex, enum skiff_stat reason, u32 packets)
{
	skiff_stat_add(&world.stats, reason, packets);
}

static const struct qp *addressee(const struct skiff_span *span)
{
	return qp_find(span->dest_qpn) ?: world.qps[0];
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
		part.source = qp->peer->host->gid;
		for (part.count = 1; part.spans + part.count < end; part.count++)
			if (addressee(part.spans + part.count)->host != qp->host)
				break;
		skiff_arrive(&part);
	}
}
