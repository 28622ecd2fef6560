/* SPDX-License-Identifier: GPL-2.0 OR BSD-2-Clause */
/*
 * Lets a case of the verbs harness span two machines. Both run the same cases in step, and so make
 * the same buffers and requests from the same pseudo-random numbers. What the other machine does
 * to our buffers is therefore what the harness's model says that our own requests do to them.
 */
#ifndef NODES_MEETING_H
#define NODES_MEETING_H

#include "../../harness/harness.h"

/* Connects to the other machine's case, by TCP, until this case ends. */
void meet(void);
bool is_listener(void);
/* Returns once the other machine has called it too. */
void keep_step(void);
/* An end in RTS. Its peer only describes the other machine's end, and has no QP here. */
struct end *distant_pair(struct setup setup);
/* Points requests at the other machine's twins of their remote slices. */
void aim_at_twins(struct request *requests, int count);

#endif
