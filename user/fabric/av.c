// SPDX-License-Identifier: GPL-2.0 OR BSD-2-Clause
/* Address vectors. A map is a table too, and an insertion makes no connection. */

#include <search.h>

#include "fabric.h"

#define to_av(fid) ((struct av *)(fid))

/* Returns the AV's one record of @name, or NULL if there is no room for it. */
struct address *av_intern(struct av *av, const union name *name)
{
	struct address **found = tfind(name, &av->by_name, name_compare), *address;

	if (found)
		return *found;
	address = av->known < SKIFF_MAX_TAG_SOURCE ? malloc(sizeof(*address)) : NULL;
	if (!address)
		return NULL;
	memcpy(&address->name, name, sizeof(*name));
	address->number = av->known + 1;
	address->index = FI_ADDR_NOTAVAIL;
	if (!tsearch(address, &av->by_name, name_compare)) {
		free(address);
		return NULL;
	}
	av->known++;
	return address;
}

/* Moves @first_free to the lowest free index, and makes the table longer if it is full. */
static bool find_room(struct av *av)
{
	size_t room = 2 * av->room + 16;
	struct address **table;

	while (av->first_free < av->room && av->table[av->first_free])
		av->first_free++;
	if (av->first_free < av->room)
		return true;
	table = reallocarray(av->table, room, sizeof(*table));
	if (!table)
		return false;
	memset(table + av->room, 0, (room - av->room) * sizeof(*table));
	av->table = table;
	av->room = room;
	return true;
}

/* Returns a positive error, as FI_SYNC_ERR reports it. */
static int insert_one(struct av *av, const union name *name, fi_addr_t *index)
{
	struct address *address;

	if (name->any.sa_family != av->domain->name.any.sa_family || !name->ipv4.sin_port) {
		log_warning(AV, "an address has no port, or is not of the domain's family");
		return FI_EINVAL;
	}
	address = av_intern(av, name);
	if (!address || !find_room(av))
		return FI_ENOMEM;
	*index = av->first_free;
	av->table[*index] = address;
	if (address->index == FI_ADDR_NOTAVAIL)
		address->index = *index;
	return 0;
}

static int insert(struct fid_av *fid, const void *names, size_t count, fi_addr_t *indices,
		  uint64_t flags, void *context)
{
	struct av *av = to_av(fid);
	size_t length = name_length(&av->domain->name);
	int inserted = 0;

	if (flags & ~(FI_MORE | FI_SYNC_ERR))
		return -FI_EBADFLAGS;
	domain_lock(av->domain);
	for (size_t i = 0; i < count; i++) {
		fi_addr_t index = FI_ADDR_NOTAVAIL;
		union name name;
		int err;

		name_read(&name, (const char *)names + i * length, length);
		err = insert_one(av, &name, &index);
		inserted += !err;
		if (indices)
			indices[i] = index;
		if ((flags & FI_SYNC_ERR) && context)
			((int *)context)[i] = err;
	}
	return unlock_with(av->domain, inserted);
}

static int insert_by_service(struct fid_av *fid, const char *node, const char *service,
			     fi_addr_t *index, uint64_t flags, void *context)
{
	union name name = {};

	/* A name that does not resolve stays empty, and is refused as any bad address is. */
	name_resolve(&name, node, service, to_av(fid)->domain->name.any.sa_family);
	return insert(fid, &name, 1, index, flags, context);
}

/* A connection stays, because the peer may still be using it. */
static int remove_addresses(struct fid_av *fid, fi_addr_t *indices, size_t count, uint64_t flags)
{
	struct av *av = to_av(fid);
	int err = 0;

	if (flags)
		return -FI_EBADFLAGS;
	domain_lock(av->domain);
	for (size_t i = 0; i < count; i++) {
		struct address *address = av_address(av, indices[i]);

		if (!address) {
			err = -FI_EINVAL;
			continue;
		}
		if (address->index == indices[i])
			address->index = FI_ADDR_NOTAVAIL;
		av->table[indices[i]] = NULL;
		av->first_free = MIN(av->first_free, indices[i]);
	}
	return unlock_with(av->domain, err);
}

static int look_up(struct fid_av *fid, fi_addr_t index, void *name, size_t *length)
{
	struct av *av = to_av(fid);
	struct address *address;

	domain_lock(av->domain);
	address = av_address(av, index);
	if (address)
		name_copy_out(&address->name, name, length);
	return unlock_with(av->domain, address ? 0 : -FI_EINVAL);
}

static const char *print(struct fid_av *fid, const void *address, char *buffer, size_t *length)
{
	union name name;

	name_read(&name, address, name_length(&to_av(fid)->domain->name));
	return name_print(&name, buffer, length);
}

static int close_av(struct fid *fid)
{
	struct av *av = to_av(fid);

	domain_lock(av->domain);
	if (av->users)
		return unlock_with(av->domain, -FI_EBUSY);
	av->domain->users--;
	domain_unlock(av->domain);
	tdestroy(av->by_name, free);
	free(av->table);
	free(av);
	return 0;
}

static struct fi_ops fid_ops = {
	.size = sizeof(fid_ops),
	.close = close_av,
	.bind = UNSUPPORTED,
	.control = UNSUPPORTED,
	.ops_open = UNSUPPORTED,
};

static struct fi_ops_av av_ops = {
	.size = sizeof(av_ops),
	.insert = insert,
	.insertsvc = insert_by_service,
	.insertsym = UNSUPPORTED,
	.remove = remove_addresses,
	.lookup = look_up,
	.straddr = print,
};

int av_open(struct fid_domain *domain, struct fi_av_attr *attr, struct fid_av **fid, void *context)
{
	struct av *av;

	if (attr->type > FI_AV_TABLE)
		return -FI_EINVAL;
	if (attr->name || attr->rx_ctx_bits || (attr->flags & ~FI_SYMMETRIC))
		return refuse(AV, FI_ENOSYS,
			      "an AV cannot be shared, asynchronous or for scalable endpoints");
	av = calloc(1, sizeof(*av));
	if (!av)
		return -FI_ENOMEM;
	if (attr->type == FI_AV_UNSPEC)
		attr->type = FI_AV_TABLE;
	av->fid = (struct fid_av){ { FI_CLASS_AV, context, &fid_ops }, &av_ops };
	av->domain = (struct domain *)domain;
	domain_hold(av->domain, 1);
	*fid = &av->fid;
	return 0;
}
