/* SPDX-License-Identifier: GPL-2.0 OR BSD-2-Clause */
/*
 * What passes between the queues and the protocol: requests and receives one way, and completions
 * the other. All are private to the kernel, so the protocol does not depend on the ring ABI and a
 * process cannot change anything after it has been checked.
 */
#ifndef SKIFF_PROTO_REQUEST_H
#define SKIFF_PROTO_REQUEST_H

#include "mem/key.h"
#include "proto/span.h"

/* The two halves of a QP. */
enum skiff_role {
	SKIFF_REQUESTER,
	SKIFF_RESPONDER,
};

/*
 * A decoded send request. Whoever posts it fills in all but the protocol's fields, and of the
 * operands only those that its operation has. The requester's lock guards it.
 */
struct skiff_request {
	u64 wr_id;
	u8 opcode; /* the verbs opcode, for completions and diagnosis */
	u8 flags; /* of enum ib_send_flags */
	u8 op;
	u8 last_flags; /* the span flags of its last packet */
	u8 error; /* the status that it is to fail with, once it is the oldest */
	u8 num_sge;
	bool internal; /* the device has posted it, and it has no ring entry */
	bool owned; /* of an internal one: its completion goes back to whoever posted it */
	u32 length; /* of the data in @sge */

	/* The protocol fills in these. */
	u32 first_psn;
	u32 packets; /* the PSNs that it takes: none if it is local or malformed */
	u32 byte_len; /* for its completion */
	u16 steps; /* of a typed atomic: the elements that the responder works through */
	u8 status; /* what it has completed with */
	bool executed; /* of a local request */
	bool plain; /* a reliable SEND or WRITE of one packet, with no fence and no error */

	/* The operands. */
	union {
		__be32 imm_data;
		u32 invalidate_rkey;
		u32 feth;
	};
	u32 srqn;
	union {
		struct {
			u64 iova;
			u32 rkey;
			u32 extent; /* the bytes at @iova, if that is not @length */
			union {
				struct {
					u64 swap_add;
					u64 compare;
				};
				/* Where the response goes, if @sge holds data to send. */
				struct ib_sge result;
			};
		};
		struct {
			u32 ah;
			u32 qpn;
			u32 qkey;
		} datagram;
		struct skiff_bind bind;
	};
	struct ib_sge sge[]; /* or, with IB_SEND_INLINE, the data itself */
};

/* Makes a request that was posted complete with @status, unless it has been sent already. */
static inline void skiff_request_set_error(struct skiff_request *request, enum ib_wc_status status)
{
	request->error = status;
	request->plain = false;
}

/* The receive that a responder is filling. The responder's lock guards it. */
struct skiff_recv {
	u64 wr_id;
	void *context; /* this and the next are for the source's own use, and start as zero */
	u8 state;
	/* How many bytes at the start and the end of the first span are not to be placed. */
	u8 skip_head;
	u8 skip_tail;
	u32 length; /* the sum of the SGEs, which the responder works out */
	u32 num_sge;
	u32 note; /* for the source's own use too */
	struct ib_sge sge[];
};

/* The bytes that a receive's SGEs have room for. */
static inline u32 skiff_recv_length(const struct skiff_recv *recv)
{
	u64 length = 0;

	if (likely(recv->num_sge == 1))
		return min(recv->sge[0].length, SKIFF_MAX_MESSAGE);
	for (u32 i = 0; i < recv->num_sge; i++)
		length += recv->sge[i].length;
	return min_t(u64, length, SKIFF_MAX_MESSAGE);
}

/* The completion of a receive, as the responder passes it to the source of that receive. */
struct skiff_recv_wc {
	u8 status;
	u8 opcode;
	u8 flags; /* of enum ib_wc_flags */
	bool solicited;
	u32 byte_len;
	u32 src_qpn;
	__be32 imm_data; /* or the key that was invalidated */
	bool internal; /* it is not for a receive that the client has put in a ring */
	const struct skiff_origin *origin; /* of a datagram */
};

/*
 * Where a responder's receives come from: the QP's own queue, an SRQ, or an extension. All of these
 * are called under the responder's lock.
 */
struct skiff_recv_source {
	/*
	 * Fills in @recv, all but its length, for the message that @span starts or ends. Returns
	 * -EAGAIN if there is no receive, -EINVAL if it is malformed and only its wr_id is good,
	 * and -EIO if the queue is broken.
	 */
	int (*take)(struct skiff_transport *transport, const struct skiff_span *span,
		    struct skiff_recv *recv);
	/* Reports the receive. If the CQ has no room, it calls skiff_responder_overrun(). */
	void (*complete)(struct skiff_transport *transport, struct skiff_recv *recv,
			 struct skiff_recv_wc *wc);
	/* Optional. The QP is being reset or destroyed, so @recv will get no completion. */
	void (*abandon)(struct skiff_transport *transport, struct skiff_recv *recv);
	/*
	 * Optional, for a QP whose peer names an SRQ in each request. Returns the PD whose rights
	 * such a request has, or NULL if there is no such SRQ.
	 */
	const void *(*find_pd)(struct skiff_transport *transport, u32 srqn);
};

/*
 * An observer is told of each operation of a QP once its data is in place, under the lock of the
 * half that has @role. It sees a receive as a SKIFF_OP_SEND of the responder, and a typed atomic
 * that fetches as a SKIFF_OP_FETCH_ADD.
 */
struct skiff_observer {
	/* @messages is 0 for a part of a READ that more will follow. @rkey is the peer's, or 0. */
	void (*succeeded)(struct skiff_observer *observer, enum skiff_role role, enum skiff_op op,
			  u32 messages, u32 bytes, u32 rkey);
	void (*failed)(struct skiff_observer *observer, enum skiff_role role, enum skiff_op op);
};

static inline enum skiff_op skiff_observed_op(enum skiff_op op, u32 fetched_bytes)
{
	return op == SKIFF_OP_TYPED_ATOMIC && fetched_bytes ? SKIFF_OP_FETCH_ADD : op;
}

#endif
