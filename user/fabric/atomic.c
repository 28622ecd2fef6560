// SPDX-License-Identifier: GPL-2.0 OR BSD-2-Clause
/* The calls of fi_atomic(3). Each is one typed atomic, whose numbers are libfabric's own. */

#include <rdma/skiff_atomic.h>

#include "fabric.h"

/* A request is one packet, and the limits are asked for before any path is known. */
#define SMALLEST_MTU 256
#define ATOMIC_FLAGS (TX_OP_FLAGS | FI_MORE | NO_CONTEXT)

_Static_assert(!(FI_MSWAP - SKIFF_ATOMIC_MSWAP), "operations pass through");
_Static_assert(!(FI_LONG_DOUBLE_COMPLEX - SKIFF_TYPE_LONG_DOUBLE_COMPLEX), "types pass through");

/* @family is 0, FI_FETCH_ATOMIC or FI_COMPARE_ATOMIC. Returns 0 if there is no such operation. */
static size_t max_count(enum fi_datatype type, enum fi_op op, uint64_t family)
{
	if ((op >= FI_CSWAP) != (family == FI_COMPARE_ATOMIC) || (op == FI_ATOMIC_READ && !family))
		return 0;
	return skiff_atomic_max_count(op, type, SMALLEST_MTU);
}

int query_atomic(struct fid_domain *domain, enum fi_datatype type, enum fi_op op,
		 struct fi_atomic_attr *attr, uint64_t flags)
{
	if (flags && flags != FI_FETCH_ATOMIC && flags != FI_COMPARE_ATOMIC)
		return flags & FI_TAGGED ? -FI_EOPNOTSUPP : -FI_EBADFLAGS;
	if (!max_count(type, op, flags))
		return -FI_EOPNOTSUPP;
	if (attr)
		*attr = (struct fi_atomic_attr){ max_count(type, op, flags),
						 skiff_atomic_size(op, type) };
	return 0;
}

/* Returns SIZE_MAX if there are too many parts, or elements. */
static size_t elements_of(const struct fi_ioc *ioc, size_t parts)
{
	size_t elements = 0;

	for (size_t i = 0; i < parts; i++) {
		if (parts > IOV_LIMIT || ioc[i].count > SMALLEST_MTU)
			return SIZE_MAX;
		elements += ioc[i].count;
	}
	return elements;
}

static int check_shape(const struct fi_msg_atomic *msg, const struct fi_msg_compare *compare,
		       const struct fi_msg_fetch *fetch, size_t elements)
{
	size_t most = max_count(msg->datatype, msg->op,
				compare ? FI_COMPARE_ATOMIC :
				fetch	? FI_FETCH_ATOMIC :
					  0);
	uint32_t alignment = skiff_atomic_alignment(skiff_atomic_size(msg->op, msg->datatype));

	if (!most)
		return refuse(EP_DATA, FI_EOPNOTSUPP,
			      "this call has no operation %d for the type %d", msg->op,
			      msg->datatype);
	if (elements > most)
		return refuse(EP_DATA, FI_EMSGSIZE, "this atomic can have at most %zu elements",
			      most);
	if (!elements || msg->rma_iov_count != 1 || msg->rma_iov->count < elements ||
	    (compare && elements_of(compare->msg_iov, compare->iov_count) != elements) ||
	    (fetch && elements_of(fetch->msg_iov, fetch->iov_count) != elements))
		return refuse(
			EP_DATA, FI_EINVAL,
			"an atomic needs one remote buffer, and as many elements in each vector");
	if (msg->rma_iov->addr & (alignment - 1))
		return refuse(EP_DATA, FI_EINVAL,
			      "the target of this atomic must be aligned to %u bytes", alignment);
	return 0;
}

static void add_operands(struct post *post, const struct fi_ioc *ioc, size_t parts, size_t size)
{
	for (size_t i = 0; i < parts; i++)
		post_add_data(post, ioc[i].addr, ioc[i].count * size);
}

