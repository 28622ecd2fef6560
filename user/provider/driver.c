// SPDX-License-Identifier: GPL-2.0 OR BSD-2-Clause
/* Registers the provider with libibverbs, if that is a release whose private ABI it has. */

#include <dlfcn.h>
#include <stdio.h>
#include <string.h>

#include "provider.h"

static struct verbs_device *alloc_device(struct verbs_sysfs_dev *sysfs)
{
	return calloc(1, sizeof(struct verbs_device));
}

static void free_device(struct verbs_device *device)
{
	free(device);
}

static const struct verbs_match_ent match_table[] = {
	{ .kind = VERBS_MATCH_DRIVER_ID, .driver_id = SKIFF_DRIVER_ID },
	{},
};

static const struct verbs_device_ops device_ops = {
	.name = "skiff",
	.oldest_kernel_abi = SKIFF_ABI_VERSION,
	.newest_kernel_abi = SKIFF_ABI_VERSION,
	.match_table = match_table,
	.alloc_context = skiff_alloc_context,
	.import_context = skiff_import_context,
	.alloc_device = alloc_device,
	.uninit_device = free_device,
};

bool skiffdv_is_supported(struct ibv_device *device)
{
	return ((struct verbs_device *)device)->ops == &device_ops;
}

/* The library has no call for it, but its file is named libibverbs.so.1.LEVEL.MAJOR.MINOR. */
static int loaded_rdma_core(void)
{
	int major = 0;
	Dl_info info;
	char *path;

	if (!dladdr(verbs_set_ops, &info))
		return 0;
	path = realpath(info.dli_fname, NULL);
	if (!path || sscanf(basename(path), "libibverbs.so.1.%*u.%d", &major) != 1)
		major = 0;
	free(path);
	return major;
}

static __attribute__((constructor)) void register_provider(void)
{
	int loaded = loaded_rdma_core();

	if (loaded >= RDMA_CORE_OLDEST && loaded <= RDMA_CORE_NEWEST) {
		verbs_register_driver(&device_ops);
		return;
	}
	fprintf(stderr, "skiff: this provider was built for rdma-core %d, ", RDMA_CORE);
	if (loaded)
		fprintf(stderr, "but libibverbs is from %d; rebuild it\n", loaded);
	else
		fprintf(stderr, "and the file name of libibverbs does not show its version\n");
}
