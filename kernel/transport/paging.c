// SPDX-License-Identifier: GPL-2.0 OR BSD-2-Clause
/*
 * A requester waits for its pages where it stands. A reliable responder answers RNR, as hardware
 * does, and a datagram is kept until its receive's pages have come.
 */

#include "transport/paging.h"
#include "transport/repair.h"
#include "transport/responder.h"

/* In case the host does not wake it. */
#define TARGET_WAIT_NS 100000000

static u16 hash_of(const struct skiff_absence *absence)
{
	return ((absence->iova ^ (u64)absence->region->grant.key << 32) * 0x9e3779b97f4a7c15ULL) >>
	       48;
}

static bool send_for(struct skiff_transport *transport, bool responder,
		     const struct skiff_absence *absence)
{
	u16 *wanted = responder ? &transport->responder.paging_for :
				  &transport->requester.paging_for;
	u8 *state = responder ? &transport->responder.paging : &transport->requester.paging;

	if (*state == SKIFF_PAGING_BUSY || *state == SKIFF_PAGING_ABANDONED)
		return true;
	if (*state == SKIFF_PAGING_FAILED && absence->length && *wanted == hash_of(absence)) {
		*state = SKIFF_PAGING_NONE;
		return false;
	}
	*wanted = hash_of(absence);
	*state = skiff_host_page_in(transport, responder, absence) ? SKIFF_PAGING_BUSY :
								     SKIFF_PAGING_NONE;
	return true;
}

static bool await(struct skiff_transport *transport, bool responder, const struct skiff_sge *list,
		  u32 offset, u32 length, u32 access)
{
	struct skiff_absence absence;

	if (!skiff_find_absent(&transport->scope, list, offset, length, access, &absence))
		return false;
	absence.spare = 0;
	return send_for(transport, responder, &absence);
}

bool skiff_await_source(struct skiff_transport *transport, const struct skiff_request *request,
			u32 offset)
{
	return await(transport, false, request->wqe.sge, offset, request->length - offset, 0);
}

/* The response is dropped, and asked for again as after an RNR wait. */
bool skiff_await_target(struct skiff_transport *transport, const struct skiff_sge *list, u32 offset,
			u32 length)
{
	struct skiff_requester *requester = &transport->requester;

	if (!await(transport, false, list, offset, length, IB_ACCESS_LOCAL_WRITE))
		return false;
	skiff_repair_pause(transport);
	requester->awaits_target = true;
	transport->recovery->rnr_delay_ns = requester->paging ? TARGET_WAIT_NS :
								TARGET_WAIT_NS / 1000;
	return true;
}

/* Nothing says how long the message is, so as much again as has come is fetched on a guess. */
bool skiff_await_recv(struct skiff_transport *transport, u32 offset, u32 length)
{
	const struct skiff_responder *responder = &transport->responder;
	struct skiff_absence absence;

	if (!skiff_find_absent(&responder->recv_scope, responder->recv->sge, offset, length,
			       IB_ACCESS_LOCAL_WRITE, &absence))
		return false;
	absence.spare = min3(absence.spare, offset, (u32)SKIFF_FAULT_BYTES);
	return send_for(transport, true, &absence);
}

bool skiff_await_rkey(struct skiff_transport *transport, u32 key, u64 iova, u32 length, u32 access)
{
	return await(transport, true, &(struct skiff_sge){ iova, length, key }, 0, length, access);
}

enum skiff_cause skiff_rkey_refusal(struct skiff_transport *transport, u32 key, u64 iova,
				    u32 length, u32 access)
{
	if (skiff_await_rkey(transport, key, iova, length, access))
		return SKIFF_CAUSE_ABSENT;
	return skiff_blame_rkey(transport, key, iova, length, access);
}

static void end_fault(u8 *state, bool failed)
{
	*state = failed && *state == SKIFF_PAGING_BUSY ? SKIFF_PAGING_FAILED : SKIFF_PAGING_NONE;
}

/* The host has done what skiff_host_page_in() asked, or has @failed to. The half needs a turn. */
void skiff_requester_paged_in(struct skiff_transport *transport, bool failed)
{
	struct skiff_requester *requester = &transport->requester;

	end_fault(&requester->paging, failed);
	if (requester->awaits_target && !requester->window) {
		requester->window = 1;
		requester->restart_timer = true;
	}
	requester->awaits_target = false;
}

void skiff_responder_paged_in(struct skiff_transport *transport, bool failed)
{
	end_fault(&transport->responder.paging, failed);
}

/* Call it at the start of a turn of a responder that has stalled. */
void skiff_responder_resume(struct skiff_transport *transport, struct skiff_turn *turn)
{
	struct skiff_responder *responder = &transport->responder;

	if (responder->paging == SKIFF_PAGING_BUSY || responder->paging == SKIFF_PAGING_ABANDONED)
		return;
	responder->stalled = false;
	if (transport->service == SKIFF_UD)
		skiff_place_kept_datagrams(transport, turn);
	else if (skiff_state_receives(skiff_state(transport)))
		skiff_replies_resume(responder);
}
