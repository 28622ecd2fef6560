/* SPDX-License-Identifier: GPL-2.0 OR BSD-2-Clause */
#ifndef BENCH_PROBE_H
#define BENCH_PROBE_H

#include <infiniband/skiffdv.h>
#include <netinet/in.h>
#include <rdma/rdma_cma.h>
#include <stdbool.h>

#include "../profiler/marks.h"

#define QUEUE_DEPTH 64
#define READ_DEPTH 16

/* How a request is posted. */
enum style {
	STYLE_PLAIN,
	STYLE_INLINE,
	STYLE_WR
};

/* One measurement, as the command line asked for it. */
struct job {
	const char *label;
	struct sockaddr_in from, to;
	size_t amount; /* bytes, unless the measurement says otherwise */
	enum ibv_wr_opcode opcode;
	enum style style;
	int threads;
	bool quiet; /* most requests are unsignalled */
	bool counted; /* both ends count WRITEs */
	bool on_demand; /* both ends' memory is registered so */
	bool tagged; /* the far end matches as many tags as the amount */
	enum ibv_qp_type type; /* of an unreliable sender */

	/* Options, which follow the amount as ",NAME=NUMBER". */
	size_t timeout; /* the ACK timeout's exponent; 0 for rdma_cm's own */
	size_t qps, tcp; /* how many connections of each kind carry bulk data */
	size_t size, depth; /* of a QP's messages, and how many it keeps in flight */
	size_t small; /* if not 0, another QP times small messages */
	size_t settle; /* milliseconds of traffic before the measurement */
	size_t port;
};

struct end {
	struct rdma_cm_id *id;
	struct ibv_pd *pd;
	struct ibv_cq *cq;
	struct ibv_qp *qp;
	struct ibv_qp_ex *qp_ex; /* with STYLE_WR */
	struct ibv_mr *mr;
	struct ibv_srq *srq; /* if it matches tags */
	struct skiffdv_cntr *cntr; /* if it counts */
};

/* Two connected RC queue pairs. One thread drives both. */
struct pair {
	struct end near, far;
	enum style style;
	int access; /* beyond what every MR has */
	uint64_t id; /* the wr_id of plain requests */
};

/* main.c */
void *need(void *object, const char *what);
void must(int error, const char *what);
double now(void);
double window_open(void);
double window_close(double start);
void *allocate(size_t size);
void scramble(void *buffer, size_t size);
void report(const struct job *job, const char *detail, double value);

/* pair.c */
void pair_connect(struct pair *pair, const struct job *job);
void pair_clone(struct pair *clone, const struct pair *model, unsigned int depth);
void pair_register(struct pair *pair, void *near, void *far, size_t size);
void pair_open(struct pair *pair, const struct job *job, size_t size);
void pair_post(struct pair *pair, enum ibv_wr_opcode opcode, size_t size, bool signalled);
void end_post_receive(struct end *end);
bool end_poll(struct end *end);
void end_wait(struct end *end);
struct ibv_cq *end_use_events(struct end *end, size_t entries);
void take_event(struct ibv_cq *cq);

/* tcp.c */
int tcp_listen(struct sockaddr_in *address);
int tcp_connect(const struct sockaddr_in *from, const struct sockaddr_in *to);
int tcp_accept(int listener);
void tcp_send_at_once(int socket);

/* traffic.c */
unsigned int batch_size(size_t size);
unsigned int round_count(size_t size);
double stream_batch(struct pair *pair, enum ibv_wr_opcode opcode, size_t size);

/* The measurements, each described where it is defined. */
void measure_sends(const struct job *job);
void measure_pingpong(const struct job *job);
void measure_tcp_pingpong(const struct job *job);
void measure_stream(const struct job *job);
void measure_tags(const struct job *job);
void measure_tcp(const struct job *job);
void measure_copy(const struct job *job);
void measure_scale(const struct job *job);
void measure_memory(const struct job *job);
void measure_parallel(const struct job *job);
void measure_goodput(const struct job *job);
void measure_streams(const struct job *job);
void measure_unreliable(const struct job *job);
void measure_remote(const struct job *job);
void measure_target(const struct job *job);
void measure_tcp_source(const struct job *job);
void measure_tcp_sink(const struct job *job);
void measure_tcp_echo(const struct job *job);
void measure_tcp_latency(const struct job *job);

#endif
