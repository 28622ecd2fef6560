// SPDX-License-Identifier: GPL-2.0 OR BSD-2-Clause
/*
 * Writes spans, packet by packet, into the buffers of the captures that want them, and is the file
 * from which each is read. The reader adds the outer headers and the ICRC.
 */

#include <linux/anon_inodes.h>
#include <linux/file.h>
#include <linux/kfifo.h>
#include <linux/poll.h>
#include <net/dsfield.h>
#include <rdma/skiff_capture.h>

#include "link/capture.h"
#include "link/mcast.h"

/* It lasts as long as its file, which may be longer than its device. */
struct skiff_capture {
	struct skiff_capture_filter filter; /* fixed */
	struct hlist_node node; /* on its device's list until it is stopped; under captures_lock */
	bool stopped; /* nothing more will be written; set under captures_lock */

	spinlock_t lock; /* guards the writing end of @fifo, and the counts; it is innermost */
	u64 dropped;
	u64 dropped_told; /* as many as the records have told of */
	DECLARE_KFIFO_PTR(fifo, u8);

	struct mutex read_lock; /* guards the reading end */
	wait_queue_head_t readable;
	u8 bytes[];
};

/* Turning the key off is put off, so that captures which come and go do not keep patching code. */
DEFINE_STATIC_KEY_DEFERRED_FALSE(skiff_capture_key, HZ);
static DEFINE_MUTEX(captures_lock);

/* Writing */

/* Writes @record and what follows it, or counts a drop. Either way it steps over the payload. */
static void write_packet(struct skiff_capture *capture, struct skiff_capture_record *record,
			 const u8 *header, struct skiff_cursor *payload)
{
	if (kfifo_avail(&capture->fifo) < sizeof(*record) + record->header_bytes + record->length) {
		capture->dropped += !(record->flags & SKIFF_CAPTURE_CUT);
		skiff_cursor_skip(payload, record->length);
		return;
	}
	record->dropped = min_t(u64, capture->dropped - capture->dropped_told, U32_MAX);
	capture->dropped_told = capture->dropped;
	kfifo_in(&capture->fifo, (u8 *)record, sizeof(*record));
	kfifo_in(&capture->fifo, header, record->header_bytes);
	for (u32 left = record->length, step; left; left -= step) {
		step = min(left, skiff_cursor_contig(payload));
		kfifo_in(&capture->fifo, skiff_cursor_take(payload, step), step);
	}
}

/* @record has what the span's packets share, and the offset into the first. */
static void write_span(struct skiff_capture *capture, struct skiff_capture_record record,
		       const struct skiff_span *span)
{
	/* RoCE has nothing like a poll, or the list of gaps in a selective ACK. */
	u32 packets = skiff_span_is_poll(span) ? 0 : span->packets;
	u32 left = span->op == SKIFF_OP_ACK ? 0 : span->length;
	struct skiff_cursor payload = span->payload;
	u8 header[SKIFF_MAX_HEADER_BYTES];

	spin_lock(&capture->lock);
	record.time = ktime_get_real_ns();
	for (u32 index = 0; index < packets; index++, left -= record.length, record.offset = 0) {
		u8 opcode = skiff_packet_opcode(span, index);

		record.length = min_t(u32, left, span->segment - record.offset);
		record.header_bytes = skiff_opcodes[opcode].header_bytes;
		if (skiff_span_packet_flags(span, index) & SKIFF_CUT)
			record.flags |= SKIFF_CAPTURE_CUT;
		skiff_packet_write(span, index, opcode, record.offset + record.length, header);
		if (span->op == SKIFF_OP_CNP)
			header[SKIFF_BTH_VARIANT_BYTE] = SKIFF_BTH_BECN;
		write_packet(capture, &record, header, &payload);
	}
	spin_unlock(&capture->lock);
	if (wq_has_sleeper(&capture->readable))
		wake_up_interruptible_poll(&capture->readable, EPOLLIN);
}

static bool sees_address(const struct skiff_capture *capture, const struct skiff_address *local)
{
	return capture->filter.every_namespace || capture->filter.net_cookie == local->net_cookie;
}

static bool sees_qp(const struct skiff_capture *capture, const struct skiff_address *local, u32 qpn)
{
	return sees_address(capture, local) && (!capture->filter.qpn || capture->filter.qpn == qpn);
}

