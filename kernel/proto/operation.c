// SPDX-License-Identifier: GPL-2.0 OR BSD-2-Clause
/*
 * The opcode table, and the functions that its rows name for the standard operations. The placing
 * of SENDs and WRITEs is in message.c.
 */

#include "proto/private.h"

#define RC (SKIFF_SERVICE_BIT(SKIFF_RC) | SKIFF_SERVICE_BIT(SKIFF_XRC))
#define UC SKIFF_SERVICE_BIT(SKIFF_UC)
#define UD SKIFF_SERVICE_BIT(SKIFF_UD)

static enum ib_wc_status prepare_send(const struct skiff_transport *transport,
				      struct skiff_request *request)
{
	bool fits = transport->service != SKIFF_UD ||
		    skiff_packets(transport, request->length) == 1;

	return fits ? IB_WC_SUCCESS : IB_WC_LOC_LEN_ERR;
}

static enum ib_wc_status prepare_atomic(const struct skiff_transport *transport,
					struct skiff_request *request)
{
	request->extent = sizeof(u64);
	return request->length == sizeof(u64) ? IB_WC_SUCCESS : IB_WC_LOC_LEN_ERR;
}

static enum ib_wc_status prepare_atomic_write(const struct skiff_transport *transport,
					      struct skiff_request *request)
{
	request->result.length = 0;
	return prepare_atomic(transport, request);
}

static enum ib_wc_status prepare_flush(const struct skiff_transport *transport,
				       struct skiff_request *request)
{
	request->result.length = 0;
	return request->length ? IB_WC_LOC_QP_OP_ERR : IB_WC_SUCCESS;
}

static bool invalidate(const struct skiff_pd_ctx *pd_ctx, const struct skiff_request *request)
{
	return skiff_key_invalidate(pd_ctx, request->invalidate_rkey);
}

static bool bind_window(const struct skiff_pd_ctx *pd_ctx, const struct skiff_request *request)
{
	return skiff_key_bind(pd_ctx, &request->bind);
}

/* The request's inline data are a struct skiff_mr_attr. Only a kernel client can post it. */
static bool register_mr(const struct skiff_pd_ctx *pd_ctx, const struct skiff_request *request)
{
	return skiff_key_register(pd_ctx, (const void *)request->sge);
}

/* Checks @access against the QP's own access flags, which apply on top of those of any key. */
enum skiff_cause skiff_check_qp_rights(struct skiff_transport *transport, u32 access)
{
	if (likely(transport->responder.access & access))
		return SKIFF_CAUSE_NONE;
	return skiff_note_error(transport,
				(struct skiff_failure){ .access = access,
							.cause = SKIFF_CAUSE_QP_RIGHTS });
}

/* Starts a page fault, if absent pages are why keys of the QP's own PD have refused an access. */
enum skiff_page_in skiff_page_in(struct skiff_transport *transport, enum skiff_role role,
				 const struct ib_sge *list, u32 offset, u32 length, u32 access)
{
	struct skiff_fault_range missing;

	if (!skiff_find_absent(&transport->pd_ctx, list, offset, length, access, &missing))
		return SKIFF_PAGE_IN_NONE;
	return missing.region->pager->page_in(transport, role, &missing, 0);
}

/* As skiff_open_remote(), but it returns why the request cannot be executed, if it cannot. */
enum skiff_cause skiff_open_target(struct skiff_transport *transport, u32 key, u64 iova, u32 extent,
				   u32 length, u32 access, struct skiff_cursor *cursor,
				   struct skiff_region **in_use)
{
	if (skiff_open_remote(&transport->pd_ctx, key, iova, extent, length, access, cursor,
			      in_use))
		return SKIFF_CAUSE_NONE;
	if (skiff_page_in(transport, SKIFF_RESPONDER, &(struct ib_sge){ iova, extent, key }, 0,
			  extent, access))
		return SKIFF_CAUSE_ABSENT;
	return skiff_note_rkey_error(transport, key, iova, extent, access);
}

/* Checks all the bytes that @span names, and that the first @length of them are present. */
static enum skiff_cause check_range(struct skiff_transport *transport,
				    const struct skiff_span *span, u32 length, u32 access)
{
	enum skiff_cause cause = SKIFF_CAUSE_NONE;
	struct skiff_region *in_use = NULL;
	struct skiff_cursor unused;

	if (span->extent)
		cause = skiff_open_target(transport, span->rkey, span->iova, span->extent, length,
					  access, &unused, &in_use);
	skiff_close_remote(&in_use);
	return cause;
}

