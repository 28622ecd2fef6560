/* SPDX-License-Identifier: GPL-2.0 OR BSD-2-Clause */
/* Feeds completion counters. A count follows the data that it stands for. */
#ifndef SKIFF_TRANSPORT_TALLY_H
#define SKIFF_TRANSPORT_TALLY_H

#include "transport/transport.h"

static __always_inline void skiff_tally_success(struct skiff_transport *transport,
						enum skiff_counted kind, u32 requests, u32 bytes)
{
	struct skiff_tally *tally;

	if (likely(!transport->extras))
		return;
	tally = transport->extras->tallies[kind];
	/* A full barrier: either we see a new alarm, or whoever sets it sees this count. */
	if (tally && (u64)atomic64_add_return(tally->bytes ? bytes : requests, &tally->values[0]) >=
			     READ_ONCE(tally->alarm))
		skiff_host_alarm(tally);
}

static inline void skiff_tally_error(struct skiff_transport *transport, enum skiff_counted kind)
{
	struct skiff_tally *tally = transport->extras ? transport->extras->tallies[kind] : NULL;

	if (!tally)
		return;
	atomic64_add_return(1, &tally->values[1]);
	skiff_host_alarm(tally);
}

static inline void skiff_tally_recv(struct skiff_transport *transport,
				    const struct skiff_completion *completion)
{
	if (completion->status)
		skiff_tally_error(transport, SKIFF_COUNTED_RECV);
	else
		skiff_tally_success(transport, SKIFF_COUNTED_RECV, 1, completion->byte_len);
}

/* At the requester; the kind after it is the responder's. SKIFF_COUNTED_KINDS for none. */
static inline enum skiff_counted skiff_counted_as(enum skiff_op op)
{
	if (op == SKIFF_OP_WRITE || op == SKIFF_OP_ATOMIC_WRITE)
		return SKIFF_COUNTED_WRITE;
	if (op == SKIFF_OP_SEND)
		return SKIFF_COUNTED_SEND;
	if (op == SKIFF_OP_READ)
		return SKIFF_COUNTED_READ;
	if (skiff_op_is_atomic(op) || op == SKIFF_OP_TYPED_ATOMIC)
		return SKIFF_COUNTED_ATOMIC;
	return SKIFF_COUNTED_KINDS;
}

#endif
