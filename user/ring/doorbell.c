// SPDX-License-Identifier: GPL-2.0 OR BSD-2-Clause
/*
 * Tells the device about posts, with as few system calls as will do. The system call is a kick: an
 * ioctl in which the device does the QP's work.
 *
 * A post needs no kick if somebody has promised to look at its ring: an engine thread that is
 * awake, or the QP's timer during a burst of posts. The poster publishes, sets the QP's bit in the
 * doorbell page, fences, and reads the promise. The device withdraws a promise, fences, and looks
 * once more. So one of them always sees the other.
 *
 * A post that relies on the timer is deferred. So that the program never waits for that timer, a
 * poll that finds nothing kicks for deferred posts, and so does arming a CQ.
 */

#include <sys/ioctl.h>

#include "send.h"

/* A batch is worth a kick of its own if it is heavier than 8 KiB and a library's header. */
#define SMALL_WEIGHT (8192 + 256 + SKIFF_POST_WEIGHT)
/* Deferred posts are kicked once they add up to about one train. */
#define MAX_DEFERRED_WEIGHT (112 * SKIFF_POST_WEIGHT)
/* With fewer posts than this between polls, the timer costs more than the kicks that it saves. */
#define BURST_POSTS 4

int skiff_kick(struct skiff_client *client, unsigned long request, uint32_t doorbell)
{
	return ioctl(client->kick_fd, request, (unsigned long)doorbell) ? errno : 0;
}

/* Takes the doorbell number that the device has given the QP. */
void skiff_sq_set_doorbell(struct skiff_sq *sq, uint32_t doorbell)
{
	sq->doorbell = doorbell;
	sq->bell_word = &sq->page->bells[doorbell / 32];
	sq->bell_bit = 1U << doorbell % 32;
}

/* Sets the QP's bit in the doorbell page. This is also the poster's full fence. */
static void ring_bell(struct skiff_sq *sq)
{
	set_bits_and_fence(sq->bell_word, sq->bell_bit);
}

static bool kick_if_rung(struct skiff_client *client, uint32_t doorbell)
{
	return (load_relaxed(&client->page->bells[doorbell / 32]) >> doorbell % 32 & 1) &&
	       !skiff_kick(client, SKIFF_KICK_QP, doorbell);
}

/*
 * Kicks for the posts that wait for a poll of @cq. Failing that it kicks for the QP that the device
 * has @asked for, or for work that the device's worker has not got to. Returns whether it has.
 */
bool skiff_doorbell_serve_waiting(struct skiff_cq *cq, uint32_t asked)
{
	uint32_t deferred = load_relaxed(&cq->deferred) ? exchange_and_fence(&cq->deferred, 0) : 0;
	struct skiff_client *client = cq->client;

	if (deferred && kick_if_rung(client, deferred - 1))
		return true;
	if (asked && !skiff_kick(client, SKIFF_KICK_QP, asked - 1))
		return true;
	return load_relaxed(&client->page->work_waiting) && !skiff_kick(client, SKIFF_KICK_HELP, 0);
}

static void serve_deferred(struct skiff_client *client)
{
	if (load_ordered(&client->deferring) && exchange_and_fence(&client->deferring, 0))
		skiff_kick(client, SKIFF_KICK_ALL, 0);
}

/* Does what an empty poll does, for a program that waits for counters and not for a CQ. */
void skiff_doorbell_progress(struct skiff_client *client)
{
	store_relaxed(&client->waits, load_relaxed(&client->waits) + 1);
	serve_deferred(client);
	if (load_relaxed(&client->page->work_waiting))
		skiff_kick(client, SKIFF_KICK_HELP, 0);
}

/*
 * A program that sleeps on a CQ will not poll, so the posts that are waiting go now, and the CQ's
 * own QPs defer no more. Other QPs still may: UCX keeps the CQs of its idle transports armed for
 * good.
 */
void skiff_doorbell_cq_armed(struct skiff_cq *cq)
{
	exchange_and_fence(&cq->armed, 1);
	serve_deferred(cq->client);
}

