// SPDX-License-Identifier: GPL-2.0 OR BSD-2-Clause
/* RMA, atomics and keys. */

#include <complex.h>
#include <sys/mman.h>

#include "fixture.h"

static void write_and_read(uint64_t base, uint64_t key, char *target)
{
	for (size_t length = 1; length < MIB; length *= 24) {
		char *data = pattern(length, length), *back = malloc(length);
		struct fi_cq_err_entry entry;

		POST(fi_writedata(a->ep, data, length, NULL, 77, a->peer, base + 3, key, data));
		POST(fi_read(a->ep, back, length, NULL, a->peer, base + 3, key, back));
		EXPECT(expect_completion(a->tx, data, 0).flags, FI_RMA | FI_WRITE);
		EXPECT(expect_completion(a->tx, back, 0).flags, FI_RMA | FI_READ);
		entry = expect_completion(b->rx, NULL, 0);
		EXPECT(entry.flags, FI_RMA | FI_REMOTE_WRITE | FI_REMOTE_CQ_DATA);
		EXPECT(entry.data, 77);
		expect_pattern(target + 3, length, length);
		expect_pattern(back, length, length);
	}
}

static void keys_of_the_provider(void)
{
	char *target = calloc(1, MIB);

	open_pair((struct options){ .mr_mode = FI_MR_PROV_KEY | FI_MR_VIRT_ADDR |
					       FI_MR_ALLOCATED });
	write_and_read((uintptr_t)target, fi_mr_key(expose(b, target, MIB, 0)), target);
}

static void keys_of_the_program(void)
{
	char *target = calloc(1, MIB), other = 0;
	struct fid_mr *mr, *again;

	open_pair((struct options){});
	mr = expose(b, target, MIB, 42);
	/* Each domain has its own keys. */
	expose(a, &other, 1, 42);
	write_and_read(0, 42, target);
	EXPECT(fi_mr_reg(b->domain, &other, 1, FI_REMOTE_READ, 0, 42, 0, &again, NULL), -FI_ENOKEY);
	EXPECT(fi_mr_reg(b->domain, &other, 1, FI_REMOTE_READ, 0, 1 << 24, 0, &again, NULL),
	       -FI_EKEYREJECTED);
	MUST(fi_close(&mr->fid));
	POST(fi_write(a->ep, "x", 1, NULL, a->peer, 0, 42, target));
	expect_completion(a->tx, target, FI_EACCES);
	EXPECT(target[0] | other, 0);

	expose(b, &other, 1, 42);
	POST(fi_write(a->ep, "y", 1, NULL, a->peer, 0, 42, target));
	expect_completion(a->tx, target, 0);
	EXPECT(other, 'y');
}

static void a_failed_inject_is_reported(void)
{
	char target = 0;
	struct fid_mr *mr;

	open_pair((struct options){ .counted = true });
	MUST(fi_mr_reg(b->domain, &target, 1, FI_REMOTE_READ, 0, 1, 0, &mr, NULL));
	POST(fi_inject_write(a->ep, "x", 1, a->peer, 0, 1));
	EXPECT(fi_cntr_wait(a->cntrs[WRITES], 1, PATIENCE_MS), -FI_EAVAIL);
	EXPECT(fi_cntr_readerr(a->cntrs[WRITES]), 1);
	expect_completion(a->tx, NULL, FI_EACCES);
	EXPECT(target, 0);
}

/* The device's arithmetic has tests of its own, so this is about passing each type through. */
#define SUM_AND_SWAP(type, datatype)                                                               \
	do {                                                                                       \
		type *cell = memory, operands[2] = { 5, 7 }, compared[2] = { 6, 0 }, old[2];       \
		cell[0] = 1;                                                                       \
		cell[1] = 2;                                                                       \
		POST(fi_fetch_atomic(a->ep, operands, 2, NULL, old, NULL, a->peer, 0, 1, datatype, \
				     FI_SUM, old));                                                \
		EXPECT(expect_completion(a->tx, old, 0).flags, FI_ATOMIC | FI_READ);               \
		CHECK(old[0] == 1 && old[1] == 2 && cell[0] == 6 && cell[1] == 9);                 \
		POST(fi_compare_atomic(a->ep, operands, 2, NULL, compared, NULL, old, NULL,        \
				       a->peer, 0, 1, datatype, FI_CSWAP, old));                   \
		expect_completion(a->tx, old, 0);                                                  \
		CHECK(old[0] == 6 && old[1] == 9 && cell[0] == 5 && cell[1] == 9);                 \
	} while (0)

