// SPDX-License-Identifier: GPL-2.0 OR BSD-2-Clause
/* Reads what a program or a file has to say, and looks for words in it. */
#include <stdarg.h>
#include <stdio.h>

#include "support.h"

static char *read_all(FILE *stream)
{
	char *text = NULL;
	size_t size = 0;

	if (getdelim(&text, &size, '\0', stream) < 0) {
		free(text);
		text = MUST(strdup(""));
	}
	return own(text, NULL, free);
}

char *text_of(const char *format, ...)
{
	va_list values;
	char *text;

	va_start(values, format);
	CHECK(vasprintf(&text, format, values) >= 0);
	va_end(values);
	return own(text, NULL, free);
}

char *output_of(const char *format, ...)
{
	char *command, *output;
	va_list values;
	FILE *stream;

	va_start(values, format);
	CHECK(vasprintf(&command, format, values) > 0);
	va_end(values);
	stream = MUST(popen(command, "r"));
	output = read_all(stream);
	if (pclose(stream))
		fail("'%s' has failed", command);
	free(command);
	return output;
}

char *content_of(const char *path)
{
	FILE *stream = MUST(fopen(path, "r"));
	char *content = read_all(stream);

	fclose(stream);
	return content;
}

void expect_words(const char *text, const char *format, ...)
{
	va_list values;
	char *words;

	va_start(values, format);
	CHECK(vasprintf(&words, format, values) > 0);
	va_end(values);
	if (!strstr(text, words)) {
		for (const char *line = text; *line; line += strspn(line, "\n")) {
			printf("# | %.*s\n", (int)strcspn(line, "\n"), line);
			line += strcspn(line, "\n");
		}
		fail("that lacks '%s'", words);
	}
	free(words);
}

int occurrences(const char *text, const char *words)
{
	int count = 0;

	for (; (text = strstr(text, words)); text++)
		count++;
	return count;
}
