// SPDX-License-Identifier: GPL-2.0 OR BSD-2-Clause
/*
 * skiffctl cdi prints a specification of the Container Device Interface, from which a container
 * engine learns what to add to an image: the device nodes, and the host's provider.
 */
#include <ctype.h>
#include <libgen.h>

#include "doctor.h"

#define KIND "skiff/rdma"
#define EVERY_DEVICE "all"
#define NAME_CHARACTERS "ABCDEFGHIJKLMNOPQRSTUVWXYZabcdefghijklmnopqrstuvwxyz0123456789_-.:"

/* An engine ignores a whole specification if one name in it breaks these rules. */
static bool is_valid_name(const char *name)
{
	size_t length = strspn(name, NAME_CHARACTERS);

	return !name[length] && isalnum(name[0]) && isalnum(name[length - 1]) &&
	       strcmp(name, EVERY_DEVICE);
}

static void print_node(const char *name, bool first)
{
	printf("%s{\"path\": ", first ? "" : ", ");
	print_json_string(text("/dev/infiniband/%s", name));
	putchar('}');
}

static void print_device(const char *name, const char *const *nodes, size_t count)
{
	fputs("    {\"name\": ", stdout);
	print_json_string(name);
	fputs(", \"containerEdits\": {\"deviceNodes\": [", stdout);
	for (size_t i = 0; i < count; i++)
		print_node(nodes[i], !i);
	fputs("]}}", stdout);
}

static void print_devices(const struct replies *replies, const char *const *nodes)
{
	puts("  \"devices\": [");
	for (size_t i = 0; i < replies->count; i++) {
		const char *name = replies->devices[i].name;

		if (is_valid_name(name)) {
			print_device(name, &nodes[i], 1);
			puts(",");
			continue;
		}
		fputs("skiffctl: CDI forbids this name, so its device is only in all: ", stderr);
		print_text(stderr, name);
		fputc('\n', stderr);
	}
	print_device(EVERY_DEVICE, nodes, replies->count);
	puts("\n  ],");
}

/* Each has the same path as on the host, so that the provider's links and DRIVER_FILE hold. */
static void print_mount(const char *path, const char *ending)
{
	fputs("      {\"hostPath\": ", stdout);
	print_json_string(path);
	fputs(", \"containerPath\": ", stdout);
	print_json_string(path);
	printf(", \"options\": [\"ro\", \"nosuid\", \"nodev\", \"bind\"]}%s\n", ending);
}

/*
 * The variable reaches a libibverbs that reads another folder, such as conda's. The file reaches a
 * process that has lost the container's environment, such as one that sshd has started.
 */
static void print_common_edits(const char *driver)
{
	const char *folder = dirname(text("%s", driver));

	fputs("  \"containerEdits\": {\n    \"env\": [", stdout);
	print_json_string(text("RDMAV_DRIVERS=%s", driver));
	fputs("],\n    \"deviceNodes\": [", stdout);
	if (exists("/sys/class/misc/rdma_cm"))
		print_node("rdma_cm", true);
	else
		fputs("skiffctl: rdma_cm is left out; to have it, first run: modprobe rdma_ucm\n",
		      stderr);
	puts("],\n    \"mounts\": [");
	print_mount(folder, ",");
	/* Once installed, the links are in a folder of their own, below the library's. */
	if (!exists(text("%s/libskiff.so.1", folder)))
		print_mount(text("%s/libskiff.so.1", dirname(text("%s", folder))), ",");
	print_mount(DRIVER_FILE, "");
	puts("    ]\n  }");
}

void print_cdi(const struct arguments *arguments)
{
	struct replies replies = query(SKIFF_CMD_DEVICE_GET, NULL);
	const char **nodes = must_have(calloc(replies.count + 1, sizeof(*nodes)));
	char *names = drivers_in(CONFIGURATION);
	const char *driver = next_skiff_driver(&names);

	(void)arguments;
	if (!driver || driver[0] != '/' || !exists(DRIVER_FILE))
		fail(EXIT_FAILURE, DRIVER_FILE " does not give the provider's path; install it");
	if (!replies.count)
		fail(EXIT_FAILURE, "there is no skiff device; add one with rdma link add");
	for (size_t i = 0; i < replies.count; i++) {
		const char *folder = find_verbs_folder(replies.devices[i].name);

		if (!folder)
			fail(EXIT_FAILURE, "sysfs names no node for %s; run: modprobe ib_uverbs",
			     replies.devices[i].name);
		nodes[i] = strrchr(folder, '/') + 1;
	}

	puts("{\n  \"cdiVersion\": \"0.5.0\",\n  \"kind\": \"" KIND "\",");
	print_devices(&replies, nodes);
	print_common_edits(driver);
	puts("}");
	free(nodes);
	free_replies(&replies);
	forget_texts();
}
