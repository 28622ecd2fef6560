// SPDX-License-Identifier: GPL-2.0 OR BSD-2-Clause
/* Waiting for any of a set of counters and CQs. Each member is its own cookie. */
#include <sys/epoll.h>
#include <unistd.h>

#include "fixture.h"

static void *next_ready(struct skiffdv_set *set, int64_t timeout_ns)
{
	void *cookie = NULL;
	int error = skiffdv_wait_set(set, timeout_ns, &cookie);

	CHECK_EQUAL(error, cookie ? 0 : ETIMEDOUT);
	return cookie;
}

static void level_triggered(void)
{
	struct skiffdv_cntr *cntr = new_cntr(&near);
	struct skiffdv_set *set = new_set(&near);
	int64_t start = nanoseconds();

	CHECK(!next_ready(set, 10 * MILLISECOND));
	CHECK(nanoseconds() - start >= 10 * MILLISECOND);
	CHECK_OK(skiffdv_set_add_cntr(set, cntr, 2, cntr));
	count_up(cntr, 1);
	CHECK(!next_ready(set, 0));
	count_up(cntr, 1);
	CHECK(next_ready(set, 0) == cntr);
	CHECK(next_ready(set, FOREVER) == cntr);

	step("with a new threshold and cookie");
	CHECK_OK(skiffdv_set_add_cntr(set, cntr, 3, set));
	CHECK(!next_ready(set, 0));
	CHECK_OK(skiffdv_update_cntr(cntr, SKIFFDV_CNTR_ADD_ERROR, 1));
	CHECK(next_ready(set, 0) == set);
	CHECK_OK(skiffdv_set_remove_cntr(set, cntr));
	CHECK(!next_ready(set, 0));
}

static void in_turn(void)
{
	struct skiffdv_cntr *first = new_cntr(&near), *idle = new_cntr(&near);
	struct skiffdv_cntr *last = new_cntr(&near);
	struct end *end = pair(IBV_QPT_RC);
	struct request write = sized(end, IBV_WR_RDMA_WRITE, 8);
	struct ibv_cq *cq = end->setup.send_cq;
	struct skiffdv_set *set = new_set(&near);
	void *order[] = { cq, last, first };

	CHECK_OK(skiffdv_set_add_cntr(set, first, 1, first));
	CHECK_OK(skiffdv_set_add_cntr(set, idle, 1, idle));
	CHECK_OK(skiffdv_set_add_cq(set, cq, cq));
	CHECK_OK(skiffdv_set_add_cntr(set, last, 1, last));
	post(end, &write, 1);
	CHECK(next_ready(set, FOREVER) == cq);
	count_up(first, 1);
	count_up(last, 1);
	for (int i = 1; i <= 6; i++)
		CHECK(next_ready(set, 0) == order[i % 3]);
	CHECK_OK(skiffdv_set_remove_cntr(set, first));
	CHECK(next_ready(set, 0) == last);
	finish(end, &write, 1);
	CHECK(next_ready(set, 0) == last);
}

static void wakes_every_thread(void)
{
	struct skiffdv_cntr *cntr = new_cntr(&far);
	struct end *end = pair(IBV_QPT_RC);
	struct request send = sized(end, IBV_WR_SEND, 8);
	struct ibv_cq *cq = end->peer->setup.recv_cq;
	struct skiffdv_set *set = new_set(&far);
	struct waiter *waiters[4];

	CHECK_OK(skiffdv_set_add_cq(set, cq, cq));
	for (int round = 0; round < 3; round++) {
		step("round %d", round);
		prepare(end, &send, round < 2);
		for (int i = 0; i < COUNT_OF(waiters); i++)
			waiters[i] = start_waiter((struct waiter){ .set = set });
		if (round < 2)
			post(end, &send, 1);
		else
			CHECK_OK(skiffdv_set_add_cntr(set, cntr, 0, cntr));
		for (int i = 0; i < COUNT_OF(waiters); i++) {
			CHECK_OK(join_waiter(waiters[i]));
			CHECK(waiters[i]->cookie == (round < 2 ? (void *)cq : cntr));
		}
		finish(end, &send, round < 2);
	}
}

