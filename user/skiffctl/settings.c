// SPDX-License-Identifier: GPL-2.0 OR BSD-2-Clause
/* The settings: how each is typed and how it is printed. */
#include "skiffctl.h"

#define CPU_LIMIT 16384
#define DIGITS "0123456789"

_Static_assert(SKIFF_FAULT_DELAY_MAX_US == SKIFF_IDLE_MAX_US, "one parser serves both");

const char *parse_switch(struct nl_msg *request, int attribute, const char *text)
{
	uint8_t on = is_on(text);

	if (!on && !is_off(text))
		return "use on or off";
	put_attribute(request, attribute, &on, sizeof(on));
	return NULL;
}

void print_switch(const struct nlattr *value, bool json)
{
	if (json)
		fputs(nla_get_u8(value) ? "true" : "false", stdout);
	else
		fputs(nla_get_u8(value) ? "on" : "off", stdout);
}

static const char *parse_group(struct nl_msg *request, int attribute, const char *text)
{
	uint64_t number = 0;
	uint32_t group;

	if (!is_word(text, "none") && !is_off(text) && (!take_number(&text, &number) || *text))
		return "use a decimal number, or none";
	if (number > UINT32_MAX)
		return "the most is 4294967295";
	group = number;
	put_attribute(request, attribute, &group, sizeof(group));
	return NULL;
}

static void print_group(const struct nlattr *value, bool json)
{
	if (nla_get_u32(value))
		printf("%u", nla_get_u32(value));
	else
		fputs(json ? "null" : "none", stdout);
}

static const char *parse_trains(struct nl_msg *request, int attribute, const char *text)
{
	uint32_t trains;

	if (is_on(text))
		trains = SKIFF_TRAINS_ON;
	else if (is_off(text))
		trains = SKIFF_TRAINS_OFF;
	else if (is_word(text, "software"))
		trains = SKIFF_TRAINS_SOFTWARE;
	else if (is_word(text, "auto"))
		trains = SKIFF_TRAINS_AUTO;
	else
		return "use auto, on, off or software";
	put_attribute(request, attribute, &trains, sizeof(trains));
	return NULL;
}

static void print_trains(const struct nlattr *value, bool json)
{
	static const char *const names[] = {
		[SKIFF_TRAINS_ON] = "on",
		[SKIFF_TRAINS_OFF] = "off",
		[SKIFF_TRAINS_SOFTWARE] = "software",
		[SKIFF_TRAINS_AUTO] = "auto",
	};
	uint32_t trains = nla_get_u32(value);

	printf(json ? "\"%s\"" : "%s", trains < ARRAY_SIZE(names) ? names[trains] : "unknown");
}

static const char *parse_integrity(struct nl_msg *request, int attribute, const char *text)
{
	uint32_t integrity = is_word(text, "crc") ? SKIFF_INTEGRITY_CRC : SKIFF_INTEGRITY_CHECKSUM;

	if (!is_word(text, "crc") && !is_word(text, "checksum"))
		return "use crc or checksum";
	put_attribute(request, attribute, &integrity, sizeof(integrity));
	return NULL;
}

const char *integrity_name(uint32_t integrity)
{
	if (integrity > SKIFF_INTEGRITY_CHECKSUM)
		return "unknown";
	return integrity == SKIFF_INTEGRITY_CRC ? "crc" : "checksum";
}

static void print_integrity(const struct nlattr *value, bool json)
{
	printf(json ? "\"%s\"" : "%s", integrity_name(nla_get_u32(value)));
}

static const char *parse_cpu_list(const char *text, uint32_t *words)
{
	static const char syntax[] = "use a list of CPUs such as 2,4-7, or none";
	uint64_t first, last;

	for (;;) {
		if (!take_number(&text, &first))
			return syntax;
		last = first;
		if (*text == '-') {
			text++;
			if (!take_number(&text, &last))
				return syntax;
		}
		if (last < first)
			return "a range runs backwards";
		if (last >= CPU_LIMIT)
			return "a CPU's number is too large";
		for (; first <= last; first++)
			words[first / 32] |= 1U << first % 32;
		if (!*text)
			return NULL;
		if (*text == ',')
			text++;
	}
}

