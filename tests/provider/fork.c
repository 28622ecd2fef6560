// SPDX-License-Identifier: GPL-2.0 OR BSD-2-Clause
/*
 * A vendor's libibverbs, which has the symbols and versions of the real one, whose calls it passes
 * on, but has gained a slot in its table (NEW_SLOT) or a field in its context (NEW_FIELD).
 */

#include <dlfcn.h>
#include <stddef.h>
#include <stdint.h>

#define REAL(name) ((typeof(name) *)dlsym(dlopen(REAL_LIBRARY, RTLD_NOW), #name))

void verbs_set_ops(char *context, void **slots)
{
	REAL(verbs_set_ops)(context + NEW_FIELD * sizeof(void *), slots + NEW_SLOT);
}

void *_verbs_init_and_alloc_context(void *device, int fd, size_t size, size_t offset, uint32_t id)
{
	return REAL(_verbs_init_and_alloc_context)(device, fd, size,
						   offset + NEW_FIELD * sizeof(void *), id);
}

void verbs_uninit_context(char *context)
{
	REAL(verbs_uninit_context)(context + NEW_FIELD * sizeof(void *));
}
