/* SPDX-License-Identifier: GPL-2.0 OR BSD-2-Clause */
/* What a QP remembers for an administrator: why it failed, and how often it has tried again. */
#ifndef SKIFF_TRANSPORT_FAILURE_H
#define SKIFF_TRANSPORT_FAILURE_H

#include <rdma/ib_verbs.h>

#include "mem/access.h"

enum skiff_cause {
	SKIFF_CAUSE_NONE,
	/* A key has refused an access. */
	SKIFF_CAUSE_KEY_UNKNOWN,
	SKIFF_CAUSE_KEY_OTHER_PD,
	SKIFF_CAUSE_KEY_OTHER_QP,
	SKIFF_CAUSE_KEY_INVALID,
	SKIFF_CAUSE_KEY_RIGHTS,
	SKIFF_CAUSE_KEY_RANGE,
	/* A request has failed as its status says. */
	SKIFF_CAUSE_STATUS,
	/* The peer has asked for what cannot be done. */
	SKIFF_CAUSE_QP_RIGHTS,
	SKIFF_CAUSE_BAD_SEQUENCE, /* of first, middle and last packets */
	SKIFF_CAUSE_BAD_MTU,
	SKIFF_CAUSE_BAD_LENGTH,
	SKIFF_CAUSE_BAD_OPERATION,
	SKIFF_CAUSE_MISALIGNED,
	SKIFF_CAUSE_TOO_MANY_READS,
	SKIFF_CAUSE_CANNOT_INVALIDATE,
	SKIFF_CAUSE_RECV_TOO_SHORT,
	SKIFF_CAUSE_NOT_EXTENDED, /* a typed atomic, for a QP that has not opted in */
	/* The program's own queues. */
	SKIFF_CAUSE_RECV_MALFORMED,
	SKIFF_CAUSE_RECV_RING,
	SKIFF_CAUSE_SEND_RING,
	SKIFF_CAUSE_CQ_OVERRUN,
	/* Not a failure: the request is to come again. */
	SKIFF_CAUSE_LATER,
};

static inline bool skiff_cause_is_key(enum skiff_cause cause)
{
	return cause && cause <= SKIFF_CAUSE_KEY_RANGE;
}

/* The operands are those that the cause has, and otherwise zero. */
struct skiff_failure {
	u64 addr; /* for SKIFF_CAUSE_RECV_TOO_SHORT, the receive's length */
	u32 length;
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
