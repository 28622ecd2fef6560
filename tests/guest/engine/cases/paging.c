// SPDX-License-Identifier: GPL-2.0 OR BSD-2-Clause
/* On-demand paging. */

#include <pthread.h>
#include <sys/mman.h>
#include <sys/syscall.h>
#include <sys/wait.h>
#include <unistd.h>

#include "support.h"

#define PAGE (4 * KIB)
#define HUGE_PAGE (2 * MIB)
#define TEBIBYTE (1ULL << 40)
#define PAGED_ACCESS (FULL_ACCESS | IBV_ACCESS_ON_DEMAND)
#define ANONYMOUS (MAP_PRIVATE | MAP_ANONYMOUS | MAP_NORESERVE)

static int64_t faults(void)
{
	return counter(&near, "page_faults") + counter(&far, "page_faults");
}

static void deregister(void *mr)
{
	CHECK_OK(ibv_dereg_mr(mr));
}

static struct ibv_mr *own_mr(struct ibv_mr *mr)
{
	return own(MUST(mr), NULL, deregister);
}

static void *map(size_t length, int flags, int fd)
{
	void *bytes = mmap(NULL, length, PROT_READ | PROT_WRITE, flags, fd, 0);

	CHECK(bytes != MAP_FAILED);
	/* khugepaged would move the pages at a time of its own, which costs further faults. */
	if (!(flags & MAP_HUGETLB))
		CHECK_OK(madvise(bytes, length, MADV_NOHUGEPAGE));
	return bytes;
}

/* A slice of zeros that nobody has touched. It has no guards, and is checked only when used. */
static struct slice adopt(uint8_t *bytes, size_t length, struct ibv_mr *mr)
{
	struct buffer *buffer = allocate(sizeof(*buffer));

	*buffer =
		(struct buffer){ bytes, map(length, ANONYMOUS, -1), length, (uintptr_t)bytes, mr };
	return (struct slice){ buffer, 0, length };
}

static struct slice on_demand(struct side *side, uint8_t *bytes, size_t length)
{
	return adopt(bytes, length, own_mr(ibv_reg_mr(side->pd, bytes, length, PAGED_ACCESS)));
}

/* It starts 24 bytes before the end of a page. */
static struct slice untouched(struct side *side, size_t length)
{
	return on_demand(side, (uint8_t *)map(length + PAGE, ANONYMOUS, -1) + PAGE - 24, length);
}

static struct slice whole_pages(struct side *side, size_t length)
{
	return on_demand(side, map(length, ANONYMOUS, -1), length);
}

static void run_between(struct end *end, enum ibv_wr_opcode opcode, struct slice local,
			struct slice remote)
{
	scramble(opcode == IBV_WR_RDMA_READ || is_atomic(opcode) ? remote : local);
	exchange_between(end, opcode, local, remote);
}

/* The first time faults, and the second does not. */
static void fault_at_both_ends(struct end *end, enum ibv_wr_opcode opcode, size_t length)
{
	size_t size = is_atomic(opcode) ? sizeof(uint64_t) : length;
	struct slice local = untouched(&near, size);
	struct slice remote =
		untouched(&far, size + (end->setup.type == IBV_QPT_UD ? GRH_BYTES : 0));
	int64_t before = faults();

	step("%zu bytes", size);
	run_between(end, opcode, local, remote);
	CHECK_RANGE(faults() - before, 2, INT64_MAX);
	before = faults();
	run_between(end, opcode, local, remote);
	CHECK_EQUAL(faults(), before);
}

static void reliable(enum ibv_wr_opcode opcode)
{
	struct end *end = pair(IBV_QPT_RC);

	fault_at_both_ends(end, opcode, 8);
	fault_at_both_ends(end, opcode, 5000);
	fault_at_both_ends(end, opcode, MIB + 70 * KIB);
}

static void extended_reliable(enum ibv_wr_opcode opcode)
{
	fault_at_both_ends(xrc_pair_in(new_xrcd(&far, -1)), opcode, 70 * KIB);
}

