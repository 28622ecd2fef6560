// SPDX-License-Identifier: GPL-2.0 OR BSD-2-Clause
/* Protection, thread and parent domains, and address handles. */

#include "provider.h"

#define RELEASED (1U << 31)

static void count_user(uint32_t *users, int change)
{
	__atomic_add_fetch(users, change, __ATOMIC_ACQ_REL);
}

static void count_object(struct skiff_pd *pd, uint32_t change)
{
	if (__atomic_add_fetch(&pd->objects, change, __ATOMIC_ACQ_REL) == RELEASED)
		free(pd);
}

void skiff_domain_get(struct ibv_pd *pd)
{
	if (pd)
		count_object(to_pd(pd), 1);
}

void skiff_domain_put(struct ibv_pd *pd)
{
	if (pd)
		count_object(to_pd(pd), -1);
}

/* Objects outlast a PD that is unimported first, or that another user of the context emptied. */
void skiff_domain_release(struct ibv_pd *pd)
{
	count_object(to_pd(pd), RELEASED);
}

/* Frees an object of the domain, unless the device has refused to destroy it. */
int skiff_leave_domain(int err, struct ibv_pd *pd, void *object)
{
	if (!err)
		skiff_domain_put(pd);
	return skiff_free_unless(err, object);
}

static struct ibv_pd *alloc_pd(struct ibv_context *context)
{
	struct skiff_pd *pd = calloc(1, sizeof(*pd));
	struct ib_uverbs_alloc_pd_resp response;
	int err;

	if (!pd)
		return NULL;
	err = ibv_cmd_alloc_pd(context, &pd->pd, COMMAND, SIZE_OF(alloc_pd), &response,
			       sizeof(response));
	return err ? skiff_fail(pd, err) : &pd->pd;
}

/* The rings are the kernel's memory, so there is nothing to ask the program's allocators for. */
static struct ibv_pd *alloc_parent_domain(struct ibv_context *context,
					  struct ibv_parent_domain_init_attr *attr)
{
	struct skiff_pd *pd;

	if (attr->comp_mask &
	    ~(IBV_PARENT_DOMAIN_INIT_ATTR_ALLOCATORS | IBV_PARENT_DOMAIN_INIT_ATTR_PD_CONTEXT))
		return skiff_fail(NULL, EOPNOTSUPP);
	if (!attr->pd || attr->pd->context != context || to_pd(attr->pd)->wrapped ||
	    (attr->td && attr->td->context != context))
		return skiff_fail(NULL, EINVAL);

	pd = calloc(1, sizeof(*pd));
	if (!pd)
		return NULL;
	pd->pd = *attr->pd;
	pd->wrapped = to_pd(attr->pd);
	pd->td = to_td(attr->td);
	count_user(&pd->wrapped->parents, 1);
	skiff_domain_get(attr->pd);
	if (pd->td)
		count_user(&pd->td->users, 1);
	return &pd->pd;
}

static int dealloc_pd(struct ibv_pd *ibv)
{
	struct skiff_pd *pd = to_pd(ibv);
	int err;

	/* The kernel counts the users of a real PD, but it does not know of parent domains. */
	if (!pd->wrapped) {
		err = load_acquire(&pd->parents) ? EBUSY : ibv_cmd_dealloc_pd(ibv);
		if (!err)
			skiff_domain_release(ibv);
		return err;
	}
	if (load_acquire(&pd->objects))
		return EBUSY;

	count_user(&pd->wrapped->parents, -1);
	skiff_domain_put(&pd->wrapped->pd);
	if (pd->td)
		count_user(&pd->td->users, -1);
	free(pd);
	return 0;
}

static struct ibv_td *alloc_td(struct ibv_context *context, struct ibv_td_init_attr *attr)
{
	struct skiff_td *td;

	if (attr->comp_mask)
		return skiff_fail(NULL, EOPNOTSUPP);
	td = calloc(1, sizeof(*td));
	if (!td)
		return NULL;
	td->td.context = context;
	return &td->td;
}

static int dealloc_td(struct ibv_td *td)
{
	return skiff_free_unless(load_acquire(&to_td(td)->users) ? EBUSY : 0, td);
}

static struct ibv_ah *create_ah(struct ibv_pd *pd, struct ibv_ah_attr *attr)
{
	struct skiff_ah *ah = calloc(1, sizeof(*ah));
	struct {
		struct ib_uverbs_create_ah_resp core;
		struct skiff_create_ah_resp skiff;
	} response = {};
	int err;

	if (!ah)
		return NULL;
	err = ibv_cmd_create_ah(pd, &ah->ah, attr, &response, sizeof(response));
	if (err)
		return skiff_fail(ah, err);
	ah->number = response.skiff.number;
	skiff_domain_get(pd);
	return &ah->ah;
}

static int destroy_ah(struct ibv_ah *ah)
{
	return skiff_leave_domain(ibv_cmd_destroy_ah(ah), ah->pd, ah);
}

void skiff_set_domain_ops(struct verbs_context_ops *ops)
{
	ops->alloc_parent_domain = alloc_parent_domain;
	ops->alloc_pd = alloc_pd;
	ops->alloc_td = alloc_td;
	ops->create_ah = create_ah;
	ops->dealloc_pd = dealloc_pd;
	ops->dealloc_td = dealloc_td;
	ops->destroy_ah = destroy_ah;
}