/* The device writes results to one place, so those for a vector are copied when they have come. */
static int aim_results(struct post *post, const struct fi_msg_fetch *fetch, size_t size)
{
	void *results = fetch->msg_iov->addr;
	struct op *op = post->op;

	if (unlikely(fetch->iov_count > 1)) {
		struct iovec iov[IOV_LIMIT];

		for (size_t i = 0; i < fetch->iov_count; i++)
			iov[i] = (struct iovec){ fetch->msg_iov[i].addr,
						 fetch->msg_iov[i].count * size };
		op_set_buffer(op, iov, fetch->iov_count);
		post_count_in_software(post);
		op->bounce = malloc(op->size);
		if (!op->bounce)
			return -FI_ENOMEM;
		results = op->bounce;
	}
	post->wqe->remote.typed.result_addr = (uintptr_t)results;
	post->wqe->remote.typed.result_lkey = op->ep->domain->lkey;
	post->wqe->remote.typed.flags = SKIFF_ATOMIC_FETCH;
	return 0;
}

/* @transfer has its endpoint, flags and work. @compare and @fetch may be NULL. */
ssize_t start_atomic(struct transfer *transfer, const struct fi_msg_atomic *msg,
		     const struct fi_msg_compare *compare, const struct fi_msg_fetch *fetch)
{
	size_t size = skiff_atomic_size(msg->op, msg->datatype),
	       vectors = skiff_atomic_vectors(msg->op);
	size_t elements = vectors || !fetch ? elements_of(msg->msg_iov, msg->iov_count) :
					      elements_of(fetch->msg_iov, fetch->iov_count);
	struct post post;
	uint32_t rkey = 0;
	int err;

	transfer->kind = FI_ATOMIC | (fetch ? FI_READ : FI_WRITE);
	transfer->addr = msg->addr;
	transfer->context = msg->context;
	err = check_transfer(transfer, ATOMIC_FLAGS) ?: check_shape(msg, compare, fetch, elements);
	if (!err && (transfer->flags & FI_INJECT) && vectors * elements * size > INJECT_BYTES)
		err = refuse(EP_DATA, FI_EMSGSIZE, "at most %d bytes can be injected",
			     INJECT_BYTES);
	err = err							      ?:
		      rkey_of(transfer->ep->domain, msg->rma_iov->key, &rkey) ?:
		      post_begin(&post, transfer, SKIFF_WR_TYPED_ATOMIC, fetch ? READS : WRITES,
				 elements * size);
	if (err)
		return err;
	if (fetch && aim_results(&post, fetch, size)) {
		op_discard(post.op);
		return -FI_ENOMEM;
	}
	skiff_build_remote(post.wqe, rkey, msg->rma_iov->addr);
	post.wqe->elements = elements;
	post.wqe->remote.typed.op = msg->op;
	post.wqe->remote.typed.type = msg->datatype;
	if (goes_inline(transfer, vectors * elements * size))
		post.wqe->flags |= SKIFF_WR_INLINE;
	if (vectors)
		add_operands(&post, msg->msg_iov, msg->iov_count, size);
	if (compare)
		add_operands(&post, compare->msg_iov, compare->iov_count, size);
	return post_end(&post, transfer, elements * size);
}

static __flatten noinline ssize_t start(struct fid_ep *fid, const struct fi_msg_atomic *msg,
					const struct fi_msg_compare *compare,
					const struct fi_msg_fetch *fetch, uint64_t flags)
{
	return locked(fid, start_atomic(&(struct transfer){ to_handle(fid)->ep, .flags = flags },
					msg, compare, fetch));
}

#define one_array(buffer, count) (&(struct fi_ioc){ (void *)(buffer), count })
/* It takes @peer, @addr, @key, @type and @op from the call that uses it. */
#define message(ioc, parts, context)                                                        \
	(&(struct fi_msg_atomic){ ioc, NULL, parts, peer,                                   \
				  &(struct fi_rma_ioc){ addr, SIZE_MAX, key }, 1, type, op, \
				  context, 0 })

static ssize_t write_message(struct fid_ep *fid, const struct fi_msg_atomic *msg, uint64_t flags)
{
	return start(fid, msg, NULL, NULL, flags & ~NO_CONTEXT);
}

static ssize_t write_vector(struct fid_ep *fid, const struct fi_ioc *ioc, void **desc, size_t parts,
			    fi_addr_t peer, uint64_t addr, uint64_t key, enum fi_datatype type,
			    enum fi_op op, void *context)
{
	return write_message(fid, message(ioc, parts, context), tx_flags(fid));
}

static ssize_t write_array(struct fid_ep *fid, const void *buffer, size_t count, void *desc,
			   fi_addr_t peer, uint64_t addr, uint64_t key, enum fi_datatype type,
			   enum fi_op op, void *context)
{
	return write_vector(fid, one_array(buffer, count), NULL, 1, peer, addr, key, type, op,
			    context);
}

