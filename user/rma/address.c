// SPDX-License-Identifier: GPL-2.0 OR BSD-2-Clause
/* The list of the ranks' addresses, and this rank's place in it. */

#include <ctype.h>
#include <netdb.h>
#include <string.h>

#include "team.h"

static char *trim(char *text)
{
	size_t length = strlen(text);

	while (length && isspace((unsigned char)text[length - 1]))
		text[--length] = 0;
	while (isspace((unsigned char)*text))
		text++;
	return text;
}

/* Returns -1 unless the text is a decimal number up to @most. */
static int read_number(const char *text, long most)
{
	char *end;
	long number = strtol(text, &end, 10);

	if (end == text || end[strspn(end, " \t\n")] || number < 0 || number > most)
		return -1;
	return number;
}

static int read_address(char *host, struct sockaddr_storage *address)
{
	struct addrinfo hints = { .ai_socktype = SOCK_STREAM, .ai_flags = AI_NUMERICSERV }, *found;
	char *colon = strrchr(host, ':');

	if (!colon || colon == host || read_number(colon + 1, UINT16_MAX) < 1)
		return EINVAL;
	*colon = 0;
	if (host[0] == '[' && colon[-1] == ']') {
		colon[-1] = 0;
		host++;
	} else if (strchr(host, ':')) {
		return EINVAL;
	}
	if (getaddrinfo(host, trim(colon + 1), &hints, &found))
		return ENXIO;
	memcpy(address, found->ai_addr, found->ai_addrlen);
	freeaddrinfo(found);
	return 0;
}

static int read_list(struct skiff_rma *rma, const char *list)
{
	char *copy = strdup(list), *rest = copy;
	int err = copy ? 0 : ENOMEM;

	for (int rank = 0; !err && rank < rma->ranks; rank++) {
		struct peer *peer = &rma->peers[rank];

		peer->rma = rma;
		err = read_address(trim(strsep(&rest, ",")), &peer->address);
		if (!err && peer->address.ss_family != rma->peers[0].address.ss_family)
			err = EAFNOSUPPORT;
	}
	free(copy);
	return err;
}

int read_addresses(struct skiff_rma *rma, const struct skiff_rma_config *config)
{
	const char *list = config->addresses;
	size_t ranks = 1;

	rma->rank = config->rank;
	if (!list) {
		const char *rank = secure_getenv("SKIFF_RMA_RANK");

		list = secure_getenv("SKIFF_RMA_ADDRESSES");
		if (!list || !rank)
			return EDESTADDRREQ;
		rma->rank = read_number(rank, MAX_RANKS);
	}
	for (const char *next = list; *next; next++)
		ranks += *next == ',';
	if (ranks > MAX_RANKS || rma->rank < 0 || (size_t)rma->rank >= ranks)
		return EINVAL;
	rma->peers = calloc(ranks, sizeof(*rma->peers));
	if (!rma->peers)
		return ENOMEM;
	rma->ranks = ranks;
	return read_list(rma, list);
}
