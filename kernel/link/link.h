/* SPDX-License-Identifier: GPL-2.0 OR BSD-2-Clause */
/*
 * A link is one end of a connection: the protocol's state, its locks, and the way by which its
 * spans get to the other end and back. The layers above say when it runs and with what budget.
 * Which carrier that takes, and what the packets look like, is decided here and below.
 *
 * The requester's lock nests outside the responder's, and both outside a peer's window lock or host
 * queue lock, inside which nothing nests. All are taken with softirqs off, and a CPU holds at most
 * one of each kind: on the direct carrier, its own requester's and its peer's responder's.
 */
#ifndef SKIFF_LINK_LINK_H
#define SKIFF_LINK_LINK_H

#include <linux/rhashtable-types.h>

#include "link/receive.h"
#include "link/train.h"
#include "proto/congestion.h"

/*
 * Links share a peer only if their packets meet the same queues, and if they could harm each other
 * anyway, since a program can fake congestion for its own QP. It is compared whole.
 */
struct skiff_peer_key {
	const struct skiff_nic *nic;
	const void *client; /* a UD QP has no one path, and shares with others of this client */
	struct skiff_path path; /* without the fields that do not choose a queue */
	kuid_t uid;
	u16 pkey;
	u8 mtu_shift;
	u8 service;
};

/* What the links that send to the same place by wire have in common. */
struct skiff_peer {
	struct skiff_peer_key key; /* fixed */
	struct rhash_head node; /* this and the next are under the lock in peer.c */
	unsigned int users;
	struct rcu_head rcu;

	spinlock_t lock; /* guards @congestion */
	struct skiff_congestion congestion;
	struct skiff_txq txq; /* has its own lock */

	/*
	 * When a link last greeted it, in jiffies and in its answers. A race only lets two do so.
	 */
	unsigned long greeted_at;
	u32 greeted_after;
};

/*
 * What a reliable link has found out about its peer by greetings. The responder's lock guards it.
 * The first four fields are also read without it.
 */
struct skiff_greeting {
	unsigned long due_at; /* the jiffy from which traffic gives cause to look at the rest */
	u16 frame_bytes; /* the largest frame that is known to reach the peer */
	u8 features; /* those of the peer, or none while frames are not known to reach it */
	u8 announced; /* our own, as the peer has last been told */

	unsigned long sent_at; /* the jiffy of the last hello or probe */
	unsigned long refused_at; /* that of the last complaint of frames that are not allowed */
	unsigned long resent_at; /* that in which the timer last had a packet sent again */
	u64 nonce; /* an answer to the present probes has it */
	u8 tries; /* how many hellos and probes have gone unanswered */
	bool probing;
	bool greeted; /* the peer has claimed to know native frames */
	bool answered; /* and has at some time proved it */
};

/* The part of a link that only the wire needs. It is allocated apart, as the QP has little room. */
struct skiff_wire {
	struct skiff_recovery recovery; /* the transport's */
	struct skiff_peer *peer; /* changed under both locks; only QP 1 sends without one */
	struct skiff_headers headers; /* of a connected link: changed under both locks */

	/* Under the requester's lock. */
	struct skiff_txq_sender requests;
	u32 newest_mark; /* that of @requests, with probes left out */
	unsigned long marked_at; /* the jiffy of that mark */
	bool silent; /* frames have gone unanswered, so RoCE is sent until something answers */

	/* Under the responder's lock. */
	struct skiff_txq_sender responses;
	struct skiff_route response_route;
	u64 carried_at; /* when a request last carried an ACK that had not been asked for */
	u64 next_cnp; /* the earliest time for one */
	struct skiff_greeting greeting;
	bool framed; /* the newest requests came in native frames, so their answers go in those */
	/* They came after this end last sent any of its own. It is also read without the lock. */
	bool unanswered;
};

struct skiff_link {
	/* Fixed. */
	struct skiff_nic *nic;
	struct skiff_wire *wire;
	struct skiff_deferred deferred; /* runs both halves */

	/* Changed under both locks. A UD QP's is that of its last AH, and the requester's alone. */
	struct skiff_path path;

	spinlock_t requester_lock; /* guards the next two, and the transport's requester */
	bool on_wire; /* it may hold a part of the window, wait for one, or have feedback */
	struct skiff_route request_route;

	struct skiff_transport transport;
	spinlock_t responder_lock; /* guards the transport's responder */
};

