// SPDX-License-Identifier: GPL-2.0 OR BSD-2-Clause
/* Ends a row of a profile, and saves what is needed to name the functions in it. */
#include <err.h>
#include <stdio.h>
#include <stdlib.h>

#include "marks.h"

static void append_file(FILE *to, const char *path)
{
	FILE *from = fopen(path, "r");
	char buffer[BUFSIZ];
	size_t got;

	if (!from)
		err(1, "cannot open %s", path);
	while ((got = fread(buffer, 1, sizeof(buffer), from)))
		fwrite(buffer, 1, got, to);
	fclose(from);
}

/* The counts are for so many @operations. It does nothing unless the profiler has started us. */
void profile_row(const char *label, unsigned long operations)
{
	const char *path = getenv("PROFILE_ROWS");
	FILE *rows;

	if (!path)
		return;
	mark(MARK_ROW);
	rows = fopen(path, "a");
	if (!rows)
		err(1, "cannot open %s", path);
	fprintf(rows, "row %lu %s\n", operations, label);
	append_file(rows, "/proc/self/maps");
	if (fclose(rows))
		err(1, "cannot write %s", path);
}
