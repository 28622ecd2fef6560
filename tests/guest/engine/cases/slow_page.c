// SPDX-License-Identifier: GPL-2.0 OR BSD-2-Clause
/* While an on-demand fault waits, its process can go on changing its mappings and using verbs. */
#include <fcntl.h>
#include <linux/fs.h>
#include <linux/userfaultfd.h>
#include <poll.h>
#include <sys/ioctl.h>
#include <sys/mman.h>
#include <sys/syscall.h>
#include <sys/wait.h>
#include <unistd.h>

#include "support.h"

#define PAGE (4 * KIB)

static void deregister(void *mr)
{
	CHECK_OK(ibv_dereg_mr(mr));
}

static void *map_page(int flags, int fd)
{
	void *page = mmap(NULL, PAGE, PROT_READ | PROT_WRITE, flags, fd, 0);

	CHECK(page != MAP_FAILED);
	return page;
}

/* Returns a WRITE that waits for @page. */
static struct request stall_on(struct end *end, void *page)
{
	struct ibv_mr *mr = ibv_reg_mr(far.pd, page, PAGE, FULL_ACCESS | IBV_ACCESS_ON_DEMAND);
	struct request write = sized(end, IBV_WR_RDMA_WRITE, 8);
	int64_t before = counter(&far, "page_faults");

	own(MUST(mr), NULL, deregister);
	set_rkey(&write, mr->rkey);
	set_remote_address(&write, (uintptr_t)page);
	post(end, &write, 1);
	WAIT_UNTIL(counter(&far, "page_faults") > before);
	linger();
	return write;
}

static void go_on_meanwhile(struct end *stalled)
{
	CHECK_OK(munmap(map_page(MAP_PRIVATE | MAP_ANONYMOUS, -1), PAGE));
	exchange(pair(IBV_QPT_RC), IBV_WR_SEND, 8);
	expect_empty(stalled->setup.send_cq);
}

static void expect_written(struct end *end, const struct request *write, const void *page)
{
	expect_sent(end, write);
	CHECK_OK(memcmp(page, bytes_of(write->local), write->local.length));
}

/* A child thaws it, when told or at last, as a process that is stuck could not. */
static void frozen_file_system(void)
{
	const char *folder = getenv("FREEZABLE");
	struct end *end = pair(IBV_QPT_RC);
	int file, told[2], status;
	struct request write;
	pid_t child;
	void *page;

	if (!folder)
		skip("FREEZABLE names no folder");
	file = open(folder, O_TMPFILE | O_RDWR, 0600);
	CHECK_OK(ftruncate(file, PAGE));
	page = map_page(MAP_SHARED, file);
	CHECK_OK(pipe(told));
	CHECK_OK(ioctl(file, FIFREEZE, 0));
	child = fork();
	if (!child) {
		close(told[1]);
		poll(&(struct pollfd){ .fd = told[0], .events = POLLIN }, 1,
		     patience_seconds * 1000);
		_exit(ioctl(file, FITHAW, 0));
	}
	write = stall_on(end, page);
	go_on_meanwhile(end);
	close(told[1]);
	CHECK(waitpid(child, &status, 0) == child && !status);
	expect_written(end, &write, page);
	CHECK_OK(munmap(page, PAGE) || close(file) || close(told[0]));
}

static void page_that_the_process_supplies(void)
{
	int faults = syscall(SYS_userfaultfd, O_CLOEXEC);
	void *page = map_page(MAP_PRIVATE | MAP_ANONYMOUS, -1);
	struct uffdio_range range = { (uintptr_t)page, PAGE };
	struct uffdio_register wanted = { .range = range, .mode = UFFDIO_REGISTER_MODE_MISSING };
	struct end *end = pair(IBV_QPT_RC);
	struct request write;

	if (faults < 0)
		skip("the kernel has no userfaultfd");
	CHECK_OK(ioctl(faults, UFFDIO_API, &(struct uffdio_api){ .api = UFFD_API }));
	CHECK_OK(ioctl(faults, UFFDIO_REGISTER, &wanted));
	write = stall_on(end, page);
	go_on_meanwhile(end);
	CHECK_OK(ioctl(faults, UFFDIO_ZEROPAGE, &(struct uffdio_zeropage){ .range = range }));
	expect_written(end, &write, page);
	CHECK_OK(munmap(page, PAGE) || close(faults));
}

static const struct test_case cases[] = {
	CASE(frozen_file_system, CLASSIC),
	CASE(page_that_the_process_supplies, CLASSIC),
};

TOPIC(slow_page, cases)
