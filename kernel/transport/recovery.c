// SPDX-License-Identifier: GPL-2.0 OR BSD-2-Clause
/* The reliable requester's other side: responses, NAKs and timeouts. */

#include "transport/requester.h"

#define RNR_RETRY_FOREVER 7
#define RNR_BACKOFF_BASE_NS 16000U
#define RNR_BACKOFF_STEPS 8

/* About 1 ms: a peer in software cannot be held to less. */
#define MIN_TIMEOUT 8
#define TIMEOUT_UNIT_NS 4096ULL

/* In units of 10 us the codes mean 65536, 1, 2, and then 3, 4, 6, 8, 12, 16 and so on. */
static u32 rnr_timer_ns(u8 code)
{
	u32 units;

	if (code <= 1)
		units = code ? 1 : 65536;
	else if (code % 2)
		units = 3U << (code - 3) / 2;
	else
		units = 1U << code / 2;
	return units * 10000;
}

static void make_progress(struct skiff_transport *transport, u32 psn)
{
	struct skiff_requester *requester = &transport->requester;

	requester->acked_psn = psn;
	/* The answer to an earlier attempt may overtake the one under way. */
	if (skiff_before(requester->next_psn, psn))
		requester->next_psn = psn;
	requester->retries = 0;
	requester->rnr_retries = 0;
	requester->rewound = false;
	requester->window = min(2 * max_t(u32, requester->window, 1), skiff_full_window(transport));
	requester->restart_timer = true;
	skiff_requester_retire(transport);
}

static void rewind_to_oldest(struct skiff_requester *requester)
{
	requester->next = requester->head;
	requester->next_psn = requester->acked_psn;
	requester->awaited = 0;
	requester->unsolicited = 0;
	/* The rest may only be late, and a whole window sent again would make it later. */
	requester->window = 1;
	requester->rewound = true;
	requester->restart_timer = true;
}

static void retry(struct skiff_transport *transport)
{
	struct skiff_requester *requester = &transport->requester;

	if (requester->retries++ >= requester->retry_count) {
		skiff_count(transport->counters, SKIFF_RETRY_EXCEEDED_ERR, 1);
		skiff_requester_fail(transport, IB_WC_RETRY_EXC_ERR);
		return;
	}
	skiff_count(transport->counters, SKIFF_COMPLETER_RETRY_ERR, 1);
	rewind_to_oldest(requester);
}

static void recover_loss(struct skiff_transport *transport)
{
	if (!transport->requester.rewound)
		retry(transport);
}

/*
 * Takes all that was sent before @psn as done. If that would pass a request whose own response is
 * missing, the response was lost: recovery starts there, and the result is false.
 */
static bool acknowledge(struct skiff_transport *transport, u32 psn)
{
	struct skiff_requester *requester = &transport->requester;
	u32 reached = requester->acked_psn;

	/* With none outstanding, and none left unsent by a rewind, there is nothing to look for. */
	if (!requester->awaited && !skiff_before(requester->next_psn, psn))
		reached = psn;
	for (u32 index = requester->head; skiff_before(reached, psn); index++) {
		const struct skiff_request *request = skiff_request_at(requester, index);

		if (skiff_op_awaits_response(request->op))
			break;
		reached = skiff_request_end(request);
	}
	if (skiff_before(psn, reached))
		reached = psn;

	if (reached != requester->acked_psn)
		make_progress(transport, reached);
	if (reached == psn)
		return true;
	recover_loss(transport);
	return false;
}

static void receive_rnr_nak(struct skiff_transport *transport, u8 timer)
{
	struct skiff_requester *requester = &transport->requester;

	skiff_count(transport->counters, SKIFF_RCVD_RNR_ERR, 1);
	if (!requester->window)
		return;

	requester->rnr_delay_ns = rnr_timer_ns(timer);
	if (requester->rnr_retry == RNR_RETRY_FOREVER) {
		/* The timer is a minimum. A wait that may never end must not keep a CPU busy. */
		requester->rnr_delay_ns =
			max(requester->rnr_delay_ns, RNR_BACKOFF_BASE_NS << requester->rnr_retries);
		if (requester->rnr_retries < RNR_BACKOFF_STEPS)
			requester->rnr_retries++;
	} else if (requester->rnr_retries++ >= requester->rnr_retry) {
		skiff_count(transport->counters, SKIFF_RETRY_RNR_EXCEEDED_ERR, 1);
		skiff_requester_fail(transport, IB_WC_RNR_RETRY_EXC_ERR);
		return;
	}
	rewind_to_oldest(requester);
	requester->retries = 0;
	requester->window = 0;
}

static noinline void receive_nak(struct skiff_transport *transport, u32 psn, u8 syndrome)
{
	enum ib_wc_status status;

	if (!acknowledge(transport, psn))
		return;

	switch (syndrome) {
	case SKIFF_RNR_NAK ... SKIFF_RNR_NAK | SKIFF_SYNDROME_VALUE:
		receive_rnr_nak(transport, syndrome & SKIFF_SYNDROME_VALUE);
		return;
	case SKIFF_NAK_SEQUENCE:
		skiff_count(transport->counters, SKIFF_RCVD_SEQ_ERR, 1);
		recover_loss(transport);
		return;
	case SKIFF_NAK_INVALID_REQUEST:
		status = IB_WC_REM_INV_REQ_ERR;
		break;
	case SKIFF_NAK_ACCESS:
		status = IB_WC_REM_ACCESS_ERR;
		break;
	case SKIFF_NAK_OPERATION:
		status = IB_WC_REM_OP_ERR;
		break;
	default:
		status = IB_WC_BAD_RESP_ERR;
	}
	skiff_requester_fail(transport, status);
}

