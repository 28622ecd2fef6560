// SPDX-License-Identifier: GPL-2.0 OR BSD-2-Clause
/* What the provider has, and how a program's hints narrow that or rule it out. */

#include <rdma/skiff_atomic.h>

#include "fabric.h"

#define MESSAGES (FI_MSG | FI_TAGGED)
#define MESSAGE_DIRECTIONS (FI_SEND | FI_RECV)
#define MEMORY (FI_RMA | FI_ATOMIC)
#define MEMORY_DIRECTIONS (FI_READ | FI_WRITE | FI_REMOTE_READ | FI_REMOTE_WRITE)
#define DOMAIN_CAPS (FI_LOCAL_COMM | FI_REMOTE_COMM)
#define TX_CAPS (MESSAGES | MEMORY | FI_SEND | FI_READ | FI_WRITE | FI_TRIGGER)
#define RX_CAPS                                                                              \
	(MESSAGES | MEMORY | FI_RECV | FI_REMOTE_READ | FI_REMOTE_WRITE | FI_DIRECTED_RECV | \
	 FI_MULTI_RECV | FI_SOURCE | FI_RMA_EVENT | FI_TRIGGER)
#define ALL_CAPS (TX_CAPS | RX_CAPS | DOMAIN_CAPS)

/*
 * A READ whose response is lost is read again, so only an atomic is ordered before a later write.
 */
#define ORDERS                                                                                \
	(FI_ORDER_SAS | FI_ORDER_SAW | FI_ORDER_RAW | FI_ORDER_WAW | FI_ORDER_RMA_RAW |       \
	 FI_ORDER_RMA_WAW | FI_ORDER_ATOMIC_RAR | FI_ORDER_ATOMIC_RAW | FI_ORDER_ATOMIC_WAR | \
	 FI_ORDER_ATOMIC_WAW)

/* No queue is allocated by its size, so these are only what is promised. */
#define DEFAULT_QUEUE_SIZE 1024
#define MAX_QUEUE_SIZE 65536
#define MAX_ENDPOINTS 1024
#define MAX_MRS (1 << 22)
#define ANY_TAG_FORMAT 0xaaaaaaaaaaaaaaaaULL

void describe_provider(struct fi_info *info)
{
	struct fi_domain_attr *domain = info->domain_attr;

	info->caps = ALL_CAPS;
	info->tx_attr->caps = TX_CAPS;
	info->tx_attr->msg_order = ORDERS;
	info->tx_attr->inject_size = INJECT_BYTES;
	info->tx_attr->size = DEFAULT_QUEUE_SIZE;
	info->tx_attr->iov_limit = IOV_LIMIT;
	info->tx_attr->rma_iov_limit = 1;

	info->rx_attr->caps = RX_CAPS;
	info->rx_attr->msg_order = ORDERS;
	info->rx_attr->total_buffered_recv = DEFAULT_BUFFERED_BYTES;
	info->rx_attr->size = DEFAULT_QUEUE_SIZE;
	info->rx_attr->iov_limit = IOV_LIMIT;

	info->ep_attr->type = FI_EP_RDM;
	info->ep_attr->protocol = PROTOCOL;
	info->ep_attr->protocol_version = PROTOCOL_VERSION;
	info->ep_attr->max_msg_size = MAX_MESSAGE_BYTES;
	info->ep_attr->max_order_raw_size = MAX_MESSAGE_BYTES;
	info->ep_attr->max_order_war_size = SKIFF_ATOMIC_MAX_BYTES;
	info->ep_attr->max_order_waw_size = MAX_MESSAGE_BYTES;
	info->ep_attr->mem_tag_format = ANY_TAG_FORMAT;
	info->ep_attr->tx_ctx_cnt = 1;
	info->ep_attr->rx_ctx_cnt = 1;

	domain->threading = FI_THREAD_SAFE;
	domain->control_progress = FI_PROGRESS_AUTO;
	domain->data_progress = FI_PROGRESS_MANUAL;
	domain->resource_mgmt = FI_RM_ENABLED;
	domain->av_type = FI_AV_TABLE;
	domain->mr_key_size = ALIAS_KEY_BYTES;
	domain->cq_data_size = sizeof(uint32_t);
	domain->cq_cnt = 2 * MAX_ENDPOINTS;
	domain->ep_cnt = MAX_ENDPOINTS;
	domain->tx_ctx_cnt = MAX_ENDPOINTS;
	domain->rx_ctx_cnt = MAX_ENDPOINTS;
	domain->max_ep_tx_ctx = 1;
	domain->max_ep_rx_ctx = 1;
	domain->cntr_cnt = SKIFF_MAX_CNTRS;
	domain->mr_iov_limit = 1;
	domain->mr_cnt = MAX_MRS;
	domain->caps = DOMAIN_CAPS;
}

