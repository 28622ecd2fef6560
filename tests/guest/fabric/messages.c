// SPDX-License-Identifier: GPL-2.0 OR BSD-2-Clause
/* Messages, with and without tags. */

#include "fixture.h"

/* Around the limits of inline and of eager messages. */
static const size_t sizes[] = { 0, 1, 128, 129, 5000, 64 * KIB, 64 * KIB + 1, 300 * KIB };

static void send_tag(struct end *from, const void *data, size_t length, uint64_t tag)
{
	POST(fi_tsend(from->ep, data, length, NULL, from->peer, tag, NULL));
}

static void receive_tag(void *buffer, size_t room, fi_addr_t from, uint64_t tag, uint64_t ignore)
{
	POST(fi_trecv(b->ep, buffer, room, NULL, from, tag, ignore, buffer));
}

static struct fi_cq_err_entry tagged_call(void *buffer, size_t room, uint64_t tag, void *context,
					  uint64_t flags)
{
	struct fi_msg_tagged msg = {
		&(struct iovec){ buffer, room }, NULL, !!buffer, FI_ADDR_UNSPEC, tag, 0, context, 0
	};

	MUST(fi_trecvmsg(b->ep, &msg, flags));
	return next_completion(b->rx, &(fi_addr_t){ 0 });
}

static struct fi_cq_err_entry await_unexpected(uint64_t tag)
{
	struct fi_cq_err_entry entry;

	while ((entry = tagged_call(NULL, 0, tag, NULL, FI_PEEK)).err == FI_ENOMSG)
		let_all_progress();
	MUST(entry.err);
	return entry;
}

/* The byte after the room must stay as it is. */
static void transfer(size_t length, size_t room, bool expected)
{
	char *data = pattern(length, room), *buffer = calloc(1, room + 1);
	size_t fits = length < room ? length : room;
	struct fi_cq_err_entry entry;

	if (expected)
		receive_tag(buffer, room, b->peer, 0x700, 0xff);
	POST(fi_tsenddata(a->ep, data, length, NULL, 0xc0ffee, a->peer, 0x742, data));
	if (!expected) {
		EXPECT(await_unexpected(0x742).len, length);
		receive_tag(buffer, room, FI_ADDR_UNSPEC, 0x700, 0xff);
	}
	entry = expect_completion(b->rx, buffer, fits < length ? FI_ETRUNC : 0);
	EXPECT(entry.flags, FI_TAGGED | FI_RECV | FI_REMOTE_CQ_DATA);
	EXPECT(entry.len, fits);
	EXPECT(entry.olen, length - fits);
	EXPECT(entry.tag, 0x742);
	EXPECT(entry.data, 0xc0ffee);
	expect_pattern(buffer, fits, room);
	EXPECT(buffer[fits], 0);
	EXPECT(expect_completion(a->tx, data, 0).flags, FI_TAGGED | FI_SEND);
}

static void every_size_expected_or_not(void)
{
	open_pair((struct options){});
	for (size_t i = 0; i < 2 * ARRAY_SIZE(sizes); i++)
		transfer(sizes[i / 2], sizes[i / 2] + i % 3, i % 2);
	close_end(a);
	close_end(b);
}

static void truncation_keeps_the_connection(void)
{
	open_pair((struct options){});
	for (size_t i = 2; i < 2 * ARRAY_SIZE(sizes); i++)
		transfer(sizes[i / 2], sizes[i / 2] / 2, i % 2);
}

