// SPDX-License-Identifier: GPL-2.0 OR BSD-2-Clause
/* skiffctl set: all the pairs go in one request, which the kernel applies whole or not at all. */
#include <netlink/genl/genl.h>

#include "skiffctl.h"

static const struct setting *find_setting(const char *key)
{
	for (const struct setting *setting = settings; setting->key; setting++)
		if (!strcasecmp(key, setting->key))
			return setting;
	fail(EXIT_USAGE, "unknown setting '%s'; use direct, group, trains, ecn, cpus or idle", key);
}

static void add_pair(struct nl_msg *request, const char *key, const char *value)
{
	const struct setting *setting = find_setting(key);
	const char *error;

	if (!value)
		fail(EXIT_USAGE, "%s needs a value", setting->key);
	if (nlmsg_find_attr(nlmsg_hdr(request), GENL_HDRLEN, setting->attribute))
		fail(EXIT_USAGE, "%s is given twice", setting->key);
	error = setting->parse(request, value);
	if (error)
		fail(EXIT_USAGE, "bad %s '%s': %s", setting->key, value, error);
}

static _Noreturn void fail_refused(const struct arguments *arguments, const char *error)
{
	char *pairs;
	size_t length;
	FILE *stream = must_have(open_memstream(&pairs, &length));

	for (int i = 1; i < arguments->count; i += 2)
		fprintf(stream, " %s '%s'", arguments->words[i], arguments->words[i + 1]);
	fclose(stream);
	fail(EXIT_FAILURE, "'%s': cannot set%s: %s", arguments->words[0], pairs, error);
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
		add_pair(request, words[i], i + 1 < arguments->count ? words[i + 1] : NULL);
	error = send_request(request, NULL);
	if (error)
		fail_refused(arguments, error);
}
