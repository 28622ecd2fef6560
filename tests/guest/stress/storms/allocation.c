// SPDX-License-Identifier: GPL-2.0 OR BSD-2-Clause
/* Fails each allocation of an operation in turn. It must then fail whole, or work all the same. */
#include <fcntl.h>
#include <sched.h>
#include <stdio.h>

#include <rdma/rdma_netlink.h>

#include "../../extensions/toolkit/fixture.h"
#include "storm.h"

#define FAULTS "/sys/kernel/debug/"
/* About what the core makes for a device, most of them for sysfs. */
#define CORE_ALLOCATIONS 8000
#define SPARE "spare"

/* @attempt calls arm() and disarm() around one step, undoes it and says whether it worked. */
/* The core's object and QP, and skiff's three private parts. */
#define XRC_RECEIVER_ALLOCATIONS 5

struct operation {
	const char *name;
	bool (*attempt)(void);
};

static int control;
static unsigned int doomed;
static bool struck;

static void arm(void)
{
	char text[16];

	CHECK(pwrite(control, text, sprintf(text, "%u", doomed), 0) > 0);
}

static bool disarm(bool worked)
{
	char left[16] = "";

	CHECK(pread(control, left, sizeof(left) - 1, 0) > 0);
	CHECK(pwrite(control, "0", 1, 0) > 0);
	struck = doomed && !atoi(left);
	return worked;
}

#define ARMED(step) (arm(), disarm(!!(step)))

static void open_control(void)
{
	static const char *const settings[] = {
		FAULTS "failslab/ignore-gfp-wait",
		FAULTS "failslab/verbose",
		FAULTS "fail_page_alloc/ignore-gfp-wait",
		FAULTS "fail_page_alloc/ignore-gfp-highmem",
		FAULTS "fail_page_alloc/min-order",
		FAULTS "fail_page_alloc/verbose",
	};

	control = open("/proc/thread-self/fail-nth", O_RDWR | O_CLOEXEC);
	if (control < 0)
		fail("this kernel cannot inject faults; the debug kernel can");
	for (int i = 0; i < COUNT_OF(settings); i++)
		CHECK(try_write_file(settings[i], "0"));
}

static bool open_context(void)
{
	struct ibv_context *context;

	ARMED(context = ibv_open_device(near.device));
	if (!context)
		return false;
	CHECK_OK(ibv_close_device(context));
	return true;
}

static bool make_pd(void)
{
	struct ibv_pd *pd;

	ARMED(pd = ibv_alloc_pd(near.context));
	if (!pd)
		return false;
	CHECK_OK(ibv_dealloc_pd(pd));
	return true;
}

static bool make_window(void)
{
	struct ibv_mw *mw;

	ARMED(mw = ibv_alloc_mw(near.pd, IBV_MW_TYPE_2));
	if (!mw)
		return false;
	CHECK_OK(ibv_dealloc_mw(mw));
	return true;
}

static bool make_ah(void)
{
	struct ibv_ah_attr path = path_to(&near, &far.gid);
	struct ibv_ah *ah;

	ARMED(ah = ibv_create_ah(near.pd, &path));
	if (!ah)
		return false;
	CHECK_OK(ibv_destroy_ah(ah));
	return true;
}

static bool make_mr(void)
{
	static char bytes[20 * KIB];
	struct ibv_mr *mr;

	ARMED(mr = ibv_reg_mr(near.pd, bytes, sizeof(bytes), FULL_ACCESS));
	if (!mr)
		return false;
	CHECK_OK(ibv_dereg_mr(mr));
	return true;
}

static bool move_mr(void)
{
	static char bytes[20 * KIB];
	struct ibv_mr *mr = MUST(ibv_reg_mr(near.pd, bytes, 1, FULL_ACCESS));
	bool worked = ARMED(!ibv_rereg_mr(mr, IBV_REREG_MR_CHANGE_TRANSLATION, NULL, bytes,
					  sizeof(bytes), 0));

	CHECK_OK(ibv_dereg_mr(mr));
	return worked;
}

/* ibv_import_device() would list the devices first, and that is not skiff's to get right. */
static bool import_context(void)
{
	const struct verbs_device_ops *ops = ((struct verbs_device *)near.device)->ops;
	int file = dup(near.context->cmd_fd);
	struct verbs_context *context;

	ARMED(context = ops->import_context(near.device, file));
	if (!context)
		return false;
	CHECK_OK(ibv_close_device(&context->context));
	return true;
}

