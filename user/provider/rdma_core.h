/* SPDX-License-Identifier: GPL-2.0 OR BSD-2-Clause */
/*
 * The part of libibverbs' private provider ABI that skiff uses. Distros ship no header for it.
 *
 * The provider is not linked with libibverbs, and does not depend on the release of the verbs.h
 * that it is built with. The structs here have the newest release's layout, and rdma_core.c adapts
 * them and the calls to whichever release a process has loaded.
 */
#ifndef SKIFF_PROVIDER_RDMA_CORE_H
#define SKIFF_PROVIDER_RDMA_CORE_H

#include <infiniband/verbs.h>
#include <rdma/ib_user_verbs.h>
#include <stdbool.h>
#include <string.h>

#define RDMA_CORE_OLDEST 39
#define RDMA_CORE_NEWEST 65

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

/* The library's struct verbs_context ends with the public one, and grows at its start. */
struct verbs_context_room {
	char extensions[384];
	struct ibv_context context;
};

/*
 * struct ibv_qp_ex gained a call in release 44 and another in 45. The library's own two fields
 * follow the last call that it knows, so an older one has them in the place of these calls.
 */
struct verbs_qp {
	union {
		struct ibv_qp qp;
		struct ibv_qp_ex ex;
		struct {
			char older_calls[offsetof(struct ibv_qp_ex, wr_abort) + sizeof(void *)];
			void (*wr_atomic_write)(struct ibv_qp_ex *qp, uint32_t rkey, uint64_t addr,
						const void *value);
			void (*wr_flush)(struct ibv_qp_ex *qp, uint32_t rkey, uint64_t addr,
					 size_t length, uint8_t placement, uint8_t selectivity);
			uint32_t mask;
			void *xrcd;
		};
	};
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

/* Release 65's public structs for completion counters, which an older verbs.h lacks. */
struct verbs_cntr_caps {
	uint64_t max_value;
	uint32_t max_counters;
	uint32_t attach_ops;
};

enum {
	VERBS_CNTR_REQUESTS,
	VERBS_CNTR_BYTES
};

struct verbs_cntr_init_attr {
	uint32_t comp_mask;
	uint32_t type;
	uint32_t flags;
};

struct verbs_cntr_attach_attr {
	uint32_t comp_mask;
	uint32_t ops;
};

struct ibv_comp_cntr;

/* The slots are in alphabetical order, so new ones land in the middle. NULL keeps a stub. */
struct verbs_context_ops {
	int (*advise_mr)(struct ibv_pd *pd, enum ibv_advise_mr_advice advice, uint32_t flags,
			 struct ibv_sge *list, uint32_t count);
	void *alloc_buf;
	struct ibv_dm *(*alloc_dm)(struct ibv_context *context, struct ibv_alloc_dm_attr *attr);
	void *alloc_dmah;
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
	struct ibv_comp_cntr *(*create_comp_cntr)(struct ibv_context *context,
						  struct verbs_cntr_init_attr *attr);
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
	void *dealloc_dmah;
	int (*dealloc_mw)(struct ibv_mw *mw);
	int (*dealloc_pd)(struct ibv_pd *pd);
	int (*dealloc_td)(struct ibv_td *td);
	int (*dereg_mr)(struct verbs_mr *mr);
	int (*destroy_ah)(struct ibv_ah *ah);
	int (*destroy_comp_cntr)(struct ibv_comp_cntr *cntr);
	void *destroy_counters;
	int (*destroy_cq)(struct ibv_cq *cq);
	void *destroy_flow;
	void *destroy_flow_action;
	int (*destroy_qp)(struct ibv_qp *qp);
	void *destroy_rwq_ind_table;
	int (*destroy_srq)(struct ibv_srq *srq);
	void *destroy_wq;
	int (*detach_mcast)(struct ibv_qp *qp, const union ibv_gid *gid, uint16_t lid);
	void *dm_export_dmabuf_fd;
	void *free_buf;
	void (*free_context)(struct ibv_context *context);
	int (*free_dm)(struct ibv_dm *dm);
	int (*get_srq_num)(struct ibv_srq *srq, uint32_t *number);
	struct ibv_dm *(*import_dm)(struct ibv_context *context, uint32_t handle);
	struct ibv_mr *(*import_mr)(struct ibv_pd *pd, uint32_t handle);
	struct ibv_pd *(*import_pd)(struct ibv_context *context, uint32_t handle);
	int (*inc_comp_cntr)(struct ibv_comp_cntr *cntr, uint64_t value);
	int (*inc_err_comp_cntr)(struct ibv_comp_cntr *cntr, uint64_t value);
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
	int (*qp_attach_comp_cntr)(struct ibv_qp *qp, struct ibv_comp_cntr *cntr,
				   struct verbs_cntr_attach_attr *attr);
	int (*query_comp_cntr_caps)(struct ibv_context *context, struct verbs_cntr_caps *caps,
				    size_t size);
	int (*query_device_ex)(struct ibv_context *context,
			       const struct ibv_query_device_ex_input *input,
			       struct ibv_device_attr_ex *attr, size_t attr_size);
	void *query_ece;
	int (*query_port)(struct ibv_context *context, uint8_t port, struct ibv_port_attr *attr);
	void *query_port_speed;
	int (*query_qp)(struct ibv_qp *qp, struct ibv_qp_attr *attr, int mask,
			struct ibv_qp_init_attr *init);
	void *query_qp_data_in_order;
	int (*query_rt_values)(struct ibv_context *context, struct ibv_values_ex *values);
	int (*query_srq)(struct ibv_srq *srq, struct ibv_srq_attr *attr);
	int (*read_comp_cntr)(struct ibv_comp_cntr *cntr, uint64_t *value);
	void *read_counters;
	int (*read_err_comp_cntr)(struct ibv_comp_cntr *cntr, uint64_t *value);
	struct ibv_mr *(*reg_dm_mr)(struct ibv_pd *pd, struct ibv_dm *dm, uint64_t offset,
				    size_t length, unsigned int access);
	struct ibv_mr *(*reg_dmabuf_mr)(struct ibv_pd *pd, uint64_t offset, size_t length,
					uint64_t iova, int fd, int access);
	struct ibv_mr *(*reg_mr)(struct ibv_pd *pd, void *addr, size_t length, uint64_t iova,
				 int access);
	void *reg_mr_ex;
	int (*req_notify_cq)(struct ibv_cq *cq, int solicited_only);
	int (*rereg_mr)(struct verbs_mr *mr, int flags, struct ibv_pd *pd, void *addr,
			size_t length, int access);
	int (*resize_cq)(struct ibv_cq *cq, int entries);
	int (*set_comp_cntr)(struct ibv_comp_cntr *cntr, uint64_t value);
	void *set_ece;
	int (*set_err_comp_cntr)(struct ibv_comp_cntr *cntr, uint64_t value);
	void (*unimport_dm)(struct ibv_dm *dm);
	void (*unimport_mr)(struct ibv_mr *mr);
	void (*unimport_pd)(struct ibv_pd *pd);
};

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

/* Each is the library's function ibv_cmd_NAME. rdma_core.c lists them again, to look them up. */
struct verbs_commands {
	int (*query_context)(struct ibv_context *context, void *more);
	int (*query_device_any)(struct ibv_context *context,
				const struct ibv_query_device_ex_input *input,
				struct ibv_device_attr_ex *attr, size_t attr_size, void *response,
				size_t *response_size);
	int (*query_port)(struct ibv_context *context, uint8_t port, struct ibv_port_attr *attr,
			  void *command, size_t command_size);

