/* SPDX-License-Identifier: GPL-2.0 OR BSD-2-Clause */
/*
 * The part of libibverbs' private provider ABI that skiff uses. Distros ship no header for it.
 *
 * This is the only file that knows rdma-core's versions. RDMA_CORE is the major version: the ABI
 * has changed several times without a change of its own number.
 */
#ifndef SKIFF_PROVIDER_RDMA_CORE_H
#define SKIFF_PROVIDER_RDMA_CORE_H

#include <infiniband/verbs.h>
#include <rdma/ib_user_verbs.h>
#include <stdbool.h>
#include <string.h>

/* The releases that have the same ABI as the one being built for. */
#if RDMA_CORE < 39 || RDMA_CORE > 65
#error "skiff knows the provider ABI of rdma-core 39 to 65 only"
#elif RDMA_CORE <= 43
enum {
	RDMA_CORE_OLDEST = 39,
	RDMA_CORE_NEWEST = 43
};
#elif RDMA_CORE == 44 || RDMA_CORE >= 64
enum {
	RDMA_CORE_OLDEST = RDMA_CORE,
	RDMA_CORE_NEWEST = RDMA_CORE
};
#elif RDMA_CORE <= 53
enum {
	RDMA_CORE_OLDEST = 45,
	RDMA_CORE_NEWEST = 53
};
#elif RDMA_CORE <= 56
enum {
	RDMA_CORE_OLDEST = 54,
	RDMA_CORE_NEWEST = 56
};
#elif RDMA_CORE <= 58
enum {
	RDMA_CORE_OLDEST = 57,
	RDMA_CORE_NEWEST = 58
};
#elif RDMA_CORE <= 61
enum {
	RDMA_CORE_OLDEST = 59,
	RDMA_CORE_NEWEST = 61
};
#else
enum {
	RDMA_CORE_OLDEST = 62,
	RDMA_CORE_NEWEST = 63
};
#endif

#define HAVE_WR_ATOMIC_WRITE (RDMA_CORE >= 44)
#define HAVE_WR_FLUSH (RDMA_CORE >= 45)
#define HAVE_COMP_CNTR (RDMA_CORE >= 65)

struct verbs_sysfs_dev;

enum {
	VERBS_MATCH_DRIVER_ID = 3
};

/* A table of these ends with one that is zero. */
struct verbs_match_ent {
	void *data;
	uint64_t driver_id;
	uint16_t vendor;
	uint16_t device;
	uint8_t kind;
};

struct verbs_device {
	struct ibv_device device;
	const struct verbs_device_ops *ops;
	int references;
	void *list[2];
	struct verbs_sysfs_dev *sysfs;
	uint64_t core_support;
};

struct verbs_device_ops {
	const char *name;
	uint32_t oldest_kernel_abi;
	uint32_t newest_kernel_abi;
	const struct verbs_match_ent *match_table;
	void *static_providers;
	void *match_device;
	struct verbs_context *(*alloc_context)(struct ibv_device *device, int fd, void *data);
	struct verbs_context *(*import_context)(struct ibv_device *device, int fd);
	struct verbs_device *(*alloc_device)(struct verbs_sysfs_dev *sysfs);
	void (*uninit_device)(struct verbs_device *device);
};

enum {
	VERBS_QP_EXTENDED = 1 << 1
};

struct verbs_qp {
	union {
		struct ibv_qp qp;
		struct ibv_qp_ex ex;
	};
	uint32_t mask;
	void *xrcd;
};

struct verbs_dm {
	struct ibv_dm dm;
	uint32_t handle;
};

struct verbs_mr {
	struct ibv_mr mr;
	int type;
	int access;
};

struct verbs_xrcd {
	struct ibv_xrcd xrcd;
	uint32_t mask;
	uint32_t handle;
};

struct verbs_srq {
	struct ibv_srq srq;
	enum ibv_srq_type type;
	void *xrcd;
	struct ibv_cq *cq;
	uint32_t number;
};

/* So that the table can be checked against an older verbs.h. */
struct ibv_comp_cntr_caps;
struct ibv_comp_cntr_init_attr;
struct ibv_qp_attach_comp_cntr_attr;

