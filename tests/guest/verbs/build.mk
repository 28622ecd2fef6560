# SPDX-License-Identifier: GPL-2.0 OR BSD-2-Clause

# Cases that any device could pass.
$(BUILD)/tests/verbs: $(call guest_objects,verbs/cases/*) $(HARNESS_OBJECTS)
	@mkdir -p $(@D)
	$(CC) $(CFLAGS) $(LDFLAGS) -pthread -o $@ $^ -libverbs

TEST_TARGETS += $(BUILD)/tests/verbs

# Cases that need an exporter of dma-bufs.
$(BUILD)/tests/dmabuf: $(call guest_objects,verbs/dmabuf/*) $(HARNESS_OBJECTS)
	@mkdir -p $(@D)
	$(CC) $(CFLAGS) $(LDFLAGS) -pthread -o $@ $^ -libverbs

TEST_TARGETS += $(BUILD)/tests/dmabuf
