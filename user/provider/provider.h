/* SPDX-License-Identifier: GPL-2.0 OR BSD-2-Clause */
/*
 * The verbs provider's objects, and what its files offer each other. Each object starts with the
 * libibverbs object that it extends. Posting and polling are in ../ring, and the provider
 * translates between that and the verbs.
 *
 * Errors are positive errno values. A field marked "fixed" does not change once its object has been
 * made, and so needs no lock.
 */
#ifndef SKIFF_PROVIDER_PROVIDER_H
#define SKIFF_PROVIDER_PROVIDER_H

#include <infiniband/skiffdv.h>
#include <rdma/skiff_toolkit.h>

#include "../ring/recv.h"
#include "../ring/send.h"
#include "log.h"
#include "rdma_core.h"

#define NS_PER_SECOND 1000000000

/* Asserts that a constant can pass between the program and the device untranslated. */
#define SAME_VALUE(a, b) _Static_assert((int)(a) == (int)(b), #a " passes through")

struct skiff_context {
	struct skiff_client client;
	uint64_t features; /* fixed: the module's enum skiff_features */
	struct verbs_context_room verbs;
};

/* A thread domain: the program's promise that one thread at a time uses the objects in it. */
struct skiff_td {
	struct ibv_td td;
	uint32_t users; /* atomic: the parent domains that have it */
};

/* A PD, or a parent domain, which adds a thread domain to a PD and has that PD's handle. */
struct skiff_pd {
	struct ibv_pd pd;
	struct skiff_pd *wrapped; /* fixed: a parent domain's PD, or else NULL */
	struct skiff_td *td; /* fixed; may be NULL */
	uint32_t parents; /* atomic: the parent domains that wrap it */
	uint32_t objects; /* atomic: the objects that point to it, and a bit once it is released */
};

struct skiff_ah {
	struct ibv_ah ah;
	uint32_t number; /* fixed: how a send request names it */
};

/*
 * A window must show its new rkey once a bind is posted, but not if that batch is dropped. So the
 * batch keeps a list of its windows. It sets @in_batch atomically, and then owns the other fields.
 */
struct skiff_mw {
	struct ibv_mw mw;
	bool in_batch;
	struct skiff_mw *next_bound;
	uint32_t next_rkey;
};

struct skiff_verbs_cq {
	union {
		struct ibv_cq cq;
		struct ibv_cq_ex ex;
	};
	struct skiff_cq queue;

	/* What the ibv_wc_read_*() calls return, under the queue's lock. */
	struct skiff_completion current;
	struct ibv_wc_tm_info current_tag;
	uint64_t current_device_clock;
	uint64_t current_wall_clock;

	struct ibv_pd *domain; /* fixed: its parent domain, or NULL */
	uint32_t sets; /* atomic: how many skiffdv sets it is in */
};

struct skiff_srq {
	struct verbs_srq verbs;
	struct skiff_rq queue;
	struct skiff_mapping mapping; /* under the queue's lock, because a resize replaces it */
};

struct skiff_qp {
	struct verbs_qp verbs;
	struct skiff_mapping mapping; /* fixed: it holds both rings */
	LIST_HEAD(, skiff_attachment) attachments; /* to multicast groups; under verbs.qp.mutex */

	struct skiff_sq sq;
	/* What ibv_wr_*() is building, and the windows that it binds. Under the lock of @sq. */
	struct skiff_batch batch;
	struct skiff_mw *bound;

	struct skiff_rq rq;
};

/* A completion counter. @dv starts as a struct ibv_comp_cntr does, so it serves as one too. */
struct skiff_cntr {
	struct skiffdv_cntr dv;
	struct skiff_mapping mapping; /* fixed: the page of its values */
	uint32_t users; /* atomic: the sets that it is in, and the threads that sleep on it */
};

static inline struct skiff_context *to_context(struct ibv_context *context)
{
	return (void *)((char *)context - offsetof(struct skiff_context, verbs.context));
}

