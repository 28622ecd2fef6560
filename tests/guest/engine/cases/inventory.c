// SPDX-License-Identifier: GPL-2.0 OR BSD-2-Clause
/* What "rdma resource" and "rdma statistic" say of a process's objects and traffic. */
#include <inttypes.h>
#include <stdarg.h>
#include <stdio.h>
#include <unistd.h>

#include "support.h"

/* Fields are a name and a value, each with a space on both sides. */
struct row {
	char text[2048];
};

/* Returns how many rows have the field, and leaves the last of them in @row. */
static int search(const char *arguments, const char *field, struct row *row)
{
	struct row next = { " " };
	char command[128];
	int found = 0;
	FILE *output;

	snprintf(command, sizeof(command), "rdma %s", arguments);
	output = MUST(popen(command, "r"));
	while (fgets(next.text + 1, sizeof(next.text) - 1, output)) {
		*strchrnul(next.text, '\n') = ' ';
		if (strstr(next.text, field) && strstr(next.text, far.device->name)) {
			*row = next;
			found++;
		}
	}
	CHECK_OK(pclose(output));
	return found;
}

static const char *field_of(const char *name, int64_t value)
{
	static char field[64];

	snprintf(field, sizeof(field), " %s %" PRId64 " ", name, value);
	return field;
}

static struct row find(const char *arguments, const char *field)
{
	struct row row;

	step("rdma %s, with%s", arguments, field);
	CHECK_EQUAL(search(arguments, field, &row), 1);
	return row;
}

[[gnu::format(printf, 2, 3)]] static void expect_text(const struct row *row, const char *format,
						      ...)
{
	va_list arguments;
	char text[128];

	va_start(arguments, format);
	vsnprintf(text, sizeof(text), format, arguments);
	va_end(arguments);
	if (!strstr(row->text, text))
		fail("'%s' is not in '%s'", text, row->text);
}

static int64_t number_in(const struct row *row, const char *name)
{
	expect_text(row, "%s", name);
	return strtoll(strstr(row->text, name) + strlen(name), NULL, 0);
}

static void destroy_srq(void *srq)
{
	CHECK_OK(ibv_destroy_srq(srq));
}

/* Returns the number of the QP's PD. */
static int64_t check_qp(const struct end *end, int sent, int received)
{
	struct row row = find("resource show qp", field_of("lqpn", end->qp->qp_num));

	expect_text(&row, " rqpn %u type RC state RTS ", end->peer->qp->qp_num);
	expect_text(&row, " rq-psn %u sq-psn %u ", end->peer->setup.psn + received,
		    end->setup.psn + sent);
	expect_text(&row, " path-mig-state MIGRATED ");
	expect_text(&row, " pid %d comm %s ", getpid(), program_invocation_short_name);
	return number_in(&row, " pdn ");
}

static void check_owners(int64_t pd, const struct ibv_cq *cq, int pd_users)
{
	struct row row = find("resource show pd", field_of("pdn", pd));
	int64_t context = number_in(&row, " ctxn ");

	expect_text(&row, " users %d ", pd_users);
	row = find("resource show cq", field_of("cqe", cq->cqe));
	expect_text(&row, " users 1 ");
	expect_text(&row, " ctxn %" PRId64 " ", context);
	row = find("resource show ctx", field_of("ctxn", context));
	expect_text(&row, " pid %d ", getpid());
}

static void objects(void)
{
	struct ibv_srq_init_attr shared = { .attr = { .max_wr = 4, .max_sge = 1 } };
	struct setup setup = defaults(IBV_QPT_RC);
	struct slice region;
	struct end *end;
	struct row row;
	int64_t pd;

	setup.pd = new_pd(&far);
	setup.srq = own(MUST(ibv_create_srq(setup.pd, &shared)), NULL, destroy_srq);
	setup.recv_cq = new_cq(&far, 2048, NULL);
	setup.psn = 1000;
	region = memory_in(setup.pd, 12345, FULL_ACCESS);
	end = join(new_end(&far, setup), new_end(&near, defaults(IBV_QPT_RC)));
	exchange_between(end->peer, IBV_WR_SEND, memory(&near, 8), region);
	for (int i = 0; i < 2; i++)
		exchange_between(end, IBV_WR_SEND, part(region, 0, 8), memory(&near, 8));

	pd = check_qp(end, 2, 1);
	/* The QP, the SRQ and the MR. */
	check_owners(pd, setup.recv_cq, 3);
	row = find("resource show mr", field_of("pdn", pd));
	expect_text(&row, " rkey %#x lkey %#x mrlen 12345 ", region.buffer->mr->rkey,
		    region.buffer->mr->lkey);
	row = find("resource show srq", field_of("pdn", pd));
	expect_text(&row, " type BASIC lqpn %u ", end->qp->qp_num);
	move_to(end, IBV_QPS_ERR);
	expect_event(&far, IBV_EVENT_QP_LAST_WQE_REACHED, end->qp);
	row = find("resource show qp", field_of("pdn", pd));
	expect_text(&row, " state ERR ");

	audit_owned();
	release_owned();
	CHECK_EQUAL(search("resource show pd", field_of("pdn", pd), &row), 0);
}

static void statistics(void)
{
	struct row before = find("statistic show", " rdma_recvs "), after;
	struct end *end = pair(IBV_QPT_RC);

	run(end, many(end, IBV_WR_SEND, 3 * mtu_bytes(end->setup.mtu), 5), 5);
	after = find("statistic show", " rdma_recvs ");
	CHECK_EQUAL(number_in(&after, " rdma_recvs "), number_in(&before, " rdma_recvs ") + 5);
	CHECK(number_in(&after, " rcvd_pkts ") >= number_in(&before, " rcvd_pkts ") + 15);
	CHECK_EQUAL(number_in(&after, " rdma_recvs "), counter(&far, "rdma_recvs"));
}

static const struct test_case cases[] = {
	CASE(objects, CLASSIC),
	CASE(statistics, CLASSIC),
};

TOPIC(inventory, cases)
