/* SPDX-License-Identifier: GPL-2.0 OR BSD-2-Clause */
/*
 * Two endpoints, a clock that jumps to the next deadline, and a link between them. All that
 * happens follows from one seed.
 */
#ifndef SIM_H
#define SIM_H

#include "engine/ring.h"
#include "transport/congestion.h"
#include "transport/packet.h"
#include "transport/transport.h"

#define MAX_QPS 512
#define MAX_SGE 5
#define MAX_INLINE (MAX_SGE * 16)
#define MAX_RECVS 256
#define LOG_ENTRIES 64
#define TYPED_OPCODE 0xc0
#define QKEY 0x11223344
#define US 1000ULL
#define LATENCY (5 * US)
#define NEVER UINT64_MAX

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
	struct skiff_tally tally;
	u64 values[2];
	u32 alarms;
	struct qp *qp;
};

/* What the transport has told the host of the latest tagged message. */
struct matching {
	u32 unexpected; /* counted as such, and not completed yet */
	bool announced; /* and not completed yet */
	bool solicited;
	struct skiff_completion announcement;
	struct skiff_tag_info info;
	struct skiff_rendezvous rendezvous;
};

struct settings {
	u8 service;
	bool xrc; /* an RC QP is both ends of XRC instead, with one SRQ */
	u32 srqn;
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
	u32 psn;
};

struct fault {
	u64 done_at; /* 0 for none */
	struct skiff_absence absence;
};

struct qp {
	struct skiff_transport transport;
	struct skiff_congestion *congestion;
	u64 queued_until; /* its packets are in its own host's queue till then */
	struct qp *peer;
	struct settings settings;
	u32 released;
	u32 unreported;
	u64 turn_at;
	u64 deadline;
	struct fault faults[2]; /* the requester's and the responder's */
	const void *pd;

	union recv_entry recvs[MAX_RECVS];
	u32 recvs_posted;
	u32 recvs_taken;
	u32 cq_room; /* if not 0, the completions of receives after so many are lost */
	int recv_error; /* what taking the next receive returns */

	/* Only for a QP that is posted to through rings. */
	struct skiff_ring send_ring;
	int (*take_recv)(struct qp *qp, struct skiff_recv_wqe *recv);

	struct counter counters[SKIFF_COUNTED_KINDS];
	struct matching matching;

	struct log own;
	struct log sent;
	struct log received;
	u32 events[SIM_EVENT_TYPES];
	struct flow *flow; /* the model that is told of completions, if any */
};

/* Chances are in percent. */
struct link {
	u32 direct; /* of a turn's requests going by function call */
	u32 false_bursts; /* of a turn putting off its ACK for posts that do not come */
	u32 loss;
	u32 duplication;
	u32 delay;
	u32 max_delay;
	u32 max_train;
	u32 marks; /* of a packet's ECN field saying that it met congestion */
	u32 refusals; /* of the host's queue having no room for a span */
	bool severed;
	u64 latency; /* each way, on top of LATENCY */
	/* Packets for odd QPs pass a queue, if they take time. Its limits are in packets. */
	u32 packet_ns;
	u32 queue_limit;
	u32 mark_above; /* 0 for never */
	u64 queue_empty_at;
	u32 queue_drops;
	u32 queue_peak;
	/* Sees each packet as it is sent, and may change it. Returns whether it goes on. */
	bool (*filter)(u8 *packet, u32 *bytes);
};

