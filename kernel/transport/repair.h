/* SPDX-License-Identifier: GPL-2.0 OR BSD-2-Clause */
/* Sends again what seems lost. All of it is under the requester's lock. */
#ifndef SKIFF_TRANSPORT_REPAIR_H
#define SKIFF_TRANSPORT_REPAIR_H

#include "transport/requester.h"

/* What an arrival says about loss. */
enum skiff_sign {
	SKIFF_SIGN_NONE,
	SKIFF_SIGN_ACK, /* the responder has nothing in hand past what it acknowledges */
	SKIFF_SIGN_LOSS, /* what is oldest has not arrived, or its response has not */
};

void skiff_repair_reset(struct skiff_transport *transport);
void skiff_repair_rewind(struct skiff_transport *transport);
void skiff_repair_pause(struct skiff_transport *transport);
bool skiff_repair_keep(struct skiff_transport *transport, struct skiff_span *response);
void skiff_repair_update(struct skiff_transport *transport, enum skiff_sign sign, bool progress);
void skiff_repair_probe(struct skiff_transport *transport);
bool skiff_repair_next(struct skiff_transport *transport, struct skiff_turn *turn,
		       struct skiff_span *span);

/* timeouts.c */
void skiff_timeouts_answered(struct skiff_transport *transport, bool overtakes);
void skiff_timeouts_answered_again(struct skiff_transport *transport, u32 psn);

#endif