static struct ibv_dm *try_alloc_dm(void)
{
	return ibv_alloc_dm(near.context, &(struct ibv_alloc_dm_attr){ .length = 12 * KIB });
}

static bool make_dm(void)
{
	struct ibv_dm *dm;

	ARMED(dm = try_alloc_dm());
	if (!dm)
		return false;
	CHECK_OK(ibv_free_dm(dm));
	return true;
}

static bool register_dm(void)
{
	struct ibv_dm *dm = MUST(try_alloc_dm());
	struct ibv_mr *mr;
	bool worked = ARMED(mr = ibv_reg_dm_mr(near.pd, dm, 8, KIB, IBV_ACCESS_ZERO_BASED));

	if (worked)
		CHECK_OK(ibv_dereg_mr(mr));
	CHECK_OK(ibv_free_dm(dm));
	return worked;
}

/* Its ring has several pages. */
static bool make_cq(void)
{
	return ARMED(try_create_cq(&near, 128, NULL, 0));
}

static void destroy_srq(void *srq)
{
	CHECK_OK(ibv_destroy_srq(srq));
}

static struct ibv_srq *try_create_srq(void)
{
	struct ibv_srq *srq =
		ibv_create_srq(near.pd, &(struct ibv_srq_init_attr){ .attr = { 4, 1 } });

	return srq ? own(srq, NULL, destroy_srq) : NULL;
}

static bool make_srq(void)
{
	return ARMED(try_create_srq());
}

static struct setup small(enum ibv_qp_type type)
{
	struct setup setup = defaults(type);

	setup.cap = (struct ibv_qp_cap){ 2, 2, 1, 1, 0 };
	setup.send_cq = new_cq(&near, 4, NULL);
	setup.recv_cq = setup.send_cq;
	return setup;
}

static bool make_qp(void)
{
	struct setup setup = small(IBV_QPT_RC);

	return ARMED(try_create_qp(&near, &setup));
}

static struct end *looped(struct setup setup)
{
	struct end *end = new_end(&near, setup);

	return join(end, end);
}

/* Whether or not a change has worked, the QP must still carry a message. */
static bool still_carries(struct end *end, bool worked)
{
	struct request one = sized(end, IBV_WR_SEND, 8);
	struct ibv_wc wc;

	prepare(end, &one, 1);
	post(end, &one, 1);
	for (int i = 0; i < 2; i++) {
		WAIT_UNTIL(poll_cq(end->setup.send_cq, 1, &wc));
		CHECK_EQUAL(wc.status, IBV_WC_SUCCESS);
	}
	model_effect(&one);
	check_memory(one.remote);
	return worked;
}

static bool connect_qp(void)
{
	struct end *end = new_end(&near, small(IBV_QPT_RC));
	struct ibv_qp_attr attr;
	bool worked;
	int mask;

	introduce(end, end);
	move_to(end, IBV_QPS_INIT);
	mask = transition(end, IBV_QPS_RTR, &attr);
	worked = ARMED(!ibv_modify_qp(end->qp, &attr, mask));
	if (!worked)
		move_to(end, IBV_QPS_RTR);
	move_to(end, IBV_QPS_RTS);
	return still_carries(end, worked);
}

static bool resize_cq(void)
{
	struct end *end = looped(small(IBV_QPT_RC));

	return still_carries(end, ARMED(!ibv_resize_cq(end->setup.send_cq, 32)));
}

static bool resize_srq(void)
{
	struct ibv_srq_attr attr = { .max_wr = 16 };
	struct setup setup = small(IBV_QPT_RC);
	struct end *end;

	setup.srq = MUST(try_create_srq());
	end = looped(setup);
	return still_carries(end, ARMED(!ibv_modify_srq(setup.srq, &attr, IBV_SRQ_MAX_WR)));
}

static bool attach_to_group(void)
{
	union ibv_gid group = { .raw = { 0xff, 0x0e, [15] = 1 } };
	struct end *end = new_end(&near, small(IBV_QPT_UD));

	if (!ARMED(!ibv_attach_mcast(end->qp, &group, 0)))
		return false;
	CHECK_OK(ibv_detach_mcast(end->qp, &group, 0));
	return true;
}