static void atomics_of_each_type(void)
{
	void *memory = aligned_alloc(64, 64);

	open_pair((struct options){});
	expose(b, memory, 64, 1);
	SUM_AND_SWAP(int8_t, FI_INT8);
	SUM_AND_SWAP(uint16_t, FI_UINT16);
	SUM_AND_SWAP(int32_t, FI_INT32);
	SUM_AND_SWAP(uint64_t, FI_UINT64);
	SUM_AND_SWAP(float, FI_FLOAT);
	SUM_AND_SWAP(double, FI_DOUBLE);
	SUM_AND_SWAP(float complex, FI_FLOAT_COMPLEX);
	SUM_AND_SWAP(double complex, FI_DOUBLE_COMPLEX);
	SUM_AND_SWAP(long double, FI_LONG_DOUBLE);
	SUM_AND_SWAP(long double complex, FI_LONG_DOUBLE_COMPLEX);
}

static void atomics_at_their_limits(void)
{
	static uint32_t cells[128], ones[128], old[128];
	struct fi_ioc results[] = { { old + 100, 1 }, { old, 2 } };
	size_t most;

	open_pair((struct options){});
	expose(b, cells, sizeof(cells), 1);
	MUST(fi_atomicvalid(a->ep, FI_UINT32, FI_SUM, &most));
	for (size_t i = 0; i < most; i++)
		ones[i] = i + 1;
	POST(fi_atomic(a->ep, ones, most, NULL, a->peer, 0, 1, FI_UINT32, FI_SUM, ones));
	POST(fi_inject_atomic(a->ep, ones, 1, a->peer, 4, 1, FI_UINT32, FI_BOR));
	POST(fi_fetch_atomicv(a->ep, &(struct fi_ioc){ NULL, 3 }, NULL, 1, results, NULL, 2,
			      a->peer, 0, 1, FI_UINT32, FI_ATOMIC_READ, old));
	EXPECT(expect_completion(a->tx, ones, 0).flags, FI_ATOMIC | FI_WRITE);
	expect_completion(a->tx, old, 0);
	EXPECT(old[100] * 100 + old[0] * 10 + old[1], 133);
	EXPECT(cells[most - 1], most);

	EXPECT(fi_atomic(a->ep, ones, most + 1, NULL, a->peer, 0, 1, FI_UINT32, FI_SUM, NULL),
	       -FI_EMSGSIZE);
	EXPECT(fi_atomic(a->ep, ones, 1, NULL, a->peer, 2, 1, FI_UINT32, FI_SUM, NULL), -FI_EINVAL);
	EXPECT(fi_atomic(a->ep, ones, 1, NULL, a->peer, 0, 1, FI_FLOAT, FI_BOR, NULL),
	       -FI_EOPNOTSUPP);
	EXPECT(fi_atomicvalid(a->ep, FI_UINT32, FI_CSWAP, &most), -FI_EOPNOTSUPP);
	EXPECT(fi_fetch_atomicvalid(a->ep, FI_INT128, FI_SUM, &most), -FI_EOPNOTSUPP);
}

/* Each receive has the same address, and the device has seen the earlier pages that were there. */
static void a_buffer_whose_page_changes(void)
{
	char *page = NULL;

	open_pair((struct options){});
	for (int round = 0; round < 6; round++) {
		char *earlier = page ? mremap(page, 1, 1, MREMAP_MAYMOVE | MREMAP_DONTUNMAP, NULL) :
				       NULL;

		page = page  ?:
			       mmap(NULL, 1, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS,
				    -1, 0);
		CHECK(page != MAP_FAILED && earlier != MAP_FAILED);
		POST(fi_recv(b->ep, page, 8, NULL, b->peer, page));
		POST(fi_inject(a->ep, pattern(8, round), 8, a->peer));
		expect_completion(b->rx, page, 0);
		expect_pattern(page, 8, round);
		if (earlier)
			expect_pattern(earlier, 8, round - 1);
	}
	MUST(mprotect(page, 1, PROT_READ));
	POST(fi_recv(b->ep, page, 8, NULL, b->peer, page));
	POST(fi_inject(a->ep, pattern(8, 9), 8, a->peer));
	expect_completion(b->rx, page, FI_EACCES);
	expect_pattern(page, 8, 5);
}

const struct test memory_tests[] = {
	TEST(a_buffer_whose_page_changes),
	TEST(keys_of_the_provider),
	TEST(keys_of_the_program),
	TEST(a_failed_inject_is_reported),
	TEST(atomics_of_each_type),
	TEST(atomics_at_their_limits),
	{},
};