static ssize_t inject(struct fid_ep *fid, const void *buffer, size_t count, fi_addr_t peer,
		      uint64_t addr, uint64_t key, enum fi_datatype type, enum fi_op op)
{
	return start(fid, message(one_array(buffer, count), 1, NULL), NULL, NULL, INJECT);
}

static ssize_t fetch_message(struct fid_ep *fid, const struct fi_msg_atomic *msg,
			     struct fi_ioc *results, void **result_desc, size_t result_parts,
			     uint64_t flags)
{
	return start(fid, msg, NULL, &(struct fi_msg_fetch){ results, NULL, result_parts },
		     flags & ~NO_CONTEXT);
}

static ssize_t fetch_vector(struct fid_ep *fid, const struct fi_ioc *ioc, void **desc, size_t parts,
			    struct fi_ioc *results, void **result_desc, size_t result_parts,
			    fi_addr_t peer, uint64_t addr, uint64_t key, enum fi_datatype type,
			    enum fi_op op, void *context)
{
	return fetch_message(fid, message(ioc, parts, context), results, NULL, result_parts,
			     tx_flags(fid));
}

static ssize_t fetch_array(struct fid_ep *fid, const void *buffer, size_t count, void *desc,
			   void *result, void *result_desc, fi_addr_t peer, uint64_t addr,
			   uint64_t key, enum fi_datatype type, enum fi_op op, void *context)
{
	return fetch_vector(fid, one_array(buffer, count), NULL, 1, one_array(result, count), NULL,
			    1, peer, addr, key, type, op, context);
}

static ssize_t compare_message(struct fid_ep *fid, const struct fi_msg_atomic *msg,
			       const struct fi_ioc *compared, void **compared_desc,
			       size_t compared_parts, struct fi_ioc *results, void **result_desc,
			       size_t result_parts, uint64_t flags)
{
	return start(fid, msg, &(struct fi_msg_compare){ compared, NULL, compared_parts },
		     &(struct fi_msg_fetch){ results, NULL, result_parts }, flags & ~NO_CONTEXT);
}

static ssize_t compare_vector(struct fid_ep *fid, const struct fi_ioc *ioc, void **desc,
			      size_t parts, const struct fi_ioc *compared, void **compared_desc,
			      size_t compared_parts, struct fi_ioc *results, void **result_desc,
			      size_t result_parts, fi_addr_t peer, uint64_t addr, uint64_t key,
			      enum fi_datatype type, enum fi_op op, void *context)
{
	return compare_message(fid, message(ioc, parts, context), compared, NULL, compared_parts,
			       results, NULL, result_parts, tx_flags(fid));
}

static ssize_t compare_array(struct fid_ep *fid, const void *buffer, size_t count, void *desc,
			     const void *compared, void *compared_desc, void *result,
			     void *result_desc, fi_addr_t peer, uint64_t addr, uint64_t key,
			     enum fi_datatype type, enum fi_op op, void *context)
{
	return compare_vector(fid, one_array(buffer, count), NULL, 1, one_array(compared, count),
			      NULL, 1, one_array(result, count), NULL, 1, peer, addr, key, type, op,
			      context);
}

static int give_count(size_t most, size_t *count)
{
	if (most && count)
		*count = most;
	return most ? 0 : -FI_EOPNOTSUPP;
}

static int write_is_valid(struct fid_ep *fid, enum fi_datatype type, enum fi_op op, size_t *count)
{
	return give_count(max_count(type, op, 0), count);
}

static int fetch_is_valid(struct fid_ep *fid, enum fi_datatype type, enum fi_op op, size_t *count)
{
	return give_count(max_count(type, op, FI_FETCH_ATOMIC), count);
}

static int compare_is_valid(struct fid_ep *fid, enum fi_datatype type, enum fi_op op, size_t *count)
{
	return give_count(max_count(type, op, FI_COMPARE_ATOMIC), count);
}

struct fi_ops_atomic atomic_ops = {
	.size = sizeof(atomic_ops),
	.write = write_array,
	.writev = write_vector,
	.writemsg = write_message,
	.inject = inject,
	.readwrite = fetch_array,
	.readwritev = fetch_vector,
	.readwritemsg = fetch_message,
	.compwrite = compare_array,
	.compwritev = compare_vector,
	.compwritemsg = compare_message,
	.writevalid = write_is_valid,
	.readwritevalid = fetch_is_valid,
	.compwritevalid = compare_is_valid,
};
