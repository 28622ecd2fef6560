// SPDX-License-Identifier: GPL-2.0 OR BSD-2-Clause
/* $LISTENER is the IPv4 address of the machine that listens, and is unset on that machine. */
#include <arpa/inet.h>
#include <netinet/tcp.h>
#include <unistd.h>

#include "meeting.h"

#define MEETING_PORT 18600

struct card {
	/* The same on both machines for as long as they are in step. */
	uint64_t id;
	union ibv_gid gid;
	uint32_t qp_number, psn;
};

struct target {
	uint64_t address;
	uint64_t rkey;
};

static int line;

bool is_listener(void)
{
	return !getenv("LISTENER");
}

static int patient_socket(void)
{
	/* The other machine may first have to wait out a failure of its own. */
	struct timeval limit = { .tv_sec = 2 * patience_seconds };
	int made = socket(AF_INET, SOCK_STREAM, 0), on = 1;

	CHECK_OK(setsockopt(made, SOL_SOCKET, SO_RCVTIMEO, &limit, sizeof(limit)));
	CHECK_OK(setsockopt(made, SOL_SOCKET, SO_REUSEADDR, &on, sizeof(on)));
	CHECK_OK(setsockopt(made, IPPROTO_TCP, TCP_NODELAY, &on, sizeof(on)));
	return made;
}

static void hang_up(void *descriptor)
{
	close(*(int *)descriptor);
}

void meet(void)
{
	struct sockaddr_in address = { .sin_family = AF_INET, .sin_port = htons(MEETING_PORT) };
	int ours = patient_socket();

	step("meeting the other machine");
	if (is_listener()) {
		CHECK_OK(bind(ours, (struct sockaddr *)&address, sizeof(address)));
		CHECK_OK(listen(ours, 1));
		line = accept(ours, NULL, NULL);
		CHECK(line >= 0);
		close(ours);
	} else {
		CHECK(inet_pton(AF_INET, getenv("LISTENER"), &address.sin_addr));
		WAIT_UNTIL(!connect(ours, (struct sockaddr *)&address, sizeof(address)));
		line = ours;
	}
	own(&line, NULL, hang_up);
}

/* Replaces our bytes with the other machine's. */
static void trade(void *bytes, ssize_t length)
{
	if (send(line, bytes, length, MSG_NOSIGNAL) != length ||
	    recv(line, bytes, length, MSG_WAITALL) != length)
		fail("the other machine has failed, or is silent");
}

void keep_step(void)
{
	char token = 0;

	trade(&token, sizeof(token));
}

static struct end *stand_in(const struct end *end, const struct card *card)
{
	struct end *peer = allocate(sizeof(*peer));

	peer->setup = end->setup;
	peer->setup.psn = card->psn;
	peer->side = allocate(sizeof(*peer->side));
	*peer->side = *end->side;
	peer->side->gid = card->gid;
	peer->qp = allocate(sizeof(*peer->qp));
	peer->qp->qp_num = card->qp_number;
	return peer;
}

struct end *distant_pair(struct setup setup)
{
	uint64_t id = new_id();
	struct card card;
	struct end *end;

	/* The two directions must not get by on each other's sequence numbers. */
	setup.psn -= is_listener();
	end = new_end(&near, setup);
	card = (struct card){ id, near.gid, end->qp->qp_num, setup.psn };
	trade(&card, sizeof(card));
	CHECK_EQUAL(card.id, id);
	CHECK(memcmp(&card.gid, &near.gid, sizeof(card.gid)));
	introduce(end, stand_in(end, &card));
	raise_to(end, IBV_QPS_RTS);
	return end;
}

void aim_at_twins(struct request *requests, int count)
{
	struct target *targets = allocate(count * sizeof(*targets));

	for (int i = 0; i < count; i++) {
		targets[i].address = address_of(requests[i].remote);
		targets[i].rkey = requests[i].remote.buffer->mr->rkey;
	}
	trade(targets, count * sizeof(*targets));
	for (int i = 0; i < count; i++) {
		if (is_send(requests[i].wr.opcode))
			continue;
		set_remote_address(&requests[i], targets[i].address);
		set_rkey(&requests[i], targets[i].rkey);
	}
}
