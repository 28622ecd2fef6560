// SPDX-License-Identifier: GPL-2.0 OR BSD-2-Clause
/*
 * Storms on work that the devices keep going by themselves. Each reply to a rendezvous makes the
 * near end announce the next, and each that is done makes the far end WRITE. Threads sleep on both.
 */
#include <signal.h>
#include <sys/wait.h>

#include "../../extensions/toolkit/fixture.h"
#include "storm.h"

#define STROKES 48
#define STROKE_BYTES (24 * KIB)
#define HEADER_BYTES sizeof(struct tag_headers)
#define NEVER UINT64_MAX
#define TIMEOUT_CODE 16

/* The arrays are for the near end and the far one. */
struct works {
	struct end *ends[2];
	struct skiffdv_cntr *received[2], *sent[2], *relay;
	struct request probes[2];
	struct waiter *waiters[2];
	struct slice data, inbox;
};

static void connect_works(struct works *works, struct matcher *matcher)
{
	struct setup setup = defaults(IBV_QPT_RC);

	setup.cap.max_recv_wr = STROKES;
	setup.cap.max_send_wr = STROKES;
	works->ends[0] = new_end(&near, setup);
	works->ends[1] = new_end(&far, matching_setup(matcher));
	introduce(works->ends[0], works->ends[1]);
	for (int i = 0; i < 2; i++) {
		struct end *end = works->ends[i];

		end->setup.timeout = TIMEOUT_CODE;
		CHECK_OK(skiffdv_attach_cntr(end->qp, works->received[i], SKIFFDV_COUNT_RECV));
		CHECK_OK(skiffdv_attach_cntr(end->qp, works->sent[i],
					     SKIFFDV_COUNT_SEND | SKIFFDV_COUNT_WRITE));
		works->probes[i] = sized(end, IBV_WR_RDMA_WRITE, 8);
		works->probes[i].wr.send_flags = 0;
	}
	start_pair(works->ends[0]);
}

static void plan_strokes(struct works *works, struct matcher *matcher)
{
	struct slice headers = memory(&near, STROKES * HEADER_BYTES);
	struct slice reply = memory(&near, HEADER_BYTES);

	works->data = memory(&near, STROKE_BYTES);
	works->inbox = memory(&far, STROKES * STROKE_BYTES);
	for (int i = 0; i < STROKES; i++) {
		struct slice header = part(headers, i * HEADER_BYTES, HEADER_BYTES);
		struct request send = request(works->ends[0], IBV_WR_SEND, header, header);

		write_rendezvous(header, i, works->data);
		add_tag(matcher, i, EXACT, part(works->inbox, i * STROKE_BYTES, STROKE_BYTES));
		receive(works->ends[0], reply);
		post_at(works->ends[0], &send, works->relay, i + 1);
		update_at(works->relay, SKIFFDV_CNTR_ADD, 1, works->received[0], i + 1);
		post_at(works->ends[1], &works->probes[1], works->received[1], i + 1);
	}
	for (int i = 0; i < 2; i++)
		post_at(works->ends[i], &works->probes[i], works->sent[i], NEVER);
}

/* Returns at some stroke of the first half. */
struct works *works_start(void)
{
	struct works *works = allocate(sizeof(*works));
	struct matcher *matcher = new_matcher(&far, STROKES);
	struct skiffdv_set *set;

	works->relay = new_cntr(&near);
	for (int i = 0; i < 2; i++) {
		works->received[i] = new_cntr(places[i].side);
		works->sent[i] = new_cntr(places[i].side);
	}
	connect_works(works, matcher);
	plan_strokes(works, matcher);
	set = new_set(&far);
	CHECK_OK(skiffdv_set_add_cntr(set, works->sent[1], NEVER, NULL));
	CHECK_OK(skiffdv_set_add_cq(new_set(&far), matcher->cq, NULL));
	works->waiters[0] = start_waiter((struct waiter){ works->sent[0], NEVER });
	works->waiters[1] = start_waiter((struct waiter){ .set = set });
	count_up(works->relay, 1);
	CHECK_OK(skiffdv_wait_cntr(works->received[0], 1 + dice(STROKES / 2), FOREVER));
	return works;
}

/* What was counted must have arrived, and nothing arrives once the QPs have gone. */
static void close_works(struct works *works)
{
	for (int i = 0; i < 2; i++)
		if (works->ends[i]->qp)
			release(works->ends[i]->qp);
	CHECK_RANGE(skiffdv_read_cntr(works->received[1]), skiffdv_read_cntr(works->received[0]),
		    STROKES);
	for (uint64_t i = 0; i < skiffdv_read_cntr(works->received[1]); i++)
		CHECK_OK(memcmp(bytes_of(works->inbox) + i * STROKE_BYTES, bytes_of(works->data),
				STROKE_BYTES));
	model_accept(works->inbox);
	linger();
	check_guarded(works->inbox);
	release_down_to(works);
}

/* An end that can still post learns of the end from its counter. */
void works_expect_end(struct works *works)
{
	for (int i = 0; i < 2; i++) {
		struct end *end = works->ends[i];
		int result;

		if (!end->qp || try_post(end, &works->probes[i], 1, NULL))
			skiffdv_update_cntr(works->sent[i], SKIFFDV_CNTR_ADD_ERROR, 1);
		result = join_waiter(works->waiters[i]);
		CHECK(result == EIO || result == (i ? 0 : ECANCELED));
	}
	close_works(works);
}

static void kill_works(void)
{
	uint64_t seed = random_bits();
	pid_t child = fork_child();
	int status;

	if (!child) {
		seed_dice(seed);
		side_open(&near);
		side_open(&far);
		works_start();
		raise(SIGKILL);
	}
	CHECK_EQUAL(waitpid(child, &status, 0), child);
	CHECK_EQUAL(status, SIGKILL);
}

static void destroy_qp(struct works *works, struct end *victim)
{
	release(victim->qp);
	victim->qp = NULL;
}

static void reset_qp(struct works *works, struct end *victim)
{
	move_to(victim, IBV_QPS_RESET);
}

static void fail_qp(struct works *works, struct end *victim)
{
	move_to(victim, IBV_QPS_ERR);
}

static void destroy_triggers(struct works *works, struct end *victim)
{
	release(works->relay);
	CHECK_OK(skiffdv_cancel_triggers(works->received[1]));
	fail_qp(works, victim);
}

unsigned int toolkit_round(unsigned int number)
{
	static void (*const strikes[])(struct works *, struct end *) = {
		destroy_qp,
		reset_qp,
		fail_qp,
		destroy_triggers,
	};

	kill_works();
	for (int i = 0; i < COUNT_OF(strikes); i++) {
		struct works *works = works_start();

		strikes[i](works, works->ends[(lane + number + i) % 2]);
		works_expect_end(works);
	}
	return 1 + COUNT_OF(strikes);
}
