// SPDX-License-Identifier: GPL-2.0 OR BSD-2-Clause
/* skiffctl job */
#include <ctype.h>
#include <fcntl.h>
#include <inttypes.h>
#include <linux/magic.h>
#include <sys/stat.h>
#include <sys/vfs.h>

#include <netlink/genl/genl.h>

#include "skiffctl.h"

/* The ID is the directory's file handle. Its inode number is the same on a 64-bit kernel. */
static bool read_cgroup_id(const char *path, uint64_t *id)
{
	union {
		struct file_handle handle;
		char room[sizeof(struct file_handle) + sizeof(*id)];
	} found = { .handle.handle_bytes = sizeof(*id) };
	struct statfs filesystem;
	struct stat status;
	int mount;

	if (statfs(path, &filesystem) || filesystem.f_type != CGROUP2_SUPER_MAGIC ||
	    stat(path, &status) || !S_ISDIR(status.st_mode))
		return false;
	*id = status.st_ino;
	if (!name_to_handle_at(AT_FDCWD, path, &found.handle, &mount, AT_SYMLINK_FOLLOW))
		memcpy(id, found.handle.f_handle, sizeof(*id));
	return true;
}

/* Takes the cgroup's directory, or its name as in /proc/PID/cgroup. */
static const char *parse_cgroup(struct nl_msg *request, int attribute, const char *text)
{
	static const char *const roots[] = { "", "/sys/fs/cgroup/", "/sys/fs/cgroup/unified/" };
	bool found = false;
	uint64_t id;

	/* A shell variable that is not set must not mean the root. */
	for (size_t i = 0; *text && !found && i < ARRAY_SIZE(roots); i++) {
		char *path;

		if (asprintf(&path, "%s%s", roots[i], text) < 0)
			must_have(NULL);
		found = read_cgroup_id(path, &id);
		free(path);
	}
	if (!found)
		return "it is no cgroup v2 directory, as it stands or under /sys/fs/cgroup";
	put_attribute(request, attribute, &id, sizeof(id));
	return NULL;
}

static bool is_unlimited(const char *text)
{
	return is_word(text, "none") || is_word(text, "max") || is_word(text, "unlimited");
}

static const char *parse_count(struct nl_msg *request, int attribute, const char *text)
{
	uint64_t count = UINT64_MAX;

	if (!is_unlimited(text) && !read_integer(text, &count))
		return "use a whole number, or none";
	put_attribute(request, attribute, &count, sizeof(count));
	return NULL;
}

static const char *parse_size(struct nl_msg *request, int attribute, const char *text)
{
	uint64_t bytes = UINT64_MAX;
	double number;

	if (!is_unlimited(text)) {
		if (!read_size(text, &number))
			return "use a size such as 4096, 512M or 1.5G, or none";
		if (number >= 0x1p63)
			return "it is too large";
		bytes = number;
	}
	put_attribute(request, attribute, &bytes, sizeof(bytes));
	return NULL;
}

static void print_number(const struct nlattr *value, bool json)
{
	(void)json;
	printf("%" PRIu64, nla_get_u64(value));
}

static void print_size(const struct nlattr *value, bool json)
{
	uint64_t bytes = nla_get_u64(value);
	int unit = -1;

	for (; !json && bytes && !(bytes % 1024) && SIZE_UNITS[unit + 1]; bytes /= 1024)
		unit++;
	printf("%" PRIu64, bytes);
	if (unit >= 0)
		putchar(SIZE_UNITS[unit]);
}

static const struct setting terms[] = {
	{ "cgroup", "cgroup", SKIFF_ATTR_JOB_CGROUP_ID, parse_cgroup, NULL },
	{ "cpus", "cpus", SKIFF_ATTR_CPUS, parse_cpus, print_cpus },
	{ "isolate", "isolate", SKIFF_ATTR_JOB_ISOLATE, parse_switch, print_switch },
	{},
};

