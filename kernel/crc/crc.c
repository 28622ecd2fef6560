// SPDX-License-Identifier: GPL-2.0 OR BSD-2-Clause
/* Chooses a vector routine by the CPU's features, and sends each input to that or to crc32_le(). */
#include <linux/cache.h>
#include <linux/crc32.h>
#include <linux/instrumented.h>
#include <linux/moduleparam.h>
#include <linux/printk.h>
#include <linux/static_call.h>
#include <linux/string.h>

#include "crc/crc.h"
#include "crc/routine.h"

static u32 plain_update(u32 crc, const void *data, size_t length)
{
	return crc32_le(crc, data, length);
}

static noinline u32 plain_copy(u32 crc, void *to, const void *from, size_t length)
{
	memcpy(to, from, length);
	return crc32_le(crc, to, length);
}

/* Written only while the module loads. */
DEFINE_STATIC_CALL(skiff_crc_vector_update, plain_update);
DEFINE_STATIC_CALL(skiff_crc_vector_copy, plain_copy);
static bool have_vectors __read_mostly;

void skiff_crc_use(const struct skiff_crc_routine *routine)
{
	have_vectors = routine;
	if (!routine)
		return;
	static_call_update(skiff_crc_vector_update, routine->update);
	static_call_update(skiff_crc_vector_copy, routine->copy);
}

static char routine_name[16] = "auto";
module_param_string(crc, routine_name, sizeof(routine_name), 0444);
MODULE_PARM_DESC(crc, "CRC routine: auto (the widest), kernel, pclmul, pclmul-avx or vpclmul-256");

int skiff_crc_init(void)
{
	bool automatic = !strcasecmp(routine_name, "auto");
	const struct skiff_crc_routine *chosen = NULL;

	for (int i = 0; i < SKIFF_CRC_ROUTINES; i++)
		if (automatic ? skiff_crc_routines[i].usable() :
				!strcasecmp(routine_name, skiff_crc_routines[i].name))
			chosen = &skiff_crc_routines[i];
	if (chosen && !chosen->usable()) {
		pr_err("crc=%s: this CPU cannot run that routine\n", routine_name);
		return -EOPNOTSUPP;
	}
	if (!chosen && !automatic && strcasecmp(routine_name, "kernel")) {
		pr_err("crc=%s: no such routine\n", routine_name);
		return -EINVAL;
	}
	skiff_crc_use(chosen);
	strscpy(routine_name, chosen ? chosen->name : "kernel", sizeof(routine_name));
	pr_info("CRC routine: %s\n", routine_name);
	return 0;
}

/* The sanitizers cannot see into assembly, so these two tell them what it touches. */
static u32 vector_update(u32 crc, const void *data, size_t length)
{
	instrument_read(data, length);
	return static_call(skiff_crc_vector_update)(crc, data, length);
}

static u32 vector_copy(u32 crc, void *to, const void *from, size_t length)
{
	instrument_read(from, length);
	instrument_write(to, length);
	return static_call(skiff_crc_vector_copy)(crc, to, from, length);
}

static bool claim_fpu(struct skiff_crc *s)
{
	s->holds_fpu = have_vectors && skiff_fpu_try_begin();
	return s->holds_fpu;
}

/* Claiming is out of line, so that every other call is a few tests and a jump, with no frame. */
static noinline u32 claim_and_update(struct skiff_crc *s, u32 crc, const void *data, size_t length)
{
	return claim_fpu(s) ? vector_update(crc, data, length) : plain_update(crc, data, length);
}

static noinline u32 claim_and_copy(struct skiff_crc *s, u32 crc, void *to, const void *from,
				   size_t length)
{
	if (claim_fpu(s))
		return vector_copy(crc, to, from, length);
	return plain_copy(crc, to, from, length);
}

u32 skiff_crc_update(struct skiff_crc *s, u32 crc, const void *data, size_t length)
{
	if (length >= SKIFF_CRC_VECTOR_MIN && s->holds_fpu)
		return vector_update(crc, data, length);
	if (length >= SKIFF_CRC_CLAIM_MIN)
		return claim_and_update(s, crc, data, length);
	return plain_update(crc, data, length);
}

u32 skiff_crc_copy(struct skiff_crc *s, u32 crc, void *to, const void *from, size_t length)
{
	if (length >= SKIFF_CRC_VECTOR_MIN && s->holds_fpu)
		return vector_copy(crc, to, from, length);
	if (length >= SKIFF_CRC_CLAIM_MIN)
		return claim_and_copy(s, crc, to, from, length);
	return plain_copy(crc, to, from, length);
}
