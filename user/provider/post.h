/* SPDX-License-Identifier: GPL-2.0 OR BSD-2-Clause */
/* The parts of a send request that name verbs objects, for ibv_post_send() and ibv_wr_*() alike. */
#ifndef SKIFF_PROVIDER_POST_H
#define SKIFF_PROVIDER_POST_H

#include "provider.h"

static inline void skiff_build_ud_addr(struct skiff_qp *qp, struct skiff_batch *batch,
				       struct ibv_ah *ah, uint32_t qpn, uint32_t qkey)
{
	if (!batch->wqe || !ah || qp->verbs.qp.qp_type != IBV_QPT_UD)
		skiff_batch_fail(batch, EINVAL);
	else
		skiff_build_datagram(batch->wqe, to_ah(ah)->number, qpn, qkey);
}

/* Fills in a bind, and adds its window to the batch's list, @bound. */
static inline void skiff_build_bind(struct skiff_batch *batch, struct skiff_mw **bound,
				    struct ibv_mw *mw, enum ibv_mw_type type, uint32_t new_rkey,
				    const struct ibv_mw_bind_info *info)
{
	if (!batch->wqe || !mw || mw->type != type || (info->length && !info->mr)) {
		skiff_batch_fail(batch, EINVAL);
		return;
	}
	batch->wqe->bind = (struct skiff_wqe_bind){
		.addr = info->addr,
		.length = info->length,
		.mr_lkey = info->mr ? info->mr->lkey : 0,
		.mw_rkey = mw->rkey,
		.new_rkey = new_rkey,
		.access = info->mw_access_flags,
	};

	/* Only a key's low byte is the program's to choose. */
	to_mw(mw)->next_rkey = (mw->rkey & ~0xffU) | (new_rkey & 0xff);
	if (!__atomic_exchange_n(&to_mw(mw)->in_batch, true, __ATOMIC_ACQUIRE)) {
		to_mw(mw)->next_bound = *bound;
		*bound = to_mw(mw);
	}
}

/* Empties a batch's list of windows, which take their new rkeys if the batch is @posted. */
static inline void skiff_release_windows(struct skiff_mw **bound, bool posted)
{
	while (unlikely(*bound)) {
		struct skiff_mw *mw = *bound;

		*bound = mw->next_bound;
		if (posted)
			mw->mw.rkey = mw->next_rkey;
		store_release(&mw->in_batch, false);
	}
}

#endif
