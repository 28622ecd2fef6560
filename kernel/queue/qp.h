/* SPDX-License-Identifier: GPL-2.0 OR BSD-2-Clause */
/*
 * A queue pair: its send and receive queues, its link, and the state by which it is scheduled.
 *
 * The link's two locks nest outside an SRQ's, and that outside an internal queue's or a CQ's. All
 * are taken with softirqs off.
 */
#ifndef SKIFF_QUEUE_QP_H
#define SKIFF_QUEUE_QP_H

#include <linux/hrtimer.h>

#include "queue/cq.h"

/* Kernel clients only. Its operands are a struct skiff_mr_attr in the place of the SGEs. */
#define SKIFF_WR_REG_MR 0x20

struct skiff_qp;

/* A request that the device posts for itself. It enters the send queue beside the ring's. */
struct skiff_internal_wqe {
	struct list_head node; /* under the internal queue's lock */
	u32 after; /* the ring entries before this index go first */
	/*
	 * Optional. Gets the WQE back, under the requester's lock, when the request has completed.
	 * It returns whether the request is then to complete like a client's too. Without it the
	 * request does only that, and @release follows its being copied.
	 */
	bool (*complete)(struct skiff_qp *qp, struct skiff_internal_wqe *wqe,
			 const struct skiff_request *request);
	void (*release)(struct skiff_qp *qp, struct skiff_internal_wqe *wqe);
	struct skiff_request request; /* followed by its SGEs or inline data */
};

/* A QP's internal WQEs. It lasts as long as the QP. */
struct skiff_internal_queue {
	spinlock_t lock; /* guards the next three */
	struct list_head ready;
	struct list_head posted; /* those that will be given back, oldest first */
	struct list_head completing; /* stands in @posted for one that is being given back */
	struct list_head pending; /* an extension's, under its lock: those not yet due */
};

/* The device's end of a send queue. The requester's lock guards @next and @done. */
struct skiff_sq {
	struct skiff_ring ring;
	u32 next; /* the ring entry to take next */
	u32 done; /* the oldest ring entry whose request has not completed */
	struct skiff_internal_queue *internal; /* NULL for most; set once, without a lock */

	/* Fixed: what an entry may hold. */
	u64 opcodes; /* a bit for each */
	u32 max_srqn; /* 0 unless its requests name an SRQ */
	u16 max_inline;
	u8 max_sge;
	u8 implied_flags; /* every request gets these */
	u32 queue_id; /* what the process calls the queue, for its completions */
};

/* The device's end of a receive queue. The lock of the responder or SRQ that has it guards it. */
struct skiff_rq {
	struct skiff_ring ring;
	u32 next; /* the entry to take next */
	u32 max_sge;
	u32 queue_id; /* fixed; as in a send queue */
};

struct skiff_srq {
	struct ib_srq ib;
	struct skiff_context *context; /* NULL for a kernel client */

	spinlock_t lock; /* guards up to @memory */
	u32 limit; /* raises an event when fewer receives are left; 0 if it is not armed */
	bool broken; /* its ring has had an impossible index */
	struct skiff_tags *tags; /* for the extension; NULL unless it matches tags */
	struct skiff_rq rq;
	struct skiff_shared memory;

	struct mutex modify_lock; /* one change at a time; nests outside @lock */
	spinlock_t post_lock; /* guards a kernel client's end, with interrupts off */
};

/* Whether a stream of posts may wait for the timer. The requester's lock guards it. */
struct skiff_burst {
	u64 deadline; /* by which the device has promised to look at the send ring, or 0 */
	u16 refusals; /* how many more requests for such a promise to turn down */
	u16 backoff; /* how many were turned down the last time */
	bool paid_off; /* a kick has served several posts since the promise was made */
	bool kicking; /* the client is still in its kick, and so has had no chance to post */
};

/* An ACK that waits for the program's reply. The responder's lock guards it. */
struct skiff_held_ack {
	u64 deadline; /* when it goes alone, or 0 if none is held; also read without the lock */
	u16 refusals; /* how many more ACKs are not to be held */
	u16 backoff; /* how many were not, the last time */
};

