// SPDX-License-Identifier: GPL-2.0 OR BSD-2-Clause
/* skiffctl fault */
#include <ctype.h>
#include <inttypes.h>

#include "skiffctl.h"

#define QPN_MAX 0xffffff
#define PER_CENT (SKIFF_FAULT_CERTAIN / 100)

/* In the order of enum ibv_wc_status, and without its IBV_WC_ and _ERR. */
static const char *const statuses[] = {
	NULL,		"loc_len",	 "loc_qp_op",	  "loc_eec_op",
	"loc_prot",	"wr_flush",	 "mw_bind",	  "bad_resp",
	"loc_access",	"rem_inv_req",	 "rem_access",	  "rem_op",
	"retry_exc",	"rnr_retry_exc", "loc_rdd_viol",  "rem_inv_rd_req",
	"rem_abort",	"inv_eecn",	 "inv_eec_state", "fatal",
	"resp_timeout", "general",
};

static const char *put_u32(struct nl_msg *request, int attribute, uint32_t value)
{
	put_attribute(request, attribute, &value, sizeof(value));
	return NULL;
}

static bool read_range(const char *text, uint64_t most, uint64_t *number)
{
	return read_integer(text, number) && *number && *number <= most;
}

static const char *parse_qp(struct nl_msg *request, int attribute, const char *text)
{
	uint64_t qpn;

	if (!read_range(text, QPN_MAX, &qpn))
		return "use a QP's number, such as 17 or 0x11";
	return put_u32(request, attribute, qpn);
}

static void print_u32(const struct nlattr *value, bool json)
{
	(void)json;
	printf("%u", nla_get_u32(value));
}

/* The sign is needed, because 0.1 could mean a tenth or a thousandth. */
static const char *parse_chance(struct nl_msg *request, int attribute, const char *text)
{
	double percent;

	if (!take_fraction(&text, &percent) || !(is_word(text, "%") || (!percent && !*text)))
		return "use a percentage with its sign, such as 5% or 0.01%";
	if (percent > 100)
		return "the most is 100%";
	if (percent && percent < 0.0001)
		return "the least is 0.0001%";
	return put_u32(request, attribute, percent * PER_CENT + 0.5);
}

static void print_chance(const struct nlattr *value, bool json)
{
	if (json)
		print_u32(value, json);
	else
		printf("%g%%", (double)nla_get_u32(value) / PER_CENT);
}

static const char *parse_seed(struct nl_msg *request, int attribute, const char *text)
{
	uint64_t seed;

	if (!read_integer(text, &seed))
		return "use a whole number of up to 64 bits";
	put_attribute(request, attribute, &seed, sizeof(seed));
	return NULL;
}

static void print_seed(const struct nlattr *value, bool json)
{
	(void)json;
	printf("%" PRIu64, nla_get_u64(value));
}

static const char *parse_request(struct nl_msg *request, int attribute, const char *text)
{
	uint64_t number;

	if (!read_range(text, UINT32_MAX, &number))
		return "use the request's number, from 1 for the next to 4294967295";
	return put_u32(request, attribute, number);
}

static bool names_status(const char *text, const char *name)
{
	text = skip_spaces(text);
	if (!strncasecmp(text, "ibv_wc_", strlen("ibv_wc_")))
		text += strlen("ibv_wc_");
	for (; *name; name++, text++)
		if (tolower((unsigned char)*text) != *name && (*text != '-' || *name != '_'))
			return false;
	return is_word(text, "") || is_word(text, "_err") || is_word(text, "-err");
}

static const char *parse_status(struct nl_msg *request, int attribute, const char *text)
{
	uint64_t status;

	if (read_range(text, ARRAY_SIZE(statuses) - 1, &status))
		return put_u32(request, attribute, status);
	for (status = 1; status < ARRAY_SIZE(statuses); status++)
		if (names_status(text, statuses[status]))
			return put_u32(request, attribute, status);
	return "use an error of enum ibv_wc_status, such as rem_access_err or 10";
}

static void print_status(const struct nlattr *value, bool json)
{
	if (json || nla_get_u32(value) >= ARRAY_SIZE(statuses))
		print_u32(value, json);
	else
		printf("%s_err", statuses[nla_get_u32(value)]);
}

static const char *parse_rnr(struct nl_msg *request, int attribute, const char *text)
{
	uint64_t count = SKIFF_FAULT_ALWAYS;

	if (!is_word(text, "always") && !read_range(text, SKIFF_FAULT_ALWAYS - 1, &count))
		return "use a number of times from 1, or always";
	return put_u32(request, attribute, count);
}

static void print_rnr(const struct nlattr *value, bool json)
{
	if (nla_get_u32(value) == SKIFF_FAULT_ALWAYS)
		fputs(json ? "\"always\"" : "always", stdout);
	else
		print_u32(value, json);
}

static const char *parse_port(struct nl_msg *request, int attribute, const char *text)
{
	if (!is_word(text, "down"))
		return "use down; skiffctl fault clear brings it up again";
	put_attribute(request, attribute, "", 0);
	return NULL;
}