static const struct setting limits[] = {
	{ "contexts", "contexts", SKIFF_RESOURCE_CONTEXTS, parse_count, print_number },
	{ "objects", "objects", SKIFF_RESOURCE_OBJECTS, parse_count, print_number },
	{ "qps", "qps", SKIFF_RESOURCE_QPS, parse_count, print_number },
	{ "cqs", "cqs", SKIFF_RESOURCE_CQS, parse_count, print_number },
	{ "mrs", "mrs", SKIFF_RESOURCE_MRS, parse_count, print_number },
	{ "pinned", "pinned_bytes", SKIFF_RESOURCE_PINNED_BYTES, parse_size, print_size },
	{},
};

static uint32_t parse_key(const struct arguments *arguments)
{
	uint64_t key;

	if (!arguments->count)
		fail(EXIT_USAGE, "a job's key is needed; see skiffctl --help");
	if (!read_integer(arguments->words[0], &key) || !key || key > SKIFF_JOB_KEY_MAX)
		fail(EXIT_USAGE, "bad key '%s': use a number from 1 to %d (%#x)",
		     arguments->words[0], SKIFF_JOB_KEY_MAX, SKIFF_JOB_KEY_MAX);
	return key;
}

static struct nl_msg *new_job_request(enum skiff_command command, uint32_t key)
{
	struct nl_msg *request = new_message(command, 0);

	put_attribute(request, SKIFF_ATTR_JOB_KEY, &key, sizeof(key));
	return request;
}

static void add_job(const struct arguments *arguments)
{
	uint32_t key = parse_key(arguments);
	struct nl_msg *request = new_job_request(SKIFF_CMD_JOB_ADD, key);
	struct nl_msg *nest = new_message(SKIFF_CMD_JOB_ADD, 0);
	const char *error;

	for (int i = 1; i < arguments->count; i += 2)
		if (!add_pair(request, terms, arguments, i) &&
		    !add_pair(nest, limits, arguments, i))
			fail(EXIT_USAGE, "unknown word '%s'; see skiffctl --help",
			     arguments->words[i]);
	if (!has_attribute(request, SKIFF_ATTR_JOB_CGROUP_ID))
		fail(EXIT_USAGE, "a cgroup is needed: skiffctl job add %u cgroup PATH", key);
	put_attribute(request, SKIFF_ATTR_JOB_LIMITS | NLA_F_NESTED,
		      nlmsg_attrdata(nlmsg_hdr(nest), GENL_HDRLEN),
		      nlmsg_attrlen(nlmsg_hdr(nest), GENL_HDRLEN));
	nlmsg_free(nest);
	error = send_request(request, NULL);
	if (error)
		fail(EXIT_FAILURE, "cannot add job %u: %s", key, error);
}

static void delete_job(const struct arguments *arguments)
{
	uint32_t key = parse_key(arguments);
	const char *error = send_request(new_job_request(SKIFF_CMD_JOB_DEL, key), NULL);

	if (error)
		fail(EXIT_FAILURE, "cannot delete job %u: %s", key, error);
}

static const struct nlattr *find_amount(const struct nlattr *nest, const struct setting *resource)
{
	return nla_find(nla_data(nest), nla_len(nest), resource->attribute);
}

static void print_json_limit(const struct nlattr *limit, const struct setting *resource)
{
	if (limit)
		resource->print(limit, true);
	else
		fputs("null", stdout);
}

static void print_share(struct nlattr *const *attrs, const struct setting *resource, bool json)
{
	const struct nlattr *limit = find_amount(attrs[SKIFF_ATTR_JOB_LIMITS], resource);
	const struct nlattr *used = find_amount(attrs[SKIFF_ATTR_JOB_USE], resource);

	if (!json) {
		printf("  %-10s", resource->key);
		resource->print(used, false);
		if (limit) {
			fputs(" of ", stdout);
			resource->print(limit, false);
		}
		putchar('\n');
	} else if (resource->attribute == SKIFF_RESOURCE_CONTEXTS) {
		/* Scripts read this key as a number. */
		printf(",\"contexts\":%" PRIu64 ",\"contexts_limit\":", nla_get_u64(used));
		print_json_limit(limit, resource);
	} else {
		printf(",\"%s\":{\"used\":", resource->json_key);
		resource->print(used, true);
		fputs(",\"limit\":", stdout);
		print_json_limit(limit, resource);
		putchar('}');
	}
}

