// SPDX-License-Identifier: GPL-2.0 OR BSD-2-Clause
/* What skiffctl qp lists, and for whom. */
#include <stdio.h>
#include <unistd.h>

#include "support.h"

#define NOBODY 65534
#define AS_USER "exec setpriv --regid 65534 --clear-groups --reuid %d skiffctl qp "
#define NOT_ADMIN "setpriv --bounding-set -net_admin "

static const char *address_text(const struct side *side)
{
	return text_of("%u.%u.%u.%u", side->gid.raw[12], side->gid.raw[13], side->gid.raw[14],
		       side->gid.raw[15]);
}

static const char *name_of(const struct end *end)
{
	return text_of("%s %u", end->side->device->name, end->qp->qp_num);
}

static void describes(const char *carrier)
{
	struct end *end = pair(IBV_QPT_RC);
	uint32_t psn = end->setup.psn, peer_psn = end->peer->setup.psn;
	const char *text;

	exchange(end, IBV_WR_RDMA_WRITE, 3 * mtu_bytes(end->setup.mtu));
	exchange(end->peer, IBV_WR_SEND, 8);
	text = output_of("exec skiffctl qp %s", name_of(end));
	expect_words(text, "%s QP %u: RC, RTS\n", near.device->name, end->qp->qp_num);
	expect_words(text, "user 0, process %d (engine)\n", getpid());
	expect_words(text, "QP %u at %s, from %s\n", end->peer->qp->qp_num, address_text(&far),
		     address_text(&near));
	expect_words(text, "%s, path MTU %zu\n", carrier, mtu_bytes(end->setup.mtu));
	expect_words(text, "sends %u next, awaits an ACK from %u, expects %u\n", psn + 3, psn + 3,
		     peer_psn + 1);
	CHECK_EQUAL(occurrences(text, "  owner "), 1);

	text = output_of("skiffctl qp %s --json | jq -c '.[] | del(%s) | [.[]][:17]'", name_of(end),
			 ".format, .frame_bytes, .integrity");
	expect_words(text, "[\"%s\",%u,\"RC\",\"RTS\",false,0,%d,\"engine\",\"%s\",%zu,",
		     near.device->name, end->qp->qp_num, getpid(), carrier,
		     mtu_bytes(end->setup.mtu));
	expect_words(text, ",\"%s\",\"%s\",%u,%u,%u,%u,0]", address_text(&near), address_text(&far),
		     end->peer->qp->qp_num, psn + 3, psn + 3, peer_psn + 1);
}

static void direct_connection(void)
{
	describes("direct");
}

static void wire_connection(void)
{
	describes("wire");
}

static void break_by_rkey(struct end *end)
{
	struct request bad = sized(end, IBV_WR_RDMA_WRITE, 8);

	set_rkey(&bad, 0xabcdef12);
	post(end, &bad, 1);
	expect_send(end, bad.wr.wr_id, IBV_WC_REM_ACCESS_ERR);
	expect_event(&far, IBV_EVENT_QP_ACCESS_ERR, end->peer->qp);
}

static void selects(void)
{
	struct end *good = pair(IBV_QPT_RC), *bad = pair(IBV_QPT_RC);
	const char *text;

	break_by_rkey(bad);
	text = output_of("exec skiffctl qp");
	expect_words(text, "QP 1: GSI, RTS\n  owner    the kernel\n");
	CHECK_EQUAL(occurrences(text, ": RC, "), 4);
	text = output_of("exec skiffctl qp Failed");
	CHECK_EQUAL(occurrences(text, "  owner "), 2);
	CHECK_EQUAL(occurrences(text, ": RC, ERR"), 2);
	text = output_of("exec skiffctl qp %s", far.device->name);
	CHECK_EQUAL(occurrences(text, ": RC, "), far.device == near.device ? 4 : 2);
	expect_words(output_of("exec skiffctl qp %s %#x", near.device->name, good->qp->qp_num),
		     "QP %u: RC, RTS", good->qp->qp_num);
}

static void direct_mistakes(void)
{
	const char *name = near.device->name;

	expect_words(output_of("skiffctl qp %s 5 2>&1; echo $?", name), "has no QP 5 that you can");
	expect_words(output_of("skiffctl qp %s 16777216 2>&1; echo $?", name), "or 'failed'\n2\n");
	expect_words(output_of("skiffctl qp %s 1 2 2>&1; echo $?", name), "unexpected '2'");
	expect_words(output_of("skiffctl qp nope 2>&1; echo $?"), "no such skiff device\n1\n");
}

static void expect_secrets(const char *text, bool told)
{
	static const char *const secrets[] = { "0xabcdef12", " at 0x", "PSNs", ", from " };

	expect_words(text, "the peer refused");
	for (int i = 0; i < COUNT_OF(secrets); i++)
		CHECK_EQUAL(!!strstr(text, secrets[i]), told);
}

static void direct_secrets(void)
{
	struct side *side;
	struct end *end;

	CHECK_OK(seteuid(NOBODY));
	side = new_side();
	CHECK_OK(seteuid(0));
	end = join(new_end(side, defaults(IBV_QPT_RC)), new_end(&far, defaults(IBV_QPT_RC)));
	break_by_rkey(end);

	step("the owner");
	expect_secrets(output_of(AS_USER "%s", NOBODY, name_of(end)), true);
	step("the administrator");
	expect_secrets(output_of("exec skiffctl qp %s", name_of(end)), true);
	step("another user");
	expect_secrets(output_of(AS_USER "%s", 1234, name_of(end)), false);
	step("the root of a user namespace");
	expect_secrets(output_of("exec unshare --user --map-root-user skiffctl qp %s",
				 name_of(end)),
		       false);
}

/* The program runs in the first namespace, and each end sends from one of its own. */
static void wire_namespaces(void)
{
	struct end *end = pair(IBV_QPT_RC);
	const char *text;

	step("a container that only shares the devices");
	expect_words(output_of("exec unshare --net --user --map-root-user skiffctl qp --json"),
		     "[]\n");
	step("the host's administrator, from anywhere");
	CHECK_EQUAL(occurrences(output_of("exec unshare --net skiffctl qp"), "PSNs"), 2);
	step("the namespace that the far end sends from");
	text = output_of("exec nsenter --net=/run/netns/skiff-b " NOT_ADMIN "skiffctl qp");
	expect_words(text, "%s QP %u: RC", far.device->name, end->peer->qp->qp_num);
	expect_words(text, "%s QP 1: GSI", far.device->name);
	CHECK_EQUAL(occurrences(text, "  owner "), 2);
	CHECK_EQUAL(occurrences(text, "PSNs"), 0);
}

static const struct test_case cases[] = {
	CASE(direct_connection, CLASSIC), CASE(wire_connection, CLASSIC),
	CASE(selects, CLASSIC),		  CASE(direct_mistakes, CLASSIC),
	CASE(direct_secrets, CLASSIC),	  CASE(wire_namespaces, CLASSIC),
};

TOPIC(listing, cases)
