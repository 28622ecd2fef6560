// SPDX-License-Identifier: GPL-2.0 OR BSD-2-Clause
/*
 * Joins the parts of a packet that has arrived in several native frames. They may come in any order
 * or twice, and some never do.
 */
#include "capture.h"

#define MAX_PARTIALS 256
/* After this, parts with the same PSN are taken to be of another packet. */
#define LIFETIME_NS 1000000000

struct partial {
	uint64_t arrived_at; /* of the first part; 0 for a free place */
	bool has_end; /* and so the record and the headers are those of the last part */
	struct packet packet;
	bool present[MAX_PAYLOAD_BYTES];
};

static struct partial partials[MAX_PARTIALS];
static size_t used; /* no place from this one on has ever been taken */
static uint64_t abandoned;

/* Compares the addresses and the BTH, but for the flags and the pad count that only the end has. */
static bool is_same_packet(const struct packet *a, const struct packet *b)
{
	return !memcmp(a->header + 9, b->header + 9, 3) && a->header[0] == b->header[0] &&
	       !memcmp(a->header + 2, b->header + 2, 6) &&
	       !memcmp(a->record.source, b->record.source, sizeof(a->record.source)) &&
	       !memcmp(a->record.destination, b->record.destination, sizeof(a->record.destination));
}

static struct partial *begin_partial(struct partial *partial, const struct packet *part)
{
	abandoned += !!partial->arrived_at;
	partial->arrived_at = part->record.time;
	partial->has_end = false;
	partial->packet.record = part->record;
	memcpy(partial->packet.header, part->header, sizeof(part->header));
	memset(partial->present, false, sizeof(partial->present));
	return partial;
}

/* If the part is the first of its packet, that takes a free place or else the oldest. */
static struct partial *find_partial(const struct packet *part)
{
	struct partial *oldest = partials;

	for (struct partial *partial = partials; partial < partials + used; partial++) {
		if (partial->arrived_at && is_same_packet(&partial->packet, part))
			return part->record.time - partial->arrived_at > LIFETIME_NS ?
				       begin_partial(partial, part) :
				       partial;
		if (partial->arrived_at < oldest->arrived_at)
			oldest = partial;
	}
	if (!used || (oldest->arrived_at && used < MAX_PARTIALS))
		oldest = &partials[used++];
	return begin_partial(oldest, part);
}

/* Returns whether @packet is whole now. If it was the last part to come, it becomes the whole. */
bool join_parts(struct packet *packet)
{
	struct skiff_capture_record *record = &packet->record;
	bool cut = record->flags & SKIFF_CAPTURE_CUT;
	uint64_t time = record->time;
	struct partial *partial;
	struct packet *whole;

	if (!cut && !record->offset)
		return true;
	partial = find_partial(packet);
	whole = &partial->packet;
	memcpy(whole->payload + record->offset, packet->payload + record->offset, record->length);
	memset(partial->present + record->offset, true, record->length);
	if (!cut) {
		partial->has_end = true;
		whole->record = *record;
		whole->record.length += record->offset;
		whole->record.offset = 0;
		memcpy(whole->header, packet->header, sizeof(whole->header));
	}
	if (!partial->has_end || memchr(partial->present, false, whole->record.length))
		return false;
	*packet = *whole;
	record->time = time;
	partial->arrived_at = 0;
	return true;
}

/* How many packets have come only in part so far. */
uint64_t count_incomplete(void)
{
	uint64_t count = abandoned;

	for (size_t i = 0; i < used; i++)
		count += !!partials[i].arrived_at;
	return count;
}
