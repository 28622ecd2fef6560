/* SPDX-License-Identifier: GPL-2.0 OR BSD-2-Clause */
/*
 * What skiff offers beyond the standard verbs; link with -lskiff.
 *
 * A call that returns an int returns 0 or an errno value, and one that returns a pointer returns
 * NULL and sets errno. An object of another make of device gives EOPNOTSUPP. Unknown flags are
 * refused, so that the structs can grow by them.
 */
#ifndef INFINIBAND_SKIFFDV_H
#define INFINIBAND_SKIFFDV_H

#include <stdbool.h>
#include <stdint.h>

#include <infiniband/verbs.h>

#ifdef __cplusplus
extern "C" {
#endif

bool skiffdv_is_supported(struct ibv_device *device);

#ifdef __cplusplus
}
#endif

#endif
