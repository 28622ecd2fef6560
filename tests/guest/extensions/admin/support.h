/* SPDX-License-Identifier: GPL-2.0 OR BSD-2-Clause */
#ifndef ADMIN_SUPPORT_H
#define ADMIN_SUPPORT_H

#include <stdio.h>

#include "../../engine/cases/support.h"

/* The words are split at spaces. The first must succeed, and the second print @text. */
[[gnu::format(printf, 1, 2)]] void skiffctl(const char *format, ...);
[[gnu::format(printf, 2, 3)]] void skiffctl_says(const char *text, const char *format, ...);

/* It gives up on a silent peer within milliseconds. */
struct setup impatient(enum ibv_qp_type type);
struct end *connect_sides(struct side *one, struct side *other, struct setup setup);
/* Posts a request that must neither arrive nor, if it is reliable, succeed. */
void post_in_vain(struct end *end, enum ibv_wr_opcode opcode);
/* Sends to a multicast group. */
struct request to_group(struct end *end);
/* A UD QP in that group. */
struct end *new_member(struct side *side, struct end *sender);

#endif
