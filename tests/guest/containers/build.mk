# SPDX-License-Identifier: GPL-2.0 OR BSD-2-Clause

$(BUILD)/tests/quotas: tests/guest/containers/quotas.c $(HARNESS_OBJECTS)
	@mkdir -p $(@D)
	$(CC) $(CPPFLAGS) $(CFLAGS) $(LDFLAGS) -pthread -o $@ $< $(HARNESS_OBJECTS) -libverbs

TEST_TARGETS += $(BUILD)/tests/quotas
