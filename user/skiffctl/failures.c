// SPDX-License-Identifier: GPL-2.0 OR BSD-2-Clause
/* skiffctl failures */
#include <inttypes.h>
#include <time.h>

#include "qp.h"

#define NS_PER_SECOND 1000000000

struct past_failure {
	const struct reply *reply;
	size_t position; /* among the replies */
	uint64_t time; /* in nanoseconds since 1970 */
	const char *command; /* or NULL */
	const char *where;
	struct nlattr *nest; /* of enum skiff_failure_attribute */
	struct nlattr *attrs[SKIFF_QP_ATTR_MAX + 1];
};

#define field(past, name) ((past)->attrs[SKIFF_QP_ATTR_##name])
#define qpn_of(past) ((past)->reply->attrs[SKIFF_ATTR_QPN])

static const char *const part_names[SKIFF_QP_ATTR_MAX + 1] = {
	[SKIFF_QP_ATTR_REQUESTER_FAILURE] = "requester",
	[SKIFF_QP_ATTR_RESPONDER_FAILURE] = "responder",
	[SKIFF_QP_ATTR_QUEUE_FAILURE] = "queue",
	[SKIFF_QP_ATTR_VERB_FAILURE] = "verb",
};

/* Returns false for a kind of failure that only a newer module has. */
static bool read_past_failure(const struct reply *reply, struct past_failure *past)
{
	static const struct nla_policy policy[SKIFF_QP_ATTR_MAX + 1] = {
		[SKIFF_QP_ATTR_TIME] = { .type = NLA_U64 },
		[SKIFF_QP_ATTR_COMMAND] = { .type = NLA_STRING },
	};
	struct nlattr *nest = reply->attrs[SKIFF_ATTR_FAILURE];

	if (!reply->name || !nest ||
	    nla_parse_nested(past->attrs, SKIFF_QP_ATTR_MAX, nest, policy) || !field(past, TIME))
		fail(EXIT_FAILURE, "the kernel's description of a failure is malformed");
	past->reply = reply;
	past->time = nla_get_u64(field(past, TIME));
	past->command = field(past, COMMAND) ? nla_get_string(field(past, COMMAND)) : NULL;
	for (size_t type = 0; type < ARRAY_SIZE(part_names); type++) {
		if (part_names[type] && past->attrs[type]) {
			past->where = part_names[type];
			past->nest = past->attrs[type];
			return true;
		}
	}
	return false;
}

static void past_failure_text(const struct past_failure *past)
{
	time_t seconds = past->time / NS_PER_SECOND;
	char when[64];

	strftime(when, sizeof(when), "%F %T", localtime(&seconds));
	printf("%s.%03" PRIu64 " ", when, past->time % NS_PER_SECOND / 1000000);
	print_text(stdout, past->reply->name);
	if (qpn_of(past))
		printf(" QP %u", number_in(qpn_of(past)));
	if (field(past, TYPE))
		printf(": %s", qp_type_name(number_in(field(past, TYPE))));
	putchar('\n');
	print_owner_text(past->attrs, past->command);
	if (address_in(field(past, PEER_GID)))
		printf("  peer     QP %u at %s\n", number_in(field(past, PEER_QPN)),
		       address_in(field(past, PEER_GID)));
	print_request_text(past->where, past->nest);
	fputs("  failed   ", stdout);
	print_failure_text(past->where, past->nest);
	putchar('\n');
}

static void past_failure_json(const struct past_failure *past)
{
	fputs("{\"device\":", stdout);
	print_json_string(past->reply->name);
	printf(",\"time\":%" PRIu64 ".%06" PRIu64, past->time / NS_PER_SECOND,
	       past->time % NS_PER_SECOND / 1000);
	print_json_number("qpn", qpn_of(past));
	print_json_member("type",
			  field(past, TYPE) ? qp_type_name(number_in(field(past, TYPE))) : NULL);
	print_owner_json(past->attrs, past->command);
	print_json_member("peer_address", address_in(field(past, PEER_GID)));
	print_json_number("peer_qpn", field(past, PEER_QPN));
	fputs(",\"failure\":", stdout);
	print_failure_json(past->where, past->nest);
	putchar('}');
}

/* The two ends of a connection may be on different devices, and the first to fail is the cause. */
static int by_time(const void *first, const void *second)
{
	const struct past_failure *a = first, *b = second;

	if (a->time != b->time)
		return a->time < b->time ? -1 : 1;
	return a->position < b->position ? -1 : a->position > b->position;
}

void list_failures(const struct arguments *arguments)
{
	const char *device = arguments->count ? arguments->words[0] : NULL, *error;
	struct replies replies = {};
	struct past_failure *all;
	size_t count = 0;

	error = send_request(new_dump(SKIFF_CMD_FAILURE_GET, device), &replies);
	if (error)
		fail(EXIT_FAILURE, "cannot list the failures: %s", error);
	all = must_have(calloc(replies.count + 1, sizeof(*all)));
	for (size_t i = 0; i < replies.count; i++) {
		all[count].position = i;
		count += read_past_failure(&replies.devices[i], &all[count]);
	}
	qsort(all, count, sizeof(*all), by_time);

	if (arguments->json)
		putchar('[');
	for (size_t i = 0; i < count; i++) {
		if (i)
			putchar(arguments->json ? ',' : '\n');
		(arguments->json ? past_failure_json : past_failure_text)(&all[i]);
	}
	if (arguments->json)
		puts("]");
	free(all);
	free_replies(&replies);
}