static void vectors(void)
{
	open_pair((struct options){});
	for (size_t i = 2; i < ARRAY_SIZE(sizes); i++) {
		size_t length = sizes[i];
		char *data = pattern(length, i), *buffer = calloc(1, length), head[3], start[50];
		struct iovec from[] = { { head, 3 }, { NULL, 0 }, { data + 3, length - 3 } };
		struct iovec to[] = { { start, 50 }, { buffer + 50, length - 50 } };

		memcpy(head, data, sizeof(head));
		memset(data, 0, sizeof(head));
		POST(fi_recvv(b->ep, to, NULL, 2, FI_ADDR_UNSPEC, buffer));
		POST(fi_sendv(a->ep, from, NULL, 3, a->peer, data));
		EXPECT(expect_completion(b->rx, buffer, 0).len, length);
		expect_completion(a->tx, data, 0);
		EXPECT(buffer[0], 0);
		expect_pattern(memcpy(buffer, start, sizeof(start)), length, i);
	}
}

static void tags_and_messages_do_not_mix(void)
{
	char tagged = 0, plain = 0;

	open_pair((struct options){});
	receive_tag(&tagged, 1, FI_ADDR_UNSPEC, 0, ~0ULL);
	POST(fi_recv(b->ep, &plain, 1, NULL, FI_ADDR_UNSPEC, &plain));
	POST(fi_inject(a->ep, "p", 1, a->peer));
	POST(fi_tinject(a->ep, "t", 1, a->peer, 0));
	EXPECT(expect_completion(b->rx, &plain, 0).flags, FI_MSG | FI_RECV);
	expect_completion(b->rx, &tagged, 0);
	EXPECT(plain << 8 | tagged, 'p' << 8 | 't');
	expect_none(a->tx);
}

static void directed_receives(void)
{
	struct end *c = open_end((struct options){});
	char from_a = 0, from_c = 0;
	fi_addr_t of_c, sender;

	open_pair((struct options){});
	of_c = meet(b, c->name);
	c->peer = meet(c, b->name);
	receive_tag(&from_c, 1, of_c, 5, 0);
	receive_tag(&from_a, 1, b->peer, 5, 0);
	send_tag(a, "a", 1, 5);
	EXPECT(next_completion(b->rx, &sender).op_context, &from_a);
	EXPECT(sender, b->peer);
	send_tag(a, "A", 1, 6);
	await_unexpected(6);
	send_tag(c, "c", 1, 5);
	EXPECT(next_completion(b->rx, &sender).op_context, &from_c);
	EXPECT(sender, of_c);
	EXPECT(from_a << 8 | from_c, 'a' << 8 | 'c');
	receive_tag(&from_c, 1, of_c, 6, 0);
	expect_none(b->rx);
}

/* There are more receives and masks than the device holds, and they race with the messages. */
static void matching_keeps_the_order(void)
{
	enum {
		COUNT = 3000
	};
	static uint32_t words[COUNT];
	uint32_t sent = 0, posted = 0;

	open_pair((struct options){});
	srandom(1);
	while (sent < COUNT || posted < COUNT) {
		for (int burst = posted ? random() % 40 : 1200; burst && posted < COUNT;
		     burst--, posted++)
			receive_tag(&words[posted], 4, posted % 3 ? b->peer : FI_ADDR_UNSPEC, 1,
				    posted % 50 << 1);
		for (int burst = random() % 120; burst && sent < COUNT; burst--, sent++)
			POST(fi_tinject(a->ep, &sent, 4, a->peer, 1));
	}
	for (uint32_t i = 0; i < COUNT; i++)
		MUST(next_completion(b->rx, &(fi_addr_t){ 0 }).err);
	for (uint32_t i = 0; i < COUNT; i++)
		EXPECT(words[i], i);
}

