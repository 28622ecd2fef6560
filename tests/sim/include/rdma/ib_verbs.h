/* SPDX-License-Identifier: GPL-2.0 OR BSD-2-Clause */
/* As much of the RDMA core as the driver uses here. Values are real only where that matters. */
#ifndef SIM_IB_VERBS_H
#define SIM_IB_VERBS_H

enum ib_qp_state {
	IB_QPS_RESET,
	IB_QPS_INIT,
	IB_QPS_RTR,
	IB_QPS_RTS,
	IB_QPS_SQD,
	IB_QPS_SQE,
	IB_QPS_ERR,
};

enum ib_wc_status {
	IB_WC_SUCCESS,
	IB_WC_LOC_LEN_ERR,
	IB_WC_LOC_QP_OP_ERR,
	IB_WC_LOC_PROT_ERR,
	IB_WC_WR_FLUSH_ERR,
	IB_WC_MW_BIND_ERR,
	IB_WC_BAD_RESP_ERR,
	IB_WC_LOC_ACCESS_ERR,
	IB_WC_REM_INV_REQ_ERR,
	IB_WC_REM_ACCESS_ERR,
	IB_WC_REM_OP_ERR,
	IB_WC_RETRY_EXC_ERR,
	IB_WC_RNR_RETRY_EXC_ERR,
};

enum ib_wc_opcode {
	IB_WC_SEND,
	IB_WC_RDMA_WRITE,
	IB_WC_RDMA_READ,
	IB_WC_COMP_SWAP,
	IB_WC_FETCH_ADD,
	IB_WC_BIND_MW,
	IB_WC_LOCAL_INV,
	IB_WC_FLUSH,
	IB_WC_ATOMIC_WRITE,
	IB_WC_REG_MR,
	IB_WC_RECV = 128,
	IB_WC_RECV_RDMA_WITH_IMM,
};

enum ib_wc_flags {
	IB_WC_GRH = 1 << 0,
	IB_WC_WITH_IMM = 1 << 1,
	IB_WC_WITH_INVALIDATE = 1 << 2,
	IB_WC_WITH_VLAN = 1 << 3,
	IB_WC_WITH_NETWORK_HDR_TYPE = 1 << 4,
};

enum ib_event_type {
	IB_EVENT_QP_FATAL,
	IB_EVENT_QP_REQ_ERR,
	IB_EVENT_QP_ACCESS_ERR,
	IB_EVENT_COMM_EST,
	IB_EVENT_SQ_DRAINED,
	IB_EVENT_QP_LAST_WQE_REACHED,
	IB_EVENT_SRQ_LIMIT_REACHED,
	IB_EVENT_SRQ_ERR,
	IB_EVENT_CQ_ERR,
	SIM_EVENT_TYPES,
};

enum ib_access_flags {
	IB_ACCESS_LOCAL_WRITE = 1 << 0,
	IB_ACCESS_REMOTE_WRITE = 1 << 1,
	IB_ACCESS_REMOTE_READ = 1 << 2,
	IB_ACCESS_REMOTE_ATOMIC = 1 << 3,
	IB_ACCESS_MW_BIND = 1 << 4,
	IB_ZERO_BASED = 1 << 5,
	IB_ACCESS_FLUSH_GLOBAL = 1 << 6,
	IB_ACCESS_FLUSH_PERSISTENT = 1 << 7,
};

enum rdma_network_type {
	RDMA_NETWORK_IPV4 = 1,
	RDMA_NETWORK_IPV6,
};

enum ib_send_flags {
	IB_SEND_FENCE = 1 << 0,
	IB_SEND_SIGNALED = 1 << 1,
	IB_SEND_SOLICITED = 1 << 2,
	IB_SEND_INLINE = 1 << 3,
};

enum ib_qp_attr_mask {
	IB_QP_STATE = 1 << 0,
	IB_QP_CUR_STATE = 1 << 1,
	IB_QP_EN_SQD_ASYNC_NOTIFY = 1 << 2,
	IB_QP_ACCESS_FLAGS = 1 << 3,
	IB_QP_PKEY_INDEX = 1 << 4,
	IB_QP_PORT = 1 << 5,
	IB_QP_QKEY = 1 << 6,
	IB_QP_AV = 1 << 7,
	IB_QP_PATH_MTU = 1 << 8,
	IB_QP_TIMEOUT = 1 << 9,
	IB_QP_RETRY_CNT = 1 << 10,
	IB_QP_RNR_RETRY = 1 << 11,
	IB_QP_RQ_PSN = 1 << 12,
	IB_QP_MAX_QP_RD_ATOMIC = 1 << 13,
	IB_QP_ALT_PATH = 1 << 14,
	IB_QP_MIN_RNR_TIMER = 1 << 15,
	IB_QP_SQ_PSN = 1 << 16,
	IB_QP_MAX_DEST_RD_ATOMIC = 1 << 17,
	IB_QP_DEST_QPN = 1 << 18,
	IB_QP_ATTR_STANDARD_BITS = (1 << 19) - 1,
};

