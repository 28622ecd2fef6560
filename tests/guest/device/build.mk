# SPDX-License-Identifier: GPL-2.0 OR BSD-2-Clause

$(BUILD)/tests/holder: tests/guest/device/holder.c
	@mkdir -p $(@D)
	$(CC) $(CPPFLAGS) $(CFLAGS) $(LDFLAGS) -o $@ $< -libverbs

TEST_TARGETS += $(BUILD)/tests/holder
