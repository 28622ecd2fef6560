/* SPDX-License-Identifier: GPL-2.0 OR BSD-2-Clause */
/*
 * XRC. A receive QP has no queue, CQ or PD of its own. Each request names an SRQ of the QP's
 * domain, which has them. The protocol knows only that a source of receives may find a PD by such a
 * number.
 */
#ifndef SKIFF_EXT_XRC_XRC_H
#define SKIFF_EXT_XRC_XRC_H

#include "queue/qp.h"

extern const struct ib_device_ops skiff_xrc_ops;

int skiff_xrc_prepare_qp(struct skiff_qp *qp, struct ib_qp_init_attr *init,
			 struct skiff_transport_config *config);
int skiff_xrc_add_srq(struct skiff_srq *srq);
void skiff_xrc_remove_srq(struct skiff_srq *srq);

#endif
