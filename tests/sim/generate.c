// SPDX-License-Identifier: GPL-2.0 OR BSD-2-Clause
/* Random requests that a correct program could post. */

#include "model.h"

static u32 random_length(const struct flow *flow)
{
	u32 mtu = 1U << flow->qp->settings.mtu_shift, length;

	if (chance(45))
		length = below(chance(20) ? 2 : MAX_INLINE + 2);
	else if (chance(50))
		length = (chance(80) ? (1 + below(3)) * mtu : SKIFF_SPAN_BYTES) + below(3) - 1;
	else
		length = below(flow->max_length + 1);
	return length <= flow->max_length ? length : below(flow->max_length + 1);
}

static u8 random_opcode(const struct flow *flow)
{
	/* UD has the first two, and UC the first six. */
	static const u8 opcodes[] = {
		SKIFF_WR_SEND,		 SKIFF_WR_SEND_WITH_IMM, SKIFF_WR_WRITE,
		SKIFF_WR_WRITE_WITH_IMM, SKIFF_WR_BIND_MW,	 SKIFF_WR_LOCAL_INV,
		SKIFF_WR_SEND_WITH_INV,	 SKIFF_WR_READ,		 SKIFF_WR_READ,
		SKIFF_WR_COMPARE_SWAP,	 SKIFF_WR_FETCH_ADD,	 SKIFF_WR_FLUSH,
		SKIFF_WR_ATOMIC_WRITE,
	};
	u8 service = flow->qp->settings.service;

	if ((flow->qp->settings.extras & WITH_TYPED_ATOMICS) && chance(25))
		return SKIFF_WR_TYPED_ATOMIC;
	return opcodes[below(service == SKIFF_UD ? 2 : service == SKIFF_UC ? 6 : sizeof(opcodes))];
}

static bool window_is_idle(const struct flow *flow)
{
	for (u32 i = flow->completed; i < flow->posted; i++)
		if (flow->requests[i].uses_window)
			return false;
	return true;
}

static bool may_post(const struct flow *flow, u8 opcode)
{
	const struct flow *reverse = flow->qp->peer->flow;

	if (opcode == SKIFF_WR_BIND_MW)
		return reverse->window_state == WINDOW_FREE && !reverse->target_deregistered;
	if (opcode == SKIFF_WR_LOCAL_INV)
		return reverse->window_state == WINDOW_BOUND && window_is_idle(reverse);
	return opcode != SKIFF_WR_SEND_WITH_INV || flow->window_state == WINDOW_BOUND;
}

/* @reverse is the flow that is to use the window. */
static void build_bind(struct flow *reverse, struct skiff_send_wqe *wqe)
{
	const struct skiff_mr_attr *target = reverse->target;
	struct skiff_mr_attr attr = *target;

	reverse->window_key = (reverse->window_key & ~0xffU) | (u8)(reverse->window_key + 1);
	reverse->window_iova = chance(50) ? 0 : target->iova;
	reverse->window_state = WINDOW_BINDING;
	wqe->flags |= SKIFF_WR_SIGNALED;
	wqe->bind = (struct skiff_wqe_bind){
		target->iova,	     target->length,
		target->key,	     reverse->window_key,
		reverse->window_key, REMOTE_ACCESS | (reverse->window_iova ? 0 : IB_ZERO_BASED)
	};
	if (reverse->window->kind != SKIFF_REGION_FAST)
		return;

	attr.key = reverse->window_key;
	attr.iova = reverse->window_iova;
	wqe->opcode = SKIFF_WR_REG_MR;
	wqe->flags |= SKIFF_WR_INLINE;
	wqe->count = sizeof(attr);
	memcpy(wqe->sge, &attr, sizeof(attr));
}

/* A READ may be done again, so a request that would change its result needs a fence. */
static bool disturbs_a_read(const struct flow *flow, const struct request *request)
{
	u8 opcode = request->entry.wqe.opcode;

	for (u32 i = flow->completed; i < flow->posted; i++) {
		const struct request *read = &flow->requests[i];

		if (read->entry.wqe.opcode != SKIFF_WR_READ)
			continue;
		if (opcode == SKIFF_WR_SEND_WITH_INV && read->uses_window)
			return true;
		if (changes_target(opcode) && request->offset < read->offset + read->length &&
		    read->offset < request->offset + request->length)
			return true;
	}
	return false;
}

