/* SPDX-License-Identifier: GPL-2.0 OR BSD-2-Clause */
/* What the cases of counters, triggers and tags add to the harness. The storms use it too. */
#ifndef TOOLKIT_FIXTURE_H
#define TOOLKIT_FIXTURE_H

#include <infiniband/skiffdv.h>
#include <infiniband/tm_types.h>

#include "../../engine/cases/support.h"

#define FOREVER (-1)
#define MILLISECOND 1000000LL
#define ALL_OPS (2 * SKIFFDV_COUNT_REMOTE_ATOMIC - 1)
#define EXACT UINT64_MAX
#define MATCHED (IBV_WC_TM_MATCH | IBV_WC_TM_DATA_VALID)

/* Counters and triggers: fixture.c. Make a counter before the QPs and sets that will use it. */

struct skiffdv_cntr *own_cntr(struct skiffdv_cntr *cntr);
struct skiffdv_cntr *new_cntr(struct side *side);
struct skiffdv_set *new_set(struct side *side);
void count_up(struct skiffdv_cntr *cntr, uint64_t amount);
/* Waits by plain loads, with no call that could help the device along. */
void expect_counts(const struct skiffdv_cntr *cntr, uint64_t successes, uint64_t errors);
/* A pair in RESET, so that counters can be attached. */
struct end *idle_pair(struct setup setup);
struct end *start_pair(struct end *end);
int try_post_at(struct end *end, struct request *request, struct skiffdv_trigger *trigger);
struct skiffdv_trigger post_at(struct end *end, struct request *request, struct skiffdv_cntr *cntr,
			       uint64_t threshold);
struct skiffdv_trigger update_at(struct skiffdv_cntr *target, enum skiffdv_cntr_update update,
				 uint64_t value, struct skiffdv_cntr *cntr, uint64_t threshold);

/* A thread in one wait, for @set if there is one. Only @thread_id and @done are read meanwhile. */
struct waiter {
	struct skiffdv_cntr *cntr;
	uint64_t threshold;
	struct skiffdv_set *set;
	void *cookie;
	int result;
	pthread_t thread;
	atomic_int thread_id;
	atomic_bool done;
};

/* Returns when the thread is asleep. */
struct waiter *start_waiter(struct waiter wanted);
int join_waiter(struct waiter *waiter);

/* Tag matching: matcher.c */

/* A tag-matching SRQ. Its CQ also takes the sends of its QPs. */
struct matcher {
	struct side *side;
	struct ibv_cq *cq;
	struct ibv_srq *srq;
};

struct tagged_wc {
	struct ibv_wc wc;
	struct ibv_wc_tm_info info;
};

struct tag_headers {
	struct ibv_tmh tag;
	struct ibv_rvh rendezvous;
};

struct ibv_srq *try_create_tag_srq(struct side *side, struct ibv_cq *cq, uint32_t tags);
struct matcher *new_matcher(struct side *side, uint32_t tags);
struct setup matching_setup(const struct matcher *matcher);
/* Returns a near end in RESET whose peer takes from the SRQ. */
struct end *idle_sender(struct matcher *matcher);
struct end *new_sender(struct matcher *matcher);
int try_tag_op(struct matcher *matcher, struct ibv_ops_wr *wr);
/* Unsignalled. @sge must last until the operation is posted. */
struct ibv_ops_wr tag_addition(uint64_t tag, uint64_t mask, struct ibv_sge *sge);
struct ibv_ops_wr add_tag(struct matcher *matcher, uint64_t tag, uint64_t mask,
			  struct slice buffer);
struct tagged_wc next_tagged(struct matcher *matcher);
/* A successful completion with exactly these flags. */
struct tagged_wc expect_tagged(struct matcher *matcher, uint64_t id, enum ibv_wc_opcode opcode,
			       unsigned int flags);
/* The user data of a header follows from its tag. */
uint32_t context_for(uint64_t tag);
void write_tag_header(struct slice message, enum ibv_tmh_op opcode, uint64_t tag);
void write_rendezvous(struct slice message, uint64_t tag, struct slice data);
struct slice eager_message(struct side *side, uint64_t tag, size_t payload_bytes);
struct slice payload_of(struct slice message);
/* Waits for the send's completion. */
void send_message(struct end *end, struct slice message);

#endif
