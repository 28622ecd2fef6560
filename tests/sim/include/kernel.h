/* SPDX-License-Identifier: GPL-2.0 OR BSD-2-Clause */
/* What the transport and the keys need of the kernel, for a program with one thread. */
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

#define U8_MAX UINT8_MAX
#define S16_MAX INT16_MAX
#define NSEC_PER_USEC 1000L
#define NSEC_PER_MSEC 1000000L
#define NSEC_PER_SEC 1000000000L

#define __percpu
#define __read_mostly
#define noinline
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
#define this_cpu_add(place, amount) ((place) += (amount))
#define xchg(pointer, value) __atomic_exchange_n(pointer, value, __ATOMIC_RELAXED)
#define cmpxchg __sync_val_compare_and_swap

#define atomic_t int
#define atomic64_t u64
#define atomic_inc(counter) (++*(counter))
#define atomic_dec(counter) (--*(counter))
#define atomic_dec_return_release atomic_dec
#define atomic_inc_unless_negative(counter) (*(counter) >= 0 && atomic_inc(counter))
#define atomic_cmpxchg cmpxchg
#define atomic64_cmpxchg cmpxchg
#define atomic64_fetch_add(amount, word) __sync_fetch_and_add(word, amount)
#define atomic_fetch_add atomic64_fetch_add
#define atomic64_add_return(amount, word) (*(word) += (amount))
#define atomic64_set_release(word, value) (*(word) = (value))

/* Nobody else could end a wait, so having to wait is a deadlock. */
#define atomic_cond_read_acquire(counter, condition) \
	do {                                         \
		int VAL = *(counter);                \
		assert(condition);                   \
	} while (0)

/* Odd while it is held. */
#define seqlock_t unsigned int
#define seqlock_init(lock) (*(lock) = 0)
#define write_seqlock(lock) assert(++*(lock) % 2)
#define write_sequnlock(lock) assert(++*(lock) % 2 == 0)
#define read_seqbegin(lock) (assert(*(lock) % 2 == 0), *(lock))
#define read_seqretry(lock, sequence) (*(lock) != (sequence))

#define spinlock_t seqlock_t
#define spin_lock_init seqlock_init
#define spin_lock write_seqlock
#define spin_unlock write_sequnlock

#define pr_debug_ratelimited(...) ((void)0)
#define TP_PROTO(...) __VA_ARGS__
#define TRACE_EVENT(name, parameters, ...)          \
	static inline void trace_##name(parameters) \
	{                                           \
	}

struct list_head {
	struct list_head *next, *prev;
};

#define list_empty(head) ((head)->next == (head))
#define list_first_entry(head, type, member) container_of((head)->next, type, member)

static inline void INIT_LIST_HEAD(struct list_head *head)
{
	head->next = head;
	head->prev = head;
}

static inline void list_add_tail(struct list_head *node, struct list_head *head)
{
	*node = (struct list_head){ head, head->prev };
	head->prev->next = node;
	head->prev = node;
}

static inline void list_del_init(struct list_head *node)
{
	node->prev->next = node->next;
	node->next->prev = node->prev;
	INIT_LIST_HEAD(node);
}

/* memory.c keeps the record. */
void order_stores(void);
void arch_wb_cache_pmem(void *addr, size_t size);
void pmem_wmb(void);

/* A table has these, but only code that is not built here uses them. */
struct mutex {
};
struct ida {
};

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
#define put_unaligned_be16(value, at) put_big_endian(value, at, 2)
#define put_unaligned_be32(value, at) put_big_endian(value, at, 4)
#define put_unaligned_be64(value, at) put_big_endian(value, at, 8)

static inline u32 crc32_le(u32 crc, const u8 *data, size_t length)
{
	while (length--) {
		crc ^= *data++;
		for (int bit = 0; bit < 8; bit++)
			crc = crc >> 1 ^ (crc & 1 ? 0xedb88320 : 0);
	}
	return crc;
}

#endif
