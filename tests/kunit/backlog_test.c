// SPDX-License-Identifier: GPL-2.0 OR BSD-2-Clause
/* Packets that come back on the stack that sent them, faster than the worker takes them. */

#include <kunit/test.h>
#include <net/ip.h>
#include <net/route.h>

#include "lib/sync.h"
#include "link/icrc.h"
#include "link/receive.h"

/* More than the queue holds. Its worker is on this CPU, and so waits for the section to end. */
#define PACKETS 1100

static struct sk_buff *runt(struct kunit *test, __be32 destination, int ifindex)
{
	struct sk_buff *skb = alloc_skb(SKIFF_IPV4_BYTES + SKIFF_UDP_BYTES, GFP_KERNEL);

	KUNIT_ASSERT_NOT_NULL(test, skb);
	skb_reset_network_header(skb);
	skb_put_zero(skb, SKIFF_IPV4_BYTES + SKIFF_UDP_BYTES);
	ip_hdr(skb)->daddr = destination;
	skb_pull(skb, SKIFF_IPV4_BYTES);
	skb->skb_iif = ifindex;
	return skb;
}

static u64 total(const struct skiff_nic *nic, enum skiff_stat counter)
{
	u64 sum = 0;
	int cpu;

	for_each_possible_cpu(cpu)
		sum += READ_ONCE(per_cpu_ptr(nic->stats, cpu)->value[counter]);
	return sum;
}

static u64 accounted(const struct skiff_nic *nic)
{
	return total(nic, SKIFF_DROP_BACKLOG) + total(nic, SKIFF_DROP_MALFORMED);
}

static void overflow_is_counted(struct kunit *test)
{
	struct skiff_nic nic = { .netdev = init_net.loopback_dev };
	struct skiff_address *address;
	struct sk_buff_head packets;
	struct in6_addr gid;
	struct sk_buff *skb;

	nic.stats = alloc_percpu(struct skiff_stats);
	KUNIT_ASSERT_TRUE(test, !!nic.stats);
	ipv6_addr_set_v4mapped(htonl(INADDR_LOOPBACK), &gid);
	__skb_queue_head_init(&packets);
	for (int i = 0; i < PACKETS; i++)
		__skb_queue_tail(&packets, runt(test, gid.s6_addr32[3], nic.netdev->ifindex));
	address = skiff_address_add(&nic, nic.netdev, &gid);
	KUNIT_ASSERT_NOT_ERR_OR_NULL(test, address);

	skiff_read_lock();
	while ((skb = __skb_dequeue(&packets)))
		skiff_receive(&init_net, skb, true);
	skiff_read_unlock();
	for (int waits = 0; waits < 6000 && accounted(&nic) < PACKETS; waits++)
		msleep(20);

	KUNIT_EXPECT_EQ(test, accounted(&nic), PACKETS);
	KUNIT_EXPECT_GT(test, total(&nic, SKIFF_DROP_BACKLOG), 0);
	skiff_address_del(address);
	free_percpu(nic.stats);
}

static struct kunit_case cases[] = {
	KUNIT_CASE(overflow_is_counted),
	{},
};

static struct kunit_suite backlog_suite = { .name = "skiff_backlog", .test_cases = cases };

kunit_test_suite(backlog_suite);
