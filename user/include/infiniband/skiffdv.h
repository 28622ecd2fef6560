/* SPDX-License-Identifier: GPL-2.0 OR BSD-2-Clause */
/*
 * What skiff offers beyond the standard verbs; link with -lskiff.
 *
 * A call that returns an int returns 0 or an errno value, and one that returns a pointer returns
 * NULL and sets errno. An object of another make of device gives EOPNOTSUPP. Unknown flags are
 * refused, so that the structs can grow by them.
 */
#ifndef INFINIBAND_SKIFFDV_H
#define INFINIBAND_SKIFFDV_H

#include <stdbool.h>
#include <stdint.h>

#include <infiniband/verbs.h>

#ifdef __cplusplus
extern "C" {
#endif

bool skiffdv_is_supported(struct ibv_device *device);

/* Jobs: skiffdv_query_job(3) */

#define SKIFFDV_JOB_UNLIMITED UINT64_MAX

/* Of the whole job, on all devices. */
struct skiffdv_job_share {
	uint64_t limit;
	uint64_t used;
};

enum skiffdv_job_flags {
	SKIFFDV_JOB_NOT_ISOLATED = 1 << 0,
};

struct skiffdv_job {
	uint32_t key;
	uint32_t flags;
	uint64_t refusals; /* calls that have failed with EDQUOT */
	struct skiffdv_job_share qps;
	struct skiffdv_job_share cqs;
	struct skiffdv_job_share mrs;
	struct skiffdv_job_share pinned_bytes;
	struct skiffdv_job_share contexts;
	struct skiffdv_job_share objects;
};

/* @size is sizeof(*job). ENOENT means that the context is in no job. */
int skiffdv_query_job(struct ibv_context *context, struct skiffdv_job *job, size_t size);

/* Completion counters: skiffdv_create_cntr(3) */

/* It is mapped from the device, which writes it. */
struct skiffdv_cntr_values {
	uint64_t success;
	uint64_t error;
};

struct skiffdv_cntr {
	struct ibv_context *context;
	uint32_t handle;
	const struct skiffdv_cntr_values *values;
};

enum skiffdv_cntr_flags {
	SKIFFDV_CNTR_BYTES = 1 << 0, /* successes are counted in bytes */
};

enum skiffdv_cntr_ops {
	SKIFFDV_COUNT_SEND = 1 << 0,
	SKIFFDV_COUNT_RECV = 1 << 1,
	SKIFFDV_COUNT_READ = 1 << 2,
	SKIFFDV_COUNT_REMOTE_READ = 1 << 3,
	SKIFFDV_COUNT_WRITE = 1 << 4,
	SKIFFDV_COUNT_REMOTE_WRITE = 1 << 5,
	SKIFFDV_COUNT_ATOMIC = 1 << 6,
	SKIFFDV_COUNT_REMOTE_ATOMIC = 1 << 7,
};

enum skiffdv_cntr_update {
	SKIFFDV_CNTR_ADD,
	SKIFFDV_CNTR_SET,
	SKIFFDV_CNTR_ADD_ERROR,
	SKIFFDV_CNTR_SET_ERROR,
};

struct skiffdv_cntr *skiffdv_create_cntr(struct ibv_context *context, uint32_t flags);
int skiffdv_destroy_cntr(struct skiffdv_cntr *cntr);
/* In the RESET or INIT state, until the QP is destroyed. */
int skiffdv_attach_cntr(struct ibv_qp *qp, struct skiffdv_cntr *cntr, uint32_t ops);
int skiffdv_update_cntr(struct skiffdv_cntr *cntr, enum skiffdv_cntr_update update, uint64_t value);

static inline uint64_t skiffdv_read_cntr(const struct skiffdv_cntr *cntr)
{
	return __atomic_load_n(&cntr->values->success, __ATOMIC_ACQUIRE);
}

static inline uint64_t skiffdv_read_cntr_error(const struct skiffdv_cntr *cntr)
{
	return __atomic_load_n(&cntr->values->error, __ATOMIC_ACQUIRE);
}

/* A counter of ibv_create_comp_cntr() is one of these. */
struct ibv_comp_cntr;
static inline struct skiffdv_cntr *skiffdv_cntr_of(struct ibv_comp_cntr *cntr)
{
	return (struct skiffdv_cntr *)cntr;
}

/* Waiting: skiffdv_wait_cntr(3). A timeout of 0 polls, and a negative one never expires. */

/* Returns 0 at the threshold; else ECANCELED while the error value is not 0, ETIMEDOUT or EIO. */
int skiffdv_wait_cntr(struct skiffdv_cntr *cntr, uint64_t threshold, int64_t timeout_ns);

struct skiffdv_set;

struct skiffdv_set *skiffdv_create_set(struct ibv_context *context, uint32_t flags);
int skiffdv_destroy_set(struct skiffdv_set *set);
/* Adding a member again changes its threshold and cookie. */
int skiffdv_set_add_cntr(struct skiffdv_set *set, struct skiffdv_cntr *cntr, uint64_t threshold,
			 void *cookie);
int skiffdv_set_remove_cntr(struct skiffdv_set *set, struct skiffdv_cntr *cntr);
int skiffdv_set_add_cq(struct skiffdv_set *set, struct ibv_cq *cq, void *cookie);
int skiffdv_set_remove_cq(struct skiffdv_set *set, struct ibv_cq *cq);
/* Gives the cookie of a member that is ready, taking them in turn; or ETIMEDOUT or EIO. */
int skiffdv_wait_set(struct skiffdv_set *set, int64_t timeout_ns, void **cookie);
/* For epoll. Once a wait has timed out, it becomes readable when a member becomes ready. */
int skiffdv_set_fd(struct skiffdv_set *set);

/* Triggered operations: skiffdv_post_triggered(3) */

/* It fires when the counter's two values together reach the threshold. */
struct skiffdv_trigger {
	struct skiffdv_cntr *cntr;
	uint64_t threshold;
	uint64_t ticket; /* set by a post, for skiffdv_cancel_trigger() */
	uint64_t flags; /* none yet */
};

/* One request: wr->next is NULL. These give ENOSPC if the context has too many triggers. */
int skiffdv_post_triggered(struct ibv_qp *qp, const struct ibv_send_wr *wr,
			   struct skiffdv_trigger *trigger);
int skiffdv_post_triggered_update(struct skiffdv_cntr *target, enum skiffdv_cntr_update update,
				  uint64_t value, struct skiffdv_trigger *trigger);
/* ENOENT if it has fired. */
int skiffdv_cancel_trigger(const struct skiffdv_trigger *trigger);
int skiffdv_cancel_triggers(struct skiffdv_cntr *cntr);

/* Typed atomics: skiffdv_post_atomic(3) */

enum skiffdv_atomic_type {
	SKIFFDV_INT8,
	SKIFFDV_UINT8,
	SKIFFDV_INT16,
	SKIFFDV_UINT16,
	SKIFFDV_INT32,
	SKIFFDV_UINT32,
	SKIFFDV_INT64,
	SKIFFDV_UINT64,
	SKIFFDV_FLOAT,
	SKIFFDV_DOUBLE,
	SKIFFDV_FLOAT_COMPLEX,
	SKIFFDV_DOUBLE_COMPLEX,
	SKIFFDV_LONG_DOUBLE,
	SKIFFDV_LONG_DOUBLE_COMPLEX,
};

enum skiffdv_atomic_op {
	SKIFFDV_ATOMIC_MIN,
	SKIFFDV_ATOMIC_MAX,
	SKIFFDV_ATOMIC_SUM,
	SKIFFDV_ATOMIC_PROD,
	SKIFFDV_ATOMIC_LOR,
	SKIFFDV_ATOMIC_LAND,
	SKIFFDV_ATOMIC_BOR,
	SKIFFDV_ATOMIC_BAND,
	SKIFFDV_ATOMIC_LXOR,
	SKIFFDV_ATOMIC_BXOR,
	SKIFFDV_ATOMIC_READ,
	SKIFFDV_ATOMIC_WRITE,
	SKIFFDV_ATOMIC_CSWAP,
	SKIFFDV_ATOMIC_CSWAP_NE,
	SKIFFDV_ATOMIC_CSWAP_LE,
	SKIFFDV_ATOMIC_CSWAP_LT,
	SKIFFDV_ATOMIC_CSWAP_GE,
	SKIFFDV_ATOMIC_CSWAP_GT,
	SKIFFDV_ATOMIC_MSWAP,
};

enum skiffdv_atomic_flags {
	SKIFFDV_ATOMIC_FETCH = 1 << 0, /* the old values go to the result; a READ needs it */
};

struct skiffdv_atomic_wr {
	uint64_t wr_id;
	uint32_t send_flags; /* IBV_SEND_SIGNALED, IBV_SEND_FENCE and IBV_SEND_INLINE */
	uint32_t flags;
	enum skiffdv_atomic_op op;
	enum skiffdv_atomic_type type;
	uint32_t count;
	/* The operands and then, from CSWAP on, as many values to compare or masks. */
	int num_sge;
	struct ibv_sge *sg_list;
	uint64_t result_addr;
	uint32_t result_lkey;
	uint32_t rkey;
	uint64_t remote_addr;
	struct skiffdv_trigger *trigger; /* NULL to post it now */
};

struct skiffdv_atomic_attr {
	uint32_t size; /* of an element */
	uint32_t alignment; /* of the remote address */
	uint32_t max_count;
	uint32_t reserved;
};

/* EOPNOTSUPP if the operation does not exist for the type. */
int skiffdv_query_atomic(struct ibv_context *context, enum skiffdv_atomic_op op,
			 enum skiffdv_atomic_type type, enum ibv_mtu path_mtu,
			 struct skiffdv_atomic_attr *attr);
/* For the RC QPs at both ends, in the RESET or INIT state. */
int skiffdv_enable_atomics(struct ibv_qp *qp);
int skiffdv_post_atomic(struct ibv_qp *qp, const struct skiffdv_atomic_wr *wr);

#ifdef __cplusplus
}
#endif

#endif
