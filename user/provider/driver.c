// SPDX-License-Identifier: GPL-2.0 OR BSD-2-Clause
/*
 * Registers the provider with libibverbs, if the loaded release has the private ABI that the
 * provider was built for.
 */

#include <dlfcn.h>
#include <stdio.h>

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

/* Returns EOPNOTSUPP unless @context is skiff's, and its module has counters and typed atomics. */
int skiff_check_toolkit(struct ibv_context *context)
{
	if (!skiffdv_is_supported(context->device))
		return EOPNOTSUPP;
	return to_context(context)->features & SKIFF_FEATURE_TOOLKIT ? 0 : EOPNOTSUPP;
}

/* Returns the release, or 0. Only the file's name has it: libibverbs.so.1.LEVEL.MAJOR.MINOR. */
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
