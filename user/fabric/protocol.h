/* SPDX-License-Identifier: GPL-2.0 OR BSD-2-Clause */
/* What endpoints send each other. Numbers are big-endian. docs/libfabric.md explains each. */
#ifndef SKIFF_FABRIC_PROTOCOL_H
#define SKIFF_FABRIC_PROTOCOL_H

#include <endian.h>
#include <stdint.h>

/* Protocols with the top bit set are a provider's own. */
#define PROTOCOL 0x80736b66U
#define PROTOCOL_VERSION 1

/* The most data that a message carries itself. Both ends must agree, as it sizes their buffers. */
#define EAGER_BYTES 65536

/* The private data of a connection's request, of its acceptance and of its rejection. */
struct hello {
	uint32_t protocol;
	uint32_t job_key;
	uint16_t port; /* of the sender's listener */
	uint8_t version;
	uint8_t refusal;
};

enum refusal {
	REFUSAL_NONE,
	REFUSAL_CROSSED, /* each end has dialled, and the other's request is the one that stands */
	REFUSAL_VERSION,
	REFUSAL_JOB,
	REFUSAL_RESOURCES,
};

/* These are the device's, and those of <infiniband/tm_types.h>. */
enum message_opcode {
	MESSAGE_RENDEZVOUS = 1,
	MESSAGE_FIN,
	MESSAGE_EAGER,
};

/* A receive takes only messages of its own kind, so each kind has a space of tags. */
enum message_space {
	SPACE_TAGGED,
	SPACE_UNTAGGED,
};

/* It starts every message. */
struct header {
	uint8_t opcode;
	uint8_t space;
	uint16_t reserved;
	uint32_t length; /* of the data, wherever that is */
	uint64_t tag;
};

/* The whole of a rendezvous, and of the FIN that answers it. */
struct rendezvous {
	struct header header;
	uint64_t addr;
	uint32_t rkey;
	uint32_t length;
	uint64_t serial; /* means something only to the sender */
};

#endif