/* The slots are in alphabetical order, so new ones land in the middle. NULL keeps a stub. */
struct verbs_context_ops {
	int (*advise_mr)(struct ibv_pd *pd, enum ibv_advise_mr_advice advice, uint32_t flags,
			 struct ibv_sge *list, uint32_t count);
#if RDMA_CORE >= 64
	void *alloc_buf;
#endif
	struct ibv_dm *(*alloc_dm)(struct ibv_context *context, struct ibv_alloc_dm_attr *attr);
#if RDMA_CORE >= 59
	void *alloc_dmah;
#endif
	struct ibv_mw *(*alloc_mw)(struct ibv_pd *pd, enum ibv_mw_type type);
	void *alloc_null_mr;
	struct ibv_pd *(*alloc_parent_domain)(struct ibv_context *context,
					      struct ibv_parent_domain_init_attr *attr);
	struct ibv_pd *(*alloc_pd)(struct ibv_context *context);
	struct ibv_td *(*alloc_td)(struct ibv_context *context, struct ibv_td_init_attr *attr);
	void *async_event;
	void *attach_counters_point_flow;
	int (*attach_mcast)(struct ibv_qp *qp, const union ibv_gid *gid, uint16_t lid);
	int (*bind_mw)(struct ibv_qp *qp, struct ibv_mw *mw, struct ibv_mw_bind *bind);
	int (*close_xrcd)(struct ibv_xrcd *xrcd);
	void (*cq_event)(struct ibv_cq *cq);
	struct ibv_ah *(*create_ah)(struct ibv_pd *pd, struct ibv_ah_attr *attr);
#if RDMA_CORE >= 65
	struct ibv_comp_cntr *(*create_comp_cntr)(struct ibv_context *context,
						  struct ibv_comp_cntr_init_attr *attr);
#endif
	void *create_counters;
	struct ibv_cq *(*create_cq)(struct ibv_context *context, int entries,
				    struct ibv_comp_channel *channel, int vector);
	struct ibv_cq_ex *(*create_cq_ex)(struct ibv_context *context,
					  struct ibv_cq_init_attr_ex *attr);
	void *create_flow;
	void *create_flow_action_esp;
	struct ibv_qp *(*create_qp)(struct ibv_pd *pd, struct ibv_qp_init_attr *attr);
	struct ibv_qp *(*create_qp_ex)(struct ibv_context *context,
				       struct ibv_qp_init_attr_ex *attr);
	void *create_rwq_ind_table;
	struct ibv_srq *(*create_srq)(struct ibv_pd *pd, struct ibv_srq_init_attr *attr);
	struct ibv_srq *(*create_srq_ex)(struct ibv_context *context,
					 struct ibv_srq_init_attr_ex *attr);
	void *create_wq;
#if RDMA_CORE >= 59
	void *dealloc_dmah;
#endif
	int (*dealloc_mw)(struct ibv_mw *mw);
	int (*dealloc_pd)(struct ibv_pd *pd);
	int (*dealloc_td)(struct ibv_td *td);
	int (*dereg_mr)(struct verbs_mr *mr);
	int (*destroy_ah)(struct ibv_ah *ah);
#if RDMA_CORE >= 65
	int (*destroy_comp_cntr)(struct ibv_comp_cntr *cntr);
#endif
	void *destroy_counters;
	int (*destroy_cq)(struct ibv_cq *cq);
	void *destroy_flow;
	void *destroy_flow_action;
	int (*destroy_qp)(struct ibv_qp *qp);
	void *destroy_rwq_ind_table;
	int (*destroy_srq)(struct ibv_srq *srq);
	void *destroy_wq;
	int (*detach_mcast)(struct ibv_qp *qp, const union ibv_gid *gid, uint16_t lid);
#if RDMA_CORE >= 62
	void *dm_export_dmabuf_fd;
#endif
#if RDMA_CORE >= 64
	void *free_buf;
#endif
	void (*free_context)(struct ibv_context *context);
	int (*free_dm)(struct ibv_dm *dm);
	int (*get_srq_num)(struct ibv_srq *srq, uint32_t *number);
	struct ibv_dm *(*import_dm)(struct ibv_context *context, uint32_t handle);
	struct ibv_mr *(*import_mr)(struct ibv_pd *pd, uint32_t handle);
	struct ibv_pd *(*import_pd)(struct ibv_context *context, uint32_t handle);
#if RDMA_CORE >= 65
	int (*inc_comp_cntr)(struct ibv_comp_cntr *cntr, uint64_t value);
	int (*inc_err_comp_cntr)(struct ibv_comp_cntr *cntr, uint64_t value);
#endif
	int (*modify_cq)(struct ibv_cq *cq, struct ibv_modify_cq_attr *attr);
	void *modify_flow_action_esp;
	int (*modify_qp)(struct ibv_qp *qp, struct ibv_qp_attr *attr, int mask);
	void *modify_qp_rate_limit;
	int (*modify_srq)(struct ibv_srq *srq, struct ibv_srq_attr *attr, int mask);
	void *modify_wq;
	struct ibv_qp *(*open_qp)(struct ibv_context *context, struct ibv_qp_open_attr *attr);
	struct ibv_xrcd *(*open_xrcd)(struct ibv_context *context, struct ibv_xrcd_init_attr *attr);
	int (*poll_cq)(struct ibv_cq *cq, int wanted, struct ibv_wc *wc);
	int (*post_recv)(struct ibv_qp *qp, struct ibv_recv_wr *wr, struct ibv_recv_wr **bad);
	int (*post_send)(struct ibv_qp *qp, struct ibv_send_wr *wr, struct ibv_send_wr **bad);
	int (*post_srq_ops)(struct ibv_srq *srq, struct ibv_ops_wr *wr, struct ibv_ops_wr **bad);
	int (*post_srq_recv)(struct ibv_srq *srq, struct ibv_recv_wr *wr, struct ibv_recv_wr **bad);
#if RDMA_CORE >= 65
	int (*qp_attach_comp_cntr)(struct ibv_qp *qp, struct ibv_comp_cntr *cntr,
				   struct ibv_qp_attach_comp_cntr_attr *attr);
	int (*query_comp_cntr_caps)(struct ibv_context *context, struct ibv_comp_cntr_caps *caps,
				    size_t size);
#endif
	int (*query_device_ex)(struct ibv_context *context,
			       const struct ibv_query_device_ex_input *input,
			       struct ibv_device_attr_ex *attr, size_t attr_size);
	void *query_ece;
	int (*query_port)(struct ibv_context *context, uint8_t port, struct ibv_port_attr *attr);
#if RDMA_CORE >= 62
	void *query_port_speed;
#endif
	int (*query_qp)(struct ibv_qp *qp, struct ibv_qp_attr *attr, int mask,
			struct ibv_qp_init_attr *init);
	void *query_qp_data_in_order;
	int (*query_rt_values)(struct ibv_context *context, struct ibv_values_ex *values);
	int (*query_srq)(struct ibv_srq *srq, struct ibv_srq_attr *attr);
#if RDMA_CORE >= 65
	int (*read_comp_cntr)(struct ibv_comp_cntr *cntr, uint64_t *value);
#endif
	void *read_counters;
#if RDMA_CORE >= 65
	int (*read_err_comp_cntr)(struct ibv_comp_cntr *cntr, uint64_t *value);
#endif
	struct ibv_mr *(*reg_dm_mr)(struct ibv_pd *pd, struct ibv_dm *dm, uint64_t offset,
				    size_t length, unsigned int access);
	void *reg_dmabuf_mr;
	struct ibv_mr *(*reg_mr)(struct ibv_pd *pd, void *addr, size_t length, uint64_t iova,
				 int access);
#if RDMA_CORE >= 59
	void *reg_mr_ex;
#endif
	int (*req_notify_cq)(struct ibv_cq *cq, int solicited_only);
	int (*rereg_mr)(struct verbs_mr *mr, int flags, struct ibv_pd *pd, void *addr,
			size_t length, int access);
	int (*resize_cq)(struct ibv_cq *cq, int entries);
#if RDMA_CORE >= 65
	int (*set_comp_cntr)(struct ibv_comp_cntr *cntr, uint64_t value);
#endif
	void *set_ece;
#if RDMA_CORE >= 65
	int (*set_err_comp_cntr)(struct ibv_comp_cntr *cntr, uint64_t value);
#endif
	void (*unimport_dm)(struct ibv_dm *dm);
	void (*unimport_mr)(struct ibv_mr *mr);
	void (*unimport_pd)(struct ibv_pd *pd);
};

