/* SPDX-License-Identifier: GPL-2.0 OR BSD-2-Clause */
/* What the files of skiffctl qp and skiffctl failures share. */
#ifndef SKIFFCTL_QP_H
#define SKIFFCTL_QP_H

#include "skiffctl.h"

/* Unless @attr is there and holds a u32, this is 0. */
static inline uint32_t number_in(const struct nlattr *attr)
{
	return attr && nla_len(attr) >= (int)sizeof(uint32_t) ? nla_get_u32(attr) : 0;
}

static inline void print_json_number(const char *key, const struct nlattr *attr)
{
	if (attr)
		printf(",\"%s\":%u", key, number_in(attr));
	else
		print_json_member(key, NULL);
}

#define name_in(names, number) \
	((number) < ARRAY_SIZE(names) && (names)[number] ? (names)[number] : "unknown")

/* qp.c. @attrs are of enum skiff_qp_attribute, and @command may be NULL. */

const char *qp_type_name(uint32_t type);
const char *address_in(const struct nlattr *attr);
void print_owner_text(struct nlattr *const *attrs, const char *command);
void print_owner_json(struct nlattr *const *attrs, const char *command);

/* qp_failure.c. @where is "requester", "responder", "queue" or "verb". */

void print_request_text(const char *where, struct nlattr *nest);
void print_failure_text(const char *where, struct nlattr *nest);
void print_failure_json(const char *where, struct nlattr *nest);

#endif
