/* SPDX-License-Identifier: GPL-2.0 OR BSD-2-Clause */
/*
 * What a storm is written with, beyond the verbs harness.
 *
 * Lanes run side by side, each on a site of its own. A bout is a process that plays some rounds of
 * one storm from one seed, between the harness's sides, while checked traffic runs.
 */
#ifndef STORM_H
#define STORM_H

#include <linux/netlink.h>
#include <stdio.h>
#include <unistd.h>

#include "../../engine/cases/support.h"

/* For long waits, in which frequent looks would take the CPU from the other lanes. */
#define AWAIT(condition) WAIT_UNTIL((condition) || usleep(30000) > 0)

/* Storms and lanes: main.c */

enum lane {
	DIRECT_LANE,
	WIRE_LANE,
	RING_LANE,
	CALL_LANE,
	LANES
};

#define BOTH_CARRIERS (BIT(DIRECT_LANE) | BIT(WIRE_LANE))

struct storm {
	const char *name;
	/* Returns how many units it did. */
	unsigned int (*round)(unsigned int number);
	const char *unit;
	unsigned int rounds;
	unsigned int lanes;
	/* Each round takes a device away, and with it the background traffic. */
	bool removes;
	bool needs_namespace;
	/* It needs a kernel that can inject faults. */
	bool injects;
	/* The other lanes pause. */
	bool alone;
};

/* One bout: bout.c */

void seed_dice(uint64_t seed);
uint64_t random_bits(void);
/* From 0 to @sides - 1. */
unsigned int dice(unsigned int sides);
bool one_in(unsigned int times);
/* From 1 to @most, with every order of magnitude as likely. */
unsigned int any_size(unsigned int most);
[[gnu::format(printf, 1, 2)]] void shell(const char *format, ...);
void delete_link(const char *device);
/* The child dies with its parent. */
pid_t fork_child(void);
/* Runs @work in a child, with dice of its own. What it leaves open is closed at its exit. */
void in_child(void (*work)(void));
void *shared_memory(size_t bytes);
/* These two bracket the use of the sides and the background traffic. */
void begin_scene(void);
void end_scene(void);

#define ANY_OF(array) ((array)[dice(COUNT_OF(array))])

/* Namespaces, netdevs and devices: site.c */

struct place {
	char namespace[16], netdev[16], device[16], mac[18], addresses[2][24];
	struct side *side;
};

/* Near and far. A fuzzer's lane has only the near one's device, which both sides use. */
extern struct place places[2];
extern enum lane lane;

void site_name(enum lane chosen);
/* Sees to it that the far end is in a namespace, for the rest of this bout. */
void site_enclose(void);
/* Makes whatever is missing. */
void site_repair(void);
void site_remove(void);
bool device_exists(const char *name);
struct ibv_device *find_device(const char *name);
/* Moves this thread; the empty name is the initial namespace. */
void enter_namespace(const char *name);
void shell_at(const struct place *place, const char *command, const char *argument);
FILE *ip_batch_at(const struct place *place);

/* Checked traffic in both directions: flow.c */

struct contact {
	union ibv_gid gid;
	uint32_t qpn, psn, rkey;
	enum ibv_mtu mtu;
	uint64_t address;
};

/*
 * One end of a connection. While its thread runs, that alone uses the fields from @seed on, but
 * for the atomics.
 */
struct flow {
	struct end *end;
	struct slice memory;
	struct contact own, peer;
	uint32_t lkey;
	unsigned int rest_microseconds;
	pthread_t thread;
	bool running;

	unsigned int seed, length, unfinished, received;
	bool receiving, failed;
	atomic_uint batches;
	atomic_bool halt;
	/* It has had an error, and everything that it had posted has completed. */
	atomic_bool told;
};

/* Near and far. */
extern struct flow *background[2];

struct flow *flow_open(struct side *side);
void flow_connect(struct flow *flow, const struct contact *peer);
void flow_start(struct flow *flow);
void flow_start_pair(struct flow *flows[2], unsigned int rest_microseconds);
/* Leaves its requests in flight. */
void flow_halt(struct flow *flow);
void flow_destroy_qp(struct flow *flow);
void flow_deregister(struct flow *flow);
void flow_close(struct flow *flow);
void expect_flowing(struct flow *flow);
void expect_told(struct flow *flow);
/* The part of its memory that only the device writes. */
struct slice flow_exposed(const struct flow *flow);

/* Counters, triggers, waits and rendezvous that go on by themselves: toolkit.c */

struct works *works_start(void);
/* Something has been taken from them. It destroys the rest. */
void works_expect_end(struct works *works);

/* Native frames or RoCE: format.c */

/* Sets native and integrity at random, on that place's device. */
void choose_format(const struct place *place);

/* netlink.c */

struct message {
	struct nlmsghdr header;
	uint8_t payload[8192];
};

void message_start(struct message *message, uint16_t type);
void message_put(struct message *message, uint16_t type, const void *data, size_t size);
void message_put_string(struct message *message, uint16_t type, const char *text);
/* In this thread's namespace. */
int netlink_open(int protocol);
/* Both return 0 or an errno value. The second reads all answers, and gives ENOMSG for none. */
int netlink_send(int socket, const struct message *message);
int netlink_verdict(int socket);
void message_start_skiff(struct message *message, uint8_t command);
/* These two are for the near device. An engine thread is on CPU 0. */
void settings_request(struct message *message, bool direct, bool engine);
void configure(bool direct, bool engine);

/* Input for the fuzzers: mutate.c */

void fill_randomly(void *bytes, size_t size);
void mutate(void *bytes, size_t size);

/* The rounds, by file */

unsigned int kill_round(unsigned int number);
unsigned int deregister_round(unsigned int number);
unsigned int destroy_round(unsigned int number);
unsigned int reset_round(unsigned int number);
unsigned int mtu_round(unsigned int number);

unsigned int format_round(unsigned int number);

unsigned int paged_round(unsigned int number);
unsigned int toolkit_round(unsigned int number);

unsigned int toolkit_removal_round(unsigned int number);
unsigned int delete_link_round(unsigned int number);
unsigned int delete_netdev_round(unsigned int number);
unsigned int delete_namespace_round(unsigned int number);
unsigned int reload_round(unsigned int number);

unsigned int reconnect_round(unsigned int number);

unsigned int fail_objects_round(unsigned int number);
unsigned int fail_link_round(unsigned int number);

unsigned int fuzz_rings_round(unsigned int number);
unsigned int fuzz_netlink_round(unsigned int number);
unsigned int fuzz_commands_round(unsigned int number);

#endif
