/* SPDX-License-Identifier: GPL-2.0 OR BSD-2-Clause */
/* What the cases that know skiff's counters, settings and rings add to the harness. */
#ifndef ENGINE_SUPPORT_H
#define ENGINE_SUPPORT_H

#include <stdatomic.h>

#include "../../../../user/provider/provider.h"

/* Private calls of libibverbs that are the same in every release, for a CQ with no mapped ring. */
int ibv_cmd_destroy_cq(struct ibv_cq *cq);
int ibv_cmd_create_cq(struct ibv_context *context, int entries, struct ibv_comp_channel *channel,
		      int vector, struct ibv_cq *cq, void *command, size_t command_size,
		      void *response, size_t response_size);
#include "../../harness/harness.h"

/* The device as its administrator sees it: device.c */

/* Of both sides' devices. */
int64_t kicks(void);
void run_tool(const char *const *arguments);
/* Gives the near device engine threads until the case ends. */
void start_engine(const char *cpus, const char *idle);
void set_engine(const char *cpus, const char *idle);
/* Posts until the end's context has an engine thread that is awake. */
void wake_engine(struct end *end);

void check_range_at(const char *file, int line, const char *text, int64_t got, int64_t least,
		    int64_t most);

#define CHECK_RANGE(got, least, most) check_range_at(__FILE__, __LINE__, #got, got, least, most)

/* What others print: tool.c. The texts last until the case ends. */

[[gnu::format(printf, 1, 2)]] char *text_of(const char *format, ...);
/* Of a shell command, which must succeed. */
[[gnu::format(printf, 1, 2)]] char *output_of(const char *format, ...);
char *content_of(const char *path);
[[gnu::format(printf, 2, 3)]] void expect_words(const char *text, const char *format, ...);
int occurrences(const char *text, const char *words);

/* Going round the provider: ring.c */

struct forgery {
	struct skiff_send_wqe wqe;
	struct skiff_sge sge;
};

struct skiff_doorbell_page *doorbell_page(const struct side *side);
bool is_polled(const struct side *side);
bool is_rung(const struct end *end);
/* Returns 0 or an errno value. */
int try_kick(const struct side *side, unsigned long request, unsigned long argument);
void kick(const struct end *end);
/* The entry that the provider would write for a SEND, WRITE or READ. */
struct forgery entry_for(const struct request *request);
void post_entry(struct end *end, const struct forgery *entry);
/* Takes a pair through RESET, back to RTS. */
void reconnect(struct end *end);
/* Another context on the near device. */
struct side *new_side(void);

/* Writing over shared memory from another thread: scribbler.c */

struct slice scribble_arena(struct side *side);
/* Makes a QP of a kind that follows from @seed, and ruins it. Returns the number of posts. */
unsigned int scribble_while_posting(struct side *side, struct slice arena, unsigned int seed);
void scribble_check_arena(struct slice arena);

/* The rest of the machine: witness.c */

/* A thread that wants the CPU each millisecond. @longest_wait is its own until it is joined. */
struct witness {
	pthread_t thread;
	int64_t longest_wait;
	atomic_uint turns;
	atomic_bool stop;
};

int64_t nanoseconds(void);
struct witness *call_witness(void);
/* Fails if it was ever kept waiting for long, so the guest must count instructions. */
void dismiss_witness(struct witness *witness);
int64_t kernel_memory(void);
/* From here on the module's worker gets no time while the case spins. */
void hog_the_cpu(void);

/* Traffic: traffic.c */

/* A thread that exchanges and checks small messages. Only @rounds and @stop are shared. */
struct stream {
	struct end *end;
	struct request *requests;
	pthread_t thread;
	atomic_uint rounds;
	atomic_bool stop;
};

struct end *deep_pair(int depth);
void post_singly(struct end *end, struct request *requests, int count);
/* Sends the requests again, one post each, with new data. */
void repeat(struct end *end, struct request *requests, int count);
/* Makes no verbs call. */
void await_effect(const struct request *request);
struct stream *start_stream(enum ibv_wr_opcode opcode);
void expect_progress(struct stream *stream);
void stop_stream(struct stream *stream);

#endif
