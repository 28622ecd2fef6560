/* SPDX-License-Identifier: GPL-2.0 OR BSD-2-Clause */
/*
 * A provider is built on the host and loaded into containers, whose glibc may be as old as 2.28.
 * A later glibc gives these functions a new version or name, so they are bound to the first, which
 * it still has. Until 2.34 they were in libdl and libpthread, so a provider links with those.
 *
 * The build puts this in front of every file, and tests/provider checks that the list is complete.
 */
#ifndef SKIFF_RING_GLIBC_H
#define SKIFF_RING_GLIBC_H

#include <features.h>

#if defined(__GLIBC__) && defined(__x86_64__)
#define FIRST_GLIBC "GLIBC_2.2.5"
#define DLADDR1_GLIBC "GLIBC_2.3.3"
#elif defined(__GLIBC__) && defined(__aarch64__)
#define FIRST_GLIBC "GLIBC_2.17"
#define DLADDR1_GLIBC FIRST_GLIBC
#endif

#ifdef FIRST_GLIBC
__asm__(".symver dladdr1, dladdr1@" DLADDR1_GLIBC);
__asm__(".symver dlopen, dlopen@" FIRST_GLIBC);
__asm__(".symver dlsym, dlsym@" FIRST_GLIBC);
__asm__(".symver pthread_mutex_trylock, pthread_mutex_trylock@" FIRST_GLIBC);
__asm__(".symver __isoc23_strtol, strtol@" FIRST_GLIBC);
__asm__(".symver __isoc23_strtoul, strtoul@" FIRST_GLIBC);
#endif

#endif
