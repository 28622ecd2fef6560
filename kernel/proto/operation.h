/* SPDX-License-Identifier: GPL-2.0 OR BSD-2-Clause */
/*
 * The opcode table: one row for each operation, with all that the protocol knows about it. To add
 * an operation is to add a row. CONTRIBUTING.md goes through the steps.
 */
#ifndef SKIFF_PROTO_OPERATION_H
#define SKIFF_PROTO_OPERATION_H

#include <rdma/skiff_cause.h>

#include "proto/request.h"

/*
 * Two more causes, which are not failures and which users never see. The peer is asked to send the
 * request again: at once for LATER, and after an RNR wait for ABSENT, which means a page fault.
 */
#define SKIFF_CAUSE_LATER ((enum skiff_cause)0xff)
#define SKIFF_CAUSE_ABSENT ((enum skiff_cause)0xfe)

static inline bool skiff_cause_is_key(enum skiff_cause cause)
{
	return cause && cause <= SKIFF_CAUSE_KEY_RANGE;
}

/* The headers that may follow the BTH, in wire order, and then the payload. */
enum skiff_packet_parts {
	SKIFF_XRCETH = 1 << 0,
	SKIFF_DETH = 1 << 1,
	SKIFF_FETH = 1 << 2,
	SKIFF_RETH = 1 << 3,
	SKIFF_ATOMIC_ETH = 1 << 4,
	SKIFF_AETH = 1 << 5,
	SKIFF_ATOMIC_ACK_ETH = 1 << 6,
	SKIFF_IMM_OR_IETH = 1 << 7,
	SKIFF_CNP_PADDING = 1 << 8,
	SKIFF_PAYLOAD = 1 << 9,
};

/* The span flags that choose among an operation's wire opcodes. */
#define SKIFF_POSITION_FLAGS (SKIFF_ONLY | SKIFF_IMM | SKIFF_INV)

/* Marks a wire opcode as present, since 0 is one. A standard opcode is given as that for RC. */
#define SKIFF_WIRE(opcode) (0x100 | (opcode))

/* The FETH of a FLUSH: placement types in the low four bits, and then the selectivity. */
#define SKIFF_FLUSH_GLOBAL 0x01
#define SKIFF_FLUSH_PERSISTENT 0x02
#define SKIFF_FLUSH_WHOLE_REGION 0x10

/*
 * The budget and scratch space for one run of a QP. There is one for each CPU, used only in a
 * read-side section. It is not on the stack, where hardened kernels would clear it for every run.
 */
struct skiff_run {
	/* What each half may still spend; see SKIFF_RUN_BUDGET. */
	int request_budget;
	int response_budget;
	u32 drained; /* entries that messages have taken from tag rings */
	u32 response_burst; /* about how many bytes of a READ's response make a span */

	/* In packets. skiff_share_admit() or skiff_run_unlimited() sets the last two. */
	int allowance; /* how many more the requester may send */
	u32 burst; /* how many make a span, and may leave before an ACK is asked for */
	u8 read_shift; /* the log2 of how many a READ is to ask for at a time */

	/*
	 * More posts are likely to follow, whose ACK would do for this one's too. Whoever sets it
	 * promises to call skiff_requester_solicit() soon if they do not come.
	 */
	bool ack_can_wait;
	/*
	 * The spans leave in native frames. The peer then acknowledges unasked before it goes away,
	 * so an ACK that nobody waits for is asked for only once in @ack_spacing packets. That is 0
	 * while the shared window needs its room back. Whoever sets them clears them afterwards.
	 */
	bool native;
	u32 ack_spacing;

	/* Room for the memory that is being copied from and to. */
	struct skiff_cursor cursor; /* over @target */
	struct skiff_range source[SKIFF_MAX_SGE];
	struct skiff_range target[SKIFF_MAX_SGE];
};

/*
 * A responder resource: a READ or atomic request that has been accepted. It is kept to be answered,
 * and to be answered again if the request is repeated. The responder's lock guards it.
 */