static void peek_claim_and_discard(void)
{
	open_pair((struct options){});
	EXPECT(tagged_call(NULL, 0, 1, NULL, FI_PEEK).err, FI_ENOMSG);
	for (size_t length = 100; length < MIB; length *= 1000) {
		char *data = pattern(length, 1), *buffer = calloc(1, length), context;

		for (uint64_t tag = 1; tag <= 3; tag++)
			send_tag(a, data, length, tag);
		await_unexpected(3);
		EXPECT(tagged_call(NULL, 0, 1, &context, FI_PEEK | FI_CLAIM).len, length);
		EXPECT(tagged_call(NULL, 0, 1, NULL, FI_PEEK).err, FI_ENOMSG);
		EXPECT(tagged_call(buffer, length, 0, &context, FI_CLAIM).len, length);
		expect_pattern(buffer, length, 1);
		MUST(tagged_call(NULL, 0, 2, NULL, FI_PEEK | FI_DISCARD).err);
		MUST(tagged_call(NULL, 0, 3, &context, FI_PEEK | FI_CLAIM).err);
		MUST(tagged_call(NULL, 0, 0, &context, FI_CLAIM | FI_DISCARD).err);
		for (uint64_t tag = 1; tag <= 3; tag++) {
			expect_completion(a->tx, NULL, 0);
			EXPECT(tagged_call(NULL, 0, tag, NULL, FI_PEEK).err, FI_ENOMSG);
		}
	}
}

/* No message comes to make the device empty its ring of tags. */
static void cancelling(void)
{
	char first = 0, second = 0;

	open_pair((struct options){});
	for (int i = 0; i < 2100; i++) {
		receive_tag(&first, 1, FI_ADDR_UNSPEC, 1, 0);
		if (i == 2099)
			receive_tag(&second, 1, FI_ADDR_UNSPEC, 1, 0);
		MUST(fi_cancel(&b->ep->fid, &first));
		expect_completion(b->rx, &first, FI_ECANCELED);
	}
	send_tag(a, "x", 1, 1);
	expect_completion(b->rx, &second, 0);
	EXPECT(first << 8 | second, 'x');
}

static void multi_receive(void)
{
	enum {
		PART = 70 * KIB
	};
	char *buffer = malloc(3 * PART), *data = pattern(PART, 2);
	struct fi_msg msg = {
		&(struct iovec){ buffer, 2 * PART + 110 }, NULL, 1, FI_ADDR_UNSPEC, buffer, 0
	};
	const size_t lengths[] = { 100, PART, PART };
	char *next = buffer;

	open_pair((struct options){});
	POST(fi_send(a->ep, data, lengths[0], NULL, a->peer, NULL));
	expect_completion(a->tx, NULL, 0);
	let_all_progress();
	MUST(fi_recvmsg(b->ep, &msg, FI_MULTI_RECV));
	for (size_t i = 0; i < ARRAY_SIZE(lengths); next += lengths[i++]) {
		struct fi_cq_err_entry entry;

		if (i)
			POST(fi_send(a->ep, data, lengths[i], NULL, a->peer, NULL));
		entry = expect_completion(b->rx, buffer, 0);
		EXPECT(entry.buf, next);
		EXPECT(entry.len, lengths[i]);
		EXPECT(!!(entry.flags & FI_MULTI_RECV), i == 2);
		expect_pattern(next, lengths[i], 2);
	}
}

static void empty_messages_cannot_flood_a_multi_receive(void)
{
	char buffer[KIB];
	struct fi_msg msg = { &(struct iovec){ buffer, KIB }, NULL, 1, FI_ADDR_UNSPEC, buffer, 0 };
	int sent = 0;

	open_pair((struct options){});
	connect_pair();
	MUST(fi_recvmsg(b->ep, &msg, FI_MULTI_RECV));
	for (int idle = 0; sent < 2000 && idle < 200;) {
		if (!fi_inject(a->ep, NULL, 0, a->peer)) {
			sent++;
			idle = 0;
		} else {
			idle++;
			let_all_progress();
		}
	}
	/* The CQ's size, the endpoint's buffers and the sender's queue. */
	CHECK(sent <= 1024 + 128 + 64);
	while (sent--)
		expect_completion(b->rx, buffer, 0);
}

/* Fills the peer's buffers, and then the queue to it. Returns how many messages that takes. */
static int jam(struct end *from)
{
	int sent = 0;

	for (int idle = 0; idle < 200; idle++) {
		for (; !fi_tinject(from->ep, NULL, 0, from->peer, 9); idle = 0)
			sent++;
		let_all_progress();
	}
	return sent;
}

