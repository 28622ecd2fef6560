// SPDX-License-Identifier: GPL-2.0 OR BSD-2-Clause
/* Jobs. Each case has keys and cgroups of its own, so that one failure does not bring on more. */
#include <glob.h>
#include <limits.h>
#include <netinet/in.h>
#include <net/ethernet.h>
#include <netinet/ip.h>
#include <netinet/udp.h>
#include <signal.h>
#include <sys/mman.h>
#include <sys/prctl.h>
#include <sys/stat.h>
#include <sys/wait.h>
#include <unistd.h>

#include <infiniband/skiffdv.h>

#include "support.h"

#define CGROUPS "/sys/fs/cgroup"
#define CPU1_ONLINE "/sys/devices/system/cpu/cpu1/online"
#define ROCE_PORT 4791

static void remove_cgroup(void *path)
{
	CHECK_OK(rmdir(path));
	free(path);
}

static char *new_cgroup(const char *parent, int number)
{
	char *path;

	CHECK(asprintf(&path, "%s/job%d", parent, number) > 0);
	CHECK(!mkdir(path, 0755) || errno == EEXIST);
	return own(path, NULL, remove_cgroup);
}

static void delete_job(void *key)
{
	skiffctl("job del %d", (int)(intptr_t)key);
}

/* Returns its cgroup. */
static char *new_job_under(const char *parent, int key, const char *terms)
{
	char *cgroup = new_cgroup(parent, key);

	skiffctl("job add %d cgroup %s%s%s", key, cgroup, *terms ? " " : "", terms);
	own((void *)(intptr_t)key, NULL, delete_job);
	return cgroup;
}

static char *new_job(int key, const char *terms)
{
	return new_job_under(CGROUPS, key, terms);
}

static void move_into(const char *cgroup)
{
	char path[PATH_MAX];

	snprintf(path, sizeof(path), "%s/cgroup.procs", cgroup);
	CHECK(try_write_file(path, "0"));
}

static void close_side(void *object)
{
	struct side *side = object;

	CHECK_OK(ibv_dealloc_pd(side->pd));
	CHECK_OK(ibv_close_device(side->context));
	free(side);
}

/* The process is in the cgroup only while it opens the device: the context keeps the job. */
static struct side *open_in(const char *cgroup, const struct side *like)
{
	struct side *side = MUST(malloc(sizeof(*side)));

	*side = (struct side){ .device = like->device, .source = like->source };
	move_into(cgroup);
	side_open(side);
	move_into(CGROUPS);
	return own(side, NULL, close_side);
}

static struct skiffdv_job job_of(const struct side *side)
{
	struct skiffdv_job job;

	CHECK_OK(skiffdv_query_job(side->context, &job, sizeof(job)));
	return job;
}

static void expect_no_job(const struct side *side)
{
	struct skiffdv_job job;

	CHECK_EQUAL(skiffdv_query_job(side->context, &job, sizeof(job)), ENOENT);
}

/* Keys */

static void members_talk(void)
{
	char *cgroup = new_job(32766, "");
	struct side *one = open_in(cgroup, &near), *other = open_in(cgroup, &far);
	struct end *end = connect_sides(one, other, defaults(IBV_QPT_RC));
	__be16 pkey;

	exchange(end, IBV_WR_SEND, 8);
	exchange(end, IBV_WR_RDMA_WRITE, 70 * KIB);
	exchange(end, IBV_WR_RDMA_READ, 70 * KIB);
	exchange(end, IBV_WR_ATOMIC_FETCH_AND_ADD, 8);
	exchange(connect_sides(one, other, defaults(IBV_QPT_UC)), IBV_WR_SEND, 8);
	exchange(connect_sides(one, other, defaults(IBV_QPT_UD)), IBV_WR_SEND, 8);
	CHECK_OK(ibv_query_pkey(one->context, PORT, 0, &pkey));
	CHECK_EQUAL(pkey, 0xffff);
	step("outside the job");
	exchange(pair(IBV_QPT_RC), IBV_WR_SEND, 8);
}

static void expect_apart(struct side *from, struct side *to)
{
	static const struct {
		enum ibv_qp_type type;
		enum ibv_wr_opcode opcode;
	} attempts[] = {
		{ IBV_QPT_RC, IBV_WR_SEND },	  { IBV_QPT_RC, IBV_WR_RDMA_WRITE },
		{ IBV_QPT_RC, IBV_WR_RDMA_READ }, { IBV_QPT_RC, IBV_WR_ATOMIC_FETCH_AND_ADD },
		{ IBV_QPT_UC, IBV_WR_SEND },	  { IBV_QPT_UD, IBV_WR_SEND },
	};

	for (int i = 0; i < COUNT_OF(attempts); i++) {
		int64_t before = counter(to, "drop_bad_pkey");

		step("attempt %d", i);
		post_in_vain(connect_sides(from, to, impatient(attempts[i].type)),
			     attempts[i].opcode);
		WAIT_UNTIL(counter(to, "drop_bad_pkey") > before);
	}
}

