/* SPDX-License-Identifier: GPL-2.0 OR BSD-2-Clause */
/*
 * How a program in the guest tells the profiler what to count. A mark is a no-op with an unusual
 * displacement, which the plugin recognises, so a program runs the same without the profiler.
 */
#ifndef BENCH_PROFILER_MARKS_H
#define BENCH_PROFILER_MARKS_H

/* The displacement of a mark's "nopl" is this plus an enum mark. */
#define MARK_BASE 0x736b6600

enum mark {
	MARK_ATTACH, /* has QEMU instrument all code, which is too slow for a whole boot */
	MARK_DETACH,
	MARK_FORGET, /* drops the counts so far, and closes every window */
	MARK_OPEN, /* instructions count while any window is open */
	MARK_CLOSE,
	MARK_ROW, /* writes the counts out, and then forgets them */
	MARKS
};

/* @which is a constant. */
#ifdef __x86_64__
#define mark(which) ({ asm volatile("nopl %c0(%%rax)" : : "i"(MARK_BASE + (which)) : "memory"); })
#else
#define mark(which) ((void)(which))
#endif

void profile_row(const char *label, unsigned long operations);

#endif
