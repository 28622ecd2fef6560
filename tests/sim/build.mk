# SPDX-License-Identifier: GPL-2.0 OR BSD-2-Clause
# The transport and the keys, built natively under ASan and UBSan. The kernel headers that they
# name are empty files here, and tests/sim/include/kernel.h stands in for them all.

SIM_BUILD := $(BUILD)/obj/sim
SIM_PRODUCT := $(wildcard kernel/atomic/*.c kernel/transport/*.c) \
	$(addprefix kernel/mem/, access.c cursor.c region.c)
SIM_OBJECTS := $(patsubst %.c,$(SIM_BUILD)/%.o,$(SIM_PRODUCT) $(wildcard tests/sim/*.c))
SIM_HEADERS := $(addprefix $(SIM_BUILD)/include/, $(filter-out linux/types.h, \
	$(sort $(shell sed -En 's,^.include <((linux|asm|trace)/.*)>,\1,p' $(SIM_PRODUCT) \
		kernel/transport/*.h kernel/mem/*.h kernel/atomic/*.h))))
SIM_CPPFLAGS := -I$(SIM_BUILD)/include -Itests/sim/include -Ikernel \
	-include tests/sim/include/kernel.h '-D__aligned(bytes)=__attribute__((aligned(bytes)))'
SIM_INSTRUMENTS := -fsanitize=address,undefined -fno-sanitize-recover=all
SIM_CFLAGS := $(SIM_INSTRUMENTS) -fno-strict-aliasing \
	-Wno-sign-compare -Wno-unused-parameter -Wno-missing-field-initializers

$(SIM_HEADERS):
	@mkdir -p $(@D)
	@touch $@

%/kernel/atomic/apply.o: SIM_CPPFLAGS += -include tests/sim/include/rival.h

$(SIM_BUILD)/%.o: %.c | $(SIM_HEADERS)
	@mkdir -p $(@D)
	$(CC) $(SIM_CPPFLAGS) $(CPPFLAGS) $(CFLAGS) $(SIM_CFLAGS) -c -o $@ $<

$(BUILD)/tests/sim: $(SIM_OBJECTS)
	@mkdir -p $(@D)
	$(CC) $(CFLAGS) $(SIM_CFLAGS) $(LDFLAGS) -o $@ $^

TEST_TARGETS += $(BUILD)/tests/sim

.PHONY: soak coverage
# Guard bytes still watch the memory when the sanitizers are left out.
soak:
	@$(MAKE) $(JOBS) -s BUILD=$(BUILD)/soak SIM_INSTRUMENTS= $(BUILD)/soak/tests/sim
	@tests/sim/soak $(BUILD)/soak/tests/sim

coverage:
	@tests/sim/coverage.test
