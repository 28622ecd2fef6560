// SPDX-License-Identifier: GPL-2.0 OR BSD-2-Clause
/* skiffctl stats. The counters are whichever the kernel names. */
#include <inttypes.h>
#include <time.h>
#include <unistd.h>

#include <netlink/genl/genl.h>

#include "skiffctl.h"

#define CLEAR_SCREEN "\033[H\033[J"

struct sample {
	struct replies replies;
	double seconds;
};

/* Walks over the counters of one reply. */
struct counter {
	const char *name;
	uint64_t value;
	struct nlattr *next;
	int remaining;
};

static struct counter before_first_counter(const struct reply *device)
{
	struct nlmsghdr *header = nlmsg_hdr(device->message);

	return (struct counter){ .next = nlmsg_attrdata(header, GENL_HDRLEN),
				 .remaining = nlmsg_attrlen(header, GENL_HDRLEN) };
}

static bool next_counter(struct counter *counter)
{
	static struct nla_policy policy[SKIFF_COUNTER_ATTR_MAX + 1] = {
		[SKIFF_COUNTER_ATTR_NAME] = { .type = NLA_STRING },
		[SKIFF_COUNTER_ATTR_VALUE] = { .type = NLA_U64 },
	};
	struct nlattr *attrs[SKIFF_COUNTER_ATTR_MAX + 1];

	while (nla_ok(counter->next, counter->remaining)) {
		struct nlattr *nest = counter->next;

		counter->next = nla_next(nest, &counter->remaining);
		if (nla_type(nest) != SKIFF_ATTR_COUNTER ||
		    nla_parse_nested(attrs, SKIFF_COUNTER_ATTR_MAX, nest, policy) ||
		    !attrs[SKIFF_COUNTER_ATTR_NAME] || !attrs[SKIFF_COUNTER_ATTR_VALUE])
			continue;
		counter->name = nla_get_string(attrs[SKIFF_COUNTER_ATTR_NAME]);
		counter->value = nla_get_u64(attrs[SKIFF_COUNTER_ATTR_VALUE]);
		return true;
	}
	return false;
}

uint64_t read_counter(const char *device, const char *name)
{
	struct replies replies = query(SKIFF_CMD_STATS_GET, device);
	struct counter counter = before_first_counter(replies.devices);
	uint64_t value = 0;

	while (next_counter(&counter))
		if (!strcmp(counter.name, name))
			value = counter.value;
	free_replies(&replies);
	return value;
}

/* A counter that is new, or that went back with a new device, has no rate yet. */
static bool find_growth(const struct reply *earlier, const struct counter *now, uint64_t *growth)
{
	struct counter then = before_first_counter(earlier);

	while (next_counter(&then)) {
		if (!strcmp(then.name, now->name)) {
			*growth = now->value - then.value;
			return now->value >= then.value;
		}
	}
	return false;
}

static void stats_text(const struct reply *device, const struct reply *earlier, double seconds)
{
	struct counter counter = before_first_counter(device);
	uint64_t growth;

	print_text(stdout, device->name);
	putchar('\n');
	while (next_counter(&counter)) {
		printf("  %-26s %15" PRIu64, counter.name, counter.value);
		if (earlier && find_growth(earlier, &counter, &growth))
			printf(" %12.0f/s", growth / seconds);
		putchar('\n');
	}
}

static void print_json_key(const char *key, bool first)
{
	if (!first)
		putchar(',');
	print_json_string(key);
	putchar(':');
}

static void rates_json(const struct reply *device, const struct reply *earlier, double seconds)
{
	struct counter counter = before_first_counter(device);
	uint64_t growth;
	int printed = 0;

	fputs(",\"per_second\":{", stdout);
	while (next_counter(&counter)) {
		if (find_growth(earlier, &counter, &growth)) {
			print_json_key(counter.name, !printed++);
			printf("%.1f", growth / seconds);
		}
	}
	putchar('}');
}

static void stats_json(const struct reply *device, const struct reply *earlier, double seconds)
{
	struct counter counter = before_first_counter(device);
	int printed = 0;

	fputs("{\"name\":", stdout);
	print_json_string(device->name);
	printf(",\"index\":%u,\"counters\":{", device->index);
	while (next_counter(&counter)) {
		print_json_key(counter.name, !printed++);
		printf("%" PRIu64, counter.value);
	}
	putchar('}');
	if (earlier)
		rates_json(device, earlier, seconds);
	putchar('}');
}

static int compare_indices(const void *left, const void *right)
{
	const struct reply *a = left, *b = right;

	return (a->index > b->index) - (a->index < b->index);
}

static const struct reply *find_device(const struct replies *replies, const struct reply *device)
{
	if (!replies->count)
		return NULL;
	return bsearch(device, replies->devices, replies->count, sizeof(*device), compare_indices);
}

static void print_sample(const struct sample *now, const struct sample *last, bool json)
{
	if (json)
		putchar('[');
	for (size_t i = 0; i < now->replies.count; i++) {
		const struct reply *device = &now->replies.devices[i];

		if (i)
			putchar(json ? ',' : '\n');
		(json ? stats_json : stats_text)(device, find_device(&last->replies, device),
						 now->seconds - last->seconds);
	}
	if (json)
		puts("]");
}

static struct sample take_sample(const struct arguments *arguments)
{
	const char *device = arguments->count ? arguments->words[0] : NULL;
	struct replies replies = query(SKIFF_CMD_STATS_GET, device);
	struct timespec now;

	clock_gettime(CLOCK_MONOTONIC, &now);
	return (struct sample){ replies, now.tv_sec + now.tv_nsec / 1e9 };
}

void stats(const struct arguments *arguments)
{
	struct sample last = {};

	for (;;) {
		struct sample now = take_sample(arguments);

		if (arguments->watch && !arguments->json && isatty(STDOUT_FILENO))
			fputs(CLEAR_SCREEN, stdout);
		print_sample(&now, &last, arguments->json);
		free_replies(&last.replies);
		last = now;
		if (!arguments->watch)
			break;
		if (!arguments->json)
			putchar('\n');
		flush_output();
		sleep(1);
	}
	free_replies(&last.replies);
}
