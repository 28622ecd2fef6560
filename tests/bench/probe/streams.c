// SPDX-License-Identifier: GPL-2.0 OR BSD-2-Clause
/*
 * Bulk QPs, bulk TCP streams and a QP of small messages, in any mix, over whatever network there
 * is. One thread serves them all, and sleeps when it can. A connection that fails is counted.
 */
#include <err.h>
#include <errno.h>
#include <stdlib.h>
#include <string.h>
#include <sys/epoll.h>
#include <unistd.h>

#include "probe.h"

#define BATCH 64
#define TCP_CHUNK 65536
#define SMALL_BYTES 8
#define SMALL_GAP 2e6
#define MAX_SAMPLES 100000

struct flow {
	struct pair pair;
	size_t size;
	double bytes;
	bool failed;
};

struct stream {
	int sender, receiver;
	bool failed;
};

struct scene {
	const struct job *job;
	double start, end; /* what arrives between these counts */
	int epoll;

	struct ibv_cq *cq;
	struct flow *flows;
	size_t outstanding;

	struct stream *streams;
	double tcp_bytes;

	struct flow small;
	bool small_is_out;
	double small_time; /* when it was posted, or else when it completed */
	double *latencies;
	size_t samples;
};

static bool counts(const struct scene *scene, double time)
{
	return time >= scene->start && time < scene->end;
}

static void watch(struct scene *scene, int fd, uint32_t events, struct stream *stream)
{
	struct epoll_event event = { .events = events, .data.ptr = stream };

	must(epoll_ctl(scene->epoll, EPOLL_CTL_ADD, fd, &event), "add to epoll");
}

static void open_flow(struct flow *flow, const struct pair *model, const struct job *job,
		      size_t size)
{
	void *near = allocate(size), *far = allocate(size);

	scramble(job->opcode == IBV_WR_RDMA_READ ? far : near, size);
	pair_clone(&flow->pair, model, job->depth > READ_DEPTH ? job->depth : READ_DEPTH);
	pair_register(&flow->pair, near, far, size);
	flow->pair.id = (uintptr_t)flow;
	flow->size = size;
}

static void open_flows(struct scene *scene)
{
	const struct job *job = scene->job;
	struct pair model;

	pair_connect(&model, job);
	scene->cq = end_use_events(&model.near, job->qps * job->depth + 1);
	watch(scene, scene->cq->channel->fd, EPOLLIN, NULL);
	scene->flows = allocate((job->qps + 1) * sizeof(*scene->flows));
	for (size_t i = 0; i < job->qps; i++)
		open_flow(&scene->flows[i], &model, job, job->size);
	open_flow(&scene->small, &model, job, SMALL_BYTES);
	scene->latencies = allocate(MAX_SAMPLES * sizeof(*scene->latencies));
}

static void post(struct scene *scene, struct flow *flow)
{
	pair_post(&flow->pair, scene->job->opcode, flow->size, true);
	scene->outstanding++;
}

static void post_small_if_due(struct scene *scene)
{
	double time = now();

	if (scene->small_is_out || scene->small.failed || time < scene->small_time + SMALL_GAP)
		return;
	scene->small_is_out = true;
	scene->small_time = time;
	post(scene, &scene->small);
}

static void complete(struct scene *scene, const struct ibv_wc *wc)
{
	struct flow *flow = (struct flow *)(uintptr_t)wc->wr_id;
	double time = now();

	scene->outstanding--;
	if (wc->status != IBV_WC_SUCCESS) {
		if (!flow->failed)
			warnx("%s: a QP failed: %s", scene->job->label,
			      ibv_wc_status_str(wc->status));
		flow->failed = true;
	} else if (flow == &scene->small) {
		if (time >= scene->start && scene->samples < MAX_SAMPLES)
			scene->latencies[scene->samples++] = time - scene->small_time;
		scene->small_is_out = false;
		scene->small_time = time;
	} else {
		if (counts(scene, time))
			flow->bytes += flow->size;
		if (time < scene->end)
			post(scene, flow);
	}
}

/* One batch at a time, or a QP that is quicker than this loop would starve the streams. */
static bool serve_flows(struct scene *scene)
{
	struct ibv_wc wcs[BATCH];
	int count = ibv_poll_cq(scene->cq, BATCH, wcs);

	if (count < 0)
		errx(1, "cannot poll");
	for (int i = 0; i < count; i++)
		complete(scene, &wcs[i]);
	return count;
}

