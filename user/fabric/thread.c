// SPDX-License-Identifier: GPL-2.0 OR BSD-2-Clause
/*
 * A domain's thread. It sleeps but for making, probing and ending connections and, with
 * FI_PROGRESS_AUTO, for what the device leaves to the provider while the program makes no calls.
 */

#include <poll.h>
#include <signal.h>
#include <sys/eventfd.h>

#include "fabric.h"

/* How often it looks at a failed connection, and at whether the program has stopped polling. */
#define NAP_MS 5
/* A flood of events must not keep the program from the lock. */
#define EVENTS_AT_ONCE 16

static void fail_all(struct domain *domain)
{
	struct conn *conn;
	struct ep *ep;

	LIST_FOREACH(ep, &domain->eps, in_domain)
		LIST_FOREACH(conn, &ep->conns, in_ep)
			conn_fail(conn, FI_EIO);
}

static void serve_device(struct domain *domain, struct ibv_async_event *event)
{
	struct conn *conn;

	switch (event->event_type) {
	case IBV_EVENT_QP_FATAL:
	case IBV_EVENT_QP_REQ_ERR:
	case IBV_EVENT_QP_ACCESS_ERR:
	case IBV_EVENT_QP_LAST_WQE_REACHED:
		conn = event->element.qp->qp_context;
		/* A completion may have a better reason. */
		ep_progress(conn->ep);
		conn_fail(conn, FI_ECONNABORTED);
		conn->quiet |= event->event_type == IBV_EVENT_QP_LAST_WQE_REACHED;
		break;
	case IBV_EVENT_DEVICE_FATAL:
		fail_all(domain);
		break;
	default:
		break;
	}
	ibv_ack_async_event(event);
}

/* Returns whether any is still waiting. */
static bool push_cancels(struct domain *domain)
{
	bool waiting = false;
	struct ep *ep;

	LIST_FOREACH(ep, &domain->eps, in_domain) {
		if (ep->tags.is_cancelling)
			tags_push_cancels(ep);
		waiting |= ep->tags.is_cancelling;
	}
	return waiting;
}

/* Returns how long the thread may sleep. */
static int tend(struct domain *domain)
{
	struct conn *conn, *next;
	int64_t now = now_ms();

	if (now >= domain->probe_at)
		probe_peers(domain, now);
	/* Reaping one connection may put others at the head of the list, but takes no other out. */
	for (conn = LIST_FIRST(&domain->tended); conn; conn = next) {
		next = LIST_NEXT(conn, in_tended);
		if (conn->state == CONN_FAILED)
			conn_reap(conn);
		else if (conn->due <= now)
			cm_dial(conn);
	}
	return push_cancels(domain) || !LIST_EMPTY(&domain->tended) ? NAP_MS :
								      domain->probe_at - now;
}

enum {
	WAKE,
	CM,
	ASYNC,
	DEVICE,
	FDS
};

static void serve_events(struct domain *domain, struct pollfd *fds)
{
	struct ibv_async_event async;
	struct rdma_cm_event *event;
	eventfd_t signals;

	if (fds[WAKE].revents)
		eventfd_read(domain->thread_fd, &signals);
	for (int i = 0;
	     fds[CM].revents && i < EVENTS_AT_ONCE && !rdma_get_cm_event(domain->channel, &event);
	     i++)
		cm_serve(event);
	while (fds[ASYNC].revents && !ibv_get_async_event(domain->context, &async))
		serve_device(domain, &async);
	/* The fd of a device that has been removed stays readable. */
	if (skiff_is_dead(domain->client->page)) {
		fail_all(domain);
		/* Whoever sleeps on a CQ has to hear of it too. */
		if (fds[ASYNC].fd >= 0)
			eventfd_write(domain->device_fd, 1);
		fds[ASYNC].fd = -1;
	}
}

static void *run(void *argument)
{
	struct domain *domain = argument;
	struct pollfd fds[FDS] = {
		[WAKE] = { domain->thread_fd, POLLIN, 0 },
		[CM] = { domain->channel->fd, POLLIN, 0 },
		[ASYNC] = { domain->context->async_fd, POLLIN, 0 },
		[DEVICE] = { -1, POLLIN, 0 },
	};
	uint32_t polls_seen = 0;

	domain_lock(domain);
	while (!domain->closing) {
		int timeout;

		serve_events(domain, fds);
		timeout = tend(domain);
		fds[DEVICE].fd = -1;
		if (domain->automatic && polls_seen != domain->polls) {
			polls_seen = domain->polls;
			timeout = NAP_MS;
		} else if (domain->automatic && !skiff_is_dead(domain->client->page)) {
			domain_arm(domain);
			fds[DEVICE].fd = domain->device_fd;
		}
		domain_unlock(domain);
		poll(fds, FDS, timeout);
		domain_lock(domain);
	}
	domain_unlock(domain);
	return NULL;
}

/* The program's signals must not go to this thread. */
int thread_start(struct domain *domain)
{
	sigset_t all, old;
	int err;

	sigfillset(&all);
	pthread_sigmask(SIG_SETMASK, &all, &old);
	err = pthread_create(&domain->thread, NULL, run, domain);
	pthread_sigmask(SIG_SETMASK, &old, NULL);
	if (!err)
		pthread_setname_np(domain->thread, "skiff-fi");
	return -err;
}

void thread_wake(struct domain *domain)
{
	eventfd_write(domain->thread_fd, 1);
}

/* With no lock, once @closing is set. */
void thread_stop(struct domain *domain)
{
	thread_wake(domain);
	pthread_join(domain->thread, NULL);
}
