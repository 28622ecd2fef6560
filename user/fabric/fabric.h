/* SPDX-License-Identifier: GPL-2.0 OR BSD-2-Clause */
/*
 * The objects of the libfabric provider, and what its files offer each other. Each object starts
 * with the fid that the program holds. The provider makes device objects through libibverbs, and
 * posts and polls through ../ring. docs/libfabric.md has the design.
 *
 * Errors are negative FI_E* values. A domain's lock guards the domain and everything that was
 * opened in it, but for fields marked "fixed". The program's calls take that lock, and the
 * functions declared here expect it to be held unless they say otherwise.
 */
#ifndef SKIFF_FABRIC_FABRIC_H
#define SKIFF_FABRIC_FABRIC_H

#include <netinet/in.h>
#include <rdma/fi_atomic.h>
#include <rdma/fi_cm.h>
#include <rdma/fi_tagged.h>
#include <rdma/fi_trigger.h>
#include <rdma/providers/fi_log.h>
#include <rdma/rdma_cma.h>

#include <infiniband/skiffdv.h>
#include <rdma/skiff_toolkit.h>

#include "../provider/rings.h"
#include "protocol.h"

#define ARRAY_SIZE(array) (sizeof(array) / sizeof(*(array)))
#define owner_of(pointer, type, member) ((type *)((char *)(pointer)-offsetof(type, member)))
#define likely(condition) __builtin_expect(!!(condition), 1)
/* A call of the data path is one function, so that what is constant for that call costs nothing. */
#define __flatten __attribute__((__flatten__))
#define noinline __attribute_noinline__
#define MIN(a, b) ((a) < (b) ? (a) : (b))

#define INJECT_BYTES 128
#define MAX_MESSAGE_BYTES (1U << 31)
#define IOV_LIMIT SKIFF_MAX_TAG_SGE
#define ALIAS_KEY_BYTES 3
#define QUEUE_DEPTH 64 /* of each peer's send queue */
#define BUFFERS 128 /* of an endpoint, for the messages that match no tag */
#define DEFAULT_BUFFERED_BYTES (64 << 20) /* for the copies of such messages */
#define DEVICE_TAGS 1024 /* of an endpoint's receives; later ones wait in the provider */
#define DEVICE_MASKS 32 /* each costs a lookup for every message */

#define TX_OP_FLAGS                                                              \
	(FI_COMPLETION | FI_INJECT | FI_INJECT_COMPLETE | FI_TRANSMIT_COMPLETE | \
	 FI_DELIVERY_COMPLETE | FI_MATCH_COMPLETE | FI_TRIGGER)
/* The provider's own flag for the calls that inject: there is no context and no completion. */
#define NO_CONTEXT (1ULL << 60)
#define RX_OP_FLAGS (FI_COMPLETION | FI_MULTI_RECV | FI_TRIGGER)
/* These two mr_modes are deprecated, and a newer header warns of their names. */
#define MR_BASIC 1
#define MR_SCALABLE 2
#define BASIC_MR_MODES (FI_MR_VIRT_ADDR | FI_MR_ALLOCATED | FI_MR_PROV_KEY)

