/* SPDX-License-Identifier: GPL-2.0 OR BSD-2-Clause */
/* Page faults, which a worker takes for a QP. */
#ifndef SKIFF_ENGINE_PAGING_H
#define SKIFF_ENGINE_PAGING_H

int skiff_paging_init(void);
void skiff_paging_exit(void);

#endif
