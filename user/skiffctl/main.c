// SPDX-License-Identifier: GPL-2.0 OR BSD-2-Clause
/* skiffctl shows and changes skiff devices. This file reads the command line. */
#include <ctype.h>

#include "skiffctl.h"

static const char details[] =
	"\n"
	"Settings:\n"
	"  direct on|off           reach local peers by one copy, without packets\n"
	"  group NUMBER|none       reach the same group in other namespaces that way too\n"
	"  trains auto|on|software|off\n"
	"                          who cuts runs of packets up: Linux unless it is safe not to,\n"
	"                          the NIC, always Linux, or nobody as each is sent alone\n"
	"  native on|off           send native frames to skiff peers, or only standard RoCE\n"
	"  integrity crc|checksum  guard native frames by a CRC, or by the UDP checksum alone\n"
	"                          if the peer has that setting too\n"
	"  ecn on|off              let switches mark new RC connections, and not drop\n"
	"  cpus LIST|none          CPUs on which engine threads poll, such as 2,4-7\n"
	"  idle DURATION           how long they poll before they sleep, such as 500us\n"
	"\n"
	"Limits of a job, whose KEY is a number from 1 to 32766:\n"
	"  contexts NUMBER         how many times it may have a device open\n"
	"  objects NUMBER          how many objects it may have, on all devices\n"
	"  qps NUMBER, cqs NUMBER, mrs NUMBER  how many of those kinds\n"
	"  pinned SIZE             how much memory it may register, such as 8G\n"
	"  cpus LIST               CPUs for engine threads of its own\n"
	"  isolate on|off          whether its QPs talk only to those with its key\n"
	"\n"
	"Faults:\n"
	"  lose PERCENT            lose packets that are sent, such as 0.5%\n"
	"  corrupt PERCENT         flip a bit in them\n"
	"  delay DURATION          send them late\n"
	"  delay-chance PERCENT    delay only some, which reorders them\n"
	"  seed NUMBER             picks the packets\n"
	"  fail NUMBER             fail this request, counted from now\n"
	"  status NAME             with this status, such as rem_access_err\n"
	"  rnr NUMBER|always       answer that many messages with an RNR NAK\n"
	"  port down               take the port down\n"
	"\n"
	"A capture, which is in the pcapng format and runs until it is interrupted:\n"
	"  qp NUMBER               only what this QP sends and receives\n"
	"  file FILE               where to write it, in place of standard output\n"
	"  buffer SIZE             how much may wait to be written; 32M by default\n"
	"\n"
	"Options:\n"
	"  -j, --json      print JSON\n"
	"  -w, --watch     print the counters and their rates every second\n"
	"  --program PATH  check the libibverbs that this program would load\n"
	"  -h, --help      print this text\n"
	"  --version       print skiffctl's version\n";

#define OR "\n       skiffctl "

static const struct command {
	const char *name;
	void (*run)(const struct arguments *arguments);
	int most_words;
	bool can_watch;
	const char *usage;
} commands[] = {
	{ "show", show, 1, false, "[--json] [show [DEVICE]]" },
	{ "stats", stats, 1, true, "[--json] stats [DEVICE] [--watch]" },
	{ "qp", list_qps, INT_MAX, false, "[--json] qp [DEVICE [QPN]] [failed]" },
	{ "failures", list_failures, 1, false, "[--json] failures [DEVICE]" },
	{ "capture", run_capture, INT_MAX, false,
	  "capture DEVICE [qp NUMBER] [file FILE] [buffer SIZE]" },
	{ "doctor", doctor, 1, false, "[--json] doctor [DEVICE] [--program PATH]" },
	{ "cdi", print_cdi, 0, false, "cdi" },
	{ "set", set, INT_MAX, false, "set DEVICE KEY VALUE [KEY VALUE]..." },
	{ "job", job, INT_MAX, false,
	  "[--json] job [show [KEY]]" OR "job add KEY cgroup PATH [LIMIT VALUE]..." OR
	  "job del KEY" },
	{ "fault", fault, INT_MAX, false,
	  "[--json] fault [show [DEVICE]]" OR "fault set DEVICE [qp NUMBER] FAULT VALUE..." OR
	  "fault clear DEVICE [qp NUMBER]" },
};

