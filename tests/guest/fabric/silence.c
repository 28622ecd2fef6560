// SPDX-License-Identifier: GPL-2.0 OR BSD-2-Clause
/* Peers whose hosts stop answering. Each case takes long, and leaves the wire cut. */

#include <unistd.h>

#include "fixture.h"

#define LONG_MESSAGE (200 * KIB)
/* What the old qdisc has queued is lost. */
#define set_link(qdisc) MUST(system("tc qdisc replace dev $CUT_NETDEV root " qdisc))

static void a_send_that_waits_for_a_silent_host_fails(void)
{
	char *data = pattern(LONG_MESSAGE, 1);

	open_pair((struct options){ .counted = true });
	connect_pair();
	POST(fi_tsend(a->ep, data, LONG_MESSAGE, NULL, a->peer, 1, data));
	/* A peer that answers the probes may take as long as it likes, and they count nowhere. */
	EXPECT(fi_cq_sread(a->tx, &(struct fi_cq_tagged_entry){}, 1, NULL, 11000), -FI_EAGAIN);
	EXPECT(fi_cntr_read(a->cntrs[READS]) + fi_cntr_read(b->cntrs[REMOTE_READS]), 0);
	set_link("handle 3: netem loss 100%");
	EXPECT(fi_cq_sread(a->tx, &(struct fi_cq_tagged_entry){}, 1, NULL, -1), -FI_EAVAIL);
	expect_completion(a->tx, data, FI_ETIMEDOUT);
}

/* Returns a CQ that gets an error if the pair's connection, which is idle, should fail. */
static struct fid_cq *watch_an_idle_pair(void)
{
	static struct fi_triggered_context never = { .event_type = FI_TRIGGER_THRESHOLD };

	open_pair((struct options){});
	connect_pair();
	never.trigger.threshold = (struct fi_trigger_threshold){ open_cntr(a), 1 };
	MUST(fi_sendmsg(a->ep, &(struct fi_msg){ .addr = a->peer, .context = &never }, FI_TRIGGER));
	return a->tx;
}

static void a_receive_of_half_a_message_fails(void)
{
	char *buffer = calloc(1, 64 * KIB);
	struct fid_cq *idle = watch_an_idle_pair();
	struct fi_cq_err_entry entry;

	alarm(2 * PATIENCE_MS / 1000);
	open_pair((struct options){});
	connect_pair();
	POST(fi_recv(b->ep, buffer, 64 * KIB, NULL, b->peer, b));
	set_link("handle 2: tbf rate 100kbit burst 4k limit 1m");
	POST(fi_send(a->ep, pattern(64 * KIB, 1), 64 * KIB, NULL, a->peer, NULL));
	while (!buffer[0])
		let_all_progress();
	set_link("handle 3: netem loss 100%");
	EXPECT(fi_cq_sread(b->rx, &entry, 1, NULL, -1), -FI_EAVAIL);
	entry = next_completion(b->rx, NULL);
	CHECK(entry.op_context == b && entry.err);
	expect_none(idle);
}

const struct test silence_tests[] = {
	TEST(a_send_that_waits_for_a_silent_host_fails),
	TEST(a_receive_of_half_a_message_fails),
	{},
};
