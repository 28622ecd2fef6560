/* SPDX-License-Identifier: GPL-2.0 OR BSD-2-Clause */
/*
 * The kernel's interfaces, for a program with one thread. Every file of the native build includes
 * this first. What is not a macro or inline is in kernel.c or clock.c.
 */
#ifndef SIM_KERNEL_H
#define SIM_KERNEL_H

#include <assert.h>
#include <endian.h>
#include <errno.h>
#include <limits.h>
#include <linux/types.h>
#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>
#include <string.h>

typedef __u8 u8;
typedef __u16 u16;
typedef __u32 u32;
typedef __u64 u64;
typedef __s32 s32;
typedef __s64 s64;

#include "lib/limits.h"

/* A test chooses the budget of a run, so that small messages can exhaust it. */
enum {
	FULL_BUDGET = SKIFF_RUN_BUDGET
};

extern int run_budget;
#undef SKIFF_RUN_BUDGET
#define SKIFF_RUN_BUDGET run_budget

#define IS_ENABLED(CONFIG_OPTION) (CONFIG_OPTION)
#define CONFIG_SKIFF_COUNTER 1
#define CONFIG_SKIFF_FAULT 0
#define CONFIG_SKIFF_ODP 1
#define CONFIG_SKIFF_TAG 1
#define CONFIG_SKIFF_XRC 1

#define U8_MAX UINT8_MAX
#define U16_MAX UINT16_MAX
#define U64_MAX UINT64_MAX
#define BITS_PER_LONG 64
#define S16_MAX INT16_MAX
#define TASK_COMM_LEN 16
#define uid_eq(a, b) (!memcmp(&(a), &(b), sizeof(kuid_t)))
#define SZ_32K 32768
#define NSEC_PER_USEC 1000L
#define NSEC_PER_MSEC 1000000L
#define NSEC_PER_SEC 1000000000L

#define __force
#define __percpu
#define __read_mostly
#define __ro_after_init
#define ____cacheline_aligned
#define __acquires(...)
#define __releases(...)
#define __acquire(...)
#define __release(...)
#define noinline
#define __stringify(word) #word
#define OPTIMIZER_HIDE_VAR(variable) ((void)(variable))
#define likely(condition) (condition)
#define unlikely(condition) (condition)

#define ARRAY_SIZE(array) (sizeof(array) / sizeof(*(array)))
#define container_of(pointer, type, member) ((type *)((char *)(pointer)-offsetof(type, member)))
#define min(a, b) ((a) < (b) ? (a) : (b))
#define max(a, b) ((a) > (b) ? (a) : (b))
#define min3(a, b, c) min(min(a, b), c)
#define clamp(value, low, high) min(max(value, low), high)
#define clamp_t(type, value, low, high) clamp((type)(value), (type)(low), (type)(high))
#define min_not_zero(a, b) (!(a) ? (b) : !(b) ? (a) : min(a, b))
#define div_u64(a, b) ((u64)(a) / (u32)(b))
#define div64_u64(a, b) ((u64)(a) / (b))
#define ilog2(word) (31 - __builtin_clz(word))
#define fls64(word) ((word) ? 64 - __builtin_clzll(word) : 0)
#define min_t(type, a, b) min((type)(a), (type)(b))
#define max_t(type, a, b) max((type)(a), (type)(b))
#define swap(a, b)                   \
	do {                         \
		typeof(a) first = a; \
		a = b;               \
		b = first;           \
	} while (0)
#define DIV_ROUND_UP(a, b) (((a) + (b)-1) / (b))
#define DIV_ROUND_CLOSEST(a, b) (((a) + (b) / 2) / (b))
#define ALIGN(value, unit) (DIV_ROUND_UP(value, unit) * (unit))
#define round_down(value, unit) ((value) / (unit) * (unit))
#define roundup_pow_of_two(value) ((value) > 1 ? 2U << ilog2((value)-1) : 1)
#define struct_size(object, member, count) (sizeof(*(object)) + (count) * sizeof(*(object)->member))
#define check_add_overflow __builtin_add_overflow

#define BIT(bit) (1UL << (bit))
#define BIT_ULL BIT
#define __ffs __builtin_ctzl
#define hweight_long __builtin_popcountl
#define set_bit(bit, word) (*(word) |= BIT(bit))
#define test_and_clear_bit(bit, word) (atomic_fetch_andnot(BIT(bit), word) & BIT(bit))
#define for_each_set_bit(bit, word, count) \
	for ((bit) = next_bit(*(word), 0); (bit) < (count); (bit) = next_bit(*(word), (bit) + 1))
#define next_bit(word, from) \
	((from) < 64 && (word) >> (from) ? (from) + __ffs((word) >> (from)) : 64)

#define DECLARE_BITMAP(name, bits) unsigned long name[DIV_ROUND_UP(bits, BITS_PER_LONG)]
#define bitmap_zero(map, bits) memset(map, 0, DIV_ROUND_UP(bits, BITS_PER_LONG) * sizeof(long))
void bitmap_set(unsigned long *map, u32 start, u32 count);
bool bitmap_full(const unsigned long *map, u32 count);