/* clang-format off */
enum ib_qp_type { IB_QPT_GSI, IB_QPT_RC, IB_QPT_UC, IB_QPT_UD, IB_QPT_XRC_INI, IB_QPT_XRC_TGT };
enum ib_srq_type { IB_SRQT_BASIC, IB_SRQT_XRC, IB_SRQT_TM };
enum ib_srq_attr_mask { IB_SRQ_MAX_WR = 1, IB_SRQ_LIMIT };
enum ib_cq_notify_flags { IB_CQ_SOLICITED };
enum { IB_WR_SEND = 2, IB_WR_RDMA_READ = 4 };
enum { IB_SIGNAL_ALL_WR, IB_SIGNAL_REQ_WR };
enum { IB_MIG_MIGRATED, IB_TM_CAP_RNDV_RC, IB_UVERBS_CQ_FLAGS_TIMESTAMP_COMPLETION = 1 };
enum { IB_MGMT_BASE_VERSION = 1, IB_MGMT_METHOD_SEND = 3, IB_MGMT_CLASS_CM = 7 };
enum { IB_MGMT_MAD_SIZE = 256 };
enum { IB_MTU_256 = 1, IB_MTU_4096 = 5 };

struct ib_device {};
struct ib_ucontext {};
struct ib_pd { int unused; };
struct ib_mr {};
struct ib_ah {};
struct ib_xrcd {};
struct ib_send_wr;
struct ib_recv_wr;
struct ib_wc;
struct ib_dm;
struct rdma_user_mmap_entry;
struct rdma_stat_desc { const char *name; };
struct ib_sge { u64 addr; u32 length, lkey; };
struct ib_udata { struct ib_ucontext *context; };
struct ib_qp_cap { u32 max_send_wr, max_recv_wr, max_send_sge, max_recv_sge, max_inline_data; };
struct ib_cq_init_attr { u32 cqe, flags; };
struct ib_srq_attr { u32 max_wr, max_sge, srq_limit; };
struct ib_tm_caps { u32 flags, max_num_tags, max_ops, max_rndv_hdr_size, max_sge; };
struct ib_device_attr { struct ib_tm_caps tm_caps; };
struct rdma_ah_attr { const void *path; u8 sgid_index; };
/* clang-format on */

#define IB_QP1_QKEY 0x80010000
#define IB_ROCE_UDP_ENCAP_VALID_PORT_MIN 0xc000

struct ib_mad_hdr {
	u8 base_version, mgmt_class, class_version, method;
	u16 status, class_specific;
	u64 tid;
	u16 attr_id, resv;
	u32 attr_mod;
};

struct ib_event {
	struct ib_device *device;
	union {
		struct ib_cq *cq;
		struct ib_qp *qp;
		struct ib_srq *srq;
	} element;
	enum ib_event_type event;
};

struct ib_cq {
	struct ib_device *device;
	void (*comp_handler)(struct ib_cq *cq, void *context);
	void (*event_handler)(struct ib_event *event, void *context);
	void *cq_context;
	int cqe;
};

struct ib_srq {
	struct ib_device *device;
	struct ib_pd *pd;
	void (*event_handler)(struct ib_event *event, void *context);
	void *srq_context;
	enum ib_srq_type srq_type;
	struct {
		struct ib_cq *cq;
		struct {
			struct ib_xrcd *xrcd;
			u32 srq_num;
		} xrc;
	} ext;
	atomic_t usecnt;
};

struct ib_srq_init_attr {
	struct ib_srq_attr attr;
	enum ib_srq_type srq_type;
	struct {
		struct {
			u32 max_num_tags;
		} tag_matching;
	} ext;
};

struct ib_qp {
	struct ib_device *device;
	struct ib_pd *pd;
	struct ib_cq *send_cq, *recv_cq;
	struct ib_srq *srq;
	struct ib_xrcd *xrcd;
	void (*event_handler)(struct ib_event *event, void *context);
	void *qp_context;
	enum ib_qp_type qp_type;
	u32 qp_num;
};

