// SPDX-License-Identifier: GPL-2.0 OR BSD-2-Clause
/* skiffctl set: all the pairs go in one request, which the kernel applies whole or not at all. */
#include <netlink/genl/genl.h>

#include "skiffctl.h"

bool has_attribute(struct nl_msg *request, int type)
{
	return nlmsg_find_attr(nlmsg_hdr(request), GENL_HDRLEN, type);
}

/* Takes the key at @position and the value after it. Returns false if the table lacks the key. */
bool add_pair(struct nl_msg *request, const struct setting *table,
	      const struct arguments *arguments, int position)
{
	const struct setting *setting = table;
	const char *value, *error;

	while (setting->key && strcasecmp(arguments->words[position], setting->key))
		setting++;
	if (!setting->key)
		return false;
	if (position + 1 == arguments->count)
		fail(EXIT_USAGE, "%s needs a value", setting->key);
	if (has_attribute(request, setting->attribute))
		fail(EXIT_USAGE, "%s is given twice", setting->key);
	value = arguments->words[position + 1];
	error = setting->parse(request, setting->attribute, value);
	if (error)
		fail(EXIT_USAGE, "bad %s '%s': %s", setting->key, value, error);
	return true;
}

static bool is_named(const struct setting *setting, const struct arguments *arguments)
{
	for (int i = 1; i < arguments->count; i += 2)
		if (!strcasecmp(arguments->words[i], setting->key))
			return true;
	return false;
}

/*
 * After an upgrade the old module stays loaded, and all that it can say of a new setting is that
 * some attribute is unknown.
 */
static void fail_if_module_is_old(const struct arguments *arguments)
{
	struct replies replies = {};

	if (send_request(new_request(SKIFF_CMD_DEVICE_GET, arguments->words[0]), &replies))
		return;
	for (const struct setting *setting = settings; setting->key; setting++)
		if (is_named(setting, arguments) && !replies.devices->attrs[setting->attribute])
			fail(EXIT_FAILURE,
			     "'%s': cannot set %s: the loaded module is too old; load the new one",
			     arguments->words[0], setting->key);
	free_replies(&replies);
}

static _Noreturn void fail_refused(const struct arguments *arguments, const char *error)
{
	char *pairs;
	size_t length;
	FILE *stream = must_have(open_memstream(&pairs, &length));

	for (int i = 1; i < arguments->count; i += 2)
		fprintf(stream, " %s '%s'", arguments->words[i], arguments->words[i + 1]);
	fprintf(stream, ": %s", error);
	fclose(stream);
	fail_if_module_is_old(arguments);
	fail(EXIT_FAILURE, "'%s': cannot set%s", arguments->words[0], pairs);
}

void set(const struct arguments *arguments)
{
	char **words = arguments->words;
	struct nl_msg *request;
	const char *error;

	if (arguments->count < 2)
		fail(EXIT_USAGE, "a device, a key and a value are needed; see skiffctl --help");
	request = new_request(SKIFF_CMD_DEVICE_SET, words[0]);
	for (int i = 1; i < arguments->count; i += 2)
		if (!add_pair(request, settings, arguments, i))
			fail(EXIT_USAGE, "unknown setting '%s'; use %s", words[i],
			     "direct, group, trains, native, integrity, ecn, cpus or idle");
	error = send_request(request, NULL);
	if (error)
		fail_refused(arguments, error);
}