static void destroy_srq(void *srq)
{
	CHECK_OK(ibv_destroy_srq(srq));
}

static void shared_receives(void)
{
	struct ibv_srq_init_attr attr = { .attr = { .max_wr = 4, .max_sge = 1 } };
	struct setup setup = defaults(IBV_QPT_RC);

	setup.srq = own(MUST(ibv_create_srq(far.pd, &attr)), NULL, destroy_srq);
	fault_at_both_ends(join(new_end(&near, defaults(IBV_QPT_RC)), new_end(&far, setup)),
			   IBV_WR_SEND, 70 * KIB);
}

static void datagrams_keep_their_order(void)
{
	struct end *end = pair(IBV_QPT_UD);
	struct slice remote = whole_pages(&far, 4 * PAGE);
	struct request sends[4];

	fault_at_both_ends(end, IBV_WR_SEND_WITH_IMM, 200);
	for (int i = 0; i < COUNT_OF(sends); i++)
		sends[i] = request(end, IBV_WR_SEND, memory(&near, 100),
				   part(remote, i * PAGE, 100 + GRH_BYTES));
	run(end, sends, COUNT_OF(sends));
}

static void pipelined(enum ibv_wr_opcode opcode)
{
	size_t size = is_atomic(opcode) ? sizeof(uint64_t) : 3000;
	struct slice local = whole_pages(&near, 12 * PAGE), remote = whole_pages(&far, 12 * PAGE);
	struct end *end = pair(IBV_QPT_RC);
	struct request chain[12];

	scramble(opcode == IBV_WR_RDMA_READ || is_atomic(opcode) ? remote : local);
	for (int i = 0; i < COUNT_OF(chain); i++)
		chain[i] = request(end, opcode, part(local, i * PAGE, size),
				   part(remote, i * PAGE, size));
	run(end, chain, COUNT_OF(chain));
}

static void scattered(void)
{
	struct slice pieces[] = { untouched(&near, 5000), memory(&near, 100),
				  untouched(&near, 9000) };
	struct end *end = pair(IBV_QPT_RC);
	struct request read = sized(end, IBV_WR_RDMA_READ, 14100);
	struct ibv_sge sges[COUNT_OF(pieces)];
	size_t offset = 0;

	for (int i = 0; i < COUNT_OF(pieces); i++)
		sges[i] = sge_of(pieces[i]);
	read.wr.sg_list = sges;
	read.wr.num_sge = COUNT_OF(sges);
	post(end, &read, 1);
	expect_sent(end, &read);
	for (int i = 0; i < COUNT_OF(pieces); offset += pieces[i++].length) {
		model_copy(pieces[i], part(read.remote, offset, pieces[i].length));
		check_memory(pieces[i]);
	}
}

static void implicit(enum ibv_wr_opcode opcode)
{
	struct ibv_mr *here = own_mr(ibv_reg_mr(near.pd, NULL, SIZE_MAX, PAGED_ACCESS));
	struct ibv_mr *there = own_mr(ibv_reg_mr(far.pd, NULL, SIZE_MAX, PAGED_ACCESS));

	run_between(pair(IBV_QPT_RC), opcode, adopt(map(9000, ANONYMOUS, -1), 9000, here),
		    adopt(map(9000, ANONYMOUS, -1), 9000, there));
}

static void implicit_stops_at_the_kernel(void)
{
	struct scene scene = scene_with(defaults(IBV_QPT_RC));
	struct request read = sized(scene.end, IBV_WR_RDMA_READ, 8);

	set_rkey(&read, own_mr(ibv_reg_mr(far.pd, NULL, SIZE_MAX, PAGED_ACCESS))->rkey);
	set_remote_address(&read, 0xffffffff81000000);
	expect_access_fault(&scene, read);
}