#define ERR_PTR(err) ((void *)(long)(err))
#define IS_ERR(pointer) ((unsigned long)(pointer) > -4096UL)
#define IS_ERR_OR_NULL(pointer) (!(pointer) || IS_ERR(pointer))
#define array_index_nospec(index, size) ((index) < (size) ? (index) : 0)
#define PTR_ERR_OR_ZERO(pointer) (IS_ERR(pointer) ? (long)(pointer) : 0)

#define hash_64(word, bits) ((word)*0x9e3779b97f4a7c15ULL >> (64 - (bits)))
#define jhash_1word(a, seed) hash_64((u32)(a) + (seed), 32)
#define jhash_3words(a, b, c, seed) jhash_1word((a) ^ (b) ^ (c), seed)
u64 random_word(void);
#define get_random_u64 random_word
#define get_random_u32() ((u32)random_word())
#define string_lower(...) ((void)0)
#define memset_startat(object, value, member)                               \
	memset((u8 *)(object) + offsetof(typeof(*(object)), member), value, \
	       sizeof(*(object)) - offsetof(typeof(*(object)), member))

#define barrier() __atomic_signal_fence(__ATOMIC_SEQ_CST)
#define smp_mb barrier
#define smp_wmb order_stores
#define smp_mb__after_atomic barrier
#define READ_ONCE(place) (place)
#define WRITE_ONCE(place, value) ((place) = (value))
/* One thread has nothing to pair with. */
#define smp_store_release(pointer, value) (*(pointer) = (value))
/* Nor here. */
#define smp_load_acquire(pointer) (*(pointer))
/* Nor here. */
#define smp_store_mb WRITE_ONCE
#define xchg(pointer, value) __atomic_exchange_n(pointer, value, __ATOMIC_RELAXED)
#define cmpxchg __sync_val_compare_and_swap

#define atomic_t int
#define atomic64_t u64
#define atomic_read(counter) (*(counter))
#define atomic_add(amount, counter) (*(counter) += (amount))
#define atomic_add_return atomic_add
#define atomic_sub(amount, counter) (*(counter) -= (amount))
#define atomic_fetch_or(bits, word) __sync_fetch_and_or(word, bits)
#define atomic_fetch_andnot(bits, word) __sync_fetch_and_and(word, ~(bits))
#define atomic_try_cmpxchg(word, old, new) (cmpxchg(word, *(old), new) == *(old))
#define atomic64_read atomic_read
#define atomic64_read_acquire atomic_read
#define atomic64_xchg xchg
#define atomic_inc(counter) (++*(counter))
#define atomic_dec(counter) (--*(counter))
#define atomic_dec_return_release atomic_dec
#define atomic_inc_unless_negative(counter) (*(counter) >= 0 && atomic_inc(counter))
#define atomic_cmpxchg cmpxchg
#define atomic64_cmpxchg cmpxchg
#define atomic64_fetch_add(amount, word) __sync_fetch_and_add(word, amount)
#define atomic_fetch_add atomic64_fetch_add
#define atomic64_set_release(word, value) (*(word) = (value))

/* Nobody else could end a wait, so having to wait is a deadlock. */
#define atomic_cond_read_acquire(counter, condition) \
	do {                                         \
		int VAL = *(counter);                \
		assert(condition);                   \
	} while (0)

#define cpu_relax() assert(false)

/* Odd while it is held. */
#define seqlock_t unsigned int
#define seqlock_init(lock) (*(lock) = 0)
#define write_seqlock(lock) assert(++*(lock) % 2)
#define write_sequnlock(lock) assert(++*(lock) % 2 == 0)
#define read_seqbegin(lock) (assert(*(lock) % 2 == 0), *(lock))
#define read_seqretry(lock, sequence) (*(lock) != (sequence))

struct mutex {
	bool held;
	void (*check)(struct mutex *lock); /* a test's: what must be true whenever it is dropped */
};

static inline void mutex_unlock(struct mutex *lock)
{
	assert(lock->held);
	if (lock->check)
		lock->check(lock);
	lock->held = false;
}

#define DEFINE_MUTEX(name) struct mutex name
#define mutex_init(lock) (*(lock) = (struct mutex){})
#define mutex_lock(lock) (assert(!(lock)->held), (lock)->held = true)
#define spinlock_t struct mutex
#define spin_lock_init mutex_init
#define spin_lock mutex_lock
#define spin_unlock mutex_unlock
#define spin_lock_bh mutex_lock
#define spin_unlock_bh mutex_unlock
#define lockdep_assert assert
#define lockdep_assert_held(lock) assert((lock)->held)

#define local_bh_disable barrier
#define local_bh_enable barrier
#define rcu_read_lock barrier
#define rcu_read_unlock barrier
#define might_sleep barrier
#define cond_resched barrier
#define irqs_disabled() false
#define in_hardirq() false