struct world {
	u64 now;
	u64 random;
	int budget;
	u32 no_memory; /* the chance that an early packet is not kept; rxe keeps none */
	u64 borrowed;
	u32 paging; /* the chance that a buffer is paged */
	u32 faults;
	bool unmapped; /* faults fail */
	struct skiff_mirror *mirrors;
	void (*write_back)(u8 *bytes, size_t length); /* sees what leaves the caches */
	u64 unfenced; /* bytes written back since the last pmem_wmb() */
	u64 persisted; /* and before it */
	void (*watch_memory)(void); /* runs at each barrier between stores */
	void (*alarm)(struct counter *counter);
	/* Runs just before a typed atomic's compare-and-exchange. True makes that fail. */
	bool (*rival)(void *place);
	u32 streaks; /* for passing_rival(): how many are to come, and what is left of this one */
	u32 races_to_lose;
	struct link link;
	u32 packets[SKIFF_OPS]; /* given to the link */
	struct skiff_counters counters;
	char domains[2];
	u32 qp_count;
	struct qp *qps[MAX_QPS];
};

extern struct world world;
extern struct skiff_table keys;

/* main.c */
_Noreturn void fail(const char *file, int line, const char *what, u64 got, u64 wanted);

/* world.c */
void world_begin(u64 seed);
void world_end(void);
void compare(const char *file, int line, const char *what, u64 got, u64 wanted);

/* random.c */
u64 random_word(void);
u32 below(u32 limit);
bool chance(u32 percent);
void random_fill(void *buffer, size_t length);

/* memory.c: all of it lasts until memory_release(). */
void memory_init(void);
void *allocate(size_t size);
struct skiff_region *region_create(const struct qp *owner, enum skiff_region_kind kind);
struct skiff_grant *memory_create(const struct qp *owner, u32 length, u32 access);
void memory_read(const struct skiff_grant *memory, u32 offset, void *to, u32 length);
void memory_write(const struct skiff_grant *memory, u32 offset, const void *from, u32 length);
bool memory_holds(const struct skiff_grant *memory, u32 offset, const void *bytes, u32 length);
void memory_forbid(const struct skiff_grant *memory);
void memory_deregister(u32 key);
void memory_release(void);
u32 list_create(const struct qp *owner, struct skiff_sge *list, const u8 *bytes, u32 length);
bool list_holds(const struct skiff_sge *list, u32 count, const u8 *bytes, u32 length);

static inline struct skiff_sge whole(const struct skiff_grant *memory)
{
	return (struct skiff_sge){ memory->iova, memory->length, memory->key };
}

/* host.c */
extern const struct settings default_settings;
struct qp *pair_create(const struct settings *settings);
void pair_reconnect(struct qp *qp);
void qp_restart_sender(struct qp *qp, u32 psn);
void qp_reset(struct qp *qp);
void qp_kick(struct qp *qp);
void qp_set_state(struct qp *qp, enum ib_qp_state state);
bool qp_has_room(const struct qp *qp);
void qp_post_send(struct qp *qp, const union send_entry *entry);
void qp_post_recv(struct qp *qp, const union recv_entry *entry);
struct qp *qp_find(u32 qpn);
void host_congested(const struct skiff_span *span);
void host_arrive(struct skiff_span *span, struct skiff_span *end);
void run_until(u64 time);
void run_until_idle(void);

/* extras.c */
void extras_create(struct qp *qp);
bool passing_rival(void *place);

static inline struct qp *qp_of(struct skiff_transport *transport)
{
	return container_of(transport, struct qp, transport);
}

static inline void record(struct log *log, const struct skiff_completion *completion)
{
	if (log->count < LOG_ENTRIES)
		log->entries[log->count] = *completion;
	log->count++;
}

/* paging.c */
void paging_adopt(struct skiff_grant *memory);
void paging_evict(void);
u64 paging_next_done(const struct qp *qp);
void paging_finish(struct qp *qp);

/* link.c */
void link_send(struct skiff_span *span);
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
};

#define TEST(function, seeds)              \
	{                                  \
#function, function, seeds \
	}

/* Each ends with an empty entry. */
extern const struct test workload_tests[], error_tests[], recovery_tests[], hostile_tests[];
extern const struct test repair_tests[], congestion_tests[], flush_tests[];
extern const struct test typed_tests[], counter_tests[], ordering_tests[];

#endif
