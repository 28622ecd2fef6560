/* SPDX-License-Identifier: GPL-2.0 OR BSD-2-Clause */
/* What the connector does for connections that it makes, and for those that it accepts. */
#ifndef SKIFF_RMA_CONNECTION_H
#define SKIFF_RMA_CONNECTION_H

#include "team.h"

/* It names this version of all that ranks share, and reads differently in another byte order. */
#define PROTOCOL 0x736b6601
#define READ_DEPTH 16
#define NEVER INT64_MAX

/* The private data of a request. */
struct hello {
	uint32_t protocol;
	uint32_t ranks;
	uint32_t from;
	uint32_t to;
	uint64_t key;
};

/* The private data of a rejection, unless the kernel has made it for want of room. */
struct refusal {
	uint32_t protocol;
	int32_t error;
};

/* dial.c */
int64_t dial_tend(struct peer *peer);
void dial_event(struct peer *peer, const struct rdma_cm_event *event);
void dial_end(struct peer *peer);

/* guest.c */
void guest_request(struct skiff_rma *rma, struct rdma_cm_id *id, const struct hello *hello);
void guest_event(struct skiff_rma *rma, const struct rdma_cm_event *event);
void guests_end(struct skiff_rma *rma, const struct peer *peer);

#endif
