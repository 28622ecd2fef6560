// SPDX-License-Identifier: GPL-2.0 OR BSD-2-Clause
/* The order in which requests take effect, and the order of bytes within one. */
#include <pthread.h>
#include <stdatomic.h>

#include "../../harness/harness.h"

#define LONG_MESSAGE (40 * KIB + 1)

static void later_write_wins(void)
{
	struct end *end = pair(IBV_QPT_RC);
	struct slice target = memory(&far, LONG_MESSAGE);
	struct request chain[] = {
		request(end, IBV_WR_RDMA_WRITE, memory(&near, LONG_MESSAGE), target),
		request(end, IBV_WR_RDMA_WRITE, memory(&near, 9),
			part(target, LONG_MESSAGE - 9, 9)),
		request(end, IBV_WR_RDMA_WRITE, memory(&near, 5000), part(target, 3, 5000)),
	};

	run(end, chain, COUNT_OF(chain));
}

static void sees_earlier_write(enum ibv_wr_opcode opcode)
{
	struct end *end = pair(IBV_QPT_RC);
	struct slice target = memory(&far, 40 * KIB);
	struct request chain[] = {
		request(end, IBV_WR_RDMA_WRITE, memory(&near, target.length), target),
		request(end, opcode, memory(&near, 8), part(target, target.length - 8, 8)),
	};

	run(end, chain, COUNT_OF(chain));
}

static void receive_follows_write(enum ibv_wr_opcode opcode)
{
	struct end *end = pair(IBV_QPT_RC);
	struct request chain[] = { sized(end, IBV_WR_RDMA_WRITE, 200 * KIB),
				   sized(end, opcode, 1) };

	prepare(end, chain, 2);
	post(end, chain, 2);
	expect_arrived(end->peer, &chain[1]);
	for (int i = 0; i < 2; i++) {
		model_effect(&chain[i]);
		check_memory(chain[i].remote);
	}
	expect_sent(end, &chain[0]);
	expect_sent(end, &chain[1]);
}

static void mixed_chain(void)
{
	static const enum ibv_wr_opcode opcodes[] = {
		IBV_WR_RDMA_READ,	    IBV_WR_SEND,	  IBV_WR_ATOMIC_FETCH_AND_ADD,
		IBV_WR_RDMA_WRITE,	    IBV_WR_SEND_WITH_IMM, IBV_WR_ATOMIC_CMP_AND_SWP,
		IBV_WR_RDMA_WRITE_WITH_IMM,
	};
	struct end *end = pair(IBV_QPT_RC);
	struct request chain[16];

	for (int i = 0; i < COUNT_OF(chain); i++)
		chain[i] = sized(end, opcodes[i % COUNT_OF(opcodes)], i % 2 ? i : 9000 + i);
	run(end, chain, COUNT_OF(chain));
}

static void one_read_at_a_time(void)
{
	struct setup setup = defaults(IBV_QPT_RC);
	struct end *end;

	setup.reads = 1;
	end = pair_with(setup);
	run(end, many(end, IBV_WR_RDMA_READ, 5000, 12), 12);
}

static void fence_forwards_result(enum ibv_wr_opcode opcode)
{
	struct end *end = pair(IBV_QPT_RC);
	struct request chain[3] = { sized(end, opcode, LONG_MESSAGE) };
	struct slice result = chain[0].local;

	chain[1] = request(end, IBV_WR_SEND, result, memory(&far, result.length));
	chain[1].wr.send_flags |= IBV_SEND_FENCE;
	chain[2] = request(end, IBV_WR_RDMA_WRITE, result, memory(&far, result.length));
	run(end, chain, COUNT_OF(chain));
}

static void fence_protects_read(void)
{
	struct end *end = pair(IBV_QPT_RC);
	struct request chain[2] = { sized(end, IBV_WR_RDMA_READ, 200 * KIB) };

	chain[1] = request(end, IBV_WR_RDMA_WRITE, memory(&near, 8),
			   part(chain[0].remote, 200 * KIB - 8, 8));
	chain[1].wr.send_flags |= IBV_SEND_FENCE;
	run(end, chain, COUNT_OF(chain));
}

/* The main thread fills this in before the watcher starts; only the flag changes after. */
struct watch {
	struct slice target;
	uint8_t last_byte;
	atomic_bool started;
};

/* Spins as ib_write_lat does. */
static void *watch_last_byte(void *argument)
{
	struct watch *watch = argument;
	size_t length = watch->target.length, tail = length < 64 ? length : 64;
	uint8_t *last = bytes_of(watch->target) + length - 1;
	struct wait wait = {};

	step("%zu bytes, as the last one lands", length);
	watch->started = true;
	for (int spins = 1; __atomic_load_n(last, __ATOMIC_ACQUIRE) != watch->last_byte; spins++)
		if (spins % 100000 == 0)
			wait_more(&wait, "the last byte");
	check_memory(part(watch->target, length - tail, tail));
	check_memory(watch->target);
	return NULL;
}

static void watch_writes(struct end *end, size_t length, int count)
{
	struct request *writes = many(end, IBV_WR_RDMA_WRITE, length, count);
	struct watch watch = { .target = { writes->remote.buffer, 0, length * count } };
	pthread_t watcher;

	for (int i = 0; i < count; i++)
		model_effect(&writes[i]);
	watch.last_byte = bytes_of(writes[count - 1].local)[length - 1];
	bytes_of(watch.target)[length * count - 1] = ~watch.last_byte;
	CHECK_OK(pthread_create(&watcher, NULL, watch_last_byte, &watch));
	WAIT_UNTIL(watch.started);
	post(end, writes, count);
	CHECK_OK(pthread_join(watcher, NULL));
	finish(end, writes, count);
}

static void last_byte_last(void)
{
	static const size_t sizes[] = { 2, 63, 1023, 4 * KIB, 4 * KIB + 1, 100 * KIB + 7 };
	struct end *end = pair(IBV_QPT_RC);

	for (int i = 0; i < COUNT_OF(sizes); i++)
		watch_writes(end, sizes[i], 1);
}

static void writes_land_in_order(void)
{
	struct end *end = pair(IBV_QPT_RC);

	watch_writes(end, 8, 16);
	watch_writes(end, 5001, 16);
}

static const struct test_case cases[] = {
	CASE(later_write_wins, DATA),
	EACH(sees_earlier_write, READS | BIT(IBV_WR_ATOMIC_FETCH_AND_ADD), DATA),
	EACH(receive_follows_write, TWO_SIDED, DATA | CLASSIC),
	CASE(mixed_chain, DATA),
	CASE(one_read_at_a_time, DATA),
	EACH(fence_forwards_result, READS | ATOMICS, DATA),
	CASE(fence_protects_read, DATA),
	CASE(last_byte_last, DATA | CLASSIC),
	CASE(writes_land_in_order, DATA | CLASSIC),
};

TOPIC(ordering, cases)
