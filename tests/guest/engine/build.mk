# SPDX-License-Identifier: GPL-2.0 OR BSD-2-Clause

# Cases that read skiff's counters, change its settings or write its rings.
$(BUILD)/obj/tests/guest/engine/%.o: CASE_FLAGS = $(AS_PROVIDER)

$(BUILD)/tests/engine: $(call guest_objects,engine/cases/*) $(HARNESS_OBJECTS)
	@mkdir -p $(@D)
	$(CC) $(CFLAGS) $(LDFLAGS) -pthread -o $@ $^ -libverbs

TEST_TARGETS += $(BUILD)/tests/engine