static void others_cannot(void)
{
	struct side *one = open_in(new_job(1, ""), &near), *other = open_in(new_job(2, ""), &far);

	expect_apart(one, other);
	expect_apart(one, &far);
	expect_apart(&near, other);
}

static void multicast_stays_inside(void)
{
	char *cgroup = new_job(3, "");
	struct side *insider = open_in(cgroup, &far);
	struct end *end = connect_sides(open_in(cgroup, &near), insider, defaults(IBV_QPT_UD));
	struct end *member = new_member(insider, end);
	int64_t before = counter(&far, "drop_bad_pkey");
	struct request send = to_group(end);

	receive(new_member(&far, end), memory(&far, 256));
	send.receive_id = receive(member, send.remote);
	post(end, &send, 1);
	expect_sent(end, &send);
	expect_arrived(member, &send);
	model_effect(&send);
	WAIT_UNTIL(counter(&far, "drop_bad_pkey") == before + 1);
}

/* Returns the partition key of the next RoCE packet, or -1 if none has come. */
static int overhear(int listener)
{
	struct {
		struct iphdr ip;
		struct udphdr udp;
		uint16_t opcode_and_flags, pkey;
	} packet;

	if (recv(listener, &packet, sizeof(packet), MSG_DONTWAIT) < 0 ||
	    packet.ip.protocol != IPPROTO_UDP || ntohs(packet.udp.dest) != ROCE_PORT)
		return -1;
	return ntohs(packet.pkey);
}

static void wire_carries_key(void)
{
	char *cgroup = new_job(0x1234, "");
	struct side *one = open_in(cgroup, &near), *other = open_in(cgroup, &far);
	int listener = socket(AF_PACKET, SOCK_DGRAM, htons(ETHERTYPE_IP));

	CHECK(listener >= 0);
	exchange(connect_sides(one, other, defaults(IBV_QPT_UD)), IBV_WR_SEND, 8);
	WAIT_UNTIL(overhear(listener) == 0x9234);
	exchange(pair(IBV_QPT_UD), IBV_WR_SEND, 8);
	WAIT_UNTIL(overhear(listener) == 0xffff);
	close(listener);
}

/* A QP that sends to @target, with every packet marked as if a switch were congested. */
static struct end *marking_end(struct side *side, struct end *target)
{
	struct end *end = new_end(side, impatient(IBV_QPT_RC));
	struct ibv_qp_attr attr;
	int mask;

	end->peer = target;
	raise_to(end, IBV_QPS_INIT);
	mask = transition(end, IBV_QPS_RTR, &attr);
	attr.ah_attr.grh.traffic_class = IPTOS_ECN_CE;
	CHECK_OK(ibv_modify_qp(end->qp, &attr, mask));
	move_to(end, IBV_QPS_RTS);
	return end;
}

static void wire_marks_slow_no_other_job(void)
{
	struct side *intruder = open_in(new_job(4, ""), &near);
	int64_t before = counter(&far, "sent_cnps"), drops = counter(&far, "drop_bad_pkey");
	struct end *victim = pair(IBV_QPT_RC)->peer, *friend = marking_end(&near, victim);
	struct request write = sized(friend, IBV_WR_RDMA_WRITE, 8);

	post_in_vain(marking_end(intruder, victim), IBV_WR_RDMA_WRITE);
	WAIT_UNTIL(counter(&far, "drop_bad_pkey") > drops);
	CHECK_EQUAL(counter(&far, "sent_cnps"), before);
	step("with the right key");
	post(friend, &write, 1);
	expect_send(friend, write.wr.wr_id, IBV_WC_RETRY_EXC_ERR);
	model_effect(&write);
	WAIT_UNTIL(counter(&far, "sent_cnps") > before && matches_model(write.remote));
}

/* Membership */

static void nearest_job_counts(void)
{
	char *outer = new_job(10, ""), *inner = new_job_under(outer, 11, "");
	char *later = new_cgroup(CGROUPS, 12);
	struct side *early = open_in(later, &near);

	CHECK_EQUAL(job_of(open_in(outer, &near)).key, 10);
	CHECK_EQUAL(job_of(open_in(new_cgroup(new_cgroup(outer, 0), 0), &near)).key, 10);
	CHECK_EQUAL(job_of(open_in(new_cgroup(inner, 0), &near)).key, 11);
	expect_no_job(&near);
	skiffctl("job add 12 cgroup %s", later);
	expect_no_job(early);
	skiffctl("job del 12");
}