const char *parse_cpus(struct nl_msg *request, int attribute, const char *text)
{
	uint32_t words[CPU_LIMIT / 32] = {};
	size_t count = ARRAY_SIZE(words);
	const char *error;

	if (!is_word(text, "none") && !is_word(text, "off")) {
		error = parse_cpu_list(text, words);
		if (error)
			return error;
	}
	while (count && !words[count - 1])
		count--;
	put_attribute(request, attribute, words, count * sizeof(words[0]));
	return NULL;
}

static bool has_cpu(const struct nlattr *value, int cpu)
{
	const uint32_t *words = nla_data(value);

	return cpu / 32 < nla_len(value) / 4 && words[cpu / 32] >> cpu % 32 & 1;
}

void print_cpus(const struct nlattr *value, bool json)
{
	bool any = false;

	if (json)
		putchar('[');
	for (int cpu = 0; cpu < nla_len(value) * 8; cpu++) {
		if (!has_cpu(value, cpu))
			continue;
		if (json || !cpu || !has_cpu(value, cpu - 1))
			printf("%s%d", any ? "," : "", cpu);
		else if (!has_cpu(value, cpu + 1))
			printf("-%d", cpu);
		any = true;
	}
	if (json)
		putchar(']');
	else if (!any)
		fputs("none", stdout);
}

/* Microseconds in the unit, or 0. */
static uint32_t parse_unit(const char *text)
{
	if (is_word(text, "s") || is_word(text, "sec"))
		return 1000000;
	if (is_word(text, "ms") || is_word(text, "msec"))
		return 1000;
	/* The micro sign and the Greek letter look alike. */
	return is_word(text, "us") || is_word(text, "usec") || is_word(text, "\u00b5s") ||
	       is_word(text, "\u03bcs");
}

/* Counts in integers, so that 0.3ms is exactly 300. */
static const char *read_duration(const char *text, uint32_t *microseconds)
{
	static const char too_long[] = "the most is 10s";
	const char *whole = skip_spaces(text), *point = whole + strspn(whole, DIGITS);
	const char *digit = point + (*point == '.'), *end = digit + strspn(digit, DIGITS);
	uint64_t total = point > whole ? strtoull(whole, NULL, 10) : 0;
	uint32_t unit = is_word(text, "0") ? 1 : parse_unit(end);

	if (point == whole && end == digit)
		return "use a duration such as 500us, 2ms or 1s";
	if (!unit)
		return "the number needs a unit joined to it: us, ms or s";
	if (total > SKIFF_IDLE_MAX_US)
		return too_long;
	total *= unit;
	for (; digit < end; digit++) {
		unit /= 10;
		if (!unit && *digit != '0')
			return "it is not a whole number of microseconds";
		total += (uint64_t)(*digit - '0') * unit;
	}
	*microseconds = total;
	return total > SKIFF_IDLE_MAX_US ? too_long : NULL;
}

const char *parse_duration(struct nl_msg *request, int attribute, const char *text)
{
	uint32_t duration;
	const char *error = read_duration(text, &duration);

	if (!error)
		put_attribute(request, attribute, &duration, sizeof(duration));
	return error;
}

void print_duration(const struct nlattr *value, bool json)
{
	uint32_t duration = nla_get_u32(value);

	if (json || !duration)
		printf("%u", duration);
	else if (duration % 1000)
		printf("%uus", duration);
	else if (duration % 1000000)
		printf("%ums", duration / 1000);
	else
		printf("%us", duration / 1000000);
}

const struct setting settings[] = {
	{ "direct", "direct", SKIFF_ATTR_DIRECT, parse_switch, print_switch },
	{ "group", "group", SKIFF_ATTR_GROUP, parse_group, print_group },
	{ "trains", "trains", SKIFF_ATTR_TRAINS, parse_trains, print_trains },
	{ "native", "native", SKIFF_ATTR_NATIVE, parse_switch, print_switch },
	{ "integrity", "integrity", SKIFF_ATTR_INTEGRITY, parse_integrity, print_integrity },
	{ "ecn", "ecn", SKIFF_ATTR_ECN, parse_switch, print_switch },
	{ "cpus", "cpus", SKIFF_ATTR_CPUS, parse_cpus, print_cpus },
	{ "idle", "idle_us", SKIFF_ATTR_IDLE_US, parse_duration, print_duration },
	{},
};
