/* SPDX-License-Identifier: GPL-2.0 OR BSD-2-Clause */
/*
 * The rest of the module is written for the newest kernel. This header, which Kbuild puts in front
 * of every file, fills in for older ones by what the compile probes found.
 */
#ifndef SKIFF_COMPAT_COMPAT_H
#define SKIFF_COMPAT_COMPAT_H

#define pr_fmt(fmt) KBUILD_MODNAME ": " fmt

#include <linux/crc32.h>
#include <linux/eventfd.h>
#include <linux/hrtimer.h>
#include <linux/mm.h>
#include <linux/netlink.h>
#include <rdma/ib_verbs.h>
#include <rdma/uverbs_ioctl.h>

#include "probes.gen.h"

#ifndef CONFIG_INFINIBAND_VIRT_DMA
#error "skiff needs a kernel with the RDMA core (CONFIG_INFINIBAND) and without CONFIG_HIGHMEM"
#endif
#if !IS_ENABLED(CONFIG_INFINIBAND_USER_ACCESS) || !IS_ENABLED(CONFIG_NET_UDP_TUNNEL) || \
	!defined(CONFIG_NETFILTER)
#error "skiff needs CONFIG_INFINIBAND_USER_ACCESS, CONFIG_NET_UDP_TUNNEL and CONFIG_NETFILTER"
#endif

#ifndef HAVE_HRTIMER_SETUP
static inline void hrtimer_setup(struct hrtimer *timer,
				 enum hrtimer_restart (*function)(struct hrtimer *),
				 clockid_t clock, enum hrtimer_mode mode)
{
	hrtimer_init(timer, clock, mode);
	timer->function = function;
}
#endif

#ifndef HAVE_EVENTFD_SIGNAL_ONE
#define eventfd_signal(eventfd) eventfd_signal(eventfd, 1)
#endif

/* The function of this name used to be in another library, which went through the crypto API. */
#ifndef HAVE_CRC32C
#include <linux/crc32c.h>
#define crc32c __crc32c_le
#endif

/* A queue that was not unbound used to be per-CPU without saying so. */
#ifndef HAVE_WQ_PERCPU
#define WQ_PERCPU 0
#endif

#ifndef HAVE_VM_FLAGS_SET
static inline void vm_flags_set(struct vm_area_struct *vma, vm_flags_t flags)
{
	vma->vm_flags |= flags;
}
#endif

/* Where messages cannot be formatted, the attribute's offset alone points out the value. */
#ifdef NL_SET_ERR_MSG_FMT
#define skiff_set_err_msg(extack, why, ...) NL_SET_ERR_MSG_FMT(extack, why ": %u", __VA_ARGS__)
#else
#define skiff_set_err_msg(extack, why, ...) NL_SET_ERR_MSG(extack, why)
#endif

/*
 * An older core starts every device in the initial namespace. If that hides it from @net, the mode
 * is exclusive, and cannot change while @net exists.
 */
#ifndef ib_alloc_device_with_net
static inline struct ib_device *skiff_place_device(struct ib_device *device, struct net *net)
{
	if (device && !rdma_dev_access_netns(device, net))
		write_pnet(&device->coredev.rdma_net, net);
	return device;
}

#define ib_alloc_device_with_net(type, member, net) \
	((struct type *)skiff_place_device((struct ib_device *)ib_alloc_device(type, member), net))
#endif

#ifdef HAVE_CREATE_CQ_BUNDLE
#define skiff_create_cq_data struct uverbs_attr_bundle
#define skiff_create_cq_udata(data) ((data) ? &(data)->driver_udata : NULL)
#else
#define skiff_create_cq_data struct ib_udata
#define skiff_create_cq_udata(data) (data)
#endif

#ifdef HAVE_RESIZE_USER_CQ
#define skiff_resize_cq_size unsigned int
#else
#define skiff_resize_cq_size int
#define resize_user_cq resize_cq
#endif

/* A device that allocates no DMA handles is never given one. */
#ifdef HAVE_DMAH
#define SKIFF_DMAH_AND(parameter) struct ib_dmah *dmah, parameter
#else
#define SKIFF_DMAH_AND(parameter) parameter
#endif

/* The probe does not fit a kernel with DMA handles, which came later. */
#if defined(HAVE_REG_DMABUF_BUNDLE) || defined(HAVE_DMAH)
#define skiff_reg_dmabuf_data uverbs_attr_bundle
#else
#define skiff_reg_dmabuf_data ib_udata
#endif

/* These used to take a lock of their own, and not the caller's reservation. */
#ifndef HAVE_DMA_BUF_UNLOCKED
#define dma_buf_vmap_unlocked dma_buf_vmap
#define dma_buf_vunmap_unlocked dma_buf_vunmap
#endif

/* For an importer that pins. Where it needs no such member, this sets one that stays unset. */
#ifdef HAVE_MOVE_NOTIFY
#define SKIFF_INIT_MOVE_NOTIFY(function) .move_notify = function
#else
#define SKIFF_INIT_MOVE_NOTIFY(...) .allow_peer2peer = false
#endif

#ifndef HAVE_UMEM_GET_VA
#define ib_umem_get_va ib_umem_get
#endif

/* For a table of operations. Where there is no such member, it sets one that stays unset. */
#ifdef HAVE_REPORT_PORT_EVENT
#define SKIFF_INIT_REPORT_PORT_EVENT(function) .report_port_event = function
#else
#define SKIFF_INIT_REPORT_PORT_EVENT(...) .owner = NULL
#endif

/* A cgroup's fields do not exist in a kernel that is built without them. */
#ifdef CONFIG_MEMCG
#define skiff_memory_max(cgroup) ((u64)READ_ONCE((cgroup)->memory.max) * PAGE_SIZE)
#else
#define skiff_memory_max(...) U64_MAX
#endif

/* What the UDP tunnel calls take. */
#ifdef HAVE_TUNNEL_SOCK
#define skiff_tunnel_sock(socket) ((socket)->sk)
#else
#define skiff_tunnel_sock(socket) (socket)
#endif

/*
 * ATOMIC WRITE needs nothing from the core. FLUSH needs an access flag that this core refuses, so
 * it is not advertised, and no MR allows it.
 */
#ifndef HAVE_FLUSH_AND_ATOMIC_WRITE
#define IB_WC_FLUSH 8
#define IB_WC_ATOMIC_WRITE 9
#define IB_ACCESS_FLUSH_GLOBAL BIT(8)
#define IB_ACCESS_FLUSH_PERSISTENT BIT(9)
#define IB_DEVICE_FLUSH_GLOBAL 0
#define IB_DEVICE_FLUSH_PERSISTENT 0
#define IB_DEVICE_ATOMIC_WRITE BIT_ULL(40)
#endif

#endif
