/* SPDX-License-Identifier: GPL-2.0 OR BSD-2-Clause */
/* Waiting for absent pages. Each half has one fault under way at most. */
#ifndef SKIFF_TRANSPORT_PAGING_H
#define SKIFF_TRANSPORT_PAGING_H

#include "transport/transport.h"

/*
 * After a key has refused an access. These return whether the memory is only absent, and has been
 * sent for. @length is all that the request is known to need.
 */
bool skiff_await_source(struct skiff_transport *transport, const struct skiff_request *request,
			u32 offset);
bool skiff_await_target(struct skiff_transport *transport, const struct skiff_sge *list, u32 offset,
			u32 length);
bool skiff_await_recv(struct skiff_transport *transport, u32 offset, u32 length);
bool skiff_await_rkey(struct skiff_transport *transport, u32 key, u64 iova, u32 length, u32 access);

/* For a request that an rkey has refused: SKIFF_CAUSE_ABSENT, or why it is at fault. */
enum skiff_cause skiff_rkey_refusal(struct skiff_transport *transport, u32 key, u64 iova,
				    u32 length, u32 access);

#endif
