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

static u8 *state_of(struct skiff_transport *transport, bool responder)
{
	return responder ? &transport->responder.paging : &transport->requester.paging;
}

static bool await(struct skiff_transport *transport, bool responder,
		  const struct skiff_scope *scope, const struct skiff_sge *list, u32 offset,
		  u32 length, u32 access)
{
	u8 *state = state_of(transport, responder);
	struct skiff_absence absence;

	if (!skiff_find_absent(scope, list, offset, length, access, &absence))
		return false;
	if (*state == SKIFF_PAGING_FAILED && absence.length) {
		*state = SKIFF_PAGING_NONE;
		return false;
	}
	if (*state != SKIFF_PAGING_BUSY && *state != SKIFF_PAGING_ABANDONED)
		*state = skiff_host_page_in(transport, responder, &absence) ? SKIFF_PAGING_BUSY :
									      SKIFF_PAGING_NONE;
	return true;
}

bool skiff_await_source(struct skiff_transport *transport, const struct skiff_request *request,
			u32 offset)
{
	return await(transport, false, &transport->scope, request->wqe.sge, offset,
		     request->length - offset, 0);
}

/* The response is dropped, and asked for again as after an RNR wait. */
bool skiff_await_target(struct skiff_transport *transport, const struct skiff_sge *list, u32 offset,
			u32 length)
{
	struct skiff_requester *requester = &transport->requester;

	if (!await(transport, false, &transport->scope, list, offset, length,
		   IB_ACCESS_LOCAL_WRITE))
		return false;
	skiff_repair_rewind(transport);
	requester->window = 0;
	requester->awaits_target = true;
	transport->recovery->rnr_delay_ns = requester->paging ? TARGET_WAIT_NS :
								TARGET_WAIT_NS / 1000;
	return true;
}

bool skiff_await_recv(struct skiff_transport *transport, u32 offset, u32 length)
{
	const struct skiff_responder *responder = &transport->responder;

	return await(transport, true, &responder->recv_scope, responder->recv->sge, offset, length,
		     IB_ACCESS_LOCAL_WRITE);
}

bool skiff_await_rkey(struct skiff_transport *transport, u32 key, u64 iova, u32 length, u32 access)
{
	return await(transport, true, &transport->scope, &(struct skiff_sge){ iova, length, key },
		     0, length, access);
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

void skiff_responder_paged_in(struct skiff_transport *transport, struct skiff_turn *turn,
			      bool failed)
{
	end_fault(&transport->responder.paging, failed);
	if (transport->service == SKIFF_UD)
		skiff_place_kept_datagrams(transport, turn);
}
