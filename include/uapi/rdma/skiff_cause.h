/* SPDX-License-Identifier: (GPL-2.0 WITH Linux-syscall-note) OR BSD-2-Clause */
/*
 * Why a request or a QP has failed, which is also a completion's vendor_err. New causes go at the
 * end; a number never changes its meaning.
 */
#ifndef _UAPI_RDMA_SKIFF_CAUSE_H
#define _UAPI_RDMA_SKIFF_CAUSE_H

enum skiff_cause {
	SKIFF_CAUSE_NONE,
	/* A key has refused an access. */
	SKIFF_CAUSE_KEY_UNKNOWN,
	SKIFF_CAUSE_KEY_OTHER_PD,
	SKIFF_CAUSE_KEY_OTHER_QP,
	SKIFF_CAUSE_KEY_INVALID,
	SKIFF_CAUSE_KEY_RIGHTS,
	SKIFF_CAUSE_KEY_UNMAPPED,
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
	SKIFF_CAUSE_NO_SRQ, /* an XRC request names none of its domain */
	/* The network. */
	SKIFF_CAUSE_ROUTE_MTU, /* a request's packets, or its responses, are too long for it */
	/* A verb has returned an error, and the provider has said why in words. */
	SKIFF_CAUSE_VERB_REFUSED,
};

#endif