/* What one CPU needs to run a link. It is used only in that CPU's read-side sections. */
struct skiff_cpu {
	struct skiff_run run;
	struct skiff_span request;
	struct skiff_span response;
	struct skiff_train train;
	bool wire_used; /* this run of a requester has sent by wire, or is waiting to */
	u8 gaps[SKIFF_SACK_BYTES]; /* the payload of @response, if that is a selective ACK */
	int datagram_room; /* the bytes that the host's queue allows the train */
};

extern struct skiff_cpu __percpu *skiff_cpus;

/* link.c */
int skiff_links_init(void);
void skiff_links_exit(void);
int skiff_link_init(struct skiff_link *link, struct skiff_nic *nic,
		    const struct skiff_transport_config *config);
void skiff_link_free(struct skiff_link *link);
void skiff_link_set_path(struct skiff_link *link, const struct skiff_path *path);
void skiff_link_disconnect(struct skiff_link *link);
enum skiff_carrier skiff_link_carrier(const struct skiff_link *link, const struct skiff_path *path);
void skiff_link_congested(struct skiff_cpu *cpu, struct skiff_link *link,
			  const struct skiff_arrival *arrival, const struct skiff_span *span);

/* peer.c */
int skiff_peers_init(void);
void skiff_peers_exit(void);
struct skiff_peer *skiff_peer_get(const struct skiff_link *link, const struct skiff_path *path,
				  u8 mtu_shift, kuid_t uid, const void *client);
void skiff_peer_put(struct skiff_peer *peer);
struct skiff_peer *skiff_link_swap_peer(struct skiff_link *link, struct skiff_peer *peer);

/* direct.c */
void skiff_direct_send(struct skiff_cpu *cpu, struct skiff_link *link);

/* wire.c */
void skiff_wire_send(struct skiff_cpu *cpu, struct skiff_link *link);
void skiff_wire_leave(struct skiff_link *link);
void skiff_wire_respond(struct skiff_cpu *cpu, struct skiff_link *link);
void skiff_wire_acknowledge(struct skiff_cpu *cpu, struct skiff_link *link);
bool skiff_wire_still_queued(struct skiff_link *link);

/* greeting.c */
void skiff_greeting_reset(struct skiff_link *link);
void skiff_greet(struct skiff_cpu *cpu, struct skiff_link *link);
bool skiff_greeting_receive(struct skiff_cpu *cpu, const struct skiff_arrival *arrival,
			    const struct skiff_span *span);
void skiff_link_refuse_frames(struct skiff_cpu *cpu, struct skiff_link *link);
void skiff_link_resent(struct skiff_link *link);
void skiff_link_end_silence(struct skiff_link *link, const struct skiff_arrival *arrival);

/* datagram.c */
void skiff_send_datagrams(struct skiff_cpu *cpu, struct skiff_link *link);
void skiff_receive_datagrams(struct skiff_cpu *cpu, struct skiff_link *link,
			     const struct skiff_arrival *arrival, const struct skiff_span *span,
			     const struct skiff_span *end);

#define skiff_link_of(pointer) container_of(pointer, struct skiff_link, transport)

static inline void skiff_link_lock(struct skiff_link *link) __acquires(&link->requester_lock)
	__acquires(&link->responder_lock)
{
	spin_lock_bh(&link->requester_lock);
	spin_lock(&link->responder_lock);
}

static inline void skiff_link_unlock(struct skiff_link *link) __releases(&link->requester_lock)
	__releases(&link->responder_lock)
{
	spin_unlock(&link->responder_lock);
	spin_unlock_bh(&link->requester_lock);
}

/* Whether the link listens to what came from @source to @local. Under either lock. */
static inline bool skiff_link_hears(const struct skiff_link *link,
				    const struct skiff_address *local,
				    const struct in6_addr *source)
{
	const struct skiff_path *path = &link->path;

	/* One that has no peer yet drops the span by its state. */
	if (skiff_state(&link->transport) < IB_QPS_RTR ||
	    skiff_service(&link->transport) == SKIFF_UD)
		return true;
	return path->net_cookie == local->net_cookie && path->ifindex == local->ifindex &&
	       ipv6_addr_equal(&path->source, &local->gid) &&
	       ipv6_addr_equal(&path->destination, source);
}

