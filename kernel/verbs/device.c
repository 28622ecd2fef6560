// SPDX-License-Identifier: GPL-2.0 OR BSD-2-Clause
/* A device's life, its identity and limits, and its protection domains. */

#include <linux/etherdevice.h>
#include <linux/module.h>
#include <net/addrconf.h>

#include "device/failure.h"
#include "ext/alias/alias.h"
#include "ext/atomic/atomic.h"
#include "ext/counter/counter.h"
#include "ext/fault/fault.h"
#include "ext/job/job.h"
#include "ext/odp/odp.h"
#include "ext/tag/tag.h"
#include "ext/xrc/xrc.h"
#include "verbs/verbs.h"

#define VENDOR_ID 0x02534b
#define PART_ID 1
#define DEFAULT_IDLE_US 1000
#define CA_ACK_DELAY 15

/* The module's version stands for the firmware's, with 16 bits for each of its three numbers. */
static u64 firmware_version(void)
{
	u16 major, minor, patch;

	if (sscanf(THIS_MODULE->version, "%hu.%hu.%hu", &major, &minor, &patch) != 3)
		return 0;
	return (u64)major << 32 | (u64)minor << 16 | patch;
}

static void get_dev_fw_str(struct ib_device *device, char *text)
{
	strscpy(text, THIS_MODULE->version, IB_FW_VERSION_NAME_MAX);
}

static int query_device(struct ib_device *device, struct ib_device_attr *attr,
			struct ib_udata *udata)
{
	int err = skiff_check_udata(udata, 0);

	if (err)
		return err;
	*attr = (struct ib_device_attr){
		.fw_ver = firmware_version(),
		.sys_image_guid = device->node_guid,
		.vendor_id = VENDOR_ID,
		.vendor_part_id = PART_ID,
		.device_cap_flags = IB_DEVICE_PORT_ACTIVE_EVENT | IB_DEVICE_SYS_IMAGE_GUID |
				    IB_DEVICE_RC_RNR_NAK_GEN | IB_DEVICE_CURR_QP_STATE_MOD |
				    IB_DEVICE_SRQ_RESIZE | IB_DEVICE_MEM_MGT_EXTENSIONS |
				    IB_DEVICE_MEM_WINDOW | IB_DEVICE_MEM_WINDOW_TYPE_2B |
				    IB_DEVICE_ATOMIC_WRITE | IB_DEVICE_FLUSH_GLOBAL |
				    IB_DEVICE_FLUSH_PERSISTENT,
		.kernel_cap_flags = IBK_ALLOW_USER_UNREG,
		/* They are atomic for the CPU too, but UCX up to 1.15 knows only this value. */
		.atomic_cap = IB_ATOMIC_HCA,
		.local_ca_ack_delay = CA_ACK_DELAY,
		.max_pkeys = 1,
		.page_size_cap = SKIFF_BLOCK_SIZES,
		.max_mr_size = U64_MAX,
		.max_fast_reg_page_list_len = SKIFF_MAX_FAST_REG_PAGES,
		.max_pd = skiff_kind_limit(SKIFF_KIND_PD),
		.max_ah = skiff_kind_limit(SKIFF_KIND_AH),
		.max_mr = skiff_kind_limit(SKIFF_KIND_MR),
		.max_mw = skiff_kind_limit(SKIFF_KIND_MW),
		.max_cq = skiff_kind_limit(SKIFF_KIND_CQ),
		.max_srq = skiff_kind_limit(SKIFF_KIND_SRQ),
		.max_qp = skiff_kind_limit(SKIFF_KIND_QP),
		.max_mcast_grp = skiff_kind_limit(SKIFF_KIND_GROUP),
		.max_total_mcast_qp_attach = skiff_kind_limit(SKIFF_KIND_MEMBERSHIP),
		.max_mcast_qp_attach = SKIFF_MAX_GROUP_QPS,
		.max_cqe = SKIFF_MAX_CQE,
		.max_qp_wr = SKIFF_MAX_WR,
		.max_srq_wr = SKIFF_MAX_WR,
		.max_send_sge = SKIFF_MAX_SGE,
		.max_recv_sge = SKIFF_MAX_SGE,
		.max_srq_sge = SKIFF_MAX_SGE,
		.max_sge_rd = SKIFF_MAX_SGE_READ,
		.max_qp_rd_atom = SKIFF_MAX_RD_ATOMIC,
		.max_qp_init_rd_atom = SKIFF_MAX_RD_ATOMIC,
		.max_res_rd_atom = SKIFF_MAX_RD_ATOMIC * SKIFF_MAX_QP,
		.max_dm_size = SKIFF_MAX_DM_BYTES,
		.timestamp_mask = U64_MAX,
		.hca_core_clock = NSEC_PER_MSEC, /* in kHz */
		.cq_caps.max_cq_moderation_count = U16_MAX,
		.cq_caps.max_cq_moderation_period = U16_MAX,
	};
	if (skiff_has(XRC))
		attr->device_cap_flags |= IB_DEVICE_XRC;
	if (skiff_has(TAG))
		skiff_tags_describe(attr);
	if (skiff_has(ODP))
		skiff_odp_describe(attr);
	return 0;
}

