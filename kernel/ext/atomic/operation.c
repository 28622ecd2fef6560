// SPDX-License-Identifier: GPL-2.0 OR BSD-2-Clause
/* The opcode table's row for typed atomics: checks one at either end, and executes it. */

#include "ext/atomic/atomic.h"
#include "proto/transport.h"

/* The first of the opcodes that the InfiniBand specification leaves to manufacturers. */
#define WIRE_OPCODE 0xc0

/* Races that one request may lose before it lets other work go first. */
#define MAX_RETRIES 256

/*
 * The ACK timeout of a QP that has asked for none: about 1 s. A peer that is not skiff ignores a
 * typed atomic, and neither that nor the earlier requests that its response would have acknowledged
 * should wait for ever.
 */
#define DEFAULT_TIMEOUT 18

/* A typed atomic has a four-byte header in the place of a FETH. Its last byte is reserved. */
#define OP_OF(feth) ((feth) >> 24)
#define TYPE_OF(feth) ((feth) >> 16 & 0xff)
#define FLAGS_OF(feth) ((feth) >> 8 & 0xff)

/* The size of one element, or 0 if the header is not valid. */
static u32 element_size(u32 feth)
{
	if ((feth & 0xff) || (FLAGS_OF(feth) & ~SKIFF_ATOMIC_FETCH) ||
	    (OP_OF(feth) == SKIFF_ATOMIC_READ && !FLAGS_OF(feth)))
		return 0;
	return skiff_atomic_size(OP_OF(feth), TYPE_OF(feth));
}

/* Whether so many @elements are allowed with this valid header, and need @bytes of operands. */
static bool fits(const struct skiff_transport *transport, u32 feth, u32 elements, u32 bytes)
{
	u32 mtu = 1U << skiff_mtu_shift(transport);

	return elements && elements <= skiff_atomic_max_count(OP_OF(feth), TYPE_OF(feth), mtu) &&
	       bytes == skiff_atomic_vectors(OP_OF(feth)) * elements * element_size(feth);
}

static enum ib_wc_status prepare(const struct skiff_transport *transport,
				 struct skiff_request *request)
{
	u32 size = element_size(request->feth), elements = request->extent;

	if (!skiff_responder_result_bytes(transport) || !size)
		return IB_WC_LOC_QP_OP_ERR;
	if (!fits(transport, request->feth, elements, request->length))
		return IB_WC_LOC_LEN_ERR;
	request->steps = elements;
	request->extent = elements * size;
	request->byte_len = request->extent;
	request->result.length = FLAGS_OF(request->feth) ? request->extent : 0;
	return IB_WC_SUCCESS;
}

static enum skiff_cause check(struct skiff_transport *transport, const struct skiff_span *span)
{
	u32 size = element_size(span->feth);

	if (!skiff_responder_result_bytes(transport))
		return SKIFF_CAUSE_NOT_EXTENDED;
	if (!size)
		return SKIFF_CAUSE_BAD_OPERATION;
	if (span->extent % size || !fits(transport, span->feth, span->extent / size, span->length))
		return SKIFF_CAUSE_BAD_LENGTH;
	if (span->iova % skiff_atomic_alignment(size))
		return SKIFF_CAUSE_MISALIGNED;
	return skiff_check_qp_rights(transport, IB_ACCESS_REMOTE_ATOMIC);
}

/*
 * Applies the operation to each element. If it loses too many races it notes how far it has got,
 * and continues from there when the request is retransmitted.
 */
static enum skiff_cause apply(struct skiff_transport *transport, const struct skiff_span *span,
			      struct skiff_cursor *target)
{
	struct skiff_cursor operands = span->payload, compares = span->payload;
	u32 vectors = skiff_atomic_vectors(OP_OF(span->feth)), done_before;
	u8 *results = skiff_responder_results(transport, &done_before);
	struct skiff_atomic atomic = {
		.op = OP_OF(span->feth),
		.type = TYPE_OF(span->feth),
		.size = element_size(span->feth),
		.retries = MAX_RETRIES,
	};

	/* In a zero-based region an aligned iova need not be an aligned address. */
	if ((uintptr_t)target->range.addr % skiff_atomic_alignment(atomic.size))
		return SKIFF_CAUSE_MISALIGNED;
	if (vectors == 2)
		skiff_cursor_skip(&compares, span->extent);

	for (u32 done = 0; done < span->extent; done += atomic.size) {
		if (vectors)
			skiff_cursor_read(&operands, atomic.operand, atomic.size);
		if (vectors == 2)
			skiff_cursor_read(&compares, atomic.compare, atomic.size);
		if (done < done_before) {
			skiff_cursor_skip(target, atomic.size);
		} else if (!skiff_atomic_apply(&atomic, target, results + done)) {
			skiff_responder_suspend(transport, done);
			return SKIFF_CAUSE_LATER;
		}
	}
	/*
	 * A cmpxchg() that succeeds is a full barrier, but an element that was only read has had
	 * none. Later requests must be ordered after it all the same.
	 */
	smp_mb();
	return SKIFF_CAUSE_NONE;
}

static enum skiff_cause execute(struct skiff_transport *transport, struct skiff_span *span,
				struct skiff_resp_resource *resource)
{
	enum skiff_cause cause = check(transport, span);
	struct skiff_region *in_use = NULL;
	struct skiff_cursor target;

	if (!cause)
		cause = skiff_open_target(transport, span->rkey, span->iova, span->extent,
					  span->extent, IB_ACCESS_REMOTE_ATOMIC, &target, &in_use);
	cause = cause ?: apply(transport, span, &target);
	skiff_close_remote(&in_use);
	resource->extent = span->extent;
	resource->length = FLAGS_OF(span->feth) ? span->extent : 0;
	return cause;
}

/* Call it before RTR, under both of the link's locks. */
void skiff_atomics_enable(struct skiff_transport *transport)
{
	skiff_transport_extend(transport, SKIFF_ATOMIC_MAX_BYTES, DEFAULT_TIMEOUT);
}

int skiff_atomics_init(void)
{
	skiff_atomic_init_locks();
	skiff_operations[SKIFF_OP_TYPED_ATOMIC] = (struct skiff_operation){
		.name = "typed_atomic",
		.services = SKIFF_SERVICE_BIT(SKIFF_RC),
		.response = SKIFF_OP_READ_RESPONSE,
		.access = IB_ACCESS_REMOTE_ATOMIC,
		.opcodes[SKIFF_ONLY] = SKIFF_WIRE(WIRE_OPCODE),
		.parts = SKIFF_FETH | SKIFF_RETH | SKIFF_PAYLOAD,
		.prepare = prepare,
		.execute = execute,
		.respond = skiff_respond_with_results,
	};
	return 0;
}
