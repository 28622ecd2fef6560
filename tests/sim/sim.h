/* SPDX-License-Identifier: GPL-2.0 OR BSD-2-Clause */
/*
 * Two endpoints, a clock that jumps to the next deadline, and a link between them. All that
 * happens follows from one seed.
 */
#ifndef SIM_H
#define SIM_H

#include "ext/atomic/atomic.h"
#include "ext/counter/counter.h"
#include "ext/odp/odp.h"
#include "proto/packet.h"
#include "verbs/verbs.h"

#define FIRST_QPN 0x100
#define MAX_QPS MAX_IDS
#define MAX_SGE 5
#define MAX_INLINE (MAX_SGE * 16)
#define MAX_RECVS 256
#define MAX_TAGS 128
#define LOG_ENTRIES 64
#define TYPED_OPCODE 0xc0
#define QKEY 0x11223344
#define US 1000ULL
#define MS (1000 * US)
#define LATENCY (5 * US)
#define NEVER UINT64_MAX
#define MAX_TRAIN_BYTES 65000
#define MAX_FRAGMENTS 256
#define ALL_FEATURES (SKIFF_FEATURE_FRAMES | SKIFF_FEATURE_NO_CRC)

#define REMOTE_ACCESS (IB_ACCESS_REMOTE_WRITE | IB_ACCESS_REMOTE_READ | IB_ACCESS_REMOTE_ATOMIC)
#define ALL_ACCESS \
	(REMOTE_ACCESS | IB_ACCESS_LOCAL_WRITE | IB_ACCESS_MW_BIND | IB_ACCESS_FLUSH_GLOBAL)

#define check(condition) ((condition) ? (void)0 : fail(__FILE__, __LINE__, #condition, 0, 1))
#define check_equal(got, wanted) compare(__FILE__, __LINE__, #got, got, wanted)

union send_entry {
	struct skiff_send_wqe wqe;
	u8 bytes[sizeof(struct skiff_send_wqe) + MAX_INLINE];
};

union recv_entry {
	struct skiff_recv_wqe wqe;
	u8 bytes[sizeof(struct skiff_recv_wqe) + MAX_SGE * sizeof(struct skiff_sge)];
};

/* The first completions of one queue, and the count of all. */
struct log {
	u32 count;
	struct skiff_completion entries[LOG_ENTRIES];
};

enum extras {
	WITH_COUNTERS = 1 << 0, /* one of each kind, which counts requests or bytes by chance */
	WITH_TYPED_ATOMICS = 1 << 1,
	WITH_TAGS = 1 << 2,
	ALL_EXTRAS = (1 << 3) - 1,
};

/* A message's header, as libibverbs defines it. */
enum tag_header {
	TAG_RENDEZVOUS = 1,
	TAG_FINISHED = 2,
	TAG_EAGER = 3,
	TAG_HEADER_BYTES = 16,
	RENDEZVOUS_HEADER_BYTES = 32,
};

struct counter {
	struct skiff_cntr driver;
	u64 values[2] __aligned(16); /* so that either leads to the counter */
	struct eventfd_ctx eventfd;
	u32 alarms; /* signals of @eventfd */
	u32 counts; /* additions to @values */
	struct qp *qp;
};

/* A tag that the program has added, and what completions have said of it. */
struct tag {
	struct skiff_sge sge[SKIFF_MAX_TAG_SGE];
	u32 count;
	u64 room;
	u32 handle;
	bool matched;
	bool done;
	u64 value; /* this and the next are those of the message */
	u32 context;
	struct request *request; /* for the model: the SEND that it is meant for */
};

struct matching {
	struct tag *tags;
	u32 count; /* since the last reset */
	u32 done; /* this and the next count from the start */
	u32 unexpected;
};