/* There is one CPU. native.mk gives its variables a section, which is cleared for each seed. */
#define DECLARE_PER_CPU(type, name) extern DEFINE_PER_CPU(type, name)
extern char __start_per_cpu[], __stop_per_cpu[];
#define alloc_percpu(type) kzalloc(sizeof(type), GFP_KERNEL)
#define free_percpu kfree
#define this_cpu_ptr(pointer) (pointer)
#define raw_cpu_ptr this_cpu_ptr
#define per_cpu_ptr(pointer, cpu) (&(pointer)[cpu])
#define this_cpu_read(place) (place)
#define this_cpu_add(place, amount) ((place) += (amount))
#define __this_cpu_inc(place) ((place)++)
#define num_possible_cpus() 1
#define for_each_possible_cpu(cpu) for ((cpu) = 0; (cpu) < 1; (cpu)++)

struct static_key_false_deferred {
	bool key;
};

#define DEFINE_STATIC_KEY_DEFERRED_FALSE(name, ...) struct static_key_false_deferred name
#define static_branch_unlikely(key) (*(key))

/* Only an allocation that must not wait can fail. */
enum {
	GFP_KERNEL = 0,
	GFP_KERNEL_ACCOUNT = 0,
	GFP_ATOMIC = 0,
	__GFP_COMP = 0,
	__GFP_NOWARN = 0,
	__GFP_NOMEMALLOC = 0,
	GFP_NOWAIT = 1,
};

void *kmalloc(size_t size, int flags);
void *kzalloc(size_t size, int flags);
void kfree(const void *memory);
#define kvzalloc kzalloc
#define kvfree kfree
#define kfree_rcu(memory, ...) kfree(memory)
#define kmemdup(from, size, flags) memcpy(kmalloc(size, flags), from, size)
#define kmalloc_size_roundup(size) (size)
#define L1_CACHE_ALIGN(size) (size) /* so that ASan sees a step past the end */

struct page {
	size_t size;
	u8 bytes[];
};

#define get_order(size) (ilog2(roundup_pow_of_two(size)) - 12)
#define page_address(page) ((void *)(page)->bytes)
#define page_size(page) ((page)->size)
#define put_page kfree
struct page *alloc_pages(int flags, unsigned int order);
int page_ref_count(const struct page *page);

/* It calls @signal at once, as if the waiter were on another CPU. */
struct eventfd_ctx {
	void (*signal)(struct eventfd_ctx *eventfd);
};

#define eventfd_signal(eventfd) ((eventfd)->signal(eventfd))
#define eventfd_ctx_put(...) ((void)0)

/* Structures have these, but only code that is not built here looks inside. */
#define kuid_t u32
#define cpumask_var_t int
#define kref_get(...) ((void)0)
/* clang-format off */
struct kref {};
struct rcu_head {};
struct rb_node {};
struct rb_root_cached {};
struct mmu_interval_notifier {};
struct wait_queue_entry {};
struct vm_area_struct;
struct cpumask;
/* clang-format on */

#define pr_debug_ratelimited(...) ((void)0)
#define TP_PROTO(...) __VA_ARGS__
#define TRACE_EVENT(name, parameters, ...)              \
	static inline bool trace_##name##_enabled(void) \
	{                                               \
		return true;                            \
	}                                               \
	static inline void trace_##name(parameters)     \
	{                                               \
	}

/* memory.c keeps the record. */
void order_stores(void);
void arch_wb_cache_pmem(void *addr, size_t size);
void pmem_wmb(void);

/* The cast drops the const, and unlike arithmetic does not widen a short. */
#define get_unaligned(pointer)                                            \
	({                                                                \
		typeof((typeof(*(pointer)))0) loaded;                     \
		memcpy(&loaded, (const void *)(pointer), sizeof(loaded)); \
		loaded;                                                   \
	})

static inline u64 get_big_endian(const u8 *at, int bytes)
{
	u64 value = 0;

	memcpy(&value, at, bytes);
	return be64toh(value) >> (64 - 8 * bytes);
}

static inline void put_big_endian(u64 value, u8 *at, int bytes)
{
	value = htobe64(value << (64 - 8 * bytes));
	memcpy(at, &value, bytes);
}

#define get_unaligned_be16(at) ((u16)get_big_endian(at, 2))
#define get_unaligned_be32(at) ((u32)get_big_endian(at, 4))
#define get_unaligned_be64(at) get_big_endian(at, 8)
#define get_unaligned_le32(at) __builtin_bswap32(get_unaligned_be32(at))
#define be16_to_cpu be16toh
#define be32_to_cpu be32toh
#define be64_to_cpu be64toh
#define cpu_to_be16 htobe16
#define cpu_to_be32 htobe32
#define cpu_to_be64 htobe64
#define put_unaligned_le32(value, at) put_unaligned_be32(__builtin_bswap32(value), at)
#define put_unaligned_be16(value, at) put_big_endian(value, at, 2)
#define put_unaligned_be32(value, at) put_big_endian(value, at, 4)
#define put_unaligned_be64(value, at) put_big_endian(value, at, 8)

/* crc.c */
u32 crc32_le(u32 crc, const void *data, size_t length);
u32 crc32c(u32 crc, const void *data, size_t length);

#include <rdma/ib_verbs.h>

#include "clock.h"
#include "containers.h"
#include "net.h"

#endif