static void huge_pages(void)
{
	struct end *end = pair(IBV_QPT_RC);
	uint8_t *transparent = map(2 * HUGE_PAGE, ANONYMOUS, -1);
	struct slice local, remote;

	transparent += -(uintptr_t)transparent % HUGE_PAGE;
	CHECK_OK(madvise(transparent, HUGE_PAGE, MADV_HUGEPAGE));
	CHECK(try_write_file("/proc/sys/vm/nr_overcommit_hugepages", "1"));
	local = on_demand(&near, transparent, HUGE_PAGE);
	remote = on_demand(&far, map(HUGE_PAGE, MAP_PRIVATE | MAP_ANONYMOUS | MAP_HUGETLB, -1),
			   HUGE_PAGE);
	CHECK(try_write_file("/proc/sys/vm/nr_overcommit_hugepages", "0"));
	run_between(end, IBV_WR_RDMA_WRITE, part(local, MIB + 5, 70 * KIB),
		    part(remote, 77, 70 * KIB));
}

static void sparse_tebibyte(void)
{
	struct end *end = pair(IBV_QPT_RC);
	struct slice local = memory(&near, 100), remote;
	int64_t before = kernel_memory();

	remote = whole_pages(&far, TEBIBYTE);
	for (size_t offset = 0; offset < TEBIBYTE; offset += TEBIBYTE / 16 + 1)
		run_between(end, IBV_WR_RDMA_WRITE, local, part(remote, offset, 100));
	/* One bit for each page would be 32 MiB. */
	CHECK_RANGE(kernel_memory() - before, INT64_MIN, 16 * MIB);
}

static void remote_mapping_is_missing(enum ibv_wr_opcode opcode)
{
	struct scene scene = scene_with(defaults(IBV_QPT_RC));
	struct slice local = memory(&near, 8), remote = whole_pages(&far, PAGE);
	int64_t before = counter(&far, "page_fault_err");

	run_between(scene.end, opcode, local, part(remote, 0, 8));
	CHECK_OK(mprotect(bytes_of(remote), PAGE,
			  opcode == IBV_WR_RDMA_READ ? PROT_NONE : PROT_READ));
	expect_access_fault(&scene, request(scene.end, opcode, local, part(remote, 0, 8)));
	CHECK_EQUAL(counter(&far, "page_fault_err") - before, 1);
}

static void local_mapping_is_missing(enum ibv_wr_opcode opcode)
{
	struct scene scene = scene_with(defaults(IBV_QPT_RC));
	struct slice local = whole_pages(&near, PAGE);
	struct request bad = request(scene.end, opcode, local, memory(&far, PAGE));

	CHECK_OK(mprotect(bytes_of(local), PAGE, PROT_NONE));
	expect_local_fault(&scene, bad, IBV_WC_LOC_PROT_ERR);
}

static void receive_is_unmapped(void)
{
	struct scene scene = scene_with(defaults(IBV_QPT_RC));
	struct request bad =
		request(scene.end, IBV_WR_SEND, memory(&near, PAGE), whole_pages(&far, PAGE));

	prepare(scene.end, &bad, 1);
	CHECK_OK(munmap(bytes_of(bad.remote), PAGE));
	expect_receive_fault(&scene, bad, IBV_WC_REM_OP_ERR, IBV_WC_LOC_PROT_ERR);
}

static void failure_stays_with_its_pages(void)
{
	struct end *end = pair(IBV_QPT_UC);
	struct request lost = request(end, IBV_WR_RDMA_WRITE, memory(&near, 8),
				      part(whole_pages(&far, PAGE), 0, 8));
	struct request send =
		request(end, IBV_WR_SEND, memory(&near, 8), part(whole_pages(&far, PAGE), 0, 8));
	int64_t errors = counter(&far, "page_fault_err");
	struct ibv_wc wc;

	CHECK_OK(mprotect(bytes_of(lost.remote), PAGE, PROT_NONE));
	post(end, &lost, 1);
	expect_sent(end, &lost);
	WAIT_UNTIL(counter(&far, "page_fault_err") > errors);
	prepare(end, &send, 1);
	/* Those that meet the absent page are lost. */
	do {
		post(end, &send, 1);
		expect_sent(end, &send);
		linger();
	} while (!poll_cq(end->peer->setup.recv_cq, 1, &wc));
	CHECK_EQUAL(wc.status, IBV_WC_SUCCESS);
}

