# SPDX-License-Identifier: GPL-2.0 OR BSD-2-Clause

QUOTAS_OBJECTS := $(patsubst %.c,$(BUILD)/obj/%.o,$(wildcard tests/guest/verbs/harness/*.c))

$(BUILD)/tests/quotas: tests/guest/containers/quotas.c $(QUOTAS_OBJECTS)
	@mkdir -p $(@D)
	$(CC) $(CPPFLAGS) $(CFLAGS) $(LDFLAGS) -pthread -o $@ $< $(QUOTAS_OBJECTS) -libverbs

TEST_TARGETS += $(BUILD)/tests/quotas
