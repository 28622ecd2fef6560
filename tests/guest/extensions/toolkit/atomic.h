/* SPDX-License-Identifier: GPL-2.0 OR BSD-2-Clause */
/* What the cases of typed atomics share: atomic_fixture.c. */
#ifndef TOOLKIT_ATOMIC_H
#define TOOLKIT_ATOMIC_H

#include <infiniband/skiffdv.h>

#include "../../../atomic/reference.h"
#include "../../engine/cases/support.h"

/* With wr.sg_list NULL, sge is the list, so that it can be copied. */
struct typed {
	struct skiffdv_atomic_wr wr;
	struct ibv_sge sge;
};

/* A pair in RTS, of which the near end has typed atomics, and the far end if @both. */
struct end *typed_pair(struct setup setup, bool both);
/* Room for the largest vector, starting 16 bytes before the end of a page. */
struct slice typed_target(void);
uint32_t largest_count(const struct end *end, int op, int type);
/* Signalled and fetching, on all of @target. It uses the start of @operands and @results. */
struct typed typed_request(int op, int type, struct slice target, struct slice operands,
			   struct slice results);
int try_post_typed(struct end *end, struct typed request);
void run_typed(struct end *end, struct typed request, enum ibv_wc_status status);

#endif
