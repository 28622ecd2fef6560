/* SPDX-License-Identifier: GPL-2.0 OR BSD-2-Clause */
/* What a QP knows of its network. The requester's lock guards it, but where noted. */
#ifndef SKIFF_TRANSPORT_RECOVERY_H
#define SKIFF_TRANSPORT_RECOVERY_H

#include "transport/failure.h"
#include "transport/stash.h"

struct skiff_round_trip {
	u64 sent_at; /* of the packet that is being timed */
	u32 timed_psn; /* the one after it */
	u32 high_psn; /* the requester's, when the clock was last read */
	u32 mean_ns; /* 0 until the first measurement */
	u32 spread_ns;
	u32 least_ns;
};

/* In packets. */
struct skiff_congestion {
	u32 cut_psn;
	bool just_cut; /* not all before cut_psn has been acknowledged */
	u16 before_cut;
	u16 window;
	u16 growth; /* acknowledged since the window last grew */
};

enum skiff_repair_state {
	SKIFF_REPAIR_NONE,
	SKIFF_REPAIR_WATCHING, /* some of what was in flight at the last trouble still is */
	SKIFF_REPAIR_STALLED, /* what was resent has arrived, and nothing after it yet */
	SKIFF_REPAIR_PROBING, /* resending on suspicion */
	SKIFF_REPAIR_MENDING, /* resending what is known to be missing */
};

/* start_psn <= next_psn <= end_psn <= until_psn. */
struct skiff_repair {
	u64 sent_at;
	u32 start_psn;
	u32 next_psn;
	u32 end_psn;
	u32 until_psn; /* the trouble is over when all before it is acknowledged */
	u32 next; /* at or before the request that holds next_psn */
	u8 probes; /* every second one doubles the wait; a measurement halves the count */
	bool restart_probe;
	bool timed : 1; /* no probe has followed it, and no answer has come yet */
	bool may_undo : 1; /* it has cut the window */
	bool late : 1; /* the original was not lost after all */
};

struct skiff_recovery {
	u64 timeout_at; /* also ends an RNR wait; 0 for never */
	u64 probe_at; /* 0, or sooner than that */
	struct skiff_round_trip round_trip;
	struct skiff_congestion congestion;
	u32 rnr_delay_ns;
	struct skiff_repair repair;
	/* Until then, the QP numbered @quiet_qpn may have early packets of an old connection. */
	u64 quiet_until;
	u32 quiet_qpn;
	struct skiff_stash responses;
	struct skiff_carry response_carry;
	struct skiff_stash requests; /* this and the next are under the responder's lock */
	struct skiff_carry request_carry;
	struct skiff_history history;
};

#endif
