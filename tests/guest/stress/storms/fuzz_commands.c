// SPDX-License-Identifier: GPL-2.0 OR BSD-2-Clause
/*
 * Plays a provider that has gone wrong, on a uverbs file of its own. Each move would mostly work,
 * on objects that earlier moves have made, if it were not then spoilt.
 */
#include <endian.h>
#include <fcntl.h>
#include <limits.h>
#include <stdio.h>
#include <sys/eventfd.h>
#include <sys/ioctl.h>
#include <sys/mman.h>

#include <infiniband/tm_types.h>
#include <rdma/ib_user_ioctl_cmds.h>

#include "command.h"

#define INPUTS 1000
#define REMEMBERED 4
#define REGION_BYTES (64 * KIB)
#define LARGEST_MAPPING (4 * MIB)

enum kind {
	PD,
	MR,
	MW,
	CQ,
	SRQ,
	QP,
	AH,
	CNTR,
	XRCD,
	DM,
	ATTACHMENT,
	KINDS
};

/* What it believes of its context, which a spoilt command makes untrue. */
static struct {
	int file, kick_file, eventfd;
	uint32_t handles[KINDS][REMEMBERED];
	unsigned int made[KINDS];
	/* Of the newest QP. */
	uint32_t qpn, doorbell, type, state;
	struct skiff_sge registered; /* the start of the newest MR */
	struct skiff_trigger_name trigger;
	struct skiff_ring_layout unmapped;
	unsigned int accepted;
} session;

static union {
	uint32_t handle;
	struct ib_uverbs_create_qp_resp qp;
	struct ib_uverbs_reg_mr_resp mr;
	struct skiff_create_cntr_resp cntr;
	uint64_t ticket;
	struct skiff_alloc_context_resp context;
	struct skiff_map_dm_resp dm;
	uint8_t bytes[RESPONSE_BYTES];
} response;

static uint8_t region[REGION_BYTES];

static bool issue(uint32_t number, const void *request, size_t size, size_t response_size)
{
	struct command command = { number, request, size, response_size };
	bool accepted = !send_command(session.file, &command, &response);

	session.accepted += accepted;
	return accepted;
}

