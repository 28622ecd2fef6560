// SPDX-License-Identifier: GPL-2.0 OR BSD-2-Clause
/* The device's one port: its attributes, its GIDs and its statistics. */

#include <rdma/ib_addr.h>
#include <rdma/ib_mad.h>

#include "verbs/verbs.h"

/* Unless this operation exists the core sends port events too, and each would arrive twice. */
static __maybe_unused void report_port_event(struct ib_device *ib, struct net_device *netdev,
					     unsigned long event)
{
}

static int query_port(struct ib_device *ib, u32 port, struct ib_port_attr *attr)
{
	struct skiff_device *device = to_skiff_device(ib);

	if (READ_ONCE(device->port_up)) {
		attr->state = IB_PORT_ACTIVE;
		attr->phys_state = IB_PORT_PHYS_STATE_LINK_UP;
	} else {
		attr->state = IB_PORT_DOWN;
		attr->phys_state = netif_running(device->nic.netdev) ? IB_PORT_PHYS_STATE_POLLING :
								       IB_PORT_PHYS_STATE_DISABLED;
	}
	attr->max_mtu = IB_MTU_4096;
	attr->active_mtu = iboe_get_mtu(READ_ONCE(device->nic.netdev->mtu)) ?: IB_MTU_256;
	attr->phys_mtu = READ_ONCE(device->nic.netdev->mtu);
	attr->max_msg_sz = SKIFF_MAX_MESSAGE;
	attr->gid_tbl_len = SKIFF_MAX_GIDS;
	attr->pkey_tbl_len = 1;
	attr->max_vl_num = 1;
	attr->port_cap_flags = IB_PORT_CM_SUP;
	attr->ip_gids = true;
	/* A fixed speed: a virtual netdev's is made up, and UCX would plan its protocols by it. */
	attr->active_speed = IB_SPEED_EDR;
	attr->active_width = IB_WIDTH_1X;
	return 0;
}

static int get_port_immutable(struct ib_device *ib, u32 port, struct ib_port_immutable *immutable)
{
	immutable->core_cap_flags = RDMA_CORE_PORT_IBA_ROCE_UDP_ENCAP;
	immutable->gid_tbl_len = SKIFF_MAX_GIDS;
	immutable->pkey_tbl_len = 1;
	immutable->max_mad_size = IB_MGMT_MAD_SIZE;
	return 0;
}

static enum rdma_link_layer get_link_layer(struct ib_device *ib, u32 port)
{
	return IB_LINK_LAYER_ETHERNET;
}

static int query_pkey(struct ib_device *ib, u32 port, u16 index, u16 *pkey)
{
	if (index)
		return -EINVAL;
	*pkey = SKIFF_DEFAULT_PKEY;
	return 0;
}

static int add_gid(const struct ib_gid_attr *attr, void **context)
{
	/* The core has a reference on the netdev until after del_gid(). */
	struct net_device *netdev = rcu_dereference_protected(attr->ndev, true);
	struct skiff_address *address;
	struct in6_addr gid;

	memcpy(&gid, &attr->gid, sizeof(gid));
	address = skiff_address_add(&to_skiff_device(attr->device)->nic, netdev, &gid);
	if (IS_ERR(address))
		return PTR_ERR(address);
	*context = address;
	return 0;
}

static int del_gid(const struct ib_gid_attr *attr, void **context)
{
	skiff_address_del(*context);
	return 0;
}

static struct rdma_hw_stats *alloc_hw_port_stats(struct ib_device *device, u32 port)
{
	/* Reading is cheap, so nothing is cached. */
	return rdma_alloc_hw_stats_struct(skiff_stat_descs, SKIFF_STATS, 0);
}

static int get_hw_stats(struct ib_device *device, struct rdma_hw_stats *stats, u32 port, int index)
{
	for (unsigned int stat = 0; stat < SKIFF_STATS; stat++)
		stats->value[stat] = skiff_stat_read(to_skiff_device(device)->nic.stats, stat);
	return SKIFF_STATS;
}

const struct ib_device_ops skiff_port_ops = {
	.add_gid = add_gid,
	.alloc_hw_port_stats = alloc_hw_port_stats,
	.del_gid = del_gid,
	.get_hw_stats = get_hw_stats,
	.get_link_layer = get_link_layer,
	.get_port_immutable = get_port_immutable,
	.query_pkey = query_pkey,
	.query_port = query_port,

	SKIFF_INIT_REPORT_PORT_EVENT(report_port_event),
};
