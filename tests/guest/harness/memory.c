// SPDX-License-Identifier: GPL-2.0 OR BSD-2-Clause
/*
 * Every buffer has a twin, its model, which the device never sees. A case applies each effect
 * that it expects to the model, so any other change to a buffer or its guards is a failure.
 */
#include "harness.h"

#define GUARD_BYTES 64

static uint64_t random_word(void)
{
	static _Thread_local uint64_t state;
	uint64_t word;

	/* Each thread has a sequence of its own. */
	if (!state)
		state = new_id();
	state = state * 6364136223846793005ULL + 1442695040888963407ULL;
	word = state;
	return word ^ word >> 32;
}

static void fill(uint8_t *bytes, size_t length)
{
	size_t done = 0;

	for (; done + sizeof(uint64_t) <= length; done += sizeof(uint64_t)) {
		uint64_t word = random_word();

		memcpy(bytes + done, &word, sizeof(word));
	}
	for (; done < length; done++)
		bytes[done] = random_word();
}

static void compare(const struct buffer *buffer, long start, long end)
{
	if (!memcmp(buffer->bytes + start, buffer->model + start, end - start))
		return;
	for (long at = start; at < end; at++)
		if (buffer->bytes[at] != buffer->model[at])
			fail("byte %ld of a buffer of %zu is %#x, not %#x", at, buffer->length,
			     buffer->bytes[at], buffer->model[at]);
	fail("a buffer of %zu bytes was still changing", buffer->length);
}

static void audit_buffer(void *object)
{
	const struct buffer *buffer = object;

	compare(buffer, -GUARD_BYTES, buffer->length + GUARD_BYTES);
}

struct slice unregistered(size_t length, size_t skew)
{
	size_t room = GUARD_BYTES + skew + length + GUARD_BYTES;
	struct buffer *buffer = MUST(malloc(sizeof(*buffer) + 2 * room));
	uint8_t *start = (uint8_t *)(buffer + 1);

	fill(start, room);
	memcpy(start + room, start, room);
	*buffer = (struct buffer){
		.bytes = start + GUARD_BYTES + skew,
		.model = start + room + GUARD_BYTES + skew,
		.length = length,
	};
	buffer->iova = (uintptr_t)buffer->bytes;
	return (struct slice){ own(buffer, audit_buffer, free), 0, length };
}

static void deregister(void *mr)
{
	CHECK_OK(ibv_dereg_mr(mr));
}

struct slice register_at(struct slice whole, struct ibv_pd *pd, int access, uint64_t iova)
{
	struct buffer *buffer = whole.buffer;

	buffer->iova = iova;
	buffer->mr = MUST(ibv_reg_mr_iova2(pd, buffer->bytes, buffer->length, iova, access));
	own(buffer->mr, NULL, deregister);
	return whole;
}

/* An MR cannot be empty, so an empty slice lies in one of a byte. */
static struct slice registered(struct ibv_pd *pd, size_t length, size_t skew, int access)
{
	struct slice slice = unregistered(length ?: 1, skew);

	return part(register_at(slice, pd, access, address_of(slice)), 0, length);
}

struct slice memory_in(struct ibv_pd *pd, size_t length, int access)
{
	return registered(pd, length, 0, access);
}

struct slice memory(struct side *side, size_t length)
{
	return registered(side->pd, length, 0, FULL_ACCESS);
}

struct slice skewed_memory(struct side *side, size_t length, size_t skew)
{
	return registered(side->pd, length, skew, FULL_ACCESS);
}

struct slice part(struct slice whole, size_t offset, size_t length)
{
	CHECK(offset + length <= whole.length);
	return (struct slice){ whole.buffer, whole.offset + offset, length };
}

uint8_t *bytes_of(struct slice slice)
{
	return slice.buffer->bytes + slice.offset;
}

static uint8_t *model_of(struct slice slice)
{
	return slice.buffer->model + slice.offset;
}

uint64_t address_of(struct slice slice)
{
	return slice.buffer->iova + slice.offset;
}

struct ibv_sge sge_of(struct slice slice)
{
	struct ibv_mr *mr = slice.buffer->mr;

	return (struct ibv_sge){ address_of(slice), slice.length, mr ? mr->lkey : 0 };
}

void scramble(struct slice slice)
{
	fill(bytes_of(slice), slice.length);
	model_accept(slice);
}

void set_word(struct slice slice, uint64_t value)
{
	memcpy(bytes_of(slice), &value, sizeof(value));
	model_set_word(slice, value);
}

uint64_t model_word(struct slice slice)
{
	uint64_t value;

	memcpy(&value, model_of(slice), sizeof(value));
	return value;
}

void model_set_word(struct slice slice, uint64_t value)
{
	memcpy(model_of(slice), &value, sizeof(value));
}

void model_copy(struct slice to, struct slice from)
{
	CHECK(from.length <= to.length);
	memcpy(model_of(to), model_of(from), from.length);
}

void model_accept(struct slice slice)
{
	memcpy(model_of(slice), bytes_of(slice), slice.length);
}

bool matches_model(struct slice slice)
{
	return !memcmp(bytes_of(slice), model_of(slice), slice.length);
}

void check_memory(struct slice slice)
{
	compare(slice.buffer, slice.offset, slice.offset + slice.length);
}

void check_guarded(struct slice slice)
{
	audit_buffer(slice.buffer);
}
