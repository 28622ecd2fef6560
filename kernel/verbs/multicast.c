// SPDX-License-Identifier: GPL-2.0 OR BSD-2-Clause
/*
 * Attaches QPs to multicast groups, which makes netdevs join them. RTNL guards it all.
 *
 * The core's attach and detach commands take a mutex in the QP's handle before they reach the
 * driver. ib_uverbs_open_qp() leaves that mutex uninitialised, so any user of XRC could crash the
 * kernel with them. They are turned off, and a process's attachment is an object of skiff's own.
 */

#include <linux/nsproxy.h>
#include <linux/rtnetlink.h>

#include "admin/method.h"
#include "link/mcast.h"
#include "verbs/verbs.h"

static struct skiff_membership *find_member(const struct skiff_qp *qp, const struct in6_addr *gid)
{
	struct skiff_membership *member;

	ASSERT_RTNL();
	hlist_for_each_entry(member, skiff_mcast_bucket(gid), node)
		if (member->link == &qp->link && ipv6_addr_equal(&member->group->gid, gid))
			return member;
	return NULL;
}

/* Finds or joins the group in which @qp is to be a member, if the group has room for it. */
static struct skiff_mcast *get_group(struct skiff_qp *qp, const struct in6_addr *gid)
{
	const struct net *caller = qp->ib.uobject ? current->nsproxy->net_ns : NULL;
	struct skiff_device *device = skiff_qp_device(qp);
	u64 net_cookie = skiff_mcast_namespace(&device->nic, caller);
	const struct skiff_membership *member;
	struct skiff_mcast *group = NULL;
	unsigned int count = 0;
	int err;

	/* The limit is on the device's QPs in all namespaces together. */
	hlist_for_each_entry(member, skiff_mcast_bucket(gid), node) {
		if (member->group->nic != &device->nic ||
		    !ipv6_addr_equal(&member->group->gid, gid))
			continue;
		if (++count == SKIFF_MAX_GROUP_QPS)
			return ERR_PTR(skiff_refuse(&device->ib, -ENOMEM,
						    "the multicast group has %u QPs", count));
		if (member->group->net_cookie == net_cookie)
			group = member->group;
	}
	if (group)
		return group;

	err = skiff_charge(&device->kernel_account, SKIFF_KIND_GROUP);
	if (err)
		return ERR_PTR(err);
	group = skiff_mcast_join(&device->nic, net_cookie, gid);
	if (IS_ERR(group))
		skiff_uncharge(&device->kernel_account, SKIFF_KIND_GROUP);
	return group;
}

static int add_member(struct skiff_qp *qp, const struct in6_addr *gid)
{
	struct skiff_account *account = &skiff_qp_device(qp)->kernel_account;
	int err = skiff_charge(account, SKIFF_KIND_MEMBERSHIP);
	struct skiff_membership *member;
	struct skiff_mcast *group;

	if (err)
		return err;
	member = kmalloc(sizeof(*member), GFP_KERNEL_ACCOUNT);
	group = member ? get_group(qp, gid) : ERR_PTR(-ENOMEM);
	if (IS_ERR(group)) {
		kfree(member);
		skiff_uncharge(account, SKIFF_KIND_MEMBERSHIP);
		return PTR_ERR(group);
	}
	group->members++;
	*member = (struct skiff_membership){ .group = group, .link = &qp->link, .attachments = 1 };
	hlist_add_head_rcu(&member->node, skiff_mcast_bucket(gid));
	return 0;
}

static void remove_member(struct skiff_device *device, struct skiff_membership *member)
{
	hlist_del_rcu(&member->node);
	/* A datagram may still be on its way through the membership, and through its group. */
	skiff_synchronize();
	if (!--member->group->members) {
		skiff_mcast_leave(member->group);
		skiff_uncharge(&device->kernel_account, SKIFF_KIND_GROUP);
	}
	skiff_uncharge(&device->kernel_account, SKIFF_KIND_MEMBERSHIP);
	kfree(member);
}

