/* SPDX-License-Identifier: GPL-2.0 OR BSD-2-Clause */
#ifndef SKIFFCTL_H
#define SKIFFCTL_H

#include <limits.h>
#include <stdbool.h>
#include <stdint.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include <netlink/attr.h>
#include <netlink/msg.h>
#include <rdma/skiff_netlink.h>

#define ARRAY_SIZE(array) (sizeof(array) / sizeof((array)[0]))
#define EXIT_USAGE 2
#define SIZE_UNITS "KMGT"
#define LARGEST_QPN 0xffffff

/* The command line, without the program's and the command's names. */
struct arguments {
	char **words;
	int count;
	bool json;
	bool watch;
	const char *program; /* or NULL */
};

void show(const struct arguments *arguments);
void set(const struct arguments *arguments);
void stats(const struct arguments *arguments);
void list_qps(const struct arguments *arguments);
void list_failures(const struct arguments *arguments);
void run_capture(const struct arguments *arguments);
void doctor(const struct arguments *arguments);
void print_cdi(const struct arguments *arguments);
void job(const struct arguments *arguments);
void fault(const struct arguments *arguments);

/* main.c */

/* The word after a command's name. A table's first is the default, and a null name ends it. */
struct action {
	const char *name;
	void (*run)(const struct arguments *arguments);
	int most_words;
};

void run_action(const struct action *actions, const struct arguments *arguments,
		const char *choices);

/* output.c */

[[gnu::format(printf, 2, 3)]] _Noreturn void fail(int status, const char *format, ...);
void *must_have(void *allocation);
void flush_output(void);
void print_text(FILE *stream, const char *text);
void print_json_string(const char *text);
void print_json_member(const char *key, const char *value);

/* netlink.c. A failure of anything but the request itself ends the program. */

/* What the kernel said in one message, into which the pointers lead. It may name no device. */
struct reply {
	struct nl_msg *message;
	struct nlattr *attrs[SKIFF_ATTR_MAX + 1];
	const char *name;
	uint32_t index;
};

struct replies {
	struct reply *devices; /* in order of index */
	size_t count;
};

bool module_is_loaded(void);
struct nl_msg *new_message(enum skiff_command command, int flags);
void put_device(struct nl_msg *request, const char *device);
struct nl_msg *new_request(enum skiff_command command, const char *device);
void put_attribute(struct nl_msg *request, int type, const void *data, size_t length);
const char *send_request(struct nl_msg *request, struct replies *replies);
struct nl_msg *new_dump(enum skiff_command command, const char *device);
struct replies query(enum skiff_command command, const char *device);
void free_replies(struct replies *replies);

/* stats.c */

/* It is 0 if the module has no such counter. */
uint64_t read_counter(const char *device, const char *name);

/* words.c: what people type. Case and surrounding spaces never matter. */

const char *skip_spaces(const char *text);
bool is_word(const char *text, const char *word);
bool is_on(const char *text);
bool is_off(const char *text);
bool take_number(const char **text, uint64_t *number);
bool take_fraction(const char **text, double *number);
bool read_integer(const char *text, uint64_t *number);
bool read_size(const char *text, double *bytes);

/* settings.c */

struct setting {
	const char *key;
	const char *json_key;
	int attribute;
	/* Adds the value to the request, or returns what is wrong with it. */
	const char *(*parse)(struct nl_msg *request, int attribute, const char *text);
	void (*print)(const struct nlattr *value, bool json);
};

/* Ends with a null key. */
extern const struct setting settings[];

const char *parse_switch(struct nl_msg *request, int attribute, const char *text);
const char *integrity_name(uint32_t integrity);
void print_switch(const struct nlattr *value, bool json);
const char *parse_cpus(struct nl_msg *request, int attribute, const char *text);
void print_cpus(const struct nlattr *value, bool json);
const char *parse_duration(struct nl_msg *request, int attribute, const char *text);
void print_duration(const struct nlattr *value, bool json);

/* set.c */

bool has_attribute(struct nl_msg *request, int type);
bool add_pair(struct nl_msg *request, const struct setting *table,
	      const struct arguments *arguments, int position);

#endif
