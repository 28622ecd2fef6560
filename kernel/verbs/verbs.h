/* SPDX-License-Identifier: GPL-2.0 OR BSD-2-Clause */
/*
 * The operations that the RDMA core calls, with a file for each kind of object. They check
 * arguments and own the objects' lifetimes, and are the only code that calls extensions by name.
 */
#ifndef SKIFF_VERBS_VERBS_H
#define SKIFF_VERBS_VERBS_H

#include "sched/sched.h"

/*
 * Whether Kbuild has included this extension from kernel/ext. If not, the compiler drops the calls
 * that depend on it.
 */
#define skiff_has(extension) IS_ENABLED(CONFIG_SKIFF_##extension)

extern const struct ib_device_ops skiff_ah_ops, skiff_context_ops, skiff_cq_ops, skiff_dm_ops,
	skiff_mr_ops, skiff_multicast_ops, skiff_pma_ops, skiff_port_ops, skiff_qp_ops,
	skiff_srq_ops;
extern const struct uapi_definition skiff_attachment_methods[], skiff_context_methods[],
	skiff_kick_methods[];

/* device.c */
int skiff_device_add(const char *name, struct net_device *netdev, struct net *net, bool direct);

/* netdev.c */
extern struct rdma_link_ops skiff_link_ops;
int skiff_netdevs_init(void);
void skiff_netdevs_exit(void);

/* removal.c */
int skiff_removal_init(void);
void skiff_removal_exit(void);

/* kick.c */
bool skiff_is_arena(const struct vm_area_struct *vma);

/* ah.c */
int skiff_path_from_attr(struct skiff_path *path, const struct rdma_ah_attr *attr);
void skiff_path_to_attr(const struct skiff_path *path, u8 sgid_index, struct rdma_ah_attr *attr);

/* mr.c */
struct ib_mr *skiff_mr_on_block(struct ib_pd *pd, struct skiff_context *context, u8 *block,
				u32 length, int access);

/* dmabuf.c */
struct dma_buf;
u8 *skiff_dmabuf_map(struct skiff_account *account, struct dma_buf *buffer, u64 offset, u64 length,
		     bool writable, struct skiff_dmabuf **hold);
void skiff_dmabuf_unmap(struct skiff_dmabuf *dmabuf);

/* dm.c */
int skiff_dm_offer(struct ib_dm *dm, struct skiff_map_dm_resp *response);

/* qp_modify.c */
int skiff_modify_qp(struct ib_qp *ib, struct ib_qp_attr *attr, int mask, struct ib_udata *udata);
int skiff_query_qp(struct ib_qp *ib, struct ib_qp_attr *attr, int mask,
		   struct ib_qp_init_attr *init);
void skiff_qp_discard(struct skiff_qp *qp);

#endif