static bool make_paged_mr(void)
{
	static char bytes[20 * KIB];
	struct ibv_sge sge = { (uintptr_t)bytes, sizeof(bytes) };
	struct ibv_mr *mr;

	ARMED(mr = ibv_reg_mr(near.pd, bytes, sizeof(bytes), FULL_ACCESS | IBV_ACCESS_ON_DEMAND));
	if (!mr)
		return false;
	sge.lkey = mr->lkey;
	CHECK_OK(ibv_advise_mr(near.pd, IBV_ADVISE_MR_ADVICE_PREFETCH_WRITE,
			       IBV_ADVISE_MR_FLAG_FLUSH, &sge, 1));
	CHECK_OK(ibv_dereg_mr(mr));
	return true;
}

/*
 * If the core cannot allocate in create_xrc_qp_user(), which follows the driver's part, it leaks a
 * count on the domain (Linux 6.12). So only the first allocations fail: as many as always come
 * before that.
 */
static bool make_xrc_receiver(void)
{
	struct setup setup = small(IBV_QPT_XRC_RECV);

	if (doomed > XRC_RECEIVER_ALLOCATIONS)
		doomed = 0;
	setup.xrcd = new_xrcd(&near, -1);
	return ARMED(try_create_qp(&near, &setup));
}

static bool make_xrc_srq(void)
{
	struct setup setup = small(IBV_QPT_XRC_RECV);

	setup.xrcd = new_xrcd(&near, -1);
	return ARMED(try_create_xrc_srq(&near, &setup));
}

static bool make_cntr(void)
{
	struct skiffdv_cntr *cntr;

	ARMED(cntr = skiffdv_create_cntr(near.context, 0));
	return cntr && own_cntr(cntr);
}

static bool attach_cntr(void)
{
	struct skiffdv_cntr *cntr = new_cntr(&near);
	struct end *end = new_end(&near, small(IBV_QPT_RC));
	bool worked = ARMED(!skiffdv_attach_cntr(end->qp, cntr, SKIFFDV_COUNT_SEND));

	still_carries(join(end, end), worked);
	expect_counts(cntr, worked, 0);
	return worked;
}

static bool wait_for_cntr(void)
{
	struct skiffdv_cntr *cntr = new_cntr(&near);

	return ARMED(skiffdv_wait_cntr(cntr, 1, 1) == ETIMEDOUT);
}

static bool add_to_set(void)
{
	struct skiffdv_cntr *cntr = new_cntr(&near);
	struct skiffdv_set *set = new_set(&near);
	bool worked = ARMED(!skiffdv_set_add_cntr(set, cntr, 0, NULL));
	void *cookie;

	CHECK_EQUAL(skiffdv_wait_set(set, 0, &cookie), worked ? 0 : ETIMEDOUT);
	return worked;
}

static bool post_trigger(void)
{
	struct skiffdv_trigger trigger = { .cntr = new_cntr(&near), .threshold = 1 };
	struct end *end = looped(small(IBV_QPT_RC));
	struct request send = sized(end, IBV_WR_SEND, 8);
	bool worked = ARMED(!try_post_at(end, &send, &trigger));

	CHECK_EQUAL(skiffdv_cancel_trigger(&trigger), worked ? 0 : ENOENT);
	return still_carries(end, worked);
}

static bool make_tag_srq(void)
{
	struct ibv_cq *cq = new_cq(&near, 4, NULL);

	return ARMED(try_create_tag_srq(&near, cq, 4));
}

static bool make_matching_qp(void)
{
	struct setup setup = matching_setup(new_matcher(&near, 1));

	setup.cap = (struct ibv_qp_cap){};
	return ARMED(try_create_qp(&near, &setup));
}

static bool post_tag(void)
{
	struct matcher *matcher = new_matcher(&near, 1);
	struct ibv_ops_wr wr = tag_addition(1, EXACT, &(struct ibv_sge){});
	bool worked = ARMED(!try_tag_op(matcher, &wr));

	CHECK_EQUAL(try_tag_op(matcher, &wr), worked ? ENOMEM : 0);
	return worked;
}

