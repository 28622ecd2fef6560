/* SPDX-License-Identifier: GPL-2.0 OR BSD-2-Clause */
/* What a QP knows of its network. The requester's lock guards it, but where noted. */
#ifndef SKIFF_TRANSPORT_RECOVERY_H
#define SKIFF_TRANSPORT_RECOVERY_H

#include <linux/list.h>

#include "transport/failure.h"
#include "transport/stash.h"

struct skiff_congestion;

/* The packet whose round trip is being measured. */
struct skiff_timing {
	u64 sent_at;
	u32 psn; /* the one after it */
	u32 high_psn; /* the requester's, when the clock was last read */
};

/* A reliable QP's part of the window that it shares with others, in packets. */
struct skiff_share {
	struct skiff_congestion *congestion; /* NULL until the QP has a peer */
	struct skiff_transport *transport;

	/* The lock of @congestion guards these, which other QPs use when they make room. */
	struct list_head node; /* in its line */
	u32 wanted;
	u32 grant;

	u32 in_flight; /* as @congestion last heard */
	u32 acked; /* since then */
	u32 answers; /* those of @congestion, when the timer was started */
	u32 booked; /* how many packets may leave at @send_at */
	u64 send_at;
	u32 cut; /* the count of cuts, when this QP last made one */
	u32 cut_psn;
	u32 lapse_psn;
	bool just_cut; /* not all before @cut_psn has been acknowledged */
	bool lapsed; /* its packets are taken for lost, and it sends none from @lapse_psn on */
	bool overdue; /* the peer has been silent for a whole timeout, so it may send one packet */
};

/*
 * The size of the pieces in which READs are asked for, as a shift of one packet. A responder takes
 * a repeated request only if it lies within an earlier one, so the size for a PSN never changes.
 */
struct skiff_read_cuts {
	u32 psn;
	u8 before;
	u8 after;
	/* The newest request that gets a response, and the PSN after those that it takes. */
	u32 newest_psn;
	u32 newest_end;
};

/* A probe or a timeout resends on suspicion. What comes back tells whether that was right. */
enum skiff_suspicion {
	SKIFF_SUSPICION_NONE,
	SKIFF_SUSPICION_PROBED,
	SKIFF_SUSPICION_TIMED_OUT,
	SKIFF_SUSPICION_ANSWERED, /* once; a second answer would mean that nothing was lost */
};

struct skiff_doubt {
	u64 waited; /* when the wait began, and once it is over, how long it was */
	u64 patience; /* how much of it had passed at the first resend */
	u32 psn; /* the oldest that was not acknowledged */
	u32 end_psn; /* this and the next: high_psn and the count of resends, at the answer */
	u32 resends;
	u32 rewound_psn; /* next_psn, before a timeout took it back */
	u8 suspicion;
	bool rewound; /* next_psn has not got back there yet */
	bool may_undo; /* the window was cut on this suspicion */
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
	u64 sent_at; /* when its first packet left, or 0 */
	u32 start_psn;
	u32 next_psn;
	u32 end_psn;
	u32 until_psn; /* the trouble is over when all before it is acknowledged */
	u32 next; /* at or before the request that holds next_psn */
	u32 flight_psn; /* follows a large flight that has needed @rounds repairs so far */
	u8 rounds;
	u8 probes; /* since the last progress; every second one doubles the wait */
	bool restart_probe;
	bool timed : 1; /* no probe has followed it, and no answer has come yet */
	bool may_undo : 1; /* it has cut the window */
	bool late : 1; /* the original was not lost after all */
};

struct skiff_recovery {
	u64 started_at; /* when the timer was */
	u64 timeout_at; /* also ends an RNR wait; 0 for never */
	u64 probe_at; /* 0, or sooner than that */
	struct skiff_timing timing;
	struct skiff_share share;
	struct skiff_read_cuts read_cuts;
	struct skiff_doubt doubt;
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