static bool is_readable(int epoll, bool wait)
{
	struct epoll_event event;

	return epoll_wait(epoll, &event, 1, wait ? 1000 * patience_seconds : 0) == 1;
}

static void with_epoll(void)
{
	struct skiffdv_cntr *cntr = new_cntr(&far);
	struct end *end = idle_pair(defaults(IBV_QPT_RC));
	struct request send = sized(end, IBV_WR_SEND, 8);
	struct ibv_cq *cq = end->peer->setup.recv_cq;
	struct skiffdv_set *set = new_set(&far);
	int epoll = epoll_create1(0);

	CHECK_OK(epoll_ctl(epoll, EPOLL_CTL_ADD, skiffdv_set_fd(set),
			   &(struct epoll_event){ .events = EPOLLIN }));
	CHECK_OK(skiffdv_attach_cntr(end->peer->qp, cntr, SKIFFDV_COUNT_REMOTE_WRITE));
	start_pair(end);
	CHECK_OK(skiffdv_set_add_cq(set, cq, cq));
	for (int round = 1; round <= 3; round++) {
		step("round %d", round);
		CHECK_OK(skiffdv_set_add_cntr(set, cntr, 2 * round, cntr));
		CHECK(!next_ready(set, 0));
		exchange(end, IBV_WR_RDMA_WRITE, 8);
		CHECK(!is_readable(epoll, false));
		prepare(end, &send, 1);
		post(end, &send, 1);
		CHECK(is_readable(epoll, true));
		CHECK(next_ready(set, 0) == cq);
		finish(end, &send, 1);
		CHECK(!next_ready(set, 0));
		exchange(end, IBV_WR_RDMA_WRITE, 8);
		CHECK(is_readable(epoll, true));
		CHECK(next_ready(set, 0) == cntr);
	}
	close(epoll);
}

static void destroy_channel(void *channel)
{
	CHECK_OK(ibv_destroy_comp_channel(channel));
}

/* A set neither uses up the program's request for an event, nor makes one. */
static void beside_a_channel(void)
{
	struct ibv_comp_channel *channel =
		own(MUST(ibv_create_comp_channel(near.context)), NULL, destroy_channel);
	struct setup setup = defaults(IBV_QPT_RC);
	struct ibv_cq *cq = new_cq(&near, 16, channel), *named;
	int epoll = epoll_create1(0);
	struct skiffdv_set *set;
	struct end *end;
	void *context;

	CHECK_OK(epoll_ctl(epoll, EPOLL_CTL_ADD, channel->fd,
			   &(struct epoll_event){ .events = EPOLLIN }));
	setup.send_cq = cq;
	end = new_end(&near, setup);
	join(end, new_end(&far, defaults(IBV_QPT_RC)));
	set = new_set(&near);
	CHECK_OK(skiffdv_set_add_cq(set, cq, cq));
	for (int armed = 0; armed < 2; armed++) {
		struct waiter *waiter = start_waiter((struct waiter){ .set = set });
		struct request write = sized(end, IBV_WR_RDMA_WRITE, 8);

		if (armed)
			CHECK_OK(ibv_req_notify_cq(cq, 0));
		post(end, &write, 1);
		CHECK_OK(join_waiter(waiter));
		finish(end, &write, 1);
		CHECK_EQUAL(is_readable(epoll, armed), armed);
	}
	CHECK_OK(ibv_get_cq_event(channel, &named, &context));
	ibv_ack_cq_events(cq, 1);
	close(epoll);
}

