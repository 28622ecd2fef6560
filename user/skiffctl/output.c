// SPDX-License-Identifier: GPL-2.0 OR BSD-2-Clause
/* Errors and escaping. A device's name is any bytes that a container's administrator chose. */
#include <errno.h>
#include <stdarg.h>

#include "skiffctl.h"

#define NOT_UTF8 UINT32_MAX

/* Takes one UTF-8 character from the text, or else one byte. */
static uint32_t take_character(const char **text)
{
	static const uint32_t smallest[] = { 0, 0x80, 0x800, 0x10000 };
	const unsigned char *bytes = (const unsigned char *)(*text)++;
	uint32_t code = bytes[0];
	int more;

	if (code < 0x80)
		return code;
	if (code < 0xc0 || code > 0xf4)
		return NOT_UTF8;
	more = 1 + (code >= 0xe0) + (code >= 0xf0);
	code &= 0x3f >> more;
	for (int i = 1; i <= more; i++) {
		if ((bytes[i] & 0xc0) != 0x80)
			return NOT_UTF8;
		code = code << 6 | (bytes[i] & 0x3f);
	}
	if (code < smallest[more] || code > 0x10ffff || (code >= 0xd800 && code <= 0xdfff))
		return NOT_UTF8;
	*text += more;
	return code;
}

static bool is_control(uint32_t code)
{
	return code < 0x20 || (code >= 0x7f && code < 0xa0);
}

void print_text(FILE *stream, const char *text)
{
	while (*text) {
		const char *byte = text;
		uint32_t code = take_character(&text);

		for (; byte < text; byte++) {
			if (code == NOT_UTF8 || is_control(code))
				fprintf(stream, "\\x%02x", (unsigned char)*byte);
			else
				fputc(*byte, stream);
		}
	}
}

void print_json_string(const char *text)
{
	putchar('"');
	while (*text) {
		const char *start = text;
		uint32_t code = take_character(&text);

		if (code == NOT_UTF8)
			fputs("\\ufffd", stdout);
		else if (is_control(code))
			printf("\\u%04x", code);
		else if (code == '"' || code == '\\')
			printf("\\%c", code);
		else
			fwrite(start, 1, text - start, stdout);
	}
	putchar('"');
}

/* Any member of an object but its first. */
void print_json_member(const char *key, const char *value)
{
	printf(",\"%s\":", key);
	if (value)
		print_json_string(value);
	else
		fputs("null", stdout);
}

void fail(int status, const char *format, ...)
{
	char *message;
	va_list values;

	va_start(values, format);
	if (vasprintf(&message, format, values) < 0)
		message = NULL;
	va_end(values);
	fputs("skiffctl: ", stderr);
	print_text(stderr, message ?: "out of memory");
	fputc('\n', stderr);
	free(message);
	exit(status);
}

void *must_have(void *allocation)
{
	if (!allocation)
		fail(EXIT_FAILURE, "out of memory");
	return allocation;
}

void flush_output(void)
{
	if (fflush(stdout) || ferror(stdout))
		fail(EXIT_FAILURE, "cannot write the output: %s", strerror(errno));
}
