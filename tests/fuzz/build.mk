# SPDX-License-Identifier: GPL-2.0 OR BSD-2-Clause
# Two libFuzzer programs, on the same part of the driver as the simulator and with its help.

include tests/sim/native.mk

FUZZ_CC ?= clang
FUZZ_BUILD := $(BUILD)/obj/fuzz
FUZZ_SIM := $(SIM_PRODUCT) $(addprefix tests/sim/, clock.c crc.c extras.c frame.c host.c \
	kernel.c link.c memory.c network.c paging.c random.c skb.c world.c)
FUZZ_SHARED := $(FUZZ_SIM) $(addprefix tests/fuzz/, driver.c queues.c stage.c)
FUZZ_PACKETS := $(addprefix tests/fuzz/, arrive.c expect.c packets.c)
FUZZ_CPPFLAGS = -Itests/sim $(SIM_CPPFLAGS)
FUZZ_CFLAGS = $(SIM_CFLAGS) -Wno-gnu-variable-sized-type-not-at-end -Wno-c2x-extensions

# Only the product steers the search.
$(FUZZ_BUILD)/kernel/%.o: FUZZ_CFLAGS += -fsanitize=fuzzer-no-link -fno-sanitize-coverage=stack-depth

$(FUZZ_BUILD)/%.o: %.c | $(SIM_HEADERS)
	@mkdir -p $(@D)
	$(FUZZ_CC) $(FUZZ_CPPFLAGS) $(CPPFLAGS) $(CFLAGS) $(FUZZ_CFLAGS) -c -o $@ $<

$(BUILD)/tests/fuzz-packets: $(FUZZ_PACKETS:%.c=$(FUZZ_BUILD)/%.o)
$(BUILD)/tests/fuzz-rings: $(FUZZ_BUILD)/tests/fuzz/rings.o
# Where addresses are very random, a position-independent program can land in ASan's own range.
$(BUILD)/tests/fuzz-packets $(BUILD)/tests/fuzz-rings: $(FUZZ_SHARED:%.c=$(FUZZ_BUILD)/%.o)
	@mkdir -p $(@D)
	$(FUZZ_CC) $(CFLAGS) $(FUZZ_CFLAGS) -fsanitize=fuzzer -no-pie $(SIM_LDFLAGS) $(LDFLAGS) -o $@ $^

# It needs the opcode table, whose rows lead to all the rest.
$(BUILD)/tests/fuzz-seeds: $(patsubst %.c,$(SIM_BUILD)/%.o,tests/fuzz/seeds.c $(FUZZ_SIM))
	@mkdir -p $(@D)
	$(CC) $(CFLAGS) $(SIM_CFLAGS) $(SIM_LDFLAGS) $(LDFLAGS) -o $@ $^ \
		-Wl,--defsym=model_sent=not_simulated,--defsym=model_received=not_simulated

$(SIM_BUILD)/tests/fuzz/seeds.o: SIM_CPPFLAGS += -Itests/sim

FUZZ_TARGETS := $(addprefix $(BUILD)/tests/fuzz-, packets rings seeds)
TEST_TARGETS += $(FUZZ_TARGETS)

.PHONY: fuzz
fuzz:
	@scripts/install-packages build test
	@$(MAKE) $(JOBS) -s $(FUZZ_TARGETS)
	@tests/fuzz/run