/* The rdma-ndd daemon sets every device's node description, through sysfs. */
static int modify_device(struct ib_device *device, int mask, struct ib_device_modify *change)
{
	if (mask != IB_DEVICE_MODIFY_NODE_DESC)
		return -EOPNOTSUPP;
	memcpy(device->node_desc, change->node_desc, sizeof(device->node_desc));
	return 0;
}

static int alloc_pd(struct ib_pd *ib, struct ib_udata *udata)
{
	struct skiff_pd *pd = container_of(ib, struct skiff_pd, ib);

	xa_init_flags(&pd->aliases, XA_FLAGS_ACCOUNT);
	pd->account = skiff_account_of(ib->device, skiff_context_of(udata));
	return skiff_check_udata(udata, 0) ?: skiff_charge(pd->account, SKIFF_KIND_PD);
}

static int dealloc_pd(struct ib_pd *ib, struct ib_udata *udata)
{
	struct skiff_pd *pd = container_of(ib, struct skiff_pd, ib);

	xa_destroy(&pd->aliases);
	skiff_uncharge(pd->account, SKIFF_KIND_PD);
	return 0;
}

static ssize_t parent_show(struct device *dev, struct device_attribute *attr, char *buffer)
{
	struct skiff_device *device = rdma_device_to_drv_device(dev, struct skiff_device, ib);

	return sysfs_emit(buffer, "%s\n", device->nic.netdev->name);
}

/* By this the provider knows a device for its own. */
static ssize_t hca_type_show(struct device *dev, struct device_attribute *attr, char *buffer)
{
	return sysfs_emit(buffer, "skiff\n");
}

/* node_exporter 1.5 collects no device at all if one lacks this file, or hca_type. */
static ssize_t board_id_show(struct device *dev, struct device_attribute *attr, char *buffer)
{
	return hca_type_show(dev, attr, buffer);
}

static DEVICE_ATTR_RO(parent);
static DEVICE_ATTR_RO(hca_type);
static DEVICE_ATTR_RO(board_id);

static struct attribute *attributes[] = { &dev_attr_board_id.attr, &dev_attr_hca_type.attr,
					  &dev_attr_parent.attr, NULL };

static const struct attribute_group attribute_group = { .attrs = attributes };

static int enable_driver(struct ib_device *ib)
{
	struct skiff_device *device = to_skiff_device(ib);

	/*
	 * Catches up on events that were missed: the netdev's notifier cannot find a device while
	 * that is moving between namespaces.
	 */
	skiff_port_update(device, true);
	return xa_err(xa_store(&skiff_devices, ib->index, device, GFP_KERNEL));
}

/* It also undoes a creation that has failed at any point in init_device(), or after it. */
static void dealloc_driver(struct ib_device *ib)
{
	struct skiff_device *device = to_skiff_device(ib);

	xa_cmpxchg(&skiff_devices, ib->index, device, NULL, 0);
	skiff_threads_close(device);
	if (skiff_has(FAULT))
		skiff_faults_clear(device, 0);
	skiff_failures_free(device);
	xa_destroy(&device->nic.ahs);
	free_cpumask_var(device->cpus);
	free_percpu(device->nic.stats);
	dev_put(device->nic.netdev);
}

static const struct ib_device_ops device_ops = {
	.owner = THIS_MODULE,
	.driver_id = SKIFF_RDMA_DRIVER,
	.uverbs_abi_ver = SKIFF_ABI_VERSION,
	.device_group = &attribute_group,

	.alloc_pd = alloc_pd,
	.dealloc_driver = dealloc_driver,
	.dealloc_pd = dealloc_pd,
	.enable_driver = enable_driver,
	.get_dev_fw_str = get_dev_fw_str,
	.modify_device = modify_device,
	.query_device = query_device,

	INIT_RDMA_OBJ_SIZE(ib_pd, skiff_pd, ib),
};

static const struct ib_device_ops *const all_ops[] = {
	&device_ops,	&skiff_ah_ops,	 &skiff_context_ops, &skiff_cq_ops,
	&skiff_dm_ops,	&skiff_mr_ops,	 &skiff_qp_ops,	     &skiff_multicast_ops,
	&skiff_pma_ops, &skiff_port_ops, &skiff_srq_ops,
};