/* Fails the QP because a key no longer allows a request that was accepted earlier. */
static void lose_key(struct skiff_transport *transport, struct skiff_resp_resource *resource,
		     u32 access)
{
	resource->due = false;
	skiff_observe(transport, SKIFF_RESPONDER, resource->op, true, 0);
	skiff_responder_fail(transport, resource->psn, SKIFF_NAK_ACCESS, IB_WC_SUCCESS,
			     skiff_note_rkey_error(transport, resource->rkey, resource->iova,
						   resource->length, access));
}

/* Only checks the READ. The memory is read later, as each span of the response is sent. */
static enum skiff_cause execute_read(struct skiff_transport *transport, struct skiff_span *span,
				     struct skiff_resp_resource *resource)
{
	if (span->extent > SKIFF_MAX_MESSAGE)
		return SKIFF_CAUSE_BAD_LENGTH;
	resource->packets = skiff_packets(transport, span->extent);
	resource->extent = span->extent;
	resource->unobserved = true;
	resource->continued = span->flags & SKIFF_SOLICITED;
	return skiff_check_qp_rights(transport, IB_ACCESS_REMOTE_READ) ?:
		       check_range(transport, span, min_t(u32, span->extent, SKIFF_SPAN_BYTES),
				   IB_ACCESS_REMOTE_READ);
}

static bool respond_to_read(struct skiff_transport *transport, struct skiff_run *run,
			    struct skiff_resp_resource *resource, struct skiff_span *span)
{
	struct skiff_responder *responder = &transport->responder;
	u32 length = min3(resource->length,
			  skiff_packets(transport, run->response_burst) << transport->mtu_shift,
			  (u32)SKIFF_SPAN_BYTES);

	if (length &&
	    !skiff_open_remote(&transport->pd_ctx, resource->rkey, resource->iova, length, length,
			       IB_ACCESS_REMOTE_READ, &span->payload, &responder->in_use)) {
		struct ib_sge rest = { resource->iova, resource->length, resource->rkey };

		resource->due = false;
		if (skiff_page_in(transport, SKIFF_RESPONDER, &rest, 0, rest.length,
				  IB_ACCESS_REMOTE_READ)) {
			resource->page_wait = true;
			responder->page_wait = true;
			return false;
		}
		/*
		 * A duplicate may come after the READ has completed and the key has rightly been
		 * revoked, so that is no reason to fail the QP.
		 */
		if (resource->answered)
			skiff_drop(transport, SKIFF_DROP_NO_ACCESS, 1);
		else
			lose_key(transport, resource, IB_ACCESS_REMOTE_READ);
		return false;
	}

	span->length = length;
	span->packets = skiff_packets(transport, length);
	span->flags = (resource->first ? SKIFF_FIRST : 0) |
		      (length == resource->length ? SKIFF_LAST : 0);
	resource->first = false;
	resource->psn += span->packets;
	resource->iova += length;
	resource->length -= length;
	return true;
}

/* Checks a FLUSH, and leaves in @resource the range to write back before it is answered. */
static enum skiff_cause execute_flush(struct skiff_transport *transport, struct skiff_span *span,
				      struct skiff_resp_resource *resource)
{
	u32 placement = span->feth & ~SKIFF_FLUSH_WHOLE_REGION, access = 0;
	struct skiff_mr_attr attr;

	if (!placement || (placement & ~(SKIFF_FLUSH_GLOBAL | SKIFF_FLUSH_PERSISTENT)))
		return SKIFF_CAUSE_BAD_OPERATION;
	if (placement & SKIFF_FLUSH_GLOBAL)
		access |= IB_ACCESS_FLUSH_GLOBAL;
	if (placement & SKIFF_FLUSH_PERSISTENT)
		access |= IB_ACCESS_FLUSH_PERSISTENT;

	/*
	 * Global visibility: every CPU must see the earlier writes before the response leaves. This
	 * has no partner in the driver, as the readers are the program's.
	 */
	smp_mb();
	if (!(span->feth & SKIFF_FLUSH_WHOLE_REGION)) {
		enum skiff_cause cause = check_range(transport, span, 0, access);

		if (cause || !span->extent)
			return cause;
		resource->length = span->extent;
	}
	if (!skiff_key_allows(&transport->pd_ctx, span->rkey, access, &attr))
		return skiff_note_rkey_error(transport, span->rkey, span->iova, 0, access);
	resource->iova = span->feth & SKIFF_FLUSH_WHOLE_REGION ? attr.iova : span->iova;
	resource->key_version = attr.version;
	resource->rkey = span->rkey;
	resource->flush = placement & SKIFF_FLUSH_PERSISTENT ? span->feth : 0;
	return SKIFF_CAUSE_NONE;
}

