# SPDX-License-Identifier: GPL-2.0 OR BSD-2-Clause
# kernel/crc, built natively. The kernel headers that it names are empty files here, and
# tests/crc/kernel.h stands in for them all.

CRC_BUILD := $(BUILD)/obj/crc
CRC_HEADERS := $(addprefix $(CRC_BUILD)/include/, asm/cpufeature.h asm/fpu/api.h \
	$(patsubst %,linux/%.h,cache cfi_types crc32 instrumented linkage moduleparam printk \
		static_call string))
CRC_SOURCES := kernel/crc/crc.c tests/crc/kernel.c
ifneq ($(filter x86_64-%,$(shell $(CC) -dumpmachine)),)
CRC_SOURCES += $(wildcard kernel/crc/x86*.[cS])
endif
CRC_OBJECTS := $(CRC_SOURCES:%=$(CRC_BUILD)/%.o)
CRC_CPPFLAGS := -I$(CRC_BUILD)/include -Ikernel -include tests/crc/kernel.h

$(CRC_HEADERS):
	@mkdir -p $(@D)
	@touch $@

$(CRC_BUILD)/%.c.o: %.c | $(CRC_HEADERS)
	@mkdir -p $(@D)
	$(CC) $(CRC_CPPFLAGS) $(CPPFLAGS) $(CFLAGS) -c -o $@ $<

$(CRC_BUILD)/%.S.o: %.S | $(CRC_HEADERS)
	@mkdir -p $(@D)
	$(CC) $(CRC_CPPFLAGS) -include tests/crc/linkage.inc $(CPPFLAGS) -c -o $@ $<

$(BUILD)/tests/crc-test: $(patsubst %,$(CRC_BUILD)/tests/crc/%.c.o,check crc_test crc32c_test) \
		$(CRC_OBJECTS)
	@mkdir -p $(@D)
	$(CC) $(CFLAGS) $(LDFLAGS) -o $@ $^ -pthread

$(BUILD)/tests/crc-bench: $(CRC_BUILD)/tests/bench/crc_bench.c.o $(CRC_OBJECTS)
	@mkdir -p $(@D)
	$(CC) $(CFLAGS) $(LDFLAGS) -o $@ $^ -lisal -ldeflate

TEST_TARGETS += $(BUILD)/tests/crc-test
BENCH_TARGETS += $(BUILD)/tests/crc-bench

-include $(wildcard $(CRC_BUILD)/*/*/*.d)