static void resized_member(void)
{
	struct end *end = pair(IBV_QPT_RC);
	struct request write = sized(end, IBV_WR_RDMA_WRITE, 8);
	struct skiffdv_set *set = new_set(&near);
	struct waiter *waiter;

	CHECK_OK(skiffdv_set_add_cq(set, end->setup.send_cq, end));
	waiter = start_waiter((struct waiter){ .set = set });
	CHECK_OK(ibv_resize_cq(end->setup.send_cq, 1000));
	post(end, &write, 1);
	CHECK_OK(join_waiter(waiter));
	finish(end, &write, 1);
}

static void destroy_cq(void *cq)
{
	CHECK_OK(ibv_destroy_cq(cq));
}

/* A wait that stood in line for the CQ would keep the set from the thread that is polling. */
static void member_being_polled(void)
{
	struct ibv_cq_ex *extended =
		MUST(ibv_create_cq_ex(near.context, &(struct ibv_cq_init_attr_ex){ .cqe = 16 }));
	struct setup setup = defaults(IBV_QPT_RC);
	struct skiffdv_set *set;
	struct request write;
	struct end *end;

	setup.send_cq = own(ibv_cq_ex_to_cq(extended), NULL, destroy_cq);
	end = new_end(&near, setup);
	join(end, new_end(&far, defaults(IBV_QPT_RC)));
	set = new_set(&near);
	CHECK_OK(skiffdv_set_add_cq(set, setup.send_cq, end));
	write = sized(end, IBV_WR_RDMA_WRITE, 0);
	post(end, &write, 1);
	WAIT_UNTIL(!ibv_start_poll(extended, &(struct ibv_poll_cq_attr){}));
	CHECK(next_ready(set, 0) == end);
	ibv_end_poll(extended);
	CHECK(!next_ready(set, 0));
}

static void membership(void)
{
	struct skiffdv_cntr *cntr = new_cntr(&near), *foreign = new_cntr(&far);
	struct ibv_cq *cq = new_cq(&near, 4, NULL);
	struct skiffdv_set *set = new_set(&near), *other = new_set(&near);

	CHECK_REFUSED(skiffdv_create_set(near.context, 1), EOPNOTSUPP);
	CHECK_EQUAL(skiffdv_set_add_cntr(set, foreign, 1, NULL), EINVAL);
	CHECK_EQUAL(skiffdv_set_remove_cntr(set, cntr), ENOENT);
	CHECK_OK(skiffdv_set_add_cntr(set, cntr, 1, cntr));
	CHECK_OK(skiffdv_set_add_cntr(other, cntr, 2, cntr));
	CHECK_OK(skiffdv_set_add_cq(set, cq, NULL));
	CHECK_OK(skiffdv_set_add_cq(set, cq, cq));
	CHECK_EQUAL(skiffdv_set_add_cq(other, cq, cq), EBUSY);
	CHECK_EQUAL(skiffdv_set_remove_cq(other, cq), ENOENT);
	CHECK_EQUAL(ibv_destroy_cq(cq), EBUSY);
	count_up(cntr, 1);
	CHECK(next_ready(set, 0) == cntr);
	CHECK(!next_ready(other, 0));

	release(set);
	CHECK_EQUAL(skiffdv_destroy_cntr(cntr), EBUSY);
	CHECK_OK(skiffdv_set_add_cq(other, cq, cq));
	CHECK_OK(skiffdv_set_remove_cq(other, cq));
	CHECK_OK(skiffdv_set_remove_cntr(other, cntr));
	release(cq);
	release(cntr);
}

static const struct test_case cases[] = {
	CASE(level_triggered, CLASSIC),	    CASE(in_turn, 0),
	CASE(wakes_every_thread, CLASSIC),  CASE(with_epoll, CLASSIC),
	CASE(beside_a_channel, CLASSIC),    CASE(resized_member, CLASSIC),
	CASE(member_being_polled, CLASSIC), CASE(membership, CLASSIC),
};

TOPIC(set, cases)
