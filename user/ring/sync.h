/* SPDX-License-Identifier: GPL-2.0 OR BSD-2-Clause */
/* Atomic accesses to words that other threads or the device share, and the queues' spinlock. */
#ifndef SKIFF_RING_SYNC_H
#define SKIFF_RING_SYNC_H

#include <stdbool.h>
#include <stdint.h>

#define CACHE_LINE 64
#define unlikely(condition) __builtin_expect(!!(condition), 0)

#define load_relaxed(word) __atomic_load_n(word, __ATOMIC_RELAXED)
#define load_acquire(word) __atomic_load_n(word, __ATOMIC_ACQUIRE)
#define load_ordered(word) __atomic_load_n(word, __ATOMIC_SEQ_CST)
#define store_relaxed(word, value) __atomic_store_n(word, value, __ATOMIC_RELAXED)
#define store_release(word, value) __atomic_store_n(word, value, __ATOMIC_RELEASE)

/*
 * In C no read-modify-write keeps a later load behind its store, unless that load is sequentially
 * consistent too. On x86 each is a full fence anyway. On arm64 without LSE it is an exclusive load
 * and a releasing store, which a plain load may overtake.
 */
#if defined(__x86_64__) || defined(__i386__)
#define fence_after_atomic() __atomic_signal_fence(__ATOMIC_SEQ_CST)
#else
#define fence_after_atomic() __atomic_thread_fence(__ATOMIC_SEQ_CST)
#endif

/* These two are full fences, as the kernel's xchg() and atomic_fetch_or() are. */
static inline uint32_t exchange_and_fence(uint32_t *word, uint32_t value)
{
	uint32_t old = __atomic_exchange_n(word, value, __ATOMIC_SEQ_CST);

	fence_after_atomic();
	return old;
}

static inline void set_bits_and_fence(uint32_t *word, uint32_t bits)
{
	__atomic_fetch_or(word, bits, __ATOMIC_SEQ_CST);
	fence_after_atomic();
}

/* A spinlock that is taken inline, because a call to pthread_spin_lock() is a fifth of a post. */
struct skiff_lock {
	uint32_t held; /* atomic */
	bool needed; /* fixed: false if the program has promised to use one thread at a time */
};

void skiff_lock_contended(struct skiff_lock *lock);

static inline void skiff_lock(struct skiff_lock *lock)
{
	if (lock->needed && unlikely(__atomic_exchange_n(&lock->held, 1, __ATOMIC_ACQUIRE)))
		skiff_lock_contended(lock);
}

static inline bool skiff_try_lock(struct skiff_lock *lock)
{
	return !lock->needed || !__atomic_exchange_n(&lock->held, 1, __ATOMIC_ACQUIRE);
}

static inline void skiff_unlock(struct skiff_lock *lock)
{
	store_release(&lock->held, 0);
}

#endif
