// SPDX-License-Identifier: GPL-2.0 OR BSD-2-Clause
/* Endpoints of processes that are in the job of lib.sh. */

#include <signal.h>
#include <sys/prctl.h>
#include <unistd.h>

#include "fixture.h"

#define KEY 42

static void join_the_job(void)
{
	char command[100];

	snprintf(command, sizeof(command), "echo %d >/sys/fs/cgroup/fabric/cgroup.procs", getpid());
	MUST(system(command));
}

static void a_job_shows_in_the_domain(void)
{
	struct fi_info *hints = hints_for((struct options){}), *info;
	uint32_t other_key = KEY + 1;
	struct fi_domain_attr *attr;
	struct fid_domain *domain;

	join_the_job();
	open_pair((struct options){});
	connect_pair();
	attr = a->info->domain_attr;
	EXPECT(attr->auth_key_size, sizeof(other_key));
	EXPECT(*(uint32_t *)attr->auth_key, KEY);
	EXPECT(attr->ep_cnt, 2);
	EXPECT(attr->mr_cnt, 9);
	EXPECT(attr->cntr_cnt, 60);

	attr->auth_key = (void *)&other_key;
	EXPECT(fi_domain(a->fabric, a->info, &domain, NULL), -FI_EACCES);
	hints->domain_attr->auth_key = attr->auth_key;
	hints->domain_attr->auth_key_size = attr->auth_key_size;
	EXPECT(fi_getinfo(FI_VERSION(1, 17), NULL, NULL, 0, hints, &info), -FI_ENODATA);
}

static void a_job_that_has_no_more_qps_keeps_its_connections(void)
{
	struct end *c;

	join_the_job();
	open_pair((struct options){});
	connect_pair();
	c = open_end((struct options){});
	EXPECT(fi_send(c->ep, NULL, 0, NULL, meet(c, b->name), NULL), -EDQUOT);
	connect_pair();
}

static void another_job_is_refused(void)
{
	int pipe_ends[2];
	char name[sizeof(a->name)];

	MUST(pipe(pipe_ends));
	if (!fork()) {
		prctl(PR_SET_PDEATHSIG, SIGKILL);
		join_the_job();
		b = open_end((struct options){ .second = true });
		EXPECT(write(pipe_ends[1], b->name, sizeof(name)), sizeof(name));
		pause();
	}
	EXPECT(read(pipe_ends[0], name, sizeof(name)), sizeof(name));
	a = open_end((struct options){});
	EXPECT(a->info->domain_attr->auth_key_size, 0);
	POST(fi_send(a->ep, NULL, 0, NULL, meet(a, name), name));
	expect_completion(a->tx, name, FI_EACCES);
}

const struct test job_tests[] = {
	TEST(a_job_shows_in_the_domain),
	TEST(a_job_that_has_no_more_qps_keeps_its_connections),
	TEST(another_job_is_refused),
	{},
};