static void deleted_job_holds(void)
{
	char *cgroup = new_cgroup(CGROUPS, 20);
	struct side *side;
	void *mark;

	skiffctl("job add 20 cgroup %s mrs 2", cgroup);
	side = open_in(cgroup, &near);
	skiffctl("job del 20");
	skiffctl_says("job 20 (deleted)", "job show");
	expect_no_job(open_in(cgroup, &near));
	skiffctl_says("still has a device open", "job add 20 cgroup %s", cgroup);
	skiffctl_says("no such job", "job del 20");

	step("without its cgroup");
	release(cgroup);
	skiffctl_says("\"cgroup\":null", "--json job show 20");
	mark = allocate(1);
	post_in_vain(connect_sides(side, &far, impatient(IBV_QPT_RC)), IBV_WR_RDMA_WRITE);
	CHECK_EQUAL(job_of(side).mrs.used, 1);
	CHECK_EQUAL(job_of(side).mrs.limit, 2);
	audit_owned();
	release_down_to(mark);

	step("after its last context");
	release(side);
	skiffctl_says("no such job", "job show 20");
	new_job(20, "");
}

/* Limits */

static struct ibv_qp *try_qp(struct side *side, struct ibv_cq *cq)
{
	struct setup setup = defaults(IBV_QPT_RC);

	setup.send_cq = cq;
	setup.recv_cq = cq;
	return try_create_qp(side, &setup);
}

static void limits_span_devices(void)
{
	char *cgroup = new_job(30, "qps 2 cqs 2 mrs 2"), *neighbour = new_job(31, "qps 2");
	struct side *one = open_in(cgroup, &near), *other = open_in(cgroup, &far);
	struct end *bystander = connect_sides(open_in(neighbour, &near), open_in(neighbour, &far),
					      defaults(IBV_QPT_RC));
	int64_t before = counter(&near, "job_limit_err");
	struct ibv_cq *cq = new_cq(one, 4, NULL), *other_cq = new_cq(other, 4, NULL);
	struct ibv_qp *other_qp = MUST(try_qp(other, other_cq));
	struct skiffdv_job job;

	MUST(try_qp(one, cq));
	memory(one, 8);
	memory(other, 8);
	CHECK_REFUSED(try_qp(one, cq), EDQUOT);
	CHECK_REFUSED(try_create_cq(one, 4, NULL, 0), EDQUOT);
	CHECK_REFUSED(ibv_reg_mr(one->pd, &job, sizeof(job), 0), EDQUOT);
	CHECK_EQUAL(counter(&near, "job_limit_err") - before, 3);
	job = job_of(other);
	CHECK(job.qps.used == 2 && job.cqs.used == 2 && job.mrs.used == 2 && job.refusals == 3);
	CHECK(job.qps.limit == 2 && job.pinned_bytes.limit == SKIFFDV_JOB_UNLIMITED);
	skiffctl_says("contexts  2\n  objects   8\n  qps       2 of 2\n", "job show 30");

	step("in another job");
	exchange(bystander, IBV_WR_SEND, 8);
	CHECK_EQUAL(job_of(bystander->side).refusals, 0);
	step("after making room");
	release(other_qp);
	MUST(try_qp(one, cq));
}

/* A side's PD is one object. */
static void contexts_and_objects(void)
{
	char *cgroup = new_job(35, "contexts 2 objects 4");
	struct side *one = open_in(cgroup, &near), *other = open_in(cgroup, &far);
	struct ibv_srq_init_attr srq = { .attr = { 1, 1, 0 } };
	struct ibv_ah_attr path = path_to(one, &far.gid);
	struct ibv_cq *cq = new_cq(one, 4, NULL);
	struct ibv_pd *last = new_pd(other);
	struct skiffdv_job job;

	move_into(cgroup);
	CHECK_REFUSED(ibv_open_device(near.device), EDQUOT);
	move_into(CGROUPS);
	CHECK_REFUSED(ibv_alloc_pd(one->context), EDQUOT);
	CHECK_REFUSED(ibv_create_ah(one->pd, &path), EDQUOT);
	CHECK_REFUSED(ibv_create_srq(one->pd, &srq), EDQUOT);
	CHECK_REFUSED(ibv_alloc_mw(one->pd, IBV_MW_TYPE_1), EDQUOT);
	CHECK_REFUSED(ibv_alloc_dm(one->context, &(struct ibv_alloc_dm_attr){ .length = 8 }),
		      EDQUOT);
	CHECK_REFUSED(skiffdv_create_cntr(one->context, 0), EDQUOT);
	CHECK_REFUSED(ibv_reg_mr(one->pd, &job, sizeof(job), 0), EDQUOT);
	CHECK_REFUSED(try_qp(one, cq), EDQUOT);
	job = job_of(one);
	CHECK(job.contexts.used == 2 && job.contexts.limit == 2);
	CHECK(job.objects.used == 4 && job.objects.limit == 4);
	CHECK(!job.qps.used && !job.mrs.used && !job.pinned_bytes.used);
	release(last);
	MUST(try_qp(one, cq));

	step("for a program that knows only the first members");
	job.contexts.used = 77;
	CHECK_OK(skiffdv_query_job(one->context, &job, offsetof(struct skiffdv_job, contexts)));
	CHECK(job.qps.used == 1 && job.contexts.used == 77);
}