struct ib_qp_init_attr {
	void *qp_context, *rwq_ind_tbl;
	struct ib_cq *send_cq, *recv_cq;
	struct ib_srq *srq;
	struct ib_xrcd *xrcd;
	struct ib_qp_cap cap;
	enum ib_qp_type qp_type;
	u32 sq_sig_type, create_flags, port_num;
};

struct ib_qp_attr {
	enum ib_qp_state qp_state, cur_qp_state;
	u32 path_mtu, path_mig_state, qkey, rq_psn, sq_psn, dest_qp_num, qp_access_flags;
	struct ib_qp_cap cap;
	struct rdma_ah_attr ah_attr;
	u8 en_sqd_async_notify, sq_draining, max_rd_atomic, max_dest_rd_atomic, min_rnr_timer;
	u8 pkey_index, port_num, timeout, retry_cnt, rnr_retry;
};

struct ib_device_ops {
	int (*create_cq)(struct ib_cq *cq, const struct ib_cq_init_attr *attr,
			 struct ib_udata *udata);
	int (*destroy_cq)(struct ib_cq *cq, struct ib_udata *udata);
	int (*create_srq)(struct ib_srq *srq, struct ib_srq_init_attr *attr,
			  struct ib_udata *udata);
	int (*destroy_srq)(struct ib_srq *srq, struct ib_udata *udata);
	int (*create_qp)(struct ib_qp *qp, struct ib_qp_init_attr *attr, struct ib_udata *udata);
	int (*modify_qp)(struct ib_qp *qp, struct ib_qp_attr *attr, int mask,
			 struct ib_udata *udata);
	int (*destroy_qp)(struct ib_qp *qp, struct ib_udata *udata);
	int (*alloc_xrcd)(struct ib_xrcd *xrcd, struct ib_udata *udata);
	size_t size_ib_cq, size_ib_srq, size_ib_qp, size_ib_xrcd;
	/* No test calls these. */
	void *modify_cq, *poll_cq, *req_notify_cq, *resize_user_cq, *modify_srq, *post_srq_recv;
	void *query_srq, *post_send, *post_recv, *query_qp, *dealloc_xrcd;
};

#define INIT_RDMA_OBJ_SIZE(core, driver, ...) .size_##core = sizeof(struct driver)
#define rdma_udata_to_drv_context(udata, type, member) container_of((udata)->context, type, member)
#define ib_copy_to_udata(udata, from, ...) ((void)(udata), (void)(from), 0)
#define ibdev_dbg_ratelimited(...) ((void)0)
#define ib_mtu_enum_to_int(mtu) ((mtu) >= 1 && (mtu) <= 5 ? 128 << (mtu) : -1)
#define rdma_ah_read_grh(attr) (attr)
#define rdma_get_udp_sport(...) IB_ROCE_UDP_ENCAP_VALID_PORT_MIN
/* It knows only the ways out of the error states. So one QP can be both ends of XRC. */
#define ib_modify_qp_is_ok(from, to, ...)                                     \
	((from) < IB_QPS_SQE || (to) == IB_QPS_RESET || (to) == IB_QPS_ERR || \
	 ((from) == IB_QPS_SQE && (to) == IB_QPS_RTS))

/* As kernel/compat has them. */
#define skiff_create_cq_data struct ib_udata
#define skiff_create_cq_udata(data) (data)
#define skiff_resize_cq_size int

/* A uverbs method becomes a pointer that a test calls with an object and a buffer each way. */
struct uverbs_attr_bundle {
	void *object;
	const void *request;
	void *response;
};

struct uapi_definition {
	int object;
};

#define UVERBS_HANDLER(method) handle_##method
#define DECLARE_UVERBS_NAMED_METHOD(method, ...) \
	int (*const call_##method)(struct uverbs_attr_bundle *) = handle_##method
#define DECLARE_UVERBS_GLOBAL_METHODS(...)
#define UAPI_DEF_CHAIN_OBJ_TREE_NAMED(object) \
	{                                     \
		object                        \
	}
#define uverbs_attr_get_obj(attrs, ...) ((attrs)->object)
#define uverbs_copy_from(to, attrs, ...) (memcpy(to, (attrs)->request, sizeof(*(to))), 0)
#define uverbs_copy_to(attrs, id, from, size) ((void)(id), memcpy((attrs)->response, from, size), 0)

#endif