/* Most are small and near the start, where they meet each other and the standard atomics. */
static void shape_typed(const struct flow *flow, struct request *request)
{
	struct skiff_send_wqe *wqe = &request->entry.wqe;
	u32 op, type, size, most;

	do {
		op = below(SKIFF_ATOMIC_MSWAP + 1);
		type = below(SKIFF_TYPE_LONG_DOUBLE_COMPLEX + 1);
		size = skiff_atomic_size(op, type);
	} while (!size);
	most = min(skiff_atomic_max_count(op, type, 1U << flow->qp->settings.mtu_shift),
		   flow->target->length / size);
	wqe->elements = chance(15) ? most : 1 + below(chance(70) ? 3 : most);
	wqe->remote.typed.op = op;
	wqe->remote.typed.type = type;
	request->length = wqe->elements * size;
	request->offset = below(flow->target->length - request->length + 1) %
			  (chance(70) ? 64 : ~0U);
	request->offset -= request->offset % skiff_atomic_alignment(size);
	if (op == SKIFF_ATOMIC_READ || chance(60)) {
		struct skiff_mr_attr *result =
			memory_create(flow->qp, request->length, IB_ACCESS_LOCAL_WRITE);

		wqe->remote.typed.flags = SKIFF_ATOMIC_FETCH;
		wqe->remote.typed.result_addr = result->iova;
		wqe->remote.typed.result_lkey = result->key;
	}
}

static void aim(struct flow *flow, struct request *request)
{
	struct skiff_send_wqe *wqe = &request->entry.wqe;

	if (is_atomic(wqe->opcode) || wqe->opcode == SKIFF_WR_ATOMIC_WRITE) {
		request->length = sizeof(u64);
		request->offset = below(4) * sizeof(u64);
	} else if (wqe->opcode == SKIFF_WR_TYPED_ATOMIC) {
		shape_typed(flow, request);
	} else {
		request->offset = below(flow->target->length - request->length + 1);
	}
	request->uses_window = flow->window_state == WINDOW_BOUND &&
			       flow->qp->settings.service == SKIFF_RC &&
			       wqe->opcode != SKIFF_WR_FLUSH && chance(60);
	wqe->remote.rkey = request->uses_window ? flow->window_key : flow->target->key;
	wqe->remote.addr = (request->uses_window ? flow->window_iova : flow->target->iova) +
			   request->offset;

	if (is_atomic(wqe->opcode)) {
		wqe->remote.atomic.swap_add = random_word();
		memory_read(flow->target, request->offset, &wqe->remote.atomic.compare,
			    sizeof(u64));
	} else if (wqe->opcode == SKIFF_WR_FLUSH) {
		wqe->remote.flush.length = request->length;
		wqe->remote.flush.placement = SKIFF_FLUSH_GLOBAL;
		wqe->remote.flush.selectivity = below(2);
		request->length = 0;
	}
}

static void attach(const struct flow *flow, struct skiff_send_wqe *wqe, const u8 *bytes, u32 length,
		   bool may_inline)
{
	if (may_inline && length <= MAX_INLINE && chance(50)) {
		wqe->flags |= SKIFF_WR_INLINE;
		wqe->count = length;
		memcpy(wqe->sge, bytes, length);
	} else {
		wqe->count = list_create(flow->qp, wqe->sge, MAX_SGE, bytes, length);
	}
}

static void give_operands(struct flow *flow, struct request *request)
{
	struct skiff_send_wqe *wqe = &request->entry.wqe;
	u32 length = request->length;

	request->operands = allocate(2 * length);
	random_fill(request->operands, 2 * length);
	if (chance(50))
		memory_read(flow->target, request->offset, request->operands + length, length);
	attach(flow, wqe, request->operands, skiff_atomic_vectors(wqe->remote.typed.op) * length,
	       true);
}

