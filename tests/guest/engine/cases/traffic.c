// SPDX-License-Identifier: GPL-2.0 OR BSD-2-Clause
/* Traffic that goes on while a case does something else. */
#include "support.h"

#define STREAM_POSTS 8
#define STREAM_BYTES 200

struct end *deep_pair(int depth)
{
	struct setup setup = defaults(IBV_QPT_RC);

	setup.cap = (struct ibv_qp_cap){ depth, depth, 1, 1, 0 };
	return pair_with(setup);
}

void post_singly(struct end *end, struct request *requests, int count)
{
	for (int i = 0; i < count; i++)
		post(end, &requests[i], 1);
}

void repeat(struct end *end, struct request *requests, int count)
{
	for (int i = 0; i < count; i++)
		scramble(requests[i].local);
	prepare(end, requests, count);
	post_singly(end, requests, count);
	finish(end, requests, count);
}

void await_effect(const struct request *request)
{
	model_effect(request);
	WAIT_UNTIL(matches_model(request->local) && matches_model(request->remote));
}

static void *flow(void *argument)
{
	struct stream *stream = argument;

	for (; !stream->stop; stream->rounds++)
		repeat(stream->end, stream->requests, STREAM_POSTS);
	return NULL;
}

struct stream *start_stream(enum ibv_wr_opcode opcode)
{
	struct stream *stream = allocate(sizeof(*stream));

	stream->end = pair(IBV_QPT_RC);
	stream->requests = many(stream->end, opcode, STREAM_BYTES, STREAM_POSTS);
	CHECK_OK(pthread_create(&stream->thread, NULL, flow, stream));
	return stream;
}

/* The round that is under way may have been posted before. */
void expect_progress(struct stream *stream)
{
	unsigned int goal = stream->rounds + 3;

	WAIT_UNTIL(stream->rounds >= goal);
}

void stop_stream(struct stream *stream)
{
	stream->stop = true;
	CHECK_OK(pthread_join(stream->thread, NULL));
}
