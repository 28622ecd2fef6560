// SPDX-License-Identifier: GPL-2.0 OR BSD-2-Clause
/* Strings for the doctor, which makes many and keeps them all to the end. */
#include <stdarg.h>
#include <unistd.h>

#include "doctor.h"

#define SAFE_IN_A_SHELL "ABCDEFGHIJKLMNOPQRSTUVWXYZabcdefghijklmnopqrstuvwxyz0123456789_./-"

static char **texts;
static size_t text_count;

static char *keep(char *string)
{
	texts = must_have(reallocarray(texts, text_count + 1, sizeof(*texts)));
	texts[text_count++] = must_have(string);
	return string;
}

void forget_texts(void)
{
	while (text_count)
		free(texts[--text_count]);
}

char *text(const char *format, ...)
{
	va_list values;
	char *string;

	va_start(values, format);
	if (vasprintf(&string, format, values) < 0)
		string = NULL;
	va_end(values);
	return keep(string);
}

const char *quoted(const char *word)
{
	const char *done = "", *quote;

	if (*word && !word[strspn(word, SAFE_IN_A_SHELL)])
		return word;
	for (; (quote = strchr(word, '\'')); word = quote + 1)
		done = text("%s%.*s'\\''", done, (int)(quote - word), word);
	return text("'%s%s'", done, word);
}

char *read_all(FILE *stream)
{
	char *content = NULL;
	size_t size = 0;
	ssize_t length = getdelim(&content, &size, '\0', stream);

	if (length <= 0) {
		free(content);
		return ferror(stream) ? NULL : keep(strdup(""));
	}
	if (content[length - 1] == '\n')
		content[length - 1] = '\0';
	return keep(content);
}

/* Closes the stream. */
char *read_stream(FILE *stream)
{
	char *content = read_all(stream);

	fclose(stream);
	return content;
}

char *read_file(const char *path)
{
	FILE *file = fopen(path, "re");

	return file ? read_stream(file) : NULL;
}

bool exists(const char *path)
{
	return !access(path, F_OK);
}
