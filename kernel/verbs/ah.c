// SPDX-License-Identifier: GPL-2.0 OR BSD-2-Clause
/* Address handles, and the paths that they and connected QPs hold. */

#include <rdma/ib_cache.h>

#include "verbs/verbs.h"

#define DEFAULT_HOP_LIMIT 64
#define AH_NUMBERS XA_LIMIT(1, 0xffffff)

int skiff_path_from_attr(struct skiff_path *path, const struct rdma_ah_attr *attr)
{
	const struct ib_global_route *grh = rdma_ah_read_grh(attr);
	const struct net_device *netdev;

	if (!(rdma_ah_get_ah_flags(attr) & IB_AH_GRH) || !grh->sgid_attr)
		return -EINVAL;

	/* Paths are compared whole, padding included. */
	memset(path, 0, sizeof(*path));
	memcpy(&path->source, &grh->sgid_attr->gid, sizeof(path->source));
	memcpy(&path->destination, &grh->dgid, sizeof(path->destination));
	if (ipv6_addr_v4mapped(&path->source) != ipv6_addr_v4mapped(&path->destination))
		return skiff_refuse(grh->sgid_attr->device, -EINVAL,
				    "GID %u and the destination are not of one IP version",
				    grh->sgid_index);
	path->flow_label = grh->flow_label & IB_GRH_FLOWLABEL_MASK;
	path->traffic_class = grh->traffic_class;
	path->sl = rdma_ah_get_sl(attr);
	path->hop_limit = grh->hop_limit ?: DEFAULT_HOP_LIMIT;

	rcu_read_lock();
	netdev = rdma_read_gid_attr_ndev_rcu(grh->sgid_attr);
	if (!IS_ERR(netdev)) {
		path->net_cookie = dev_net(netdev)->net_cookie;
		path->ifindex = netdev->ifindex;
	}
	rcu_read_unlock();
	return PTR_ERR_OR_ZERO(netdev);
}

void skiff_path_to_attr(const struct skiff_path *path, u8 sgid_index, struct rdma_ah_attr *attr)
{
	union ib_gid dgid;

	memcpy(&dgid, &path->destination, sizeof(dgid));
	attr->type = RDMA_AH_ATTR_TYPE_ROCE;
	rdma_ah_set_port_num(attr, SKIFF_PORT);
	rdma_ah_set_sl(attr, path->sl);
	rdma_ah_set_grh(attr, &dgid, path->flow_label, sgid_index, path->hop_limit,
			path->traffic_class);
}

/* Fills in the address vector and gives it the number by which posts name it. */
static int publish(struct skiff_ah *ah, const struct rdma_ah_attr *attr, gfp_t gfp)
{
	struct skiff_device *device = to_skiff_device(ah->ib.device);
	int err = skiff_path_from_attr(&ah->av->path, attr);
	unsigned long flags;
	u32 number;

	if (err)
		return err;
	ah->av->pd = ah->ib.pd;
	seqlock_init(&ah->av->route.lock);

	/* Kernel clients make and destroy AHs with interrupts off. */
	xa_lock_irqsave(&device->nic.ahs, flags);
	err = __xa_alloc_cyclic(&device->nic.ahs, &number, ah->av, AH_NUMBERS, &device->next_ah,
				gfp);
	xa_unlock_irqrestore(&device->nic.ahs, flags);
	/* A failure may set @number too, to one that is by now somebody else's. */
	if (err < 0)
		return err;
	ah->number = number;
	return 0;
}

static void free_av(struct rcu_head *rcu)
{
	struct skiff_av *av = container_of(rcu, struct skiff_av, rcu);

	skiff_route_forget(&av->route.route);
	kfree(av);
}

/* It also undoes a creation that has failed, where the number may still be 0, which no AH has. */
static void free_ah(struct skiff_ah *ah)
{
	struct xarray *ahs = &to_skiff_device(ah->ib.device)->nic.ahs;
	unsigned long flags;

	xa_lock_irqsave(ahs, flags);
	__xa_erase(ahs, ah->number);
	xa_unlock_irqrestore(ahs, flags);
	if (ah->av)
		call_rcu(&ah->av->rcu, free_av);
	skiff_uncharge(ah->account, SKIFF_KIND_AH);
}

static int create_ah(struct ib_ah *ib, struct rdma_ah_init_attr *init, struct ib_udata *udata)
{
	gfp_t gfp = init->flags & RDMA_CREATE_AH_SLEEPABLE ? GFP_KERNEL : GFP_ATOMIC;
	struct skiff_create_ah_resp response = {};
	struct skiff_ah *ah = to_skiff_ah(ib);
	int err = skiff_check_udata(udata, sizeof(response));

	ah->account = skiff_account_of(ib->device, skiff_context_of(udata));
	err = err ?: skiff_charge(ah->account, SKIFF_KIND_AH);
	if (err)
		return err;

	if (udata)
		gfp |= __GFP_ACCOUNT;
	ah->sgid_index = rdma_ah_read_grh(init->ah_attr)->sgid_index;
	ah->av = kzalloc(sizeof(*ah->av), gfp);
	err = ah->av ? publish(ah, init->ah_attr, gfp) : -ENOMEM;
	response.number = ah->number;
	if (!err && udata)
		err = ib_copy_to_udata(udata, &response, sizeof(response));
	if (err)
		free_ah(ah);
	return err;
}

static int query_ah(struct ib_ah *ib, struct rdma_ah_attr *attr)
{
	struct skiff_ah *ah = to_skiff_ah(ib);

	memset(attr, 0, sizeof(*attr));
	skiff_path_to_attr(&ah->av->path, ah->sgid_index, attr);
	return 0;
}

static int destroy_ah(struct ib_ah *ib, u32 flags)
{
	if (ib->uobject)
		skiff_doorbells_serve(to_skiff_context(ib->uobject->context));
	free_ah(to_skiff_ah(ib));
	return 0;
}

const struct ib_device_ops skiff_ah_ops = {
	.create_ah = create_ah,
	.create_user_ah = create_ah,
	.destroy_ah = destroy_ah,
	.query_ah = query_ah,

	INIT_RDMA_OBJ_SIZE(ib_ah, skiff_ah, ib),
};
