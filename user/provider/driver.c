// SPDX-License-Identifier: GPL-2.0 OR BSD-2-Clause
/*
 * Registers the provider with each copy of libibverbs in the process. Nothing tells a provider
 * which of them is loading it, and their file names may be anything.
 */

#include <dlfcn.h>
#include <glob.h>
#include <link.h>
#include <stdio.h>

#include "provider.h"

#define PRIVATE_VERSION "IBVERBS_PRIVATE_"
#define PUBLIC_VERSION "IBVERBS_1."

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
	return ((struct verbs_device *)device)->ops->match_table == match_table;
}

/* Returns EOPNOTSUPP unless @context is skiff's, and its module has counters and typed atomics. */
int skiff_check_toolkit(struct ibv_context *context)
{
	if (!skiffdv_is_supported(context->device))
		return EOPNOTSUPP;
	return to_context(context)->features & SKIFF_FEATURE_TOOLKIT ? 0 : EOPNOTSUPP;
}

/* The dynamic linker turns some of an object's offsets into addresses, and leaves the others. */
static const char *dynamic_table(const struct link_map *object, int tag)
{
	for (size_t i = 0; object->l_ld && object->l_ld[i].d_tag != DT_NULL; i++) {
		uintptr_t place = object->l_ld[i].d_un.d_ptr;

		if (object->l_ld[i].d_tag != tag)
			continue;
		/* Some kernels, and gVisor, link their vDSO at the top of the address space. */
		if (place < object->l_addr || (intptr_t)place < 0)
			place += object->l_addr;
		return (const char *)place;
	}
	return NULL;
}

static void note_version(unsigned int *highest, const char *name, const char *prefix)
{
	unsigned int number;

	if (strncmp(name, prefix, strlen(prefix)))
		return;
	number = strtoul(name + strlen(prefix), NULL, 10);
	if (number > *highest)
		*highest = number;
}

/* Both are zero unless the object is a libibverbs. */
static struct verbs_versions versions_of(const struct link_map *object)
{
	const char *next = dynamic_table(object, DT_VERDEF);
	const char *names = dynamic_table(object, DT_STRTAB);
	struct verbs_versions versions = {};

	while (next) {
		/* These two are the same in both classes of ELF. */
		const Elf64_Verdef *version = (const void *)next;
		const Elf64_Verdaux *name = (const void *)(next + version->vd_aux);

		note_version(&versions.private_abi, names + name->vda_name, PRIVATE_VERSION);
		note_version(&versions.level, names + name->vda_name, PUBLIC_VERSION);
		next = version->vd_next ? next + version->vd_next : NULL;
	}
	return versions;
}

/* Asks sysfs, because a library that has been refused cannot be trusted to match devices. */
static bool has_skiff_device(void)
{
	bool found = false;
	glob_t types;

	if (glob("/sys/class/infiniband/*/hca_type", 0, NULL, &types))
		return false;
	for (size_t i = 0; i < types.gl_pathc && !found; i++) {
		FILE *file = fopen(types.gl_pathv[i], "re");
		char type[16];

		if (!file)
			continue;
		found = fgets(type, sizeof(type), file) && !strcmp(type, "skiff\n");
		fclose(file);
	}
	globfree(&types);
	return found;
}

static void refuse(const char *path, struct verbs_versions versions, int err)
{
	/* Release 34 began the oldest private ABI that is known, and 36 its oldest level. */
	bool too_old = versions.level < 14;

	if (!has_skiff_device())
		return;
	if (err != EPROTONOSUPPORT)
		fprintf(stderr, "skiff: cannot register with %s: %s\n", path, strerror(err));
	else
		fprintf(stderr,
			"skiff: provider %s does not know the ABI of %s (" PRIVATE_VERSION
			"%u, " PUBLIC_VERSION "%u); %suse the libibverbs of rdma-core %d to %d\n",
			SKIFF_VERSION, path, versions.private_abi, versions.level,
			too_old ? "" : "upgrade skiff, or ", RDMA_CORE_OLDEST, RDMA_CORE_NEWEST);
}

/* A library cannot forget a provider, so its description and its handle are kept for good. */
static void register_with(const char *path, struct verbs_versions versions)
{
	struct verbs_library *library = calloc(1, sizeof(*library));
	void *handle = dlopen(path, RTLD_LAZY | RTLD_NOLOAD);
	int err = library && handle ? verbs_bind(library, handle, versions) : ENOMEM;

	if (err) {
		refuse(path, versions, err);
		free(library);
		return;
	}
	library->device_ops = device_ops;
	library->register_driver(&library->device_ops);
}

/* The head of the dynamic linker's list that has the provider, which dlmopen() may have begun. */
static const struct link_map *first_object(void)
{
	struct link_map *object = NULL;
	Dl_info self;

	dladdr1(match_table, &self, (void **)&object, RTLD_DL_LINKMAP);
	while (object && object->l_prev)
		object = object->l_prev;
	return object;
}

/* Such a copy calls the global one's private functions, which expect another layout. */
static bool is_shadowed(struct verbs_versions versions)
{
	void *global = dlsym(RTLD_DEFAULT, "verbs_set_ops");
	struct link_map *object;
	Dl_info info;

	return global && dladdr1(global, &info, (void **)&object, RTLD_DL_LINKMAP) &&
	       versions_of(object).private_abi == versions.private_abi &&
	       versions_of(object).level != versions.level;
}

/* Returns how many copies there are. A constructor runs while no other thread loads objects. */
static unsigned int register_with_all(void)
{
	unsigned int copies = 0;

	for (const struct link_map *object = first_object(); object; object = object->l_next) {
		struct verbs_versions versions = versions_of(object);

		if (!versions.private_abi || is_shadowed(versions))
			continue;
		register_with(object->l_name, versions);
		copies++;
	}
	return copies;
}

/*
 * If the provider is preloaded, or linked with a program that loads libibverbs later, this will not
 * run again when the library asks for it. So it loads the library that such a program would.
 */
static __attribute__((constructor)) void register_provider(void)
{
	int saved = errno;

	if (!register_with_all() && dlopen("libibverbs.so.1", RTLD_LAZY))
		register_with_all();
	errno = saved;
}