static void long_send_takes_few_faults(void)
{
	struct end *end = pair(IBV_QPT_RC);
	struct slice local = memory(&near, 4 * MIB), remote = whole_pages(&far, 4 * MIB);
	int64_t before = counter(&far, "page_faults");

	exchange_between(end, IBV_WR_SEND, local, remote);
	CHECK_RANGE(counter(&far, "page_faults") - before, 1, 32);
}

static void secret_memory_is_refused(void)
{
	int file = syscall(SYS_memfd_secret, 0);
	struct scene scene;
	struct slice remote;

	if (file < 0)
		skip("the kernel has no secret memory");
	CHECK_OK(ftruncate(file, PAGE));
	scene = scene_with(defaults(IBV_QPT_RC));
	remote = on_demand(&far, map(PAGE, MAP_SHARED, file), PAGE);
	expect_access_fault(&scene,
			    request(scene.end, IBV_WR_RDMA_READ, memory(&near, PAGE), remote));
}

static void follows_the_mapping(void)
{
	struct slice local = memory(&near, 2 * PAGE), remote = whole_pages(&far, 2 * PAGE);
	struct end *end = pair(IBV_QPT_RC);

	run_between(end, IBV_WR_RDMA_WRITE, local, remote);
	step("after MADV_DONTNEED");
	CHECK_OK(madvise(bytes_of(remote), PAGE, MADV_DONTNEED));
	model_accept(remote);
	exchange_between(end, IBV_WR_RDMA_READ, local, remote);
	step("writing where the zero page was read");
	run_between(end, IBV_WR_RDMA_WRITE, local, remote);
	step("after a new mapping");
	CHECK(mmap(bytes_of(remote), 2 * PAGE, PROT_READ | PROT_WRITE, ANONYMOUS | MAP_FIXED, -1,
		   0) != MAP_FAILED);
	run_between(end, IBV_WR_RDMA_WRITE, local, remote);
}

static void child_keeps_its_copy(void)
{
	struct slice local = memory(&near, PAGE), remote = whole_pages(&far, PAGE);
	struct end *end = pair(IBV_QPT_RC);
	int go[2], status;
	pid_t child;

	run_between(end, IBV_WR_RDMA_WRITE, local, remote);
	CHECK_OK(pipe(go));
	child = fork();
	if (!child)
		_exit(read(go[0], &status, 1) != 1 || !matches_model(remote));
	run_between(end, IBV_WR_RDMA_WRITE, local, remote);
	CHECK_EQUAL(write(go[1], "", 1), 1);
	CHECK_EQUAL(waitpid(child, &status, 0), child);
	CHECK_EQUAL(status, 0);
}

struct churn {
	struct slice memory;
	atomic_bool stop;
};

/* Takes the pages from the device in every way that leaves their bytes as they are. */
static void *churn(void *argument)
{
	struct churn *churn = argument;
	uint8_t *bytes = bytes_of(churn->memory);

	while (!churn->stop) {
		pid_t child = fork();

		if (!child)
			_exit(0);
		waitpid(child, NULL, 0);
		madvise(bytes, churn->memory.length, MADV_PAGEOUT);
		try_write_file("/proc/sys/vm/compact_memory", "1");
		usleep(20000);
	}
	return NULL;
}

static void survives_churn(void)
{
	struct churn state = { .memory = whole_pages(&far, 256 * KIB) };
	struct slice local = whole_pages(&near, 256 * KIB);
	struct end *end = pair(IBV_QPT_RC);
	int64_t before = faults();
	pthread_t thread;

	CHECK_OK(pthread_create(&thread, NULL, churn, &state));
	for (int round = 0; round < 12 || faults() - before < 20; round++)
		run_between(end, round % 3 ? IBV_WR_RDMA_WRITE : IBV_WR_RDMA_READ, local,
			    state.memory);
	state.stop = true;
	pthread_join(thread, NULL);
}