static void give_data(struct flow *flow, struct request *request)
{
	struct skiff_send_wqe *wqe = &request->entry.wqe;
	bool sends = is_write(wqe->opcode) || needs_recv(wqe->opcode);

	request->data = allocate(request->length);
	if (sends)
		random_fill(request->data, request->length);
	if (matches_tags(flow, request))
		tags_prepare(flow, request);
	if (wqe->opcode == SKIFF_WR_TYPED_ATOMIC)
		give_operands(flow, request);
	else
		attach(flow, wqe, request->data, request->length, sends);
}

static void build_transfer(struct flow *flow, struct request *request)
{
	struct skiff_send_wqe *wqe = &request->entry.wqe;

	request->length = random_length(flow);
	if (flow->qp->settings.service == SKIFF_UD) {
		wqe->datagram.ah = flow->qp->number;
		wqe->datagram.qpn = qpn_of(flow->qp->peer);
		wqe->datagram.qkey = chance(50) ? QKEY : 1U << 31;
	} else if (wqe->opcode == SKIFF_WR_SEND_WITH_INV) {
		wqe->invalidate_rkey = flow->window_key;
		flow->window_state = WINDOW_REVOKING;
	} else {
		aim(flow, request);
	}
	if (flow->qp->settings.xrc)
		wqe->remote.srqn = srqn_of(flow->qp->peer);
	give_data(flow, request);
	if (disturbs_a_read(flow, request))
		wqe->flags |= SKIFF_WR_FENCE;
}

void provide_receive(struct flow *flow, u32 length)
{
	struct qp *peer = flow->qp->peer;
	union recv_entry *entry = &flow->recvs[peer->recvs_posted];

	entry->wqe.wr_id = peer->recvs_posted;
	entry->wqe.count = list_create(peer, entry->wqe.sge, MAX_SGE, NULL, length);
	qp_post_recv(peer, entry);
}

/*
 * Only a reliable flow knows which message a receive will get, and only if the replies to
 * rendezvous cannot come in between.
 */
void provide_receives(struct flow *flow, u32 requests)
{
	const struct settings *settings = &flow->qp->settings;

	for (; flow->provided < requests; flow->provided++) {
		const struct request *request = &flow->requests[flow->provided];
		u32 length = request->length + (chance(50) ? 0 : below(100));

		if (!needs_recv(request->entry.wqe.opcode) || request->tag)
			continue;
		if (settings->service != SKIFF_RC || (settings->extras & WITH_TAGS))
			length = SKIFF_GRH_BYTES + flow->max_length;
		else if (request->entry.wqe.opcode == SKIFF_WR_WRITE_WITH_IMM)
			length = 0;
		provide_receive(flow, length);
	}
}

void post_random_request(struct flow *flow)
{
	struct request *request = &flow->requests[flow->posted];
	struct skiff_send_wqe *wqe = &request->entry.wqe;
	struct flow *reverse = flow->qp->peer->flow;

	*request = (struct request){ .entry.wqe.wr_id = flow->posted };
	do {
		wqe->opcode = random_opcode(flow);
	} while (!may_post(flow, wqe->opcode));
	wqe->flags |= chance(40) ? SKIFF_WR_SIGNALED : 0;
	wqe->flags |= chance(30) ? SKIFF_WR_SOLICITED : 0;
	wqe->flags |= chance(8) ? SKIFF_WR_FENCE : 0;
	wqe->imm_data = random_word();

	if (wqe->opcode == SKIFF_WR_BIND_MW) {
		build_bind(reverse, wqe);
	} else if (wqe->opcode == SKIFF_WR_LOCAL_INV) {
		wqe->flags |= SKIFF_WR_SIGNALED;
		wqe->invalidate_rkey = reverse->window_key;
		reverse->window_state = WINDOW_REVOKING;
		/* A request that was flushed may still be on its way to the window. */
		if (reverse->flushing)
			excuse_lost_key(reverse);
	} else {
		build_transfer(flow, request);
	}

	flow->posted++;
	if (!flow->late_receives)
		provide_receives(flow, flow->posted);
	qp_post_send(flow->qp, &request->entry);
}
