/* SPDX-License-Identifier: GPL-2.0 OR BSD-2-Clause */
/* What a QP remembers for an administrator: why it failed, and how often it has tried again. */
#ifndef SKIFF_TRANSPORT_FAILURE_H
#define SKIFF_TRANSPORT_FAILURE_H

#include <rdma/ib_verbs.h>
#include <rdma/skiff_cause.h>

#include "mem/access.h"

/* Not a failure: the request is to come again. */
#define SKIFF_CAUSE_LATER ((enum skiff_cause)0xff)
/* Nor is this: it is to come again when its pages are in. */
#define SKIFF_CAUSE_ABSENT ((enum skiff_cause)0xfe)

static inline bool skiff_cause_is_key(enum skiff_cause cause)
{
	return cause && cause <= SKIFF_CAUSE_KEY_RANGE;
}

/* The operands are those that the cause has, and otherwise zero. */
struct skiff_failure {
	u64 addr; /* for SKIFF_CAUSE_RECV_TOO_SHORT the receive's length, and for _ROUTE_MTU that */
	u32 length; /* for SKIFF_CAUSE_ROUTE_MTU, of the IP packet */
	u32 key;
	u32 access; /* what was asked of the key or the QP: with no remote right, of an lkey */
	u8 cause;
	u8 status; /* of the completion that reported it, if one did */
	u8 opcode; /* of the send ring entry */
};

/* Since the last reset. Each half's lock guards its failure, and the requester's the totals. */
struct skiff_history {
	struct skiff_failure requester;
	struct skiff_failure responder;
	u32 resends; /* repairs, probes and timeouts */
	u32 timeouts;
	u32 rnr_waits;
	u8 fatal; /* a cause that is neither half's; written by whoever fails the QP */
};

struct skiff_request;
struct skiff_transport;

/*
 * The host's: the MTU of the route to the peer, or 0 if no packet goes there. It sets @ip_bytes to
 * the size of the IP header. It may be slow, as only a failure asks.
 */
u32 skiff_host_route_mtu(struct skiff_transport *transport, u32 *ip_bytes);

void skiff_blame_request(struct skiff_transport *transport, const struct skiff_request *request,
			 enum ib_wc_status status);
/* These note the operands for a responder's failure that may follow, and return its cause. */
enum skiff_cause skiff_blame(struct skiff_transport *transport, struct skiff_failure failure);
enum skiff_cause skiff_blame_rkey(struct skiff_transport *transport, u32 key, u64 addr, u32 length,
				  u32 access);
enum skiff_cause skiff_blame_recv(struct skiff_transport *transport);
void skiff_blame_responder(struct skiff_transport *transport, enum skiff_cause cause,
			   enum ib_wc_status status);
void skiff_transport_abort(struct skiff_transport *transport, enum skiff_cause cause);

#endif
