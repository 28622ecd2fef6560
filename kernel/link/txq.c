// SPDX-License-Identifier: GPL-2.0 OR BSD-2-Clause
/*
 * Limits what senders have waiting in the host's queues.
 *
 * A packet may sit in a qdisc long after its QP, its device and this module have gone, so it must
 * not point to any of them. It is charged to a socket that is used for nothing else. The stack
 * keeps that for as long as it needs it, and wakes its wait queue as the bytes leave.
 *
 * The limit follows the network's speed, so that about a millisecond's worth waits. That is enough
 * to keep the netdev busy, and too little for a short queue to overflow or CoDel to start dropping.
 */

#include <linux/sizes.h>
#include <net/sch_generic.h>

#include "link/txq.h"

#define MIN_LIMIT SZ_8K
#define FIRST_LIMIT SZ_16K
#define MAX_LIMIT SZ_1M
/* About what a TCP stream keeps queued on a short path. */
#define COMPETING_LIMIT SZ_128K
#define COMPETING_NS NSEC_PER_SEC

/* How long the bytes of one turn, which are half the limit, should take to leave. */
#define TURN_NS (500 * NSEC_PER_USEC)
#define SHORT_WAITS 3
#define MAX_OVERTAKING 8
#define RETRY_NS NSEC_PER_MSEC
/* After so many, it is a filter that drops the packet, and not a queue that is full. */
#define MAX_REFUSALS 1000
/* Datagrams to other destinations wait behind the one that is refused. */
#define MAX_DATAGRAM_REFUSALS 32

/* The socket is writable while it holds less than half its buffer. */
static void set_limit(struct skiff_txq *txq, u32 limit)
{
	limit = clamp_t(u32, limit, MIN_LIMIT, MAX_LIMIT);
	WRITE_ONCE(txq->limit, limit);
	WRITE_ONCE(txq->socket->sk->sk_sndbuf, 2 * limit);
}

/*
 * The socket has room again. This is called wherever an skb is freed, hard interrupts included, so
 * it leaves the work to the timer.
 */
static int writable(struct wait_queue_entry *wait, unsigned int mode, int flags, void *key)
{
	hrtimer_start(&container_of(wait, struct skiff_txq, wait)->timer, 0, HRTIMER_MODE_REL_SOFT);
	return 0;
}

static void stop_waiting(struct skiff_txq *txq)
{
	if (txq->full_at)
		remove_wait_queue(sk_sleep(txq->socket->sk), &txq->wait);
	txq->full_at = 0;
}

/* Returns false if there is room after all. */
static bool wait_for_room(struct skiff_txq *txq)
{
	txq->full_at = ktime_get_ns();
	hrtimer_start(&txq->timer, SKIFF_TXQ_STUCK_NS, HRTIMER_MODE_REL_SOFT);
	add_wait_queue(sk_sleep(txq->socket->sk), &txq->wait);
	/* Either we see the bytes gone, or whoever frees them sees us; see wq_has_sleeper(). */
	smp_mb();
	if (skiff_txq_bytes(txq) >= txq->limit)
		return true;
	stop_waiting(txq);
	return false;
}

/* Gives the next turn to the first in line, if there is room. It is woken unless it is @self. */
static void serve(struct skiff_txq *txq, const struct skiff_txq_sender *self)
{
	lockdep_assert_held(&txq->lock);
	if (!txq->chosen && !txq->paused && !list_empty(&txq->waiting)) {
		bool full = skiff_txq_bytes(txq) >= txq->limit;

		if (!full)
			WRITE_ONCE(txq->stuck, false);
		if (full && !txq->stuck && wait_for_room(txq)) {
			txq->paused = true;
		} else {
			txq->chosen =
				list_first_entry(&txq->waiting, struct skiff_txq_sender, node);
			list_del_init(&txq->chosen->node);
			txq->overtaken = 0;
			if (txq->chosen != self)
				skiff_defer(txq->chosen->wake);
		}
	}
	WRITE_ONCE(txq->contended, txq->chosen || txq->paused || txq->stuck || txq->used_up_at);
}

/* The queue was full, and it has taken @waited for a turn's worth to leave. */
static void adapt(struct skiff_txq *txq, u64 waited, u64 now)
{
	u32 limit = txq->limit;

	/* The first wait of a series is for only a part of a turn. */
	txq->short_waits = waited < TURN_NS / 2 ? min(txq->short_waits + 1, SHORT_WAITS) : 0;
	if (!skiff_txq_bytes(txq)) {
		/* The queue has run empty, so the netdev was left idle. */
		set_limit(txq, limit + (txq->short_waits ? limit : limit / 4));
	} else if (txq->short_waits == SHORT_WAITS) {
		set_limit(txq, limit + limit / 4);
	} else if (waited < TURN_NS * 3 / 2 || now < txq->raised_until) {
		return;
	} else if (waited > 10 * TURN_NS && limit == MIN_LIMIT && txq->service == SKIFF_RC) {
		/*
		 * Even the smallest limit drains slowly, so other traffic fills the queue, and a
		 * FIFO serves each flow by how much it has queued. Only reliable senders, which
		 * retransmit what is lost, can afford to compete.
		 */
		set_limit(txq, COMPETING_LIMIT);
		txq->raised_until = now + COMPETING_NS;
	} else {
		set_limit(txq, waited > 4 * TURN_NS ? limit / 2 : limit - limit / 4);
	}
}

