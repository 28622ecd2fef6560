# SPDX-License-Identifier: GPL-2.0 OR BSD-2-Clause
# The simulator.

include tests/sim/native.mk

SIM_OBJECTS := $(patsubst %.c,$(SIM_BUILD)/%.o,$(SIM_PRODUCT) $(wildcard tests/sim/*.c))

$(SIM_HEADERS):
	@mkdir -p $(@D)
	@touch $@

%/ext/atomic/apply.o %/ext/counter/attach.o %/ext/counter/counter.o: \
	SIM_CPPFLAGS += -include tests/sim/include/rival.h
%/kernel/link/receive.o: SIM_CPPFLAGS += -include tests/sim/include/skb.h

$(SIM_BUILD)/%.o: %.c | $(SIM_HEADERS)
	@mkdir -p $(@D)
	$(CC) $(SIM_CPPFLAGS) $(CPPFLAGS) $(CFLAGS) $(SIM_CFLAGS) -c -o $@ $<

$(BUILD)/tests/sim: $(SIM_OBJECTS)
	@mkdir -p $(@D)
	$(CC) $(CFLAGS) $(SIM_CFLAGS) $(SIM_LDFLAGS) $(LDFLAGS) -o $@ $^

TEST_TARGETS += $(BUILD)/tests/sim

.PHONY: soak coverage
# Guard bytes still watch the memory when the sanitizers are left out.
soak:
	@$(MAKE) $(JOBS) -s BUILD=$(BUILD)/soak SIM_INSTRUMENTS= $(BUILD)/soak/tests/sim
	@tests/sim/soak $(BUILD)/soak/tests/sim

coverage:
	@tests/sim/coverage.test
