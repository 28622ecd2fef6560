// SPDX-License-Identifier: GPL-2.0 OR BSD-2-Clause
/* Loses, corrupts and delays finished packets on their way to IP, and sets up the hooks. */

#include <linux/rbtree.h>
#include <linux/siphash.h>
#include <linux/sizes.h>

#include "ext/fault/fault.h"
#include "proto/frame.h"

/* How much memory the delayed packets of one device may use. */
#define MAX_DELAYED_BYTES SZ_16M

/* The random numbers that are drawn for one packet. */
enum draw {
	DRAW_LOSS,
	DRAW_CORRUPTION,
	DRAW_SPOT,
	DRAW_DELAY,
};

/* In the cb of a delayed skb, under delay_lock. */
struct delayed_cb {
	const struct skiff_address *local; /* its packets are dropped before it is freed */
	u64 due; /* when to send it, as from ktime_get_ns() */
};

/* Guards @delayed, the setting of @timer, and each device's hook_bytes. */
static DEFINE_SPINLOCK(delay_lock);
static struct rb_root_cached delayed = RB_ROOT_CACHED;
static struct hrtimer timer;

static void discard(const struct skiff_address *local, struct sk_buff *skb, enum skiff_stat reason)
{
	skiff_stat_drop(local->nic->stats, 0, reason, 1);
	kfree_skb(skb);
}

/* Of an skb that has been made linear. */
static u8 *udp_payload(const struct sk_buff *skb)
{
	return skb_transport_header(skb) + SKIFF_UDP_BYTES;
}

static struct delayed_cb *cb_of(const struct rb_node *node)
{
	return (struct delayed_cb *)rb_entry(node, struct sk_buff, rbnode)->cb;
}

static bool is_due_before(struct rb_node *one, const struct rb_node *other)
{
	return cb_of(one)->due < cb_of(other)->due;
}

/* Returns false if the device has too many delayed packets already. */
static bool enqueue(const struct skiff_address *local, struct sk_buff *skb, u32 delay_us)
{
	struct delayed_cb *cb = cb_of(&skb->rbnode);
	bool fits;

	cb->local = local;
	cb->due = ktime_get_ns() + (u64)delay_us * NSEC_PER_USEC;
	spin_lock(&delay_lock);
	fits = local->nic->hook_bytes + skb->truesize <= MAX_DELAYED_BYTES;
	if (fits) {
		local->nic->hook_bytes += skb->truesize;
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
	cb_of(node)->local->nic->hook_bytes -= skb->truesize;
	rb_erase_cached(node, &delayed);
	/* In an skb the node shares a union with the list pointers and the netdev. */
	memset(node, 0, sizeof(*node));
	return skb;
}

/* Returns the first packet if it is due. If it is not due yet, sets the timer for it. */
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

/* One work item sends them all, so that packets with the same delay stay in order. */
static void send_due(struct work_struct *work)
{
	struct sk_buff *skb;

	skiff_read_lock();
	while ((skb = take_due())) {
		const struct skiff_address *local = cb_of(&skb->rbnode)->local;

		memset(skb->cb, 0, sizeof(skb->cb));
		if (READ_ONCE(local->nic->held_down))
			discard(local, skb, SKIFF_DROP_NO_ROUTE);
		else
			skiff_output_skb(local, skb, 1, *udp_payload(skb) == SKIFF_FRAME_OPCODE);
		skiff_read_unlock();
		cond_resched();
		skiff_read_lock();
	}
	skiff_read_unlock();
}

static DECLARE_WORK(due_work, send_due);

static enum hrtimer_restart expire(struct hrtimer *unused)
{
	queue_work(system_highpri_wq, &due_work);
	return HRTIMER_NORESTART;
}

/*
 * Drops the delayed packets of an address that has been unpublished, because their dsts must not
 * outlive its network namespace.
 */
static void forget_address(const struct skiff_address *address)
{
	struct rb_node *node, *next;

	spin_lock_bh(&delay_lock);
	for (node = rb_first_cached(&delayed); node; node = next) {
		next = rb_next(node);
		if (cb_of(node)->local == address)
			discard(address, dequeue(node), SKIFF_DROP_NO_ROUTE);
	}
	spin_unlock_bh(&delay_lock);
	/* send_due() may have just taken one off the tree. */
	skiff_synchronize();
}

/* The first header is left alone, so that the packet gets as far as the check of its CRC. */
static void flip_bit(struct sk_buff *skb, u32 spot)
{
	u8 *start = udp_payload(skb) + SKIFF_BTH_BYTES;
	u32 bit = spot % ((skb_tail_pointer(skb) - start) * BITS_PER_BYTE);

	start[bit / BITS_PER_BYTE] ^= BIT(bit % BITS_PER_BYTE);
}

/* It depends only on the seed and the packet's number, so a test can be repeated anywhere. */
static u32 draw(const struct skiff_fault_rule *rule, u64 packet, enum draw which)
{
	const siphash_key_t key = { { rule->seed } };

	return siphash_2u64(packet, which, &key);
}

static bool happens(const struct skiff_fault_rule *rule, u64 packet, enum draw which, u32 chance)
{
	return reciprocal_scale(draw(rule, packet, which), SKIFF_FAULT_CERTAIN) < chance;
}

/* The packet hook. Returns whether it has dropped or delayed @skb. */
static bool take_packet(const struct skiff_address *local, const struct skiff_path *path,
			struct sk_buff *skb)
{
	struct skiff_fault_rule *rule = skiff_faults_find(local->nic, path, SKIFF_FAULT_ON_PACKETS);
	bool corrupt, delay;
	u64 packet;

	if (!rule)
		return false;
	packet = atomic64_inc_return(&rule->seen[SKIFF_FAULT_ON_PACKETS]);
	if (happens(rule, packet, DRAW_LOSS, rule->loss)) {
		discard(local, skb, SKIFF_FAULT_LOST_PKTS);
		return true;
	}
	corrupt = happens(rule, packet, DRAW_CORRUPTION, rule->corruption);
	delay = happens(rule, packet, DRAW_DELAY, rule->delay_chance);
	/* A delayed packet must not keep a whole chunk of the buffer pool allocated. */
	if ((corrupt || delay) && skb_linearize(skb)) {
		discard(local, skb, SKIFF_SEND_ERR);
		return true;
	}
	if (corrupt) {
		flip_bit(skb, draw(rule, packet, DRAW_SPOT));
		skiff_stat_add(local->nic->stats, SKIFF_FAULT_CORRUPTED_PKTS, 1);
	}
	if (!delay)
		return false;
	if (!skb_dst_force(skb))
		discard(local, skb, SKIFF_DROP_NO_ROUTE);
	else if (enqueue(local, skb, rule->delay_us))
		skiff_stat_add(local->nic->stats, SKIFF_FAULT_DELAYED_PKTS, 1);
	else
		discard(local, skb, SKIFF_FAULT_OVERFLOW_PKTS);
	return true;
}

static const struct skiff_hooks hooks = {
	.request = skiff_faults_fail_request,
	.no_recv = skiff_faults_deny_recv,
	.packet = take_packet,
	.address_gone = forget_address,
};

int skiff_faults_init(void)
{
	hrtimer_setup(&timer, expire, CLOCK_MONOTONIC, HRTIMER_MODE_ABS_SOFT);
	skiff_hooks = &hooks;
	skiff_faults_add_commands();
	return 0;
}

/* All addresses and their delayed packets have gone, so nothing can set the timer again. */
void skiff_faults_exit(void)
{
	hrtimer_cancel(&timer);
	cancel_work_sync(&due_work);
	static_key_deferred_flush(&skiff_hooks_key);
}
