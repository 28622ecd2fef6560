// SPDX-License-Identifier: GPL-2.0 OR BSD-2-Clause
/* The calls of fi_msg(3) and fi_tagged(3). Each describes its transfer, and starts it. */

#include "fabric.h"

/* The arguments after @flags are fields of a struct transfer. */
#define start(function, fid, kind, flags, ...) \
	locked(fid, function(&(struct transfer){ to_handle(fid)->ep, kind, flags, __VA_ARGS__ }))

static __flatten ssize_t msg_recvv(struct fid_ep *fid, const struct iovec *iov, void **desc,
				   size_t count, fi_addr_t addr, void *context)
{
	return start(start_receive, fid, FI_MSG | FI_RECV, rx_flags(fid), iov, count, addr,
		     .context = context);
}

static __flatten ssize_t msg_recv(struct fid_ep *fid, void *buffer, size_t length, void *desc,
				  fi_addr_t addr, void *context)
{
	return msg_recvv(fid, one_buffer(buffer, length), NULL, 1, addr, context);
}

static __flatten ssize_t msg_recvmsg(struct fid_ep *fid, const struct fi_msg *msg, uint64_t flags)
{
	return start(start_receive, fid, FI_MSG | FI_RECV, flags, transfer_of_msg(msg));
}

static __flatten ssize_t msg_sendv(struct fid_ep *fid, const struct iovec *iov, void **desc,
				   size_t count, fi_addr_t addr, void *context)
{
	return start(start_send, fid, FI_MSG | FI_SEND, tx_flags(fid), iov, count, addr,
		     .context = context);
}

static __flatten ssize_t msg_send(struct fid_ep *fid, const void *buffer, size_t length, void *desc,
				  fi_addr_t addr, void *context)
{
	return msg_sendv(fid, one_buffer(buffer, length), NULL, 1, addr, context);
}

static __flatten ssize_t msg_sendmsg(struct fid_ep *fid, const struct fi_msg *msg, uint64_t flags)
{
	return start(start_send, fid, FI_MSG | FI_SEND, flags & ~NO_CONTEXT, transfer_of_msg(msg));
}

static __flatten ssize_t msg_senddata(struct fid_ep *fid, const void *buffer, size_t length,
				      void *desc, uint64_t data, fi_addr_t addr, void *context)
{
	return start(start_send, fid, FI_MSG | FI_SEND, tx_flags(fid) | FI_REMOTE_CQ_DATA,
		     one_buffer(buffer, length), 1, addr, context, .data = data);
}

static __flatten ssize_t msg_inject(struct fid_ep *fid, const void *buffer, size_t length,
				    fi_addr_t addr)
{
	return start(start_send, fid, FI_MSG | FI_SEND, INJECT, one_buffer(buffer, length), 1,
		     .addr = addr);
}

static __flatten ssize_t msg_injectdata(struct fid_ep *fid, const void *buffer, size_t length,
					uint64_t data, fi_addr_t addr)
{
	return start(start_send, fid, FI_MSG | FI_SEND, INJECT | FI_REMOTE_CQ_DATA,
		     one_buffer(buffer, length), 1, addr, .data = data);
}

struct fi_ops_msg msg_ops = {
	.size = sizeof(msg_ops),
	.recv = msg_recv,
	.recvv = msg_recvv,
	.recvmsg = msg_recvmsg,
	.send = msg_send,
	.sendv = msg_sendv,
	.sendmsg = msg_sendmsg,
	.inject = msg_inject,
	.senddata = msg_senddata,
	.injectdata = msg_injectdata,
};

/* An endpoint's FI_MULTI_RECV is only for the receives that have no tag. */
static __flatten ssize_t tagged_recvv(struct fid_ep *fid, const struct iovec *iov, void **desc,
				      size_t count, fi_addr_t addr, uint64_t tag, uint64_t ignore,
				      void *context)
{
	return start(start_receive, fid, FI_TAGGED | FI_RECV, rx_flags(fid) & ~FI_MULTI_RECV, iov,
		     count, addr, context, .tag = tag, .ignore = ignore);
}

static __flatten ssize_t tagged_recv(struct fid_ep *fid, void *buffer, size_t length, void *desc,
				     fi_addr_t addr, uint64_t tag, uint64_t ignore, void *context)
{
	return tagged_recvv(fid, one_buffer(buffer, length), NULL, 1, addr, tag, ignore, context);
}

/* Open MPI passes FI_REMOTE_CQ_DATA, to say that it expects some. */
static __flatten ssize_t tagged_recvmsg(struct fid_ep *fid, const struct fi_msg_tagged *msg,
					uint64_t flags)
{
	return start(start_receive, fid, FI_TAGGED | FI_RECV, flags & ~FI_REMOTE_CQ_DATA,
		     transfer_of_msg(msg), .tag = msg->tag, .ignore = msg->ignore);
}

static __flatten ssize_t tagged_sendv(struct fid_ep *fid, const struct iovec *iov, void **desc,
				      size_t count, fi_addr_t addr, uint64_t tag, void *context)
{
	return start(start_send, fid, FI_TAGGED | FI_SEND, tx_flags(fid), iov, count, addr, context,
		     .tag = tag);
}

static __flatten ssize_t tagged_send(struct fid_ep *fid, const void *buffer, size_t length,
				     void *desc, fi_addr_t addr, uint64_t tag, void *context)
{
	return tagged_sendv(fid, one_buffer(buffer, length), NULL, 1, addr, tag, context);
}

static __flatten ssize_t tagged_sendmsg(struct fid_ep *fid, const struct fi_msg_tagged *msg,
					uint64_t flags)
{
	return start(start_send, fid, FI_TAGGED | FI_SEND, flags & ~NO_CONTEXT,
		     transfer_of_msg(msg), .tag = msg->tag);
}

static __flatten ssize_t tagged_senddata(struct fid_ep *fid, const void *buffer, size_t length,
					 void *desc, uint64_t data, fi_addr_t addr, uint64_t tag,
					 void *context)
{
	return start(start_send, fid, FI_TAGGED | FI_SEND, tx_flags(fid) | FI_REMOTE_CQ_DATA,
		     one_buffer(buffer, length), 1, addr, context, data, .tag = tag);
}

static __flatten ssize_t tagged_inject(struct fid_ep *fid, const void *buffer, size_t length,
				       fi_addr_t addr, uint64_t tag)
{
	return start(start_send, fid, FI_TAGGED | FI_SEND, INJECT, one_buffer(buffer, length), 1,
		     addr, .tag = tag);
}

static __flatten ssize_t tagged_injectdata(struct fid_ep *fid, const void *buffer, size_t length,
					   uint64_t data, fi_addr_t addr, uint64_t tag)
{
	return start(start_send, fid, FI_TAGGED | FI_SEND, INJECT | FI_REMOTE_CQ_DATA,
		     one_buffer(buffer, length), 1, addr, .data = data, .tag = tag);
}

struct fi_ops_tagged tagged_ops = {
	.size = sizeof(tagged_ops),
	.recv = tagged_recv,
	.recvv = tagged_recvv,
	.recvmsg = tagged_recvmsg,
	.send = tagged_send,
	.sendv = tagged_sendv,
	.sendmsg = tagged_sendmsg,
	.inject = tagged_inject,
	.senddata = tagged_senddata,
	.injectdata = tagged_injectdata,
};
