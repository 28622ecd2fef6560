/* SPDX-License-Identifier: GPL-2.0 OR BSD-2-Clause */
/* Sleeping on an eventfd that the device signals. */
#ifndef SKIFF_PROVIDER_WAIT_H
#define SKIFF_PROVIDER_WAIT_H

#include "cntr.h"

int skiff_watch_cntr(struct skiffdv_cntr *cntr, int eventfd, uint64_t threshold, uint32_t flags);
/* 0 at the threshold, ECANCELED after an error, and otherwise ETIMEDOUT. */
int skiff_cntr_verdict(const struct skiffdv_cntr *cntr, uint64_t threshold);

/* Negative for never. */
int64_t skiff_deadline(int64_t timeout_ns);
/* Returns 0 if it may have been signalled, and ETIMEDOUT if the deadline has passed. */
int skiff_sleep(int eventfd, int64_t deadline);

#endif