struct settings {
	u8 service;
	bool xrc; /* an RC QP is both ends of XRC instead, with one SRQ */
	bool signal_all;
	bool kernel_client; /* it may register fast MRs, though it posts and polls as a process */
	bool own_pd; /* if not, it shares one with the same end of other pairs */
	u8 mtu_shift;
	u8 timeout;
	u8 retry_count;
	u8 rnr_retry;
	u8 rnr_timer;
	u8 max_rd_atomic;
	u8 extras; /* only RC gets more than counters */
	bool slow_start; /* if not, the window is wide open from the start */
	bool same_hosts; /* as the first pair, whose windows it shares */
	u32 depth;
	u32 recv_depth;
	u32 psn;
};

struct fault {
	struct event end;
	struct qp *qp;
	struct skiff_fault_range missing;
};

struct cq {
	struct skiff_cq driver;
	struct eventfd_ctx eventfd;
	u32 next; /* the entry to poll */
	bool solicited; /* that entry has raised an event */
	bool neglected; /* the program does not give its entries back */
};

/* A QP of the driver's, and what the program that uses it knows. */
struct qp {
	struct skiff_qp driver;
	struct skiff_transport *transport; /* that of @driver */
	struct settings settings;
	u32 number; /* its index in the world */
	struct qp *peer;
	struct ib_udata udata;
	struct ib_pd *pd;
	struct skiff_address *host;
	struct skiff_av av;
	struct cq send_cq;
	struct cq recv_cq;
	struct skiff_srq *srq; /* only for XRC and tags */
	struct skiff_rq *rq; /* the QP's or the SRQ's */
	struct event kick;
	struct fault faults[2]; /* by enum skiff_role */

	/* Since the last reset. */
	u32 sends_polled;
	u32 recvs_posted;
	u32 first_recv; /* its index in the ring */

	struct counter counters[SKIFF_COUNTED_KINDS];
	struct matching matching;

	struct log sent;
	struct log received; /* without the completions of tags */
	u32 events[SIM_EVENT_TYPES];
	struct flow *flow; /* the model that is told of completions, if any */
};

/* A UDP datagram's payload, how it is cut into packets or frames, and how into pieces of memory. */
struct datagram {
	u8 bytes[MAX_TRAIN_BYTES];
	u32 size;
	u32 segment;
	u32 piece_count;
	u32 piece_ends[1 + MAX_FRAGMENTS];
};

/* Chances are in percent. */
struct link {
	u32 direct; /* of a run's requests going by function call */
	u32 false_bursts; /* of a kick announcing more posts, which may not come */
	u32 loss;
	u32 corruption; /* of a frame. A RoCE packet is as good as lost */
	u32 duplication;
	u32 delay;
	u32 max_delay;
	u32 max_train;
	u32 marks; /* of a packet's ECN field saying that it met congestion */
	u32 refusals; /* of the host's queue having no room for a span */
	bool severed;
	struct dst_entry route; /* its MTU bounds frames, but RoCE packets of any size go through */
	u32 frame_limit; /* frames of this size or more are dropped, unless it is 0 */
	u16 port; /* the source port of what is being sent */
	const struct skiff_address *impostor; /* if there is one, all seems to come from it */
	u64 latency; /* each way, on top of LATENCY */
	/* Packets for odd QPs pass a queue, if they take time. Its limits are in packets. */
	u32 packet_ns;
	u32 queue_limit;
	u32 mark_above; /* 0 for never */
	u64 queue_empty_at;
	u32 queue_drops;
	u32 queue_peak;
	/* Sees each datagram as it is sent, and may change it. Returns whether it goes on. */
	bool (*filter)(u8 *packet, u32 *bytes);
};