/* @from and @to are the two ends of the direct carrier, or on the wire @to is NULL. */
void __skiff_capture_sent(const struct skiff_link *link, const struct skiff_address *from,
			  const struct skiff_address *to, __be16 source_port,
			  const struct skiff_span *span)
{
	/* A connected link sends its greetings as QP 1. */
	u32 qpn = span->service == SKIFF_UD ? span->src_qpn : skiff_qpn(&link->transport);
	struct skiff_capture_record record = {
		.flow_label = link->path.flow_label,
		.source_port = source_port,
		.traffic_class = link->path.traffic_class | link->path.ecn,
		.hop_limit = link->path.hop_limit,
	};
	struct skiff_capture *capture;

	skiff_assert_read_locked();
	memcpy(record.source, &link->path.source, sizeof(record.source));
	memcpy(record.destination, &link->path.destination, sizeof(record.destination));
	hlist_for_each_entry_rcu(capture, &from->nic->captures, node)
		if (sees_qp(capture, from, qpn))
			write_span(capture, record, span);
	if (!to)
		return;
	/* A packet that a device sends to itself is shown once. */
	record.flags = SKIFF_CAPTURE_INBOUND;
	hlist_for_each_entry_rcu(capture, &to->nic->captures, node)
		if (sees_qp(capture, to, span->dest_qpn) &&
		    !(to->nic == from->nic && sees_qp(capture, from, qpn)))
			write_span(capture, record, span);
}

static bool is_in_group(const struct skiff_nic *nic, u32 qpn, const struct in6_addr *group)
{
	const struct skiff_membership *member;

	hlist_for_each_entry_rcu(member, skiff_mcast_bucket(group), node)
		if (member->group->nic == nic && skiff_qpn(&member->link->transport) == qpn &&
		    ipv6_addr_equal(&member->group->gid, group))
			return true;
	return false;
}

static bool sees_arrival(const struct skiff_capture *capture, const struct skiff_address *local,
			 const struct skiff_arrival *arrival, const struct skiff_span *span)
{
	u32 qpn = capture->filter.qpn;

	if (!sees_address(capture, local))
		return false;
	if (qpn)
		return arrival->local ? span->dest_qpn == qpn :
					is_in_group(local->nic, qpn, &arrival->destination);
	/* What comes from the device's own address has been shown as it left. */
	return !skiff_address_of_nic(local->nic, local->net_cookie, local->ifindex,
				     &arrival->source);
}

void skiff_capture_arrival(const struct skiff_arrival *arrival)
{
	const struct skiff_address *local =
		arrival->local ?: skiff_address_of_netdev(arrival->net_cookie, arrival->ifindex);
	const struct ipv6hdr *ipv6 = arrival->ip_header;
	const struct iphdr *ipv4 = arrival->ip_header;
	struct skiff_capture_record record = {
		.flow_label = arrival->ipv4 ? 0 : ntohl(ip6_flowlabel(ipv6)),
		.source_port = arrival->source_port,
		.flags = SKIFF_CAPTURE_INBOUND,
		.traffic_class = arrival->ipv4 ? ipv4->tos : ipv6_get_dsfield(ipv6),
		.hop_limit = arrival->ipv4 ? ipv4->ttl : ipv6->hop_limit,
	};
	struct skiff_capture *capture;

	skiff_assert_read_locked();
	if (!local)
		return;
	memcpy(record.source, &arrival->source, sizeof(record.source));
	memcpy(record.destination, &arrival->destination, sizeof(record.destination));
	hlist_for_each_entry_rcu(capture, &local->nic->captures, node) {
		for (u32 i = 0; i < arrival->count; i++) {
			const struct skiff_span *span = &arrival->spans[i];

			record.offset = arrival->format ? span->offset : 0;
			if (sees_arrival(capture, local, arrival, span))
				write_span(capture, record, span);
		}
	}
}

/* Starting and stopping */

static int start_capture(struct skiff_capture *capture, struct skiff_nic *nic)
{
	const struct skiff_capture *other;
	unsigned int count = 0, all = 0;

	lockdep_assert_held(&captures_lock);
	if (!nic->may_capture)
		return -ENODEV;
	hlist_for_each_entry(other, &nic->captures, node) {
		count += other->filter.net_cookie == capture->filter.net_cookie;
		all++;
	}
	/* Every span is held against each capture, and a container can make namespaces at will. */
	if (count == SKIFF_CAPTURES_MAX ||
	    (all >= 8 * SKIFF_CAPTURES_MAX && !capture->filter.every_namespace))
		return -EBUSY;
	static_branch_deferred_inc(&skiff_capture_key);
	hlist_add_head_rcu(&capture->node, &nic->captures);
	return 0;
}