/* build.mk reads the private ABI's number from the library. */
#define REGISTER_NAME(number) verbs_register_driver_##number
#define REGISTER_NAME_OF(number) REGISTER_NAME(number)
#define verbs_register_driver REGISTER_NAME_OF(RDMA_CORE_PABI)

void verbs_register_driver(const struct verbs_device_ops *ops);
void *_verbs_init_and_alloc_context(struct ibv_device *device, int fd, size_t size,
				    struct verbs_context *offset, uint32_t driver_id);
void verbs_set_ops(struct verbs_context *context, const struct verbs_context_ops *ops);
void verbs_uninit_context(struct verbs_context *context);

/* Room for a command, which the library fills in. */
struct verbs_command {
	struct ib_uverbs_cmd_hdr header;
	uint64_t body[16];
};

#define COMMAND (&(struct verbs_command){})
#define SIZE_OF(name) (sizeof(struct ib_uverbs_cmd_hdr) + sizeof(struct ib_uverbs_##name))
#define SIZE_OF_EXTENDED(name) (sizeof(struct ib_uverbs_ex_cmd_hdr) + SIZE_OF(ex_##name))

/* A command of @size bytes, with driver data after it. */
static inline void *verbs_command_with(struct verbs_command *command, size_t size, const void *data,
				       size_t data_size)
{
	memcpy((char *)command + size, data, data_size);
	return command;
}

