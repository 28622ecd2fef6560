// SPDX-License-Identifier: GPL-2.0 OR BSD-2-Clause

#include "engine/cntr.h"
#include "engine/engine.h"
#include "engine/feed.h"
#include "engine/inject.h"
#include "transport/requester.h"

static void publish_ring_next(struct skiff_qp *qp, u32 index)
{
	skiff_qp_extras(qp)->ring_next = index;
	/* An entry is free once it has been copied. Pairs with the poster's acquire. */
	smp_store_release(&qp->send_ring.header->device_index, index);
}

static void start_feeding(struct skiff_qp *qp)
{
	struct skiff_requester *requester = &qp->transport.requester;

	requester->released = &skiff_qp_extras(qp)->released;
	publish_ring_next(qp, requester->tail);
	/* Pairs with the acquire in skiff_qp_extend(). */
	smp_store_release(&qp->fed, true);
}

/* Sees to it that a process's QP has its extras and, if @feed, that it can be given errands. */
int skiff_qp_extend(struct skiff_qp *qp, bool feed)
{
	struct skiff_qp_extras *extras;

	/* Pairs with the release in start_feeding(). */
	if (smp_load_acquire(&qp->fed))
		return 0;
	extras = kzalloc(sizeof(*extras), GFP_KERNEL_ACCOUNT);
	if (!extras)
		return -ENOMEM;
	INIT_LIST_HEAD(&extras->ready);
	INIT_LIST_HEAD(&extras->under_way);
	INIT_LIST_HEAD(&extras->triggers);
	skiff_qp_lock_both(qp);
	if (!qp->transport.extras) {
		/* Pairs with the dependent loads of those who have no lock. */
		smp_store_release(&qp->transport.extras, &extras->shared);
		extras = NULL;
	}
	if (feed && !qp->fed)
		start_feeding(qp);
	skiff_qp_unlock_both(qp);
	kfree(extras);
	return 0;
}

static void free_errand(struct skiff_context *context, struct skiff_errand *errand)
{
	if (errand->kind == SKIFF_ERRAND_TRIGGERED)
		atomic_dec(&context->triggers);
	kfree(errand);
}

void skiff_errands_free(struct skiff_context *context, struct list_head *errands)
{
	struct skiff_errand *errand, *next;

	list_for_each_entry_safe(errand, next, errands, node) {
		free_errand(context, errand);
		cond_resched();
	}
}

/* The QP has been stopped, and no trigger names it. */
void skiff_qp_free_extras(struct skiff_qp *qp)
{
	struct skiff_qp_extras *extras;

	if (!qp->transport.extras)
		return;
	extras = skiff_qp_extras(qp);
	local_bh_disable();
	skiff_tagged_forget(&qp->transport);
	local_bh_enable();
	skiff_cntrs_detach(&extras->shared);
	skiff_errands_free(qp->context, &extras->ready);
	skiff_errands_free(qp->context, &extras->under_way);
	kfree(extras->claimed);
	kfree(extras);
}

/* In a hold. The QP gets a turn before that ends, or soon after. */
void skiff_feed_add(struct skiff_qp *qp, struct skiff_errand *errand)
{
	lockdep_assert_held(&qp->context->feed_lock);
	errand->after = skiff_ring_client_index(&qp->send_ring);
	list_add_tail(&errand->node, &skiff_qp_extras(qp)->ready);
	skiff_revisit_qp(qp);
}

/* The ring is looked at anew, as it may have grown before the errand came. */
static bool follows_ring(const struct skiff_qp *qp, const struct skiff_errand *errand)
{
	u32 next = skiff_qp_extras(qp)->ring_next;
	u32 posted = skiff_ring_client_index(&qp->send_ring) - next;

	return posted && posted <= skiff_ring_depth(&qp->send_ring) &&
	       skiff_before(next, errand->after);
}

/* Returns the oldest errand, unless there is none or an entry of the ring is to go before it. */
static struct skiff_errand *take_errand(struct skiff_qp *qp)
{
	struct skiff_qp_extras *extras = skiff_qp_extras(qp);
	struct skiff_errand *errand;

	/* Whoever adds one gives the QP another turn. */
	if (list_empty(&extras->ready))
		return NULL;
	spin_lock(&qp->context->feed_lock);
	errand = list_first_entry_or_null(&extras->ready, struct skiff_errand, node);
	if (errand && follows_ring(qp, errand))
		errand = NULL;
	else if (errand && errand->kind == SKIFF_ERRAND_RENDEZVOUS_READ)
		list_move_tail(&errand->node, &extras->under_way);
	else if (errand)
		list_del(&errand->node);
	spin_unlock(&qp->context->feed_lock);
	return errand;
}

static void post(struct skiff_qp *qp, const struct skiff_send_wqe *entry)
{
	skiff_requester_post(&qp->transport, entry);
	skiff_inject_failure(qp);
}

static void post_errand(struct skiff_qp *qp, struct skiff_errand *errand)
{
	struct skiff_requester *requester = &qp->transport.requester;
	struct skiff_request *request = skiff_request_at(requester, requester->tail);

	post(qp, &errand->wqe);
	request->not_posted = true;
	request->own = errand->kind != SKIFF_ERRAND_TRIGGERED;
	if (errand->kind != SKIFF_ERRAND_RENDEZVOUS_READ)
		free_errand(qp->context, errand);
}

/* Merges the ring and the errands. Returns whether to call again after sending or flushing. */
bool skiff_feed_fetch(struct skiff_qp *qp)
{
	struct skiff_requester *requester = &qp->transport.requester;
	struct skiff_qp_extras *extras = skiff_qp_extras(qp);
	u32 posted = skiff_ring_client_index(&qp->send_ring) - extras->ring_next;

	if (posted > skiff_ring_depth(&qp->send_ring)) {
		skiff_transport_abort(&qp->transport, SKIFF_CAUSE_SEND_RING);
		posted = 0;
	}
	while (requester->tail - requester->head <= requester->mask &&
	       requester->tail - requester->next < SKIFF_FETCH_BATCH) {
		struct skiff_errand *errand = take_errand(qp);

		if (errand) {
			post_errand(qp, errand);
		} else if (posted) {
			post(qp, skiff_ring_entry(&qp->send_ring, extras->ring_next));
			publish_ring_next(qp, extras->ring_next + 1);
			posted--;
		} else {
			return false;
		}
	}
	/* A queue that is full of what has been sent goes on when that is acknowledged. */
	return skiff_requester_pending(&qp->transport) || skiff_state(&qp->transport) >= IB_QPS_SQE;
}

/* Whether no errand waits and no rendezvous is reading. In a hold. */
bool skiff_feed_is_idle(struct skiff_qp *qp)
{
	struct skiff_qp_extras *extras = skiff_qp_extras(qp);
	bool idle;

	spin_lock(&qp->context->feed_lock);
	idle = list_empty(&extras->ready) && list_empty(&extras->under_way);
	spin_unlock(&qp->context->feed_lock);
	return idle;
}

/* Under both locks. The caller frees what is @dropped. */
void skiff_feed_reset(struct skiff_qp *qp, struct list_head *dropped)
{
	struct skiff_qp_extras *extras = skiff_qp_extras(qp);

	publish_ring_next(qp, skiff_ring_client_index(&qp->send_ring));
	spin_lock(&qp->context->feed_lock);
	list_splice_init(&extras->ready, dropped);
	list_splice_init(&extras->under_way, dropped);
	spin_unlock(&qp->context->feed_lock);
}