struct skiff_resp_resource {
	u32 first_psn; /* of the request */
	u32 packets; /* of the whole response */
	u32 psn; /* this, @length and @iova describe the part that is still to be sent */
	u32 length;
	u32 rkey;
	u8 op;
	bool due; /* it has a response to send */
	union {
		bool first; /* of a READ: the next packet starts a response */
		u8 flush; /* of a FLUSH: its FETH, while it has memory to write back */
	};
	bool answered : 1; /* in full, at least once */
	bool unobserved : 1; /* the observer is to hear of it only once it has been answered */
	bool continued : 1; /* a READ that is not the last piece of its request */
	bool page_wait : 1; /* it is due again when its pages are in */
	union {
		u32 extent; /* the bytes that it works on */
		u32 key_version; /* of a FLUSH: that of its MR when it was accepted */
	};
	u32 srqn; /* on XRC, the SRQ whose PD it uses */
	u32 msn; /* for the AETH of its response */
	union {
		u64 iova;
		u64 original; /* what an atomic has found */
	};
};

/* A row of the opcode table. It is fixed once the module has loaded. */
struct skiff_operation {
	const char *name; /* for tracepoints */
	u8 services; /* a SKIFF_SERVICE_BIT() for each that has it */
	u8 response; /* the operation that answers a READ or atomic request */
	u32 access; /* the remote right that it needs */

	/*
	 * Its wire opcodes by span flags, and the parts of its packets. The headers that go with a
	 * service, an immediate or an invalidation are implied.
	 */
	u16 opcodes[SKIFF_POSITION_FLAGS + 1];
	u16 parts; /* of every packet */
	u16 first_parts; /* of the first alone */
	u16 last_parts; /* of the last alone */

	/* Optional. Checks a request's operands when it is posted, and derives any from others. */
	enum ib_wc_status (*prepare)(const struct skiff_transport *transport,
				     struct skiff_request *request);
	/* For a local request. Carries it out, and returns whether that worked. */
	bool (*execute_local)(const struct skiff_pd_ctx *pd_ctx,
			      const struct skiff_request *request);
	/*
	 * For a READ or atomic request, at the responder. Carries it out and leaves in @resource
	 * what the response needs, or returns why it cannot.
	 */
	enum skiff_cause (*execute)(struct skiff_transport *transport, struct skiff_span *span,
				    struct skiff_resp_resource *resource);
	/*
	 * Optional. Fills in @span, which starts as an empty response. If it returns false, nothing
	 * is sent, and it is called again later only if it has left @resource due.
	 */
	bool (*respond)(struct skiff_transport *transport, struct skiff_run *run,
			struct skiff_resp_resource *resource, struct skiff_span *span);
};

/* An extension fills in its own row when the module loads, before skiff_packet_init(). */
extern struct skiff_operation skiff_operations[SKIFF_OPS];

/* Whether @service has @op, in a packet with these span flags. */
static inline bool skiff_service_has(enum skiff_service service, enum skiff_op op, u8 flags)
{
	/* A datagram is one packet, and only a reliable service can NAK a failed invalidation. */
	if ((service == SKIFF_UD && (flags & SKIFF_ONLY) != SKIFF_ONLY) ||
	    ((flags & SKIFF_INV) && service != SKIFF_RC && service != SKIFF_XRC))
		return false;
	return skiff_operations[op].services & SKIFF_SERVICE_BIT(service);
}

/* Helpers for the execute() and respond() of a row. They need the responder's lock. */
enum skiff_cause skiff_check_qp_rights(struct skiff_transport *transport, u32 access);
enum skiff_cause skiff_open_target(struct skiff_transport *transport, u32 key, u64 iova, u32 extent,
				   u32 length, u32 access, struct skiff_cursor *cursor,
				   struct skiff_region **in_use);
u8 *skiff_responder_results(const struct skiff_transport *transport, u32 *done);
void skiff_responder_suspend(struct skiff_transport *transport, u32 done);
bool skiff_respond_with_results(struct skiff_transport *transport, struct skiff_run *run,
				struct skiff_resp_resource *resource, struct skiff_span *span);

#endif
