/* SPDX-License-Identifier: GPL-2.0 OR BSD-2-Clause */
/*
 * What a case is written with.
 *
 * Helpers fail the case instead of returning an error, unless their name starts with try_.
 * When a case returns, the harness checks that every buffer and its guard bytes equal their
 * model and that no completion or event is left, and then destroys what the case made.
 */
#ifndef VERBS_HARNESS_H
#define VERBS_HARNESS_H

#include <errno.h>
#include <stdbool.h>
#include <stdint.h>
#include <stdlib.h>
#include <string.h>

#include <infiniband/verbs.h>

#define COUNT_OF(array) ((int)(sizeof(array) / sizeof(*(array))))
#define BIT(number) (1U << (number))
#define KIB 1024
#define MIB (1024 * KIB)

#define PORT 1
#define QKEY 0x13572468
#define GRH_BYTES 40
#define HOP_LIMIT 61
#define RNR_RETRY_FOREVER 7
#define REMOTE_ACCESS (IBV_ACCESS_REMOTE_WRITE | IBV_ACCESS_REMOTE_READ | IBV_ACCESS_REMOTE_ATOMIC)
#define FULL_ACCESS (IBV_ACCESS_LOCAL_WRITE | REMOTE_ACCESS)

/* Cases: main.c */

enum trait {
	/* Moves data between the two devices, which may be of different makes. */
	DATA = BIT(0),
	/* Without either of these, a case runs once through each interface. */
	CLASSIC = BIT(1),
	EXTENDED = BIT(2),
	/* Removes a device, so it runs after all others. */
	FINAL = BIT(3),
};

#define SENDS (BIT(IBV_WR_SEND) | BIT(IBV_WR_SEND_WITH_IMM))
#define WRITES (BIT(IBV_WR_RDMA_WRITE) | BIT(IBV_WR_RDMA_WRITE_WITH_IMM))
#define READS BIT(IBV_WR_RDMA_READ)
#define ATOMICS (BIT(IBV_WR_ATOMIC_FETCH_AND_ADD) | BIT(IBV_WR_ATOMIC_CMP_AND_SWP))
#define COPIES (SENDS | WRITES | READS)
#define PLAIN_COPIES (BIT(IBV_WR_SEND) | BIT(IBV_WR_RDMA_WRITE) | READS)
#define ONE_SIDED (BIT(IBV_WR_RDMA_WRITE) | READS | BIT(IBV_WR_ATOMIC_FETCH_AND_ADD))
#define TWO_SIDED (SENDS | BIT(IBV_WR_RDMA_WRITE_WITH_IMM))

struct test_case {
	const char *name;
	unsigned int traits;
	void (*run)(void);
	/* Or a case for each opcode in a mask. */
	void (*run_with)(enum ibv_wr_opcode opcode);
	unsigned int opcodes;
};