/* The core allocates it uncharged, and in a power of two: keep it within 1 KiB. */
struct skiff_qp {
	struct ib_qp ib;

	/* Fixed. */
	struct skiff_context *context; /* NULL unless one process posts to it */
	struct skiff_account *account;
	struct skiff_shared memory; /* both rings */
	u32 doorbell;

	u8 sgid_index; /* changed under both of the link's locks */
	bool last_wqe_reached; /* that event has been raised; under the responder's lock */

	/* For on-demand paging: each half's fault, by enum skiff_role and under its lock. */
	struct skiff_page_fault {
		u8 state;
		u16 hash; /* of what it is for */
	} page_faults[2];

	u32 tag_source; /* for tag matching: whose messages it brings; under the responder's lock */

	/* Under the requester's lock. */
	int credit; /* what is left of the last run's budget, for ACKs to go on with */
	struct skiff_sq sq;
	struct skiff_burst burst;
	u64 timer_expiry; /* 0 unless @timer is started; also read without the lock */
	struct hrtimer timer;

	struct skiff_link link;
	struct skiff_held_ack held_ack;
	struct skiff_rq rq; /* it has no ring if the receives come from elsewhere */

	spinlock_t post_lock; /* guards a kernel client's end of both rings, with interrupts off */
	unsigned long events; /* atomic bits: the events that @work is to give a kernel client */
	struct work_struct work;
};

#define to_skiff_qp(qp) container_of(qp, struct skiff_qp, ib)
#define to_skiff_srq(srq) container_of(srq, struct skiff_srq, ib)
#define skiff_qp_of(pointer) container_of(pointer, struct skiff_qp, link.transport)
#define skiff_qp_device(qp) to_skiff_device((qp)->ib.device)
#define skiff_qp_state(qp) skiff_state(&(qp)->link.transport)

/* qp.c */
void skiff_qp_shape_queues(struct skiff_qp *qp, const struct ib_qp_init_attr *init,
			   struct skiff_transport_config *config);
int skiff_qp_create_rings(struct skiff_qp *qp, struct skiff_create_qp_resp *response);
void skiff_qp_get_caps(const struct skiff_qp *qp, struct ib_qp_cap *cap);
void skiff_qp_empty_queues(struct skiff_qp *qp, struct list_head *dropped);
void skiff_qp_deliver_events(struct skiff_qp *qp);
void skiff_srq_event(struct skiff_srq *srq, struct skiff_qp *qp, enum ib_event_type type);

/* send.c */
void skiff_sq_allow_opcodes(struct skiff_sq *sq, enum skiff_service service, bool kernel_client);
int skiff_sq_decode(const struct skiff_qp *qp, const void *entry, size_t bytes,
		    struct skiff_request *request);
bool __skiff_sq_fetch(struct skiff_qp *qp, u32 posted);
void skiff_sq_reap(struct skiff_qp *qp);
void skiff_sq_publish_flags(struct skiff_qp *qp);

/* internal.c */
int skiff_internal_enable(struct skiff_qp *qp);
void skiff_internal_add(struct skiff_qp *qp, struct skiff_internal_wqe *wqe);
bool skiff_internal_take(struct skiff_qp *qp, struct skiff_request *request);
bool skiff_internal_complete(struct skiff_qp *qp, const struct skiff_request *request);
bool skiff_internal_is_idle(struct skiff_qp *qp);
void skiff_internal_release(struct skiff_qp *qp, struct list_head *wqes);

/* recv.c */
extern const struct skiff_recv_source skiff_rq_source, skiff_srq_source;
void skiff_rq_shape(struct skiff_rq *rq, u32 entries, u32 max_sge);
int skiff_rq_take(struct skiff_rq *rq, struct skiff_recv *recv);
bool skiff_rq_flush(struct skiff_qp *qp, int *budget);
void skiff_rq_publish_flags(struct skiff_qp *qp);
int __skiff_srq_take(struct skiff_srq *srq, struct skiff_qp *qp, struct skiff_recv *recv);
int skiff_srq_take(struct skiff_srq *srq, struct skiff_qp *qp, struct skiff_recv *recv);
void skiff_srq_abandon(struct skiff_srq *srq);
bool skiff_srq_report(struct skiff_srq *srq, struct skiff_qp *qp, u64 wr_id,
		      const struct skiff_recv_wc *wc, const struct skiff_tag_info *tag);
