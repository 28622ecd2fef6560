/* SPDX-License-Identifier: GPL-2.0 OR BSD-2-Clause */
/*
 * The part of version 1 of QEMU's plugin interface that the profiler uses. Debian 12's QEMU has the
 * interface, but no package has its header.
 */
#ifndef BENCH_PROFILER_QEMU_H
#define BENCH_PROFILER_QEMU_H

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

#define QEMU_INTERFACE 1
#define QEMU_NO_REGISTERS 0
#define QEMU_LOADS_AND_STORES 3

/* A translation block, and one of its instructions. Both last only as long as the translating. */
struct block;
struct insn;

extern int qemu_plugin_version;
int qemu_plugin_install(uint64_t id, const void *info, int argc, char **argv);

void qemu_plugin_reset(uint64_t id, void (*done)(uint64_t id));
void qemu_plugin_register_vcpu_tb_trans_cb(uint64_t id, void (*call)(uint64_t, struct block *));
void qemu_plugin_register_vcpu_insn_exec_cb(struct insn *insn, void (*call)(unsigned int, void *),
					    int registers, void *data);
void qemu_plugin_register_vcpu_mem_cb(struct insn *insn,
				      void (*call)(unsigned int, uint32_t, uint64_t, void *),
				      int registers, int kinds, void *data);

size_t qemu_plugin_tb_n_insns(const struct block *block);
struct insn *qemu_plugin_tb_get_insn(const struct block *block, size_t index);
const void *qemu_plugin_insn_data(const struct insn *insn);
size_t qemu_plugin_insn_size(const struct insn *insn);
uint64_t qemu_plugin_insn_vaddr(const struct insn *insn);
unsigned int qemu_plugin_mem_size_shift(uint32_t access);
bool qemu_plugin_mem_is_store(uint32_t access);

#endif