/* clang-format off */
#define CASE(function, flags) { .name = #function, .traits = (flags), .run = function }
#define EACH(function, mask, flags) \
	{ .name = #function, .traits = (flags), .run_with = function, .opcodes = (mask) }
/* clang-format on */

#define AT_START __attribute__((constructor))
#define TOPIC(name, table)                                \
	static AT_START void add_##name(void)             \
	{                                                 \
		add_topic(#name, table, COUNT_OF(table)); \
	}

void add_topic(const char *topic, const struct test_case *cases, int count);

/* Whether this case posts through ibv_wr_*() and polls extended CQs. */
extern bool extended;

/* Verdicts, waiting and clean-up: check.c */

#define EXIT_SKIPPED 77
#define EXIT_PASSED 78

[[gnu::format(printf, 1, 2)]] _Noreturn void fail(const char *format, ...);
_Noreturn void skip(const char *reason);
/* For a case that has removed its device, and so leaves nothing to audit. */
_Noreturn void pass_and_exit(void);
/* Names what the case is doing, for the message if it fails. */
[[gnu::format(printf, 1, 2)]] void step(const char *format, ...);

void check_at(const char *file, int line, const char *text, bool holds);
void check_equal_at(const char *file, int line, const char *text, int64_t got, int64_t wanted);
void check_refused_at(const char *file, int line, const char *text, const void *made, int error);
void *must_at(const char *file, int line, const char *text, void *made);

#define CHECK(condition) check_at(__FILE__, __LINE__, #condition, condition)
#define CHECK_EQUAL(got, wanted) check_equal_at(__FILE__, __LINE__, #got, got, wanted)
#define CHECK_OK(call) check_equal_at(__FILE__, __LINE__, #call, call, 0)
/* For calls that return an object, or NULL with errno set. */
#define CHECK_REFUSED(call, error) check_refused_at(__FILE__, __LINE__, #call, call, error)
#define MUST(call) must_at(__FILE__, __LINE__, #call, call)

struct wait {
	unsigned int rounds;
	double deadline;
};

extern unsigned int patience_seconds;

void wait_more(struct wait *wait, const char *what);
/* Gives something that must not happen the time to happen. A slow machine cannot fail by it. */
void linger(void);

#define WAIT_UNTIL(condition)                         \
	do {                                          \
		struct wait wait = {};                \
		while (!(condition))                  \
			wait_more(&wait, #condition); \
	} while (0)

/* Both functions get the object when the case ends; newer objects go first. */
void *own(void *object, void (*audit)(void *), void (*destroy)(void *));
void *allocate(size_t bytes);
/* Destroys an owned object now, without its audit. */
void release(void *object);
/* The same for @object and all that are newer. */
void release_down_to(void *object);
void audit_owned(void);
void release_owned(void);

/* Devices and asynchronous events: side.c */

struct side {
	struct ibv_device *device;
	const char *source;
	struct ibv_context *context;
	struct ibv_pd *pd;
	struct ibv_device_attr limits;
	struct ibv_port_attr port;
	union ibv_gid gid;
	int gid_index;
	struct ibv_async_event events[16];
	int event_count;
};

/* Requests go from near to far. They have a context each, even on one device. */
extern struct side near, far;

void side_open(struct side *side);
bool over_ipv4(void);
enum ibv_mtu largest_mtu(void);
size_t mtu_bytes(enum ibv_mtu mtu);
struct ibv_pd *new_pd(struct side *side);
struct ibv_ah_attr path_to(const struct side *from, const union ibv_gid *gid);
struct ibv_ah *own_ah(struct ibv_ah *ah);
void expect_event(struct side *side, enum ibv_event_type type, const void *object);
void expect_no_event(struct side *side);

/* Files in sysfs: counter.c */

/* Both return false if the file cannot be read, or written. */
bool try_read_file(const char *path, char *text, size_t size);
bool try_write_file(const char *path, const char *text);
int64_t counter(const struct side *side, const char *name);

/* Registered memory, and the model of what it should hold: memory.c */

struct buffer {
	uint8_t *bytes;
	uint8_t *model;
	size_t length;
	uint64_t iova;
	struct ibv_mr *mr;
};

struct slice {
	struct buffer *buffer;
	size_t offset;
	size_t length;
};

/* Random bytes between guards, starting @skew bytes past a multiple of 8. */
struct slice unregistered(size_t length, size_t skew);
struct slice register_at(struct slice whole, struct ibv_pd *pd, int access, uint64_t iova);
struct slice memory_in(struct ibv_pd *pd, size_t length, int access);
struct slice memory(struct side *side, size_t length);
struct slice skewed_memory(struct side *side, size_t length, size_t skew);
struct slice part(struct slice whole, size_t offset, size_t length);
uint8_t *bytes_of(struct slice slice);
uint64_t address_of(struct slice slice);
struct ibv_sge sge_of(struct slice slice);
void scramble(struct slice slice);
void set_word(struct slice slice, uint64_t value);
uint64_t model_word(struct slice slice);
void model_set_word(struct slice slice, uint64_t value);
void model_copy(struct slice to, struct slice from);
/* For bytes that the specification leaves undefined. */
void model_accept(struct slice slice);
bool matches_model(struct slice slice);
void check_memory(struct slice slice);
/* The whole of the slice's buffer, and its guards. */
void check_guarded(struct slice slice);

/* Queue pairs: queue_pair.c */

struct setup {
	enum ibv_qp_type type;
	struct ibv_qp_cap cap;
	bool signal_all;
	/* Beyond those that every QP of the type has. */
	uint64_t send_ops;
	/* Where these are NULL, an end gets CQs of its own and its side's PD. */
	struct ibv_cq *send_cq, *recv_cq;
	struct ibv_pd *pd;
	struct ibv_srq *srq; /* of an XRC receive QP: the one that its peer names */
	struct ibv_xrcd *xrcd;
	unsigned int access;
	enum ibv_mtu mtu;
	uint32_t psn;
	uint8_t timeout, retry_count, rnr_retry, rnr_timer, reads;
};

struct end {
	struct side *side;
	struct ibv_qp *qp;
	/* With the CQs in use and the capacities that were granted. */
	struct setup setup;
	struct end *peer;
	struct ibv_ah *ah;
	bool greeted; /* by modify_to_rtr(), since its last reset */
};

struct setup defaults(enum ibv_qp_type type);
struct ibv_qp *try_create_qp(struct side *side, struct setup *setup);
struct end *new_end(struct side *side, struct setup setup);
/* Fills in a legal move to INIT, RTR or RTS and returns its mask. */
int transition(const struct end *end, enum ibv_qp_state state, struct ibv_qp_attr *attr);
void move_to(struct end *end, enum ibv_qp_state state);
/* From RESET through each state up to @state. */
void raise_to(struct end *end, enum ibv_qp_state state);
void introduce(struct end *one, struct end *other);
/* These three return the first, or near, end of two in RTS. */
struct end *join(struct end *one, struct end *other);
struct end *pair_with(struct setup setup);
struct end *pair(enum ibv_qp_type type);
struct ibv_qp_attr query(const struct end *end);
void expect_state(const struct end *end, enum ibv_qp_state state);

/* Native frames from a connection's first request: greeting.c */

/* The near device's network namespace, by the name that ip gives it. */
void greet_from(const char *namespace);
/* After greet_from(), the second end of a pair to get here waits until both would send frames. */
void modify_to_rtr(struct end *end, struct ibv_qp_attr *attr, int mask);

/* XRC: xrc.c */

/* With @fd -1 it is a domain of its own. */
struct ibv_xrcd *new_xrcd(struct side *side, int fd);
struct ibv_srq *try_create_xrc_srq(struct side *side, const struct setup *setup);
/* In the setup's domain, with a receive CQ of its own. */
void give_xrc_srq(struct side *side, struct setup *setup);
struct end *xrc_pair_in(struct ibv_xrcd *xrcd);

/* Completions: completion.c */

struct ibv_cq *try_create_cq(struct side *side, int entries, struct ibv_comp_channel *channel,
			     int vector);
struct ibv_cq *new_cq(struct side *side, int entries, struct ibv_comp_channel *channel);
int poll_cq(struct ibv_cq *cq, int count, struct ibv_wc *wc);
void expect_empty(struct ibv_cq *cq);
struct ibv_wc expect_send(struct end *end, uint64_t id, enum ibv_wc_status status);
struct ibv_wc expect_receive(struct end *end, uint64_t id, enum ibv_wc_status status);

/* Work requests: post.c */

struct request {
	/* With sg_list NULL, sge is the list, so that a request can be copied. */
	struct ibv_send_wr wr;
	struct ibv_sge sge;
	struct slice local;
	/* The target of a one-sided request, or else the receive buffer, GRH included. */
	struct slice remote;
	bool datagram;
	uint64_t receive_id;
	struct ibv_wc received;
};

uint64_t new_id(void);
bool is_atomic(enum ibv_wr_opcode opcode);
bool is_send(enum ibv_wr_opcode opcode);
/* Signalled, and addressed to the end's peer. */
struct request request(struct end *end, enum ibv_wr_opcode opcode, struct slice local,
		       struct slice remote);
/* The same between new buffers. Atomics ignore @length. */
struct request sized(struct end *end, enum ibv_wr_opcode opcode, size_t length);
struct request *many(struct end *end, enum ibv_wr_opcode opcode, size_t length, int count);
void set_rkey(struct request *request, uint32_t rkey);
void set_remote_address(struct request *request, uint64_t address);
/* Adds one request between ibv_wr_start() and ibv_wr_complete(). */
void build(struct end *end, struct request *request);
/* @bad, if given, is set to the index of the refused request; the classic interface only. */
int try_post(struct end *end, struct request *requests, int count, int *bad);
void post(struct end *end, struct request *requests, int count);
int try_receive(struct end *end, uint64_t id, struct ibv_sge *sges, int count);
uint64_t receive(struct end *end, struct slice slice);

/* Whole exchanges: exchange.c */

/* Posts the receives that these requests will consume at the end's peer. */
void prepare(struct end *end, struct request *requests, int count);
void expect_sent(struct end *end, const struct request *request);
void expect_arrived(struct end *target, struct request *request);
void model_effect(const struct request *request);
/* Expects the completions on both sides, and then the memory. */
void finish(struct end *end, struct request *requests, int count);
/* prepare(), post() and finish(). */
void run(struct end *end, struct request *requests, int count);
void exchange(struct end *end, enum ibv_wr_opcode opcode, size_t length);
void exchange_between(struct end *end, enum ibv_wr_opcode opcode, struct slice local,
		      struct slice remote);

/* Requests that must fail: fault.c */

struct scene {
	struct end *end;
	/* Shares both sides' CQs with the end, and has a receive waiting throughout. */
	struct end *bystander;
	struct request errand;
};

struct scene scene_with(struct setup setup);
/* These post @bad between two good requests, and check both sides and the bystander. */
void expect_local_fault(struct scene *scene, struct request bad, enum ibv_wc_status status);
void expect_remote_fault(struct scene *scene, struct request bad, enum ibv_wc_status status,
			 enum ibv_event_type event);
void expect_access_fault(struct scene *scene, struct request bad);
/* The receive for @bad has been posted, and completes with @receive_status. */
void expect_receive_fault(struct scene *scene, struct request bad, enum ibv_wc_status status,
			  enum ibv_wc_status receive_status);

/* On a UD or UC end: only the send queue stops, and it can be restarted. */
void expect_send_queue_fault(struct end *end, struct request bad, enum ibv_wc_status status);

#endif