static void open_streams(struct scene *scene)
{
	struct sockaddr_in to = scene->job->to;
	int listener = tcp_listen(&to);

	scene->streams = allocate((scene->job->tcp + 1) * sizeof(*scene->streams));
	for (size_t i = 0; i < scene->job->tcp; i++) {
		struct stream *stream = &scene->streams[i];

		stream->sender = tcp_connect(&scene->job->from, &to);
		stream->receiver = tcp_accept(listener);
		watch(scene, stream->sender, EPOLLOUT, stream);
		watch(scene, stream->receiver, EPOLLIN, stream);
	}
	close(listener);
}

/* Resets the connection, so that what it has not sent stays out of the next measurement. */
static void close_stream(struct stream *stream)
{
	struct linger reset = { .l_onoff = 1 };

	setsockopt(stream->sender, SOL_SOCKET, SO_LINGER, &reset, sizeof(reset));
	setsockopt(stream->receiver, SOL_SOCKET, SO_LINGER, &reset, sizeof(reset));
	close(stream->sender);
	close(stream->receiver);
}

static void serve_stream(struct scene *scene, struct stream *stream, bool sending)
{
	static char buffer[TCP_CHUNK];
	ssize_t moved;

	if (stream->failed)
		return;
	if (sending)
		moved = send(stream->sender, buffer, sizeof(buffer), MSG_DONTWAIT | MSG_NOSIGNAL);
	else
		moved = recv(stream->receiver, buffer, sizeof(buffer), MSG_DONTWAIT);
	if (!moved || (moved < 0 && errno != EAGAIN)) {
		stream->failed = true;
		close_stream(stream);
	} else if (moved > 0 && !sending && counts(scene, now())) {
		scene->tcp_bytes += moved;
	}
}

static void serve(struct scene *scene)
{
	int patience = scene->job->small ? 1 : 20, count;
	struct epoll_event events[BATCH];

	count = epoll_wait(scene->epoll, events, BATCH, serve_flows(scene) ? 0 : patience);
	for (int i = 0; i < count; i++) {
		if (events[i].data.ptr)
			serve_stream(scene, events[i].data.ptr, events[i].events & EPOLLOUT);
		else
			take_event(scene->cq);
	}
}

static void report_flows(const struct scene *scene)
{
	const struct job *job = scene->job;
	double bytes = 0, least = scene->flows->bytes;
	size_t failed = scene->small.failed;

	for (const struct flow *flow = scene->flows; flow < scene->flows + job->qps; flow++) {
		if (!flow->failed &&
		    memcmp(flow->pair.near.mr->addr, flow->pair.far.mr->addr, flow->size))
			errx(1, "the data is wrong");
		bytes += flow->bytes;
		least = flow->bytes < least ? flow->bytes : least;
		failed += flow->failed;
	}
	report(job, NULL, 1e3 * bytes / (scene->end - scene->start));
	report(job, "least", bytes ? least * job->qps / bytes : 0);
	report(job, "failed", failed);
}

static int compare(const void *a, const void *b)
{
	return (*(double *)a > *(double *)b) - (*(double *)a < *(double *)b);
}

/*
 * The amount is milliseconds. Reports the QPs' MB/s, the slowest one's part of a fair share and how
 * many failed; TCP's MB/s and failures; and the small messages' median latency in microseconds.
 */
void measure_streams(const struct job *job)
{
	struct scene scene = { .job = job, .epoll = epoll_create1(0) };
	size_t tcp_failed = 0;

	if (!job->size || job->size % 8 || !job->depth)
		errx(2, "the size must be a multiple of 8, and neither it nor the depth 0");
	open_flows(&scene);
	open_streams(&scene);
	mark(MARK_FORGET);
	scene.start = window_open() + job->settle * 1e6;
	scene.end = scene.start + job->amount * 1e6;
	for (size_t i = 0; i < job->qps * job->depth; i++)
		post(&scene, &scene.flows[i % job->qps]);
	while (now() < scene.end) {
		if (job->small)
			post_small_if_due(&scene);
		serve(&scene);
	}

	for (size_t i = 0; i < job->tcp; i++) {
		if (scene.streams[i].failed)
			tcp_failed++;
		else
			close_stream(&scene.streams[i]);
	}
	while (scene.outstanding)
		serve(&scene);

	profile_row(job->label, 1);
	report_flows(&scene);
	report(job, "tcp", 1e3 * scene.tcp_bytes / (scene.end - scene.start));
	report(job, "tcp-failed", tcp_failed);
	qsort(scene.latencies, scene.samples, sizeof(*scene.latencies), compare);
	if (scene.samples)
		report(job, "latency", scene.latencies[scene.samples / 2] / 1e3);
}
