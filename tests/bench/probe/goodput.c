// SPDX-License-Identifier: GPL-2.0 OR BSD-2-Clause
/* Connections that each keep a queue of WRITEs full, over whatever network there is. */
#include <err.h>
#include <string.h>
#include <unistd.h>

#include "probe.h"

#define MESSAGE_BYTES 65536
#define IN_FLIGHT 16
#define ACK_TIMEOUT 14
#define NAP_MICROSECONDS 200
#define MAX_SECONDS 4
#define MAX_BYTES (32 << 20)

struct flow {
	struct pair pair;
	unsigned int posted;
	unsigned int completed;
};

/* Returns how many have completed since the last call. */
static unsigned int serve(struct flow *flow, bool refill)
{
	unsigned int before = flow->completed;

	while (end_poll(&flow->pair.near))
		flow->completed++;
	for (; refill && flow->posted < flow->completed + IN_FLIGHT; flow->posted++)
		pair_post(&flow->pair, IBV_WR_RDMA_WRITE, MESSAGE_BYTES, true);
	return flow->completed - before;
}

/* On iWARP a WRITE completes before it lands, so a READ marks the end. */
static void drain(struct flow *flow)
{
	struct pair *pair = &flow->pair;

	pair_post(pair, IBV_WR_RDMA_READ, 0, true);
	while (serve(flow, false), flow->completed <= flow->posted)
		usleep(NAP_MICROSECONDS);
	if (memcmp(pair->near.mr->addr, pair->far.mr->addr, MESSAGE_BYTES))
		errx(1, "the data is wrong");
}

/* The amount is the number of connections. Reports MB/s. */
void measure_goodput(const struct job *job)
{
	struct flow *flows = allocate(job->amount * sizeof(*flows)), *flow;
	unsigned int completed = 0, posted = 0;
	struct flow *end = flows + job->amount;
	struct job impatient = *job;
	double start;

	impatient.timeout = ACK_TIMEOUT;
	for (flow = flows; flow < end; flow++) {
		pair_open(&flow->pair, &impatient, MESSAGE_BYTES);
		scramble(flow->pair.near.mr->addr, MESSAGE_BYTES);
	}

	mark(MARK_FORGET);
	start = window_open();
	while (now() - start < MAX_SECONDS * 1e9 && completed < MAX_BYTES / MESSAGE_BYTES) {
		for (flow = flows; flow < end; flow++)
			completed += serve(flow, true);
		usleep(NAP_MICROSECONDS);
	}
	for (flow = flows; flow < end; flow++)
		posted += flow->posted;
	for (flow = flows; flow < end; flow++)
		drain(flow);

	report(job, NULL, 1e3 * posted * MESSAGE_BYTES / window_close(start));
	profile_row(job->label, posted);
}
