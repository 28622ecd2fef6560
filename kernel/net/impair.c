// SPDX-License-Identifier: GPL-2.0 OR BSD-2-Clause
/* Loses, corrupts and delays finished packets, on their way to IP. */

#include <linux/rbtree.h>
#include <linux/sizes.h>

#include "mem/hold.h"
#include "net/impair.h"
#include "net/train.h"
#include "transport/drop.h"
#include "transport/packet.h"

/* Of memory, for each device. */
#define MAX_DELAYED_BYTES SZ_16M

struct delayed_cb {
	const struct skiff_address *local; /* its packets are dropped before it is freed */
	u64 due;
};

DEFINE_STATIC_KEY_DEFERRED_FALSE(skiff_faults_key, HZ);

/* Guards @delayed, the setting of @timer, and each device's delayed_bytes. */
static DEFINE_SPINLOCK(delay_lock);
static struct rb_root_cached delayed = RB_ROOT_CACHED;
static struct hrtimer timer;

static void discard(const struct skiff_address *local, struct sk_buff *skb,
		    enum skiff_counter reason)
{
	skiff_count_drop(local->nic->counters, 0, reason, 1);
	kfree_skb(skb);
}

static struct delayed_cb *cb_of(const struct rb_node *node)
{
	return (struct delayed_cb *)rb_entry(node, struct sk_buff, rbnode)->cb;
}

static bool is_due_before(struct rb_node *one, const struct rb_node *other)
{
	return cb_of(one)->due < cb_of(other)->due;
}

static bool enqueue(const struct skiff_address *local, struct sk_buff *skb, u32 delay_us)
{
	struct delayed_cb *cb = cb_of(&skb->rbnode);
	bool fits;

	cb->local = local;
	cb->due = ktime_get_ns() + (u64)delay_us * NSEC_PER_USEC;
	spin_lock(&delay_lock);
	fits = local->nic->delayed_bytes + skb->truesize <= MAX_DELAYED_BYTES;
	if (fits) {
		local->nic->delayed_bytes += skb->truesize;
		if (rb_add_cached(&skb->rbnode, &delayed, is_due_before))
			hrtimer_start(&timer, cb->due, HRTIMER_MODE_ABS_SOFT);
	}
	spin_unlock(&delay_lock);
	return fits;
}

static struct sk_buff *dequeue(struct rb_node *node)
{
	struct sk_buff *skb = rb_entry(node, struct sk_buff, rbnode);

	lockdep_assert_held(&delay_lock);
	cb_of(node)->local->nic->delayed_bytes -= skb->truesize;
	rb_erase_cached(node, &delayed);
	/* The node lies over the list pointers and the netdev. */
	memset(node, 0, sizeof(*node));
	return skb;
}

/* If none is due yet, the timer is set for the first. */
static struct sk_buff *take_due(void)
{
	struct sk_buff *skb = NULL;
	struct rb_node *first;

	spin_lock(&delay_lock);
	first = rb_first_cached(&delayed);
	if (first && cb_of(first)->due <= ktime_get_ns())
		skb = dequeue(first);
	else if (first)
		hrtimer_start(&timer, cb_of(first)->due, HRTIMER_MODE_ABS_SOFT);
	spin_unlock(&delay_lock);
	return skb;
}

static void send_late(struct sk_buff *skb)
{
	const struct skiff_address *local = cb_of(&skb->rbnode)->local;

	memset(skb->cb, 0, sizeof(skb->cb));
	if (READ_ONCE(local->nic->held_down))
		discard(local, skb, SKIFF_DROP_NO_ROUTE);
	else
		skiff_output_skb(local, skb, 1);
}

/* One work item sends them all, so that packets with the same delay stay in order. */
static void send_due(struct work_struct *work)
{
	struct sk_buff *skb;

	do {
		skiff_hold_begin();
		skb = take_due();
		if (skb)
			send_late(skb);
		skiff_hold_end();
		cond_resched();
	} while (skb);
}

static DECLARE_WORK(due_work, send_due);

static enum hrtimer_restart expire(struct hrtimer *unused)
{
	queue_work(system_highpri_wq, &due_work);
	return HRTIMER_NORESTART;
}

/* No hold can find the address any more. Its packets' dsts must not outlive its namespace. */
void skiff_impair_forget(const struct skiff_address *address)
{
	struct rb_node *node, *next;

	spin_lock_bh(&delay_lock);
	for (node = rb_first_cached(&delayed); node; node = next) {
		next = rb_next(node);
		if (cb_of(node)->local == address)
			discard(address, dequeue(node), SKIFF_DROP_NO_ROUTE);
	}
	spin_unlock_bh(&delay_lock);
	/* One may be being sent. */
	skiff_holds_wait();
}

/* The BTH is spared, so that the packet reaches its QP's device and is found out by its ICRC. */
static void flip_bit(struct sk_buff *skb, u32 spot)
{
	u8 *start = skb_transport_header(skb) + SKIFF_UDP_BYTES + SKIFF_BTH_BYTES;
	u32 bit = spot % ((skb_tail_pointer(skb) - start) * BITS_PER_BYTE);

	start[bit / BITS_PER_BYTE] ^= BIT(bit % BITS_PER_BYTE);
}

bool skiff_impair_take(const struct skiff_address *local, const struct skiff_path *path,
		       struct sk_buff *skb)
{
	struct skiff_fate fate = skiff_engine_fate(local->nic, path);

	if (fate.lost) {
		discard(local, skb, SKIFF_FAULT_LOST_PKTS);
		return true;
	}
	/* A packet that waits must not keep a whole chunk of the pool. */
	if ((fate.corrupted || fate.delay_us) && skb_linearize(skb)) {
		discard(local, skb, SKIFF_SEND_ERR);
		return true;
	}
	if (fate.corrupted) {
		flip_bit(skb, fate.spot);
		skiff_count(local->nic->counters, SKIFF_FAULT_CORRUPTED_PKTS, 1);
	}
	if (!fate.delay_us)
		return false;
	if (!skb_dst_force(skb))
		discard(local, skb, SKIFF_DROP_NO_ROUTE);
	else if (enqueue(local, skb, fate.delay_us))
		skiff_count(local->nic->counters, SKIFF_FAULT_DELAYED_PKTS, 1);
	else
		discard(local, skb, SKIFF_FAULT_OVERFLOW_PKTS);
	return true;
}

void skiff_impair_init(void)
{
	hrtimer_setup(&timer, expire, CLOCK_MONOTONIC, HRTIMER_MODE_ABS_SOFT);
}

/* The addresses have gone, and their packets with them, so nothing sets the timer again. */
void skiff_impair_exit(void)
{
	hrtimer_cancel(&timer);
	cancel_work_sync(&due_work);
	static_key_deferred_flush(&skiff_faults_key);
}
