/* SPDX-License-Identifier: GPL-2.0 OR BSD-2-Clause */
/* A case runs in a process for each rank. Those keep step through shared memory too. */
#ifndef RMA_CASES_H
#define RMA_CASES_H

#include <errno.h>
#include <sched.h>
#include <signal.h>
#include <string.h>
#include <unistd.h>

#include <skiff-rma.h>

#define MAX_RANKS 6
#define WINDOW_BYTES (256 * 1024)

#define EXPECT(got, wanted) expect(__FILE__, __LINE__, #got, got, wanted)
#define OK(call) EXPECT(call, 0)

struct rma_case {
	const char *name;
	void (*run)(void);
	int ranks;
	bool bare; /* it opens its own team */
	bool fatal; /* a rank dies in it, and the others end with survive() */
	uint32_t timeout_ms;
	bool cuts_link; /* it runs only when it is named */
};

/* All fields are atomic. */
struct shared {
	pid_t pids[MAX_RANKS];
	bool victims[MAX_RANKS];
	int steps[MAX_RANKS];
	int writers;
	int readers;
};

/* Each ends with an empty case. */
extern const struct rma_case team_cases[], access_cases[], epoch_cases[], lock_cases[],
	death_cases[];

extern struct shared *shared;
extern struct skiff_rma_config config;
extern struct skiff_rma *rma;
extern struct skiff_rma_window *window;
extern uint64_t words[WINDOW_BYTES / sizeof(uint64_t)]; /* the window's memory */
extern int rank, ranks, left, right;

void expect(const char *file, int line, const char *what, long long got, long long wanted);
void open_team(void);
void close_team(void);
void survive(void);
void die(void);
/* A rank counts its steps, and others wait for them. */
void step(void);
void await_steps(int other, int steps);
/* A step, and a wait until all have taken it. */
void meet(void);
void await_state(int other, char state);
uint64_t fetch_add(int target, int word, uint64_t amount);
int put_word(int target, int word, uint64_t value);

#endif