/* The PD, the QP and its two CQs leave room for one. */
static void attachments_are_objects(void)
{
	const union ibv_gid one = { .raw = { 0xff, 0x0e, [15] = 1 } };
	const union ibv_gid other = { .raw = { 0xff, 0x0e, [15] = 2 } };
	struct side *side = open_in(new_job(34, "objects 5"), &near);
	struct ibv_qp *qp = new_end(side, defaults(IBV_QPT_UD))->qp;

	CHECK_EQUAL(ibv_attach_mcast(qp, &far.gid, 0), EINVAL);
	CHECK_EQUAL(job_of(side).objects.used, 4);
	CHECK_OK(ibv_attach_mcast(qp, &one, 0));
	CHECK_EQUAL(ibv_attach_mcast(qp, &other, 0), EDQUOT);
	CHECK_OK(ibv_detach_mcast(qp, &one, 0));
	CHECK_EQUAL(job_of(side).objects.used, 4);
}

static void need_not_isolate(void)
{
	struct side *inside = open_in(new_job(5, "isolate off"), &near);

	CHECK_EQUAL(job_of(inside).flags, SKIFFDV_JOB_NOT_ISOLATED);
	exchange(connect_sides(inside, &far, defaults(IBV_QPT_RC)), IBV_WR_SEND, 8);
}

