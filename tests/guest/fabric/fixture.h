/* SPDX-License-Identifier: GPL-2.0 OR BSD-2-Clause */
/* Endpoints of the libfabric provider for the cases, each in a domain of its own. */
#ifndef SKIFF_TESTS_FABRIC_FIXTURE_H
#define SKIFF_TESTS_FABRIC_FIXTURE_H

#include <stdbool.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/types.h>
#include <rdma/fi_atomic.h>
#include <rdma/fi_cm.h>
#include <rdma/fi_tagged.h>
#include <rdma/fi_trigger.h>

#define ARRAY_SIZE(array) (sizeof(array) / sizeof(*(array)))
#define KIB 1024
#define MIB (1024 * KIB)
#define PATIENCE_MS 60000
#define ALL_CAPS                                                                                  \
	(FI_MSG | FI_TAGGED | FI_RMA | FI_ATOMIC | FI_DIRECTED_RECV | FI_MULTI_RECV | FI_SOURCE | \
	 FI_RMA_EVENT | FI_TRIGGER)

void expect_at(const char *file, int line, const char *what, long long got, long long wanted);
#define EXPECT(got, wanted) \
	expect_at(__FILE__, __LINE__, #got, (long long)(got), (long long)(wanted))
#define CHECK(condition) EXPECT(!!(condition), 1)
#define MUST(call) EXPECT(call, 0)
/* Repeats a call for as long as its queue is full. */
#define POST(call)                                      \
	do {                                            \
		ssize_t result;                         \
		while ((result = (call)) == -FI_EAGAIN) \
			let_all_progress();             \
		MUST(result);                           \
	} while (0)

/* Zero is the default of each. */
struct options {
	uint64_t caps;
	int mr_mode;
	enum fi_progress progress;
	size_t buffered;
	bool selective;
	bool counted;
	enum fi_cntr_events events;
	const void *name; /* to be taken, in the place of a free port */
	bool second; /* on the second address */
};

enum {
	SENDS,
	RECEIVES,
	READS,
	WRITES,
	REMOTE_READS,
	REMOTE_WRITES,
	DIRECTIONS
};

struct end {
	struct fi_info *info;
	struct fid_fabric *fabric;
	struct fid_domain *domain;
	struct fid_av *av;
	struct fid_cq *tx, *rx;
	struct fid_cntr *cntrs[DIRECTIONS];
	struct fid_ep *ep;
	char name[64];
	fi_addr_t peer;
};

struct test {
	const char *name;
	void (*run)(void);
};

#define TEST(name)          \
	{                   \
#name, name \
	}
extern const struct test message_tests[], memory_tests[], counter_tests[], job_tests[],
	peer_tests[], silence_tests[];
/* The two ends of open_pair(). */
extern struct end *a, *b;

struct fi_info *hints_for(struct options options);
struct end *open_end(struct options options);
void close_end(struct end *end);
fi_addr_t meet(struct end *end, const void *name);
void open_pair(struct options options);
void connect_pair(void);
struct fid_cntr *open_cntr(struct end *end);
struct fid_mr *expose(struct end *end, void *buffer, size_t length, uint64_t key);

void let_all_progress(void);
/* The next completion, which has an @err of 0 if it is a success. */
struct fi_cq_err_entry next_completion(struct fid_cq *cq, fi_addr_t *sender);
struct fi_cq_err_entry expect_completion(struct fid_cq *cq, void *context, int err);
void expect_none(struct fid_cq *cq);
void await_count(struct fid_cntr *cntr, uint64_t count);

/* Bytes that depend on @seed and on their place. */
void *pattern(size_t length, int seed);
void expect_pattern(const void *data, size_t length, int seed);

#endif
