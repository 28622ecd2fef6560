// SPDX-License-Identifier: GPL-2.0 OR BSD-2-Clause
/* fi_getinfo(): offers each of the host's addresses that is a skiff device's, IPv4 first. */

#include <ifaddrs.h>
#include <unistd.h>

#include "fabric.h"

#define NEEDED_FEATURES                                                             \
	(SKIFF_FEATURE_TOOLKIT | SKIFF_FEATURE_TAG_RINGS | SKIFF_FEATURE_COUNTING | \
	 SKIFF_FEATURE_ALIASES)

/* What one call asks for. A name that was not given has no family. */
struct query {
	uint32_t version;
	const struct fi_info *hints;
	union name source;
	union name destination;
	struct rdma_event_channel *channel;
	struct fi_info **tail;
};

bool is_usable(struct ibv_context *context)
{
	struct ibv_device_attr_ex attr;

	if (!skiffdv_is_supported(context->device))
		return false;
	if ((skiff_features_of(context) & NEEDED_FEATURES) == NEEDED_FEATURES &&
	    !ibv_query_device_ex(context, NULL, &attr) &&
	    (attr.odp_caps.general_caps & IBV_ODP_SUPPORT_IMPLICIT))
		return true;
	log_warning(CORE, "the module of %s is too old, or lacks an extension",
		    context->device->name);
	return false;
}

uint32_t job_key_of(struct ibv_context *context)
{
	struct skiffdv_job job;

	if (skiffdv_query_job(context, &job, sizeof(job)) || (job.flags & SKIFFDV_JOB_NOT_ISOLATED))
		return 0;
	return job.key;
}

static void *copy_of(const void *data, size_t length)
{
	void *copy = malloc(length);

	return copy ? memcpy(copy, data, length) : NULL;
}

/* An endpoint takes one of the device's CQs. Its QPs are made as it meets peers. */
static bool describe_job(struct fi_domain_attr *attr, struct ibv_context *context)
{
	uint32_t key = job_key_of(context);
	struct skiffdv_job job;

	if (skiffdv_query_job(context, &job, sizeof(job)))
		return true;
	attr->ep_cnt = MIN(attr->ep_cnt, MIN(job.cqs.limit, job.qps.limit));
	attr->tx_ctx_cnt = attr->ep_cnt;
	attr->rx_ctx_cnt = attr->ep_cnt;
	attr->mr_cnt = MIN(attr->mr_cnt, job.mrs.limit);
	attr->cntr_cnt = MIN(attr->cntr_cnt, job.objects.limit);
	if (!key)
		return true;
	attr->auth_key = copy_of(&key, sizeof(key));
	attr->auth_key_size = sizeof(key);
	return attr->auth_key;
}

/* Returns false if there is no memory. */
static bool describe(struct fi_info *info, const struct query *query, const union name *source,
		     struct ibv_context *context)
{
	describe_provider(info);
	info->addr_format = source->any.sa_family == AF_INET ? FI_SOCKADDR_IN : FI_SOCKADDR_IN6;
	info->src_addrlen = name_length(source);
	info->src_addr = copy_of(source, info->src_addrlen);
	if (query->destination.any.sa_family) {
		info->dest_addrlen = name_length(&query->destination);
		info->dest_addr = copy_of(&query->destination, info->dest_addrlen);
	}
	info->fabric_attr->name = strdup(provider.name);
	info->domain_attr->name = strdup(context->device->name);
	return info->src_addr && (info->dest_addr || !info->dest_addrlen) &&
	       info->fabric_attr->name && info->domain_attr->name &&
	       describe_job(info->domain_attr, context);
}

/* The library allocates each info, because its structs may have grown since this was built. */
static int offer(struct query *query, const union name *source, struct ibv_context *context)
{
	struct fi_info *info = fi_allocinfo();

	if (!info || !describe(info, query, source, context)) {
		fi_freeinfo(info);
		return -FI_ENOMEM;
	}
	if (fit_to_hints(info, query->hints, query->version)) {
		*query->tail = info;
		query->tail = &info->next;
	} else {
		fi_freeinfo(info);
	}
	return 0;
}

static bool is_wildcard(const union name *name)
{
	return name->any.sa_family == AF_INET6 ? IN6_IS_ADDR_UNSPECIFIED(&name->ipv6.sin6_addr) :
						 !name->ipv4.sin_addr.s_addr;
}

/* A link-local address means nothing to a peer, as a name has no room for its scope. */
static bool is_reachable(const union name *name)
{
	if (name->any.sa_family == AF_INET)
		return ntohl(name->ipv4.sin_addr.s_addr) >> 24 != IN_LOOPBACKNET;
	return !IN6_IS_ADDR_LINKLOCAL(&name->ipv6.sin6_addr) &&
	       !IN6_IS_ADDR_LOOPBACK(&name->ipv6.sin6_addr);
}

