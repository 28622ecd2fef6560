// SPDX-License-Identifier: GPL-2.0 OR BSD-2-Clause
/* Endpoints: opening, binding, enabling, options and closing. */

#include "fabric.h"

#define BACKLOG 4096
#define DEFAULT_MIN_MULTI_RECV 64

static int bind_av(struct ep *ep, struct av *av, uint64_t flags)
{
	if (av->domain != ep->domain)
		return -FI_EDOMAIN;
	if (ep->av)
		return refuse(EP_CTRL, FI_EINVAL, "the endpoint has an AV already");
	ep->av = av;
	av->users++;
	return 0;
}

static int bind_cq(struct ep *ep, struct cq *cq, uint64_t flags)
{
	uint64_t always = flags & FI_SELECTIVE_COMPLETION ? 0 : FI_COMPLETION;

	if (!(flags & (FI_TRANSMIT | FI_RECV)) ||
	    (flags & ~(FI_TRANSMIT | FI_RECV | FI_SELECTIVE_COMPLETION)))
		return refuse(EP_CTRL, FI_EBADFLAGS,
			      "a CQ is bound for FI_TRANSMIT, FI_RECV or both");
	if (cq->domain != ep->domain)
		return -FI_EDOMAIN;
	if (((flags & FI_TRANSMIT) && ep->tx_cq) || ((flags & FI_RECV) && ep->rx_cq))
		return refuse(EP_CTRL, FI_EINVAL,
			      "the endpoint has a CQ for that direction already");
	if (flags & FI_TRANSMIT) {
		ep->tx_cq = cq;
		ep->tx_always = always;
		cq->users++;
	}
	if (flags & FI_RECV) {
		ep->rx_cq = cq;
		ep->rx_always = always;
		cq->users++;
	}
	return 0;
}

static int bind_cntr(struct ep *ep, struct cntr *cntr, uint64_t flags)
{
	static const uint64_t directions[] = {
		[SENDS] = FI_SEND,
		[RECEIVES] = FI_RECV,
		[READS] = FI_READ,
		[WRITES] = FI_WRITE,
		[REMOTE_READS] = FI_REMOTE_READ,
		[REMOTE_WRITES] = FI_REMOTE_WRITE,
	};
	uint64_t unknown = flags;

	if (cntr->domain != ep->domain)
		return -FI_EDOMAIN;
	for (int i = 0; i < DIRECTIONS; i++) {
		if ((flags & directions[i]) && ep->cntrs[i])
			return refuse(EP_CTRL, FI_EINVAL,
				      "the endpoint has a counter for that direction already");
		unknown &= ~directions[i];
	}
	if (unknown)
		return refuse(EP_CTRL, FI_EBADFLAGS,
			      "a counter is bound only for directions, such as FI_SEND");
	/* Programs bind for every direction, also for those in which no peer can reach them. */
	if ((flags & ep->caps & (FI_REMOTE_READ | FI_REMOTE_WRITE)) && !(ep->caps & FI_RMA_EVENT))
		return refuse(EP_CTRL, FI_EBADFLAGS,
			      "counting a peer's accesses needs FI_RMA_EVENT");
	for (int i = 0; i < DIRECTIONS; i++) {
		if (!(flags & directions[i]))
			continue;
		ep->cntrs[i] = cntr;
		cntr->users++;
	}
	return 0;
}

/* A reliable datagram endpoint has no events for an EQ. */
static int bind_object(struct ep *ep, struct fid *bound, uint64_t flags)
{
	if (ep->allowed)
		return refuse(EP_CTRL, FI_EOPBADSTATE, "the endpoint is enabled already");
	switch (bound->fclass) {
	case FI_CLASS_AV:
		return bind_av(ep, (struct av *)bound, flags);
	case FI_CLASS_CQ:
		return bind_cq(ep, (struct cq *)bound, flags);
	case FI_CLASS_CNTR:
		return bind_cntr(ep, to_cntr(bound), flags);
	default:
		return bound->fclass == FI_CLASS_EQ ? 0 : -FI_EINVAL;
	}
}

static int bind_ep(struct fid *fid, struct fid *bound, uint64_t flags)
{
	return locked(fid, bind_object(to_handle(fid)->ep, bound, flags));
}

/* Programs leave out the CQ of a direction that they have and never use. */
static bool lacks_completions(const struct ep *ep)
{
	for (int i = 0; i < DIRECTIONS; i++)
		if (ep->cntrs[i])
			return false;
	return !ep->tx_cq && !ep->rx_cq && (ep->caps & (FI_SEND | FI_RECV | FI_READ | FI_WRITE));
}

