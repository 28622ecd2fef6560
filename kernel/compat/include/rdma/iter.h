/* SPDX-License-Identifier: GPL-2.0 OR BSD-2-Clause */
/* Older kernels have this under another name. Searched after the kernel's own headers. */
#ifndef SKIFF_COMPAT_INCLUDE_RDMA_ITER_H
#define SKIFF_COMPAT_INCLUDE_RDMA_ITER_H

#include <rdma/ib_umem.h>

#endif
