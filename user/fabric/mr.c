// SPDX-License-Identifier: GPL-2.0 OR BSD-2-Clause
/* Memory regions. Only one that peers may access is anything in the device. */

#include "fabric.h"

#define REMOTE_ACCESS (FI_REMOTE_READ | FI_REMOTE_WRITE)
#define MAX_ALIAS (UINT32_MAX - SKIFF_FIRST_ALIAS)

struct mr {
	struct fid_mr fid;
	struct domain *domain; /* fixed, as is the next */
	struct ibv_mr *device; /* NULL if it is only for local access */
	struct cntr *cntr;
};

/* Turns the key of a peer's MR into the rkey that names it. */
int rkey_of(const struct domain *domain, uint64_t key, uint32_t *rkey)
{
	bool is_alias = !(domain->mr_mode & FI_MR_PROV_KEY);

	if (key > (is_alias ? MAX_ALIAS : UINT32_MAX))
		return refuse(EP_DATA, FI_EINVAL, "the key %#llx is longer than mr_key_size",
			      (unsigned long long)key);
	*rkey = is_alias ? SKIFF_FIRST_ALIAS + key : key;
	return 0;
}

static int close_mr(struct fid *fid)
{
	struct mr *mr = (struct mr *)fid;

	if (mr->device)
		ibv_dereg_mr(mr->device);
	domain_lock(mr->domain);
	if (mr->cntr)
		mr->cntr->users--;
	mr->domain->users--;
	domain_unlock(mr->domain);
	free(mr);
	return 0;
}

static int bind_cntr(struct mr *mr, struct cntr *cntr, uint64_t flags)
{
	uint32_t kinds = (flags & FI_REMOTE_READ ? SKIFFDV_COUNT_REMOTE_READ : 0) |
			 (flags & FI_REMOTE_WRITE ?
				  SKIFFDV_COUNT_REMOTE_WRITE | SKIFFDV_COUNT_REMOTE_ATOMIC :
				  0);
	int err;

	if (!flags || (flags & ~REMOTE_ACCESS))
		return refuse(MR, FI_EBADFLAGS,
			      "an MR's counter counts FI_REMOTE_WRITE or FI_REMOTE_READ");
	if (cntr->domain != mr->domain)
		return -FI_EDOMAIN;
	if (!mr->device || mr->cntr)
		return refuse(MR, FI_EINVAL,
			      "the MR has no remote access, or has a counter already");
	err = call_device(mr->domain, REGIONS, MR_ATTACH_CNTR, attr_cntr(cntr),
			  attr_queue(mr->device), attr_request(kinds));
	if (err)
		return err;
	mr->cntr = cntr;
	cntr->users++;
	return 0;
}

/* Every endpoint of the domain serves an MR, so binding one changes nothing. */
static int bind_mr(struct fid *fid, struct fid *bound, uint64_t flags)
{
	struct mr *mr = (struct mr *)fid;

	if (bound->fclass == FI_CLASS_EP)
		return to_handle(bound)->ep->domain == mr->domain ? 0 : -FI_EDOMAIN;
	if (bound->fclass != FI_CLASS_CNTR)
		return -FI_EINVAL;
	domain_lock(mr->domain);
	return unlock_with(mr->domain, bind_cntr(mr, to_cntr(bound), flags));
}

/* An MR is enabled from the start, and one that is not pinned follows its mappings by itself. */
static int control_mr(struct fid *fid, int command, void *argument)
{
	return command == FI_ENABLE ? 0 : -FI_ENOSYS;
}

static struct fi_ops fid_ops = {
	.size = sizeof(fid_ops),
	.close = close_mr,
	.bind = bind_mr,
	.control = control_mr,
	.ops_open = UNSUPPORTED,
};

/*
 * Pinned pages never make a peer wait, but only FI_MR_ALLOCATED promises that they stay mapped. The
 * limit on locked memory is often a few MiB, which must not stop MPI from making a window.
 */