static int enable(struct ep *ep)
{
	int err;

	if (ep->allowed)
		return 0;
	if (!ep->av)
		return refuse(EP_CTRL, FI_ENOAV, "the endpoint has no AV");
	if (lacks_completions(ep))
		return refuse(EP_CTRL, FI_ENOCQ, "the endpoint has neither a CQ nor a counter");
	err = ep_make_queues(ep) ?: rdma_listen(ep->listener, BACKLOG) ? -errno : 0;
	if (err) {
		ep_destroy_queues(ep);
		return err;
	}
	ep->allowed = ep->caps;
	LIST_INSERT_HEAD(&ep->domain->eps, ep, in_domain);
	return 0;
}

/* Returns the default flags of the one direction that @flags names, or NULL. */
static uint64_t *defaults_of(struct ep_handle *handle, uint64_t flags)
{
	switch (flags & (FI_TRANSMIT | FI_RECV)) {
	case FI_TRANSMIT:
		return flags & ~(FI_TRANSMIT | TX_OP_FLAGS) ? NULL : &handle->tx_flags;
	case FI_RECV:
		return flags & ~(FI_RECV | RX_OP_FLAGS) ? NULL : &handle->rx_flags;
	default:
		return NULL;
	}
}

static int set_defaults(struct ep_handle *handle, uint64_t flags)
{
	uint64_t *defaults = defaults_of(handle, flags);

	if (!defaults)
		return refuse(EP_CTRL, FI_EINVAL,
			      "default flags name one direction, and only what it can have");
	*defaults = flags & ~(FI_TRANSMIT | FI_RECV);
	return 0;
}

static int get_defaults(struct ep_handle *handle, uint64_t *flags)
{
	uint64_t *defaults = defaults_of(handle, *flags & (FI_TRANSMIT | FI_RECV));

	if (defaults)
		*flags = *defaults;
	return defaults ? 0 : -FI_EINVAL;
}

static int make_alias(struct ep_handle *handle, const struct fi_alias *wanted)
{
	struct ep_handle *alias = malloc(sizeof(*alias));
	int err = alias ? 0 : -FI_ENOMEM;

	if (alias) {
		*alias = *handle;
		err = set_defaults(alias, wanted->flags);
	}
	if (err) {
		free(alias);
		return err;
	}
	alias->ep->aliases++;
	*wanted->fid = &alias->fid.fid;
	return 0;
}

static int control_ep(struct fid *fid, int command, void *argument)
{
	struct ep_handle *handle = to_handle(fid);

	switch (command) {
	case FI_ENABLE:
		return locked(fid, enable(handle->ep));
	case FI_GETOPSFLAG:
		return locked(fid, get_defaults(handle, argument));
	case FI_SETOPSFLAG:
		return locked(fid, set_defaults(handle, *(uint64_t *)argument));
	case FI_ALIAS:
		return locked(fid, make_alias(handle, argument));
	default:
		return -FI_ENOSYS;
	}
}

/* What is still outstanding is dropped, with no completions. */
static void disable(struct ep *ep)
{
	triggers_discard(ep);
	ep_linger(ep);
	LIST_REMOVE(ep, in_domain);
	while (!LIST_EMPTY(&ep->conns))
		conn_destroy(LIST_FIRST(&ep->conns));
	ep_destroy_queues(ep);
	receives_discard(ep);
	unexpected_discard(ep);
	for (size_t i = 0; i < ep->peer_room; i++)
		free(ep->peers[i]);
	free(ep->peers);
}

static void unbind_cq(struct cq **cq)
{
	if (*cq)
		(*cq)->users--;
	*cq = NULL;
}

static int close_handle(struct ep_handle *handle)
{
	struct ep *ep = handle->ep;

	if (handle != &ep->handle) {
		ep->aliases--;
		free(handle);
		return 0;
	}
	if (ep->aliases)
		return -FI_EBUSY;
	rdma_destroy_id(ep->listener);
	unbind_cq(&ep->tx_cq);
	unbind_cq(&ep->rx_cq);
	if (ep->allowed)
		disable(ep);
	for (int i = 0; i < DIRECTIONS; i++)
		if (ep->cntrs[i])
			ep->cntrs[i]->users--;
	if (ep->av)
		ep->av->users--;
	ep->domain->users--;
	free(ep);
	return 0;
}

static int close_ep(struct fid *fid)
{
	return locked(fid, close_handle(to_handle(fid)));
}

/* A send that has started cannot be called back. Finding nothing to cancel is no error. */
static ssize_t cancel_op(struct ep *ep, void *context)
{
	if (ep->allowed && !trigger_cancel(ep, context))
		receive_cancel(ep, context);
	return 0;
}

static ssize_t cancel(struct fid *fid, void *context)
{
	return locked(fid, cancel_op(to_handle(fid)->ep, context));
}

