// SPDX-License-Identifier: GPL-2.0 OR BSD-2-Clause
/* The doctor's results, as text or JSON. */
#include "doctor.h"

static const char *const verdict_names[] = {
	[VERDICT_OK] = "ok",
	[VERDICT_SKIPPED] = "skipped",
	[VERDICT_WARNING] = "warning",
	[VERDICT_ERROR] = "error",
};

static struct {
	bool json;
	const char *check;
	const struct device *device;
	unsigned int results;
	unsigned int counts[ARRAY_SIZE(verdict_names)];
} report;

void begin_report(bool json)
{
	report.json = json;
	if (json)
		putchar('[');
}

void begin_check(const char *check, const struct device *device)
{
	if (!report.json && device && device != report.device) {
		putchar('\n');
		print_text(stdout, device->name);
		putchar('\n');
	}
	report.check = check;
	report.device = device;
}

static void result_json(enum verdict verdict, const char *finding, const char *message,
			const char *fix)
{
	printf("%s{\"check\":\"%s\"", report.results ? "," : "", report.check);
	print_json_member("device", report.device ? report.device->name : NULL);
	print_json_member("status", verdict_names[verdict]);
	print_json_member("finding", finding);
	print_json_member("message", message);
	print_json_member("fix", fix);
	putchar('}');
}

static void result_text(enum verdict verdict, const char *message, const char *fix)
{
	printf("  %-8s %-12s ", verdict_names[verdict], report.check);
	print_text(stdout, message);
	putchar('\n');
	if (!fix)
		return;
	printf("  %-8s %-12s ", "", "fix:");
	print_text(stdout, fix);
	putchar('\n');
}

void found(enum verdict verdict, const char *finding, const char *message, const char *fix)
{
	if (report.json)
		result_json(verdict, finding, message, fix);
	else
		result_text(verdict, message, fix);
	report.results++;
	report.counts[verdict]++;
}

void healthy(const char *message)
{
	found(VERDICT_OK, NULL, message, NULL);
}

void skipped(const char *message)
{
	found(VERDICT_SKIPPED, NULL, message, NULL);
}

enum verdict end_report(void)
{
	unsigned int errors = report.counts[VERDICT_ERROR];
	unsigned int warnings = report.counts[VERDICT_WARNING];

	if (report.json)
		puts("]");
	else if (errors || warnings)
		printf("\n%u error%s, %u warning%s\n", errors, errors == 1 ? "" : "s", warnings,
		       warnings == 1 ? "" : "s");
	else
		puts("\nNo fault found.");
	return errors ? VERDICT_ERROR : warnings ? VERDICT_WARNING : VERDICT_OK;
}