/* rdma_cm knows which device an address belongs to, also through VLANs and bonds. */
static int try_address(struct query *query, const struct ifaddrs *entry, int family)
{
	const char *wanted = wanted_interface();
	struct rdma_cm_id *id;
	union name any_port, name;
	int err = 0;

	if (!name_read(&any_port, entry->ifa_addr, sizeof(name)) ||
	    any_port.any.sa_family != family || !is_reachable(&any_port))
		return 0;
	name = any_port;
	name.ipv4.sin_port = query->source.ipv4.sin_port;
	if (!is_wildcard(&query->source) && name_compare(&name, &query->source))
		return 0;
	if (rdma_create_id(query->channel, &id, NULL, RDMA_PS_TCP))
		return -errno;
	if (!rdma_bind_addr(id, &any_port.any) && id->verbs && is_usable(id->verbs) &&
	    (!wanted || !strcmp(wanted, entry->ifa_name) ||
	     !strcmp(wanted, id->verbs->device->name)))
		err = offer(query, &name, id->verbs);
	rdma_destroy_id(id);
	return err;
}

static int try_addresses(struct query *query, int only_family)
{
	static const int families[] = { AF_INET, AF_INET6 };
	struct ifaddrs *all;
	int err = 0;

	if (getifaddrs(&all))
		return -errno;
	for (size_t i = 0; i < ARRAY_SIZE(families); i++) {
		if (only_family && only_family != families[i])
			continue;
		for (const struct ifaddrs *entry = all; entry && !err; entry = entry->ifa_next)
			err = try_address(query, entry, families[i]);
	}
	freeifaddrs(all);
	return err;
}

/* Connecting a datagram socket sends nothing, and picks the source that the routes give. */
static int choose_source(struct query *query)
{
	int fd = socket(query->destination.any.sa_family, SOCK_DGRAM | SOCK_CLOEXEC, 0);
	in_port_t port = query->source.ipv4.sin_port;
	socklen_t length = sizeof(union name);
	union name source;
	bool routed;

	if (fd < 0)
		return -errno;
	routed = !connect(fd, &query->destination.any, name_length(&query->destination)) &&
		 !getsockname(fd, &source.any, &length);
	close(fd);
	if (!routed) {
		log_info(CORE, "there is no route to the destination");
		return -FI_ENODATA;
	}
	name_read(&query->source, &source, length);
	query->source.ipv4.sin_port = port;
	return 0;
}

static int read_names(struct query *query, const char *node, const char *service, uint64_t flags,
		      int family)
{
	const struct fi_info *hints = query->hints;
	int err = 0;

	if (hints &&
	    ((hints->src_addr && !name_read(&query->source, hints->src_addr, hints->src_addrlen)) ||
	     (hints->dest_addr &&
	      !name_read(&query->destination, hints->dest_addr, hints->dest_addrlen)))) {
		log_info(CORE, "an address in the hints is not one of IPv4 or IPv6");
		return -FI_ENODATA;
	}
	if (node || service)
		err = name_resolve(flags & FI_SOURCE ? &query->source : &query->destination, node,
				   service, family);
	if (!err && is_wildcard(&query->source) && !is_wildcard(&query->destination))
		err = choose_source(query);
	return err;
}

int get_info(uint32_t version, const char *node, const char *service, uint64_t flags,
	     const struct fi_info *hints, struct fi_info **result)
{
	struct query query = { .version = version, .hints = hints, .tail = result };
	uint32_t format = hints ? hints->addr_format : FI_FORMAT_UNSPEC;
	int family = format == FI_SOCKADDR_IN  ? AF_INET :
		     format == FI_SOCKADDR_IN6 ? AF_INET6 :
						 AF_UNSPEC;
	int err = read_names(&query, node, service, flags, family);

	*result = NULL;
	if (err)
		return err;
	query.channel = rdma_create_event_channel();
	if (!query.channel) {
		log_info(CORE, "rdma_cm cannot be opened: %m; skiffctl doctor says why");
		return -FI_ENODATA;
	}
	err = try_addresses(&query, family);
	rdma_destroy_event_channel(query.channel);
	if (err) {
		fi_freeinfo(*result);
		*result = NULL;
		return err;
	}
	if (!*result)
		log_info(CORE, "no address of a skiff device fits%s",
			 wanted_interface() ? ", with FI_SKIFF_IFACE as it is" : "");
	return *result ? 0 : -FI_ENODATA;
}
