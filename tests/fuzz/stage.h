/* SPDX-License-Identifier: GPL-2.0 OR BSD-2-Clause */
/* The connection that a script plays on: two of the simulator's QPs. */
#ifndef FUZZ_STAGE_H
#define FUZZ_STAGE_H

#include "input.h"

#define MAX_DEPTH 128

/* One end, and what it has taken from its rings and must therefore complete. */
struct flow {
	struct qp *qp;
	struct skiff_mr_attr *regions[REGION_ROLES];

	struct skiff_send_wqe *taken; /* MAX_DEPTH of them, by ring index */
	u32 unreported; /* the index after that of the last completion */
	u32 recvs_done; /* the ring index of the next receive to complete */
	bool holds_recv; /* that one has been taken for a message, and had @recv_id */
	u64 recv_id;

	u32 lined_up; /* packets for it that wait for the rest of their train */
	bool waits; /* for that train, though it may have only parts of a packet yet */
};

/* Each fuzzer has this, for the kinds of step that the stage does not play. */
void play_own_step(struct flow *flow, const struct step *step);

/* stage.c */
void stage_init(void);
void stage_play(const struct step *steps, u32 count);
void resolve(const struct flow *flow, u32 *key, u64 *address);

/* queues.c */
void queues_init(void);
void queues_create(struct flow *flow);
void queues_restart(struct flow *flow);
void queues_write_send(struct flow *flow, const union send_entry *entry);
void queues_write_recv(struct flow *flow, const union recv_entry *entry);
void queues_check_sends_done(const struct flow *flow);
void queues_check_receives_done(const struct flow *flow);

#endif