	int (*alloc_pd)(struct ibv_context *context, struct ibv_pd *pd, void *command,
			size_t command_size, void *response, size_t response_size);
	int (*dealloc_pd)(struct ibv_pd *pd);
	int (*create_ah)(struct ibv_pd *pd, struct ibv_ah *ah, struct ibv_ah_attr *attr,
			 void *response, size_t response_size);
	int (*destroy_ah)(struct ibv_ah *ah);

	int (*reg_mr)(struct ibv_pd *pd, void *addr, size_t length, uint64_t iova, int access,
		      struct verbs_mr *mr, void *command, size_t command_size, void *response,
		      size_t response_size);
	int (*rereg_mr)(struct verbs_mr *mr, uint32_t flags, void *addr, size_t length,
			uint64_t iova, int access, struct ibv_pd *pd, void *command,
			size_t command_size, void *response, size_t response_size);
	/* Releases before 54 lack the last argument, and are not harmed by it. */
	int (*reg_dmabuf_mr)(struct ibv_pd *pd, uint64_t offset, size_t length, uint64_t iova,
			     int fd, int access, struct verbs_mr *mr, void *more);
	int (*dereg_mr)(struct verbs_mr *mr);
	int (*alloc_mw)(struct ibv_pd *pd, enum ibv_mw_type type, struct ibv_mw *mw, void *command,
			size_t command_size, void *response, size_t response_size);
	int (*dealloc_mw)(struct ibv_mw *mw);

	int (*query_mr)(struct ibv_pd *pd, struct verbs_mr *mr, uint32_t handle);
	int (*alloc_dm)(struct ibv_context *context, const struct ibv_alloc_dm_attr *attr,
			struct verbs_dm *dm, void *more);
	int (*free_dm)(struct verbs_dm *dm);
	int (*reg_dm_mr)(struct ibv_pd *pd, struct verbs_dm *dm, uint64_t offset, size_t length,
			 unsigned int access, struct verbs_mr *mr, void *more);

	int (*modify_cq)(struct ibv_cq *cq, struct ibv_modify_cq_attr *attr, void *command,
			 size_t command_size);
	int (*resize_cq)(struct ibv_cq *cq, int entries, void *command, size_t command_size,
			 void *response, size_t response_size);
	int (*destroy_cq)(struct ibv_cq *cq);