/*
 * Has the next empty poll of @cq kick this QP. A CQ remembers only one QP, so the one that it
 * remembered until now is kicked at once.
 */
static inline void leave_to_poll(struct skiff_sq *sq, struct skiff_cq *cq)
{
	uint32_t other = exchange_and_fence(&cq->deferred, sq->doorbell + 1);

	if (other && other != sq->doorbell + 1)
		kick_if_rung(sq->client, other - 1);
}

/* Tells those who poll or arm a CQ that this QP has deferred posts. */
static void announce_deferral(struct skiff_sq *sq)
{
	exchange_and_fence(&sq->client->deferring, 1);
	leave_to_poll(sq, sq->send_cq);
	leave_to_poll(sq, sq->recv_cq);
}

/* Whether the device has promised that the QP's timer will look at the ring. */
static bool is_watched(const struct skiff_sq *sq)
{
	return load_ordered(&sq->ring.header->flags) & SKIFF_RING_WATCHED;
}

static bool has_armed_cq(const struct skiff_sq *sq)
{
	return load_ordered(&sq->send_cq->armed) | load_ordered(&sq->recv_cq->armed);
}

/* A closer look, which also clears the @armed of each CQ whose event has come. */
static bool has_sleeper(const struct skiff_sq *sq)
{
	return skiff_cq_is_still_armed(sq->send_cq) || skiff_cq_is_still_armed(sq->recv_cq);
}

static bool try_to_defer(struct skiff_sq *sq)
{
	struct skiff_client *client = sq->client;

	if (sq->burst.unkicked >= MAX_DEFERRED_WEIGHT || !is_watched(sq))
		return false;

	ring_bell(sq);
	if (unlikely(!load_ordered(&client->deferring) ||
		     load_relaxed(&sq->send_cq->deferred) != sq->doorbell + 1 ||
		     load_relaxed(&sq->recv_cq->deferred) != sq->doorbell + 1))
		announce_deferral(sq);
	/* Either whoever arms a CQ sees the bell, or we see the CQ armed. */
	return !has_armed_cq(sq) && is_watched(sq);
}

/* Returns the kick that the batch needs, or 0. */
static unsigned long choose_kick(struct skiff_sq *sq, uint64_t weight)
{
	uint32_t polls = load_relaxed(&sq->send_cq->polls) + load_relaxed(&sq->recv_cq->polls) +
			 load_relaxed(&sq->client->waits);
	bool small = weight <= SMALL_WEIGHT;
	struct skiff_burst *burst = &sq->burst;

	if (burst->polls_seen != polls) {
		/* The first post after a poll may be the only one, so it is never deferred. */
		burst->polls_seen = polls;
		burst->previous_length = burst->length;
		burst->length = 1;
	} else {
		burst->length += burst->length < BURST_POSTS;
		burst->unkicked += weight;
		if (small && try_to_defer(sq))
			return 0;
	}

	burst->unkicked = 0;
	if (small && (burst->length == BURST_POSTS || burst->previous_length == BURST_POSTS) &&
	    (!has_armed_cq(sq) || !has_sleeper(sq)))
		return SKIFF_KICK_BURST;
	return SKIFF_KICK_QP;
}

/* Returns true if an engine thread will find the batch without a kick. */
static bool leave_to_engine(struct skiff_sq *sq)
{
	const uint32_t *polled = &sq->page->polled;

	if (!load_relaxed(polled))
		return false;
	ring_bell(sq);
	return load_ordered(polled);
}

/*
 * Sees to it that the device finds a batch that has just been published. The queue is unlocked
 * before any kick, so that other threads can post while this one is in the kernel.
 */
int skiff_doorbell_ring_and_unlock(struct skiff_sq *sq, uint64_t weight)
{
	unsigned long request;

	if (leave_to_engine(sq)) {
		skiff_unlock(&sq->lock);
		return 0;
	}
	request = choose_kick(sq, weight);
	skiff_unlock(&sq->lock);
	return request ? skiff_kick(sq->client, request, sq->doorbell) : 0;
}
