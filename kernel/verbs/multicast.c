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
		    !ipv6_addr_equal(&member->group->gid, group))
			continue;
		count++;
		if (member->qp == qp)
			*own = member;
	}
	return count;
}

static struct skiff_mcast *get_group(struct skiff_device *device, const struct in6_addr *gid,
				     const struct net *caller)
{
	u64 net_cookie = skiff_mcast_namespace(&device->nic, caller);
	const struct skiff_membership *member;
	struct skiff_mcast *group;
	int err;

	hlist_for_each_entry(member, skiff_multicast_bucket(gid), node) {
		group = member->group;
		if (group->nic == &device->nic && group->net_cookie == net_cookie &&
		    ipv6_addr_equal(&group->gid, gid)) {
			group->members++;
			return group;
		}
	}

	err = skiff_object_charge(device, NULL, SKIFF_KIND_GROUP);
	if (err)
		return ERR_PTR(err);
	group = skiff_mcast_join(&device->nic, net_cookie, gid);
	if (IS_ERR(group))
		skiff_object_uncharge(device, NULL, SKIFF_KIND_GROUP);
	else
		group->members = 1;
	return group;
}

static void put_group(struct skiff_device *device, struct skiff_mcast *group)
{
	if (--group->members)
		return;
	skiff_mcast_leave(group);
	skiff_object_uncharge(device, NULL, SKIFF_KIND_GROUP);
}

/* Returns 1 if the QP was a member already. */
static int add_member(struct skiff_membership *member, const struct in6_addr *gid)
{
	struct skiff_device *device = skiff_qp_device(member->qp);
	const struct net *caller = member->qp->ib.uobject ? current->nsproxy->net_ns : NULL;
	struct skiff_membership *own;
	unsigned int count = count_members(member->qp, gid, &own);
	int err;

	if (own) {
		own->attachments++;
		return 1;
	}
	if (count == SKIFF_MAX_GROUP_QPS)
		return skiff_refuse(&device->ib, -ENOMEM, "the multicast group has %u QPs", count);
	err = skiff_object_charge(device, NULL, SKIFF_KIND_MEMBERSHIP);
	if (err)
		return err;
	member->group = get_group(device, gid, caller);
	if (IS_ERR(member->group)) {
		skiff_object_uncharge(device, NULL, SKIFF_KIND_MEMBERSHIP);
		return PTR_ERR(member->group);
	}
	hlist_add_head_rcu(&member->node, skiff_multicast_bucket(gid));
	return 0;
}

/* The core has checked the QP's type and the GID. */
static int attach_mcast(struct ib_qp *ib, union ib_gid *gid, u16 lid)
{
	struct skiff_membership *member = kzalloc(sizeof(*member), GFP_KERNEL_ACCOUNT);
	struct in6_addr group;
	int err;

	if (!member)
		return -ENOMEM;
	memcpy(&group, gid, sizeof(group));
	member->qp = to_skiff_qp(ib);
	member->attachments = 1;

	rtnl_lock();
	err = add_member(member, &group);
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
	bool leaves;

	memcpy(&group, gid, sizeof(group));
	rtnl_lock();
	count_members(to_skiff_qp(ib), &group, &member);
	leaves = member && !--member->attachments;
	if (leaves) {
		hlist_del_rcu(&member->node);
		put_group(device, member->group);
		skiff_object_uncharge(device, NULL, SKIFF_KIND_MEMBERSHIP);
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
