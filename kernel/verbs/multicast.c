// SPDX-License-Identifier: GPL-2.0 OR BSD-2-Clause
/* Attaching QPs to multicast groups, which makes the netdev join them. RTNL guards it all. */

#include <linux/igmp.h>
#include <linux/inetdevice.h>
#include <net/addrconf.h>

#include "engine/multicast.h"
#include "verbs/verbs.h"

/* Returns how many of the device's QPs are in the group, and finds @qp among them. */
static unsigned int count_members(const struct skiff_qp *qp, const struct in6_addr *group,
				  struct skiff_membership **own)
{
	struct skiff_membership *member;
	unsigned int count = 0;

	ASSERT_RTNL();
	*own = NULL;
	hlist_for_each_entry(member, skiff_multicast_bucket(group), node) {
		if (member->qp->ib.device != qp->ib.device ||
		    !ipv6_addr_equal(&member->group, group))
			continue;
		count++;
		if (member->qp == qp)
			*own = member;
	}
	return count;
}

static int join_group(struct skiff_device *device, const struct in6_addr *group)
{
	struct in_device *ipv4 = __in_dev_get_rtnl(device->nic.netdev);
	int err = skiff_quota_take(device, SKIFF_QUOTA_GROUP);

	if (err)
		return err;
	if (ipv6_addr_v4mapped(group) && ipv4)
		ip_mc_inc_group(ipv4, group->s6_addr32[3]);
	else if (!ipv6_addr_v4mapped(group) && IS_REACHABLE(CONFIG_IPV6))
		err = ipv6_dev_mc_inc(device->nic.netdev, group);
	else
		err = -EAFNOSUPPORT;
	if (err)
		skiff_quota_give_back(device, SKIFF_QUOTA_GROUP);
	return err;
}

static void leave_group(struct skiff_device *device, const struct in6_addr *group)
{
	struct in_device *ipv4 = __in_dev_get_rtnl(device->nic.netdev);

	if (ipv6_addr_v4mapped(group) && ipv4)
		ip_mc_dec_group(ipv4, group->s6_addr32[3]);
	else if (!ipv6_addr_v4mapped(group) && IS_REACHABLE(CONFIG_IPV6))
		ipv6_dev_mc_dec(device->nic.netdev, group);
	skiff_quota_give_back(device, SKIFF_QUOTA_GROUP);
}

/* Returns 1 if the QP was a member already. */
static int add_member(struct skiff_membership *member)
{
	struct skiff_device *device = skiff_qp_device(member->qp);
	struct skiff_membership *own;
	unsigned int count = count_members(member->qp, &member->group, &own);
	int err;

	if (own) {
		own->attachments++;
		return 1;
	}
	if (count == SKIFF_MAX_GROUP_QPS)
		return -ENOMEM;
	err = skiff_quota_take(device, SKIFF_QUOTA_MEMBERSHIP);
	if (err)
		return err;
	err = count ? 0 : join_group(device, &member->group);
	if (err)
		skiff_quota_give_back(device, SKIFF_QUOTA_MEMBERSHIP);
	else
		hlist_add_head_rcu(&member->node, skiff_multicast_bucket(&member->group));
	return err;
}

/* The core has checked the QP's type and the GID. */
static int attach_mcast(struct ib_qp *ib, union ib_gid *gid, u16 lid)
{
	struct skiff_membership *member = kzalloc(sizeof(*member), GFP_KERNEL_ACCOUNT);
	int err;

	if (!member)
		return -ENOMEM;
	memcpy(&member->group, gid, sizeof(member->group));
	member->qp = to_skiff_qp(ib);
	member->attachments = 1;

	rtnl_lock();
	err = add_member(member);
	rtnl_unlock();
	if (err)
		kfree(member);
	return min(err, 0);
}

static int detach_mcast(struct ib_qp *ib, union ib_gid *gid, u16 lid)
{
	struct skiff_device *device = to_skiff_device(ib->device);
	struct skiff_membership *member;
	struct in6_addr group;
	unsigned int count;
	bool leaves;

	memcpy(&group, gid, sizeof(group));
	rtnl_lock();
	count = count_members(to_skiff_qp(ib), &group, &member);
	leaves = member && !--member->attachments;
	if (leaves) {
		hlist_del_rcu(&member->node);
		skiff_quota_give_back(device, SKIFF_QUOTA_MEMBERSHIP);
		if (count == 1)
			leave_group(device, &group);
	}
	rtnl_unlock();

	if (leaves) {
		skiff_holds_wait();
		kfree(member);
	}
	return member ? 0 : -EINVAL;
}

const struct ib_device_ops skiff_multicast_ops = {
	.attach_mcast = attach_mcast,
	.detach_mcast = detach_mcast,
};