static int advise(struct slice slice, enum ibv_advise_mr_advice advice)
{
	struct ibv_sge sge = sge_of(slice);

	return ibv_advise_mr(slice.buffer->mr->pd, advice, IBV_ADVISE_MR_FLAG_FLUSH, &sge, 1);
}

static void prefetch(void)
{
	struct slice local = untouched(&near, 300 * KIB), remote = untouched(&far, 300 * KIB);
	struct slice beyond = { remote.buffer, remote.length, 1 }, gone = whole_pages(&far, PAGE);
	struct end *end = pair(IBV_QPT_RC);
	int64_t before = faults();

	scramble(local);
	CHECK_OK(advise(local, IBV_ADVISE_MR_ADVICE_PREFETCH_NO_FAULT));
	CHECK_OK(advise(remote, IBV_ADVISE_MR_ADVICE_PREFETCH_WRITE));
	exchange_between(end, IBV_WR_RDMA_WRITE, local, remote);
	CHECK_EQUAL(faults(), before);
	CHECK_EQUAL(advise(beyond, IBV_ADVISE_MR_ADVICE_PREFETCH), EFAULT);
	CHECK_EQUAL(advise(memory(&far, 8), IBV_ADVISE_MR_ADVICE_PREFETCH), EINVAL);
	CHECK_OK(munmap(bytes_of(gone), PAGE));
	CHECK_EQUAL(advise(gone, IBV_ADVISE_MR_ADVICE_PREFETCH), EFAULT);
}

static void ends_in_mid_fault(void)
{
	for (int round = 0; round < 8; round++) {
		void *mark = allocate(1);
		struct end *end = pair(IBV_QPT_RC);
		struct request write = request(end, IBV_WR_RDMA_WRITE, whole_pages(&near, 4 * MIB),
					       whole_pages(&far, 4 * MIB));

		write.wr.send_flags = 0;
		post(end, &write, 1);
		usleep(round * 2000);
		move_to(end, IBV_QPS_RESET);
		move_to(end->peer, IBV_QPS_RESET);
		if (round % 2) {
			join(end, end->peer);
			fault_at_both_ends(end, IBV_WR_SEND, 5000);
		}
		release_down_to(mark);
	}
}

static const struct test_case cases[] = {
	EACH(reliable, COPIES | ATOMICS, CLASSIC),
	EACH(extended_reliable, PLAIN_COPIES | ATOMICS, CLASSIC),
	CASE(shared_receives, CLASSIC),
	CASE(datagrams_keep_their_order, CLASSIC),
	EACH(pipelined, PLAIN_COPIES | ATOMICS, CLASSIC),
	CASE(scattered, CLASSIC),
	EACH(implicit, PLAIN_COPIES, CLASSIC),
	CASE(implicit_stops_at_the_kernel, CLASSIC),
	CASE(huge_pages, CLASSIC),
	CASE(sparse_tebibyte, CLASSIC),
	EACH(remote_mapping_is_missing, ONE_SIDED, CLASSIC),
	EACH(local_mapping_is_missing, PLAIN_COPIES, CLASSIC),
	CASE(receive_is_unmapped, CLASSIC),
	CASE(failure_stays_with_its_pages, CLASSIC),
	CASE(long_send_takes_few_faults, CLASSIC),
	CASE(secret_memory_is_refused, CLASSIC),
	CASE(follows_the_mapping, CLASSIC),
	CASE(child_keeps_its_copy, CLASSIC),
	CASE(survives_churn, CLASSIC),
	CASE(prefetch, CLASSIC),
	CASE(ends_in_mid_fault, CLASSIC),
};

TOPIC(paging, cases)