/* What both ends offer: none if the link is to send RoCE. */
static inline u8 skiff_link_features(const struct skiff_link *link)
{
	/* Pairs with the release in take_answer(). */
	return smp_load_acquire(&link->wire->greeting.features) & READ_ONCE(link->nic->features);
}

/* Whether the device's features differ from those that the peer has last been told. */
static inline bool skiff_features_changed(const struct skiff_link *link)
{
	return unlikely(READ_ONCE(link->wire->greeting.announced) !=
			READ_ONCE(link->nic->features));
}

/* Whether skiff_greet() has anything to do. Only a link that has traffic on the wire asks. */
static inline bool skiff_greeting_is_due(const struct skiff_link *link)
{
	return unlikely(time_after_eq(jiffies, READ_ONCE(link->wire->greeting.due_at))) ||
	       skiff_features_changed(link);
}

/*
 * Requests have come by wire. A skiff peer changes its source port to escape a bad path, which may
 * as well be that of our answers, so these take the same port. Under the responder's lock.
 */
static inline void skiff_link_note_requests(struct skiff_link *link,
					    const struct skiff_arrival *arrival)
{
	struct skiff_wire *wire = link->wire;

	wire->framed = arrival->format;
	if (unlikely(arrival->source_port != wire->response_route.source_port) &&
	    wire->greeting.answered) {
		skiff_route_forget(&wire->response_route);
		wire->response_route.source_port = arrival->source_port;
	}
}

/* Sends what the requester has, by the carrier that its route leads to, within the CPU's budget. */
static inline void skiff_link_send(struct skiff_cpu *cpu, struct skiff_link *link)
{
	lockdep_assert_held(&link->requester_lock);
	if (skiff_service(&link->transport) == SKIFF_UD) {
		skiff_send_datagrams(cpu, link);
		return;
	}
	skiff_route_resolve(&link->request_route, link->nic, &link->path);
	if (link->request_route.carrier == SKIFF_CARRIER_DIRECT)
		skiff_direct_send(cpu, link);
	else
		skiff_wire_send(cpu, link);
}

/*
 * Ends each run of the requester. One that had nothing for the wire gives up its part of the shared
 * window and its place in the host's queue, so that other QPs can use them.
 */
static inline void skiff_link_end_send(struct skiff_cpu *cpu, struct skiff_link *link)
{
	if (link->on_wire && (!cpu->wire_used || skiff_state(&link->transport) >= IB_QPS_SQE))
		skiff_wire_leave(link);
	cpu->wire_used = false;
}

/*
 * A response or a timeout tells of the path, and the transport notes that in the QP. This sees to
 * it that the next run passes it on to the shared window, even if there is nothing to send.
 */
static inline void skiff_link_expect_feedback(struct skiff_link *link)
{
	link->on_wire = link->wire->peer;
}

/*
 * Sends the ACKs and responses that the responder owes. They go by wire, as the direct carrier has
 * taken its own already. They gather in the CPU's train until skiff_link_end_responses().
 */
static inline void skiff_link_respond(struct skiff_cpu *cpu, struct skiff_link *link)
{
	if (skiff_responder_owes(&link->transport))
		skiff_wire_respond(cpu, link);
}

static inline void skiff_link_end_responses(struct skiff_cpu *cpu, struct skiff_link *link)
{
	struct skiff_wire *wire = link->wire;

	skiff_train_end(&cpu->train);
	/* What it was waiting to send may have been flushed meanwhile. */
	if (unlikely(wire->responses.waits) && !skiff_responder_owes_response(&link->transport))
		skiff_txq_leave(&wire->peer->txq, &wire->responses, false);
}

/* The direct carrier has no headers, so @bytes are those of the payload. */
static inline void skiff_count_direct(const struct skiff_address *from,
				      const struct skiff_address *to, u32 packets, u32 bytes)
{
	struct skiff_stats __percpu *sender = from->nic->stats, *receiver = to->nic->stats;

	skiff_stat_add(sender, SKIFF_SENT_PKTS, packets);
	skiff_stat_add(sender, SKIFF_DIRECT_PKTS, packets);
	skiff_stat_add(sender, SKIFF_SENT_BYTES, bytes);
	skiff_stat_add(receiver, SKIFF_RCVD_PKTS, packets);
	skiff_stat_add(receiver, SKIFF_RCVD_BYTES, bytes);
}

#endif