static int armed_request(int protocol, const struct message *message)
{
	int socket = netlink_open(protocol), error;

	arm();
	error = netlink_send(socket, message);
	disarm(true);
	error = error ?: netlink_verdict(socket);
	close(socket);
	return error;
}

static bool start_engine_thread(void)
{
	struct message message;
	int error;

	settings_request(&message, true, true);
	error = armed_request(NETLINK_GENERIC, &message);
	configure(true, false);
	return !error;
}

static int request_link(const char *name)
{
	struct message message;

	message_start(&message, RDMA_NL_GET_TYPE(RDMA_NL_NLDEV, RDMA_NLDEV_CMD_NEWLINK));
	message_put_string(&message, RDMA_NLDEV_ATTR_DEV_NAME, name);
	message_put_string(&message, RDMA_NLDEV_ATTR_LINK_TYPE, "skiff");
	message_put_string(&message, RDMA_NLDEV_ATTR_NDEV_NAME, "lo");
	return armed_request(NETLINK_RDMA, &message);
}

/* The core refuses a name that is taken when skiff has done its part, and before its own. */
static bool prepare_link(void)
{
	int error = request_link(places[0].device);

	CHECK(error);
	return error == ENFILE;
}

static bool add_link(void)
{
	int error = request_link(SPARE);

	/* With ENOBUFS, it may be only the answer that was lost. */
	if (error != ENOBUFS)
		CHECK_EQUAL(device_exists(SPARE), !error);
	if (device_exists(SPARE))
		delete_link(SPARE);
	return !error;
}

static bool attempt(const struct operation *operation, unsigned int which)
{
	void *mark = allocate(1);
	bool worked;

	step("failing allocation %u of %s", which, operation->name);
	doomed = which;
	worked = operation->attempt();
	CHECK(worked || struck);
	release_down_to(mark);
	return worked;
}

/* Returns how many allocations it failed. */
static unsigned int fail_each(const struct operation *operation)
{
	unsigned int count = 0, refusals = 0;

	/* A fault that reads the program's file must not be among those that fail. */
	attempt(operation, 0);
	for (unsigned int which = 1;; which++) {
		refusals += !attempt(operation, which);
		if (!struck)
			break;
		count++;
	}
	CHECK(refusals);
	return count;
}

unsigned int fail_objects_round(unsigned int number)
{
	static const struct operation operations[] = {
		{ "a context", open_context },
		{ "a PD", make_pd },
		{ "a window", make_window },
		{ "an AH", make_ah },
		{ "an MR", make_mr },
		{ "re-registration", move_mr },
		{ "importing", import_context },
		{ "device memory", make_dm },
		{ "an MR on device memory", register_dm },
		{ "a CQ", make_cq },
		{ "an SRQ", make_srq },
		{ "a QP", make_qp },
		{ "connecting", connect_qp },
		{ "attaching", attach_to_group },
		{ "an engine thread", start_engine_thread },
		{ "resizing an SRQ", resize_srq },
		{ "resizing a CQ", resize_cq },
		{ "an on-demand MR", make_paged_mr },
		{ "an XRC receive QP", make_xrc_receiver },
		{ "an XRC SRQ", make_xrc_srq },
		{ "a counter", make_cntr },
		{ "attaching a counter", attach_cntr },
		{ "a wait", wait_for_cntr },
		{ "a member of a set", add_to_set },
		{ "a trigger", post_trigger },
		{ "a tag-matching SRQ", make_tag_srq },
		{ "a QP that matches tags", make_matching_qp },
		{ "a tag", post_tag },
	};
	unsigned int count = 0;

	open_control();
	for (int i = 0; i < COUNT_OF(operations); i++)
		count += fail_each(&operations[i]);
	close(control);
	return count;
}

/* In a new namespace, so that the device has to open the port. */
unsigned int fail_link_round(unsigned int number)
{
	static const struct operation start = { "the start of link add", prepare_link };
	static const struct operation whole = { "link add", add_link };
	unsigned int count;

	open_control();
	CHECK_OK(unshare(CLONE_NEWNET));
	shell("ip link set lo up");
	count = fail_each(&start);
	/* Each of the rest takes many seconds to reach, so a round tries one. */
	attempt(&whole, count + any_size(CORE_ALLOCATIONS));
	count += struck;
	enter_namespace("");
	close(control);
	return count;
}