static void show_text(struct nlattr *const *attrs)
{
	const struct nlattr *path = attrs[SKIFF_ATTR_JOB_CGROUP_PATH];

	printf("job %u%s\n  cgroup    ", nla_get_u32(attrs[SKIFF_ATTR_JOB_KEY]),
	       attrs[SKIFF_ATTR_JOB_DELETED] ? " (deleted)" : "");
	print_text(stdout, path ? nla_get_string(path) : "(gone, or not in this namespace)");
	fputs("\n  cpus      ", stdout);
	print_cpus(attrs[SKIFF_ATTR_CPUS], false);
	fputs("\n  isolate   ", stdout);
	print_switch(attrs[SKIFF_ATTR_JOB_ISOLATE], false);
	putchar('\n');
	for (const struct setting *resource = limits; resource->key; resource++)
		print_share(attrs, resource, false);
	printf("  refusals  %" PRIu64 "\n", nla_get_u64(attrs[SKIFF_ATTR_JOB_REFUSALS]));
}

static void show_json(struct nlattr *const *attrs)
{
	printf("{\"key\":%u,\"cgroup\":", nla_get_u32(attrs[SKIFF_ATTR_JOB_KEY]));
	if (attrs[SKIFF_ATTR_JOB_CGROUP_PATH])
		print_json_string(nla_get_string(attrs[SKIFF_ATTR_JOB_CGROUP_PATH]));
	else
		fputs("null", stdout);
	printf(",\"cgroup_id\":%" PRIu64 ",\"deleted\":%s,\"cpus\":",
	       nla_get_u64(attrs[SKIFF_ATTR_JOB_CGROUP_ID]),
	       attrs[SKIFF_ATTR_JOB_DELETED] ? "true" : "false");
	print_cpus(attrs[SKIFF_ATTR_CPUS], true);
	fputs(",\"isolate\":", stdout);
	print_switch(attrs[SKIFF_ATTR_JOB_ISOLATE], true);
	for (const struct setting *resource = limits; resource->key; resource++)
		print_share(attrs, resource, true);
	printf(",\"refusals\":%" PRIu64 "}", nla_get_u64(attrs[SKIFF_ATTR_JOB_REFUSALS]));
}

static void show_jobs(const struct arguments *arguments)
{
	uint32_t key = arguments->count ? parse_key(arguments) : 0;
	struct replies replies = {};
	const char *error = send_request(new_message(SKIFF_CMD_JOB_GET, NLM_F_DUMP), &replies);
	size_t shown = 0;

	if (error)
		fail(EXIT_FAILURE, "cannot list the jobs: %s", error);
	for (size_t i = 0; i < replies.count; i++) {
		struct nlattr **attrs = replies.devices[i].attrs;

		if (!attrs[SKIFF_ATTR_JOB_ISOLATE])
			fail(EXIT_FAILURE, "the loaded module is older than skiffctl; reload it");
		if (key && key != nla_get_u32(attrs[SKIFF_ATTR_JOB_KEY]))
			continue;
		if (arguments->json)
			putchar(shown ? ',' : '[');
		else if (shown)
			putchar('\n');
		(arguments->json ? show_json : show_text)(attrs);
		shown++;
	}
	if (key && !shown)
		fail(EXIT_FAILURE, "job %u: no such job", key);
	if (arguments->json)
		puts(shown ? "]" : "[]");
	else if (!shown)
		fputs("No jobs.\n", stderr);
	free_replies(&replies);
}

void job(const struct arguments *arguments)
{
	static const struct action actions[] = {
		{ "show", show_jobs, 1 },
		{ "add", add_job, INT_MAX },
		{ "del", delete_job, 1 },
		{ "delete", delete_job, 1 },
		{},
	};

	run_action(actions, arguments, "add, del or show");
}
