// SPDX-License-Identifier: GPL-2.0 OR BSD-2-Clause
/* The entry point that libfabric calls, the provider's parameters, and its one fabric. */

#include "fabric.h"

/* The newest interface that the provider has been tested with. */
#define NEWEST_API FI_VERSION(2, 6)

ssize_t unsupported(void)
{
	return -FI_ENOSYS;
}

const char *wanted_interface(void)
{
	char *name = NULL;

	fi_param_get(&provider, "iface", &name);
	return name && *name ? name : NULL;
}

void fabric_hold(struct fabric *fabric, int change)
{
	__atomic_add_fetch(&fabric->users, change, __ATOMIC_ACQ_REL);
}

static int close_fabric(struct fid *fid)
{
	if (load_acquire(&((struct fabric *)fid)->users))
		return -FI_EBUSY;
	free(fid);
	return 0;
}

static struct fi_ops fid_ops = {
	.size = sizeof(fid_ops),
	.close = close_fabric,
	.bind = UNSUPPORTED,
	.control = UNSUPPORTED,
	.ops_open = UNSUPPORTED,
};

static struct fi_ops_fabric fabric_ops = {
	.size = sizeof(fabric_ops),
	.domain = domain_open,
	.passive_ep = UNSUPPORTED,
	.eq_open = eq_open,
	.wait_open = wait_set_open,
	.trywait = try_wait,
};

static int open_fabric(struct fi_fabric_attr *attr, struct fid_fabric **fid, void *context)
{
	struct fabric *fabric = calloc(1, sizeof(*fabric));

	if (!fabric)
		return -FI_ENOMEM;
	fabric->fid = (struct fid_fabric){ { FI_CLASS_FABRIC, context, &fid_ops },
					   &fabric_ops,
					   attr->api_version };
	*fid = &fabric->fid;
	return 0;
}

static void clean_up(void)
{
}

struct fi_provider provider = {
	.version = FI_VERSION(SKIFF_MAJOR, SKIFF_MINOR),
	.name = "skiff",
	.getinfo = get_info,
	.fabric = open_fabric,
	.cleanup = clean_up,
};

__attribute__((__visibility__("default"))) struct fi_provider *fi_prov_ini(void);

/* libfabric passes over a provider that claims an older interface than the program asks for. */
struct fi_provider *fi_prov_ini(void)
{
	provider.fi_version = MIN(fi_version(), NEWEST_API);
	fi_param_define(&provider, "iface", FI_PARAM_STRING,
			"Use only the addresses of this netdev or skiff device (default: any)");
	return &provider;
}
