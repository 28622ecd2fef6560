/* SPDX-License-Identifier: GPL-2.0 OR BSD-2-Clause */
/* A flow is all that one QP posts, and what must come of it at the peer. */
#ifndef SIM_MODEL_H
#define SIM_MODEL_H

#include "sim.h"

#define MAX_REQUESTS 128
#define EXCUSE(status) (1U << (status))

struct request {
	union send_entry entry;
	u32 length;
	u32 offset; /* in the target */
	u8 *data; /* what it carries or, once the model has executed it, what it must fetch */
	u8 *operands; /* of a typed atomic, whose @length is that in the target */
	bool uses_window;
	struct tag *tag; /* the one that the peer has added for it, if any */
	u8 *offered; /* of a rendezvous that fits: the data that the peer is to read */
};

enum window_state {
	WINDOW_FREE,
	WINDOW_BINDING,
	WINDOW_BOUND,
	WINDOW_REVOKING,
};

/* A request's wr_id is its index here, and so is a receive's. */
struct flow {
	struct qp *qp;
	bool lossless; /* every message must arrive */
	bool ordered; /* none may arrive twice or late */
	/* A bit for each error status that what was done to the connection can cause. */
	u32 send_excuses;
	u32 recv_excuses;
	u32 tag_excuses; /* for the READ of a rendezvous */
	bool flushing;

	struct request requests[MAX_REQUESTS];
	u32 posted;
	u32 completed;
	u32 executed; /* on @shadow */
	u32 delivered; /* one past the request that the last receive was for */
	u32 provided; /* the requests before it have a receive, if they need one */
	union recv_entry recvs[MAX_RECVS];
	u32 recvs_completed;
	u32 replied; /* one past the last rendezvous whose reply has come back */
	u32 counted; /* one past the last WRITE or atomic that the peer has counted */
	u64 counts[SKIFF_COUNTED_KINDS][2]; /* what its requests must have added at either end */

	/* The peer's memory, and a window or fast MR over it that the peer's flow binds. */
	struct skiff_mr_attr *target;
	u32 target_length;
	bool target_deregistered;
	u8 *shadow;
	struct skiff_region *window;
	enum window_state window_state;
	u32 window_key;
	u64 window_iova;

	u32 max_length;
	bool late_receives;
};

/* What a tag-matching peer must make of a SEND. */
enum tagging {
	UNTAGGED,
	UNEXPECTED,
	EAGER,
	EAGER_IN_PIECES,
	RENDEZVOUS,
	RENDEZVOUS_TOO_LONG,
	TAGGINGS,
};

/* A receive's completion, and the part of the message that is in its buffer. */
struct delivery {
	u8 status;
	u8 opcode;
	u8 flags;
	u32 byte_len;
	u32 start;
	u32 length;
};

/* What workloads have come to since the program started. */
struct tally {
	u32 successes[SKIFF_UD + 1][SKIFF_WR_REG_MR + 1];
	u32 errors; /* as in the excuses */
	u32 wraps;
	u32 counts[SKIFF_COUNTED_KINDS][2];
	u32 taggings; /* a bit for each enum tagging */
	u32 typed_ops; /* likewise, as is the next */
	u32 types;
};

extern struct tally tally;

static inline bool needs_recv(u8 opcode)
{
	return opcode == SKIFF_WR_SEND || opcode == SKIFF_WR_SEND_WITH_IMM ||
	       opcode == SKIFF_WR_SEND_WITH_INV || opcode == SKIFF_WR_WRITE_WITH_IMM;
}

static inline bool is_write(u8 opcode)
{
	return opcode == SKIFF_WR_WRITE || opcode == SKIFF_WR_WRITE_WITH_IMM ||
	       opcode == SKIFF_WR_ATOMIC_WRITE;
}

static inline bool is_atomic(u8 opcode)
{
	return opcode == SKIFF_WR_COMPARE_SWAP || opcode == SKIFF_WR_FETCH_ADD;
}

static inline bool matches_tags(const struct flow *flow, const struct request *request)
{
	u8 opcode = request->entry.wqe.opcode;

	return (flow->qp->settings.extras & WITH_TAGS) && needs_recv(opcode) && !is_write(opcode);
}

static inline bool changes_target(u8 opcode)
{
	return is_write(opcode) || is_atomic(opcode) || opcode == SKIFF_WR_TYPED_ATOMIC;
}

void model_check_target(struct flow *flow, u32 end);
void model_check_interrupted(struct flow *flow);
void model_finish(struct flow *flow);

/* model_counts.c */
void counts_restart(struct flow *flow);
void counts_note_sent(struct flow *flow, const struct request *request, enum ib_wc_status status);
void counts_note_received(struct flow *flow, const struct skiff_completion *completion);
void counts_check_sent(const struct flow *flow);
void counts_check_count(struct counter *counter);
void counts_finish(const struct flow *flow);

/* model_tags.c */
void tags_prepare(struct flow *flow, struct request *request);
u32 tags_offered_bytes(const struct request *request);
bool tags_received(struct flow *flow, const struct skiff_completion *completion);
void tags_expect(const struct flow *flow, const struct request *request, struct delivery *delivery);
void tags_finish(const struct flow *flow);

/* workload.c */
void start_flow(struct flow *flow);
void provide_all_receives(void);

/* disturb.c */
void excuse_lost_key(struct flow *flow);
void disturb(struct qp *qp);

/* generate.c */
void post_random_request(struct flow *flow);
void provide_receive(struct flow *flow, u32 length);
void provide_receives(struct flow *flow, u32 requests);

#endif
