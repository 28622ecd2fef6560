// SPDX-License-Identifier: GPL-2.0 OR BSD-2-Clause
/* skiffctl doctor: would a program that this user starts here be able to use skiff? */
#include "doctor.h"

#define EXIT_WARNINGS 3

static struct device device_of(const struct reply *reply, const struct replies *faults)
{
	const struct nlattr *netdev = reply->attrs[SKIFF_ATTR_NETDEV_NAME];
	struct device device = { .name = reply->name };

	if (netdev)
		device.netdev = nla_get_string(netdev);
	for (size_t i = 0; i < faults->count; i++) {
		if (faults->devices[i].index != reply->index)
			continue;
		device.has_faults = true;
		device.held_down |= !!faults->devices[i].attrs[SKIFF_ATTR_FAULT_PORT_DOWN];
	}
	return device;
}

static void check_faults(const struct device *device)
{
	begin_check("faults", device);
	if (!device->has_faults)
		healthy("none is injected");
	else
		found(device->held_down ? VERDICT_ERROR : VERDICT_WARNING, "fault-injected",
		      "faults are being injected; skiffctl fault shows them",
		      text("as root: skiffctl fault clear %s", quoted(device->name)));
}

static bool is_wanted(const struct device *device, const char *wanted)
{
	return !wanted || !strcmp(device->name, wanted);
}

static const char *advice_on_tunnels(void)
{
	const char *tunnel = find_tunnel();

	if (!tunnel)
		return "";
	return text(". The IP tunnel %s cannot have one, but a VXLAN inside it can;"
		    " as root: ip link add vx0 up type vxlan id 1 dstport 4789 dev %s remote PEER",
		    tunnel, quoted(tunnel));
}

static void check_devices_exist(const struct device *devices, size_t count, const char *wanted)
{
	size_t matches = 0;

	begin_check("device", NULL);
	for (size_t i = 0; i < count; i++)
		matches += is_wanted(&devices[i], wanted);
	if (matches)
		healthy(text("%zu skiff device%s visible", count, count == 1 ? " is" : "s are"));
	else
		found(VERDICT_ERROR, "device-missing",
		      text("no skiff device%s is visible%s",
			   wanted ? text(" named %s", quoted(wanted)) : "", advice_on_tunnels()),
		      text("as root: rdma link add %s type skiff netdev NETDEV",
			   quoted(wanted ?: "skiff0")));
}

/* @library is NULL if it cannot load the provider. */
static void check_device(const struct device *device, const char *library)
{
	bool has_node = check_verbs_node(device);

	begin_check("open", device);
	if (has_node && library)
		check_opening(library, device);
	else
		skipped(has_node ? "it needs the provider" : "it needs the device's node");
	check_name(device);
	check_faults(device);
	check_link(device);
	check_container_nat(device);
	check_icrc(device);
	check_frames(device);
}

/* Returns the libibverbs of @program, or else the host's, if it loads the provider. */
static const char *check_libraries(const char *program)
{
	const char *library = program ? check_program(program) : LIBRARY;
	bool fits = library && check_provider(library);

	if (!program)
		check_conda();
	return fits ? library : NULL;
}

static void examine(const char *wanted, const char *program)
{
	bool loaded = check_module(), holds_port = false;
	struct replies replies = {}, faults = {};
	struct device *devices;
	const char *library;

	if (loaded) {
		replies = query(SKIFF_CMD_DEVICE_GET, NULL);
		/* A module that refuses this is too old to have any. */
		send_request(new_request(SKIFF_CMD_FAULT_GET, NULL), &faults);
	}
	devices = must_have(calloc(replies.count + 1, sizeof(*devices)));
	for (size_t i = 0; i < replies.count; i++) {
		devices[i] = device_of(&replies.devices[i], &faults);
		holds_port = holds_port || has_address_here(&devices[i]);
	}

	if (loaded)
		check_devices_exist(devices, replies.count, wanted);
	library = check_libraries(program);
	check_udp_port(holds_port);
	check_nat();
	check_memlock();
	check_cm_node();
	check_mpi(devices, replies.count);
	for (size_t i = 0; i < replies.count; i++) {
		if (!is_wanted(&devices[i], wanted))
			continue;
		check_device(&devices[i], library);
		check_local_peers(&devices[i], devices, replies.count);
	}
	free(devices);
	free_replies(&faults);
	free_replies(&replies);
}

void doctor(const struct arguments *arguments)
{
	const char *program = arguments->program ? executable_of(arguments->program) : NULL;
	enum verdict worst;

	if (program && is_another_users(program))
		fail(EXIT_USAGE, "%s is another user's; ask again as that user", program);
	begin_report(arguments->json);
	examine(arguments->count ? arguments->words[0] : NULL, program);
	worst = end_report();
	forget_texts();
	flush_output();
	if (worst != VERDICT_OK)
		exit(worst == VERDICT_ERROR ? EXIT_FAILURE : EXIT_WARNINGS);
}
