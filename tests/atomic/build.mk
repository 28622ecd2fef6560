# SPDX-License-Identifier: GPL-2.0 OR BSD-2-Clause
# The arithmetic of typed atomics, built as the simulator builds it. This test and the guest's cases
# share the reference.

ATOMIC_REFERENCE := tests/atomic/reference.c tests/atomic/elements.c
ATOMIC_OBJECTS := $(patsubst %.c,$(BUILD)/obj/sim/%.o, kernel/ext/atomic/combine.c \
	kernel/ext/atomic/float.c tests/atomic/combine_test.c $(ATOMIC_REFERENCE))

# A fused multiply-add would round a complex product less often.
%/atomic/reference.o: override CFLAGS += -ffp-contract=off

$(BUILD)/tests/combine-test: $(ATOMIC_OBJECTS)
	@mkdir -p $(@D)
	$(CC) $(CFLAGS) $(SIM_CFLAGS) $(LDFLAGS) -o $@ $^

TEST_TARGETS += $(BUILD)/tests/combine-test