/* Returns how many bytes it wrote back, or -EACCES if the key no longer allows it. */
static int write_back_span(struct skiff_transport *transport, struct skiff_resp_resource *resource)
{
	const struct skiff_pd_ctx *pd_ctx = &transport->pd_ctx;
	struct skiff_region *in_use = NULL;
	struct skiff_cursor cursor;
	struct skiff_mr_attr attr;
	u64 left = resource->length;
	u32 length;

	/*
	 * If the MR has changed, the pages that were written to can no longer be reached, and their
	 * data may still be in the caches. The FLUSH must not succeed then.
	 */
	if (!skiff_key_allows(pd_ctx, resource->rkey, IB_ACCESS_FLUSH_PERSISTENT, &attr) ||
	    attr.version != resource->key_version)
		return -EACCES;
	/* A whole region may be too long for the resource's 32-bit length. */
	if (resource->flush & SKIFF_FLUSH_WHOLE_REGION)
		left = attr.iova + attr.length - resource->iova;
	length = min_t(u64, left, SKIFF_SPAN_BYTES);
	if (!skiff_open_remote(pd_ctx, resource->rkey, resource->iova, length, length,
			       IB_ACCESS_FLUSH_PERSISTENT, &cursor, &in_use))
		return -EACCES;
	skiff_cursor_persist(&cursor, length);
	skiff_close_remote(&in_use);

	resource->iova += length;
	resource->length = left - length;
	if (length == left)
		resource->flush = 0;
	return length;
}

/* A FLUSH is answered once all of it has been written back, which may take many runs. */
static bool respond_to_flush(struct skiff_transport *transport, struct skiff_run *run,
			     struct skiff_resp_resource *resource, struct skiff_span *span)
{
	while (resource->flush && run->response_budget > 0) {
		int length = write_back_span(transport, resource);

		if (length < 0) {
			lose_key(transport, resource, IB_ACCESS_FLUSH_PERSISTENT);
			return false;
		}
		run->response_budget -= length;
		/*
		 * The direct carrier renews the response budget for each request, so only the
		 * request budget can bound its run.
		 */
		if (run->request_budget > 0)
			run->request_budget -= length;
	}
	return !resource->flush;
}

/* Whether an earlier FLUSH still has memory to write back. */
static bool is_writing_back(const struct skiff_responder *responder)
{
	for (u32 index = responder->resource_next; index != responder->resource_tail; index++) {
		const struct skiff_resp_resource *resource = skiff_resource_at(responder, index);

		if (resource->op == SKIFF_OP_FLUSH && resource->flush)
			return true;
	}
	return false;
}

static u64 operate(atomic64_t *word, struct skiff_span *span)
{
	u64 value;

	if (span->op == SKIFF_OP_FETCH_ADD)
		return atomic64_fetch_add(span->swap_add, word);
	if (span->op == SKIFF_OP_COMPARE_SWAP)
		return atomic64_cmpxchg(word, span->compare, span->swap_add);

	skiff_cursor_read(&span->payload, &value, sizeof(value));
	atomic64_set_release(word, value);
	return 0;
}

/* COMPARE SWAP, FETCH ADD and ATOMIC WRITE, each on one aligned word. */
static enum skiff_cause execute_atomic(struct skiff_transport *transport, struct skiff_span *span,
				       struct skiff_resp_resource *resource)
{
	u32 access = skiff_operations[span->op].access;
	enum skiff_cause cause = skiff_check_qp_rights(transport, access);
	bool write = span->op == SKIFF_OP_ATOMIC_WRITE;
	struct skiff_region *in_use = NULL;
	struct skiff_cursor target;

	if (cause)
		return cause;
	if (span->iova % sizeof(u64))
		return SKIFF_CAUSE_MISALIGNED;
	if (write && (span->length != sizeof(u64) || span->extent != sizeof(u64)))
		return SKIFF_CAUSE_BAD_LENGTH;
	/*
	 * Programs use an ATOMIC WRITE to commit what they have flushed, so it must not land first.
	 */
	if (write && is_writing_back(&transport->responder))
		return SKIFF_CAUSE_LATER;
	cause = skiff_open_target(transport, span->rkey, span->iova, sizeof(u64), sizeof(u64),
				  access, &target, &in_use);
	if (cause)
		return cause;
	/* In a zero-based region an aligned iova need not be an aligned address. */
	if ((uintptr_t)target.range.addr % sizeof(u64))
		cause = SKIFF_CAUSE_MISALIGNED;
	else
		resource->original = operate((atomic64_t *)target.range.addr, span);
	skiff_close_remote(&in_use);
	resource->extent = sizeof(u64);
	return cause;
}

/* The wire opcode of the packets that have these span flags. A middle packet has no flags. */
#define OPCODE(flags, opcode) .opcodes[flags] = SKIFF_WIRE(opcode)

