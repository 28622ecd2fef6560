// SPDX-License-Identifier: GPL-2.0 OR BSD-2-Clause
/* combine-test [ROUNDS [SEED]] holds kernel/atomic to the host's arithmetic. */

#include <stdio.h>
#include <stdlib.h>

#include "ext/atomic/combine.h"
#include "reference.h"

/* Sums and products of floating types get this many times the rounds. */
#define ROUNDING_FACTOR 40

struct sample {
	u8 misaligner;
	u8 value[LARGEST_ELEMENT];
	u8 operand[LARGEST_ELEMENT];
	u8 compare[LARGEST_ELEMENT];
};

static unsigned long rounds = 5000;
static uint64_t seed = 1;

static void show(const char *name, const u8 *element, size_t size)
{
	printf("# %8s ", name);
	while (size--)
		printf("%02x", element[size]);
	putchar('\n');
}

static bool agrees(enum skiff_atomic_op op, enum skiff_atomic_type type, const struct sample *given)
{
	const u8 *operand = op == SKIFF_ATOMIC_READ ? NULL : given->operand;
	const u8 *compare = op < SKIFF_ATOMIC_CSWAP ? NULL : given->compare;
	struct sample expected = *given, found = *given;
	size_t size = element_size(type);

	reference_apply(op, type, expected.value, operand, compare);
	if (!skiff_atomic_combine(op, type, found.value, operand, compare))
		found = *given;
	if (reference_agrees(op, type, expected.value, found.value) &&
	    !memcmp(found.value + size, given->value + size, LARGEST_ELEMENT - size))
		return true;
	printf("# %s\n", atomic_op_names[op]);
	show("value", given->value, size);
	show("operand", given->operand, size);
	show("compare", given->compare, size);
	show("expected", expected.value, size);
	show("found", found.value, size);
	return false;
}

/* Every pair. In a complex type they are the last parts, and the first parts are equal. */
static bool agrees_on_special_values(enum skiff_atomic_op op, enum skiff_atomic_type type)
{
	enum skiff_atomic_type part = part_type(type);
	size_t last = element_size(type) - element_size(part);
	struct sample sample;

	memset(&sample, 0x5a, sizeof(sample));
	memset(sample.value, 0xa5, sizeof(sample.value));
	set_element(type, sample.value, op == SKIFF_ATOMIC_PROD);
	set_element(type, sample.operand, op == SKIFF_ATOMIC_PROD);
	set_element(type, sample.compare, 0);
	for (int i = 0; special_element(part, i, sample.value + last); i++) {
		for (int j = 0; special_element(part, j, sample.compare + last); j++) {
			special_element(part, op < SKIFF_ATOMIC_CSWAP ? j : j ^ 3,
					sample.operand + last);
			if (!agrees(op, type, &sample))
				return false;
		}
	}
	return true;
}

static bool agrees_on_random_values(enum skiff_atomic_op op, enum skiff_atomic_type type)
{
	bool rounded = type >= SKIFF_TYPE_FLOAT &&
		       (op == SKIFF_ATOMIC_SUM || op == SKIFF_ATOMIC_PROD);
	struct sample sample;

	memset(&sample, 0xa5, sizeof(sample));
	for (unsigned long left = rounds * (rounded ? ROUNDING_FACTOR : 1); left; left--) {
		random_element(type, &seed, sample.value, NULL);
		random_element(type, &seed, sample.operand, sample.value);
		if (op >= SKIFF_ATOMIC_CSWAP)
			random_element(type, &seed, sample.compare, sample.value);
		if (!agrees(op, type, &sample))
			return false;
	}
	return true;
}

static bool agrees_on(enum skiff_atomic_op op, enum skiff_atomic_type type)
{
	size_t size = reference_exists(op, type) ? element_size(type) : 0;

	if (skiff_atomic_size(op, type) != size) {
		printf("# %s should have the size %zu\n", atomic_op_names[op], size);
		return false;
	}
	return !size || (agrees_on_special_values(op, type) && agrees_on_random_values(op, type));
}

int main(int argc, char **argv)
{
	bool failed = false;

	if (argc > 1)
		rounds = strtoul(argv[1], NULL, 0);
	if (argc > 2)
		seed = strtoull(argv[2], NULL, 0);
	for (int type = 0; type < ATOMIC_TYPES; type++) {
		bool good = true;

		for (int op = 0; op < ATOMIC_OPS; op++)
			good &= agrees_on(op, type);
		printf("%s - atomic: every operation on %s is as in C\n", good ? "ok" : "not ok",
		       atomic_type_names[type]);
		failed |= !good;
	}
	return failed;
}
