// SPDX-License-Identifier: GPL-2.0 OR BSD-2-Clause
/* Connections, memory and requests for typed atomics. */
#include <unistd.h>

#include "atomic.h"

struct end *typed_pair(struct setup setup, bool both)
{
	struct end *end = new_end(&near, setup), *peer = new_end(&far, setup);

	CHECK_OK(skiffdv_enable_atomics(end->qp));
	if (both)
		CHECK_OK(skiffdv_enable_atomics(peer->qp));
	return join(end, peer);
}

struct slice typed_target(void)
{
	size_t page = getpagesize();
	struct slice whole = memory(&far, page + SKIFF_ATOMIC_MAX_BYTES);

	return part(whole, (-address_of(whole) - 16) % page, SKIFF_ATOMIC_MAX_BYTES);
}

uint32_t largest_count(const struct end *end, int op, int type)
{
	struct skiffdv_atomic_attr attr;

	CHECK_OK(skiffdv_query_atomic(near.context, op, type, end->setup.mtu, &attr));
	return attr.max_count;
}

struct typed typed_request(int op, int type, struct slice target, struct slice operands,
			   struct slice results)
{
	size_t vectors = op >= SKIFFDV_ATOMIC_CSWAP ? 2 : op != SKIFFDV_ATOMIC_READ;

	return (struct typed){
		.wr = { .wr_id = new_id(),
			.send_flags = IBV_SEND_SIGNALED,
			.flags = SKIFFDV_ATOMIC_FETCH,
			.op = op,
			.type = type,
			.count = target.length / element_size(type),
			.num_sge = vectors > 0,
			.result_addr = address_of(results),
			.result_lkey = results.buffer->mr->lkey,
			.rkey = target.buffer->mr->rkey,
			.remote_addr = address_of(target) },
		.sge = sge_of(part(operands, 0, vectors * target.length)),
	};
}

int try_post_typed(struct end *end, struct typed request)
{
	request.wr.sg_list = request.wr.sg_list ?: &request.sge;
	return skiffdv_post_atomic(end->qp, &request.wr);
}

void run_typed(struct end *end, struct typed request, enum ibv_wc_status status)
{
	struct ibv_wc wc;

	CHECK_OK(try_post_typed(end, request));
	wc = expect_send(end, request.wr.wr_id, status);
	if (status)
		return;
	CHECK_EQUAL(wc.opcode, IBV_WC_FETCH_ADD);
	CHECK_EQUAL(wc.byte_len, request.wr.count * element_size((int)request.wr.type));
}
