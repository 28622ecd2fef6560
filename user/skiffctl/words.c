// SPDX-License-Identifier: GPL-2.0 OR BSD-2-Clause
/* Words and numbers, as people type them. */
#include <ctype.h>
#include <errno.h>

#include "skiffctl.h"

#define SPACES " \t\n"

const char *skip_spaces(const char *text)
{
	return text + strspn(text, SPACES);
}

/* Whether the text is the word, whatever its case and the spaces around it. */
bool is_word(const char *text, const char *word)
{
	text = skip_spaces(text);
	return !strncasecmp(text, word, strlen(word)) && !*skip_spaces(text + strlen(word));
}

bool is_on(const char *text)
{
	return is_word(text, "on") || is_word(text, "yes") || is_word(text, "true") ||
	       is_word(text, "1");
}

bool is_off(const char *text)
{
	return is_word(text, "off") || is_word(text, "no") || is_word(text, "false") ||
	       is_word(text, "0");
}

/* Takes decimal digits and the spaces around them. A huge number becomes UINT64_MAX. */
bool take_number(const char **text, uint64_t *number)
{
	const char *start = skip_spaces(*text);
	char *end;

	if (!isdigit((unsigned char)*start))
		return false;
	*number = strtoull(start, &end, 10);
	*text = skip_spaces(end);
	return true;
}

/* The same for a number that may have a decimal point. */
bool take_fraction(const char **text, double *number)
{
	const char *start = skip_spaces(*text);
	char *end;

	if (!isdigit((unsigned char)start[*start == '.']))
		return false;
	*number = strtod(start, &end);
	*text = skip_spaces(end);
	return true;
}

/* Whether the whole text is a number that fits: decimal, or hexadecimal after 0x. */
bool read_integer(const char *text, uint64_t *number)
{
	char *end;

	text = skip_spaces(text);
	if (!isdigit((unsigned char)*text))
		return false;
	errno = 0;
	*number = strtoull(text, &end, strncasecmp(text, "0x", 2) ? 10 : 16);
	return !errno && !*skip_spaces(end);
}

/* Bytes in the unit, or 0. M, MB and MiB all mean the same, as they do to cgroups and ulimit. */
static uint64_t parse_size_unit(const char *text)
{
	const char *letter;

	text = skip_spaces(text);
	if (!*text || is_word(text, "b"))
		return 1;
	letter = strchr(SIZE_UNITS, toupper((unsigned char)*text++));
	if (!letter || !(is_word(text, "") || is_word(text, "b") || is_word(text, "ib")))
		return 0;
	return 1024ULL << 10 * (letter - SIZE_UNITS);
}

/* Whether the whole text is a size, such as 4096, 512M or 1.5G. */
bool read_size(const char *text, double *bytes)
{
	if (!take_fraction(&text, bytes) || !parse_size_unit(text))
		return false;
	*bytes *= parse_size_unit(text);
	return true;
}
