# SPDX-License-Identifier: GPL-2.0 OR BSD-2-Clause
# Two libFuzzer programs on the simulator's host. tests/fuzz/include stands in for more of the
# kernel than the simulator does.

FUZZ_CC ?= clang
FUZZ_BUILD := $(BUILD)/obj/fuzz
FUZZ_SHARED := $(wildcard kernel/atomic/*.c kernel/transport/*.c) kernel/engine/ring.c \
	$(addprefix kernel/mem/, access.c cursor.c region.c) \
	$(addprefix tests/sim/, extras.c host.c link.c memory.c paging.c random.c world.c) \
	$(addprefix tests/fuzz/, driver.c queues.c stage.c)
FUZZ_PACKETS := kernel/net/receive.c $(addprefix tests/fuzz/, arrive.c expect.c packets.c)
FUZZ_HEADERS := $(addprefix $(FUZZ_BUILD)/include/, $(filter-out linux/types.h, \
	$(sort $(shell sed -En 's,^.include <((linux|asm|net|trace)/.*)>,\1,p' $(FUZZ_SHARED) \
		$(FUZZ_PACKETS) kernel/transport/*.h kernel/mem/*.h))))
FUZZ_CPPFLAGS = -I$(FUZZ_BUILD)/include -Itests/fuzz/include -Itests/sim $(SIM_CPPFLAGS)
FUZZ_CFLAGS = $(SIM_CFLAGS) -Wno-gnu-variable-sized-type-not-at-end -Wno-c2x-extensions

$(FUZZ_HEADERS):
	@mkdir -p $(@D)
	@touch $@

$(FUZZ_BUILD)/include/fetch.inc: kernel/engine/engine.h kernel/engine/run.c
	@mkdir -p $(@D)
	sed -n '/^#define SKIFF_FETCH_BATCH/p; /^static bool fetch(/,/^}/p' $^ >$@

$(FUZZ_BUILD)/tests/fuzz/queues.o: $(FUZZ_BUILD)/include/fetch.inc
$(FUZZ_BUILD)/kernel/engine/ring.o: FUZZ_CPPFLAGS += -include rings.h
# Only the product, and the one file that has some of it, steer the search.
$(FUZZ_BUILD)/kernel/%.o $(FUZZ_BUILD)/tests/fuzz/queues.o: FUZZ_CFLAGS += \
	-fsanitize=fuzzer-no-link -fno-sanitize-coverage=stack-depth

$(FUZZ_BUILD)/%.o: %.c | $(FUZZ_HEADERS)
	@mkdir -p $(@D)
	$(FUZZ_CC) $(FUZZ_CPPFLAGS) $(CPPFLAGS) $(CFLAGS) $(FUZZ_CFLAGS) -c -o $@ $<

$(BUILD)/tests/fuzz-packets: $(FUZZ_PACKETS:%.c=$(FUZZ_BUILD)/%.o)
$(BUILD)/tests/fuzz-rings: $(FUZZ_BUILD)/tests/fuzz/rings.o
# Where addresses are very random, a position-independent program can land in ASan's own range.
$(BUILD)/tests/fuzz-packets $(BUILD)/tests/fuzz-rings: $(FUZZ_SHARED:%.c=$(FUZZ_BUILD)/%.o)
	@mkdir -p $(@D)
	$(FUZZ_CC) $(CFLAGS) $(FUZZ_CFLAGS) -fsanitize=fuzzer -no-pie $(LDFLAGS) -o $@ $^

$(BUILD)/tests/fuzz-seeds: tests/fuzz/seeds.c kernel/transport/packet.c \
		$(wildcard tests/fuzz/input.h tests/sim/sim.h kernel/transport/*.h) | $(FUZZ_HEADERS)
	@mkdir -p $(@D)
	$(CC) $(FUZZ_CPPFLAGS) $(filter-out -MMD,$(CPPFLAGS)) $(CFLAGS) \
		$(filter-out $(SIM_INSTRUMENTS),$(SIM_CFLAGS)) $(LDFLAGS) -o $@ $(filter %.c,$^)

FUZZ_TARGETS := $(addprefix $(BUILD)/tests/fuzz-, packets rings seeds)
TEST_TARGETS += $(FUZZ_TARGETS)

.PHONY: fuzz
fuzz:
	@scripts/install-packages build test
	@$(MAKE) $(JOBS) -s $(FUZZ_TARGETS)
	@tests/fuzz/run
