// SPDX-License-Identifier: GPL-2.0 OR BSD-2-Clause
/* Endpoints' names, which are socket addresses of IPv4 or IPv6. */

#include <arpa/inet.h>
#include <netdb.h>
#include <stdio.h>

#include "fabric.h"

size_t name_length(const union name *name)
{
	return name->any.sa_family == AF_INET ? sizeof(name->ipv4) : sizeof(name->ipv6);
}

/* Keeps only the family, the port and the address. Returns false if it is no such address. */
bool name_read(union name *name, const void *address, size_t length)
{
	union name given;

	memset(name, 0, sizeof(*name));
	if (!address || length < sizeof(given.ipv4))
		return false;
	memcpy(&given, address, sizeof(given.ipv4));
	if (given.any.sa_family == AF_INET) {
		name->ipv4.sin_addr = given.ipv4.sin_addr;
	} else if (given.any.sa_family == AF_INET6 && length >= sizeof(given.ipv6)) {
		memcpy(&given, address, sizeof(given.ipv6));
		name->ipv6.sin6_addr = given.ipv6.sin6_addr;
	} else {
		return false;
	}
	name->any.sa_family = given.any.sa_family;
	/* The port is at the same place in both families. */
	name->ipv4.sin_port = given.ipv4.sin_port;
	return true;
}

int name_compare(const void *a, const void *b)
{
	return memcmp(a, b, sizeof(union name));
}

/* Copies as much as fits, and sets @length to that of the whole. */
int name_copy_out(const union name *name, void *buffer, size_t *length)
{
	size_t room = *length;

	*length = name_length(name);
	if (room)
		memcpy(buffer, name, MIN(room, *length));
	return room < *length ? -FI_ETOOSMALL : 0;
}

/* In libfabric's own form. It sets @length as name_copy_out() does. */
const char *name_print(const union name *name, char *buffer, size_t *length)
{
	unsigned int port = ntohs(name->ipv4.sin_port);
	char host[INET6_ADDRSTRLEN] = "";

	if (name->any.sa_family == AF_INET) {
		inet_ntop(AF_INET, &name->ipv4.sin_addr, host, sizeof(host));
		*length = snprintf(buffer, *length, "fi_sockaddr_in://%s:%u", host, port) + 1;
	} else {
		inet_ntop(AF_INET6, &name->ipv6.sin6_addr, host, sizeof(host));
		*length = snprintf(buffer, *length, "fi_sockaddr_in6://[%s]:%u", host, port) + 1;
	}
	return buffer;
}

/* With no @node, the address is the wildcard. */
int name_resolve(union name *name, const char *node, const char *service, int family)
{
	struct addrinfo hints = { .ai_family = family,
				  .ai_socktype = SOCK_STREAM,
				  .ai_flags = AI_PASSIVE };
	struct addrinfo *found;
	int err = getaddrinfo(node, service, &hints, &found);

	if (err) {
		log_info(CORE, "%s:%s: %s", node ?: "", service ?: "", gai_strerror(err));
		return -FI_ENODATA;
	}
	name_read(name, found->ai_addr, found->ai_addrlen);
	freeaddrinfo(found);
	return 0;
}