/* By libfabric's rules, no kind of transfer means all, and so does a kind with no direction. */
uint64_t complete_caps(uint64_t caps)
{
	if (!(caps & (MESSAGES | MEMORY)))
		caps |= caps & ~DOMAIN_CAPS ? MESSAGES | MEMORY : ALL_CAPS;
	if ((caps & MESSAGES) && !(caps & MESSAGE_DIRECTIONS))
		caps |= MESSAGE_DIRECTIONS;
	if ((caps & MEMORY) && !(caps & MEMORY_DIRECTIONS))
		caps |= MEMORY_DIRECTIONS;
	if (caps & FI_RECV)
		caps |= FI_SOURCE | (caps & FI_MSG ? FI_MULTI_RECV : 0);
	return (caps & ALL_CAPS) | DOMAIN_CAPS;
}

static bool within(const char *field, uint64_t wanted, uint64_t offered, enum fi_type type)
{
	uint64_t lacking = wanted & ~offered;
	char words[256];

	if (lacking)
		log_info(CORE, "%s asks for what the provider lacks: %s (%#llx)", field,
			 fi_tostr_r(words, sizeof(words), &lacking, type),
			 (unsigned long long)lacking);
	return !lacking;
}

static bool at_most(const char *field, uint64_t wanted, uint64_t most)
{
	if (wanted > most)
		log_info(CORE, "%s is %llu, and can be at most %llu", field,
			 (unsigned long long)wanted, (unsigned long long)most);
	return wanted <= most;
}

static bool unless(bool fault, const char *why)
{
	if (fault)
		log_info(CORE, "%s", why);
	return !fault;
}

#define WITHIN(field, offered, type) within(#field, hints->field, offered, FI_TYPE_##type)
#define AT_MOST(field) at_most(#field, hints->field, info->field)
#define ADOPT(field) (info->field = hints->field ?: info->field)

static bool fit_tx(struct fi_info *info, const struct fi_info *hints)
{
	ADOPT(tx_attr->op_flags);
	ADOPT(tx_attr->size);
	return WITHIN(tx_attr->caps, ALL_CAPS, CAPS) &&
	       WITHIN(tx_attr->op_flags, TX_OP_FLAGS, OP_FLAGS) &&
	       WITHIN(tx_attr->msg_order, ORDERS, MSG_ORDER) &&
	       WITHIN(tx_attr->comp_order, 0, MSG_ORDER) &&
	       at_most("tx_attr->size", hints->tx_attr->size, MAX_QUEUE_SIZE) &&
	       AT_MOST(tx_attr->inject_size) && AT_MOST(tx_attr->iov_limit) &&
	       AT_MOST(tx_attr->rma_iov_limit);
}

static bool fit_rx(struct fi_info *info, const struct fi_info *hints)
{
	ADOPT(rx_attr->op_flags);
	ADOPT(rx_attr->size);
	ADOPT(rx_attr->total_buffered_recv);
	return WITHIN(rx_attr->caps, ALL_CAPS, CAPS) &&
	       WITHIN(rx_attr->op_flags, RX_OP_FLAGS, OP_FLAGS) &&
	       WITHIN(rx_attr->msg_order, ORDERS, MSG_ORDER) &&
	       WITHIN(rx_attr->comp_order, 0, MSG_ORDER) &&
	       at_most("rx_attr->size", hints->rx_attr->size, MAX_QUEUE_SIZE) &&
	       AT_MOST(rx_attr->iov_limit);
}

/* A process has its job's key whether it asks or not, and can have no other. */
static bool is_own_key(const struct fi_domain_attr *own, const void *key, size_t size)
{
	return unless(size && (size != own->auth_key_size ||
			       (key && memcmp(key, own->auth_key, size))),
		      "auth_key is not the key of this process's job");
}

static bool fit_ep(struct fi_info *info, const struct fi_info *hints, bool has_keys)
{
	const struct fi_ep_attr *ep = hints->ep_attr;

	ADOPT(ep_attr->mem_tag_format);
	return unless(ep->type && ep->type != FI_EP_RDM, "ep_attr->type can only be FI_EP_RDM") &&
	       unless(ep->protocol && ep->protocol != PROTOCOL, "ep_attr->protocol is another's") &&
	       AT_MOST(ep_attr->protocol_version) && AT_MOST(ep_attr->max_msg_size) &&
	       AT_MOST(ep_attr->max_order_raw_size) && AT_MOST(ep_attr->max_order_war_size) &&
	       AT_MOST(ep_attr->max_order_waw_size) && AT_MOST(ep_attr->tx_ctx_cnt) &&
	       AT_MOST(ep_attr->rx_ctx_cnt) &&
	       (!has_keys || is_own_key(info->domain_attr, ep->auth_key, ep->auth_key_size));
}