static void unjam(struct end *to, int count)
{
	while (count--) {
		POST(fi_trecv(to->ep, NULL, 0, NULL, FI_ADDR_UNSPEC, 9, 0, NULL));
		expect_completion(to->rx, NULL, 0);
	}
}

/* Each is a rendezvous. */
static void send_to_be_matched(uint64_t kind, int count)
{
	struct iovec byte = { "r", 1 };

	while (count--)
		POST(kind == FI_MSG ?
			     fi_sendmsg(a->ep, &(struct fi_msg){ &byte, NULL, 1, a->peer, a, 0 },
					FI_MATCH_COMPLETE) :
			     fi_tsendmsg(a->ep,
					 &(struct fi_msg_tagged){ &byte, NULL, 1, a->peer, 1, 0, a,
								  0 },
					 FI_MATCH_COMPLETE));
}

/* If B held its buffers back for these, and A did the same, neither would ever go on. */
static void receives_that_cannot_fetch_hold_up_no_others(void)
{
	char buffer[KIB];
	struct fi_msg msg = { &(struct iovec){ buffer, KIB }, NULL, 1, FI_ADDR_UNSPEC, buffer, 0 };
	int jammed;

	open_pair((struct options){ .buffered = 1 });
	connect_pair();
	jammed = jam(b);
	MUST(fi_recvmsg(b->ep, &msg, FI_MULTI_RECV));
	send_to_be_matched(FI_MSG, 400);
	POST(fi_inject(a->ep, "eager", 5, a->peer));
	EXPECT(expect_completion(b->rx, buffer, 0).len, 5);
	unjam(a, jammed);
	for (int i = 0; i < 400; i++) {
		EXPECT(expect_completion(b->rx, buffer, 0).len, 1);
		expect_completion(a->tx, a, 0);
	}
}

/* The rendezvous keep the device's spare tags, so the DELs lie behind ADDs that have to wait. */
static void cancelling_while_the_device_has_no_tag(void)
{
	struct fi_cq_tagged_entry entry;
	int jammed, cancelled = 0;
	char byte, last;

	open_pair((struct options){ .buffered = 1 });
	connect_pair();
	jammed = jam(b);
	for (int i = 0; i < 1200; i++)
		receive_tag(i == 1022 || i == 1023 ? &last : &byte, 1, FI_ADDR_UNSPEC, 1, 0);
	send_to_be_matched(FI_TAGGED, 100);
	expect_none(b->rx);
	MUST(fi_cancel(&b->ep->fid, &last));
	MUST(fi_cancel(&b->ep->fid, &last));
	expect_none(b->rx);
	unjam(a, jammed);
	for (int i = 0; i < 102; i++) {
		struct fi_cq_err_entry error = {};

		if (fi_cq_sread(b->rx, &entry, 1, NULL, -1) == 1)
			continue;
		EXPECT(fi_cq_readerr(b->rx, &error, 0), 1);
		cancelled += error.err == FI_ECANCELED && error.op_context == &last;
	}
	EXPECT(cancelled, 2);
}

static void selective_completion(void)
{
	char bytes[2] = "";
	struct fi_msg to = { &(struct iovec){ bytes + 1, 1 }, NULL, 1, FI_ADDR_UNSPEC, &b, 0 };
	struct fi_msg from = { &(struct iovec){ "2", 1 }, NULL, 1, 0, &a, 0 };

	open_pair((struct options){ .selective = true });
	POST(fi_recv(b->ep, bytes, 1, NULL, FI_ADDR_UNSPEC, NULL));
	POST(fi_recvmsg(b->ep, &to, FI_COMPLETION));
	POST(fi_send(a->ep, "1", 1, NULL, a->peer, NULL));
	POST(fi_sendmsg(a->ep, &from, FI_COMPLETION));
	expect_completion(a->tx, &a, 0);
	expect_completion(b->rx, &b, 0);
	MUST(memcmp(bytes, "12", 2));
}

