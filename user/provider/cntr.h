/* SPDX-License-Identifier: GPL-2.0 OR BSD-2-Clause */
/* Completion counters, for the files that make them, wait for them and trigger on them. */
#ifndef SKIFF_PROVIDER_CNTR_H
#define SKIFF_PROVIDER_CNTR_H

#include <rdma/skiff_toolkit.h>

#include "method.h"

/* For a constant that reaches the device, or the program, untranslated. */
#define SAME_VALUE(a, b) _Static_assert((int)(a) == (int)(b), #a " passes through")

/* It starts as a struct ibv_comp_cntr does. */
struct skiff_cntr {
	struct skiffdv_cntr dv;
	struct skiff_mapping mapping;
	uint32_t users; /* atomic: sets and sleeping threads */
};

#define to_cntr(cntr) ((struct skiff_cntr *)(cntr))

static inline struct ib_uverbs_attr skiff_attr_cntr(const struct skiffdv_cntr *cntr)
{
	return skiff_attr_object(SKIFF_ATTR_CNTR, cntr->handle);
}

int skiff_check_toolkit(struct ibv_context *context);
int skiff_describe_update(enum skiffdv_cntr_update kind, uint64_t value,
			  struct skiff_cntr_update *update);
int skiff_post_trigger(struct skiff_qp *qp, const struct skiff_send_wqe *wqe,
		       struct skiffdv_trigger *trigger);

#endif
