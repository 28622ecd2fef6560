/* SPDX-License-Identifier: GPL-2.0 OR BSD-2-Clause */
/*
 * Queue pairs and what they draw on.
 *
 * Locks nest as requester, responder, SRQ, feed, CQ. All are taken with softirqs off, and a CPU
 * holds at most one of each kind: on the direct carrier, its requester and its peer's responder.
 * The locks of a shared window and of a host queue nest inside a QP's, and nothing inside them.
 */
#ifndef SKIFF_ENGINE_QP_H
#define SKIFF_ENGINE_QP_H

#include <linux/hrtimer.h>

#include "engine/device.h"
#include "net/path.h"
#include "net/txq.h"
#include "transport/transport.h"

/* Fixed, but for @route. It is freed by RCU, because an AH may be destroyed where none can wait. */
struct skiff_av {
	struct rcu_head rcu;
	const struct ib_pd *pd;
	struct skiff_path path;
	struct skiff_shared_route route;
};

struct skiff_srq {
	struct ib_srq ib;
	struct skiff_context *context; /* NULL for a kernel client */
	u32 queue_id; /* fixed: the process's, for the completions in the SRQ's own CQ */

	spinlock_t lock; /* guards up to @memory */
	u32 limit;
	bool broken;
	struct skiff_tags *tags; /* NULL unless it matches tags */
	struct skiff_recv_queue queue;
	struct skiff_shared memory;

	struct mutex modify_lock;
	spinlock_t post_lock; /* guards a kernel client's end, with interrupts off */
};

/* Whether to let a stream of posts wait for the timer. */
struct skiff_burst {
	u64 deadline; /* 0 unless the send ring is watched */
	u16 refusals; /* how many more requests to turn down */
	u16 backoff;
	bool paid_off; /* a kick has served several posts since the watch began */
};

/* The part of a QP that only the wire needs. */
struct skiff_qp_recovery {
	struct skiff_recovery shared; /* the transport's */
	struct skiff_peer *peer; /* changed under both locks; only QP 1 sends without one */
	struct skiff_txq_sender requests;
	struct skiff_txq_sender replies;
	/* Under the requester's lock: the mark of @requests with probes left out, and its jiffy. */
	u32 newest_mark;
	unsigned long marked_at;
	u64 next_cnp; /* the earliest time for one; under the responder's lock */
	u64 early_expiry; /* of what is stashed: set under either lock, and cleared under both */
};

/* The core allocates it uncharged, and in a power of two: keep it within 1 KiB. */
struct skiff_qp {
	struct ib_qp ib;

	/* Fixed. */
	struct skiff_context *context; /* NULL for a kernel client */
	struct skiff_shared memory;
	u32 doorbell;
	u32 send_queue_id; /* this and the next are the process's, for its completions */
	u32 recv_queue_id;

	/* Changed under both locks. A UD QP's path, its last AH's, is the requester's alone. */
	bool dead; /* nothing may start the timer or the work any more */
	u8 sgid_index;
	bool on_wire; /* the requester's alone: it may be in a line, or have a share of a window */
	bool fed; /* see feed.h */
	struct skiff_path path;

	spinlock_t requester_lock; /* guards up to @timer, and transport.requester */
	int credit; /* what is left of the last turn's budget, for ACKs to go on with */
	struct skiff_ring send_ring;
	struct skiff_route request_route;
	struct skiff_burst burst;
	u64 timer_expiry; /* 0 unless @timer is started */
	struct hrtimer timer;

	struct skiff_transport transport;

	spinlock_t post_lock; /* guards a kernel client's end of both rings, with interrupts off */

	spinlock_t responder_lock; /* guards up to @reply_route, and transport.responder */
	struct skiff_recv_queue recv_queue; /* unused with an SRQ */
	struct skiff_route reply_route;

	unsigned long events; /* atomic bits: the events that @work is to give a kernel client */
	struct work_struct work;
};

static inline struct skiff_qp *to_skiff_qp(struct ib_qp *qp)
{
	return container_of(qp, struct skiff_qp, ib);
}

static inline struct skiff_srq *to_skiff_srq(struct ib_srq *srq)
{
	return container_of(srq, struct skiff_srq, ib);
}

static inline struct skiff_device *skiff_qp_device(const struct skiff_qp *qp)
{
	return to_skiff_device(qp->ib.device);
}

/* An XRC receive QP has no context either, and yet is a process's. */
static inline bool skiff_qp_has_kernel_client(const struct skiff_qp *qp)
{
	return !qp->context && !qp->ib.xrcd;
}

/* If not, it has an SRQ or is an XRC QP. */
static inline bool skiff_qp_has_recv_queue(const struct skiff_qp *qp)
{
	return qp->recv_queue.ring.header;
}

static inline struct skiff_qp *skiff_qp_of(struct skiff_transport *transport)
{
	return container_of(transport, struct skiff_qp, transport);
}

static inline struct skiff_qp_recovery *skiff_qp_recovery(const struct skiff_qp *qp)
{
	return container_of(qp->transport.recovery, struct skiff_qp_recovery, shared);
}

static inline void skiff_qp_lock_both(struct skiff_qp *qp) __acquires(&qp->requester_lock)
	__acquires(&qp->responder_lock)
{
	spin_lock_bh(&qp->requester_lock);
	spin_lock(&qp->responder_lock);
}

static inline void skiff_qp_unlock_both(struct skiff_qp *qp) __releases(&qp->requester_lock)
	__releases(&qp->responder_lock)
{
	spin_unlock(&qp->responder_lock);
	spin_unlock_bh(&qp->requester_lock);
}

/* In a hold. */
static inline struct skiff_qp *skiff_qp_find(const struct skiff_nic *nic, u32 qpn)
{
	return skiff_table_find(&container_of(nic, struct skiff_device, nic)->qps, qpn);
}

/* Whether the QP listens to what came from @source to @local. Under either lock. */
static inline bool skiff_qp_hears(const struct skiff_qp *qp, const struct skiff_address *local,
				  const struct in6_addr *source)
{
	const struct skiff_path *path = &qp->path;

	/* One that has no peer yet drops the span by its state. */
	if (qp->transport.service == SKIFF_UD || skiff_state(&qp->transport) < IB_QPS_RTR)
		return true;
	return path->net_cookie == local->net_cookie && path->ifindex == local->ifindex &&
	       ipv6_addr_equal(&path->source, &local->gid) &&
	       ipv6_addr_equal(&path->destination, source);
}

#endif
