/* SPDX-License-Identifier: GPL-2.0 OR BSD-2-Clause */
/* Makes dma-bufs. Each descriptor is the caller's to close. */
#ifndef DMABUF_EXPORTER_H
#define DMABUF_EXPORTER_H

#include "../../harness/harness.h"

/* Whether $EXPORTER names that one: "udmabuf" or "vgem". */
bool exporter_is(const char *name);
/* From $EXPORTER. */
int new_dmabuf(size_t bytes);
/* Of @bytes at @offset in a memfd that allows sealing. */
int udmabuf_of(int memfd, size_t offset, size_t bytes);
int vgem_dmabuf(size_t bytes, int open_mode);

#endif