static int get_option(struct fid *fid, int level, int name, void *value, size_t *length)
{
	size_t room = *length;

	if (level != FI_OPT_ENDPOINT || name != FI_OPT_MIN_MULTI_RECV)
		return -FI_ENOPROTOOPT;
	*length = sizeof(size_t);
	if (room < *length)
		return -FI_ETOOSMALL;
	return locked(fid, (memcpy(value, &to_handle(fid)->ep->min_multi_recv, *length), 0));
}

static int set_option(struct fid *fid, int level, int name, const void *value, size_t length)
{
	if (level != FI_OPT_ENDPOINT || name != FI_OPT_MIN_MULTI_RECV)
		return -FI_ENOPROTOOPT;
	if (length != sizeof(size_t))
		return -FI_EINVAL;
	return locked(fid, (memcpy(&to_handle(fid)->ep->min_multi_recv, value, length), 0));
}

static int get_name(struct fid *fid, void *name, size_t *length)
{
	return locked(fid, name_copy_out(&to_handle(fid)->ep->name, name, length));
}

static int rename_ep(struct ep *ep, const void *address, size_t length)
{
	union name name;

	if (ep->allowed)
		return -FI_EOPBADSTATE;
	if (!name_read(&name, address, length) ||
	    name.any.sa_family != ep->domain->name.any.sa_family)
		return refuse(EP_CTRL, FI_EINVAL, "the address is not of the domain's family");
	return name_compare(&name, &ep->name) ? cm_bind(ep, &name) : 0;
}

static int set_name(struct fid *fid, void *name, size_t length)
{
	return locked(fid, rename_ep(to_handle(fid)->ep, name, length));
}

static struct fi_ops fid_ops = {
	.size = sizeof(fid_ops),
	.close = close_ep,
	.bind = bind_ep,
	.control = control_ep,
	.ops_open = UNSUPPORTED,
};

static struct fi_ops_ep ep_ops = {
	.size = sizeof(ep_ops),
	.cancel = cancel,
	.getopt = get_option,
	.setopt = set_option,
	.tx_ctx = UNSUPPORTED,
	.rx_ctx = UNSUPPORTED,
	.rx_size_left = UNSUPPORTED,
	.tx_size_left = UNSUPPORTED,
};

static struct fi_ops_cm cm_ops = {
	.size = sizeof(cm_ops),
	.setname = set_name,
	.getname = get_name,
	.getpeer = UNSUPPORTED,
	.connect = UNSUPPORTED,
	.listen = UNSUPPORTED,
	.accept = UNSUPPORTED,
	.reject = UNSUPPORTED,
	.shutdown = UNSUPPORTED,
	.join = UNSUPPORTED,
};

static void init(struct ep *ep, const struct fi_info *info, void *context)
{
	ep->handle.fid = (struct fid_ep){ { FI_CLASS_EP, context, &fid_ops },
					  &ep_ops,
					  &cm_ops,
					  &msg_ops,
					  &rma_ops,
					  &tagged_ops,
					  &atomic_ops,
					  NULL };
	ep->handle.ep = ep;
	ep->handle.tx_flags = info->tx_attr ? info->tx_attr->op_flags & TX_OP_FLAGS : 0;
	ep->handle.rx_flags = info->rx_attr ? info->rx_attr->op_flags & RX_OP_FLAGS : 0;
	ep->caps = complete_caps(info->caps);
	ep->min_multi_recv = DEFAULT_MIN_MULTI_RECV;
	ep->buffered_limit = (info->rx_attr ? info->rx_attr->total_buffered_recv : 0) ?:
				     DEFAULT_BUFFERED_BYTES;
	for (int i = 0; i < SKIFF_TAG_SPACES; i++) {
		TAILQ_INIT(&ep->spaces[i].posted);
		TAILQ_INIT(&ep->spaces[i].unexpected);
	}
	TAILQ_INIT(&ep->fetching);
	TAILQ_INIT(&ep->held);
	TAILQ_INIT(&ep->claimed);
}

int ep_open(struct fid_domain *domain, struct fi_info *info, struct fid_ep **fid, void *context)
{
	struct ep *ep;
	int err;

	if (!info || (info->ep_attr && info->ep_attr->type != FI_EP_RDM))
		return refuse(EP_CTRL, FI_EINVAL, "an endpoint can only be of the type FI_EP_RDM");
	ep = calloc(1, sizeof(*ep));
	if (!ep)
		return -FI_ENOMEM;
	ep->domain = (struct domain *)domain;
	init(ep, info, context);
	domain_lock(ep->domain);
	err = info->src_addr ? rename_ep(ep, info->src_addr, info->src_addrlen) :
			       cm_bind(ep, &ep->domain->name);
	ep->domain->users += !err;
	domain_unlock(ep->domain);
	if (err) {
		free(ep);
		return err;
	}
	*fid = &ep->handle.fid;
	return 0;
}
