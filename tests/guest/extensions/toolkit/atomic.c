// SPDX-License-Identifier: GPL-2.0 OR BSD-2-Clause
/* Every typed atomic must leave what the CPU's own arithmetic does, and touch nothing else. */
#include "atomic.h"

#define SCATTER_PIECES 4

enum form {
	ONE_INLINE,
	LARGEST,
	SCATTERED_WITHOUT_FETCH,
	SPECIAL_VALUES,
	FORMS,
};

struct bench {
	struct end *end;
	struct slice target, operands, results;
	uint64_t seed;
};

/* Each part of each element gets the next of the type's special values, round and round. */
static void fill_special(int type, struct slice vector, unsigned int index)
{
	int scalar = part_type(type);

	for (size_t at = 0; at < vector.length; at += element_size(scalar), index++)
		while (!special_element(scalar, index, bytes_of(vector) + at))
			index = 0;
}

static void fill(struct bench *bench, int type, struct slice target, enum form form)
{
	uint8_t *values = bytes_of(target), *operands = bytes_of(bench->operands);

	for (size_t at = 0; at < target.length; at += element_size(type)) {
		random_element(type, &bench->seed, values + at, NULL);
		random_element(type, &bench->seed, operands + at, values + at);
		random_element(type, &bench->seed, operands + target.length + at, values + at);
	}
	if (form == SPECIAL_VALUES) {
		fill_special(type, target, bench->seed % 199);
		fill_special(type, part(bench->operands, 0, 2 * target.length), bench->seed % 197);
	}
	model_accept(target);
	model_accept(bench->operands);
}

/* The cuts fall inside elements, and the pieces lie in reverse order. */
static void scatter(struct typed *request, struct slice operands, struct ibv_sge *list)
{
	size_t length = request->sge.length;
	struct slice spare = part(operands, 2 * SKIFF_ATOMIC_MAX_BYTES, length);

	for (size_t i = 0, start = 0; i < SCATTER_PIECES; start += list[i++].length) {
		size_t end = i + 1 < SCATTER_PIECES ? (i + 1) * length / 5 : length;
		struct slice piece = part(spare, length - end, end - start);

		memcpy(bytes_of(piece), bytes_of(operands) + start, piece.length);
		list[i] = sge_of(piece);
	}
	model_accept(spare);
	request->wr.sg_list = list;
	request->wr.num_sge = SCATTER_PIECES;
}

static void check_target(int op, int type, struct slice target, struct slice operands)
{
	uint8_t *model = target.buffer->model + target.offset;

	for (size_t at = 0; at < target.length; at += element_size(type)) {
		reference_apply(op, type, model + at, bytes_of(operands) + at,
				bytes_of(operands) + target.length + at);
		if (!reference_agrees(op, type, model + at, bytes_of(target) + at))
			fail("element %zu is not as in C", at / element_size(type));
	}
	model_accept(target);
}

static void try_operation(struct bench *bench, int op, int type, enum form form)
{
	uint32_t count = form == ONE_INLINE ? 1 : largest_count(bench->end, op, type);
	struct slice target, results;
	struct ibv_sge list[SCATTER_PIECES];
	struct typed request;

	step("%s of %s, form %d", atomic_op_names[op], atomic_type_names[type], form);
	if (form == SCATTERED_WITHOUT_FETCH)
		count = count / 8 + 1;
	target = part(bench->target, 0, count * element_size(type));
	results = part(bench->results, 0, target.length);
	request = typed_request(op, type, target, bench->operands, results);
	fill(bench, type, target, form);
	if (form == ONE_INLINE)
		request.wr.send_flags |= IBV_SEND_INLINE;
	if (form == SCATTERED_WITHOUT_FETCH && op != SKIFFDV_ATOMIC_READ) {
		request.wr.flags = 0;
		scatter(&request, bench->operands, list);
	} else {
		model_copy(results, target);
	}
	run_typed(bench->end, request, IBV_WC_SUCCESS);
	check_guarded(results);
	check_target(op, type, target, bench->operands);
	check_guarded(target);
}

static void try_every_operation(enum ibv_mtu mtu, enum form first, enum form end)
{
	struct setup setup = defaults(IBV_QPT_RC);
	struct bench bench = {
		.target = typed_target(),
		.operands = skewed_memory(&near, 4 * SKIFF_ATOMIC_MAX_BYTES, 1),
		.results = skewed_memory(&near, SKIFF_ATOMIC_MAX_BYTES, 3),
	};

	setup.mtu = mtu;
	bench.end = typed_pair(setup, true);
	for (int type = 0; type < ATOMIC_TYPES; type++)
		for (int op = 0; op < ATOMIC_OPS; op++)
			for (enum form form = first; form < end && reference_exists(op, type);
			     form++)
				try_operation(&bench, op, type, form);
}

static void every_operation(void)
{
	try_every_operation(largest_mtu(), ONE_INLINE, FORMS);
}

static void smallest_mtu(void)
{
	try_every_operation(IBV_MTU_256, LARGEST, LARGEST + 1);
}

static void lossy_every_operation(void)
{
	try_every_operation(largest_mtu(), LARGEST, LARGEST + 1);
}

static void check_query(int op, int type, enum ibv_mtu mtu)
{
	size_t size = element_size(type);
	size_t room = mtu_bytes(mtu) / (op >= SKIFFDV_ATOMIC_CSWAP ? 2 : 1);
	struct skiffdv_atomic_attr attr;
	int error = skiffdv_query_atomic(near.context, op, type, mtu, &attr);

	step("%s of %s", atomic_op_names[op], atomic_type_names[type]);
	CHECK_EQUAL(error, reference_exists(op, type) ? 0 : EOPNOTSUPP);
	if (error)
		return;
	CHECK_EQUAL(attr.size, size);
	CHECK_EQUAL(attr.alignment, size > 16 ? 16 : size);
	CHECK_EQUAL(attr.max_count * size, room > 512 ? 512 : room);
}

static void query_tells_what_exists(void)
{
	struct skiffdv_atomic_attr attr;

	CHECK_EQUAL(skiffdv_query_atomic(near.context, ATOMIC_OPS, 0, IBV_MTU_256, &attr),
		    EOPNOTSUPP);
	CHECK_EQUAL(skiffdv_query_atomic(near.context, 0, -1, IBV_MTU_256, &attr), EOPNOTSUPP);
	CHECK_EQUAL(skiffdv_query_atomic(near.context, 0, 0, 1024, &attr), EINVAL);
	for (int type = 0; type < ATOMIC_TYPES; type++)
		for (int op = 0; op < ATOMIC_OPS; op++)
			for (enum ibv_mtu mtu = IBV_MTU_256; mtu <= IBV_MTU_4096; mtu++)
				check_query(op, type, mtu);
}

static const struct test_case cases[] = {
	CASE(query_tells_what_exists, CLASSIC),
	CASE(every_operation, CLASSIC),
	CASE(smallest_mtu, EXTENDED),
	CASE(lossy_every_operation, CLASSIC),
};

TOPIC(atomic, cases)
