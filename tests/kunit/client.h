/* SPDX-License-Identifier: GPL-2.0 OR BSD-2-Clause */
/* A kernel client with two connected QPs, on a device of its own on lo. */
#ifndef SKIFF_KUNIT_CLIENT_H
#define SKIFF_KUNIT_CLIENT_H

#include <kunit/test.h>
#include <rdma/ib_verbs.h>

#define CLIENT_DEPTH 16
#define CLIENT_BYTES (4 * PAGE_SIZE)
#define CLIENT_PATIENCE (30 * HZ)

struct client_end {
	struct ib_cq *cq;
	struct ib_qp *qp;
	u8 *buffer;
};

/* Handlers write the atomics and the completions. The rest belongs to the test's thread. */
struct client {
	struct kunit *test;
	struct ib_device *device;
	struct ib_pd *pd;
	struct ib_mr *fast;
	struct client_end ends[2];

	struct task_struct *poster; /* set for the length of a post */
	atomic_t calls_in_post;
	struct completion notified;
	struct completion access_error;
};

/* These are undone when the test ends. */
struct client *skiff_client_open(struct kunit *test, bool direct);
void skiff_client_connect(struct client *client, bool core_polls);

struct ib_wc skiff_client_poll(struct client *client, int end, enum ib_wc_status status);

#endif