#define COMMAND_WITH(name, data) verbs_command_with(COMMAND, SIZE_OF(name), &(data), sizeof(data))

#if RDMA_CORE >= 57
int ibv_cmd_get_context(struct verbs_context *context, void *command, size_t command_size,
			void *fds, void *response, size_t response_size);
#define verbs_get_context(context, response, size) \
	ibv_cmd_get_context(context, COMMAND, SIZE_OF(get_context), NULL, response, size)
#else
int ibv_cmd_get_context(struct verbs_context *context, void *command, size_t command_size,
			void *response, size_t response_size);
#define verbs_get_context(context, response, size) \
	ibv_cmd_get_context(context, COMMAND, SIZE_OF(get_context), response, size)
#endif
int ibv_cmd_query_context(struct ibv_context *context, void *more);
int ibv_cmd_query_device_any(struct ibv_context *context,
			     const struct ibv_query_device_ex_input *input,
			     struct ibv_device_attr_ex *attr, size_t attr_size, void *response,
			     size_t *response_size);
int ibv_cmd_query_port(struct ibv_context *context, uint8_t port, struct ibv_port_attr *attr,
		       void *command, size_t command_size);

int ibv_cmd_alloc_pd(struct ibv_context *context, struct ibv_pd *pd, void *command,
		     size_t command_size, void *response, size_t response_size);
int ibv_cmd_dealloc_pd(struct ibv_pd *pd);
int ibv_cmd_create_ah(struct ibv_pd *pd, struct ibv_ah *ah, struct ibv_ah_attr *attr,
		      void *response, size_t response_size);
int ibv_cmd_destroy_ah(struct ibv_ah *ah);

int ibv_cmd_reg_mr(struct ibv_pd *pd, void *addr, size_t length, uint64_t iova, int access,
		   struct verbs_mr *mr, void *command, size_t command_size, void *response,
		   size_t response_size);
int ibv_cmd_rereg_mr(struct verbs_mr *mr, uint32_t flags, void *addr, size_t length, uint64_t iova,
		     int access, struct ibv_pd *pd, void *command, size_t command_size,
		     void *response, size_t response_size);
int ibv_cmd_dereg_mr(struct verbs_mr *mr);
int ibv_cmd_alloc_mw(struct ibv_pd *pd, enum ibv_mw_type type, struct ibv_mw *mw, void *command,
		     size_t command_size, void *response, size_t response_size);
int ibv_cmd_dealloc_mw(struct ibv_mw *mw);

