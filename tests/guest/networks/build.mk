# SPDX-License-Identifier: GPL-2.0 OR BSD-2-Clause

# Cases that need a suite to arrange the network around them.
$(BUILD)/tests/network: $(call guest_objects,networks/cases/*) $(HARNESS_OBJECTS)
	@mkdir -p $(@D)
	$(CC) $(CFLAGS) $(LDFLAGS) -pthread -o $@ $^ -libverbs

TEST_TARGETS += $(BUILD)/tests/network