static void pinned_pages(void)
{
	const size_t page = getpagesize();
	uint8_t *start =
		mmap(NULL, 8 * page, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
	struct side *side;
	struct ibv_mr *mr;
	char terms[32];

	CHECK(start != MAP_FAILED);
	snprintf(terms, sizeof(terms), "pinned %zuK", 4 * page / KIB);
	side = open_in(new_job(32, terms), &near);
	CHECK_REFUSED(ibv_reg_mr(side->pd, start + 1, 4 * page, 0), EDQUOT);
	CHECK_REFUSED(ibv_reg_mr(side->pd, (void *)page, page, 0), EFAULT);
	CHECK_OK(ibv_dereg_mr(MUST(ibv_reg_mr(side->pd, start, 4 * page, 0))));
	mr = MUST(ibv_reg_mr(side->pd, start + page - 1, 2, 0));
	CHECK_EQUAL(job_of(side).pinned_bytes.used, 2 * page);

	step("registering again, which needs room for the old pages and the new");
	CHECK(ibv_rereg_mr(mr, IBV_REREG_MR_CHANGE_TRANSLATION, NULL, start, 3 * page, 0));
	CHECK_EQUAL(errno, EDQUOT);
	CHECK_EQUAL(job_of(side).pinned_bytes.used, 2 * page);
	CHECK_OK(ibv_rereg_mr(mr, IBV_REREG_MR_CHANGE_TRANSLATION, NULL, start, page, 0));
	CHECK_OK(ibv_rereg_mr(mr, IBV_REREG_MR_CHANGE_ACCESS, NULL, NULL, 0, FULL_ACCESS));
	CHECK_EQUAL(job_of(side).pinned_bytes.used, page);
	CHECK_OK(ibv_dereg_mr(mr));
	CHECK_EQUAL(job_of(side).pinned_bytes.used, 0);
	CHECK_EQUAL(job_of(side).mrs.used, 0);
	CHECK_OK(munmap(start, 8 * page));
}

static void pinned_device_memory(void)
{
	struct ibv_alloc_dm_attr attr = { .length = getpagesize() + 1 };
	struct side *side;
	struct ibv_dm *dm;
	struct ibv_mr *mr;
	char terms[32];

	snprintf(terms, sizeof(terms), "pinned %dK", 3 * getpagesize() / KIB);
	side = open_in(new_job(39, terms), &near);
	dm = MUST(ibv_alloc_dm(side->context, &attr));
	CHECK_REFUSED(ibv_alloc_dm(side->context, &attr), EDQUOT);
	mr = MUST(ibv_reg_dm_mr(side->pd, dm, 0, attr.length, IBV_ACCESS_ZERO_BASED));
	CHECK_EQUAL(job_of(side).pinned_bytes.used, 2 * getpagesize());
	CHECK_EQUAL(job_of(side).mrs.used, 1);
	CHECK_OK(ibv_dereg_mr(mr));
	CHECK_OK(ibv_free_dm(dm));
	CHECK(!job_of(side).pinned_bytes.used && !job_of(side).mrs.used);
}

static void killed_process_pays_back(void)
{
	char *cgroup = new_job(33, "qps 1");
	struct side *side = open_in(cgroup, &near);
	struct ibv_cq *cq = new_cq(side, 4, NULL);
	pid_t child = fork();
	int status;

	CHECK(child >= 0);
	if (!child) {
		struct side *own_side = open_in(cgroup, &far);

		/* If the case fails, it must not stay behind and keep the output open. */
		CHECK_OK(prctl(PR_SET_PDEATHSIG, SIGKILL));
		new_end(own_side, defaults(IBV_QPT_RC));
		memory(own_side, 8);
		raise(SIGSTOP);
	}
	CHECK(waitpid(child, &status, WUNTRACED) == child && WIFSTOPPED(status));
	CHECK_REFUSED(try_qp(side, cq), EDQUOT);
	CHECK_OK(kill(child, SIGKILL));
	CHECK_EQUAL(waitpid(child, &status, 0), child);
	WAIT_UNTIL(job_of(side).cqs.used == 1 && !job_of(side).pinned_bytes.used);
	MUST(try_qp(side, cq));
}

/* Engine threads */

static int engine_threads(void)
{
	char name[32];
	glob_t found;
	int count = 0;

	CHECK_OK(glob("/proc/[0-9]*/comm", GLOB_NOSORT, NULL, &found));
	for (size_t i = 0; i < found.gl_pathc; i++)
		count += try_read_file(found.gl_pathv[i], name, sizeof(name)) &&
			 strstr(name, "skiff_engine/");
	globfree(&found);
	return count;
}

static void expect_unpolled(struct end *end)
{
	exchange(end, IBV_WR_RDMA_WRITE, 8);
	linger();
	CHECK(!is_polled(end->side));
}

static void own_engine_threads(void)
{
	struct side *first, *second;
	struct end *end;
	char *cgroup;

	if (access(CPU1_ONLINE, W_OK))
		skip("it needs a second CPU");
	cgroup = new_job(40, "cpus 1");
	start_engine("none", "10s");
	CHECK_EQUAL(engine_threads(), 0);
	first = open_in(cgroup, &near);
	second = open_in(cgroup, &near);
	CHECK_EQUAL(engine_threads(), 1);
	release(first);
	end = connect_sides(second, second, defaults(IBV_QPT_RC));
	wake_engine(end);
	expect_unpolled(pair(IBV_QPT_RC));

	step("while its CPU is offline, and the device has a thread");
	CHECK(try_write_file(CPU1_ONLINE, "0"));
	set_engine("0", "10s");
	expect_unpolled(end);
	set_engine("none", "10s");
	CHECK(try_write_file(CPU1_ONLINE, "1"));
	wake_engine(end);

	step("after its last context");
	audit_owned();
	release_down_to(second);
	WAIT_UNTIL(!engine_threads());
}

static const struct test_case keys[] = {
	CASE(members_talk, CLASSIC),	 CASE(others_cannot, CLASSIC),
	CASE(need_not_isolate, CLASSIC), CASE(multicast_stays_inside, CLASSIC),
	CASE(wire_carries_key, CLASSIC), CASE(wire_marks_slow_no_other_job, CLASSIC),
};

static const struct test_case jobs[] = {
	CASE(nearest_job_counts, CLASSIC),	 CASE(deleted_job_holds, CLASSIC),
	CASE(limits_span_devices, CLASSIC),	 CASE(pinned_pages, CLASSIC),
	CASE(killed_process_pays_back, CLASSIC), CASE(own_engine_threads, CLASSIC),
	CASE(pinned_device_memory, CLASSIC),	 CASE(contexts_and_objects, CLASSIC),
	CASE(attachments_are_objects, CLASSIC),
};

TOPIC(key, keys)
TOPIC(job, jobs)
