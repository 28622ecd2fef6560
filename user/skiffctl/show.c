// SPDX-License-Identifier: GPL-2.0 OR BSD-2-Clause
/* skiffctl show */
#include "skiffctl.h"

#define KEY_COLUMNS 11

static void show_text(const struct reply *device)
{
	const struct nlattr *netdev = device->attrs[SKIFF_ATTR_NETDEV_NAME];

	print_text(stdout, device->name);
	printf("\n  %-*s", KEY_COLUMNS, "netdev");
	print_text(stdout, netdev ? nla_get_string(netdev) : "(not in this namespace)");
	putchar('\n');
	for (const struct setting *setting = settings; setting->key; setting++) {
		if (!device->attrs[setting->attribute])
			continue;
		printf("  %-*s", KEY_COLUMNS, setting->key);
		setting->print(device->attrs[setting->attribute], false);
		putchar('\n');
	}
}

static void show_json(const struct reply *device)
{
	const struct nlattr *netdev = device->attrs[SKIFF_ATTR_NETDEV_NAME];

	fputs("{\"name\":", stdout);
	print_json_string(device->name);
	printf(",\"index\":%u,\"netdev\":", device->index);
	if (netdev)
		print_json_string(nla_get_string(netdev));
	else
		fputs("null", stdout);
	for (const struct setting *setting = settings; setting->key; setting++) {
		if (!device->attrs[setting->attribute])
			continue;
		printf(",\"%s\":", setting->json_key);
		setting->print(device->attrs[setting->attribute], true);
	}
	putchar('}');
}

void show(const struct arguments *arguments)
{
	const char *device = arguments->count ? arguments->words[0] : NULL;
	struct replies replies = query(SKIFF_CMD_DEVICE_GET, device);

	if (arguments->json)
		putchar('[');
	for (size_t i = 0; i < replies.count; i++) {
		if (i)
			putchar(arguments->json ? ',' : '\n');
		(arguments->json ? show_json : show_text)(&replies.devices[i]);
	}
	if (arguments->json)
		puts("]");
	else if (!replies.count)
		fputs("No skiff devices. Add one: rdma link add NAME type skiff netdev NETDEV\n",
		      stderr);
	free_replies(&replies);
}
