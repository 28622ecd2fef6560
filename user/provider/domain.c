// SPDX-License-Identifier: GPL-2.0 OR BSD-2-Clause
/* Protection, thread and parent domains, and address handles. */

#include "provider.h"

/*
 * Set in a PD's count of objects once the program has given the PD up. Objects can outlast their
 * PD if it is only unimported, or if another user of the context destroys them in the device. So
 * the PD's memory is freed with the last of them.
 */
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

/* Counts an object that points to @pd, which may be NULL. */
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
	int err = ENOMEM;

	if (pd)
		err = verbs_cmd(context)->alloc_pd(context, &pd->pd, COMMAND, SIZE_OF(alloc_pd),
						   &response, sizeof(response));
	log_create(PD, context, err, "PD %u", pd->pd.handle, "()");
	return err ? skiff_fail(pd, err) : &pd->pd;
}

/* The program's allocators are accepted but never called, because rings are the kernel's memory. */
static int check_parent_domain(struct ibv_context *context,
			       const struct ibv_parent_domain_init_attr *attr)
{
	if (attr->comp_mask &
	    ~(IBV_PARENT_DOMAIN_INIT_ATTR_ALLOCATORS | IBV_PARENT_DOMAIN_INIT_ATTR_PD_CONTEXT))
		return EOPNOTSUPP;
	if (!attr->pd || attr->pd->context != context || to_pd(attr->pd)->wrapped ||
	    (attr->td && attr->td->context != context))
		return EINVAL;
	return 0;
}

static struct ibv_pd *alloc_parent_domain(struct ibv_context *context,
					  struct ibv_parent_domain_init_attr *attr)
{
	struct skiff_pd *pd = calloc(1, sizeof(*pd));
	int err = pd ? check_parent_domain(context, attr) : ENOMEM;

	log_create(PD, context, err, "PD %u", attr->pd->handle, "(comp_mask %#x)", attr->comp_mask);
	if (err)
		return skiff_fail(pd, err);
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
	if (pd->wrapped)
		err = load_acquire(&pd->objects) ? EBUSY : 0;
	else
		err = load_acquire(&pd->parents) ? EBUSY : verbs_cmd(ibv->context)->dealloc_pd(ibv);
	log_verb(PD, ibv->context, err, "(PD %u)", ibv->handle);
	if (err)
		return err;

	if (pd->wrapped) {
		count_user(&pd->wrapped->parents, -1);
		skiff_domain_put(&pd->wrapped->pd);
	}
	if (pd->td)
		count_user(&pd->td->users, -1);
	count_object(pd, RELEASED);
	return 0;
}

/* Takes up a PD that another user of the context has made. */
static struct ibv_pd *import_pd(struct ibv_context *context, uint32_t handle)
{
	struct ib_uverbs_attr attr = skiff_attr_object(SKIFF_ATTR_CONTEXT_HANDLE, handle);
	int err = skiff_call(context->cmd_fd, SKIFF_OBJECT_CONTEXT, SKIFF_METHOD_CONTEXT_IMPORT_PD,
			     &attr, 1);
	struct skiff_pd *pd;

	if (err)
		return skiff_fail(NULL, err);
	pd = calloc(1, sizeof(*pd));
	if (!pd)
		return NULL;
	pd->pd = (struct ibv_pd){ .context = context, .handle = handle };
	return &pd->pd;
}

/* A real PD stays in the device. A parent domain exists only here, so it is destroyed. */
static void unimport_pd(struct ibv_pd *pd)
{
	if (to_pd(pd)->wrapped)
		dealloc_pd(pd);
	else
		count_object(to_pd(pd), RELEASED);
}

static struct ibv_td *alloc_td(struct ibv_context *context, struct ibv_td_init_attr *attr)
{
	struct skiff_td *td = calloc(1, sizeof(*td));
	int err = attr->comp_mask ? EOPNOTSUPP : td ? 0 : ENOMEM;

	log_verb(PD, context, err, "(comp_mask %#x)", attr->comp_mask);
	if (err)
		return skiff_fail(td, err);
	td->td.context = context;
	return &td->td;
}

static int dealloc_td(struct ibv_td *td)
{
	int err = load_acquire(&to_td(td)->users) ? EBUSY : 0;

	log_verb(PD, td->context, err, "()");
	return skiff_free_unless(err, td);
}

static struct ibv_ah *create_ah(struct ibv_pd *pd, struct ibv_ah_attr *attr)
{
	struct skiff_ah *ah = calloc(1, sizeof(*ah));
	struct {
		struct ib_uverbs_create_ah_resp core;
		struct skiff_create_ah_resp skiff;
	} response = {};
	int err = ah ? verbs_cmd(pd->context)
				  ->create_ah(pd, &ah->ah, attr, &response, sizeof(response)) :
		       ENOMEM;

	log_create(AH, pd->context, err, "AH %u", ah->ah.handle, "(PD %u, GID %u to %s%s)",
		   pd->handle, attr->grh.sgid_index, skiff_describe_gid(&attr->grh.dgid).text,
		   skiff_why_no_path(attr));
	if (err) {
		skiff_report_refused_ah(pd, attr, err);
		return skiff_fail(ah, err);
	}
	ah->number = response.skiff.number;
	skiff_domain_get(pd);
	return &ah->ah;
}

static int destroy_ah(struct ibv_ah *ah)
{
	int err = verbs_cmd(ah->context)->destroy_ah(ah);

	log_verb(AH, ah->context, err, "(AH %u)", ah->handle);
	return skiff_leave_domain(err, ah->pd, ah);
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
	ops->import_pd = import_pd;
	ops->unimport_pd = unimport_pd;
}
