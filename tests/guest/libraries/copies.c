// SPDX-License-Identifier: GPL-2.0 OR BSD-2-Clause
/*
 * Loads each copy of libibverbs that is named, privately, as Python loads a wheel's. Then it opens
 * the first device through each, and prints that device's name.
 */

#include <dlfcn.h>
#include <infiniband/verbs.h>
#include <stdio.h>

#define CALL(library, name) ((typeof(name) *)dlsym(library, #name))

static const char *use(void *library)
{
	struct ibv_device **devices = CALL(library, ibv_get_device_list)(NULL);
	struct ibv_context *context;
	struct ibv_cq *cq;

	if (!devices || !devices[0])
		return "no device";
	context = CALL(library, ibv_open_device)(devices[0]);
	cq = context ? CALL(library, ibv_create_cq)(context, 1, NULL, NULL, 0) : NULL;
	if (!cq || ibv_poll_cq(cq, 1, &(struct ibv_wc){}) || CALL(library, ibv_destroy_cq)(cq) ||
	    CALL(library, ibv_close_device)(context))
		return "a verb failed";
	return devices[0]->name;
}

int main(int argc, char **argv)
{
	for (int i = 1; i < argc; i++)
		if (!dlopen(argv[i], RTLD_NOW))
			return puts(dlerror());
	for (int i = 1; i < argc; i++)
		puts(use(dlopen(argv[i], RTLD_NOW)));
	return 0;
}