static const struct uapi_definition methods[] = {
	UAPI_DEF_CHAIN(skiff_attachment_methods),
	UAPI_DEF_CHAIN(skiff_context_methods),
	UAPI_DEF_CHAIN(skiff_kick_methods),
	UAPI_DEF_CHAIN(PTR_IF(skiff_has(ALIAS), skiff_alias_methods)),
	UAPI_DEF_CHAIN(PTR_IF(skiff_has(ATOMIC), skiff_atomic_methods)),
	UAPI_DEF_CHAIN(PTR_IF(skiff_has(COUNTER), skiff_cntr_methods)),
	UAPI_DEF_CHAIN(PTR_IF(skiff_has(COUNTER), skiff_counting_methods)),
	UAPI_DEF_CHAIN(PTR_IF(skiff_has(COUNTER), skiff_mr_counting_methods)),
	UAPI_DEF_CHAIN(PTR_IF(skiff_has(JOB), skiff_job_methods)),
	UAPI_DEF_CHAIN(PTR_IF(skiff_has(TAG), skiff_tag_methods)),
	UAPI_DEF_CHAIN(PTR_IF(skiff_has(TAG), skiff_tag_ring_methods)),
	{},
};

static bool guid_is_taken(__be64 guid)
{
	struct skiff_device *device;
	unsigned long index;
	bool taken = false;

	xa_lock(&skiff_devices);
	xa_for_each(&skiff_devices, index, device)
		taken |= device->ib.node_guid == guid;
	xa_unlock(&skiff_devices);
	return taken;
}

/* librdmacm tells devices apart by GUID, yet lo has no MAC and a bond shares its own. */
static __be64 choose_guid(const struct net_device *netdev)
{
	u8 mac[ETH_ALEN];
	__be64 guid;

	ether_addr_copy(mac, netdev->dev_addr);
	for (;; eth_random_addr(mac)) {
		addrconf_addr_eui48((u8 *)&guid, (const char *)mac);
		if (!is_zero_ether_addr(mac) && !guid_is_taken(guid))
			return guid;
	}
}

static int init_device(struct skiff_device *device, struct net_device *netdev, bool direct)
{
	struct ib_device *ib = &device->ib;
	int cpu;

	dev_hold(netdev);
	device->nic.netdev = netdev;
	device->nic.direct = direct;
	device->nic.trains = SKIFF_TRAINS_AUTO;
	skiff_nic_set_format(&device->nic, true, SKIFF_INTEGRITY_CRC);
	device->kernel_account.device = device;
	device->idle_us = DEFAULT_IDLE_US;
	mutex_init(&device->lock);
	INIT_LIST_HEAD(&device->contexts);
	INIT_LIST_HEAD(&device->threads);
	skiff_table_init(&device->nic.links);
	skiff_table_init(&device->keys);
	skiff_table_init(&device->xrc_srqs);
	xa_init_flags(&device->nic.ahs, XA_FLAGS_ALLOC | XA_FLAGS_LOCK_IRQ | XA_FLAGS_ACCOUNT);

	for (unsigned int i = 0; i < ARRAY_SIZE(all_ops); i++)
		ib_set_device_ops(ib, all_ops[i]);
	if (skiff_has(ODP))
		ib_set_device_ops(ib, &skiff_odp_ops);
	if (skiff_has(XRC))
		ib_set_device_ops(ib, &skiff_xrc_ops);
	ib->driver_def = methods;
	/* Methods in multicast.c take the place of these two commands, and say why. */
	ib->uverbs_cmd_mask &= ~(BIT_ULL(IB_USER_VERBS_CMD_ATTACH_MCAST) |
				 BIT_ULL(IB_USER_VERBS_CMD_DETACH_MCAST));
	ib->node_type = RDMA_NODE_IB_CA;
	ib->node_guid = choose_guid(netdev);
	ib->phys_port_cnt = 1;
	ib->num_comp_vectors = num_possible_cpus();
	strscpy(ib->node_desc, "skiff", sizeof(ib->node_desc));

	device->nic.stats = alloc_percpu(struct skiff_stats);
	if (!device->nic.stats || !zalloc_cpumask_var(&device->cpus, GFP_KERNEL))
		return -ENOMEM;
	for_each_possible_cpu(cpu)
		per_cpu_ptr(device->nic.stats, cpu)->device_name = ib->name;
	skiff_port_update(device, false);
	return skiff_threads_open(device) ?: ib_device_set_netdev(ib, netdev, SKIFF_PORT);
}

/* The caller holds @net, to which the device belongs if RDMA namespaces are exclusive. */
int skiff_device_add(const char *name, struct net_device *netdev, struct net *net, bool direct)
{
	struct skiff_device *device = ib_alloc_device_with_net(skiff_device, ib, net);
	int err;

	if (!device)
		return -ENOMEM;
	err = init_device(device, netdev, direct) ?: ib_register_device(&device->ib, name, NULL);
	if (err)
		ib_dealloc_device(&device->ib);
	return err;
}
