// SPDX-License-Identifier: GPL-2.0 OR BSD-2-Clause
/* A link's life and its path, its answer to congestion marks, and what its transport asks of it. */

#include <net/dst.h>
#include <net/inet_ecn.h>

#include "link/capture.h"
#include "link/link.h"

/* The least time between two CNPs of one QP, which is what hardware NICs use. */
#define CNP_INTERVAL_NS (50 * NSEC_PER_USEC)

struct skiff_cpu __percpu *skiff_cpus __read_mostly;
const struct skiff_hooks *skiff_hooks __ro_after_init;
DEFINE_STATIC_KEY_DEFERRED_FALSE(skiff_hooks_key, HZ);

int skiff_links_init(void)
{
	skiff_cpus = alloc_percpu(struct skiff_cpu);
	return skiff_cpus ? 0 : -ENOMEM;
}

void skiff_links_exit(void)
{
	int cpu;

	for_each_possible_cpu(cpu)
		skiff_pool_free(&per_cpu_ptr(skiff_cpus, cpu)->train.pool);
	free_percpu(skiff_cpus);
}

/* @link is zeroed. skiff_link_free() must follow, even after a failure. */
int skiff_link_init(struct skiff_link *link, struct skiff_nic *nic,
		    const struct skiff_transport_config *config)
{
	spin_lock_init(&link->requester_lock);
	spin_lock_init(&link->responder_lock);
	link->nic = nic;
	link->wire = skiff_alloc_private(sizeof(*link->wire));
	if (!link->wire)
		return -ENOMEM;
	return skiff_transport_init(&link->transport, &link->wire->recovery, config);
}

/* The link has been reset since it was last used, and has no peer. */
void skiff_link_free(struct skiff_link *link)
{
	skiff_route_forget(&link->request_route);
	if (link->wire)
		skiff_route_forget(&link->wire->response_route);
	skiff_transport_free(&link->transport);
	kvfree(link->wire);
}

/* Connects the link. The transport must already know the peer's QP number. */
void skiff_link_set_path(struct skiff_link *link, const struct skiff_path *path)
{
	struct skiff_transport *transport = &link->transport;
	u16 port = rdma_get_udp_sport(path->flow_label, skiff_qpn(transport),
				      skiff_dest_qpn(transport));

	lockdep_assert_held(&link->requester_lock);
	lockdep_assert_held(&link->responder_lock);
	link->path = *path;
	/* Only a reliable QP slows down when it is told to. */
	if (skiff_is_reliable(transport) && READ_ONCE(link->nic->ecn) &&
	    INET_ECN_is_not_ect(path->traffic_class))
		link->path.ecn = INET_ECN_ECT_0;
	skiff_route_forget(&link->request_route);
	skiff_route_forget(&link->wire->response_route);
	link->request_route.source_port = htons(port);
	link->wire->response_route.source_port = htons(port);
	skiff_headers_init(&link->wire->headers, &link->path);
	skiff_greeting_reset(link);
}

/* The transport is about to be reset. Under both locks. */
void skiff_link_disconnect(struct skiff_link *link)
{
	skiff_wire_acknowledge(this_cpu_ptr(skiff_cpus), link);
	skiff_greeting_reset(link);
}

/* The carrier that @path would take now. The link's own route is refreshed only when it sends. */
enum skiff_carrier skiff_link_carrier(const struct skiff_link *link, const struct skiff_path *path)
{
	struct skiff_route route = {};

	skiff_route_resolve(&route, link->nic, path);
	return route.carrier;
}

static void send_cnp(struct skiff_cpu *cpu, struct skiff_link *link)
{
	struct skiff_route *route = &link->wire->response_route;
	u64 now = ktime_get_ns();

	skiff_route_resolve(route, link->nic, &link->path);
	if (now < link->wire->next_cnp || !route->local ||
	    !skiff_responder_congested(&link->transport, &cpu->response))
		return;
	link->wire->next_cnp = now + CNP_INTERVAL_NS;
	skiff_capture_wire(link, route, &cpu->response);
	skiff_train_add(&cpu->train, route, &link->path, &cpu->response);
	skiff_train_end(&cpu->train);
}

/* Tells the sender to slow down, as the skb that @span came in has an ECN congestion mark. */
void skiff_link_congested(struct skiff_cpu *cpu, struct skiff_link *link,
			  const struct skiff_arrival *arrival, const struct skiff_span *span)
{
	/* Only marked data counts, or a marked CNP would be answered with another, without end. */
	if (span->op > SKIFF_OP_READ_RESPONSE || !skiff_is_reliable(&link->transport))
		return;
	/* Any program can mark its own packets, and must not slow another partition by it. */
	if (!skiff_span_has_pkey(&link->transport, span))
		return;
	skiff_link_lock(link);
	if (skiff_link_hears(link, arrival->local, &arrival->source)) {
		/* It is the reader that sets the pace of a READ. */
		if (span->op == SKIFF_OP_READ_RESPONSE)
			skiff_requester_congested(&link->transport);
		send_cnp(cpu, link);
	}
	skiff_link_unlock(link);
}

void skiff_cb_wake(struct skiff_transport *transport)
{
	skiff_defer(&skiff_link_of(transport)->deferred);
}

u64 skiff_cb_now(struct skiff_transport *transport)
{
	return ktime_get_ns();
}

/* Returns the MTU of the link's route by wire, or 0 if it has none. */
u32 skiff_cb_route_mtu(struct skiff_transport *transport, u32 *header_bytes)
{
	struct skiff_link *link = skiff_link_of(transport);
	/* An unfinished train may depend on the link's own route, so that must not be refreshed. */
	struct skiff_route route = { .source_port = link->request_route.source_port };
	struct dst_entry *dst = skiff_route_to_wire(&route, link->nic, &link->path);
	u32 mtu = dst ? dst_mtu(dst) : 0;

	skiff_route_forget(&route);
	*header_bytes = SKIFF_UDP_BYTES +
			(skiff_path_is_ipv4(&link->path) ? SKIFF_IPV4_BYTES : SKIFF_IPV6_BYTES);
	return mtu;
}