static void print_port(const struct nlattr *value, bool json)
{
	(void)value;
	fputs(json ? "true" : "down", stdout);
}

static const struct setting target[] = {
	{ "qp", "qp", SKIFF_ATTR_QPN, parse_qp, print_u32 },
	{},
};

static const struct setting faults[] = {
	{ "lose", "lose_ppm", SKIFF_ATTR_FAULT_LOSS, parse_chance, print_chance },
	{ "corrupt", "corrupt_ppm", SKIFF_ATTR_FAULT_CORRUPTION, parse_chance, print_chance },
	{ "delay", "delay_us", SKIFF_ATTR_FAULT_DELAY_US, parse_duration, print_duration },
	{ "fail", "fail", SKIFF_ATTR_FAULT_REQUEST, parse_request, print_u32 },
	{ "rnr", "rnr", SKIFF_ATTR_FAULT_RNR, parse_rnr, print_rnr },
	{ "port", "port_down", SKIFF_ATTR_FAULT_PORT_DOWN, parse_port, print_port },
	{},
};

/* These are no faults by themselves. */
static const struct setting details[] = {
	{ "status", "status", SKIFF_ATTR_FAULT_STATUS, parse_status, print_status },
	{ "delay-chance", "delay_ppm", SKIFF_ATTR_FAULT_DELAY_CHANCE, parse_chance, print_chance },
	{ "seed", "seed", SKIFF_ATTR_FAULT_SEED, parse_seed, print_seed },
	{},
};

static struct nl_msg *new_fault_request(enum skiff_command command,
					const struct arguments *arguments)
{
	if (!arguments->count)
		fail(EXIT_USAGE, "a device is needed; see skiffctl --help");
	return new_request(command, arguments->words[0]);
}

static void set_faults(const struct arguments *arguments)
{
	struct nl_msg *request = new_fault_request(SKIFF_CMD_FAULT_SET, arguments);
	const char *error;
	bool any = false;

	for (int i = 1; i < arguments->count; i += 2) {
		if (add_pair(request, faults, arguments, i))
			any = true;
		else if (!add_pair(request, target, arguments, i) &&
			 !add_pair(request, details, arguments, i))
			fail(EXIT_USAGE, "unknown word '%s'; see skiffctl --help",
			     arguments->words[i]);
	}
	if (!any)
		fail(EXIT_USAGE, "a fault is needed: lose, corrupt, delay, fail, rnr or port");
	error = send_request(request, NULL);
	if (error)
		fail(EXIT_FAILURE, "'%s': cannot set the faults: %s", arguments->words[0], error);
}

static void clear_faults(const struct arguments *arguments)
{
	struct nl_msg *request = new_fault_request(SKIFF_CMD_FAULT_CLEAR, arguments);
	const char *error;

	if (arguments->count > 1 && !add_pair(request, target, arguments, 1))
		fail(EXIT_USAGE, "unexpected '%s'; use skiffctl fault clear DEVICE [qp NUMBER]",
		     arguments->words[1]);
	error = send_request(request, NULL);
	if (error)
		fail(EXIT_FAILURE, "'%s': cannot clear the faults: %s", arguments->words[0], error);
}

static void print_pairs(const struct reply *reply, const struct setting *table, bool json)
{
	for (; table->key; table++) {
		if (!reply->attrs[table->attribute])
			continue;
		printf(json ? ",\"%s\":" : " %s ", json ? table->json_key : table->key);
		table->print(reply->attrs[table->attribute], json);
	}
}

/* The text is what "fault set" would take. */
static void print_faults(const struct reply *reply, bool json)
{
	if (json) {
		fputs("{\"name\":", stdout);
		print_json_string(reply->name);
		printf(",\"index\":%u", reply->index);
	} else {
		print_text(stdout, reply->name);
	}
	print_pairs(reply, target, json);
	print_pairs(reply, faults, json);
	print_pairs(reply, details, json);
	putchar(json ? '}' : '\n');
}

static void show_faults(const struct arguments *arguments)
{
	const char *device = arguments->count ? arguments->words[0] : NULL;
	struct replies replies;
	size_t shown = 0;

	/* A mistyped name must not pass for a device without faults. */
	if (device) {
		replies = query(SKIFF_CMD_DEVICE_GET, device);
		free_replies(&replies);
	}
	replies = query(SKIFF_CMD_FAULT_GET, NULL);
	for (size_t i = 0; i < replies.count; i++) {
		if (device && strcmp(device, replies.devices[i].name))
			continue;
		if (arguments->json)
			putchar(shown ? ',' : '[');
		print_faults(&replies.devices[i], arguments->json);
		shown++;
	}
	if (arguments->json)
		puts(shown ? "]" : "[]");
	else if (!shown)
		fputs("No faults.\n", stderr);
	free_replies(&replies);
}

void fault(const struct arguments *arguments)
{
	static const struct action actions[] = {
		{ "show", show_faults, 1 },
		{ "set", set_faults, INT_MAX },
		{ "clear", clear_faults, 3 },
		{},
	};

	run_action(actions, arguments, "set, clear or show");
}