static _Noreturn void help(void)
{
	for (size_t i = 0; i < ARRAY_SIZE(commands); i++)
		printf("%-6s skiffctl %s\n", i ? "" : "Usage:", commands[i].usage);
	fputs(details, stdout);
	flush_output();
	exit(EXIT_SUCCESS);
}

static _Noreturn void version(void)
{
	puts("skiffctl " SKIFF_VERSION);
	flush_output();
	exit(EXIT_SUCCESS);
}

static void take_option(struct arguments *arguments, const char *option)
{
	if (!strcmp(option, "--json") || !strcmp(option, "-j"))
		arguments->json = true;
	else if (!strcmp(option, "--watch") || !strcmp(option, "-w"))
		arguments->watch = true;
	else if (!strcmp(option, "--help") || !strcmp(option, "-h"))
		help();
	else if (!strcmp(option, "--version"))
		version();
	else
		fail(EXIT_USAGE, "unknown option '%s'; see skiffctl --help", option);
}

/* Options may stand anywhere. Unlike getopt(), this leaves "-1" to be refused as a value. */
static struct arguments read_arguments(int argc, char **argv)
{
	struct arguments arguments = { .words = argv + 1 };
	bool options = true;

	for (int i = 1; i < argc; i++) {
		char *word = argv[i];

		if (!options || word[0] != '-' || !word[1] || isdigit((unsigned char)word[1]))
			arguments.words[arguments.count++] = word;
		else if (!strcmp(word, "--"))
			options = false;
		else if (!strncmp(word, "--program=", strlen("--program=")))
			arguments.program = strchr(word, '=') + 1;
		else if (!strcmp(word, "--program"))
			arguments.program = ++i < argc ? argv[i] : "";
		else
			take_option(&arguments, word);
	}
	return arguments;
}

static const struct command *take_command(struct arguments *arguments)
{
	const char *name;

	if (!arguments->count)
		return &commands[0];
	name = *arguments->words++;
	arguments->count--;
	for (size_t i = 0; i < ARRAY_SIZE(commands); i++)
		if (!strcasecmp(name, commands[i].name))
			return &commands[i];
	if (!strcasecmp(name, "help"))
		help();
	fail(EXIT_USAGE, "unknown command '%s'; see skiffctl --help", name);
}

void run_action(const struct action *actions, const struct arguments *arguments,
		const char *choices)
{
	const struct action *action = actions;
	struct arguments rest = *arguments;

	if (rest.count) {
		while (action->name && strcasecmp(rest.words[0], action->name))
			action++;
		if (!action->name)
			fail(EXIT_USAGE, "unknown action '%s'; use %s", rest.words[0], choices);
		rest.words++;
		rest.count--;
	}
	if (rest.count > action->most_words)
		fail(EXIT_USAGE, "unexpected '%s'; see skiffctl --help",
		     rest.words[action->most_words]);
	action->run(&rest);
}

int main(int argc, char **argv)
{
	struct arguments arguments = read_arguments(argc, argv);
	const struct command *command = take_command(&arguments);

	if (arguments.count > command->most_words)
		fail(EXIT_USAGE, "unexpected '%s'; use skiffctl %s",
		     arguments.words[command->most_words], command->usage);
	if (arguments.watch && !command->can_watch)
		fail(EXIT_USAGE, "--watch works only with stats");
	if (arguments.program && command->run != doctor)
		fail(EXIT_USAGE, "--program works only with doctor");
	if (arguments.program && !*arguments.program)
		fail(EXIT_USAGE, "--program needs the name of a program");
	command->run(&arguments);
	flush_output();
	return EXIT_SUCCESS;
}