struct world {
	u64 now;
	u64 random;
	bool late_timers; /* they use some of their slack; if not, each fires as soon as it may */
	int allocations; /* that the driver has not freed */
	u32 no_memory; /* the chance that an early packet is not kept; rxe keeps none */
	bool no_pages; /* for a train */
	u32 paging; /* the chance that a buffer is paged */
	u32 faults;
	bool unmapped; /* faults fail */
	struct pages *paged;
	void (*write_back)(u8 *bytes, size_t length); /* sees what leaves the caches */
	u64 unfenced; /* bytes written back since the last pmem_wmb() */
	u64 persisted; /* and before it */
	void (*watch_memory)(void); /* runs at each barrier between stores */
	void (*watch_counter)(struct counter *counter); /* runs at each count */
	/* Runs just before a typed atomic's compare-and-exchange. True makes that fail. */
	bool (*rival)(void *place);
	u32 streaks; /* for passing_rival(): how many are to come, and what is left of this one */
	u32 races_to_lose;
	struct link link;
	u32 packets[SKIFF_OPS]; /* given to the link, in either format; greetings are left out */
	u32 polls;
	u32 lone_requests; /* that have taken the short way */
	u32 selective_acks;
	u32 framed_ops[2]; /* of RC and of XRC: a bit for each that a frame has carried */
	u32 frames_without_crc;
	void (*receiver)(struct skiff_arrival
				 *arrival); /* of skbs, in the place of host_arrive() */
	struct skiff_nic ends[2]; /* the settings that the even and the odd RC QPs go by */
	struct skiff_stats stats;
	struct skiff_account account;
	struct skiff_context process;
	struct skiff_context kernel_client;
	struct ib_pd pds[2];
	struct ib_xrcd *xrcd;
	u32 qp_count;
	struct qp *qps[MAX_QPS];
};

extern struct world world;
extern struct skiff_device device;

/* The driver's uverbs methods. */
extern int (*const call_SKIFF_METHOD_QP_ENABLE_ATOMICS)(struct uverbs_attr_bundle *attrs);
extern int (*const call_SKIFF_METHOD_SRQ_TAG_OP)(struct uverbs_attr_bundle *attrs);

/* main.c */
_Noreturn void fail(const char *file, int line, const char *what, u64 got, u64 wanted);

/* world.c */
void world_init(void);
void world_begin(u64 seed);
void world_end(void);
void world_offer(u8 features);
void compare(const char *file, int line, const char *what, u64 got, u64 wanted);

/* clock.c */
void run_until(u64 time);
void run_until_idle(void);
void run_until_logged(const struct log *log, u32 count);
bool clock_is_idle(void);

/* kernel.c */
void not_simulated(void);

/* random.c */
u32 below(u32 limit);
bool chance(u32 percent);
void random_fill(void *buffer, size_t length);

/* memory.c: all of it lasts until memory_release(). */
void memory_init(void);
void *allocate(size_t size);
struct skiff_region *region_create(const struct qp *owner, enum skiff_region_kind kind);
struct skiff_mr_attr *memory_create(const struct qp *owner, u32 length, u32 access);
void memory_read(const struct skiff_mr_attr *memory, u32 offset, void *to, u32 length);
void memory_write(const struct skiff_mr_attr *memory, u32 offset, const void *from, u32 length);
bool memory_holds(const struct skiff_mr_attr *memory, u32 offset, const void *bytes, u32 length);
void memory_forbid(const struct skiff_mr_attr *memory);
void memory_deregister(u32 key);
void memory_release(void);
u32 list_create(const struct qp *owner, struct skiff_sge *list, u32 max_count, const u8 *bytes,
		u32 length);
bool list_holds(const struct skiff_sge *list, u32 count, const u8 *bytes, u32 length);

static inline struct skiff_sge whole(const struct skiff_mr_attr *memory)
{
	return (struct skiff_sge){ memory->iova, memory->length, memory->key };
}

/* host.c */
extern const struct settings default_settings;
struct qp *pair_create(const struct settings *settings);
void pair_reconnect(struct qp *qp);
void qp_connect(struct qp *qp, u32 dest_qpn, u32 send_psn);
void qp_reset(struct qp *qp);
void qp_destroy(struct qp *qp);
void qp_set_state(struct qp *qp, enum ib_qp_state state);
void qp_set_access(struct qp *qp, u32 access);
void qp_limit_recv_cq(struct qp *qp, u32 room);
void qp_kick(struct qp *qp);
void qp_kick_now(struct qp *qp);
void qp_poll_in_vain(struct qp *qp);
u32 qp_sends_outstanding(const struct qp *qp);
bool qp_has_room(const struct qp *qp);
void qp_post_send(struct qp *qp, const union send_entry *entry);
void qp_post_recv(struct qp *qp, const union recv_entry *entry);
u32 qp_recvs_due(const struct qp *qp);
struct qp *qp_find(u32 qpn);

