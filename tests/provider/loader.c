// SPDX-License-Identifier: GPL-2.0 OR BSD-2-Clause
/*
 * Loads each file that is named, as libibverbs loads a provider, and shows what the provider would
 * tell each library. FAKE_ROOT is put in front of the paths that it searches in sysfs.
 */

#include <dlfcn.h>
#include <glob.h>
#include <stdio.h>
#include <stdlib.h>

#include "../../user/provider/rdma_core.h"

#define REGISTER "verbs_register_driver_"

static void show(const struct verbs_device_ops *ops)
{
	const struct verbs_library *library = (const void *)ops;
	Dl_info info;

	dladdr(library->set_ops, &info);
	printf("%s with %s, whose ibv_qp_ex has %zu bytes\n", ops->name, basename(info.dli_fname),
	       library->qp_ex_size);
}

void *dlsym(void *handle, const char *name)
{
	typeof(dlsym) *real = dlvsym(RTLD_NEXT, "dlsym", FIRST_GLIBC);
	void *symbol = real(handle, name);

	return symbol && !strncmp(name, REGISTER, strlen(REGISTER)) ? show : symbol;
}

int glob(const char *pattern, int flags, int (*failed)(const char *path, int err), glob_t *found)
{
	char moved[4096];

	snprintf(moved, sizeof(moved), "%s%s", getenv("FAKE_ROOT"), pattern);
	return glob64(moved, flags, failed, (glob64_t *)found);
}

int main(int argc, char **argv)
{
	for (int i = 1; i < argc; i++)
		if (!dlopen(argv[i], RTLD_NOW))
			return puts(dlerror());
	return 0;
}
