/* SPDX-License-Identifier: GPL-2.0 OR BSD-2-Clause */
/* Reads the kernel's tables of figures, for the tests and the benchmarks. */
#ifndef TESTS_PROC_H
#define TESTS_PROC_H

#include <err.h>
#include <stdio.h>
#include <string.h>

/* Adds up the numbers that follow @key at the start of a line. */
static inline long sum_of(const char *path, const char *key)
{
	FILE *file = fopen(path, "r");
	char line[256], word[64];
	long sum = 0, value;

	if (!file)
		err(1, "%s", path);
	while (fgets(line, sizeof(line), file))
		if (sscanf(line, "%63s %ld", word, &value) == 2 && !strcmp(word, key))
			sum += value;
	fclose(file);
	return sum;
}

#endif
