/* SPDX-License-Identifier: GPL-2.0 OR BSD-2-Clause */
/* What kernel/crc needs of the kernel, for a native build. build.mk includes it in every file. */
#ifndef SKIFF_TEST_CRC_KERNEL_H
#define SKIFF_TEST_CRC_KERNEL_H

#ifdef __x86_64__
#define CONFIG_X86_64 1
#endif

#ifdef __ASSEMBLER__
#define __ASSEMBLY__
#else
#include <errno.h>
#include <stdbool.h>
#include <stdint.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

typedef uint8_t u8;
typedef uint32_t u32;
typedef uint64_t u64;

#define ARRAY_SIZE(array) (sizeof(array) / sizeof((array)[0]))
#define U64_MAX UINT64_MAX
#define __read_mostly
#define __ro_after_init
#define noinline __attribute_noinline__
#define strscpy(to, from, size) snprintf(to, size, "%s", from)
#define pr_info(...) snprintf(fake.log, sizeof(fake.log), __VA_ARGS__)
#define pr_err pr_info
#define instrument_read(...) ((void)0)
#define instrument_write(...) ((void)0)
#define DEFINE_STATIC_CALL(name, function) \
	static struct {                    \
		typeof(function) *target;  \
	} name = { function }
#define static_call(name) ((name).target)
#define static_call_update(name, function) (static_call(name) = (function))
#define module_param_string(name, buffer, ...) char *const name##_parameter = buffer
#define MODULE_PARM_DESC(name, ...) extern char *const name##_parameter

#define X86_FEATURE_PCLMULQDQ "pclmul"
#define X86_FEATURE_SSSE3 "ssse3"
#define X86_FEATURE_XMM4_1 "sse4.1"
#define X86_FEATURE_XMM4_2 "sse4.2"
#define X86_FEATURE_AVX "avx"
#define X86_FEATURE_AVX2 "avx2"
#define X86_FEATURE_VPCLMULQDQ "vpclmulqdq"
#define boot_cpu_has(feature) (__builtin_cpu_supports(feature) && !fake_hides(feature))
#define cpu_feature_enabled boot_cpu_has
/* The compiler reports AVX only if the system saves its state. */
#define cpu_has_xfeatures(...) (!fake_hides("xstate"))

struct fake_kernel {
	const char *hidden_feature;
	bool fpu_forbidden;
	bool fpu_held;
	unsigned long fpu_sections;
	unsigned long plain_bytes; /* what crc32_le() and crc32c() were given */
	char log[128]; /* the last message */
};

extern struct fake_kernel fake;
extern char *const crc_parameter;

static inline u64 min(u64 a, u64 b)
{
	return a < b ? a : b;
}

bool fake_hides(const char *feature);
bool irq_fpu_usable(void);
void kernel_fpu_begin(void);
void kernel_fpu_end(void);
u32 crc32_le(u32 crc, const void *data, size_t length);
u32 crc32c(u32 crc, const void *data, size_t length);
#endif

#endif