extern struct fi_provider provider;
#define log_info(subsystem, format, ...) \
	FI_INFO(&provider, FI_LOG_##subsystem, format "\n", ##__VA_ARGS__)
#define log_warning(subsystem, format, ...) \
	FI_WARN(&provider, FI_LOG_##subsystem, format "\n", ##__VA_ARGS__)
/* Gives the negative of the error @err, and logs why. */
#define refuse(subsystem, err, ...)                  \
	({                                           \
		log_warning(subsystem, __VA_ARGS__); \
		-(err);                              \
	})

/* For any slot of a table of operations. libfabric calls them without checking for NULL. */
ssize_t unsupported(void);
#define UNSUPPORTED ((void *)unsupported)

/* Calls a method of the module with the attributes that follow. */
#define call_device(domain, object, method, ...)                                 \
	({                                                                       \
		struct ib_uverbs_attr attrs[] = { __VA_ARGS__ };                 \
		-skiff_call((domain)->client->command_fd, SKIFF_OBJECT_##object, \
			    SKIFF_METHOD_##method, attrs, ARRAY_SIZE(attrs));    \
	})
#define attr_queue(object) skiff_attr_object(SKIFF_ATTR_QUEUE, (object)->handle)
#define attr_cntr(cntr) skiff_attr_object(SKIFF_ATTR_CNTR, (cntr)->device->handle)
#define attr_request(value) skiff_attr_in(SKIFF_ATTR_REQUEST, &(value), sizeof(value))

TAILQ_HEAD(op_list, op);
TAILQ_HEAD(message_list, message);

/* An endpoint's name: where its rdma_cm listener is. Unused bytes are zero. */
union name {
	struct sockaddr any;
	struct sockaddr_in ipv4;
	struct sockaddr_in6 ipv6;
};

struct fabric {
	struct fid_fabric fid;
	uint32_t users; /* atomic */
};

struct domain {
	struct fid_domain fid;
	pthread_mutex_t lock;

	/* Fixed. */
	struct fabric *fabric;
	union name name; /* for an endpoint whose info has none */
	int mr_mode;
	bool automatic; /* the thread makes progress when the program does not */
	uint32_t job_key; /* 0 unless the job is isolated */
	struct ibv_context *context;
	struct skiff_client *client;
	struct ibv_pd *pd;
	struct ibv_mr *everything; /* on demand, and with no remote rights */
	uint32_t lkey;
	struct rdma_event_channel *channel;
	int device_fd; /* the eventfd that the device signals; see domain_arm() */
	int thread_fd; /* the eventfd that wakes the thread */
	pthread_t thread;

	bool closing;
	uint32_t users;
	uint32_t polls; /* by the program, so that the thread can keep out of its way */
	uint64_t serial; /* the last number that was given to a connection or a rendezvous */
	int64_t probe_at;
	uint32_t probe_rounds;

	LIST_HEAD(, ep) eps; /* those that are enabled */
	LIST_HEAD(, conn) tended; /* those that wait for a time, or to be destroyed */

	SLIST_HEAD(, op) free_ops;

	struct op_list triggered; /* by in_domain, until they complete */
	uint32_t updates; /* how many of those are OP_UPDATE */
	uint32_t updates_kept; /* by the last search for those that have fired */

	LIST_HEAD(, cntr) awaited; /* the counters that have receives waiting */

	void *sources; /* a tsearch() tree */

	TAILQ_HEAD(, source) idle_sources; /* least recently used first */
	uint32_t idle_count;
};

/* What a thread can sleep on: a CQ's, a counter's or an EQ's. Its owner's lock guards it. */
struct waiter {
	enum fi_wait_obj kind; /* fixed, as are the next three */
	int device_fd; /* the domain's, or -1 */
	struct wait_set *set;
	/*
	 * Takes its owner's lock. Returns -FI_EAGAIN if there is news, or else prepares to sleep.
	 */
	int (*prepare)(struct waiter *waiter);

	int event_fd; /* this and the next are -1 until they are needed */
	int epoll_fd; /* holds the two eventfds */
	bool armed; /* news is to be signalled */

	LIST_ENTRY(waiter) in_set; /* under the set's lock */
};

struct cq {
	struct fid_cq fid;
	struct domain *domain; /* fixed, as are the next two */
	enum fi_cq_format format;
	size_t size;

	struct op_list done;
	size_t count;
	bool overrun; /* there was no memory for a completion */
	bool signalled; /* by fi_cq_signal() */
	uint32_t users;
	struct waiter waiter;
};

struct cntr {
	struct fid_cntr fid;
	struct domain *domain; /* fixed, as are the next two */
	struct skiffdv_cntr *device;
	bool bytes;

	uint64_t seen; /* the two values, as the program last had them */
	uint64_t errors_seen;
	uint32_t users;
	struct op_list waiting; /* triggered receives, by threshold */

	LIST_ENTRY(cntr) in_awaited;
	struct waiter waiter;
};

/*
 * A name that an AV has met, by insertion or by a connection from there. It lasts as the AV does.
 */
struct address {
	union name name;
	uint32_t number; /* from 1; it is the source of the tags that are directed at it */
	fi_addr_t index; /* FI_ADDR_NOTAVAIL unless it has been inserted */
};

struct av {
	struct fid_av fid;
	struct domain *domain; /* fixed */
	struct address **table; /* by fi_addr_t; NULL where free */
	size_t room;
	size_t first_free; /* none before it is */
	void *by_name; /* a tsearch() tree */
	uint32_t known;
	uint32_t users;
};

/* An MR through which a peer reads a rendezvous. */
struct source {
	const void *addr;
	size_t length;
	struct ibv_mr *mr;
	uint32_t users;

	TAILQ_ENTRY(source) in_idle;
};

enum op_kind {
	OP_REQUEST, /* one request of the send queue, which its completion ends */
	OP_RENDEZVOUS, /* a send that its FIN ends */
	OP_RECEIVE,
	OP_MULTI, /* a buffer for many receives */
	OP_UPDATE, /* deferred work on a counter, which is remembered only to be cancelled */
};

enum tag_state {
	TAG_NONE,
	TAG_ADDED,
	TAG_CANCELLED, /* its DEL is in the ring, but a message may still get there first */
	TAG_MATCHED, /* by a rendezvous whose data is still to come */
};

/* An operation, from the call that starts it until its completion has been read. */
struct op {
	TAILQ_ENTRY(op) node; /* in a connection's, peer's, space's, counter's or CQ's list */
	SLIST_ENTRY(op) in_free;
	struct ep *ep;
	uint8_t kind;
	uint8_t tag_state;
	bool reported; /* even if it succeeds */
	bool discards; /* it is a receive that wants none of the data */
	bool device_counts; /* it, and not the provider, adds to the two counters */
	bool triggered; /* it is in the domain's list of such operations */
	struct cntr *cntr; /* the endpoint's, or NULL */
	struct cntr *work_cntr; /* the completion counter of deferred work, or NULL */
	void *bounce; /* a copy of its data, or the room for its results; or NULL */
	struct op *parent; /* the OP_MULTI that a receive is a part of, or NULL */

	/* For its completion. */
	struct fi_cq_tagged_entry entry;
	size_t size; /* what a counter of bytes counts */
	fi_addr_t sender;
	size_t lost; /* the bytes that did not fit */
	int error; /* positive */
	int status; /* the device's */

	/* The rest is set only where it applies. */
	struct conn *conn;
	struct rendezvous header; /* of what it sends, or of the request that it answers */
	struct source *source;
	struct skiff_sge sge[IOV_LIMIT]; /* a receive's buffer, or where results are to go */
	uint32_t sge_count;

	struct peer *peer; /* from which a receive must come, or NULL for any */
	uint64_t mask;
	uint32_t handle; /* this and the next: of its tag in the device */
	uint64_t order;
	uint32_t children; /* this and the next: of an OP_MULTI */
	bool retired;

	TAILQ_ENTRY(op) in_domain;
	struct cntr *trigger; /* NULL once it is known to have fired */
	struct skiff_trigger_name name;
	const struct fi_deferred_work *work; /* by which it is cancelled, or NULL */
};

/* A message that no receive has taken yet. */
struct message {
	TAILQ_ENTRY(message) in_space;
	TAILQ_ENTRY(message) in_peer;
	TAILQ_ENTRY(message) in_ep; /* if it is held in a buffer, or claimed */
	struct peer *peer;
	uint64_t conn_serial; /* of the connection that it came by, or 0 if that has failed */
	uint64_t flags; /* FI_REMOTE_CQ_DATA, or 0 */
	uint32_t data;
	uint32_t size; /* of @header and what follows it */
	int buffer; /* the one that holds it, or -1 if it has been copied out */
	const struct header *header;
	bool claimed;
	void *claimer; /* the context of the peek that has claimed it */
};

enum conn_state {
	CONN_IDLE, /* it dials at @due, unless the peer does first */
	CONN_RESOLVING,
	CONN_REQUESTED,
	CONN_ACCEPTED,
	CONN_READY,
	CONN_FAILED,
};

/* A QP to a peer. Requests may be put in its ring at once, and wait there until it is connected. */
struct conn {
	struct skiff_sq *sq;
	enum conn_state state;
	struct ep *ep;
	struct peer *peer;
	struct ibv_qp *qp;
	uint64_t serial;
	uint32_t arrival_qpn; /* of @qp or, if the peer is this endpoint, of the other end */
	uint32_t unsignalled; /* requests in a row */
	struct op_list posted; /* those that the device is going to complete */
	struct op_list stalled; /* receives of rendezvous, whose READs wait for room */
	int error; /* positive: why it has failed */
	bool has_last_read; /* see linger.c */
	bool quiet; /* the device has given back every receive */

	struct rdma_cm_id *id;
	struct rdma_cm_id *held; /* the peer's request, while ours awaits its rejection */
	int64_t due;
	int64_t give_up_at;
	bool is_tended;

	LIST_ENTRY(conn) in_tended;
	LIST_ENTRY(conn) in_ep;
};

/* What an endpoint has to do with one address. It lasts as the endpoint does. */
struct peer {
	struct conn *conn; /* NULL before the first use, and after a failure */
	struct address *address;
	struct op_list rendezvous;
	struct message_list unexpected[SKIFF_TAG_SPACES];
};

/* The receives and unexpected messages of one kind, tagged or not. Each list is oldest first. */
struct space {
	struct op_list posted;
	struct op *first_waiting; /* it and those after it have no tag in the device yet */
	struct message_list unexpected;
};

/* The provider's end of an endpoint's tag ring. */
struct tags {
	struct skiff_ring ring;
	struct skiff_mapping mapping;
	uint64_t next_order; /* how many have been added, as the device counts them too */
	uint32_t unexpected;
	bool is_cancelling; /* the ring has a DEL that the program waits for */
	uint32_t mask_count;
	struct {
		uint64_t mask;
		uint32_t kind;
		uint32_t users;
	} masks[DEVICE_MASKS];
	uint32_t free_count;
	uint16_t free_handles[DEVICE_TAGS];
	struct op *ops[DEVICE_TAGS]; /* by handle */
};

/* An endpoint, or an alias of one that has other default flags. */
struct ep_handle {
	struct fid_ep fid;
	struct ep *ep; /* fixed */
	uint64_t tx_flags;
	uint64_t rx_flags;
};

enum direction {
	SENDS,
	RECEIVES,
	READS,
	WRITES,
	REMOTE_READS,
	REMOTE_WRITES,
	DIRECTIONS,
};

struct ep {
	struct ep_handle handle;
	struct domain *domain; /* fixed, as is the next */
	uint64_t caps;
	uint64_t allowed; /* @caps once it is enabled, and 0 until then */
	uint32_t aliases;
	size_t min_multi_recv;

	/* These stay as they are once it is enabled. */
	struct av *av;
	struct cq *tx_cq;
	struct cq *rx_cq;
	uint64_t tx_always; /* FI_COMPLETION, unless completion is selective */
	uint64_t rx_always;
	struct cntr *cntrs[DIRECTIONS];
	struct rdma_cm_id *listener;
	union name name;
	struct ibv_cq *device_cq;
	struct skiff_cq *completions;
	struct ibv_srq *srq;
	struct skiff_rq *rq;
	char *buffers;

	LIST_ENTRY(ep) in_domain;
	LIST_HEAD(, conn) conns;
	struct peer **peers; /* by their addresses' numbers; NULL where unused */
	size_t peer_room;
	size_t promised; /* the most completions that the device may have for it at once */

	struct space spaces[SKIFF_TAG_SPACES];
	struct op_list fetching; /* receives whose rendezvous the device is reading */
	uint32_t stalled_count; /* of the operations in the connections' lists of that name */
	size_t buffered; /* the bytes of the messages that have been copied out */
	size_t buffered_limit;
	struct message_list held; /* those for which there was no room */
	struct message_list claimed;
	uint32_t parked_count; /* buffers that are kept back while the program's CQ is full */
	uint16_t parked[BUFFERS];
	struct message in_buffer[BUFFERS];
	struct tags tags;
};

/* What a call asks for. Only the fields that its kind has are set. */
struct transfer {
	struct ep *ep;
	uint64_t kind; /* the flags of its completion, such as FI_TAGGED | FI_SEND */
	uint64_t flags;
	const struct iovec *iov;
	size_t count;
	fi_addr_t addr;
	void *context;
	uint64_t data;
	uint64_t tag;
	uint64_t ignore;
	uint64_t remote_addr;
	uint64_t key;
	const struct fi_deferred_work *work; /* NULL unless it is deferred work */
};

/* A request that is being built: in its connection's ring or, for a trigger, in @detached. */
struct post {
	struct conn *conn;
	struct op *op; /* NULL if nothing is to follow its success */
	struct skiff_send_wqe *wqe;
	union skiff_wqe_buffer detached;
};

/* The low bits of a wr_id say what the rest is. */
enum wr_kind {
	WR_OP,
	WR_INJECT, /* a connection; a failure is reported, with no context */
	WR_SILENT, /* a connection; its failure speaks for the request's */
	WR_BUFFER, /* the number of a buffer */
};

#define WR_KIND_BITS 2

#define to_handle(fid) ((struct ep_handle *)(fid))
#define to_cntr(fid) ((struct cntr *)(fid))

static inline void domain_lock(struct domain *domain)
{
	pthread_mutex_lock(&domain->lock);
}

static inline void domain_unlock(struct domain *domain)
{
	pthread_mutex_unlock(&domain->lock);
}

/* Ends a call that has taken the lock, and has @result. */
static inline ssize_t unlock_with(struct domain *domain, ssize_t result)
{
	domain_unlock(domain);
	return result;
}

/* provider.c. These need no lock. */
const char *wanted_interface(void);
void fabric_hold(struct fabric *fabric, int change);

/* info.c, hints.c, name.c. These need no lock. */
int get_info(uint32_t version, const char *node, const char *service, uint64_t flags,
	     const struct fi_info *hints, struct fi_info **result);
bool is_usable(struct ibv_context *context);
uint32_t job_key_of(struct ibv_context *context);
void describe_provider(struct fi_info *info);
uint64_t complete_caps(uint64_t caps);
bool fit_to_hints(struct fi_info *info, const struct fi_info *hints, uint32_t version);
bool name_read(union name *name, const void *address, size_t length);
size_t name_length(const union name *name);
int name_compare(const void *a, const void *b);
int name_copy_out(const union name *name, void *buffer, size_t *length);
const char *name_print(const union name *name, char *buffer, size_t *length);
int name_resolve(union name *name, const char *node, const char *service, int family);

/* The calls that open objects. */
int domain_open(struct fid_fabric *fabric, struct fi_info *info, struct fid_domain **fid,
		void *context);
int eq_open(struct fid_fabric *fabric, struct fi_eq_attr *attr, struct fid_eq **fid, void *context);
int wait_set_open(struct fid_fabric *fabric, struct fi_wait_attr *attr, struct fid_wait **fid);
int av_open(struct fid_domain *domain, struct fi_av_attr *attr, struct fid_av **fid, void *context);
int cq_open(struct fid_domain *domain, struct fi_cq_attr *attr, struct fid_cq **fid, void *context);
int cntr_open(struct fid_domain *domain, struct fi_cntr_attr *attr, struct fid_cntr **fid,
	      void *context);
int ep_open(struct fid_domain *domain, struct fi_info *info, struct fid_ep **fid, void *context);
extern struct fi_ops_mr mr_ops;
extern struct fi_ops_msg msg_ops;
extern struct fi_ops_tagged tagged_ops;
extern struct fi_ops_rma rma_ops;
extern struct fi_ops_atomic atomic_ops;

/* domain.c. It takes the lock. */
void domain_hold(struct domain *domain, int change);

/* wait.c. A deadline is in milliseconds of the monotonic clock. */
#define NEVER INT64_MAX
int64_t now_ms(void);
int64_t deadline_after(int timeout);
int sleep_on(int fd, int other_fd, int64_t deadline);
int waiter_init(struct waiter *waiter, enum fi_wait_obj kind, struct fid_wait *set, int device_fd,
		int (*prepare)(struct waiter *waiter));
void waiter_cleanup(struct waiter *waiter);
int waiter_arm(struct waiter *waiter);
void waiter_wake(struct waiter *waiter);
int waiter_control(struct waiter *waiter, int command, void *argument);
int try_wait(struct fid_fabric *fabric, struct fid **fids, int count);
struct waiter *eq_waiter(struct fid *fid);

/* av.c */
struct address *av_intern(struct av *av, const union name *name);

static inline struct address *av_address(const struct av *av, fi_addr_t index)
{
	return index < av->room ? av->table[index] : NULL;
}

/* cntr.c */
void cntr_count(struct cntr *cntr, const struct op *op);
uint64_t cntr_level(const struct cntr *cntr);
int cntr_watch(struct cntr *cntr, int eventfd, uint64_t threshold, uint32_t flags);

/* mr.c, source.c */
int rkey_of(const struct domain *domain, uint64_t key, uint32_t *rkey);
struct source *source_get(struct domain *domain, const void *addr, size_t length);
void source_put(struct domain *domain, struct source *source, bool keep);
void sources_drop_idle(struct domain *domain);

/* op.c */
struct op *op_new(struct ep *ep, enum op_kind kind, uint64_t flags, void *context);
void op_free(struct domain *domain, struct op *op);
void op_discard(struct op *op);
void ops_discard(struct op_list *list);
void op_finish(struct op *op, int error);
void op_aim_counters(struct op *op, const struct transfer *transfer, enum direction direction);
void op_set_buffer(struct op *op, const struct iovec *iov, size_t count);
void op_cut_buffer(struct op *op, size_t length);
size_t op_room(const struct op *op);
void op_scatter(const struct op *op, const void *data, size_t length);

/* queues.c */
int ep_make_queues(struct ep *ep);
void ep_destroy_queues(struct ep *ep);
int ep_promise(struct ep *ep, size_t completions);
const struct header *buffer_at(const struct ep *ep, uint32_t number);
void buffer_post(struct ep *ep, uint32_t number);
void buffer_post_or_park(struct ep *ep, uint32_t number);
void buffers_unpark(struct ep *ep);

/* conn.c */
struct peer *peer_create(struct ep *ep, struct address *address);
int conn_create(struct ep *ep, struct peer *peer, struct conn **conn);
int conn_dial(struct ep *ep, fi_addr_t index, struct conn **conn);
bool conn_is_drained(const struct conn *conn);
void conn_tend_at(struct conn *conn, int64_t time);
void conn_untend(struct conn *conn);
void conn_fail(struct conn *conn, int error);
bool conn_reap(struct conn *conn);
void conn_destroy(struct conn *conn);

/* Returns NULL if the endpoint has had nothing to do with the address. */
static inline struct peer *known_peer(const struct ep *ep, const struct address *address)
{
	return address->number < ep->peer_room ? ep->peers[address->number] : NULL;
}

/* Returns NULL if there is no memory. */
static inline struct peer *peer_of(struct ep *ep, struct address *address)
{
	return known_peer(ep, address) ?: peer_create(ep, address);
}

/* cm.c, probe.c, thread.c */
int cm_bind(struct ep *ep, const union name *name);
void cm_dial(struct conn *conn);
void cm_hang_up(struct conn *conn);
void cm_serve(struct rdma_cm_event *event);
void probe_peers(struct domain *domain, int64_t now);
int thread_start(struct domain *domain);
void thread_wake(struct domain *domain);
void thread_stop(struct domain *domain);

/* progress.c */
void ep_progress(struct ep *ep);
void domain_progress(struct domain *domain);
void domain_arm(struct domain *domain);

/* post.c */
bool post_has_room(struct conn *conn, uint32_t requests);
struct skiff_send_wqe *post_silent(struct conn *conn, uint8_t opcode, uint8_t flags);
void post_publish(struct conn *conn, size_t bytes);
bool post_empty_read(struct conn *conn);
int post_begin(struct post *post, const struct transfer *transfer, uint8_t opcode,
	       enum direction direction, size_t size);
void post_count_in_software(struct post *post);
void post_add_data(struct post *post, const void *data, size_t length);
void post_add_vector(struct post *post, const struct iovec *iov, size_t count);
int post_end(struct post *post, const struct transfer *transfer, size_t bytes);

/* A trigger's data must be read when it fires, unless the program has asked for a copy. */
static inline bool goes_inline(const struct transfer *transfer, size_t length)
{
	return length <= INJECT_BYTES && (transfer->flags & (FI_TRIGGER | FI_INJECT)) != FI_TRIGGER;
}

/* linger.c. It drops the lock while it waits. */
void ep_linger(struct ep *ep);

/* send.c, rma.c, atomic.c, receive.c: each starts a transfer. */
ssize_t start_send(const struct transfer *transfer);
ssize_t start_rma(struct transfer *transfer, const struct fi_msg_rma *msg);
ssize_t start_atomic(struct transfer *transfer, const struct fi_msg_atomic *msg,
		     const struct fi_msg_compare *compare, const struct fi_msg_fetch *fetch);
ssize_t start_receive(const struct transfer *transfer);
int query_atomic(struct fid_domain *domain, enum fi_datatype type, enum fi_op op,
		 struct fi_atomic_attr *attr, uint64_t flags);
void rendezvous_finished(struct peer *peer, const struct rendezvous *fin);

/* receive.c */
void receive_post(struct op *op);
void receive_cancelled(struct op *op);
void receive_unexpected(struct ep *ep, struct message *message, uint64_t first_disabled);
void receive_leave(struct op *op);
void receive_cancel(struct ep *ep, void *context);
void receives_promote(struct ep *ep);
void receives_discard(struct ep *ep);

/* deliver.c */
void deliver(struct op *op, const struct message *message);
void describe_message(struct op *op, const struct message *message);
void fetch_stalled(struct conn *conn);
void fail_stalled(struct conn *conn);

/* unexpected.c */
void unexpected_add(struct ep *ep, struct message *message);
struct message *unexpected_find(struct ep *ep, const struct op *op);
void unexpected_claim(struct ep *ep, struct message *message, void *context);
struct message *unexpected_claimed(struct ep *ep, void *context);
void unexpected_remove(struct ep *ep, struct message *message);
void unexpected_discard(struct ep *ep);

/* tags.c */
int tags_open(struct ep *ep);
bool tag_add(struct op *op);
void tag_cancel(struct op *op);
void tags_push_cancels(struct ep *ep);
void tag_delete(struct op *op);
void tag_release(struct op *op);
void tags_count_unexpected(struct ep *ep);
struct op *tag_owner(const struct ep *ep, uint32_t handle);
uint64_t tag_order(const struct ep *ep, uint32_t low_bits);

/* trigger.c */
int trigger_prepare(struct op *op, const struct fi_deferred_work *work);
int trigger_request(struct op *op, const struct skiff_send_wqe *wqe);
void trigger_receive(struct op *op);
void trigger_forget(struct op *op);
void triggers_watch(struct domain *domain);
void triggers_fire_receives(struct domain *domain);
bool trigger_withdraw(struct domain *domain, struct op *op, int error);
void triggers_fail(struct conn *conn);
bool trigger_cancel(struct ep *ep, void *context);
int triggers_release(struct cntr *cntr);
void triggers_discard(struct ep *ep);
int trigger_update(struct domain *domain, const struct fi_deferred_work *work);
int triggers_withdraw(struct domain *domain, const struct cntr *cntr,
		      const struct fi_deferred_work *work);

/* work.c */
int control_work(struct domain *domain, int command, struct fi_deferred_work *work);

static inline enum message_space space_of(uint64_t flags)
{
	return flags & FI_TAGGED ? SPACE_TAGGED : SPACE_UNTAGGED;
}

static inline bool op_matches(const struct op *op, const struct message *message)
{
	return !((op->entry.tag ^ be64toh(message->header->tag)) & op->mask) &&
	       (!op->peer || op->peer == message->peer);
}

static inline size_t iov_length(const struct iovec *iov, size_t count)
{
	size_t length = 0;

	for (size_t i = 0; i < count; i++)
		if (__builtin_add_overflow(length, iov[i].iov_len, &length))
			return SIZE_MAX;
	return length;
}

int refuse_transfer(const struct ep *ep, uint64_t kind, uint64_t unknown_flags);

/* Returns 0 if the endpoint may start the transfer, which may have the flags in @known. */
static inline int check_transfer(const struct transfer *transfer, uint64_t known)
{
	if (unlikely((transfer->kind & ~transfer->ep->allowed) || (transfer->flags & ~known) ||
		     transfer->count > IOV_LIMIT))
		return refuse_transfer(transfer->ep, transfer->kind, transfer->flags & ~known);
	return 0;
}

#define one_buffer(buffer, length) (&(struct iovec){ (void *)(buffer), length })
#define tx_flags(fid) (to_handle(fid)->tx_flags)
#define rx_flags(fid) (to_handle(fid)->rx_flags)
#define INJECT (FI_INJECT | NO_CONTEXT)

#define transfer_of_msg(msg)                                                   \
	.iov = (msg)->msg_iov, .count = (msg)->iov_count, .addr = (msg)->addr, \
	.context = (msg)->context, .data = (msg)->data

/* Gives the result of @start, which it calls with the lock of the endpoint's domain. */
#define locked(fid, start)                                        \
	({                                                        \
		struct domain *held = to_handle(fid)->ep->domain; \
		domain_lock(held);                                \
		unlock_with(held, start);                         \
	})

#endif
