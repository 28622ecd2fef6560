/* SPDX-License-Identifier: GPL-2.0 OR BSD-2-Clause */
/*
 * Backpressure, as TCP's small queues give it: bounds the bytes that a group of senders has waiting
 * in this host's qdiscs and NIC, and wakes the senders in turn as those leave.
 */
#ifndef SKIFF_LINK_TXQ_H
#define SKIFF_LINK_TXQ_H

#include <linux/hrtimer.h>
#include <net/sock.h>

#include "lib/sync.h"
#include "proto/span.h"

/* Time in the host's queue counts towards no QP's timeout, unless it is stuck for this long. */
#define SKIFF_TXQ_STUCK_NS (10 * NSEC_PER_SEC)

/* A QP's requester or responder, as one that sends through a host queue. */
struct skiff_txq_sender {
	struct skiff_deferred *wake; /* fixed: what runs its QP */
	struct list_head node; /* under the queue's lock */
	/* Under the lock of the QP's half. */
	u32 mark; /* the queue's @total after its newest packet */
	u16 refusals; /* in a row */
	bool had_train; /* so that all its packets need a UDP checksum */
	bool waits; /* it is in the line, or it is its turn */
};

/* A host queue: the bytes that a group of senders has waiting, and the line of those senders. */
struct skiff_txq {
	/* Fixed. */
	struct socket *socket;
	enum skiff_service service;

	atomic_t total; /* all bytes that have ever been charged */

	spinlock_t lock; /* guards the rest; the next three are also read without it */
	u32 limit; /* on the bytes that wait */
	bool contended; /* a sender may not go ahead on the strength of the limit alone */
	bool stuck; /* while it stays full, senders are let through and their packets dropped */
	u64 used_up_at; /* when a sender last wanted more than one turn gave it, or 0 */
	struct list_head waiting;
	struct skiff_txq_sender *chosen; /* whose turn it is */
	u8 overtaken; /* by how many small messages, since a waiting sender was last chosen */
	u8 short_waits; /* in a row */
	bool paused; /* nobody is chosen until @timer fires */
	u64 full_at; /* since when @wait has been on the socket's wait queue, or 0 */
	u64 raised_until; /* the limit competes with other traffic, and is not lowered till then */
	struct wait_queue_entry wait;
	struct hrtimer timer;
};

int skiff_txq_init(struct skiff_txq *txq, enum skiff_service service);
void skiff_txq_destroy(struct skiff_txq *txq);

/* These need the lock of the sender's half of its QP. */
u32 skiff_txq_contend(struct skiff_txq *txq, struct skiff_txq_sender *sender, bool small);
void skiff_txq_pass_on(struct skiff_txq *txq, struct skiff_txq_sender *sender, bool used_up);
bool skiff_txq_refused(struct skiff_txq *txq, struct skiff_txq_sender *sender,
		       struct net_device *netdev, bool train);

static inline u32 skiff_txq_bytes(const struct skiff_txq *txq)
{
	return sk_wmem_alloc_get(txq->socket->sk);
}

static inline u32 skiff_txq_total(const struct skiff_txq *txq)
{
	return atomic_read(&txq->total);
}

/* Whether anybody may send, with no need to wait for a turn. */
static inline bool skiff_txq_is_open(const struct skiff_txq *txq)
{
	return !READ_ONCE(txq->contended) && skiff_txq_bytes(txq) < READ_ONCE(txq->limit);
}

/*
 * Returns how many bytes the sender may send, which skiff_txq_leave() must follow. After 0 it is
 * woken when its turn has come. A @small message may pass the line.
 */
static inline u32 skiff_txq_admit(struct skiff_txq *txq, struct skiff_txq_sender *sender,
				  bool small)
{
	if (likely(skiff_txq_is_open(txq)))
		return READ_ONCE(txq->limit) / 2;
	return skiff_txq_contend(txq, sender, small);
}

/* Ends a sender's turn, or its wait. @used_up says that it has sent all that it was allowed. */
static inline void skiff_txq_leave(struct skiff_txq *txq, struct skiff_txq_sender *sender,
				   bool used_up)
{
	if (unlikely(sender->waits || used_up))
		skiff_txq_pass_on(txq, sender, used_up);
}

static inline bool skiff_txq_is_stuck(const struct skiff_txq *txq)
{
	return unlikely(READ_ONCE(txq->stuck)) && skiff_txq_bytes(txq) >= READ_ONCE(txq->limit);
}

static inline void skiff_txq_charge(struct skiff_txq *txq, struct skiff_txq_sender *sender,
				    struct sk_buff *skb)
{
	skb_set_owner_w(skb, txq->socket->sk);
	sender->mark = atomic_add_return(skb->truesize, &txq->total);
}

/* Whether the packet that set a sender's @mark is still queued, if packets leave in order. */
static inline bool skiff_txq_holds(const struct skiff_txq *txq, u32 mark)
{
	return skiff_txq_bytes(txq) > skiff_txq_total(txq) - mark;
}

#endif
