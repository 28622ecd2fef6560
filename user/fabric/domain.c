// SPDX-License-Identifier: GPL-2.0 OR BSD-2-Clause
/* A domain: a context of its own on one device, a PD, and the thread that serves them. */

#include <fcntl.h>
#include <sys/eventfd.h>
#include <unistd.h>

#include "fabric.h"

void domain_hold(struct domain *domain, int change)
{
	domain_lock(domain);
	domain->users += change;
	domain_unlock(domain);
}

/* It also undoes an opening that has failed at any point. */
static void free_domain(struct domain *domain)
{
	struct op *op;

	sources_drop_idle(domain);
	while ((op = SLIST_FIRST(&domain->free_ops))) {
		SLIST_REMOVE_HEAD(&domain->free_ops, in_free);
		free(op);
	}
	if (domain->channel)
		rdma_destroy_event_channel(domain->channel);
	if (domain->everything)
		ibv_dereg_mr(domain->everything);
	if (domain->pd)
		ibv_dealloc_pd(domain->pd);
	if (domain->context)
		ibv_close_device(domain->context);
	if (domain->device_fd >= 0)
		close(domain->device_fd);
	if (domain->thread_fd >= 0)
		close(domain->thread_fd);
	free(domain);
}

static int close_domain(struct fid *fid)
{
	struct domain *domain = (struct domain *)fid;

	domain_lock(domain);
	if (domain->users)
		return unlock_with(domain, -FI_EBUSY);
	domain->closing = true;
	domain_unlock(domain);
	thread_stop(domain);
	fabric_hold(domain->fabric, -1);
	free_domain(domain);
	return 0;
}

static int control_domain(struct fid *fid, int command, void *argument)
{
	struct domain *domain = (struct domain *)fid;

	domain_lock(domain);
	return unlock_with(domain, control_work(domain, command, argument));
}

/* Nothing that a domain does is asynchronous, so its EQ gets no events. */
static int bind_domain(struct fid *fid, struct fid *bound, uint64_t flags)
{
	if (bound->fclass != FI_CLASS_EQ)
		return -FI_EINVAL;
	return flags ? refuse(DOMAIN, FI_EBADFLAGS, "registration cannot be asynchronous") : 0;
}

static struct fi_ops fid_ops = {
	.size = sizeof(fid_ops),
	.close = close_domain,
	.bind = bind_domain,
	.control = control_domain,
	.ops_open = UNSUPPORTED,
};

static struct fi_ops_domain domain_ops = {
	.size = sizeof(domain_ops),
	.av_open = av_open,
	.cq_open = cq_open,
	.endpoint = ep_open,
	.scalable_ep = UNSUPPORTED,
	.cntr_open = cntr_open,
	.poll_open = UNSUPPORTED,
	.stx_ctx = UNSUPPORTED,
	.srx_ctx = UNSUPPORTED,
	.query_atomic = query_atomic,
	.query_collective = UNSUPPORTED,
};

static int open_device(struct domain *domain, const char *name)
{
	struct ibv_device **devices = ibv_get_device_list(NULL);
	int err = -FI_ENODEV;

	if (!devices)
		return -errno;
	for (struct ibv_device **device = devices; *device && name; device++) {
		if (strcmp((*device)->name, name))
			continue;
		domain->context = ibv_open_device(*device);
		err = !domain->context ? -errno : is_usable(domain->context) ? 0 : -FI_ENODEV;
	}
	ibv_free_device_list(devices);
	return err;
}

/* One MR serves every local buffer, so that none needs to be registered. */
static int register_everything(struct domain *domain)
{
	domain->pd = ibv_alloc_pd(domain->context);
	if (!domain->pd)
		return -errno;
	domain->everything = ibv_reg_mr(domain->pd, NULL, SIZE_MAX,
					IBV_ACCESS_ON_DEMAND | IBV_ACCESS_LOCAL_WRITE);
	if (!domain->everything)
		return -errno;
	domain->lkey = domain->everything->lkey;
	return 0;
}

/* The thread reads events under the lock, and so must never wait for one. */
static int open_fds(struct domain *domain)
{
	domain->channel = rdma_create_event_channel();
	if (!domain->channel || fcntl(domain->channel->fd, F_SETFL, O_NONBLOCK) ||
	    fcntl(domain->context->async_fd, F_SETFL, O_NONBLOCK))
		return -errno;
	domain->device_fd = eventfd(0, EFD_CLOEXEC | EFD_NONBLOCK);
	domain->thread_fd = eventfd(0, EFD_CLOEXEC | EFD_NONBLOCK);
	return domain->device_fd < 0 || domain->thread_fd < 0 ? -errno : 0;
}

static int check_auth_key(const struct domain *domain, const struct fi_domain_attr *attr)
{
	if (domain->fabric->fid.api_version < FI_VERSION(1, 5) || !attr->auth_key_size ||
	    (attr->auth_key && attr->auth_key_size == sizeof(domain->job_key) &&
	     !memcmp(attr->auth_key, &domain->job_key, attr->auth_key_size)))
		return 0;
	return refuse(DOMAIN, FI_EACCES, "auth_key is not the key of this process's job");
}

static int set_up(struct domain *domain, const struct fi_info *info)
{
	const struct fi_domain_attr *attr = info->domain_attr;
	int err = open_device(domain, attr->name);

	if (err)
		return err;
	domain->client = skiff_client_of(domain->context);
	domain->job_key = job_key_of(domain->context);
	domain->mr_mode = attr->mr_mode == MR_BASIC ? BASIC_MR_MODES : attr->mr_mode;
	domain->automatic = attr->data_progress == FI_PROGRESS_AUTO;
	name_read(&domain->name, info->src_addr, info->src_addrlen);
	domain->name.ipv4.sin_port = 0;
	return check_auth_key(domain, attr)	   ?:
		       register_everything(domain) ?:
		       open_fds(domain)		   ?:
						     thread_start(domain);
}

int domain_open(struct fid_fabric *fabric, struct fi_info *info, struct fid_domain **fid,
		void *context)
{
	struct domain *domain;
	int err;

	if (!info || !info->domain_attr)
		return -FI_EINVAL;
	domain = calloc(1, sizeof(*domain));
	if (!domain)
		return -FI_ENOMEM;
	domain->fid =
		(struct fid_domain){ { FI_CLASS_DOMAIN, context, &fid_ops }, &domain_ops, &mr_ops };
	domain->fabric = (struct fabric *)fabric;
	domain->device_fd = -1;
	domain->thread_fd = -1;
	pthread_mutex_init(&domain->lock, NULL);
	TAILQ_INIT(&domain->triggered);
	TAILQ_INIT(&domain->idle_sources);
	err = set_up(domain, info);
	if (err) {
		log_warning(DOMAIN, "%s cannot be opened: %s",
			    info->domain_attr->name ?: "no device", fi_strerror(-err));
		free_domain(domain);
		return err;
	}
	fabric_hold(domain->fabric, 1);
	*fid = &domain->fid;
	return 0;
}
