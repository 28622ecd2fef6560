// SPDX-License-Identifier: GPL-2.0 OR BSD-2-Clause
/* The calls of fi_rma(3). Each is one READ or WRITE of the device's. */

#include "fabric.h"

#define READ_FLAGS (TX_OP_FLAGS | FI_MORE)
#define WRITE_FLAGS (READ_FLAGS | FI_REMOTE_CQ_DATA | NO_CONTEXT)

/* @transfer has its endpoint, kind, flags and work. */
ssize_t start_rma(struct transfer *transfer, const struct fi_msg_rma *msg)
{
	bool reads = transfer->kind & FI_READ;
	uint8_t opcode = reads				     ? SKIFF_WR_READ :
			 transfer->flags & FI_REMOTE_CQ_DATA ? SKIFF_WR_WRITE_WITH_IMM :
							       SKIFF_WR_WRITE;
	struct post post;
	uint32_t rkey = 0;
	size_t length;
	int err;

	*transfer = (struct transfer){ transfer->ep, transfer->kind,
				       transfer->flags & ~(reads ? FI_INJECT : 0),
				       transfer_of_msg(msg), .work = transfer->work };
	err = check_transfer(transfer, reads ? READ_FLAGS : WRITE_FLAGS);
	if (err)
		return err;
	length = iov_length(msg->msg_iov, msg->iov_count);
	if (msg->rma_iov_count != 1 || msg->rma_iov->len < length)
		return refuse(EP_DATA, FI_EINVAL,
			      "RMA needs one remote buffer, no shorter than the local ones");
	err = rkey_of(transfer->ep->domain, msg->rma_iov->key, &rkey) ?:
		      post_begin(&post, transfer, opcode, reads ? READS : WRITES, length);
	if (err)
		return err;
	if (!reads && goes_inline(transfer, length))
		post.wqe->flags |= SKIFF_WR_INLINE;
	skiff_build_remote(post.wqe, rkey, msg->rma_iov->addr);
	post_add_vector(&post, msg->msg_iov, msg->iov_count);
	return post_end(&post, transfer, length);
}

static __flatten noinline ssize_t start(struct fid_ep *fid, uint64_t direction,
					const struct fi_msg_rma *msg, uint64_t flags)
{
	return locked(fid, start_rma(&(struct transfer){ to_handle(fid)->ep, FI_RMA | direction,
							 .flags = flags },
				     msg));
}

/* It takes @peer, @addr and @key from the call that uses it. */
#define message(iov, count, context, data)             \
	(&(struct fi_msg_rma){ iov, NULL, count, peer, \
			       &(struct fi_rma_iov){ addr, SIZE_MAX, key }, 1, context, data })

static ssize_t rma_readmsg(struct fid_ep *fid, const struct fi_msg_rma *msg, uint64_t flags)
{
	return start(fid, FI_READ, msg, flags);
}

static ssize_t rma_readv(struct fid_ep *fid, const struct iovec *iov, void **desc, size_t count,
			 fi_addr_t peer, uint64_t addr, uint64_t key, void *context)
{
	return start(fid, FI_READ, message(iov, count, context, 0), tx_flags(fid));
}

static ssize_t rma_read(struct fid_ep *fid, void *buffer, size_t length, void *desc, fi_addr_t peer,
			uint64_t addr, uint64_t key, void *context)
{
	return rma_readv(fid, one_buffer(buffer, length), NULL, 1, peer, addr, key, context);
}

static ssize_t rma_writemsg(struct fid_ep *fid, const struct fi_msg_rma *msg, uint64_t flags)
{
	return start(fid, FI_WRITE, msg, flags & ~NO_CONTEXT);
}

static ssize_t rma_writev(struct fid_ep *fid, const struct iovec *iov, void **desc, size_t count,
			  fi_addr_t peer, uint64_t addr, uint64_t key, void *context)
{
	return start(fid, FI_WRITE, message(iov, count, context, 0), tx_flags(fid));
}

static ssize_t rma_write(struct fid_ep *fid, const void *buffer, size_t length, void *desc,
			 fi_addr_t peer, uint64_t addr, uint64_t key, void *context)
{
	return rma_writev(fid, one_buffer(buffer, length), NULL, 1, peer, addr, key, context);
}

static ssize_t rma_writedata(struct fid_ep *fid, const void *buffer, size_t length, void *desc,
			     uint64_t data, fi_addr_t peer, uint64_t addr, uint64_t key,
			     void *context)
{
	return start(fid, FI_WRITE, message(one_buffer(buffer, length), 1, context, data),
		     tx_flags(fid) | FI_REMOTE_CQ_DATA);
}

static ssize_t rma_inject(struct fid_ep *fid, const void *buffer, size_t length, fi_addr_t peer,
			  uint64_t addr, uint64_t key)
{
	return start(fid, FI_WRITE, message(one_buffer(buffer, length), 1, NULL, 0), INJECT);
}

static ssize_t rma_injectdata(struct fid_ep *fid, const void *buffer, size_t length, uint64_t data,
			      fi_addr_t peer, uint64_t addr, uint64_t key)
{
	return start(fid, FI_WRITE, message(one_buffer(buffer, length), 1, NULL, data),
		     INJECT | FI_REMOTE_CQ_DATA);
}

struct fi_ops_rma rma_ops = {
	.size = sizeof(rma_ops),
	.read = rma_read,
	.readv = rma_readv,
	.readmsg = rma_readmsg,
	.write = rma_write,
	.writev = rma_writev,
	.writemsg = rma_writemsg,
	.inject = rma_inject,
	.writedata = rma_writedata,
	.injectdata = rma_injectdata,
};
