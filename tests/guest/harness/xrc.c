// SPDX-License-Identifier: GPL-2.0 OR BSD-2-Clause
/* XRC domains, SRQs and pairs. */

#include <fcntl.h>

#include "harness.h"

static void close_xrcd(void *xrcd)
{
	CHECK_OK(ibv_close_xrcd(xrcd));
}

struct ibv_xrcd *new_xrcd(struct side *side, int fd)
{
	struct ibv_xrcd_init_attr attr = {
		.comp_mask = IBV_XRCD_INIT_ATTR_FD | IBV_XRCD_INIT_ATTR_OFLAGS,
		.fd = fd,
		.oflags = O_CREAT,
	};

	return own(MUST(ibv_open_xrcd(side->context, &attr)), NULL, close_xrcd);
}

static void destroy_srq(void *srq)
{
	CHECK_OK(ibv_destroy_srq(srq));
}

struct ibv_srq *try_create_xrc_srq(struct side *side, const struct setup *setup)
{
	struct ibv_srq_init_attr_ex attr = {
		.attr = { .max_wr = setup->cap.max_recv_wr, .max_sge = setup->cap.max_recv_sge },
		.comp_mask = IBV_SRQ_INIT_ATTR_TYPE | IBV_SRQ_INIT_ATTR_PD |
			     IBV_SRQ_INIT_ATTR_XRCD | IBV_SRQ_INIT_ATTR_CQ,
		.srq_type = IBV_SRQT_XRC,
		.pd = setup->pd ?: side->pd,
		.xrcd = setup->xrcd,
		.cq = setup->recv_cq,
	};
	struct ibv_srq *srq = ibv_create_srq_ex(side->context, &attr);

	return srq ? own(srq, NULL, destroy_srq) : NULL;
}

void give_xrc_srq(struct side *side, struct setup *setup)
{
	setup->recv_cq = new_cq(side, 4 * setup->cap.max_recv_wr, NULL);
	setup->srq = MUST(try_create_xrc_srq(side, setup));
}

struct end *xrc_pair_in(struct ibv_xrcd *xrcd)
{
	struct setup setup = defaults(IBV_QPT_XRC_RECV);

	setup.xrcd = xrcd;
	give_xrc_srq(&far, &setup);
	return join(new_end(&near, defaults(IBV_QPT_XRC_SEND)), new_end(&far, setup));
}