int skiff_srq_switch_ring(struct skiff_srq *srq, const struct skiff_ring *ring,
			  const struct skiff_ring_layout *layout);

/* client.c */
int skiff_client_post_send(struct skiff_qp *qp, const struct ib_send_wr *wr,
			   const struct ib_send_wr **bad);
int skiff_client_post_recv(struct skiff_rq *rq, spinlock_t *lock, const struct ib_recv_wr *wr,
			   const struct ib_recv_wr **bad);
bool skiff_client_must_kick(const struct skiff_rq *rq);
int skiff_client_poll_cq(struct ib_cq *ib, int wanted, struct ib_wc *wc);
int skiff_client_arm_cq(struct ib_cq *ib, enum ib_cq_notify_flags flags);
void skiff_client_purge(struct skiff_qp *qp);

/* In a read-side section. */
static inline struct skiff_qp *skiff_qp_find(const struct skiff_nic *nic, u32 qpn)
{
	struct skiff_link *link = skiff_table_find(&nic->links, qpn);

	return link ? container_of(link, struct skiff_qp, link) : NULL;
}

static inline bool skiff_qp_has_kernel_client(const struct skiff_qp *qp)
{
	return qp->account == &skiff_qp_device(qp)->kernel_account;
}

static inline bool skiff_qp_has_rq(const struct skiff_qp *qp)
{
	return qp->rq.max_sge;
}

/* The room that an entry has for its SGEs or inline data. */
static inline u32 skiff_sq_data_bytes(const struct skiff_sq *sq)
{
	return sq->ring.stride - sizeof(struct skiff_send_wqe);
}

/* How many entries the client has posted that have not been taken. It may be any number. */
static inline u32 skiff_sq_waiting(const struct skiff_sq *sq)
{
	return skiff_ring_client_index(&sq->ring) - sq->next;
}

/* The most that skiff_sq_waiting() can be, unless the client has overfilled the ring. */
static inline u32 skiff_sq_room(const struct skiff_sq *sq)
{
	return skiff_ring_depth(&sq->ring) - (sq->next - sq->done);
}

/*
 * Needs no lock, as whoever adds a WQE has the QP run again. One that the client has heard of
 * before it posted an entry is seen by whoever has first seen that entry.
 */
static inline bool skiff_internal_waits(const struct skiff_sq *sq)
{
	const struct skiff_internal_queue *internal = READ_ONCE(sq->internal);

	return internal && !list_empty(&internal->ready);
}

/*
 * Moves a batch of ring entries, and the internal WQEs between them, to the requester. Returns
 * whether to call again once those have been sent or flushed.
 */
static inline bool skiff_sq_fetch(struct skiff_qp *qp)
{
	u32 posted = skiff_sq_waiting(&qp->sq);

	lockdep_assert_held(&qp->link.requester_lock);
	return (posted || skiff_internal_waits(&qp->sq)) && __skiff_sq_fetch(qp, posted);
}

/* The process may be changing it, so what is checked must be a copy. */
static inline struct ib_sge skiff_read_sge(const struct skiff_sge *sge)
{
	return (struct ib_sge){ READ_ONCE(sge->addr), READ_ONCE(sge->length),
				READ_ONCE(sge->lkey) };
}

/* Completes the requests that the requester is done with, under its lock. */
static inline void skiff_sq_complete(struct skiff_qp *qp)
{
	if (skiff_requester_can_reap(&qp->link.transport))
		skiff_sq_reap(qp);
}

/* Whether an injected fault wants the QP to find no receive. */
static inline bool skiff_qp_feigns_no_recv(struct skiff_qp *qp)
{
	return skiff_hooks_on() && skiff_hooks->no_recv(&qp->link);
}

#endif