/* The core has checked the QP's type and the GID. */
static int attach_mcast(struct ib_qp *ib, union ib_gid *gid, u16 lid)
{
	struct skiff_membership *member;
	int err = 0;

	rtnl_lock();
	member = find_member(to_skiff_qp(ib), (struct in6_addr *)gid);
	if (member)
		member->attachments++;
	else
		err = add_member(to_skiff_qp(ib), (struct in6_addr *)gid);
	rtnl_unlock();
	return err;
}

static int detach_mcast(struct ib_qp *ib, union ib_gid *gid, u16 lid)
{
	struct skiff_membership *member;

	rtnl_lock();
	member = find_member(to_skiff_qp(ib), (struct in6_addr *)gid);
	if (member && !--member->attachments)
		remove_member(to_skiff_device(ib->device), member);
	rtnl_unlock();
	return member ? 0 : -EINVAL;
}

const struct ib_device_ops skiff_multicast_ops = {
	.attach_mcast = attach_mcast,
	.detach_mcast = detach_mcast,
};

/* Fixed. @uobject.object is the QP, which the core will not destroy while it is attached. */
struct attachment {
	struct ib_uobject uobject; /* first, because the core allocates and frees the whole */
	union ib_gid gid;
};

static int UVERBS_HANDLER(SKIFF_METHOD_ATTACHMENT_CREATE)(struct uverbs_attr_bundle *attrs)
{
	struct ib_uobject *object = uverbs_attr_get_uobject(attrs, SKIFF_ATTR_ATTACHMENT);
	struct skiff_account *account = to_skiff_context(object->context)->account;
	struct ib_qp *qp = uverbs_attr_get_obj(attrs, SKIFF_ATTR_ATTACHMENT_QP);
	union ib_gid *gid = &container_of(object, struct attachment, uobject)->gid;
	int err = skiff_charge(account, SKIFF_KIND_ATTACHMENT);

	if (err)
		return err;
	/* The LID is 0, as RoCE has none. */
	err = uverbs_copy_from(gid, attrs, SKIFF_ATTR_ATTACHMENT_GID) ?:
									ib_attach_mcast(qp, gid, 0);
	if (err) {
		skiff_uncharge(account, SKIFF_KIND_ATTACHMENT);
		return err;
	}
	object->object = qp;
	uverbs_finalize_uobj_create(attrs, SKIFF_ATTR_ATTACHMENT);
	return 0;
}

DECLARE_UVERBS_NAMED_METHOD(SKIFF_METHOD_ATTACHMENT_CREATE,
			    SKIFF_TAKES(SKIFF_ATTR_ATTACHMENT, SKIFF_OBJECT_ATTACHMENT, NEW),
			    SKIFF_TAKES(SKIFF_ATTR_ATTACHMENT_QP, UVERBS_OBJECT_QP, READ),
			    SKIFF_READS(SKIFF_ATTR_ATTACHMENT_GID, union ib_gid));

static int destroy_attachment(struct ib_uobject *object, enum rdma_remove_reason why,
			      struct uverbs_attr_bundle *attrs)
{
	struct attachment *attachment = container_of(object, struct attachment, uobject);
	int err = ib_detach_mcast(object->object, &attachment->gid, 0);

	if (!err)
		skiff_uncharge(to_skiff_context(object->context)->account, SKIFF_KIND_ATTACHMENT);
	return err;
}

DECLARE_UVERBS_NAMED_METHOD_DESTROY(SKIFF_METHOD_ATTACHMENT_DESTROY,
				    SKIFF_TAKES(SKIFF_ATTR_ATTACHMENT, SKIFF_OBJECT_ATTACHMENT,
						DESTROY));

DECLARE_UVERBS_NAMED_OBJECT(SKIFF_OBJECT_ATTACHMENT,
			    UVERBS_TYPE_ALLOC_IDR_SZ(sizeof(struct attachment), destroy_attachment),
			    &UVERBS_METHOD(SKIFF_METHOD_ATTACHMENT_CREATE),
			    &UVERBS_METHOD(SKIFF_METHOD_ATTACHMENT_DESTROY));

SKIFF_DEFINE_METHODS(skiff_attachment_methods, SKIFF_OBJECT_ATTACHMENT);