int ibv_cmd_query_mr(struct ibv_pd *pd, struct verbs_mr *mr, uint32_t handle);
int ibv_cmd_alloc_dm(struct ibv_context *context, const struct ibv_alloc_dm_attr *attr,
		     struct verbs_dm *dm, void *more);
int ibv_cmd_free_dm(struct verbs_dm *dm);
int ibv_cmd_reg_dm_mr(struct ibv_pd *pd, struct verbs_dm *dm, uint64_t offset, size_t length,
		      unsigned int access, struct verbs_mr *mr, void *more);

#if RDMA_CORE >= 59
int ibv_cmd_create_cq_ex(struct ibv_context *context, const struct ibv_cq_init_attr_ex *attr,
			 void *memory, struct ibv_cq_ex *cq, void *command, size_t command_size,
			 void *response, size_t response_size, uint32_t flags);
#define verbs_create_cq(context, attr, cq, response, size)                                  \
	ibv_cmd_create_cq_ex(context, attr, NULL, cq, COMMAND, SIZE_OF_EXTENDED(create_cq), \
			     response, size, 0)
#else
int ibv_cmd_create_cq_ex(struct ibv_context *context, const struct ibv_cq_init_attr_ex *attr,
			 struct ibv_cq_ex *cq, void *command, size_t command_size, void *response,
			 size_t response_size, uint32_t flags);
#define verbs_create_cq(context, attr, cq, response, size)                                      \
	ibv_cmd_create_cq_ex(context, attr, cq, COMMAND, SIZE_OF_EXTENDED(create_cq), response, \
			     size, 0)
#endif
int ibv_cmd_modify_cq(struct ibv_cq *cq, struct ibv_modify_cq_attr *attr, void *command,
		      size_t command_size);
int ibv_cmd_create_cq(struct ibv_context *context, int entries, struct ibv_comp_channel *channel,
		      int vector, struct ibv_cq *cq, void *command, size_t command_size,
		      void *response, size_t response_size);
int ibv_cmd_resize_cq(struct ibv_cq *cq, int entries, void *command, size_t command_size,
		      void *response, size_t response_size);
int ibv_cmd_destroy_cq(struct ibv_cq *cq);

int ibv_cmd_create_srq_ex(struct ibv_context *context, struct verbs_srq *srq,
			  struct ibv_srq_init_attr_ex *attr, void *command, size_t command_size,
			  void *response, size_t response_size);
int ibv_cmd_modify_srq(struct ibv_srq *srq, struct ibv_srq_attr *attr, int mask, void *command,
		       size_t command_size);
int ibv_cmd_query_srq(struct ibv_srq *srq, struct ibv_srq_attr *attr, void *command,
		      size_t command_size);
int ibv_cmd_destroy_srq(struct ibv_srq *srq);

int ibv_cmd_create_qp_ex(struct ibv_context *context, struct verbs_qp *qp,
			 struct ibv_qp_init_attr_ex *attr, void *command, size_t command_size,
			 void *response, size_t response_size);
int ibv_cmd_modify_qp(struct ibv_qp *qp, struct ibv_qp_attr *attr, int mask, void *command,
		      size_t command_size);
int ibv_cmd_query_qp(struct ibv_qp *qp, struct ibv_qp_attr *attr, int mask,
		     struct ibv_qp_init_attr *init, void *command, size_t command_size);
int ibv_cmd_open_qp(struct ibv_context *context, struct verbs_qp *qp, int qp_size,
		    struct ibv_qp_open_attr *attr, void *command, size_t command_size,
		    void *response, size_t response_size);
int ibv_cmd_open_xrcd(struct ibv_context *context, struct verbs_xrcd *xrcd, int xrcd_size,
		      struct ibv_xrcd_init_attr *attr, void *command, size_t command_size,
		      void *response, size_t response_size);
int ibv_cmd_close_xrcd(struct verbs_xrcd *xrcd);
int ibv_cmd_advise_mr(struct ibv_pd *pd, enum ibv_advise_mr_advice advice, uint32_t flags,
		      struct ibv_sge *list, uint32_t count);
int ibv_cmd_destroy_qp(struct ibv_qp *qp);

#endif