/* No mode is needed, but these are faster, and without FI_MR_PROV_KEY a key is short. */
static void choose_mr_mode(struct fi_domain_attr *domain, int allowed, uint64_t caps, bool has_bits)
{
	if (allowed == MR_BASIC || allowed == MR_SCALABLE)
		domain->mr_mode = allowed;
	else if (!has_bits)
		domain->mr_mode = MR_BASIC;
	else if (caps & MEMORY)
		/* A program that chooses its keys exchanges nothing, and so wants offsets too. */
		domain->mr_mode = allowed &
				  (allowed & FI_MR_PROV_KEY ? BASIC_MR_MODES : FI_MR_ALLOCATED);
	if (domain->mr_mode & (MR_BASIC | FI_MR_PROV_KEY))
		domain->mr_key_size = sizeof(uint32_t);
}

static bool fit_domain(struct fi_info *info, const struct fi_info *hints, bool is_recent)
{
	const struct fi_domain_attr *domain = hints->domain_attr;

	ADOPT(domain_attr->threading);
	ADOPT(domain_attr->control_progress);
	ADOPT(domain_attr->data_progress);
	ADOPT(domain_attr->resource_mgmt);
	ADOPT(domain_attr->av_type);
	choose_mr_mode(info->domain_attr, domain->mr_mode, hints->caps, is_recent);
	if (!unless(domain->name && strcmp(domain->name, info->domain_attr->name),
		    "domain_attr->name is another device's"))
		return false;
	return AT_MOST(domain_attr->mr_key_size) && AT_MOST(domain_attr->cq_data_size) &&
	       AT_MOST(domain_attr->cq_cnt) && AT_MOST(domain_attr->ep_cnt) &&
	       AT_MOST(domain_attr->tx_ctx_cnt) && AT_MOST(domain_attr->rx_ctx_cnt) &&
	       AT_MOST(domain_attr->max_ep_tx_ctx) && AT_MOST(domain_attr->max_ep_rx_ctx) &&
	       AT_MOST(domain_attr->max_ep_stx_ctx) && AT_MOST(domain_attr->max_ep_srx_ctx) &&
	       (!is_recent ||
		(AT_MOST(domain_attr->cntr_cnt) && AT_MOST(domain_attr->mr_iov_limit) &&
		 AT_MOST(domain_attr->mr_cnt) && WITHIN(domain_attr->caps, DOMAIN_CAPS, CAPS) &&
		 is_own_key(info->domain_attr, domain->auth_key, domain->auth_key_size)));
}

/*
 * Narrows @info, which has all that the provider offers. Returns false, and logs why, if it cannot.
 */
bool fit_to_hints(struct fi_info *info, const struct fi_info *hints, uint32_t version)
{
	/* Before 1.5 the structs were shorter, and mr_mode was no set of bits. */
	bool is_recent = version >= FI_VERSION(1, 5);

	if (!is_recent && (!hints || !hints->domain_attr))
		choose_mr_mode(info->domain_attr, 0, 0, false);
	if (!hints)
		return true;
	info->caps = complete_caps(hints->caps);
	info->tx_attr->caps &= info->caps;
	info->rx_attr->caps &= info->caps;
	if (hints->addr_format == FI_SOCKADDR)
		info->addr_format = FI_SOCKADDR;
	/* FI_REMOTE_CQ_DATA is no capability, but programs ask for it as one. */
	return WITHIN(caps, ALL_CAPS | FI_REMOTE_CQ_DATA, CAPS) &&
	       unless(hints->addr_format && hints->addr_format != info->addr_format,
		      "addr_format can only be one of the three for socket addresses") &&
	       unless(hints->fabric_attr && hints->fabric_attr->name &&
			      strcmp(hints->fabric_attr->name, info->fabric_attr->name),
		      "fabric_attr->name can only be skiff") &&
	       (!hints->tx_attr || fit_tx(info, hints)) &&
	       (!hints->rx_attr || fit_rx(info, hints)) &&
	       (!hints->ep_attr || fit_ep(info, hints, is_recent)) &&
	       (!hints->domain_attr || fit_domain(info, hints, is_recent));
}