#define to_client(context) (&to_context(context)->client)
#define to_td(td) ((struct skiff_td *)(td))
#define to_pd(pd) ((struct skiff_pd *)(pd))
#define to_ah(ah) ((struct skiff_ah *)(ah))
#define to_mw(mw) ((struct skiff_mw *)(mw))
#define to_cq(cq) ((struct skiff_verbs_cq *)(cq))
#define to_srq(srq) ((struct skiff_srq *)(srq))
#define to_qp(qp) ((struct skiff_qp *)(qp))
#define to_cntr(cntr) ((struct skiff_cntr *)(cntr))

static inline struct skiff_cq *to_queue_or_null(struct ibv_cq *cq)
{
	return cq ? &to_cq(cq)->queue : NULL;
}

static inline const struct skiff_sge *to_sges(const struct ibv_sge *list)
{
	SAME_VALUE(sizeof(struct ibv_sge), sizeof(struct skiff_sge));
	SAME_VALUE(offsetof(struct ibv_sge, lkey), offsetof(struct skiff_sge, lkey));
	return (const void *)list;
}

/* Ends a verb that destroys @object: frees it, unless the device has refused with @err. */
static inline int skiff_free_unless(int err, void *object)
{
	if (!err)
		free(object);
	return err;
}

static inline int skiff_log_call(struct ibv_context *context, const char *method, int err)
{
	if (unlikely(err))
		log_at(SKIFF_LOG_ERROR, DV, context, err, "%s", method);
	return err;
}

/* Calls a method of the module with the array @attrs, and logs a failure by the method's name. */
#define SKIFF_CALL(context, object, method, attrs)                          \
	skiff_log_call(context, #method,                                    \
		       skiff_call((context)->cmd_fd, object, method, attrs, \
				  sizeof(attrs) / sizeof(*(attrs))))

/* Each of these puts the verbs of its file into the table of a context, a CQ or a QP. */
void skiff_set_cntr_ops(struct verbs_context_ops *ops);
void skiff_set_cq_ops(struct verbs_context_ops *ops);
void skiff_set_dm_ops(struct verbs_context_ops *ops);
void skiff_set_domain_ops(struct verbs_context_ops *ops);
void skiff_set_mr_ops(struct verbs_context_ops *ops);
void skiff_set_multicast_ops(struct verbs_context_ops *ops);
void skiff_set_post_ops(struct verbs_context_ops *ops);
void skiff_set_qp_ops(struct verbs_context_ops *ops);
void skiff_set_srq_ops(struct verbs_context_ops *ops);
void skiff_set_xrc_ops(struct verbs_context_ops *ops);
void skiff_set_poll_ops(struct ibv_cq_ex *cq, bool timestamps);
void skiff_set_wr_ops(struct verbs_qp *qp);

/* context.c */
struct verbs_context *skiff_alloc_context(struct ibv_device *device, int fd, void *data);
struct verbs_context *skiff_import_context(struct ibv_device *device, int fd);

/* domain.c */
void skiff_domain_get(struct ibv_pd *pd);
void skiff_domain_put(struct ibv_pd *pd);
int skiff_leave_domain(int err, struct ibv_pd *pd, void *object);

static inline bool skiff_domain_needs_locks(struct ibv_pd *pd)
{
	return !pd || !to_pd(pd)->td;
}

/* poll.c */
int skiff_poll_cq(struct ibv_cq *cq, int wanted, struct ibv_wc *wc);

/* post.c */
void skiff_build_detached(struct skiff_qp *qp, struct skiff_batch *batch, struct skiff_mw **bound,
			  struct skiff_send_wqe *wqe, const struct ibv_send_wr *wr);

/* multicast.c */
void skiff_attachments_free(struct skiff_qp *qp);

/* xrc.c */
int skiff_create_xrc_receiver(struct ibv_context *context, struct skiff_qp *qp,
			      const struct ibv_qp_init_attr_ex *attr);

/* driver.c */
int skiff_check_toolkit(struct ibv_context *context);

/* cntr.c */
int skiff_post_trigger(struct skiff_qp *qp, const struct skiff_send_wqe *wqe,
		       struct skiffdv_trigger *trigger);

static inline struct ib_uverbs_attr skiff_attr_cntr(const struct skiffdv_cntr *cntr)
{
	return skiff_attr_object(SKIFF_ATTR_CNTR, cntr->handle);
}

#endif