/* network.c */
struct skiff_address *host_create(u32 number);
void host_arrive(const struct skiff_arrival *all);

/* skb.c */
void datagram_split(struct datagram *datagram, u32 head, u32 fragment);
void datagram_receive(const struct datagram *datagram, const void *headers, u32 header_bytes,
		      bool ipv4);

/* extras.c */
void extras_create(struct qp *qp);
void extras_destroy(struct qp *qp);
void counter_set_alarm(struct counter *counter, u64 threshold);
bool passing_rival(void *place);
struct tag *tags_add(struct qp *qp, u64 value, u64 mask, const struct skiff_sge *list, u32 count);
bool tags_take_completion(struct qp *qp, const struct skiff_cqe *entry);
void tags_check_idle(struct qp *qp);
void tags_reset(struct qp *qp);

static inline u32 qpn_of(const struct qp *qp)
{
	return qp->driver.ib.qp_num;
}

/* Of an XRC QP's SRQ, and otherwise 0. */
static inline u32 srqn_of(const struct qp *qp)
{
	return qp->settings.xrc ? qp->srq->ib.ext.xrc.srq_num : 0;
}

/* A BTH and a frame's header have it in the same place. */
static inline u32 dest_qpn_in(const u8 *datagram)
{
	return get_unaligned_be32(datagram + 4) & SKIFF_QPN_MASK;
}

/* What an RC QP sends: 0 for RoCE. */
static inline u8 features_of(const struct qp *qp)
{
	return skiff_link_features(&qp->driver.link);
}

/* Of a QP that is connected. */
static inline struct skiff_congestion *congestion_of(const struct qp *qp)
{
	return &qp->driver.link.wire->peer->congestion;
}

static inline bool is_for_tag(const struct skiff_completion *completion)
{
	return completion->queue_id & SKIFF_QUEUE_NOT_POSTED;
}

/* A tag's match may be reported first, and its data by another completion. */
static inline bool ends_receive(const struct skiff_completion *completion)
{
	return !is_for_tag(completion) || completion->status ||
	       (completion->flags & SKIFF_WC_TAG_DATA_VALID);
}

static inline void record(struct log *log, const struct skiff_completion *completion)
{
	if (log->count < LOG_ENTRIES)
		log->entries[log->count] = *completion;
	log->count++;
}

/* paging.c */
void paging_adopt(struct skiff_mr_attr *memory);
void paging_evict(void);
void paging_cancel(struct qp *qp);

/* link.c */
void link_send(struct skiff_span *span);
void link_send_part(struct skiff_span *span, u32 packets);
void link_send_frame(u8 *frame, u32 size);
void link_send_bytes(const u8 *packet, u32 bytes, u64 delay);
u64 link_next_arrival(void);
void link_deliver_train(void);
void link_forget(u32 qpn);

/* model.c */
void model_sent(struct flow *flow, const struct skiff_completion *completion);
void model_received(struct flow *flow, const struct skiff_completion *completion, bool solicited);

struct test {
	const char *name;
	void (*run)(void);
	u32 seeds;
	u8 features; /* that both ends offer from the start */
};

#define TEST(function, seeds)              \
	{                                  \
#function, function, seeds \
	}

#define IN_FRAMES(function, seeds)                                            \
	{                                                                     \
#function "_in_frames", function, seeds, SKIFF_FEATURE_FRAMES \
	}

/* Each ends with an empty entry. */
extern const struct test workload_tests[], error_tests[], recovery_tests[], hostile_tests[];
extern const struct test repair_tests[], congestion_tests[], flush_tests[];
extern const struct test typed_tests[], counter_tests[], ordering_tests[];
extern const struct test greeting_tests[], selective_tests[], ack_tests[];

#endif
