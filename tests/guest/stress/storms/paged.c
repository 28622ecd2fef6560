// SPDX-License-Identifier: GPL-2.0 OR BSD-2-Clause
/* A storm of XRC traffic in on-demand memory whose mappings keep changing, until it is killed. */

#include <signal.h>
#include <sys/mman.h>
#include <sys/wait.h>

#include "storm.h"

#define PAGE (4 * KIB)
#define PAGES 64
#define AREA_BYTES (PAGES * PAGE)
#define ANONYMOUS (MAP_PRIVATE | MAP_ANONYMOUS)

static void *disturb(void *area)
{
	for (;;) {
		uint8_t *start = (uint8_t *)area + dice(2 * PAGES - 8) * PAGE;
		size_t length = any_size(8) * PAGE;

		if (one_in(8))
			munmap(start, length);
		else if (one_in(8) && !fork())
			_exit(EXIT_SUCCESS);
		else
			madvise(start, length, one_in(2) ? MADV_DONTNEED : MADV_PAGEOUT);
		usleep(dice(20000));
		mmap(start, length, PROT_READ | PROT_WRITE, ANONYMOUS | MAP_FIXED_NOREPLACE, -1, 0);
		waitpid(-1, NULL, WNOHANG);
	}
}

static struct slice register_half(struct side *side, uint8_t *bytes)
{
	struct buffer *buffer = allocate(sizeof(*buffer));

	*buffer = (struct buffer){ bytes, bytes, AREA_BYTES };
	return register_at((struct slice){ buffer, 0, AREA_BYTES }, side->pd,
			   FULL_ACCESS | IBV_ACCESS_ON_DEMAND, (uintptr_t)bytes);
}

/* Returns whether it worked. */
static bool try_one(struct end *end, struct slice local, struct slice remote)
{
	static const enum ibv_wr_opcode opcodes[] = { IBV_WR_SEND, IBV_WR_RDMA_WRITE,
						      IBV_WR_RDMA_READ };
	size_t length = any_size(AREA_BYTES / 2);
	struct request one = request(end, ANY_OF(opcodes),
				     part(local, dice(AREA_BYTES / 2), length),
				     part(remote, dice(AREA_BYTES / 2), length));
	struct ibv_wc wc;

	prepare(end, &one, 1);
	post(end, &one, 1);
	AWAIT(poll_cq(end->setup.send_cq, 1, &wc));
	if (!wc.status && one.wr.opcode == IBV_WR_SEND)
		expect_receive(end->peer, one.receive_id, IBV_WC_SUCCESS);
	if (wc.status)
		CHECK(wc.status == IBV_WC_LOC_PROT_ERR || wc.status == IBV_WC_REM_ACCESS_ERR ||
		      wc.status == IBV_WC_REM_OP_ERR);
	return !wc.status;
}

static _Noreturn void run_until_killed(atomic_uint *successes)
{
	/* Far below where the kernel puts mappings, so that nothing else lands in its holes. */
	uint8_t *area = mmap((void *)(1UL << 36), 2 * AREA_BYTES, PROT_READ | PROT_WRITE,
			     ANONYMOUS | MAP_FIXED_NOREPLACE, -1, 0);
	struct slice local, remote;
	struct ibv_xrcd *xrcd;
	pthread_t thread;

	CHECK(area != MAP_FAILED);
	side_open(&near);
	side_open(&far);
	local = register_half(&near, area);
	remote = register_half(&far, area + AREA_BYTES);
	xrcd = new_xrcd(&far, -1);
	CHECK_OK(pthread_create(&thread, NULL, disturb, area));
	for (;;) {
		void *mark = allocate(1);
		struct end *end = xrc_pair_in(xrcd);

		while (try_one(end, local, remote))
			++*successes;
		release_down_to(mark);
	}
}

unsigned int paged_round(unsigned int number)
{
	atomic_uint *successes = shared_memory(sizeof(*successes));
	unsigned int goal = 5 + dice(30);
	uint64_t seed = random_bits();
	pid_t child = fork_child();
	int status;

	if (!child) {
		seed_dice(seed);
		run_until_killed(successes);
	}
	AWAIT(*successes >= goal);
	CHECK_OK(kill(child, SIGKILL));
	CHECK_EQUAL(waitpid(child, &status, 0), child);
	CHECK_EQUAL(status, SIGKILL);
	CHECK_OK(munmap(successes, sizeof(*successes)));
	return goal;
}
