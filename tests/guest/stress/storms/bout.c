// SPDX-License-Identifier: GPL-2.0 OR BSD-2-Clause
/* A bout's dice and processes, and the checks that begin and end each scene. */
#include <signal.h>
#include <stdarg.h>
#include <stdio.h>
#include <sys/mman.h>
#include <sys/prctl.h>
#include <sys/wait.h>

#include "storm.h"

#define BACKGROUND_REST_MICROSECONDS 200000

struct flow *background[2];

static uint64_t dice_state;
static char resources_before[2][256];

void seed_dice(uint64_t seed)
{
	dice_state = seed;
	random_bits();
}

static uint32_t next_half(void)
{
	dice_state = dice_state * 6364136223846793005ULL + 1442695040888963407ULL;
	return dice_state >> 32;
}

uint64_t random_bits(void)
{
	uint64_t high = next_half();

	return high << 32 | next_half();
}

unsigned int dice(unsigned int sides)
{
	return (uint64_t)next_half() * sides >> 32;
}

bool one_in(unsigned int times)
{
	return !dice(times);
}

unsigned int any_size(unsigned int most)
{
	return 1 + dice(most >> dice(32 - __builtin_clz(most)));
}

void shell(const char *format, ...)
{
	char command[1024];
	va_list arguments;

	va_start(arguments, format);
	vsnprintf(command, sizeof(command), format, arguments);
	va_end(arguments);
	if (system(command))
		fail("this failed: %s", command);
}

/* The core lists devices by position, so the tool may miss one while another is being removed. */
static const char *ask_rdma(const char *request, const char *device, char *text, size_t size)
{
	char command[64];
	int status;

	snprintf(command, sizeof(command), "rdma %s %s 2>&1", request, device);
	for (struct wait wait = {};; wait_more(&wait, text)) {
		FILE *output = MUST(popen(command, "r"));

		text[fread(text, 1, size - 1, output)] = 0;
		status = pclose(output);
		if (!strstr(text, "Unknown parameter") && !strstr(text, "Wrong device name"))
			break;
		CHECK(device_exists(device));
	}
	if (status)
		fail("this failed: %s: %s", command, text);
	return text;
}

void delete_link(const char *device)
{
	char text[128];

	ask_rdma("link del", device, text, sizeof(text));
}

pid_t fork_child(void)
{
	pid_t child = fork();

	CHECK(child >= 0);
	if (!child)
		CHECK_OK(prctl(PR_SET_PDEATHSIG, SIGKILL));
	return child;
}

void in_child(void (*work)(void))
{
	uint64_t seed = random_bits();
	pid_t child = fork_child();
	int status;

	if (!child) {
		seed_dice(seed);
		work();
		_exit(EXIT_SUCCESS);
	}
	CHECK_EQUAL(waitpid(child, &status, 0), child);
	CHECK_OK(status);
}

void *shared_memory(size_t bytes)
{
	void *memory = mmap(NULL, bytes, PROT_READ | PROT_WRITE, MAP_SHARED | MAP_ANONYMOUS, -1, 0);

	CHECK(memory != MAP_FAILED);
	return memory;
}

static bool uses_place(int which)
{
	return !which || strcmp(places[0].device, places[1].device);
}

static const char *read_resources(int which, char *text)
{
	CHECK(*ask_rdma("resource show", places[which].device, text, sizeof(*resources_before)));
	return text;
}

static void expect_resources_back(int which)
{
	char now[sizeof(*resources_before)];
	struct wait wait = {};

	while (strcmp(read_resources(which, now), resources_before[which]))
		wait_more(&wait, now);
}

static void open_side(struct place *place, bool ipv6)
{
	*place->side = (struct side){ .source = place->addresses[ipv6] };
	AWAIT(place->side->device = find_device(place->device));
	side_open(place->side);
}

static void close_side(struct side *side)
{
	CHECK_OK(ibv_dealloc_pd(side->pd));
	CHECK_OK(ibv_close_device(side->context));
}

void begin_scene(void)
{
	/* Within one namespace, rdma_cm refuses IPv6 between two devices. */
	bool ipv6 = lane != DIRECT_LANE && one_in(2);

	site_repair();
	for (int i = 0; i < 2; i++)
		if (uses_place(i))
			read_resources(i, resources_before[i]);
	open_side(&places[0], ipv6);
	open_side(&places[1], ipv6);
	for (int i = 0; i < 2 && lane == WIRE_LANE; i++)
		choose_format(&places[i]);
	flow_start_pair(background, BACKGROUND_REST_MICROSECONDS);
	CHECK_EQUAL(counter(&near, "direct_pkts") > 0, lane != WIRE_LANE);
}

void end_scene(void)
{
	flow_close(background[0]);
	flow_close(background[1]);
	audit_owned();
	release_owned();
	close_side(&near);
	close_side(&far);
	for (int i = 0; i < 2; i++)
		if (uses_place(i) && device_exists(places[i].device))
			expect_resources_back(i);
}