static enum hrtimer_restart resume(struct hrtimer *timer)
{
	struct skiff_txq *txq = container_of(timer, struct skiff_txq, timer);
	u64 now = ktime_get_ns(), full_at;

	skiff_read_lock();
	spin_lock(&txq->lock);
	full_at = txq->full_at;
	stop_waiting(txq);
	if (full_at && now > full_at && skiff_txq_bytes(txq) < txq->limit)
		adapt(txq, now - full_at, now);
	else if (full_at && now >= full_at + SKIFF_TXQ_STUCK_NS)
		WRITE_ONCE(txq->stuck, true);
	txq->paused = false;
	serve(txq, NULL);
	spin_unlock(&txq->lock);
	skiff_run_deferred(SKIFF_RUN_BUDGET, true);
	skiff_read_unlock();
	return HRTIMER_NORESTART;
}

/*
 * Raises the limit if a sender's whole turn has left at once. On a fast network nobody ever waits,
 * so adapt() does not run, but turns that are too short make short trains.
 */
static void judge_last_turn(struct skiff_txq *txq)
{
	bool empty = !skiff_txq_bytes(txq);
	bool recent = ktime_get_ns() < txq->used_up_at + TURN_NS / 2;

	if (empty && recent)
		set_limit(txq, 2 * txq->limit);
	if (empty || !recent)
		txq->used_up_at = 0;
}

u32 skiff_txq_contend(struct skiff_txq *txq, struct skiff_txq_sender *sender, bool small)
{
	u32 bytes = 0;

	skiff_assert_read_locked();
	spin_lock(&txq->lock);
	if (txq->used_up_at)
		judge_last_turn(txq);
	if (!sender->waits)
		list_add_tail(&sender->node, &txq->waiting);
	sender->waits = true;
	serve(txq, sender);
	if (txq->chosen == sender) {
		bytes = txq->limit / 2;
	} else if (small && !sender->refusals && txq->overtaken < MAX_OVERTAKING) {
		txq->overtaken++;
		bytes = 1;
	}
	spin_unlock(&txq->lock);
	return bytes;
}

void skiff_txq_pass_on(struct skiff_txq *txq, struct skiff_txq_sender *sender, bool used_up)
{
	skiff_assert_read_locked();
	spin_lock(&txq->lock);
	list_del_init(&sender->node);
	sender->waits = false;
	if (txq->chosen == sender)
		txq->chosen = NULL;
	if (used_up && txq->limit < MAX_LIMIT)
		txq->used_up_at = ktime_get_ns();
	serve(txq, NULL);
	spin_unlock(&txq->lock);
}

static int has_backlog(struct net_device *netdev, struct netdev_nested_priv *unused)
{
	return !qdisc_all_tx_empty(netdev);
}

/*
 * The stack has dropped a packet or a @train for @netdev. Returns whether to try it again. A
 * filter, or a netdev that is down, gives the same error as a full queue, and must not be waited
 * for.
 */
bool skiff_txq_refused(struct skiff_txq *txq, struct skiff_txq_sender *sender,
		       struct net_device *netdev, bool train)
{
	bool again;

	skiff_assert_read_locked();
	spin_lock(&txq->lock);
	again = sender->refusals <
			(txq->service == SKIFF_UD ? MAX_DATAGRAM_REFUSALS : MAX_REFUSALS) &&
		((train && txq->limit > MIN_LIMIT) || skiff_txq_bytes(txq) ||
		 has_backlog(netdev, NULL) ||
		 netdev_walk_all_lower_dev_rcu(netdev, has_backlog, NULL));
	if (again) {
		sender->refusals++;
		stop_waiting(txq);
		set_limit(txq, txq->limit / 2);
		txq->raised_until = 0;
		txq->used_up_at = 0;
		txq->paused = true;
		WRITE_ONCE(txq->contended, true);
		hrtimer_start(&txq->timer, RETRY_NS, HRTIMER_MODE_REL_SOFT);
	}
	spin_unlock(&txq->lock);
	return again;
}

/* The socket is in the first namespace, which no packet can outlive. */
int skiff_txq_init(struct skiff_txq *txq, enum skiff_service service)
{
	int err = sock_create_kern(&init_net, AF_INET, SOCK_DGRAM, IPPROTO_UDP, &txq->socket);

	if (err)
		return err;
	/* This makes the stack take its shorter way when it frees an skb. */
	sock_set_flag(txq->socket->sk, SOCK_RCU_FREE);
	txq->service = service;
	spin_lock_init(&txq->lock);
	INIT_LIST_HEAD(&txq->waiting);
	init_waitqueue_func_entry(&txq->wait, writable);
	hrtimer_setup(&txq->timer, resume, CLOCK_MONOTONIC, HRTIMER_MODE_REL_SOFT);
	set_limit(txq, FIRST_LIMIT);
	return 0;
}

/* Every sender has left, so nothing starts to wait on the socket again. */
void skiff_txq_destroy(struct skiff_txq *txq)
{
	spin_lock_bh(&txq->lock);
	stop_waiting(txq);
	spin_unlock_bh(&txq->lock);
	hrtimer_cancel(&txq->timer);
	sock_release(txq->socket);
}
