/* SPDX-License-Identifier: GPL-2.0 OR BSD-2-Clause */
/*
 * Aliases: rkeys that a program chooses, so that its peers know them without being told. An alias
 * holds in one PD. The responder exchanges it for the MR's own key when a request arrives, and from
 * there on it is checked like any other.
 */
#ifndef SKIFF_EXT_ALIAS_ALIAS_H
#define SKIFF_EXT_ALIAS_ALIAS_H

#include "device/device.h"

extern const struct uapi_definition skiff_alias_methods[];
int skiff_aliases_init(void);
void skiff_alias_remove(struct skiff_mr *mr);

#endif