	int (*create_srq_ex)(struct ibv_context *context, struct verbs_srq *srq,
			     struct ibv_srq_init_attr_ex *attr, void *command, size_t command_size,
			     void *response, size_t response_size);
	int (*modify_srq)(struct ibv_srq *srq, struct ibv_srq_attr *attr, int mask, void *command,
			  size_t command_size);
	int (*query_srq)(struct ibv_srq *srq, struct ibv_srq_attr *attr, void *command,
			 size_t command_size);
	int (*destroy_srq)(struct ibv_srq *srq);

	int (*create_qp_ex)(struct ibv_context *context, struct verbs_qp *qp,
			    struct ibv_qp_init_attr_ex *attr, void *command, size_t command_size,
			    void *response, size_t response_size);
	int (*modify_qp)(struct ibv_qp *qp, struct ibv_qp_attr *attr, int mask, void *command,
			 size_t command_size);
	int (*query_qp)(struct ibv_qp *qp, struct ibv_qp_attr *attr, int mask,
			struct ibv_qp_init_attr *init, void *command, size_t command_size);
	int (*open_qp)(struct ibv_context *context, struct verbs_qp *qp, int qp_size,
		       struct ibv_qp_open_attr *attr, void *command, size_t command_size,
		       void *response, size_t response_size);
	int (*open_xrcd)(struct ibv_context *context, struct verbs_xrcd *xrcd, int xrcd_size,
			 struct ibv_xrcd_init_attr *attr, void *command, size_t command_size,
			 void *response, size_t response_size);
	int (*close_xrcd)(struct verbs_xrcd *xrcd);
	int (*advise_mr)(struct ibv_pd *pd, enum ibv_advise_mr_advice advice, uint32_t flags,
			 struct ibv_sge *list, uint32_t count);
	int (*destroy_qp)(struct ibv_qp *qp);
};

/* One copy of libibverbs. A process may have several, such as a wheel's and the system's. Fixed. */
struct verbs_library {
	struct verbs_device_ops device_ops; /* by which each of its devices leads back here */
	struct verbs_commands commands;
	const struct verbs_release *release;
	size_t qp_ex_size;

	void (*register_driver)(const struct verbs_device_ops *ops);
	void *(*alloc_context)(struct ibv_device *device, int fd, size_t size, size_t offset,
			       uint32_t driver_id);
	void (*set_ops)(struct verbs_context *context, void *const *slots);
	void (*uninit_context)(struct verbs_context *context);
	struct ibv_qp_ex *(*qp_to_qp_ex)(struct ibv_qp *qp);
	void (*unimport_pd)(struct ibv_pd *pd);
	/* Each of these two gained an argument in the release that the longer name gives. */
	union {
		int (*get_context)(struct verbs_context *context, void *command,
				   size_t command_size, void *response, size_t size);
		int (*get_context_57)(struct verbs_context *context, void *command,
				      size_t command_size, void *fds, void *response, size_t size);
	};
	union {
		int (*create_cq_ex)(struct ibv_context *context,
				    const struct ibv_cq_init_attr_ex *attr, struct ibv_cq_ex *cq,
				    void *command, size_t command_size, void *response, size_t size,
				    uint32_t flags);
		int (*create_cq_ex_59)(struct ibv_context *context,
				       const struct ibv_cq_init_attr_ex *attr, void *memory,
				       struct ibv_cq_ex *cq, void *command, size_t command_size,
				       void *response, size_t size, uint32_t flags);
	};
};

static inline const struct verbs_library *verbs_library_of(const struct ibv_device *device)
{
	return (const struct verbs_library *)((const struct verbs_device *)device)->ops;
}

static inline const struct verbs_commands *verbs_cmd(const struct ibv_context *context)
{
	return &verbs_library_of(context->device)->commands;
}

/* Whether the library's struct ibv_qp_ex has this call of struct verbs_qp. */
#define verbs_has_wr(context, call) \
	(offsetof(struct verbs_qp, call) < verbs_library_of((context)->device)->qp_ex_size)

/* The numbers in a library's symbol versions IBVERBS_PRIVATE_N and, the highest, IBVERBS_1.N. */
struct verbs_versions {
	unsigned int private_abi;
	unsigned int level;
};

int verbs_bind(struct verbs_library *library, void *handle, struct verbs_versions versions);
void *verbs_alloc_context(struct ibv_device *device, int fd, size_t size, size_t room_offset,
			  uint32_t driver_id);
struct verbs_context *verbs_context_of(struct ibv_context *context);
void verbs_set_context_ops(struct ibv_context *context, const struct verbs_context_ops *ops);
void verbs_release_context(struct ibv_context *context);
int verbs_get_context(struct ibv_context *context, void *response, size_t size);
int verbs_create_cq(struct ibv_context *context, const struct ibv_cq_init_attr_ex *attr,
		    struct ibv_cq_ex *cq, void *response, size_t size);
void verbs_set_extended(struct verbs_qp *qp);

#endif