/* Whether a response at acked_psn is of the kind and size that the oldest request awaits. */
static bool answers(const struct skiff_transport *transport, const struct skiff_request *request,
		    const struct skiff_span *span, u32 offset)
{
	u32 psn = transport->requester.acked_psn;

	if (span->syndrome & SKIFF_SYNDROME_KIND)
		return false;
	if (span->op == SKIFF_OP_ATOMIC_ACK)
		return skiff_op_is_atomic(request->op);
	if (request->op == SKIFF_OP_FLUSH || request->op == SKIFF_OP_ATOMIC_WRITE)
		return !span->length && span->packets == 1;
	return request->op == SKIFF_OP_READ && skiff_span_fits_mtu(transport, span) &&
	       span->packets <= skiff_read_chunk_end(transport, request, psn) - psn &&
	       span->length == min(request->length - offset, span->packets << transport->mtu_shift);
}

static enum ib_wc_status place_response(struct skiff_transport *transport, struct skiff_turn *turn,
					const struct skiff_request *request,
					struct skiff_span *span)
{
	u32 offset = (transport->requester.acked_psn - request->first_psn) << transport->mtu_shift;
	bool atomic = span->op == SKIFF_OP_ATOMIC_ACK;
	u32 length = atomic ? sizeof(span->original) : span->length;

	if (!answers(transport, request, span, offset))
		return IB_WC_BAD_RESP_ERR;
	if (!skiff_open_local(&transport->scope, request->wqe.sge, offset, length,
			      IB_ACCESS_LOCAL_WRITE, &turn->cursor, turn->target))
		return IB_WC_LOC_PROT_ERR;
	if (atomic)
		skiff_cursor_write(&turn->cursor, &span->original, length);
	else
		skiff_cursor_drain(&turn->cursor, &span->payload, length);
	return IB_WC_SUCCESS;
}

static noinline void receive_response(struct skiff_transport *transport, struct skiff_turn *turn,
				      struct skiff_span *span, u32 psn)
{
	struct skiff_requester *requester = &transport->requester;
	const struct skiff_request *request;
	u32 end = psn + span->packets;
	enum ib_wc_status status;

	if (skiff_before(psn, requester->acked_psn))
		skiff_span_skip(span, requester->acked_psn - psn);
	else if (!acknowledge(transport, psn))
		return;

	request = skiff_request_at(requester, requester->head);
	status = place_response(transport, turn, request, span);
	if (status) {
		skiff_requester_fail(transport, status);
		return;
	}

	/* After a rewind it counts as awaited only if it has been sent again. */
	if (end == skiff_read_chunk_end(transport, request, requester->acked_psn) &&
	    !skiff_before(requester->next_psn, end))
		requester->awaited--;
	make_progress(transport, end);
}

void skiff_requester_receive(struct skiff_transport *transport, struct skiff_turn *turn,
			     struct skiff_span *span)
{
	struct skiff_requester *requester = &transport->requester;
	u32 psn = requester->acked_psn + skiff_psn_distance(span->psn, requester->acked_psn);

	if (!skiff_span_admit(transport, span))
		return;
	if (!skiff_before(requester->acked_psn, psn + span->packets) ||
	    !skiff_before(psn, requester->high_psn) || !skiff_requester_waits(transport)) {
		skiff_count(transport->counters, SKIFF_DROP_STALE_RESPONSE, span->packets);
		return;
	}

	if (span->op != SKIFF_OP_ACK)
		receive_response(transport, turn, span, psn);
	else if (span->syndrome & SKIFF_SYNDROME_KIND)
		receive_nak(transport, psn, span->syndrome);
	else
		acknowledge(transport, psn + 1);
}

/* When skiff_requester_tick() is next due, or 0 for never. Call it after any other work. */
u64 skiff_requester_deadline(struct skiff_transport *transport, u64 now)
{
	struct skiff_requester *requester = &transport->requester;

	if (!skiff_requester_waits(transport))
		return 0;
	if (!requester->restart_timer)
		return requester->deadline;

	requester->restart_timer = false;
	if (!requester->window)
		requester->deadline = now + requester->rnr_delay_ns;
	else if (requester->timeout)
		requester->deadline =
			now + (TIMEOUT_UNIT_NS << max_t(u8, requester->timeout, MIN_TIMEOUT));
	else
		requester->deadline = 0;
	return requester->deadline;
}

/* Returns whether the deadline had come. */
bool skiff_requester_tick(struct skiff_transport *transport, u64 now)
{
	struct skiff_requester *requester = &transport->requester;
	u64 deadline = skiff_requester_deadline(transport, now);

	if (!deadline || now < deadline || skiff_state(transport) == IB_QPS_ERR)
		return false;

	requester->restart_timer = true;
	if (!requester->window)
		requester->window = 1;
	/* With nothing on the wire we await our own turn, and the peer is not at fault. */
	else if (requester->next_psn != requester->acked_psn)
		retry(transport);
	return true;
}