static void stop_capture(struct skiff_capture *capture)
{
	lockdep_assert_held(&captures_lock);
	if (hlist_unhashed(&capture->node))
		return;
	hlist_del_init_rcu(&capture->node);
	skiff_synchronize();
	static_branch_slow_dec_deferred(&skiff_capture_key);
	/* Whoever sees this sees the last record. Pairs with the acquire in is_stopped(). */
	smp_store_release(&capture->stopped, true);
	wake_up_interruptible_poll(&capture->readable, EPOLLIN | EPOLLHUP);
}

/* A device allows captures while it is registered. Those that it has at the end are stopped. */
void skiff_captures_allow(struct skiff_nic *nic, bool allow)
{
	mutex_lock(&captures_lock);
	nic->may_capture = allow;
	while (!allow && !hlist_empty(&nic->captures))
		stop_capture(hlist_entry(nic->captures.first, struct skiff_capture, node));
	mutex_unlock(&captures_lock);
}

/* Each file holds the module, so there is no capture left. */
void skiff_captures_exit(void)
{
	static_key_deferred_flush(&skiff_capture_key);
}

/* The file */

static bool is_stopped(const struct skiff_capture *capture)
{
	/* Pairs with the release in stop_capture(). */
	return smp_load_acquire(&capture->stopped);
}

/* A kfifo has no barrier between its reader's loads of the index and of the data. The lock has. */
static u32 waiting_bytes(struct skiff_capture *capture)
{
	u32 bytes;

	spin_lock_bh(&capture->lock);
	bytes = kfifo_len(&capture->fifo);
	spin_unlock_bh(&capture->lock);
	return bytes;
}

static ssize_t read_capture(struct file *file, char __user *to, size_t size, loff_t *position)
{
	struct skiff_capture *capture = file->private_data;

	while (size) {
		bool stopped = is_stopped(capture);
		unsigned int copied;
		int err = mutex_lock_interruptible(&capture->read_lock);

		if (err)
			return err;
		err = kfifo_to_user(&capture->fifo, to, min_t(size_t, size, waiting_bytes(capture)),
				    &copied);
		mutex_unlock(&capture->read_lock);
		if (copied || err || stopped)
			return copied ? (ssize_t)copied : err;
		if (file->f_flags & O_NONBLOCK)
			return -EAGAIN;
		if (wait_event_interruptible(capture->readable,
					     is_stopped(capture) || waiting_bytes(capture)))
			return -ERESTARTSYS;
	}
	return 0;
}

static __poll_t poll_capture(struct file *file, struct poll_table_struct *table)
{
	struct skiff_capture *capture = file->private_data;

	poll_wait(file, &capture->readable, table);
	if (is_stopped(capture))
		return EPOLLIN | EPOLLRDNORM | EPOLLHUP;
	return waiting_bytes(capture) ? EPOLLIN | EPOLLRDNORM : 0;
}

static long control_capture(struct file *file, unsigned int command, unsigned long argument)
{
	struct skiff_capture *capture = file->private_data;

	if (command != SKIFF_CAPTURE_STOP)
		return -ENOTTY;
	mutex_lock(&captures_lock);
	stop_capture(capture);
	mutex_unlock(&captures_lock);
	return put_user(capture->dropped, (u64 __user *)argument);
}

static int release_capture(struct inode *inode, struct file *file)
{
	mutex_lock(&captures_lock);
	stop_capture(file->private_data);
	mutex_unlock(&captures_lock);
	kvfree(file->private_data);
	return 0;
}

static const struct file_operations capture_operations = {
	.owner = THIS_MODULE,
	.read = read_capture,
	.poll = poll_capture,
	.unlocked_ioctl = control_capture,
	.compat_ioctl = compat_ptr_ioctl,
	.release = release_capture,
};

/* Starts a capture with a buffer of @bytes, a power of two, which the caller's cgroup pays for. */
struct file *skiff_capture_open(struct skiff_nic *nic, const struct skiff_capture_filter *filter,
				u32 bytes)
{
	struct skiff_capture *capture = skiff_alloc_private(struct_size(capture, bytes, bytes));
	struct file *file;
	int err;

	if (!capture)
		return ERR_PTR(-ENOMEM);
	capture->filter = *filter;
	spin_lock_init(&capture->lock);
	mutex_init(&capture->read_lock);
	init_waitqueue_head(&capture->readable);
	err = kfifo_init(&capture->fifo, capture->bytes, bytes);
	file = err ? ERR_PTR(err) :
		     anon_inode_getfile("[skiff-capture]", &capture_operations, capture, O_RDONLY);
	if (IS_ERR(file)) {
		kvfree(capture);
		return file;
	}

	mutex_lock(&captures_lock);
	err = start_capture(capture, nic);
	mutex_unlock(&captures_lock);
	if (err)
		fput(file);
	return err ? ERR_PTR(err) : file;
}