static struct ibv_mr *register_remote(struct domain *domain, void *addr, size_t length,
				      uint64_t access)
{
	unsigned int rights = domain->mr_mode & FI_MR_VIRT_ADDR ? 0 : IBV_ACCESS_ZERO_BASED;
	struct ibv_mr *mr;

	if (access & FI_REMOTE_READ)
		rights |= IBV_ACCESS_REMOTE_READ;
	if (access & FI_REMOTE_WRITE)
		rights |= IBV_ACCESS_LOCAL_WRITE | IBV_ACCESS_REMOTE_WRITE |
			  IBV_ACCESS_REMOTE_ATOMIC;
	if ((domain->mr_mode & FI_MR_ALLOCATED) && length != SIZE_MAX) {
		mr = ibv_reg_mr(domain->pd, addr, length, rights);
		if (mr || errno == EDQUOT)
			return mr;
	}
	return ibv_reg_mr(domain->pd, addr, length, rights | IBV_ACCESS_ON_DEMAND);
}

static int expose(struct mr *mr, const struct iovec *iov, uint64_t access, uint64_t key)
{
	bool is_alias = !(mr->domain->mr_mode & FI_MR_PROV_KEY);
	uint32_t alias = key;
	int err;

	if (is_alias && key > MAX_ALIAS)
		return refuse(MR, FI_EKEYREJECTED, "a key can have at most %d bytes",
			      ALIAS_KEY_BYTES);
	mr->device = register_remote(mr->domain, iov->iov_base, iov->iov_len, access);
	if (!mr->device)
		return -errno;
	if (!is_alias) {
		mr->fid.key = mr->device->rkey;
		return 0;
	}
	err = call_device(mr->domain, REGIONS, MR_ALIAS, attr_queue(mr->device),
			  attr_request(alias));
	if (err)
		ibv_dereg_mr(mr->device);
	return err == -EEXIST ? refuse(MR, FI_ENOKEY, "the key %#x is in use", alias) : err;
}

static int register_vector(struct fid *domain, const struct iovec *iov, size_t count,
			   uint64_t access, uint64_t offset, uint64_t key, uint64_t flags,
			   struct fid_mr **fid, void *context)
{
	struct mr *mr;
	int err;

	if (flags & ~FI_RMA_EVENT)
		return -FI_EBADFLAGS;
	if (count > 1 || offset)
		return refuse(MR, FI_EINVAL, "an MR has one buffer, and no offset");
	mr = calloc(1, sizeof(*mr));
	if (!mr)
		return -FI_ENOMEM;
	mr->fid = (struct fid_mr){ { FI_CLASS_MR, context, &fid_ops }, mr, key };
	mr->domain = (struct domain *)domain;
	err = access & REMOTE_ACCESS ? expose(mr, count ? iov : &(struct iovec){}, access, key) : 0;
	if (err) {
		free(mr);
		return err;
	}
	domain_hold(mr->domain, 1);
	*fid = &mr->fid;
	return 0;
}

static int register_buffer(struct fid *domain, const void *addr, size_t length, uint64_t access,
			   uint64_t offset, uint64_t key, uint64_t flags, struct fid_mr **fid,
			   void *context)
{
	return register_vector(domain, &(struct iovec){ (void *)addr, length }, 1, access, offset,
			       key, flags, fid, context);
}

/* Without FI_HMEM, libfabric says to ignore the attributes that describe other memory. */
static int register_by_attr(struct fid *domain, const struct fi_mr_attr *attr, uint64_t flags,
			    struct fid_mr **fid)
{
	return register_vector(domain, attr->mr_iov, attr->iov_count, attr->access, attr->offset,
			       attr->requested_key, flags, fid, attr->context);
}

struct fi_ops_mr mr_ops = {
	.size = sizeof(mr_ops),
	.reg = register_buffer,
	.regv = register_vector,
	.regattr = register_by_attr,
};