/* clang-format off */
struct skiff_operation skiff_operations[SKIFF_OPS] __ro_after_init = {
	[SKIFF_OP_NONE] = { "none" },
	[SKIFF_OP_LOCAL_INV] = { "local_inv", RC | UC, .execute_local = invalidate },
	[SKIFF_OP_BIND_MW] = { "bind_mw", RC | UC, .execute_local = bind_window },
	[SKIFF_OP_REG_MR] = { "reg_mr", RC | UC, .execute_local = register_mr },
	[SKIFF_OP_SEND] = {
		"send", RC | UC | UD, .parts = SKIFF_PAYLOAD, .prepare = prepare_send,
		OPCODE(SKIFF_FIRST, 0x00), OPCODE(0, 0x01),
		OPCODE(SKIFF_LAST, 0x02), OPCODE(SKIFF_LAST | SKIFF_IMM, 0x03),
		OPCODE(SKIFF_ONLY, 0x04), OPCODE(SKIFF_ONLY | SKIFF_IMM, 0x05),
		OPCODE(SKIFF_LAST | SKIFF_INV, 0x16), OPCODE(SKIFF_ONLY | SKIFF_INV, 0x17),
	},
	[SKIFF_OP_WRITE] = {
		"write", RC | UC, .access = IB_ACCESS_REMOTE_WRITE,
		.parts = SKIFF_PAYLOAD, .first_parts = SKIFF_RETH,
		OPCODE(SKIFF_FIRST, 0x06), OPCODE(0, 0x07),
		OPCODE(SKIFF_LAST, 0x08), OPCODE(SKIFF_LAST | SKIFF_IMM, 0x09),
		OPCODE(SKIFF_ONLY, 0x0a), OPCODE(SKIFF_ONLY | SKIFF_IMM, 0x0b),
	},
	[SKIFF_OP_READ] = {
		"read", RC, SKIFF_OP_READ_RESPONSE, IB_ACCESS_REMOTE_READ,
		OPCODE(SKIFF_ONLY, 0x0c), .parts = SKIFF_RETH,
		.execute = execute_read, .respond = respond_to_read,
	},
	[SKIFF_OP_COMPARE_SWAP] = {
		"compare_swap", RC, SKIFF_OP_ATOMIC_ACK, IB_ACCESS_REMOTE_ATOMIC,
		OPCODE(SKIFF_ONLY, 0x13), .parts = SKIFF_ATOMIC_ETH,
		.prepare = prepare_atomic, .execute = execute_atomic,
	},
	[SKIFF_OP_FETCH_ADD] = {
		"fetch_add", RC, SKIFF_OP_ATOMIC_ACK, IB_ACCESS_REMOTE_ATOMIC,
		OPCODE(SKIFF_ONLY, 0x14), .parts = SKIFF_ATOMIC_ETH,
		.prepare = prepare_atomic, .execute = execute_atomic,
	},
	[SKIFF_OP_FLUSH] = {
		"flush", RC, SKIFF_OP_READ_RESPONSE, IB_ACCESS_FLUSH_GLOBAL,
		OPCODE(SKIFF_ONLY, 0x1c), .parts = SKIFF_FETH | SKIFF_RETH,
		.prepare = prepare_flush, .execute = execute_flush, .respond = respond_to_flush,
	},
	[SKIFF_OP_ATOMIC_WRITE] = {
		"atomic_write", RC, SKIFF_OP_READ_RESPONSE, IB_ACCESS_REMOTE_WRITE,
		OPCODE(SKIFF_ONLY, 0x1d), .parts = SKIFF_RETH | SKIFF_PAYLOAD,
		.prepare = prepare_atomic_write, .execute = execute_atomic,
	},
	[SKIFF_OP_READ_RESPONSE] = {
		"read_response", RC,
		.parts = SKIFF_PAYLOAD, .first_parts = SKIFF_AETH, .last_parts = SKIFF_AETH,
		OPCODE(SKIFF_FIRST, 0x0d), OPCODE(0, 0x0e),
		OPCODE(SKIFF_LAST, 0x0f), OPCODE(SKIFF_ONLY, 0x10),
	},
	[SKIFF_OP_ATOMIC_ACK] = {
		"atomic_ack", RC, OPCODE(SKIFF_ONLY, 0x12),
		.parts = SKIFF_AETH | SKIFF_ATOMIC_ACK_ETH,
	},
	[SKIFF_OP_ACK] = { "ack", RC, OPCODE(SKIFF_ONLY, 0x11), .parts = SKIFF_AETH },
	/* A CNP has one opcode, which parses as RC. XRC QPs accept it too. */
	[SKIFF_OP_CNP] = {
		"cnp", SKIFF_SERVICE_BIT(SKIFF_RC), OPCODE(SKIFF_ONLY, 0x81),
		.parts = SKIFF_CNP_PADDING,
	},
};

/* clang-format on */