#define SIZE(name) sizeof(struct ib_uverbs_##name)
#define TELL(NUMBER, name, ...) \
	issue(IB_USER_VERBS_CMD_##NUMBER, &(struct ib_uverbs_##name){ __VA_ARGS__ }, SIZE(name), 0)
#define ASK(NUMBER, name, ...)                                                                   \
	issue(IB_USER_VERBS_CMD_##NUMBER, &(struct ib_uverbs_##name){ __VA_ARGS__ }, SIZE(name), \
	      SIZE(name##_resp))

/* The core's methods return a new object in their first argument. */
static bool call_with(uint16_t object, uint16_t method, struct argument *arguments, int count)
{
	bool accepted = !send_method(session.file, object, method, arguments, count, &response);

	if (object != SKIFF_OBJECT_CONTEXT)
		response.handle = arguments[0].value;
	session.accepted += accepted;
	return accepted;
}

#define ARGUMENTS(...) ((struct argument[]){ __VA_ARGS__ })
#define CALL(object, method, ...) \
	call_with(object, method, ARGUMENTS(__VA_ARGS__), COUNT_OF(ARGUMENTS(__VA_ARGS__)))

static bool remember(enum kind kind, bool made)
{
	if (made)
		session.handles[kind][session.made[kind]++ % REMEMBERED] = response.handle;
	return made;
}

static uint32_t newest(enum kind kind)
{
	return session.handles[kind][(session.made[kind] - 1) % REMEMBERED];
}

static uint32_t any(enum kind kind)
{
	return one_in(2) ? newest(kind) : ANY_OF(session.handles[kind]);
}

static void note_ring(size_t core_size)
{
	memcpy(&session.unmapped, response.bytes + core_size, sizeof(session.unmapped));
}

static uint32_t any_access(void)
{
	return IBV_ACCESS_LOCAL_WRITE | dice(128);
}

static void make_pd(void)
{
	remember(PD, ASK(ALLOC_PD, alloc_pd));
}

static void make_mr(void)
{
	uint64_t start = (uintptr_t)region + dice(REGION_BYTES / 2);

	remember(MR, ASK(REG_MR, reg_mr, .start = start, .length = any_size(REGION_BYTES / 2),
			 .hca_va = start, .pd_handle = any(PD), .access_flags = any_access()));
	session.registered = (struct skiff_sge){ start, 64, response.mr.lkey };
}

static void change_mr(void)
{
	ASK(REREG_MR, rereg_mr, .mr_handle = any(MR), .flags = dice(8), .start = (uintptr_t)region,
	    .length = any_size(REGION_BYTES), .hca_va = (uintptr_t)region, .pd_handle = any(PD),
	    .access_flags = any_access());
}

static void make_window(void)
{
	remember(MW, ASK(ALLOC_MW, alloc_mw, .pd_handle = any(PD), .mw_type = 1 + dice(2)));
}

static void make_cq(void)
{
	bool accepted =
		remember(CQ, ASK(CREATE_CQ, create_cq, .cqe = any_size(256), .comp_channel = -1));

	if (accepted)
		note_ring(SIZE(create_cq_resp));
}

static void change_cq(void)
{
	ASK(RESIZE_CQ, resize_cq, .cq_handle = any(CQ), .cqe = any_size(256));
}

static void make_timed_cq(void)
{
	struct ib_uverbs_ex_create_cq request = {
		.cqe = any_size(256),
		.comp_channel = -1,
		.flags = IB_UVERBS_CQ_FLAGS_TIMESTAMP_COMPLETION,
	};

	if (remember(CQ, issue(IB_USER_VERBS_CMD_FLAG_EXTENDED | IB_USER_VERBS_EX_CMD_CREATE_CQ,
			       &request, sizeof(request), SIZE(ex_create_cq_resp))))
		note_ring(SIZE(ex_create_cq_resp));
}

static void moderate_cq(void)
{
	struct ib_uverbs_ex_modify_cq request = { any(CQ),
						  IBV_CQ_ATTR_MODERATE,
						  { dice(4), any_size(UINT16_MAX) - 1 } };

	issue(IB_USER_VERBS_CMD_FLAG_EXTENDED | IB_USER_VERBS_EX_CMD_MODIFY_CQ, &request,
	      sizeof(request), 0);
}

static void make_dm(void)
{
	remember(DM, CALL(UVERBS_OBJECT_DM, UVERBS_METHOD_DM_ALLOC, { UVERBS_ATTR_ALLOC_DM_HANDLE },
			  { UVERBS_ATTR_ALLOC_DM_LENGTH, any_size(REGION_BYTES), 8 },
			  { UVERBS_ATTR_ALLOC_DM_ALIGNMENT, dice(8), 4 }));
}

static void register_dm(void)
{
	remember(MR,
		 CALL(UVERBS_OBJECT_MR, UVERBS_METHOD_DM_MR_REG, { UVERBS_ATTR_REG_DM_MR_HANDLE },
		      { UVERBS_ATTR_REG_DM_MR_OFFSET, dice(16), 8 },
		      { UVERBS_ATTR_REG_DM_MR_LENGTH, any_size(256), 8 },
		      { UVERBS_ATTR_REG_DM_MR_PD_HANDLE, any(PD) },
		      { UVERBS_ATTR_REG_DM_MR_ACCESS_FLAGS, any_access() | IBV_ACCESS_ZERO_BASED,
			4 },
		      { UVERBS_ATTR_REG_DM_MR_DM_HANDLE, any(DM) },
		      { UVERBS_ATTR_REG_DM_MR_RESP_LKEY, 0, 4, true },
		      { UVERBS_ATTR_REG_DM_MR_RESP_RKEY, 0, 4, true }));
}

static void note_offer(uint64_t offset, uint32_t size)
{
	session.unmapped = (struct skiff_ring_layout){ .mmap_offset = offset, .mmap_size = size };
}

static void call_context(void)
{
	uint16_t method = SKIFF_METHOD_CONTEXT_IMPORT + dice(4);
	bool pd = method == SKIFF_METHOD_CONTEXT_IMPORT_PD,
	     dm = method == SKIFF_METHOD_CONTEXT_MAP_DM;
	struct argument arguments[] = {
		{ SKIFF_ATTR_CONTEXT_RESPONSE, 0,
		  method == SKIFF_METHOD_CONTEXT_READ_CLOCK ? 8 : 24, true },
		{ SKIFF_ATTR_CONTEXT_HANDLE, any(pd ? PD : DM) },
	};

	if (!call_with(SKIFF_OBJECT_CONTEXT, method, arguments + pd, 1 + dm))
		return;
	if (dm)
		note_offer(response.dm.mmap_offset, response.dm.mmap_size);
	else if (method == SKIFF_METHOD_CONTEXT_IMPORT)
		note_offer(response.context.doorbell_mmap_offset,
			   response.context.doorbell_mmap_size);
}

static void tell_refusal(void)
{
	struct skiff_refusal refusal = { .qpn = dice(100) };

	memset(refusal.text, 'x', any_size(sizeof(refusal.text)));
	if (one_in(4))
		mutate(&refusal, sizeof(refusal));
	CALL(SKIFF_OBJECT_CONTEXT, SKIFF_METHOD_CONTEXT_REFUSAL,
	     { SKIFF_ATTR_CONTEXT_REQUEST, (uintptr_t)&refusal, sizeof(refusal) });
}

static void make_srq(void)
{
	bool accepted = remember(SRQ, ASK(CREATE_SRQ, create_srq, .pd_handle = any(PD),
					  .max_wr = any_size(64), .max_sge = dice(4)));

	if (accepted)
		note_ring(SIZE(create_srq_resp));
}

static void change_srq(void)
{
	TELL(MODIFY_SRQ, modify_srq, .srq_handle = any(SRQ), .attr_mask = dice(4),
	     .max_wr = any_size(64), .srq_limit = dice(4));
}

static void make_qp(void)
{
	uint8_t type = one_in(4) ? IBV_QPT_XRC_SEND + dice(2) : IBV_QPT_RC + dice(3);
	enum kind domain = type == IBV_QPT_XRC_RECV ? XRCD : PD;
	struct skiff_create_qp_resp driver;
	bool accepted = remember(QP, ASK(CREATE_QP, create_qp, .pd_handle = any(domain),
					 .send_cq_handle = any(CQ), .recv_cq_handle = any(CQ),
					 .srq_handle = any(SRQ), .max_send_wr = dice(16),
					 .max_recv_wr = dice(16), .max_send_sge = dice(4),
					 .max_recv_sge = dice(4), .max_inline_data = dice(128),
					 .qp_type = type, .is_srq = one_in(4)));

	if (!accepted)
		return;
	memcpy(&driver, response.bytes + SIZE(create_qp_resp), sizeof(driver));
	session.unmapped = driver.send;
	session.doorbell = driver.doorbell;
	session.qpn = response.qp.qpn;
	session.type = type;
	session.state = IBV_QPS_RESET;
}

/* Mostly takes the newest QP one state up, on its way to a connection with itself. */
static void change_qp(void)
{
	struct end end = { &near, &(struct ibv_qp){ .qp_num = session.qpn }, defaults(session.type),
			   &end };
	uint8_t state = session.state < IBV_QPS_RTS && !one_in(8) ? session.state + 1 : dice(7);
	struct ib_uverbs_qp_dest path = { .sgid_index = near.gid_index,
					  .is_global = 1,
					  .port_num = PORT };
	struct ibv_qp_attr attr;
	int mask = transition(&end, state, &attr);
	bool accepted;

	memcpy(path.dgid, &near.gid, sizeof(path.dgid));
	if (one_in(8))
		mask ^= BIT(dice(22));
	accepted = TELL(MODIFY_QP, modify_qp, .dest = path, .qp_handle = newest(QP),
			.attr_mask = mask, .qp_state = state, .port_num = PORT,
			.path_mtu = 1 + dice(5), .dest_qp_num = session.qpn,
			.qp_access_flags = REMOTE_ACCESS, .max_rd_atomic = dice(8),
			.max_dest_rd_atomic = dice(8), .min_rnr_timer = dice(32),
			.timeout = dice(32), .retry_cnt = dice(8), .rnr_retry = dice(8));

	if (accepted)
		session.state = state;
}

static void make_ah(void)
{
	struct ib_uverbs_ah_attr path = { .grh.sgid_index = near.gid_index,
					  .is_global = 1,
					  .port_num = PORT };

	memcpy(path.grh.dgid, &near.gid, sizeof(path.grh.dgid));
	remember(AH, ASK(CREATE_AH, create_ah, .pd_handle = any(PD), .attr = path));
}

static void change_membership(void)
{
	struct ib_uverbs_attach_mcast request = { { 0xff, 0x0e, [15] = dice(2) }, any(QP) };
	static const uint8_t ipv4_group[] = { [10] = 0xff, 0xff, 239, 1, 2, 3 };

	if (one_in(2))
		memcpy(request.gid, ipv4_group, sizeof(ipv4_group));
	if (one_in(2))
		issue(one_in(2) ? IB_USER_VERBS_CMD_ATTACH_MCAST : IB_USER_VERBS_CMD_DETACH_MCAST,
		      &request, sizeof(request), 0);
	else
		remember(ATTACHMENT,
			 CALL(SKIFF_OBJECT_ATTACHMENT, SKIFF_METHOD_ATTACHMENT_CREATE,
			      { SKIFF_ATTR_ATTACHMENT }, { SKIFF_ATTR_ATTACHMENT_QP, any(QP) },
			      { SKIFF_ATTR_ATTACHMENT_GID, (uintptr_t)request.gid,
				sizeof(request.gid) }));
}

static void change_xrc_domain(void)
{
	struct ib_uverbs_open_qp request = { .pd_handle = any(XRCD),
					     .qpn = session.qpn,
					     .qp_type = IBV_QPT_XRC_RECV };

	if (one_in(2))
		remember(XRCD, ASK(OPEN_XRCD, open_xrcd, .fd = -1, .oflags = O_CREAT));
	else
		remember(QP, issue(IB_USER_VERBS_CMD_OPEN_QP, &request, sizeof(request),
				   SIZE(create_qp_resp)));
}

static void make_srq_with_cq(void)
{
	struct ib_uverbs_create_xsrq request = { .srq_type = one_in(3) ? IBV_SRQT_XRC : IBV_SRQT_TM,
						 .xrcd_handle = any(XRCD),
						 .pd_handle = any(PD),
						 .max_wr = any_size(64),
						 .max_sge = dice(4),
						 .max_num_tags = any_size(16),
						 .cq_handle = any(CQ) };

	if (remember(SRQ, issue(IB_USER_VERBS_CMD_CREATE_XSRQ, &request, sizeof(request),
				SIZE(create_srq_resp))))
		note_ring(SIZE(create_srq_resp));
}

static bool invoke(struct method method)
{
	bool accepted = !call_toolkit(session.file, &method, &response);

	session.accepted += accepted;
	return accepted;
}

#define HANDLE(kind) (&(uint32_t){ any(kind) })
#define REQUEST(value) .request = &(value), .request_size = sizeof(value)
#define ON_CNTR(NUMBER, ...)                                                                 \
	invoke((struct method){ SKIFF_OBJECT_CNTR, SKIFF_METHOD_CNTR_##NUMBER, HANDLE(CNTR), \
				__VA_ARGS__ })
#define ON_QUEUE(kind, NUMBER, ...)                                                  \
	invoke((struct method){ SKIFF_OBJECT_QUEUES, SKIFF_METHOD_##kind##_##NUMBER, \
				.queue = HANDLE(kind), __VA_ARGS__ })

static void make_cntr(void)
{
	uint32_t flags = dice(2), handle = 0;
	bool accepted =
		invoke((struct method){ SKIFF_OBJECT_CNTR, SKIFF_METHOD_CNTR_CREATE, &handle,
					REQUEST(flags), .response_size = sizeof(response.cntr) });

	if (!accepted)
		return;
	session.unmapped.mmap_offset = response.cntr.mmap_offset;
	session.unmapped.mmap_size = response.cntr.mmap_size;
	response.handle = handle;
	remember(CNTR, true);
}

static void extend_qp(void)
{
	uint32_t kinds = dice(256) & dice(256);

	if (one_in(4))
		ON_QUEUE(QP, ENABLE_ATOMICS);
	else
		ON_CNTR(ATTACH, .queue = HANDLE(QP), REQUEST(kinds));
}

#define ON_OBJECT(object, kind, NUMBER, ...)                                           \
	invoke((struct method){ SKIFF_OBJECT_##object, SKIFF_METHOD_##kind##_##NUMBER, \
				.queue = HANDLE(kind), __VA_ARGS__ })

static void extend_for_libfabric(void)
{
	uint32_t number = dice(4), kinds = dice(256) & dice(256);

	switch (dice(8)) {
	case 0:
		ON_QUEUE(QP, SET_COUNTING, REQUEST(number));
		break;
	case 1:
		ON_OBJECT(TAG_RING, QP, SET_TAG_SOURCE, REQUEST(number));
		break;
	case 2:
		ON_OBJECT(TAG_RING, SRQ, OPEN_TAG_RING,
			  .response_size = sizeof(struct skiff_ring_layout));
		break;
	case 3:
		ON_OBJECT(TAG_RING, SRQ, DRAIN_TAG_RING);
		break;
	case 4:
		ON_OBJECT(REGIONS, MR, ALIAS, REQUEST(number));
		break;
	case 5:
		ON_OBJECT(REGIONS, MR, SET_UNCOUNTED);
		break;
	case 6:
		ON_OBJECT(TAG_RING, QP, IS_RECEIVING, .response_size = sizeof(uint32_t));
		break;
	default:
		ON_OBJECT(REGIONS, MR, ATTACH_CNTR, .cntr = HANDLE(CNTR), REQUEST(kinds));
	}
}

static void update_cntr(void)
{
	struct skiff_cntr_update update = { .value = dice(4), .flags = dice(4) };
	uint64_t threshold = dice(8);
	bool added;

	if (one_in(2)) {
		ON_CNTR(UPDATE, REQUEST(update));
		return;
	}
	added = ON_CNTR(TRIGGER_UPDATE, .target = HANDLE(CNTR), REQUEST(threshold),
			.operation = &update, .operation_size = sizeof(update),
			.response_size = sizeof(response.ticket));
	if (added)
		session.trigger = (struct skiff_trigger_name){ threshold, response.ticket };
}

/* Half are messages with tags, for a QP that is its own peer. */
static void post_trigger(void)
{
	struct {
		struct skiff_send_wqe wqe;
		union {
			struct skiff_sge sge;
			struct ibv_tmh tag;
		};
		struct ibv_rvh rendezvous;
	} entry = { .wqe = { .opcode = dice(18), .flags = dice(8), .count = dice(2) },
		    .sge = session.registered,
		    .rendezvous = { htobe64(session.registered.addr),
				    htobe32(session.registered.lkey), htobe32(dice(80)) } };
	uint64_t threshold = dice(4);

	entry.wqe.remote.addr = session.registered.addr;
	entry.wqe.remote.rkey = session.registered.lkey;
	if (one_in(2)) {
		entry.wqe = (struct skiff_send_wqe){ .opcode = SKIFF_WR_SEND,
						     .flags = SKIFF_WR_INLINE,
						     .count = sizeof(entry) - sizeof(entry.wqe) };
		entry.tag = (struct ibv_tmh){ .opcode = dice(4), .tag = htobe64(dice(4)) };
	}
	ON_CNTR(TRIGGER_POST, .queue = HANDLE(QP), REQUEST(threshold), .operation = &entry,
		.operation_size = entry.wqe.count > 1 ? sizeof(entry) : sizeof(struct forgery),
		.response_size = sizeof(response.ticket));
}

static void cancel_triggers(void)
{
	if (one_in(4))
		ON_CNTR(CANCEL);
	else
		ON_CNTR(CANCEL, REQUEST(session.trigger));
}

static void change_watch(void)
{
	struct skiff_watch watch = { dice(3), session.eventfd, one_in(3) };

	if (one_in(2))
		ON_CNTR(WATCH, REQUEST(watch));
	else
		ON_QUEUE(CQ, WATCH, REQUEST(watch));
}

static void change_tags(void)
{
	struct skiff_tag_op op = { .opcode = one_in(2) ? SKIFF_TAG_ADD : dice(3),
				   .flags = dice(4),
				   .count = dice(2),
				   .unexpected = dice(2),
				   .handle = dice(4),
				   .tag = dice(4),
				   .mask = dice(4),
				   .sge = { session.registered } };

	ON_QUEUE(SRQ, TAG_OP, REQUEST(op), .response_size = sizeof(response.handle));
}

static void query_any(void)
{
	if (one_in(2))
		ASK(QUERY_QP, query_qp, .qp_handle = any(QP), .attr_mask = random_bits());
	else if (one_in(2))
		ASK(QUERY_SRQ, query_srq, .srq_handle = any(SRQ));
	else if (one_in(2))
		ASK(QUERY_PORT, query_port, .port_num = PORT);
	else
		ASK(QUERY_DEVICE, query_device);
}

static void destroy_any(void)
{
	enum kind kind = dice(KINDS);
	uint32_t handle = any(kind);

	if (kind == PD)
		TELL(DEALLOC_PD, dealloc_pd, handle);
	else if (kind == MR)
		TELL(DEREG_MR, dereg_mr, handle);
	else if (kind == MW)
		TELL(DEALLOC_MW, dealloc_mw, handle);
	else if (kind == CQ)
		ASK(DESTROY_CQ, destroy_cq, .cq_handle = handle);
	else if (kind == SRQ)
		ASK(DESTROY_SRQ, destroy_srq, .srq_handle = handle);
	else if (kind == QP)
		ASK(DESTROY_QP, destroy_qp, .qp_handle = handle);
	else if (kind == XRCD)
		TELL(CLOSE_XRCD, close_xrcd, handle);
	else if (kind == CNTR)
		ON_CNTR(DESTROY);
	else if (kind == DM)
		CALL(UVERBS_OBJECT_DM, UVERBS_METHOD_DM_FREE,
		     { UVERBS_ATTR_FREE_DM_HANDLE, handle });
	else if (kind == ATTACHMENT)
		CALL(SKIFF_OBJECT_ATTACHMENT, SKIFF_METHOD_ATTACHMENT_DESTROY,
		     { SKIFF_ATTR_ATTACHMENT, handle });
	else
		TELL(DESTROY_AH, destroy_ah, handle);
}

/* Returns whether the start of the arena now has pages. */
static bool fill_arena(void *arena, const struct skiff_ring_layout *ring)
{
	struct skiff_insert request = { ring->mmap_offset, ring->mmap_size, (uintptr_t)arena };
	unsigned char resident;

	if (one_in(4))
		mutate(&request, sizeof(request));
	CALL(SKIFF_OBJECT_CONTEXT, SKIFF_METHOD_CONTEXT_INSERT,
	     { SKIFF_ATTR_CONTEXT_REQUEST, (uintptr_t)&request, sizeof(request) });
	return !mincore(arena, 1, &resident) && resident;
}

/* A ring that it gets to map is left with entries, or an index, that make no sense. */
static void map_ring(void)
{
	struct skiff_ring_layout ring = session.unmapped;
	struct skiff_ring_header *header;
	int protection = one_in(8) ? dice(8) : PROT_READ | PROT_WRITE;
	bool arena = one_in(2);
	size_t size;

	if (one_in(2))
		mutate(&ring, offsetof(struct skiff_ring_layout, offset));
	size = ring.mmap_size % LARGEST_MAPPING;
	header = mmap(NULL, size, protection, one_in(8) ? MAP_PRIVATE : MAP_SHARED,
		      arena ? session.kick_file : session.file, ring.mmap_offset);
	if (header == MAP_FAILED)
		return;
	session.accepted++;
	if ((!arena || fill_arena(header, &ring)) && (protection & PROT_WRITE)) {
		header->client_index = dice(4);
		mutate(header, 512);
	}
	CHECK_OK(munmap(header, size));
}

/* Requests keep skiff's type, as the file layer has some of its own. */
static void kick_any(void)
{
	unsigned long request = SKIFF_KICK_QP + dice(4), argument = 0;

	if (request <= SKIFF_KICK_BURST)
		argument = session.doorbell;
	if (one_in(3))
		mutate(&argument, sizeof(argument));
	if (one_in(8))
		request ^= random_bits() & ~0xff00UL;
	if (!ioctl(session.kick_file, request, argument))
		session.accepted++;
	else
		CHECK(errno == EINVAL || errno == ENOTTY);
}

static void replace_kick_file(void)
{
	int file;

	if (open_kick_file(session.file, &file))
		return;
	if (session.kick_file >= 0)
		CHECK_OK(close(session.kick_file));
	session.kick_file = file;
}

static void call_method(void)
{
	session.accepted += !call_any_method(session.file);
}

static void open_session(void)
{
	struct skiff_alloc_context_resp driver;
	char path[PATH_MAX];

	snprintf(path, sizeof(path), "/dev/infiniband/%s", near.device->dev_name);
	session.kick_file = -1;
	session.eventfd = eventfd(0, 0);
	session.file = open(path, O_RDWR | O_CLOEXEC);
	CHECK(session.file >= 0);
	/* A spoilt request may leave a context without saying so, and then refuse all others. */
	while (session.kick_file < 0) {
		ASK(GET_CONTEXT, get_context);
		replace_kick_file();
	}
	memcpy(&driver, response.bytes + SIZE(get_context_resp), sizeof(driver));
	note_offer(driver.doorbell_mmap_offset, driver.doorbell_mmap_size);
}

static void play_session(void)
{
	static void (*const moves[])(void) = {
		make_pd,
		make_mr,
		change_mr,
		make_window,
		make_cq,
		change_cq,
		make_srq,
		change_srq,
		make_qp,
		change_qp,
		change_qp,
		change_qp,
		change_qp,
		make_ah,
		query_any,
		destroy_any,
		change_membership,
		destroy_any,
		map_ring,
		map_ring,
		kick_any,
		kick_any,
		replace_kick_file,
		call_method,
		make_srq_with_cq,
		change_xrc_domain,
		make_cntr,
		extend_qp,
		update_cntr,
		update_cntr,
		post_trigger,
		post_trigger,
		cancel_triggers,
		change_watch,
		change_tags,
		change_tags,
		make_timed_cq,
		moderate_cq,
		make_dm,
		register_dm,
		call_context,
		tell_refusal,
		extend_for_libfabric,
		extend_for_libfabric,
	};

	open_session();
	for (int i = 0; i < INPUTS; i++)
		ANY_OF(moves)();
	/* A fuzzer that is always refused, or never, is testing little. */
	CHECK_RANGE(session.accepted, INPUTS / 20, INPUTS - INPUTS / 20);
}

/* In a child, because a spoilt command may open a file and never say which. */
unsigned int fuzz_commands_round(unsigned int number)
{
	in_child(play_session);
	return INPUTS;
}
