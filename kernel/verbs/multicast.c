// SPDX-License-Identifier: GPL-2.0 OR BSD-2-Clause
/* Attaching QPs to multicast groups, which makes netdevs join them. RTNL guards it all. */

#include <linux/nsproxy.h>
#include <linux/rtnetlink.h>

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
		    !ipv6_addr_equal(&member->group.gid, group))
			continue;
		count++;
		if (member->qp == qp)
			*own = member;
	}
	return count;
}

/* @first is whether no other QP of the device is in the group. */
static int take_quotas(struct skiff_device *device, bool first)
{
	int err = skiff_quota_take(device, SKIFF_QUOTA_MEMBERSHIP);

	if (err || !first)
		return err;
	err = skiff_quota_take(device, SKIFF_QUOTA_GROUP);
	if (err)
		skiff_quota_give_back(device, SKIFF_QUOTA_MEMBERSHIP);
	return err;
}

static void give_back_quotas(struct skiff_device *device, bool last)
{
	skiff_quota_give_back(device, SKIFF_QUOTA_MEMBERSHIP);
	if (last)
		skiff_quota_give_back(device, SKIFF_QUOTA_GROUP);
}

/* Returns 1 if the QP was a member already. */
static int add_member(struct skiff_membership *member)
{
	struct skiff_device *device = skiff_qp_device(member->qp);
	const struct net *caller = member->qp->ib.uobject ? current->nsproxy->net_ns : NULL;
	struct skiff_membership *own;
	unsigned int count = count_members(member->qp, &member->group.gid, &own);
	int err;

	if (own) {
		own->attachments++;
		return 1;
	}
	if (count == SKIFF_MAX_GROUP_QPS)
		return -ENOMEM;
	err = take_quotas(device, !count);
	if (err)
		return err;
	err = skiff_group_join(&member->group, &device->nic, caller);
	if (err)
		give_back_quotas(device, !count);
	else
		hlist_add_head_rcu(&member->node, skiff_multicast_bucket(&member->group.gid));
	return err;
}

/* The core has checked the QP's type and the GID. */
static int attach_mcast(struct ib_qp *ib, union ib_gid *gid, u16 lid)
{
	struct skiff_membership *member = kzalloc(sizeof(*member), GFP_KERNEL_ACCOUNT);
	int err;

	if (!member)
		return -ENOMEM;
	memcpy(&member->group.gid, gid, sizeof(member->group.gid));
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
		skiff_group_leave(&member->group);
		give_back_quotas(device, count == 1);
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
