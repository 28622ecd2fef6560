// SPDX-License-Identifier: GPL-2.0 OR BSD-2-Clause
/*
 * Compile probes. Each is built alone, with its name defined, and the kernel has the feature if it
 * compiles. Stable kernels carry backports, so version numbers would not do.
 */

#include <linux/crc32.h>
#include <linux/dma-buf.h>
#include <linux/eventfd.h>
#include <linux/hrtimer.h>
#include <linux/mm.h>
#include <net/udp_tunnel.h>
#include <rdma/ib_umem.h>
#include <rdma/ib_verbs.h>

static __maybe_unused int create(struct ib_cq *cq, const struct ib_cq_init_attr *attr,
				 struct uverbs_attr_bundle *attrs)
{
	return 0;
}

void probe(struct ib_device *device);

void probe(struct ib_device *device)
{
#ifdef HAVE_HRTIMER_SETUP
	hrtimer_setup(NULL, NULL, CLOCK_MONOTONIC, HRTIMER_MODE_ABS);
#endif
#ifdef HAVE_EVENTFD_SIGNAL_ONE
	eventfd_signal(NULL);
#endif
#ifdef HAVE_CRC32C
	BUILD_BUG_ON(!__same_type(crc32c, crc32c));
#endif
#ifdef HAVE_WQ_PERCPU
	BUILD_BUG_ON(WQ_PERCPU == WQ_UNBOUND);
#endif
#ifdef HAVE_VM_FLAGS_SET
	vm_flags_set(NULL, 0);
#endif
#ifdef HAVE_CREATE_CQ_BUNDLE
	const struct ib_device_ops ops __maybe_unused = { .create_cq = create };
#endif
#ifdef HAVE_RESIZE_USER_CQ
	BUILD_BUG_ON(!sizeof(device->ops.resize_user_cq));
#endif
#ifdef HAVE_DMAH
	BUILD_BUG_ON(!sizeof(struct ib_dmah));
#endif
#ifdef HAVE_REG_DMABUF_BUNDLE
	BUILD_BUG_ON(!sizeof(device->ops.reg_user_mr_dmabuf(NULL, 0, 0, 0, 0, 0,
							    (struct uverbs_attr_bundle *)NULL)));
#endif
#ifdef HAVE_DMA_BUF_UNLOCKED
	dma_buf_vmap_unlocked(NULL, NULL);
#endif
#ifdef HAVE_MOVE_NOTIFY
	BUILD_BUG_ON(!sizeof_field(struct dma_buf_attach_ops, move_notify));
#endif
#ifdef HAVE_UMEM_GET_VA
	ib_umem_get_va(NULL, 0, 0, 0);
#endif
#ifdef HAVE_REPORT_PORT_EVENT
	BUILD_BUG_ON(!sizeof(device->ops.report_port_event));
#endif
#ifdef HAVE_TUNNEL_SOCK
	udp_tunnel_sock_release((struct sock *)NULL);
#endif
#ifdef HAVE_FLUSH_AND_ATOMIC_WRITE
	BUILD_BUG_ON(IB_WC_FLUSH == IB_WC_ATOMIC_WRITE);
#endif
}
