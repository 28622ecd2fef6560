/* SPDX-License-Identifier: GPL-2.0 OR BSD-2-Clause */
/* What Kbuild puts in front of every file, in the same order. See precompiled.mk. */
#include <linux/kconfig.h>
#include <linux/compiler_types.h>

#include "compat.h"

/* Kbuild goes on to include that header, which refuses to be read a second time. */
#undef __LINUX_COMPILER_VERSION_H
