// SPDX-License-Identifier: GPL-2.0 OR BSD-2-Clause
/*
 * A QEMU plugin that counts how often each instruction of the guest runs, and the bytes that it
 * moves. For each row it appends lines of "ADDRESS CODE RUNS LOADED STORED" and then an empty line
 * to the file that its argument out=FILE names. The address and the code are in hexadecimal.
 */
#include <err.h>
#include <pthread.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "marks.h"
#include "qemu.h"

#define MAX_CODE_BYTES 15
#define BUCKETS (1 << 20)

/* An instruction of the guest. Its counts change atomically, and the rest is fixed. */
struct site {
	struct site *next;
	uint64_t address;
	uint64_t runs;
	uint64_t bytes[2]; /* loaded, and stored */
	uint8_t size;
	uint8_t code[MAX_CODE_BYTES];
};

int qemu_plugin_version = QEMU_INTERFACE;

/* Each of the guest's CPUs has a thread. The lock guards the buckets and the file. */
static pthread_mutex_t lock = PTHREAD_MUTEX_INITIALIZER;
static struct site *buckets[BUCKETS];
static FILE *out;
static _Atomic int open_windows;
static _Atomic bool attached;
static uint64_t plugin_id;

/* QEMU translates an instruction many times, and processes have other code at the same address. */
static struct site *site_of(const struct insn *insn)
{
	uint64_t address = qemu_plugin_insn_vaddr(insn);
	size_t size = qemu_plugin_insn_size(insn);
	struct site **bucket = &buckets[address % BUCKETS], *site;

	if (size > MAX_CODE_BYTES)
		size = MAX_CODE_BYTES;
	pthread_mutex_lock(&lock);
	for (site = *bucket; site; site = site->next)
		if (site->address == address && site->size == size &&
		    !memcmp(site->code, qemu_plugin_insn_data(insn), size))
			break;
	if (!site) {
		site = malloc(sizeof(*site));
		if (!site)
			err(1, "cannot profile");
		*site = (struct site){ .next = *bucket, .address = address, .size = size };
		memcpy(site->code, qemu_plugin_insn_data(insn), size);
		*bucket = site;
	}
	pthread_mutex_unlock(&lock);
	return site;
}

static void count_run(unsigned int, void *data)
{
	struct site *site = data;

	if (open_windows > 0)
		__atomic_fetch_add(&site->runs, 1, __ATOMIC_RELAXED);
}

static void count_access(unsigned int, uint32_t access, uint64_t, void *data)
{
	struct site *site = data;

	if (open_windows > 0)
		__atomic_fetch_add(&site->bytes[qemu_plugin_mem_is_store(access)],
				   1U << qemu_plugin_mem_size_shift(access), __ATOMIC_RELAXED);
}

static void print_site(const struct site *site)
{
	fprintf(out, "%lx ", site->address);
	for (unsigned int i = 0; i < site->size; i++)
		fprintf(out, "%02x", site->code[i]);
	fprintf(out, " %lu %lu %lu\n", site->runs, site->bytes[0], site->bytes[1]);
}

static void empty_counts(bool print)
{
	open_windows = 0;
	pthread_mutex_lock(&lock);
	for (struct site **bucket = buckets; bucket < buckets + BUCKETS; bucket++) {
		for (struct site *site = *bucket; site; site = site->next) {
			if (print && site->runs)
				print_site(site);
			site->runs = 0;
			memset(site->bytes, 0, sizeof(site->bytes));
		}
	}
	if (print && (fputc('\n', out) == EOF || fflush(out)))
		err(1, "cannot write the profile");
	pthread_mutex_unlock(&lock);
}

static void watch_translations(uint64_t id);

static void obey(unsigned int, void *data)
{
	enum mark which = (uintptr_t)data;

	if (which == MARK_OPEN) {
		open_windows++;
	} else if (which == MARK_CLOSE) {
		open_windows--;
	} else if (which == MARK_FORGET || which == MARK_ROW) {
		empty_counts(which == MARK_ROW);
	} else {
		/* This drops every translation and callback, so all code is translated again. */
		attached = which == MARK_ATTACH;
		qemu_plugin_reset(plugin_id, watch_translations);
	}
}

/* Returns MARKS or more if the instruction is not a mark. */
static uint32_t mark_of(const struct insn *insn)
{
	static const uint8_t nopl[] = { 0x0f, 0x1f, 0x80 };
	const uint8_t *code = qemu_plugin_insn_data(insn);
	uint32_t displacement;

	if (qemu_plugin_insn_size(insn) != sizeof(nopl) + sizeof(displacement) ||
	    memcmp(code, nopl, sizeof(nopl)))
		return MARKS;
	memcpy(&displacement, code + sizeof(nopl), sizeof(displacement));
	return le32toh(displacement) - MARK_BASE;
}

static void instrument(uint64_t, struct block *block)
{
	for (size_t i = 0; i < qemu_plugin_tb_n_insns(block); i++) {
		struct insn *insn = qemu_plugin_tb_get_insn(block, i);
		uintptr_t which = mark_of(insn);

		if (which < MARKS) {
			qemu_plugin_register_vcpu_insn_exec_cb(insn, obey, QEMU_NO_REGISTERS,
							       (void *)which);
		} else if (attached) {
			struct site *site = site_of(insn);

			qemu_plugin_register_vcpu_insn_exec_cb(insn, count_run, QEMU_NO_REGISTERS,
							       site);
			qemu_plugin_register_vcpu_mem_cb(insn, count_access, QEMU_NO_REGISTERS,
							 QEMU_LOADS_AND_STORES, site);
		}
	}
}

static void watch_translations(uint64_t id)
{
	qemu_plugin_register_vcpu_tb_trans_cb(id, instrument);
}

int qemu_plugin_install(uint64_t id, const void *, int argc, char **argv)
{
	if (argc != 1 || strncmp(argv[0], "out=", strlen("out="))) {
		warnx("the profiler takes one argument, out=FILE");
		return 1;
	}
	out = fopen(argv[0] + strlen("out="), "w");
	if (!out) {
		warn("cannot create %s", argv[0] + strlen("out="));
		return 1;
	}
	plugin_id = id;
	watch_translations(id);
	return 0;
}
