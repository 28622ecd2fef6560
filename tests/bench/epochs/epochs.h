/* SPDX-License-Identifier: GPL-2.0 OR BSD-2-Clause */
/* What main.c asks of a library. There are two ranks, and every access is to rank 1. */
#ifndef BENCH_EPOCHS_H
#define BENCH_EPOCHS_H

#include <stdint.h>

struct memory {
	uint64_t word;
	uint32_t count;
};

/* Returns the rank. */
int start(struct memory **memory);
void stop(void);
void barrier(void);
uint32_t locked_fetch_add(uint32_t amount);
void put_word(const uint64_t *word);
void fence(void);
/* Collective: the time that both ranks have spent polling in vain since the last call. */
double idle_time(void);

double now(void);

#endif