static void match_complete_waits_for_the_receive(void)
{
	struct fi_msg_tagged msg = { &(struct iovec){ "m", 1 }, NULL, 1, 0, 9, 0, &a, 0 };
	char byte;

	open_pair((struct options){});
	POST(fi_tsendmsg(a->ep, &msg, FI_MATCH_COMPLETE));
	await_unexpected(9);
	expect_none(a->tx);
	receive_tag(&byte, 1, FI_ADDR_UNSPEC, 9, 0);
	expect_completion(b->rx, &byte, 0);
	expect_completion(a->tx, &a, 0);
	EXPECT(byte, 'm');
}

static void unexpected_messages_are_bounded(void)
{
	enum {
		COUNT = 400,
		SIZE = 1000
	};
	char buffer[SIZE];
	int sent = 0, idle = 0;

	open_pair((struct options){ .buffered = 16 * KIB });
	connect_pair();
	while (sent < COUNT && idle < 200) {
		bool taken = !fi_tsend(a->ep, pattern(SIZE, sent), SIZE, NULL, a->peer, 1, NULL);

		sent += taken;
		idle = taken ? 0 : idle + 1;
		let_all_progress();
	}
	/* The copies, the endpoint's buffers and the sender's queue. */
	CHECK(sent <= 16 + 128 + 64);
	for (int received = 0; received < COUNT; received++) {
		if (sent < COUNT)
			sent += !fi_tsend(a->ep, pattern(SIZE, sent), SIZE, NULL, a->peer, 1, NULL);
		if (sent == received)
			send_tag(a, pattern(SIZE, sent++), SIZE, 1);
		receive_tag(buffer, SIZE, FI_ADDR_UNSPEC, 1, 0);
		expect_completion(b->rx, buffer, 0);
		expect_pattern(buffer, SIZE, received);
	}
}

static void bad_calls_are_refused(void)
{
	static char data[KIB];
	struct iovec many[5] = {};

	open_pair((struct options){ .caps = FI_MSG | FI_SEND });
	EXPECT(fi_recv(a->ep, data, 1, NULL, FI_ADDR_UNSPEC, NULL), -FI_EOPNOTSUPP);
	EXPECT(fi_tsend(a->ep, data, 1, NULL, a->peer, 0, NULL), -FI_EOPNOTSUPP);
	EXPECT(fi_write(a->ep, data, 1, NULL, a->peer, 0, 0, NULL), -FI_EOPNOTSUPP);
	EXPECT(fi_send(a->ep, data, 1, NULL, 77, NULL), -FI_EINVAL);
	EXPECT(fi_sendv(a->ep, many, NULL, 5, a->peer, NULL), -FI_EINVAL);
	EXPECT(fi_inject(a->ep, data, a->info->tx_attr->inject_size + 1, a->peer), -FI_EMSGSIZE);
	EXPECT(fi_sendmsg(a->ep, &(struct fi_msg){}, FI_FENCE), -FI_EBADFLAGS);
	EXPECT(fi_ep_bind(a->ep, &a->tx->fid, FI_RECV), -FI_EOPBADSTATE);
}

const struct test message_tests[] = {
	TEST(every_size_expected_or_not),
	TEST(truncation_keeps_the_connection),
	TEST(vectors),
	TEST(tags_and_messages_do_not_mix),
	TEST(directed_receives),
	TEST(matching_keeps_the_order),
	TEST(peek_claim_and_discard),
	TEST(cancelling),
	TEST(multi_receive),
	TEST(empty_messages_cannot_flood_a_multi_receive),
	TEST(receives_that_cannot_fetch_hold_up_no_others),
	TEST(cancelling_while_the_device_has_no_tag),
	TEST(selective_completion),
	TEST(match_complete_waits_for_the_receive),
	TEST(unexpected_messages_are_bounded),
	TEST(bad_calls_are_refused),
	{},
};
